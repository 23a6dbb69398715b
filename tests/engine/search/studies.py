"""Short studies in memory, through the public interface."""

from bocli import Optimizer
from tests.sample_studies import box


def bowl(point):
    """0 where x1, x2, ... are 0.8, 0.2, 0.8, ..."""
    return sum((value - (0.2, 0.8)[int(name[1:]) % 2]) ** 2 for name, value in point.items() if name[0] == "x")


def optimizer(parameters=2, **config):
    space = box(parameters) if isinstance(parameters, int) else parameters
    return Optimizer({"parameters": space, "objectives": {"f": "minimize"}, "seed": 1, **config})


def run(study, solver, trials, workers=1):
    """The ended trials. The oldest of those running ends first."""
    running, ended = [], []
    while len(ended) < trials:
        while len(running) < min(workers, trials - len(ended)):
            running.append(study.ask())
        trial = running.pop(0)
        ended.append(study.tell(trial.id, solver(trial.parameters)))
    return ended


def points(trials):
    return [tuple(trial.parameters.values()) for trial in trials]


def best(study, name="f"):
    (trial,) = study.best()
    return trial.outputs[name]
