"""The open problems that run a real solver, from the templates in examples/.

The optimum is the best design known, so a regret may turn out negative; the scorer floors it.
"""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from problems import Problem

CASES = Path(__file__).resolve().parents[2] / "examples"


def solve(template: Path, command: str, point: dict, *files: str) -> list[str] | None:
    """Fill the template folder, run the command, and return its stdout and the named files."""

    def fill(match):
        expression, _, spec = match[1].partition(":")
        return format(eval(expression, {}, dict(point)), spec.strip() or ".12g")

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(template, Path(scratch) / "run"))
        for path in [folder, *folder.rglob("*")]:
            path.chmod(0o700)
            if path.is_file():
                path.write_text(re.sub(r"\{\{(.*?)\}\}", fill, path.read_text()))
        env = os.environ | {"WM_PROJECT_DIR": "/usr/share/openfoam"}
        run = subprocess.run(
            ["timeout", "20", "bash", "-c", command], cwd=folder, env=env, capture_output=True, text=True
        )
        if run.returncode == 127:
            raise RuntimeError(run.stderr)
        if run.returncode or not all((folder / name).exists() for name in files):
            return None
        return [run.stdout, *((folder / name).read_text() for name in files)]


def aerofoil(point):
    texts = solve(CASES / "xfoil/template", "xvfb-run -a xfoil < xfoil.in", point, "polar.txt")
    if not texts or not (row := texts[1].rsplit("---", 1)[1].split()):
        return None
    return {"f": -float(row[1]) / float(row[2]), "g0": -0.15 - float(row[4])}


def diffuser(point):
    table = "postProcessing/pIn/0/surfaceFieldValue.dat"
    texts = solve(CASES / "openfoam/template", "blockMesh && checkMesh && simpleFoam", point, table)
    if not texts or re.search(r"Failed \d+ mesh checks", texts[0]):
        return None
    iterations, pressure = map(float, texts[1].split()[-2:])
    return {"f": 2 * pressure} if iterations < 600 else None


AEROFOIL = {
    "camber": {"min": 0, "max": 9, "type": "int"},
    "position": {"min": 2, "max": 7, "type": "int"},
    "thickness": {"min": 6, "max": 18, "type": "int"},
    "alpha": {"min": 0.0, "max": 12.0},
}
DIFFUSER = {"h1": {"min": 0.8, "max": 2.5}, "h2": {"min": 0.8, "max": 2.8}, "h3": {"min": 0.8, "max": 3.0}}

PROBLEMS = [
    Problem("xfoil-4", "mixed", AEROFOIL, aerofoil, 50, -143.75, constraints=("g0",)),
    Problem("openfoam-3", "crash", DIFFUSER, diffuser, 30, -0.11483),
]
