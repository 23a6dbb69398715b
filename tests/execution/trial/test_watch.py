import csv
import math

import pytest

from bocli.execution.trial.watch import ERROR_PER_SPAN, has_settled, is_hopeless, late_span
from tests import needs


def histories(case, column, sign):
    """The objective at each iteration of twelve real runs, signed so that lower is better."""
    for number in range(12):
        with needs.outside_data(f"../cases/histories/{case}/design-{number}.csv").open() as file:
            yield [sign * float(row[column]) for row in list(csv.reader(file))[1:]]


@pytest.mark.parametrize(("case", "column", "sign", "window"), [("su2", 2, 1, 8), ("sduct", 1, -1, 30)])
def test_prune_never_ends_a_run_that_would_be_best_and_ends_the_worst(case, column, sign, window):
    runs = list(histories(case, column, sign))

    def pruned_at(costs, best):
        return next((count for count in range(1, len(costs)) if is_hopeless(costs[:count], window, best)), None)

    for costs in runs:  # against the hardest best that this run still beats
        assert pruned_at(costs, math.nextafter(costs[-1], math.inf)) is None
    worst, best = max(runs, key=lambda costs: costs[-1]), min(costs[-1] for costs in runs)
    count = pruned_at(worst, best)
    assert count < 0.8 * len(worst)
    assert abs(worst[count - 1] - worst[-1]) < 2.5 * ERROR_PER_SPAN * late_span(worst[:count], window)


@pytest.mark.parametrize(
    ("values", "expected"),
    [([5, 1, 1.05, 1], True), ([1, 1], False), ([1, 1.2, 1], False), ([1, math.nan, 1], False), ([1, 1, 1], False)],
)
def test_values_that_have_moved_have_settled_when_a_whole_window_spans_less_than_the_tolerance(values, expected):
    assert has_settled(values, 3, 0.1) is expected


def test_a_value_that_has_not_begun_to_move_is_not_hopeless():
    assert not is_hopeless([9.0] * 50, 5, best=1.0)


def test_the_turning_point_of_a_slow_overshoot_is_not_settled():
    values = [1 + math.exp(-n / 10) - 0.02 * math.exp(-(((n - 150) / 110) ** 4)) for n in range(900)]
    count = next(count for count in range(1, 900) if has_settled(values[:count], 30, 1e-5))
    assert values[count - 1] == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("quick_start", [0, 50])
def test_a_run_that_creeps_towards_a_better_value_is_never_hopeless(quick_start):
    costs = [-3 * (1 - math.exp(-n / 700)) + quick_start * math.exp(-n / 3) for n in range(5000)]
    assert not any(is_hopeless(costs[:count], 30, best=-1.0) for count in range(1, 5000, 3))


@pytest.mark.parametrize(("case", "column", "window"), [("su2", 2, 8), ("sduct", 1, 30)])
def test_a_real_run_that_settles_is_within_twice_its_tolerance(case, column, window):
    errors = []
    for values in histories(case, column, 1):
        counts = (n for n in range(1, len(values)) if has_settled(values[:n], window, 0.002 * abs(values[n - 1])))
        errors += [abs(values[count - 1] / values[-1] - 1) for count in counts]
    assert errors and max(errors) < 0.004
