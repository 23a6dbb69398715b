"""What `bocli queue` and `bocli retry` print."""

import math
from collections.abc import Iterator, Sequence

from bocli.display.words import trial_numbers
from bocli.driver.overview import as_driven
from bocli.driver.progress import ModelErrors
from bocli.driver.stopping import LASTING_RULES, Rules
from bocli.problem.budget import budget_spent
from bocli.study import Study


def queued_lines(study: Study, numbers: Sequence[int]) -> Iterator[str]:
    """Which trials are queued, and what it takes for them to run."""
    is_driven = study.driver.holder() is not None
    sequel = "The driver starts them as workers become free." if is_driven else "`bocli run` starts them."
    yield f"Queued {trial_numbers(numbers)}. {sequel if len(numbers) > 1 else sequel.replace('them', 'it')}"
    budget = (as_driven(study) if is_driven else study.config).budget
    needed = budget_spent(study.config.problem, study.read(), unfinished=True)
    if budget is not None and needed > budget:
        yield f"The budget of {budget} does not cover all that is queued. Raise it to {math.ceil(needed)}."
    stop = study.config.stop
    if stop.target is not None or stop.patience or stop.solver_time or stop.converged:
        ending = Rules(study, ModelErrors(study), keep_going=True).ending(study.read())
        if ending and ending.rule in LASTING_RULES:
            yield f"But nothing starts until you change `stop` in the config, since {ending.text}."
