import numpy as np
import pytest

from bocli.engine.surrogate.fitting import LONG_HISTORY
from bocli.engine.surrogate.surrogate import Surrogate
from tests.sample_studies import SEED, Sample, box


@pytest.mark.parametrize(("count", "thinned"), [(LONG_HISTORY, False), (700, True)])
def test_a_thrifty_constraint_model_keeps_the_rows_that_the_next_step_needs(count, thinned):
    settings = {"parameters": box(2), "constraints": ["g <= 0.5"], "search": {"kernel": "rbf"}}
    sample = Sample(settings, lambda p: {"f": p["x1"], "g": np.sin(3 * p["x1"]) * p["x2"]}, count)
    dataset = sample.surrogate().dataset
    model = Surrogate.of(dataset, sample.config.search, SEED, thrifty=True).model("g")
    nearest = np.argsort(np.linalg.norm(dataset.x - dataset.ranking[0][0], axis=1))[:20]
    assert (len(model.rows) < count) == thinned and {*nearest, *range(count - 20, count)} <= set(model.rows)
    assert model.median(dataset.x) == pytest.approx(dataset.observations("g").y, abs=0.01)
    if thinned:
        assert len(Surrogate.of(dataset, sample.config.search, SEED).model("g").rows) == count
