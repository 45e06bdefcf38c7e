import pandas as pd

from ctsyn_core.table.card import TableCard
from ctsyn_core.ui.card_edits import (
    add_user_rule,
    import_dictionary,
    remove_user_rule,
    set_column_keys,
    set_labels,
    set_relation,
)


def test_column_pair_has_at_most_one_relation():
    card = set_relation("a", "rises", "b")(TableCard(relations=[("a", "falls", "c")]))
    card = set_relation("b", "unrelated", "a")(card)
    assert card.relations == [("a", "falls", "c"), ("b", "unrelated", "a")]
    assert set_relation("c", None, "a")(card).relations == [("b", "unrelated", "a")]


def test_user_rule_is_stored_once():
    card = add_user_rule("a < b")(TableCard(rules=["a < b", "c > 0"]))
    assert card.rules == ["a < b", "c > 0"]
    assert remove_user_rule("a < b")(card).rules == ["c > 0"]


def test_edited_labels_override_inferred_labels():
    card = set_labels("sex", {"1": "female", "9": ""}, {"1": "one", "2": "male", "9": "unknown"})(TableCard())
    assert card.columns["sex"].labels == {"1": "female", "2": "male"}


def test_xlsx_dictionary_sets_descriptions_and_reports_unmatched_names(workspace, tmp_path, wait_for_result):
    path = tmp_path / "dictionary.xlsx"
    entries = {"name": ["age", "ward", "height"], "description": ["Age in years", "Hospital ward", "In cm"]}
    pd.DataFrame(entries).to_excel(path, index=False)
    edit, unmatched_names = import_dictionary([path.read_bytes(), "ward: Ward of admission"], workspace.table)
    wait_for_result(workspace.edit_card(edit))
    assert unmatched_names == ["height"]
    assert workspace.table.undescribed_columns == ["weight", "outcome"]
    assert workspace.table.card.columns["ward"].description == "Ward of admission"


def test_new_type_unsets_keys_that_it_does_not_read():
    card = TableCard(columns={"age": {"min": 18, "description": "Years"}})
    card = set_column_keys({"age": {"type": "categorical"}})(card)
    assert card == TableCard(columns={"age": {"type": "categorical", "description": "Years"}})
