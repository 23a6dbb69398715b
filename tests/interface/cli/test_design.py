import pytest

from bocli.config.load import load_config
from bocli.errors import BocliError
from bocli.interface.cli.arguments import parse_design
from bocli.study.study import Study
from tests.commands import configure, imported

pytestmark = pytest.mark.usefixtures("configured")

PARAMETERS = {
    "u": {"size": 2, "min": 0, "max": 1},
    "model": {"choices": ["laminar", "sst"]},
    "k": {"min": 1, "max": 9, "when": "model == 'sst'", "otherwise": 2},
}


def design(source, *words, others=(), **keys):
    configure(parameters=PARAMETERS, search={"noise": 0}, **keys)
    imported("u[0],u[1],model,k,f,g\n0.1,0.2,sst,5,3,0\n0.3,0.4,sst,7,1,1\n")
    return parse_design(Study(load_config("c.yaml")), source, words, others)


@pytest.mark.parametrize(
    ("source", "words", "values", "trial"),
    [
        (None, [], [0.3, 0.4, "sst", 7], 2),
        ("best", ["u[1]=0.9"], [0.3, 0.9, "sst", 7], 2),
        ("0001", ["model=laminar"], [0.1, 0.2, "laminar", 2], 1),
        (None, ["u=0.5", "model=laminar"], [0.5, 0.5, "laminar", 2], None),
    ],
)
def test_words_change_a_trials_design(source, words, values, trial):
    found = design(source, *words)
    assert (list(found.point.values()), found.source and found.source.id) == (values, trial)


def test_other_names_are_handed_on_as_text():
    found = design(None, "cells=1e6", others=["cells"], derived={"cells": 100})
    assert (found.source.id, found.others) == (2, {"cells": "1e6"})


@pytest.mark.parametrize(
    ("source", "words", "keys", "message"),
    [
        ("7", [], {}, "there is no trial 7. The last is 2"),
        ("k=3", [], {}, "'k=3' names no trial"),
        ("1", ["modle=sst"], {}, "Did you mean 'model'"),
        (None, ["model=sst"], {}, "needs a value for u, k. Write u=VALUE, or add --from best"),
        ("best", [], {"objectives": {"f": "minimize", "g": "minimize"}}, "the front has 2 designs"),
        ("best", [], {"objectives": {"f": "learn"}}, "nothing is optimized"),
        ("best", [], {"constraints": ["g < -1"]}, "none is done and feasible"),
    ],
)
def test_a_design_that_cannot_be_had(source, words, keys, message):
    with pytest.raises(BocliError, match=message):
        design(source, *words, **keys)
