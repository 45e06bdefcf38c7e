import numpy as np
import pytest


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        (("{} g", "{},5 kg"), [20, 21_500]),
        (("{}min", "{} h"), [20, 1260]),
        (("{} weeks", "{} years"), [20, 1095]),
        (("{}", "{}.5k"), [20, 21_500]),
        (("${}K", "${}M"), [20, 21_000]),
        (("{} см", "{} м"), [20, 2100]),
        (("${}", "{} €"), [20, 21]),
    ],
)
def test_mixed_units_share_one_scale_and_round_trip(fit_column, patterns, expected):
    cells = [patterns[number % 2].format(number) for number in range(20, 60)] + [""]
    column = fit_column(cells)
    np.testing.assert_allclose(column.values[:2, 0], expected)
    assert column.round_trip() == cells


@pytest.mark.parametrize(
    "cells",
    [[f"{row}{seat}" for row in range(1, 20) for seat in "ACD"] * 2, ["1 day", "2 days", "1 week", "2 weeks"] * 9],
)
def test_codes_and_short_scales_have_no_units(fit_column, cells):
    assert list(fit_column(cells).codec.column_types) == ["x"]


def test_value_that_would_round_to_zero_keeps_the_smallest_unit(fit_column):
    column = fit_column([f"{number} g" if number % 2 else f"{number} kg" for number in range(20, 60)])
    assert column.decode([[31, 1], [2000, 1]]) == ["31 g", "2 kg"]


@pytest.mark.parametrize("pattern", ["${}/hr", "{} ₽/мес.", "{} €/m²", "{} visits/month"])
def test_rate_is_a_number(fit_column, pattern):
    cells = [pattern.format(number) for number in range(15, 90, 2)]
    column = fit_column(cells)
    assert column.card.type == "numerical"
    assert column.round_trip() == cells


def test_code_with_a_slash_is_no_rate(fit_column):
    assert fit_column([f"{1000 + index * 137}/{'ABC'[index % 3]}" for index in range(60)]).card.type == "identifier"
