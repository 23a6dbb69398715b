"""Installed outside the checkout, bocli works in an empty folder."""

import shutil
import subprocess
import sys
import sysconfig

import pytest

from tests import needs

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_init_and_run(source, tmp_path):
    """The new environment borrows this one's dependencies, which saves installing them, but not its bocli."""
    requirement = f"git+{needs.ROOT.as_uri()}"
    if source == "wheel":
        subprocess.run(
            [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, needs.ROOT], check=True
        )
        (requirement,) = tmp_path.glob("bocli-*.whl")
    elif not (shutil.which("git") and (needs.ROOT / ".git").exists()):
        needs.absent("this is no git checkout")
    venv, empty = tmp_path / "venv", tmp_path / "empty"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python"]
    subprocess.run([*pip, "install", "-q", "--no-deps", requirement], check=True)
    (packages,) = venv.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    empty.mkdir()
    script = "python -c 'import bocli; print(bocli.__file__)' && bocli init && bocli run config.yaml"
    env = {"PATH": f"{venv}/bin:/usr/bin:/bin"}
    result = subprocess.run(script, shell=True, cwd=empty, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith(str(packages)) and "0 failed" in result.stdout
