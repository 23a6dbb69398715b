"""What the predictions claim is true of unseen points."""

import numpy as np
import pytest

from tests.engine.search.studies import optimizer


def named(x):
    return [{f"x{index}": value for index, value in enumerate(row, start=1)} for row in x.tolist()]


def fitted(x, values, **config):
    study = optimizer(x.shape[1], **config)
    for point, value in zip(named(x), values, strict=True):
        study.add(point, value)
    return study


def power_law(x):
    return (1 + 4 * x[:, 0]) ** 1.5 / (1 + 3 * x[:, 1]) ** 0.7 * (1 + x[:, 2]) + np.sin(3 * x[:, 3])


@pytest.mark.parametrize("goal", ["minimize", "maximize", "learn"])
def test_the_95_percent_band_holds_about_that_share(goal):
    shares = []
    for seed in range(4):
        x, unseen = np.split(np.random.default_rng(seed).random((440, 4)), [40])
        columns = fitted(x, power_law(x), objectives={"f": goal}).predict(named(unseen))
        shares.append(np.mean((columns["f_low"] <= power_law(unseen)) & (power_law(unseen) <= columns["f_high"])))
    assert 0.88 < np.mean(shares) < 0.995


def test_a_crashing_region_is_told_from_the_rest():
    x, unseen = np.split(np.random.default_rng(0).random((560, 3)), [60])
    chances = fitted(x, [None if a + b > 1.2 else c for a, b, c in x]).predict(named(unseen))["p_no_crash"]
    beyond = unseen[:, :2].sum(axis=1) - 1.2
    assert np.median(chances[beyond > 0.1]) < 0.02
    assert np.median(chances[beyond < -0.1]) > 0.98
    assert np.mean((chances < 0.5) == (beyond > 0)) > 0.93


def test_failures_by_chance_give_their_rate_everywhere():
    rng = np.random.default_rng(0)
    x, fails = rng.random((200, 2)), rng.random(200) < 0.2
    study = fitted(x, [None if failed else row[0] for row, failed in zip(x, fails, strict=True)])
    chances = study.predict(named(rng.random((200, 2))))["p_no_crash"]
    assert np.abs(chances - (1 - fails.mean())).mean() < 0.08
