import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctsyn_core.errors import CTSynError
from ctsyn_core.table.card import TableCard, infer_schema
from ctsyn_core.table.columns import ColumnCodec
from ctsyn_core.table.files import read_table

SWAP_MARKS = str.maketrans(",.", ".,")
FORMATTERS = {
    "fixed": lambda v: f"{v:.2f}",
    "variable decimals": lambda v: f"{v:.2f}".rstrip("0").rstrip("."),
    "dollars": lambda v: f"{'-' * (v < 0)}${abs(v):,.2f}",
    "euros": lambda v: f"{v:,.2f} €".translate(SWAP_MARKS),
    "spaces": lambda v: f"{v:,.2f} zł".replace(",", "\u202f").replace(".", ","),
    "swiss": lambda v: f"CHF {v:,.2f}".replace(",", "'"),
    "accounting": lambda v: f"({-v:,.2f})" if v < 0 else f"{v:,.2f}",
    "trailing minus": lambda v: f"{abs(v):.2f}{'-' * (v < 0)}",
    "unicode minus": lambda v: f"{v:.2f}".replace("-", "−"),
    "signed per cent": lambda v: f"{v:+.2f}%",
    "unit": lambda v: f"{v:.2f} mg/dL",
    "exponent": lambda v: f"{v:.9E}",
}


@pytest.mark.parametrize("format_number", FORMATTERS.values(), ids=FORMATTERS)
@settings(max_examples=15, derandomize=True, deadline=None)
@given(cents=st.lists(st.integers(-(10**9), 10**9), min_size=3, max_size=30))
def test_formats_round_trip(fit_column, format_number, cents):
    values = np.array([*cents, 123456, -765401, 50, 700]) / 100
    cells = [format_number(value) for value in values.tolist()]
    column = fit_column(cells, missing=[])
    assert column.values[:, 0].tolist() == values.tolist()
    assert column.round_trip() == cells
    assert all(cell == format_number(column.codec.encode_value("x", cell)[1]) for cell in column.sample_cells(10))


def test_full_width_digits_are_parsed(fit_column):
    assert fit_column(["１２．５", "3.5", "7.1"]).values[0, 0] == 12.5


def test_lakh_grouping_is_preserved(fit_column):
    assert fit_column(["1,23,456", "12,345", "999", "12,34,567"]).decode([98765432]) == ["9,87,65,432"]


def test_significant_digits_are_preserved(fit_column, rng):
    column = fit_column([f"{float(f'{value:.3g}'):g}" for value in rng.lognormal(0, 2, 60)])
    assert column.decode([12.3456, 0.123456]) == ["12.3", "0.123"]


def test_float_rounding_error_does_not_add_decimals(fit_column):
    assert fit_column([0.1 + 0.2, 0.7, 1.1 * 3, 4.5]).features[0].step == 0.1


def test_step_requires_statistical_significance(fit_column, rng):
    assert fit_column(rng.integers(1, 60, 30) * 50).features[0].step == 50
    assert fit_column([2, 4, 8, 10, 2, 4]).features[0].step == 1
    assert all(
        cell.endswith(".99") for cell in fit_column([f"{n}.99" for n in rng.integers(1, 90, 30)]).sample_cells(20)
    )


def test_integers_beyond_float_precision_have_random_parity(fit_column, rng):
    cells = fit_column([str(int(size) + 1) for size in 10 ** rng.uniform(18, 23, 40)], "bytes").sample_cells(400)
    assert all(cell.isdecimal() for cell in cells)
    assert 0.4 < np.mean([int(cell) % 2 for cell in cells]) < 0.6


def test_non_numeric_cells_and_missing_codes_become_statuses(fit_column):
    cells = [*map(str, range(20, 60)), *["<5"] * 3, "n/a", "", "-99", "999", "999"]
    column = fit_column(cells)
    assert column.features[1].levels == ("filled", "", "-99", "999", "<5", "n/a")
    assert (np.nanmin(column.values[:, 0]), np.nanmax(column.values[:, 0])) == (20, 59)
    assert column.card.missing == ["-99", "999"]
    assert column.round_trip() == cells
    assert column.codec.encode_value("x", 999) == (1, 3)


@pytest.mark.parametrize("values", [[*range(18, 95), 99, 99], [*range(-20, 20), -1], [*range(0, 1200, 7), 999, 999]])
def test_missing_code_near_data_range_is_a_value(fit_column, values):
    assert len(fit_column(values).features) == 1


def test_card_overrides_missing_code_detection(fit_column):
    assert len(fit_column([*range(20), 999, 999], missing=[]).features) == 1
    assert fit_column([*range(20), 0], missing=["0"]).features[1].levels == ("filled", "0")


def test_free_text_cell_is_not_stored(fit_column):
    column = fit_column([*map(str, range(30)), "ask Tobin Wexlow"])
    assert "Wexlow" not in column.serialized
    assert column.round_trip()[-1] == ""
    assert "treated as blanks: 1" in column.codec.notes["x"]


def test_rounding_respects_card_bounds(fit_column):
    column = fit_column(list(range(0, 500, 50)), min=20, max=480)
    assert column.decode([21, 479]) == [50, 450]
    assert column.codec.find_invalid_cells(pd.DataFrame({"x": [50, 500, 75, "many"]}))["x"].tolist() == [0, 1, 1, 1]


@pytest.mark.parametrize(
    ("text", "expected_first_value"),
    [
        ("a;b\n1.234;0,5\n12;1,25\n7;2\n", 1234),
        ("a;b\n1.234;0.5\n12;1.25\n7;2\n", 1.234),
        ("a;b\n1,234;x\n12;y\n7;z\n", 1.234),
        ('a,b\n"1,234",x\n12,y\n7,z\n', 1234),
        ("a,b\n1.234,x\n12,y\n7,z\n", 1.234),
        ("a\tb\n1.234\tx\n987\ty\n2.500\tz\n13.001\tw\n", 1234),
        ("a;b\n1.234;x\n450;y\n7;z\n", 1234),
        ("a,b\n45.678,x\n100,y\n7.125,z\n9.001,w\n", 45.678),
        ("a;b\n1.234;x\n0.125;y\n7;z\n", 1.234),
    ],
)
def test_file_context_resolves_decimal_mark(text, expected_first_value):
    rows = read_table(text.encode(), name="table.csv")
    assert ColumnCodec.fit(rows).encode(rows)[0, 0] == expected_first_value


def test_ambiguous_decimal_mark_raises_until_card_sets_it():
    rows = read_table(b"a;b\n12;x\n1.234;y\n7;z\n", name="table.csv")
    with pytest.raises(CTSynError, match=re.escape('"1.234" in line 3, column "a"') + '.*"decimal"'):
        ColumnCodec.fit(rows)
    (ambiguity,) = infer_schema(rows, TableCard.infer(rows)).ambiguities
    cards = [
        TableCard.infer(rows).with_column("a", **{ambiguity.card_key: mark}) for mark in ambiguity.choices.values()
    ]
    assert [ColumnCodec.fit(rows, card).encode(rows)[1, 0] for card in cards] == [1.234, 1234]


@pytest.mark.parametrize(("other_cell", "expected"), [("8,1", 7.779), ("8.1", 7779)])
def test_another_column_resolves_an_ambiguous_decimal_mark(other_cell, expected):
    rows = read_table(f"a;b\n7,779;{other_cell}\n4,037;5\n6,567;6\n1,179;7\n2,815;9\n".encode(), name="table.csv")
    schema = infer_schema(rows)
    assert not schema.ambiguities
    assert schema.column_types["a"].encode(schema.cells["a"])[0, 0] == expected
