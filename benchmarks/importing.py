"""CPU seconds of `bocli import` into an empty study, and of reading that study again, by the number of rows."""

import random
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

CONFIG = """\
parameters: {a: {min: 0, max: 1}, b: {min: 0, max: 1}, c: {min: 0, max: 1}, d: {min: 0, max: 1}}
objectives: {f: minimize}
"""


def cpu_seconds(folder, *words, exit_code=0):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run([sys.executable, "-m", "bocli", *words], cwd=folder, capture_output=True, text=True)
    if done.returncode != exit_code:
        sys.exit(done.stderr)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main():
    rng = random.Random(0)
    for rows in (1_000, 10_000, 100_000):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "config.yaml").write_text(CONFIG)
            lines = (",".join(f"{rng.random():.12g}" for _ in range(5)) + "\n" for _ in range(rows))
            Path(folder, "old.csv").write_text("a,b,c,d,f\n" + "".join(lines))
            importing = cpu_seconds(folder, "import", "config.yaml", "old.csv")
            print(f"{rows} rows: import {importing:.2f} s, status {cpu_seconds(folder, 'status', 'config.yaml'):.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.yaml").write_text(CONFIG)
        Path(folder, "old.csv").write_text("a,b,c,d,f\n" + "0,0,0,0,0\n" * 1_000_001)
        print(f"1000001 rows: refused in {cpu_seconds(folder, 'import', 'config.yaml', 'old.csv', exit_code=2):.2f} s")


if __name__ == "__main__":
    main()
