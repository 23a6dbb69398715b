"""Regions that random points miss: chains, either-or rules and equalities."""

import itertools

import numpy as np
import pytest
from scipy import stats

from bocli import InputError, SpaceExhaustedError
from bocli.config.load import load_config
from bocli.engine.space.region import Region, all_tried, space_of
from tests.engine.search.studies import best, optimizer, points, run

pytestmark = pytest.mark.filterwarnings("error")

UNIT, SIGNED = {"min": 0, "max": 1}, {"min": -0.3, "max": 0.7}
CELLS = {name: {"min": 20, "max": 200, "type": "int"} for name in ("nx", "ny", "nz")}


def whole(low, high, **keys):
    return {"min": low, "max": high, "type": "int", **keys}


def region_of(parameters, *constraints, **config):
    problem = load_config({"parameters": parameters, "constraints": list(constraints), **config}).problem
    return Region(problem, space_of(problem))


def sample(region, count=300):
    """The values that a solver would get, which must all be allowed."""
    decoded = [region.space.decode(u) for u in region.sample(count, np.random.default_rng(0))]
    assert len(decoded) > 0.9 * count
    assert all(map(region.problem.allows, decoded))
    return np.array([list(point.values()) for point in decoded])


def follows(values, distribution):
    """Whether the Kolmogorov distance is small. That of 300 independent draws passes 0.11 once in 1,000 times."""
    return stats.kstest(values, distribution.cdf).statistic < 0.15


@pytest.mark.parametrize(("kind", "size"), [("float", 10), ("int", 10), ("float", 40)])
def test_stations_are_uniform_over_their_chain(kind, size):
    stations = sample(region_of({"s": {"min": 100, "max": 6000, "size": size, "type": kind}}, "diff(s) >= 50"))
    # Without its least gaps, a uniform chain is sorted uniform numbers.
    slack = (stations - 100 - 50 * np.arange(size)) / (5950 - 50 * size)
    assert all(follows(slack[:, rank], stats.beta(rank + 1, size - rank)) for rank in range(size))
    assert (np.diff(stations) < 50.5).mean() < 0.015


@pytest.mark.parametrize("kind", ["float", "int"])
def test_the_design_of_a_chain_is_not_on_its_boundary(kind):
    space = {"s": {"min": 100, "max": 6000, "size": 10, "type": kind}}
    study = optimizer(space, constraints=["diff(s) >= 50"], search={"design": "lhs"})
    gaps = np.diff([study.ask().parameters["s"] for _ in range(10)])
    assert gaps.min() >= 50
    assert (gaps < 50.5).sum() <= 2


@pytest.mark.parametrize("log", [False, True])
def test_a_mixture_is_spread_over_its_simplex(log):
    shares = sample(region_of({"w": {"min": 1e-4 * log, "max": 1, "size": 6, "log": log}}, "sum(w) == 1"))
    assert np.isin(shares, [0, 1e-4]).mean() < 0.01
    assert log or all(follows(each, stats.beta(1, 5)) for each in shares.T)


def test_an_integer_sum_is_spread_over_its_simplex():
    counts = sample(region_of({"n": whole(0, 500, size=8)}, "sum(n) == 500"))
    assert all(follows(each / 500, stats.beta(1, 7)) for each in counts.T)


@pytest.mark.parametrize(
    "rule",
    ["a == 0 or b == 0", "a * b == 0", "both == 0", "not (a != 0 and b != 0)", "b == 0 if a != 0 else true"],
)
def test_an_either_or_rule_has_points_on_both_sides(rule):
    a, b = sample(region_of({"a": SIGNED, "b": UNIT}, rule, derived={"both": "2 * a * b"})).T
    assert 0.25 < (a == 0).mean() < 0.75
    assert follows(a[b == 0], stats.uniform(-0.3, 1))
    assert follows(b[a == 0], stats.uniform(0, 1))


def test_several_either_or_rules_reach_every_combination():
    values = sample(region_of({"a": SIGNED | {"size": 3}, "b": UNIT | {"size": 3}}, "a * b == 0"))
    assert len({tuple(row) for row in values[:, :3] == 0}) == 8


def test_a_part_is_absent_or_has_a_least_size():
    (size,) = sample(region_of({"t": UNIT}, "t == 0 or 0.4 <= t <= 0.6")).T
    assert 0.25 < (size == 0).mean() < 0.75
    assert follows(size[size > 0], stats.uniform(0.4, 0.2))


def test_at_most_three_ingredients():
    shares = sample(region_of({"w": UNIT | {"size": 8}}, "sum(w) == 1", "sum(w > 0) <= 3"))
    assert len({tuple(row) for row in shares > 0}) > 20


@pytest.mark.slow
def test_all_different():
    rules = [f"n[{i}] != n[{j}]" for i, j in itertools.combinations(range(9), 2)]
    orders = sample(region_of({"n": whole(1, 9, size=9)}, *rules))
    assert len(np.unique(orders, axis=0)) > 200


def test_the_search_finds_the_better_side_of_an_either_or_rule():
    study = optimizer({"a": SIGNED, "b": UNIT}, constraints=["a == 0 or b == 0"], start=[{"a": 0, "b": 0.5}])
    tried = points(run(study, lambda point: (point["a"] - 0.5) ** 2 + (point["b"] - 0.2) ** 2, 14))
    assert all(a == 0 or b == 0 for a, b in tried)
    assert best(study) == pytest.approx(0.04, abs=0.002)


def test_every_mesh_of_a_million_cells_is_tried():
    study = optimizer(CELLS, constraints=["nx * ny * nz == 1000000"])
    tried = [tuple(study.ask().parameters.values()) for _ in range(31)]
    pairs = itertools.product(range(20, 201), repeat=2)
    assert set(tried) == {(x, y, 10**6 // (x * y)) for x, y in pairs if 10**6 % (x * y) == 0 and 5000 <= x * y <= 50000}
    with pytest.raises(SpaceExhaustedError, match="every allowed point"):
        study.ask()


def test_an_integer_equality_beside_a_real_parameter():
    values = sample(region_of(CELLS | {"x": UNIT}, "nx * ny * nz == 1000000"))
    assert len(np.unique(values[:, :3], axis=0)) >= 29
    assert follows(values[:, 3], stats.uniform(0, 1))


def test_a_conditional_space_is_counted_by_its_runs():
    parts = {f"n{index}": whole(1, 10, when=f"kind == {index}") for index in range(6)}
    region = region_of({"kind": whole(0, 5), **parts})
    listed = region.candidates(10, np.random.default_rng(0))
    assert len(np.unique(listed, axis=0)) == len(listed) == 60
    assert all_tried(region, listed)
    assert not all_tried(region, listed[1:])


# Interval arithmetic knows nothing of atan2, and the region is a ball of radius 0.001 with a flat margin around it.
NEEDLE = {
    "derived": {"r": "hypot(x1 - 0.3, x2 - 0.6, x3 - 0.4)"},
    "constraints": ["floor(atan2(0.001, r) / 0.785) >= 1"],
}
CENTRE = {"x1": 0.3, "x2": 0.6, "x3": 0.4}


@pytest.mark.slow
def test_a_region_that_is_not_found_is_not_called_empty():
    with pytest.raises(InputError, match=r"no point was found .* though one may exist.*`start`"):
        optimizer(3, **NEEDLE).ask()


@pytest.mark.parametrize("as_start", [True, False])
def test_a_known_point_seeds_the_region(as_start):
    study = optimizer(3, **NEEDLE, **({"start": [CENTRE]} if as_start else {}))
    if not as_start:
        study.add(CENTRE, 1.0)
    tried = np.array([list(study.ask().parameters.values()) for _ in range(4)])
    assert np.linalg.norm(tried - list(CENTRE.values()), axis=1).max() <= 0.00101
    assert np.ptp(tried, axis=0).max() > 0.0005


@pytest.mark.parametrize(
    ("space", "rule"),
    [
        (CELLS, "nx * ny * nz == 1000003"),
        ({"a": UNIT, "b": UNIT}, "a == 2 or b > 1"),
        ({"s": {"min": 0, "max": 100, "size": 4}}, "diff(s) >= 34"),
    ],
)
def test_an_empty_region_is_proved_so(space, rule):
    with pytest.raises(InputError, match="no point within the parameters' bounds and steps"):
        optimizer(space, constraints=[rule]).ask()


def test_without_a_proof_the_search_does_not_claim_to_have_tried_all():
    study = optimizer({"a": UNIT}, constraints=["a == 0.25 or a == 0.5"])
    assert {study.ask().parameters["a"] for _ in range(2)} == {0.25, 0.5}
    with pytest.raises(SpaceExhaustedError, match="no new allowed point was found, though more may exist"):
        study.ask()
