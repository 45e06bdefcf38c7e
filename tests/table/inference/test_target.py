import pandas as pd
import pytest

from ctsyn_core.table.card import TableCard


@pytest.mark.parametrize(
    ("columns", "target", "task"),
    [
        ({"Survived": [0, 1, 1], "age": [3, 5, 8]}, "Survived", "classification"),
        ({"age": [3, 5, 8], "late": ["Yes", "No", "No"]}, "late", "classification"),
        ({"target": [1.5, 2.25, 8], "age": [3, 5, 8]}, "target", "regression"),
        ({"class": ["a", "b", "b"], "late": [0, 1, 1], "age": [3, 5, 8]}, None, None),
    ],
)
def test_target_is_inferred_from_header_or_final_boolean_column(columns, target, task):
    card = TableCard.infer(pd.DataFrame(columns))
    assert (card.target, card.task) == (target, task)
    assert not TableCard.infer(pd.DataFrame(columns), TableCard(target="")).target
