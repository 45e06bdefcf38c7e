import numpy as np
import pandas as pd
import pytest

from ctsyn_core import CTSynError, Synthesizer, TableCard
from ctsyn_core.cli import run_cli
from ctsyn_core.similar.borrowing import borrow_rows, match_table
from ctsyn_core.table.codec import TableCodec

EXPECTED_MATCHES = {"gender": "sex", "years": "age", "stature_in": "height", "mass_lb": "weight", "sbp": "pressure"}
OTHER_CARD = TableCard(
    columns={
        "gender": {"labels": {"1": "M", "2": "F"}},
        "years": {"description": "age in years"},
        "stature_in": {"description": "body height in inches"},
        "mass_lb": {"description": "body weight in pounds"},
        "sbp": {"description": "systolic blood pressure"},
    }
)


@pytest.fixture(scope="module")
def other_rows(clinic):
    """The same population under other names, units and codes, with one unrelated column."""
    rows = clinic(600, seed=99)
    return pd.DataFrame(
        {
            "invoice_total": np.random.default_rng(0).lognormal(5, 1, 600).round(2),
            "sbp": rows.pressure,
            "mass_lb": (rows.weight * 2.2).round(1),
            "gender": rows.sex.map({"M": 1, "F": 2}),
            "stature_in": (rows.height / 2.54).round(2),
            "years": rows.age,
        }
    )


def borrow_from(rows, other_rows, other_card=OTHER_CARD):
    codec = TableCodec.fit(rows, TableCard(target=""))
    return codec, borrow_rows(codec, rows, codec.encode(rows), [(other_rows, other_card)], seed=0)


def test_columns_and_levels_match_across_names_units_and_codes(clinic, other_rows):
    codec, borrowed = borrow_from(clinic(40, seed=1), other_rows)
    assert borrowed.matches == [EXPECTED_MATCHES]
    values = pd.DataFrame(borrowed.values, columns=[feature.column for feature in codec.features])
    assert values.sex.corr(values.height) > 0.6


def test_borrowing_reduces_the_error_in_correlations(clinic, other_rows):
    names, own_errors, borrowed_errors = ["age", "height", "weight", "pressure"], [], []
    expected = clinic(20_000, seed=7)[names].corr()
    for seed in range(6):
        rows = clinic(30, seed)[names]
        values = borrow_from(rows, other_rows)[1].values
        own_errors.append((rows.corr() - expected).abs().mean(axis=None))
        borrowed_errors.append(np.abs(np.corrcoef((values if len(values) else rows).T) - expected).mean(axis=None))
    assert np.mean(borrowed_errors) < 0.7 * np.mean(own_errors)


@pytest.mark.parametrize("seed", range(3))
def test_table_without_true_relations_is_unused(clinic, other_rows, seed):
    rng = np.random.default_rng(seed)
    _, borrowed = borrow_from(clinic(30, seed), other_rows.apply(rng.permutation))
    assert len(borrowed.values) == 0
    assert "unused" in borrowed.notes[0]


def test_card_of_the_similar_table_corrects_matches(clinic, other_rows):
    codec = TableCodec.fit(rows := clinic(30))
    card = OTHER_CARD.with_column("invoice_total", match="age").with_column("sbp", match="")
    matches = match_table(codec, rows, (other_rows, card)).matches
    assert matches["invoice_total"] == "age"
    assert "sbp" not in matches
    assert list(matches.values()).count("age") == 1
    with pytest.raises(CTSynError, match='"sbp" cannot be matched to "sex"'):
        match_table(codec, rows, (other_rows, OTHER_CARD.with_column("sbp", match="sex")))


def test_description_in_the_similar_card_sets_the_subject(clinic, other_rows):
    codec = TableCodec.fit(rows := clinic(30))
    repeated_rows = other_rows.assign(V1=np.arange(600) // 2)
    card = OTHER_CARD.with_column("V1", description="Patient identifier")
    scores = match_table(codec, rows, (repeated_rows, card)).scores
    assert {len(block) for block in scores.values()} == {300}


def test_model_keeps_own_marginals_and_stores_nothing_of_the_similar_table(clinic, other_rows):
    rows, planted = clinic(30), other_rows.assign(sbp=other_rows.sbp + 50, physician="Dr Quillfeather")
    data = Synthesizer().fit(rows, similar=[(planted, OTHER_CARD)]).to_bytes()
    model = Synthesizer.load(data)
    synthetic = model.sample(600)
    assert model.matches == [EXPECTED_MATCHES]
    assert b"Quillfeather" not in data
    pd.testing.assert_series_equal(synthetic.dtypes, rows.dtypes)
    assert synthetic.pressure.mean() == pytest.approx(rows.pressure.mean(), abs=2)
    assert synthetic.pressure.between(rows.pressure.min(), rows.pressure.max()).all()
    assert abs(synthetic.age.corr(synthetic.height)) < abs(rows.age.corr(rows.height))


def test_command_prints_the_matches_and_refuses_to_overwrite_the_similar_table(clinic, other_rows, tmp_path, capsys):
    paths = {name: str(tmp_path / name) for name in ("own.csv", "other.csv", "other.json", "out.csv")}
    clinic(30).to_csv(paths["own.csv"], index=False)
    other_rows.to_csv(paths["other.csv"], index=False)
    OTHER_CARD.save(paths["other.json"])
    arguments = ["augment", paths["own.csv"], "--rows", "20", "--similar", paths["other.csv"]]
    arguments += ["--similar-card", paths["other.json"], "--out"]
    assert run_cli([*arguments, paths["other.csv"]]) == 1
    assert run_cli([*arguments, paths["out.csv"]]) == 0
    assert '"mass_lb" as "weight"' in capsys.readouterr().err


def test_similar_table_is_refused_under_differential_privacy(clinic, other_rows):
    with pytest.raises(CTSynError, match="similar table"):
        Synthesizer(epsilon=1).fit(clinic(30), similar=[(other_rows, None)])


def test_column_of_many_levels_does_not_prevent_borrowing():
    rng = np.random.default_rng(0)
    age = rng.normal(50, 9, 240)
    rows = pd.DataFrame({"age": age, "weight": age + rng.normal(20, 4, 240), "pressure": age + rng.normal(70, 6, 240)})
    rows = rows.round(1).assign(town=rng.choice([f"Town {letter}" for letter in "ABCDEFGHIJKLMNOPQRST"], 240))
    own_rows, other_rows = rows[:40], rows[40:]
    with_town, without_town = (
        borrow_from(own, other_rows, None)[1] for own in (own_rows, own_rows.drop(columns="town"))
    )
    assert len(with_town.values) == len(without_town.values) > 0
    assert with_town.notes[0].rpartition("weight of")[2] == without_town.notes[0].rpartition("weight of")[2]
