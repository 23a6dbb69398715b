"""Opening and editing the small study in sample/, which the `sample` fixture copies to the working directory."""

import csv
from pathlib import Path

from bocli.config.load import load_config
from bocli.study.study import Study

CONFIG, CSV = Path("config.yaml"), Path("config.study/trials.csv")
POINT = {"x": 1.0, "naca": "0012", "flap": True}


def study():
    return Study(load_config(CONFIG))


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def rows():
    return list(csv.DictReader(CSV.read_text().splitlines()))


def save(table, separator=","):
    with CSV.open("w", newline="") as stream:
        csv.writer(stream, delimiter=separator).writerows([table[0], *(row.values() for row in table)])
