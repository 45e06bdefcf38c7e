import pandas as pd
import pytest

from ctsyn_core.table.card import TableCard


def infer_described_card(cells, description):
    card = TableCard(columns={"x": {"description": description}})
    return TableCard.infer(pd.DataFrame({"x": cells}), card).columns["x"]


@pytest.mark.parametrize(
    ("description", "bounds"),
    [
        ("Pain from 0 (none) to 10 (worst)", (0, 10)),
        ("A mark between 1 and 20.", (1, 20)),
        ("Score, 0-10", (0, 10)),
        ("Quiz, out of 12", (0, 12)),
        ("Fat, in per cent", (0, 100)),
        ("Years, at least 1", (1, None)),
        ("From 0 to 5", (None, None)),
        ("Growth in per cent", (None, None)),
        ("Normal range 0 to 40", (None, None)),
        ("Visits in 2019-2020", (None, None)),
    ],
)
def test_described_bounds_apply_only_if_all_values_are_within_them(description, bounds):
    card = infer_described_card([2, 3, 5, 7, 8], description)
    assert (card.min, card.max) == bounds


def test_labels_missing_codes_and_order_are_parsed_from_description():
    arm = infer_described_card([1, 2, 3] * 4, "Arm (1 = placebo, 2 = low dose (5 mg) and 3 = high). Blind.")
    assert (arm.type, arm.labels) == (
        "categorical",
        {"1": "placebo", "2": "low dose (5 mg)", "3": "high"},
    )
    hours = infer_described_card([1, 2, 3, 4, 6, 7, 8], "Hours; 8 = refused")
    assert (hours.type, hours.missing) == ("numerical", ["8"])
    assert not infer_described_card([4, 5, 6], "1 = yes").labels
    trees = ["oak", "ash", "elm"] * 3
    assert infer_described_card(trees, "Hardness: elm < ash < oak").order == ["elm", "ash", "oak"]
    assert infer_described_card(trees, "One of elm, ash or oak").order is None
