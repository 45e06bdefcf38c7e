import json

import numpy as np
import pandas as pd
import pytest

from ctsyn_core import Synthesizer, evaluate
from ctsyn_core.errors import CTSynError
from ctsyn_core.table.card import TableCard
from ctsyn_core.table.codec import TableCodec
from ctsyn_core.table.columns import ColumnCodec

ROW_COUNT = 120
TOOLS = np.array(["Email", "Chat", "Wiki", "Video", "Board"])


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    grams, systolic = rng.integers(200, 3000, ROW_COUNT), rng.integers(100, 170, ROW_COUNT)
    return pd.DataFrame(
        {
            "bp": [f"{high}/{high - rng.integers(25, 60)}" if index % 9 else "" for index, high in enumerate(systolic)],
            "weight": [f"{value} g" if value < 1000 else f"{value / 1000:.2f} kg" for value in grams],
            "tools": [", ".join(TOOLS[rng.random(5) < 0.4]) or "Email" for _ in range(ROW_COUNT)],
            "actor": [
                json.dumps({"uid": 4000 + 7 * (index % 30), "mail": f"q{index % 30}@post.test", "ms": int(value)})
                for index, value in enumerate(rng.integers(10, 900, ROW_COUNT))
            ],
            "age": rng.integers(20, 80, ROW_COUNT),
        }
    )


@pytest.fixture(scope="module")
def model(rows, fit_copula):
    return fit_copula(rows)


def test_condition_on_a_whole_cell_fixes_each_field(model):
    assert set(model.sample(30, where={"bp": "130/85"}).bp) == {"130/85"}
    assert set(model.sample(30, where={"bp": ["130/85", "131/85"]}).bp) <= {"130/85", "131/85"}
    assert set(model.sample(30, where={"bp": ""}).bp) == {""}
    assert set(model.sample(30, where={"tools": "Chat, Wiki"}).tools) == {"Chat, Wiki"}
    assert set(model.sample(30, where={"weight": "1.25 kg"}).weight) == {"1.25 kg"}


def test_condition_on_a_field_excludes_cells_without_it(model):
    synthetic = model.sample(60, where={"bp[1]": (140, 150), "tools[Email]": "no"}, balance="tools[Wiki]")
    assert synthetic.bp.str.split("/").str[0].astype(int).between(140, 150).all()
    assert synthetic.tools.str.contains("Wiki").sum() == 30
    assert not synthetic.tools.isin([""]).any()
    assert not synthetic.tools.str.contains("Email").any()


@pytest.mark.parametrize("condition", ["high", ("120/80", "140/90"), ["120/80", "140/90"]])
def test_inexpressible_condition_names_the_fields(model, condition):
    with pytest.raises(CTSynError, match=r"use its fields: bp\[1\], bp\[2\]"):
        model.sample(5, where={"bp": condition})


def test_impute_fills_whole_cells_and_changes_no_other(model, rows):
    incomplete = rows.assign(
        **{name: rows[name].mask(rows.index % 10 == 1, "") for name in ("weight", "tools", "actor")}
    )
    imputed = model.impute(incomplete)
    assert imputed.bp.str.fullmatch(r"\d+/\d+").all()
    assert imputed.weight.str.fullmatch(r"\d+ g|\d\.\d\d kg").all()
    assert imputed.actor.equals(incomplete.actor)  # An email address is never invented for a real row.
    assert ((imputed == incomplete) | (incomplete == "")).all(axis=None)


def test_personal_details_in_a_cell_are_replaced_and_not_stored(model, rows):
    real, synthetic = (pd.DataFrame(map(json.loads, table.actor)) for table in (rows, model.sample(100)))
    assert synthetic.mail.str.contains("@example.").all()
    assert not synthetic.uid.isin(real.uid).any()
    assert "post.test" not in model.codec.model_dump_json()


def test_rare_templates_options_keys_and_units_are_not_stored(rows):
    rare = rows.copy()
    rare.loc[:1, ["bp", "tools", "weight"]] = ["120/80/secret", "Chat, secret", "12 stone of secret"]
    rare.loc[:1, "actor"] = json.dumps({"uid": 4000, "secret": 1})
    codec = ColumnCodec.fit(rare)
    assert {"bp[1]", "tools[Chat]", "actor[ms]", "weight[unit]"} <= codec.column_types.keys()
    assert "secret" not in codec.model_dump_json()


def test_options_count_people_and_not_rows(rows):
    visits = rows.assign(patient=[f"P{index // 6:03}" for index in range(ROW_COUNT)])
    visits.loc[:5, "tools"] += ", Dialysis"
    assert "tools[Dialysis]" in ColumnCodec.fit(visits, TableCard(subject="")).column_types
    assert "Dialysis" not in ColumnCodec.fit(visits, TableCard(subject="patient")).model_dump_json()


def test_list_of_people_is_not_a_list_of_options(rng):
    names = np.array(["Anna Weber", "Tom Reed", "Sue Park", "Mary Lee", "Omar Khan", "John Hill"])
    cells = ["; ".join(names[rng.random(6) < 0.5]) or names[0] for _ in range(80)]
    assert "Weber" not in ColumnCodec.fit(pd.DataFrame({"crew": cells})).model_dump_json()


def test_inferred_card_is_a_fixed_point_and_applies_to_other_rows(rows, model):
    card = model.codec.card
    assert TableCodec.fit(rows, card).columns == model.codec.columns
    assert ColumnCodec.fit(rows[::3], card).column_types["bp"].type_name == "composite"


def test_card_describes_and_bounds_a_field(rows, fit_copula):
    model = fit_copula(rows, columns={"bp[1]": {"description": "Systolic", "max": 150}}, rules=["bp[2] >= 60"])
    pressures = model.sample(100).bp.str.extract(r"(\d+)/(\d+)").dropna().astype(int)
    assert pressures[0].max() <= 150
    assert pressures[1].min() >= 60
    assert model.codec.features[0].text.endswith("Systolic")


def test_structure_can_be_switched_off_in_an_inferred_card(rows, model):
    card = model.codec.card
    for name in rows:
        card = card.with_column(name, structure=False)
    assert list(ColumnCodec.fit(rows, card).column_types) == list(rows)


def test_existing_column_with_a_field_name_prevents_the_split(rows):
    table = rows[["bp", "weight", "age"]].assign(**{"bp[1]": rows.age, "weight[unit]": rows.age % 2})
    assert list(ColumnCodec.fit(table).column_types) == list(table)


def test_copy_of_a_row_without_fields_is_detected(model, rows):
    values = model.codec.columns.encode(rows[:1])
    assert model.sampler.copy_detector.find_copies(np.nan_to_num(values, nan=100))[0].all()


def test_saved_model_samples_identically_and_passes_the_report(rows, tmp_path):
    synthesizer = Synthesizer(steps=20).fit(rows)
    synthetic = synthesizer.sample(120, seed=1)
    pd.testing.assert_frame_equal(Synthesizer.load(synthesizer.to_bytes(), real=rows).sample(120, seed=1), synthetic)
    report = evaluate(rows, synthetic)
    assert report.questions[0].verdict == "pass"
    report.to_html(tmp_path / "report.html")
    assert "bp[1]" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_target_is_not_split(rows):
    assert TableCard.infer(rows, TableCard(target="tools")).task == "classification"


def test_names_in_a_few_repeated_json_cells_are_not_stored():
    names = ["Anna Weber", "Tom Reed", "Sue Park", "Mary Lee"] * 15
    rows = pd.DataFrame({"payload": [json.dumps({"name": name, "active": True}) for name in names]})
    assert "Weber" not in ColumnCodec.fit(rows).model_dump_json()


def test_field_can_be_the_target(rows):
    assert TableCard.infer(rows, TableCard(target="bp[1]")).task == "regression"
    with pytest.raises(CTSynError, match="not a field of this table"):
        TableCard.infer(rows, TableCard(target="bp[3]"))


@pytest.mark.parametrize(
    "template", ["https://homes.test/listing/{slug}/{key}/", "{slug}_{key}.jpg", "ref:{key} {slug}"]
)
def test_cell_that_repeats_an_address_stores_no_rare_street(template, rng):
    rare_streets = [
        prefix + suffix for prefix in ("Pine", "Dog", "Nor", "Elm") for suffix in ("crest", "field", "dale")
    ]
    streets = [*rare_streets, *rng.choice(["Wrightwood", "Sevier", "Marion"], ROW_COUNT - len(rare_streets))]
    addresses = [f"{rng.integers(1, 3000)} {street} {rng.choice(['Road', 'Avenue'])}" for street in streets]
    cells = [template.format(slug=text.replace(" ", "-"), key=rng.integers(10**7, 10**8)) for text in addresses]
    codec = ColumnCodec.fit(
        pd.DataFrame({"address": addresses, "link": cells, "area": rng.normal(size=ROW_COUNT)}), None
    )
    stored = codec.model_dump_json()
    assert not [street for street in rare_streets if street in stored]
