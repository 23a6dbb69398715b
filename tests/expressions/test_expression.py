import pytest

from bocli.expressions.evaluation import EvaluationError
from bocli.expressions.expression import Expression


@pytest.mark.parametrize(
    ("text", "value"), [("2 ** x // 3", 2), ("1 < x <= 3", True), ("'a' if x > 5 else 'b'", "b"), ("cos(pi)", -1)]
)
def test_expressions(text, value):
    assert Expression.parse(text).evaluate({"x": 3}) == value


@pytest.mark.parametrize("text", ["1 / (x - 3)", "(-x) ** 0.5", "'a' * x", "exp(1000)", "y", "1e308 * 10"])
def test_an_expression_without_a_value(text):
    with pytest.raises(EvaluationError):
        Expression.parse(text).evaluate({"x": 3})


def test_only_the_chosen_branch_is_computed():
    for text in ("1 / x if x else 0", "x and 1 / x", "not (x == 0 or 1 / x)", "0 < x < 1 / x"):
        assert Expression.parse(text).evaluate({"x": 0}) == 0
