"""A cover never loses an allowed point. The oracle is the scalar evaluator, at every point of a small space."""

import pytest

from bocli.engine.space.sampling import cover
from tests.engine.space.test_thin_regions import region_of, whole

SPACE = {
    "a": whole(-6, 6),
    "b": {"min": -0.3, "max": 0.9, "step": 0.1},
    "kind": {"choices": ["p", "q", 3]},
    "c": {"choices": [1, 2, 8], "when": "kind == 'q' or sqrt(a) > 1", "otherwise": 0},
}
RULES = [
    "a * b == 0.6",
    "a + b == c",
    "a / b > 7",
    "a // 4 == -1 and a % 4 == 1",
    "a % -3 == -1 or 5 % a == 2",
    "a**2 <= 4 and a**3 < 0",
    "a**-1 >= 0.3 or b**a > 50",
    "pow(c, b) > 1.5",
    "abs(a - 1) < 2 and not b > 0",
    "min(a, c) == max(-a, 1)",
    "floor(b * 7) == ceil(a / 2) or round(b * 5) == int(a / 2)",
    "log(b) > -1 and acos(b) > 0.8",
    "sin(a) > 0.9 or cos(a * b) < -0.9",
    "hypot(a, c) == 5 or cosh(b) < 1.01",
    "sum([a, b, c]) == 2.3",
    "mean([a, c]) >= 4",
    "(a > 0) + (b > 0) + (c > 0) == 1",
    "kind != 'p' and (a if kind == 3 else -a) > 4",
    "label == 'wide' and b == 0.3",
    "a != c and b != 0.1 and a > 5",
]


@pytest.mark.parametrize("rule", RULES)
def test_a_cover_holds_every_allowed_point_and_drops_most_others(rule):
    region = region_of(SPACE, rule, derived={"label": "'wide' if a > 2 else 'narrow'"})
    space = region.space

    def allowed(points):
        return {tuple(point.values()) for point in map(space.decode, points) if region.allows(point)}

    everything = space.every_point()
    covered = cover(region, effort=10**6).points(10**6)
    assert allowed(covered) == allowed(everything) != set()
    assert len(covered) < 0.75 * len(everything)


def test_a_cover_that_ran_out_of_effort_lists_nothing():
    region = region_of({"n": whole(0, 100, size=5)}, "sum(n) == 250")
    assert cover(region, effort=1000).points(10**9) is None
