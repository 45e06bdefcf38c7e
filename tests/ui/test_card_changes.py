import pandas as pd

from ctsyn_core import TableCard, read_table
from ctsyn_core.ui.card_changes import list_changes, remove_inferred_keys


def test_completed_card_reduces_to_keys_that_user_set(staff_csv):
    rows = read_table(staff_csv).assign(arm=pd.Series(list("123") * 10), code=[f"P{1000 + i}" for i in range(30)])
    columns = {
        "age": {"description": "Age in years, from 18 to 70"},
        "arm": {"description": "Treatment (1 = placebo; 2 = low; 3 = high)"},
        "hours": {"max": 60},
        "site": {"type": "excluded"},
    }
    user_card = TableCard(description="One employee", target="arm", columns=columns)
    completed_card = TableCard.infer(rows, user_card)
    assert (completed_card.columns["age"].max, completed_card.columns["arm"].labels["2"]) == (70, "low")
    assert list_changes(user_card, remove_inferred_keys(rows, completed_card)) == []


def test_key_that_resolves_ambiguity_is_kept(ambiguous_dates_csv):
    rows, user_card = read_table(ambiguous_dates_csv), TableCard(columns={"when": {"day_first": False}})
    assert remove_inferred_keys(rows, TableCard.infer(rows, user_card)) == user_card
