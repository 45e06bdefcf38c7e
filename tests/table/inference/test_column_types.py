from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ctsyn_core.errors import CTSynError
from ctsyn_core.table.card import TableCard
from ctsyn_core.table.column_types.categorical import CategoricalColumn
from ctsyn_core.table.columns import ColumnCodec
from ctsyn_core.table.files import read_table
from ctsyn_core.table.inference import column_types as inference

CASE_PATHS = sorted((Path(__file__).parents[2] / "cases").glob("*.csv"))
INDICES = range(60)
RARE_NAMES = ["Thandeka Mabhe", "Nattapong Sriwe", "Wiremu Paraon", "Siosaia Fifit", "Zsofi Kerte"]


def infer_column_card(name, cells, **settings):
    return TableCard.infer(pd.DataFrame({name: cells}), TableCard(columns={name: settings})).columns[name]


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("rating", [i % 5 + 1 for i in INDICES], "numerical"),
        ("staff", [i % 17 for i in INDICES], "numerical"),
        ("number of orders", [i % 17 for i in INDICES], "numerical"),
        ("customer_age", [20 + i % 40 for i in INDICES], "numerical"),
        ("Reynolds number", [i**3 + 100 for i in INDICES], "numerical"),
        ("revenue", [10**9 + i**4 for i in INDICES], "numerical"),
        ("account balance", [f"{10**6 + i * 7.31:.2f}" for i in INDICES], "numerical"),
        ("val_acc", [f"{0.5 + i / 173:.9f}" for i in INDICES], "numerical"),
        ("day", [i + 1 for i in INDICES], "numerical"),
        ("flag", [i % 2 for i in INDICES], "categorical"),
        ("branch", [f"{i % 7:03}" for i in INDICES], "categorical"),
        ("ZIP", [14_000 + i * 13 for i in INDICES], "categorical"),
        ("storeID", [i % 9 + 1 for i in INDICES], "categorical"),
        (
            "city",
            [f"Town {chr(65 + i % 26)}{'ab'[i % 2] * (i // 9 + 1)}" for i in INDICES],
            "categorical",
        ),
        ("x", ["New York", "Los Angeles", "San Diego", "Santa Fe"] * 15, "categorical"),
        ("Owner", ["First Owner", "Second Owner", "Third Owner", "Fourth Owner"] * 15, "categorical"),
        ("Product name", ["Blue Widget", "Grace Lamp", "Martin Guitar"] * 20, "categorical"),
        ("Customer", ["Acme Corp", "Globex", "Initech LLC", "River Bakery", "Ash & Sons"] * 12, "categorical"),
        ("Customer", ["Acme Corp", "Anna Weber", "Initech LLC", "Blue Ltd", "Ash & Sons"] * 12, "personal"),
        ("assignee", ["jmoreau", "kim.lee7", "tokafor", "ana_ruiz", "pnovak2"] * 12, "personal"),
        ("payment_by", ["cash", "card", "check", "bank_transfer", "credit", "gift_card"] * 10, "categorical"),
        ("Payee", ["SHELL 0042", "NETFLIX.COM", "TFR FROM ANNA KOWALSKI"] * 20, "placeholder"),
        ("Crew", ["Ann Lee; Tom Reed", "Tom Reed; Sue Park", "Sue Park"] * 20, "placeholder"),
        ("x", ["Nowak J.", "Weber A.", "Garcia M.", "Rossi L."] * 15, "personal"),
        ("顧客名", ["岡本 康弘", "前田 花子", "吉田 明美", "佐藤 英樹"] * 15, "personal"),
        ("Bearbeiter", ["Hr. Özdal", "Fr. Kowalik", "Fr. Lindh"] * 20, "personal"),
        ("Card", ["**** 4421", "**** 9013"] * 30, "personal"),
        ("Initials", ["DB", "KE", "MJ", "AL"] * 15, "person_code"),
        ("Zip", [f"02144-{1000 + i * 7}" for i in INDICES], "categorical"),
        ("Room", [100 * (i % 3 + 1) + i % 7 for i in INDICES], "categorical"),
        ("Ort", ["01067 Dresden", "04109 Leipzig", "10115 Berlin"] * 20, "categorical"),
        ("price", ["120 kr", "980 kr", "45 kr"] * 20, "numerical"),
        ("col3", RARE_NAMES * 12, "personal"),
        ("cheese", ["Monterey Jack", "Grana Padano", "Pecorino Romano", "Queso Fresco"] * 15, "categorical"),
        ("pressure", [f"{100 + i}/{60 + i % 30}" for i in INDICES], "composite"),
        ("admission", [f"2024-03-{i % 28 + 1:02}" for i in INDICES], "datetime"),
        ("Unnamed: 0", list(INDICES), "identifier"),
        ("invoice no", [20_240_101 + i % 28 + i // 28 * 100 for i in INDICES], "identifier"),
        ("x", [str(10**19 + i**7) for i in INDICES], "identifier"),
        ("x", [f"{i * 7919:08}" for i in INDICES], "identifier"),
        ("patient", [i // 4 for i in INDICES], "person_code"),
        ("Kundennummer", [5000 + i // 3 for i in INDICES], "person_code"),
        ("x", [f"CUST-{i // 3}" for i in INDICES], "person_code"),
        ("Notes", ["Prefers post"] * 59 + ["Moved away"], "constant"),
        ("x", ["ok"] * 59 + ["ring (555) 555-0100"], "constant"),
        ("x", [f"It was late and box {i} was wet" for i in INDICES], "text"),
        ("x", ["1.0"] * 60, "constant"),
        ("x", [""] * 60, "constant"),
    ],
)
def test_type_is_inferred_from_header_and_cells(name, cells, expected):
    assert infer_column_card(name, cells).type == expected


@pytest.mark.parametrize("path", CASE_PATHS, ids=lambda path: path.stem)
def test_inference_is_idempotent_and_learned_cells_round_trip(path):
    rows = read_table(path)
    codec = ColumnCodec.fit(rows)
    refitted = ColumnCodec.fit(rows, TableCard.load(codec.card.to_json().encode()))
    assert refitted.model_dump() == codec.model_dump()
    decoded = codec.decode(codec.encode(rows), np.random.default_rng(0), codec.create_used_values(rows))
    learned_names = [feature.column for feature in codec.features if feature.role == "value"]
    learned_names = [name for name in learned_names if not getattr(codec.column_types[name], "pools", None)]
    assert decoded[learned_names].equals(rows[learned_names])
    assert not any(mask.any() for mask in codec.find_invalid_cells(decoded).values())


def test_card_type_overrides_inference():
    assert infer_column_card("id", list(INDICES), type="numerical").type == "numerical"
    rows = pd.DataFrame({"a": [1, 2, 3, 4] * 3, "b": 5, "c": [1, 2, 3, 4] * 3})
    card = TableCard(columns={"a": {"type": "categorical"}, "b": {"type": "numerical"}, "c": {"type": "excluded"}})
    codec = ColumnCodec.fit(rows, card)
    assert [(feature.column, feature.levels) for feature in codec.features] == [("a", ("1", "2", "3", "4"))]
    decoded = codec.decode(np.array([[2.0]]), np.random.default_rng(0), codec.create_used_values(rows))
    assert decoded.iloc[0].fillna(-1).tolist() == [3, 5, -1]


@pytest.mark.parametrize(
    ("card_fields", "message"),
    [
        ({"columns": {"colur": {}}}, 'column "colur", which the table does not have. Did you mean "colour"'),
        ({"target": "price"}, 'column "price"'),
        ({"relations": [["size", "rises", "age"]]}, 'column "age"'),
        ({"columns": {"colour": {"type": "numerical"}}}, 'holds numbers, but it has "red" in row 1'),
        ({"columns": {"colour": {"type": "datetime"}}}, "holds dates or times"),
        ({"columns": {"colour": {"type": "constant"}}}, "not every row"),
        ({"columns": {"size": {"min": "small"}}}, "is not a number"),
        ({"columns": {"size": {"min": 9, "max": 1}}}, "min above its max"),
    ],
)
def test_card_that_contradicts_the_table_is_rejected(card_fields, message):
    with pytest.raises(CTSynError, match=message):
        ColumnCodec.fit(pd.DataFrame({"colour": ["red", "blue", "red"], "size": [3, 5, 8]}), TableCard(**card_fields))


def test_type_defined_outside_the_package_needs_only_registration(monkeypatch):
    class ColorColumn(CategoricalColumn):
        type_name = "color"

        @classmethod
        def detect(cls, cells, card):
            return cls.fit(cells, card) if all(text.startswith("rgb") for text in cells.unique_texts) else None

    monkeypatch.setattr(inference, "COLUMN_TYPES", (ColorColumn, *inference.COLUMN_TYPES))
    monkeypatch.setitem(inference.COLUMN_TYPES_BY_NAME, "color", ColorColumn)
    rows = pd.DataFrame({"size": [3, 5, 8], "label": ["rgb(0 0 0)", "rgb(9 9 9)", "rgb(0 0 0)"]})
    codec = ColumnCodec.model_validate_json(ColumnCodec.fit(rows).model_dump_json())
    assert codec.card.columns["label"].type == "color"
    assert (codec.card.target, codec.card.task) == ("label", "classification")
    assert codec.decode(codec.encode(rows), np.random.default_rng(0), codec.create_used_values(rows)).equals(rows)
