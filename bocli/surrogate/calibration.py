"""Honest bands. Hyperparameters that were fitted to the data make a model surer than it has a right to be."""

from dataclasses import replace

import numpy as np

from bocli.surrogate.model import Model, Recipe, fit, subset

_FOLDS, _FEWEST, _MOST = 5, 10, 120
_NORMAL_90 = 1.6448536269514722
_WIDEST = 5.0


def calibrated(model: Model, recipe: Recipe) -> Model:
    """With σ widened until the 90% bands hold 90% of trials that even the hyperparameters have not seen."""
    rows = subset(model.process.y, _MOST, focused=False)
    if len(rows) < _FEWEST:
        return model
    x, y, surprises = model.process.x[rows], model.process.y[rows], []
    for fold in range(_FOLDS):
        held = np.arange(len(y)) % _FOLDS == fold
        (member,) = fit(recipe, x[~held], y[~held]).members
        mean, deviation = member.predict(x[held])
        surprises.append((member.warp.forward(y[held]) - mean) / np.sqrt(deviation**2 + member.scale * member.noise))
    factor = np.clip(np.quantile(np.abs(np.concatenate(surprises)).clip(0, 1e6), 0.9) / _NORMAL_90, 1, _WIDEST)
    return replace(model, members=tuple(replace(each, scale=each.scale * factor**2) for each in model.members))
