import numpy as np
import pandas as pd
import pytest

from ctsyn_core import CTSynError, TableCard
from ctsyn_core.cli import run_cli
from ctsyn_core.table.codec import TableCodec


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    price, quantity = rng.integers(5, 90, 60), rng.integers(1, 30, 60)
    columns = {
        "ph": [f"{value:.1f}".replace(".", ",") for value in rng.uniform(5, 9, 60)],
        "day": [f"{rng.integers(1, 29):02}.{rng.integers(1, 13):02}.2024" for _ in range(60)],
        "site": rng.choice(["Bonn", "Lyon", "Wien"], 60),
        "size": rng.choice(["XS", "S", "M", "L", "XL"], 60),
        "passed": rng.choice(["yes", "no"], 60),
        "price": price,
        "quantity": quantity,
        "total": price * quantity,
    }
    return pd.DataFrame(columns).astype(str)


@pytest.mark.parametrize(
    ("columns", "expected_error"),
    [
        ({"ph": {"decimal": "."}}, r'decimal mark "\." does not fit "\d,\d" in row 1, column "ph"'),
        ({"day": {"day_first": False}}, r'start with the month do not fit .* column "day"'),
    ],
)
def test_contradicted_format_key_raises(rows, columns, expected_error):
    with pytest.raises(CTSynError, match=expected_error):
        TableCodec.fit(rows, TableCard(columns=columns))


@pytest.mark.parametrize(
    ("fields", "expected_note"),
    [
        ({"target": "passed", "columns": {"passed": {"type": "excluded"}}}, '"passed" is not learned'),
        ({"target": "site", "task": "regression"}, 'The task "regression" has no effect'),
        ({"relations": [("ph", "rises", "site")]}, 'the values of "site" have no order'),
        ({"relations": [("ph", "rises", "total")]}, '"total" is computed'),
        ({"relations": [("ph", "falls", "ph")]}, "one column twice"),
        ({"relations": [("ph", "unrelated", "site")], "target": "site"}, "more than two classes"),
        ({"relations": [("ph", "rises", "price")], "columns": {"ph": {"type": "excluded"}}}, '"ph" is not learned'),
        ({"columns": {"site": {"min": 3}}}, 'The setting "min" of "site" has no effect'),
        ({"columns": {"ph": {"max": 7}}}, 'The max of "ph" is broken by'),
    ],
)
def test_ineffective_or_violated_setting_has_one_note(rows, fields, expected_note):
    (note,) = TableCodec.fit(rows, TableCard(**fields)).notes
    assert expected_note in note


def test_effective_settings_have_no_note(rows):
    relations = [("ph", "rises", "size"), ("ph", "falls", "passed"), ("ph", "unrelated", "site")]
    columns = {"ph": {"decimal": ",", "min": 0}, "day": {"day_first": True}, "price": {"decimal": "."}}
    card = TableCard(target="passed", relations=relations, columns=columns)
    assert TableCodec.fit(rows, card).notes == TableCodec.fit(rows, TableCard.infer(rows, card)).notes == []


def test_relation_on_field_of_unsplit_column_has_note(rows):
    rows = rows.assign(bp=[f"{100 + index}/{60 + index * 7 % 31}" for index in range(60)])
    card = TableCard.infer(rows).with_column("bp", type="text", structure=False)
    (note,) = TableCodec.fit(rows, card.updated(relations=[("ph", "rises", "bp[1]")])).notes
    assert '"bp[1]" is not learned' in note


def test_inspect_reports_ineffective_setting(rows, tmp_path, capsys):
    rows.to_csv(tmp_path / "rows.csv", index=False)
    TableCard(relations=[("ph", "rises", "site")]).save(tmp_path / "card.json")
    assert run_cli(["inspect", str(tmp_path / "rows.csv"), "--card", str(tmp_path / "card.json")]) == 0
    assert "has no effect" in capsys.readouterr().err
