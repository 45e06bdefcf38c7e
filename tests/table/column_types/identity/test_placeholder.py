import itertools
import re

import pandas as pd
import pytest

from ctsyn_core.table.card import TableCard

FIRST_WORDS = ["Silent", "Broken", "Final", "Hidden", "Northern", "Empty", "Second", "Lost"]
LAST_WORDS = ["Garden", "Window", "Season", "Bridge", "Letter", "Station"]
TITLES = [f"{first} {last}" for first, last in itertools.product(FIRST_WORDS, LAST_WORDS)]


@pytest.mark.parametrize(
    ("header", "template", "expected_pattern"),
    [
        ("movie", "{}", r"Movie \d+"),
        ("song_title", "Return to the {} and Other Stories", r"Song title \d+"),
        ("name", "{} Airport", r"Name \d+"),
        ("=", "{}", r"Item \d+"),
    ],
)
def test_unique_names_of_things_become_numbered_placeholders(fit_column, header, template, expected_pattern):
    fitted = fit_column(list(map(template.format, TITLES)), header)
    generated = fitted.sample_cells(200)
    assert fitted.card.type == "placeholder"
    assert all(re.fullmatch(expected_pattern, cell) for cell in generated)
    assert len(set(generated)) == 200
    assert "Garden" not in fitted.serialized


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("notes", TITLES, "text"),
        ("x", [f"We left the {title.lower()} open" for title in TITLES], "text"),
        ("iso", list(map("".join, itertools.product("ABC", "DEFG", "HIJK"))), "identifier"),
        ("Subject", TITLES[::4] * 5, "categorical"),
        ("name", [f"{first}{last}" for first in ("Oru", "Vel", "Zim") for last in ("qa", "vex", "ba")], "personal"),
    ],
)
def test_prose_abbreviations_categories_and_unknown_names_are_not_placeholders(header, cells, expected):
    assert TableCard.infer(pd.DataFrame({header: cells})).columns[header].type == expected
