from pathlib import Path

import pandas as pd
import pytest

from ctsyn_core.errors import CTSynError
from ctsyn_core.table.card import TableCard
from ctsyn_core.table.columns import ColumnCodec

CARD_V1_PATH = Path(__file__).parents[1] / "formats" / "card_v1.json"


def test_version_1_card_is_applied_and_saved_as_version_2(tmp_path):
    card = TableCard.load(CARD_V1_PATH)
    rows = pd.DataFrame(
        {
            "outcome": ["0", "1", "1"],
            "pain": ["2,5", "99", "7"],
            "dose": ["full", "half", "full"],
            "seen": ["01/02/2024", "03/02/2024", "02/05/2024"],
            "contact": ["a@example.com", "b@example.com", "c@example.com"],
        }
    )
    outcome, pain, status, dose, seen = ColumnCodec.fit(rows, card).features
    assert (outcome.labels, pain.high, status.levels) == (("no", "yes"), 10, ("filled", "99"))
    assert (dose.levels, seen.low) == (("half", "full"), 19_723)
    card.save(tmp_path / "card.json")
    assert (tmp_path / "card.json").read_text() == CARD_V1_PATH.read_text().replace('"version": 1', '"version": 2')


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"description": "cut sho', "not valid JSON"),
        (b"\xff\x00\x81", "not valid JSON"),
        (rb'{"description": "\ud800"}', "not valid JSON"),
        (b"[1]", "a JSON object"),
        (b'{"version": 3, "new_key": 1}', "newer CTSyn"),
        (b'{"taget": "a"}', '"taget", there is no such key'),
        (b'{"columns": {"age": {"type": "numeric"}}}', 'age.*"numeric" is not one of .*numerical'),
        (b'{"columns": {"age": {"min": []}}}', "min.*age"),
        (b'{"columns": ["age"]}', '"columns"'),
        (b'{"relations": [["a", "causes", "b"]]}', "'rises', 'falls' or 'unrelated'"),
    ],
)
def test_load_reports_the_cause_of_an_invalid_card(content, message):
    with pytest.raises(CTSynError, match=message):
        TableCard.load(content)


def test_load_reports_a_missing_file(tmp_path):
    with pytest.raises(CTSynError, match="Could not read the card"):
        TableCard.load(tmp_path / "card.json")


def test_with_column_returns_a_validated_copy():
    card = TableCard(columns={"age": {"min": 0, "max": 99}})
    assert card.with_column("age", max=None, type="numerical") == TableCard(
        columns={"age": {"min": 0, "type": "numerical"}}
    )
    assert card.columns["age"].max == 99
    with pytest.raises(CTSynError, match='"numeric" is not one of'):
        card.with_column("age", type="numeric")
