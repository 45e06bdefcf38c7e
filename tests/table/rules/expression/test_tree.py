import numpy as np
import pandas as pd
import pytest

from ctsyn_core.table.codec import TableCodec
from ctsyn_core.table.rules.expression.operators import FUNCTIONS
from ctsyn_core.table.rules.expression.parser import ExpressionParser
from ctsyn_core.table.rules.expression.printer import format_expression
from ctsyn_core.table.rules.expression.tree import make_call, make_column, solve_equation

NAMES = ["a", "a b", "a-b", "min", "2", "价格 (€)", "not x", "y / z"]


@pytest.fixture
def table(rng):
    rows = pd.DataFrame(rng.uniform(1, 3, (40, len(NAMES))).round(3), columns=NAMES)
    codec = TableCodec.fit(rows)
    return codec.feature_index, codec.columns.encode(rows)


def draw_expression(rng, depth, operators):
    if depth == 0 or rng.random() < 0.15:
        return make_column(rng.integers(len(NAMES))) if rng.random() < 0.8 else make_call("+", rng.choice([2, 0.25]))
    operator = str(rng.choice(operators))
    first, second, third = (draw_expression(rng, depth - 1, operators) for _ in range(3))
    if operator == "if":
        return make_call("if", make_call("<", make_column(0), 1.9), first, third)
    if operator == "^":
        return make_call("^", first, rng.choice([0.5, 2, 3, 1.5]))
    return make_call(operator, *[first, second][: 1 if operator in ("−", "abs") else 2])


def test_random_expression_is_parsed_back_with_equal_values(table, rng):
    index, values = table
    for _ in range(300):
        expression = draw_expression(rng, 3, ["+", "−", "×", "/", "^", "min", "max", "abs", "if"])
        text = format_expression(expression, index)
        parsed, _, _ = ExpressionParser(index, text).parse_rule()
        assert parsed.infer_type(index) == "number"
        np.testing.assert_allclose(*(e.evaluate(values, index) for e in (parsed, expression)), atol=1e-9, err_msg=text)


def test_solution_of_random_equation_recovers_the_column(table, rng):
    (index, values), solved_count = table, 0
    for _ in range(100):
        expression, result = draw_expression(rng, 2, ["+", "×", "/", "^"]), len(NAMES) - 1
        if result not in expression.features and (inverse := solve_equation(expression, make_column(result), 0)):
            values[:, result], solved_count = expression.evaluate(values, index), solved_count + 1
            np.testing.assert_allclose(inverse.evaluate(values, index), values[:, 0])
    assert solved_count >= 10


def test_date_functions_agree_with_pandas():
    dates = pd.Series(pd.date_range("1960-12-20", periods=4000, freq="173h"))
    days = (dates - pd.Timestamp("1970-01-01")) / pd.Timedelta(days=1)
    expected = {name: getattr(dates.dt, name) for name in ("year", "quarter", "month", "day", "day_of_year")}
    expected |= {"week": dates.dt.isocalendar().week, "weekday": dates.dt.isocalendar().day}
    for name, parts in expected.items():
        assert FUNCTIONS[name].compute(days.to_numpy()).tolist() == parts.tolist(), name
