import numpy as np
import pandas as pd
import pytest

from ctsyn_core import CTSynError, TableCard
from ctsyn_core.table.codec import TableCodec


@pytest.fixture
def visits(rng):
    """30 patients with 4 rows each, and no column that orders them."""
    patients = np.repeat(np.arange(30), 4)
    rows = pd.DataFrame({"patient_id": [f"P{patient:03}" for patient in patients]})
    return rows.assign(sex=rng.choice(["F", "M"], 30)[patients], level=rng.normal(5, 1, 120).round(2))


def test_measurement_is_neither_time_nor_constant(visits):
    card = TableCard.infer(visits)
    assert (card.time, card.constants) == ("", ["sex"])


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("来院", np.tile([1, 2, 3, 4], 30)),
        ("visit", np.tile(["screening", "dosing", "review", "exit"], 30)),
        ("seen", np.datetime64("2024-01-01") + np.arange(120) * 37 % 300),
    ],
)
def test_time_column_is_found_in_shuffled_rows(visits, name, values):
    assert TableCard.infer(visits.assign(**{name: values}).sample(frac=1, random_state=0)).time == name


def test_constant_may_have_blanks_and_typos_but_a_state_that_changes_once_is_not_constant(visits, rng):
    visits["height"] = np.repeat(rng.normal(170, 9, 30).round(1), 4)
    visits["weight_at_entry"] = np.where(visits.index % 4, np.nan, rng.normal(70, 9, 120).round(1))
    visits["status"] = np.repeat(rng.choice(["open", "closed"], 30), 4)
    visits.loc[[1, 6, 11], "sex"], visits.loc[2, "height"] = None, 17.0
    visits.loc[:3, "status"] = ["open", "open", "open", "closed"]
    assert TableCard.infer(visits).constants == ["sex", "height", "weight_at_entry"]


def test_card_overrides_inferred_constants(visits):
    assert TableCard.infer(visits, TableCard(constants=[])).subject_level_columns == ["patient_id"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"time": "patient_id"}, "is the subject or is constant"),
        ({"time": "level", "columns": {"level": {"type": "text"}}}, "must hold dates"),
        ({"constants": ["sexx"]}, 'Did you mean "sex"'),
    ],
)
def test_invalid_history_keys_are_rejected(visits, fields, message):
    with pytest.raises(CTSynError, match=message):
        TableCard.infer(visits, TableCard(**fields))


def test_rules_derive_neither_time_nor_constants_from_changing_columns(visits, rng):
    visits["seen"] = np.datetime64("2024-01-01") + np.arange(120) * 3
    visits["left"] = np.repeat(visits["seen"][3::4].to_numpy() + rng.integers(1, 9, 30).astype("m8[D]"), 4)
    codec = TableCodec.fit(visits)
    assert "seen is before left" in [rule.text for rule in codec.rules]
    assert not [rule for rule in codec.rules if rule.writes]
