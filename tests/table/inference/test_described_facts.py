import numpy as np
import pandas as pd
import pytest

from ctsyn_core.table.card import TableCard

HEIGHTS = np.linspace(150, 190, 30).round(1)


def infer_card(cells, description, **keys):
    rows = pd.DataFrame({"V1": np.resize(cells, 30), "V7": HEIGHTS[::-1] / 3, "V8": HEIGHTS * 2})
    columns = {"V1": {"description": description, **keys}, "V8": {"description": "Body weight, in pounds"}}
    return TableCard.infer(rows, TableCard(columns=columns))


@pytest.mark.parametrize(
    ("cells", "description", "shares"),
    [
        (["yes", "no"], "About 25% smoke", {"yes": 0.25}),
        ([0, 1], "Smoking; roughly 70% do not smoke", {"0": 0.7}),
        ([True, False], "12.5% of people relapse", {"True": 0.125}),
        (["F", "M"], "Sex: 60% women, 40% men", {"F": 0.6, "M": 0.4}),
        ([1, 2], "Sex (1 = male, 2 = female); 55 percent are female", {"2": 0.55}),
        (["smoker", "non-smoker"], "80% are non-smokers", {"non-smoker": 0.8}),
        (["red", "blue", "green"], "Colour: red (50%), blue (30%)", {"red": 0.5, "blue": 0.3}),
        (["yes", "no"], "Lost more than 5% of body weight", None),
        (["yes", "no"], "Whether the 10% discount applied", None),
        (["yes", "no"], "About 5% are missing", None),
        (["yes", "no"], "About 30% of men and about 20% of women", None),
        (["a", "b"], "70% a, 60% b", None),
        (["cat", "dog"] * 14 + ["emu", "cat"], "10% emu", None),
    ],
)
def test_shares(cells, description, shares):
    assert infer_card(cells, description).columns["V1"].shares == shares


@pytest.mark.parametrize(
    ("description", "expected"),
    [
        ("Height, mean 171, SD 9", (171, 9)),
        ("The average height is about 168.5 cm with a standard deviation of 7 cm", (168.5, 7)),
        ("Height (171 ± 9)", (171, 9)),
        ("Height; sd=8", (None, 8)),
        ("Mean 180 day height", (None, None)),
        ("Average of 160 readings", (None, None)),
        ("Mean 1.71 m, SD 0.09 m", (None, None)),
    ],
)
def test_mean_and_sd(description, expected):
    column = infer_card(HEIGHTS, description).columns["V1"]
    assert (column.mean, column.sd) == expected


@pytest.mark.parametrize(
    ("description", "expected"),
    [
        ("Height; tends to go up with V7", [("rises", "V7")]),
        ("Rises with V7 and falls with V8.", [("rises", "V7"), ("falls", "V8")]),
        ("Inversely related to V7 and body weight", [("falls", "V7"), ("falls", "V8")]),
        ("Goes up as V7 falls", [("falls", "V7")]),
        ("Independent of v8", [("unrelated", "V8")]),
        ("Does not increase with V7", []),
        ("Goes up with V70", []),
    ],
)
def test_relations(description, expected):
    assert infer_card(HEIGHTS, description).relations == [("V1", *relation) for relation in expected]


def test_stated_and_ignored_keys_take_precedence():
    card = infer_card(
        HEIGHTS, "100 to 250, mean 171, SD 9; rises with V7", mean=165, ignored=["sd", "max", "relations"]
    )
    column = card.columns["V1"]
    assert (column.mean, column.sd, column.min, column.max, card.relations) == (165, None, 100, None, [])
