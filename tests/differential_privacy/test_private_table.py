"""The noise is never seeded, so each tolerance is several standard deviations wide."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from ctsyn_core import CTSynError, ExportRequest, Synthesizer, TableCard, read_table, run_export
from ctsyn_core.cli import run_cli
from ctsyn_core.differential_privacy import private_table, surrogate_table
from ctsyn_core.differential_privacy.domain import create_domain
from ctsyn_core.differential_privacy.mechanisms import NoisyStatistic, PrivacyAccountant
from ctsyn_core.differential_privacy.private_table import create_private_table
from ctsyn_core.table.codec import TableCodec
from ctsyn_core.table.column_card import ColumnCard

CARD = TableCard(
    target="outcome",
    columns={
        "sex": {"levels": ["F", "M"]},
        "age": {"min": 0, "max": 110},
        "height": {"min": 100, "max": 230},
        "weight": {"min": 20, "max": 200},
        "pressure": {"min": 60, "max": 250},
        "ward": {"levels": ["north", "south", "east"]},
        "outcome": {"levels": ["ill", "well"]},
    },
)


@pytest.fixture(scope="module")
def rows(clinic):
    """One planted row has a level and a value that the card does not declare."""
    rows = clinic(800)
    rows.loc[0, ["ward", "weight"]] = "quarantine", 987654.5
    return rows


@pytest.fixture(scope="module")
def model(rows):
    inferred_card = TableCard.infer(rows, CARD).with_column("ward", order=["quarantine", "north", "south", "east"])
    return Synthesizer(epsilon=10).fit(rows, inferred_card)


def test_private_rows_keep_marginals_and_relations(model, rows):
    synthetic = model.sample(1000)
    assert list(synthetic) == list(rows)
    assert synthetic.height.mean() == pytest.approx(rows.height.mean(), abs=2)
    assert (synthetic.ward == "north").mean() == pytest.approx(0.6, abs=0.08)
    assert synthetic.age.corr(synthetic.pressure) > 0.7
    assert synthetic.groupby("sex").height.mean().diff()["M"] > 8
    assert synthetic.groupby("outcome").pressure.mean().diff()["well"] < -12
    assert (synthetic.age % 1 == 0).all()
    assert (synthetic.height % 1 != 0).mean() > 0.5


def test_planted_level_and_value_reach_neither_the_rows_nor_the_saved_model(model, rows):
    data = model.to_bytes()
    assert b"quarantine" not in data
    assert b"98765" not in data
    loaded = Synthesizer.load(data, real=rows)
    synthetic = loaded.sample(200, where={"sex": "F"}, balance="outcome")
    assert set(synthetic.ward) == {"north", "south", "east"}
    assert synthetic.weight.max() <= 200
    assert synthetic.outcome.value_counts().tolist() == [100, 100]
    assert "ε = 10" in loaded.notes[-1]


def test_private_model_exports_no_real_row(model, rows, tmp_path):
    result = run_export(model, ExportRequest(row_count=50), rows, tmp_path / "out.xlsx")
    assert (result.real_row_count, read_table(tmp_path / "out.xlsx").shape) == (0, (50, 7))
    for request in (ExportRequest(mode=mode) for mode in ("boost", "impute")):
        with pytest.raises(CTSynError, match="reads the real rows"):
            run_export(model, request, rows, tmp_path / "out.csv")
    with pytest.raises(CTSynError, match="reads the real rows"):
        model.top_up(rows, "outcome")


def test_noise_does_not_come_from_the_seed(rows):
    first, second = (create_private_table(rows, CARD, 1, seed=0)[0] for _ in range(2))
    assert (first.height != second.height).mean() > 0.5


def test_real_rows_affect_the_output_only_through_the_released_statistics(rows, clinic, monkeypatch):
    release, transcript = PrivacyAccountant._release, []

    def record_release(*arguments):
        transcript.append(release(*arguments))
        return transcript[-1]

    monkeypatch.setattr(PrivacyAccountant, "_release", record_release)
    expected_table, expected_card = create_private_table(rows, CARD, 3, seed=0)
    monkeypatch.setattr(PrivacyAccountant, "_release", lambda *_: transcript.pop(0))
    other_rows = clinic(57, seed=5).astype(str).assign(sex="X", age="")
    table, card = create_private_table(other_rows, CARD, 3, seed=0)
    pd.testing.assert_frame_equal(table, expected_table)
    assert (card, table.attrs) == (expected_card, expected_table.attrs)


@pytest.mark.parametrize(("has_noise", "trial_count"), [(True, 200), (False, 40)])
def test_audit_with_a_planted_outlier_bounds_epsilon_only_with_noise(has_noise, trial_count, monkeypatch):
    """The test statistic is the released count of the last bin, which only the outlier occupies."""
    epsilon, release, transcript = 1.0, PrivacyAccountant._release, []

    def record_release(accountant, statistic, *arguments):
        noisy = release(accountant, statistic, *arguments)
        transcript.append(noisy if has_noise else NoisyStatistic(statistic.astype(float), noisy.noise_scale))
        return transcript[-1]

    def count_detections(values):
        detection_count = 0
        for _ in range(trial_count):
            transcript.clear()
            surrogate_table.sample_surrogate_table(values, domains, TableCard(), PrivacyAccountant(epsilon), rng)
            detection_count += transcript[1].values[-2] > 0.5
        return binomtest(int(detection_count), trial_count).proportion_ci(0.99)

    monkeypatch.setattr(PrivacyAccountant, "_release", record_release)
    monkeypatch.setattr(surrogate_table, "SURROGATE_ROW_COUNT", 10)
    domains, rng = {"income": create_domain("income", ColumnCard(min=0.5, max=1000))}, np.random.default_rng(0)
    values = rng.uniform(0, 0.1, (50, 1))
    with_outlier, without_outlier = count_detections(np.vstack([values, [1.0]])), count_detections(values)
    epsilon_lower_bound = np.log(with_outlier.low / without_outlier.high)
    assert (epsilon_lower_bound < epsilon) == has_noise


def test_each_person_contributes_one_row(clinic, monkeypatch):
    visits = clinic(40).iloc[np.repeat(range(40), 5)].assign(patient=np.repeat([f"P{i:03}" for i in range(40)], 5))
    card = CARD.with_column("patient", type="person_code")
    with pytest.raises(CTSynError, match=r'several rows for each patient.*"subject"'):
        create_private_table(visits, card, 1, seed=0)

    def sample_checked_table(values, *arguments):
        assert len(np.unique(values, axis=0)) == len(values) == 40
        return surrogate_table.sample_surrogate_table(values, *arguments)

    monkeypatch.setattr(private_table, "sample_surrogate_table", sample_checked_table)
    table, _ = create_private_table(visits, card.updated(subject="patient"), 1, seed=0)
    assert table.patient.is_unique
    assert not table.patient.isin(visits.patient).any()
    table, _ = create_private_table(
        visits, CARD.with_column("patient", type="excluded").updated(subject="patient"), 1, 0
    )
    assert set(table.patient) == {""}


def test_subject_that_only_a_description_reveals_must_be_stated(clinic):
    rng = np.random.default_rng(0)
    visits = clinic(200).assign(V1=rng.choice(rng.choice(900, 50, replace=False) + 100, 200))
    assert not TableCard.infer(visits).subject
    card = CARD.with_column("V1", description="Number of the patient", role="subject", min=0, max=1000)
    with pytest.raises(CTSynError, match="several rows for each V1"):
        create_private_table(visits, card, 1, seed=0)


def test_user_formula_holds_although_no_surrogate_row_obeys_it():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.uniform(1, 9, (300, 2)).round(2), columns=["a", "b"]).eval("total = a + b")
    bounds = {"a": {"min": 0.5, "max": 10}, "b": {"min": 0.5, "max": 10}, "total": {"min": 0.5, "max": 20}}
    table, card = create_private_table(rows, TableCard(columns=bounds, rules=["total = a + b"]), 3, seed=0)
    codec = TableCodec.fit(table[(table.a + table.b - table.total).abs() > 0.1], card)
    assert "total = a + b" in [rule.text for rule in codec.rules]
    assert not codec.notes


def test_inferred_card_declares_no_domain(rows):
    with pytest.raises(CTSynError, match=r'possible values of "sex", "age"'):
        Synthesizer(epsilon=1).fit(rows, TableCard.infer(rows))


@pytest.mark.parametrize(
    ("card_keys", "cells", "expected"),
    [
        (
            {"min": 0, "max": 2000},
            ["$1,500.00", "500 kg", "-5", "1e3", "n/a", "99999"],
            [0.75, 0.25, 0, 0.5, None, None],
        ),
        ({"min": -10, "max": 10, "decimal": ",", "missing": ["9"]}, ["2,5 €", "-5", "9"], [0.625, 0.25, None]),
        (
            {"min": "2024-01-01", "max": "2024-01-11", "day_first": True},
            ["2024-01-02", "06/01/2024", "x"],
            [0.1, 0.5, None],
        ),
        ({"levels": ["a b", "1"]}, [" a  b", "1", "c", ""], [0, 1, None, None]),
        ({"levels": ["true", "false"]}, [True, False, "TRUE"], [0, 1, 0]),
        ({"levels": [1.0, 2, "a", "A"]}, [1.0, "2.0", "a", "A", None], [0, 1, 2, 3, None]),
        ({"min": 0, "max": 10, "decimal": ","}, [2.5, "2,5", "x"], [0.25, 0.25, None]),
        ({"min": "1500-01-01", "max": "1500-01-11"}, ["1500-01-02", "1500-01-03 00:00:00.123456789"], [0.1, 0.2]),
    ],
)
def test_each_cell_is_encoded_independently_of_the_others(card_keys, cells, expected):
    domain, expected = create_domain("column", ColumnCard(**card_keys)), np.array(expected, float)
    np.testing.assert_allclose(domain.encode(pd.Series(cells)), expected)
    np.testing.assert_allclose([domain.encode(pd.Series([cell]))[0] for cell in cells], expected)


def test_stated_relation_decides_what_noise_hides(clinic):
    card = CARD.updated(target="", relations=[("sex", "falls", "weight"), ("age", "rises", "pressure")])
    tables = [create_private_table(clinic(20), card, 0.05, seed=0)[0] for _ in range(12)]
    assert np.nanmean([table.age.rank().corr(table.pressure.rank()) for table in tables]) > 0.1


def test_command_writes_private_rows_with_dates_blanks_and_decimal_commas(tmp_path, capsys):
    rng, row_count = np.random.default_rng(0), 600
    days = pd.Timestamp("2024-03-01") + pd.to_timedelta(rng.integers(0, 90, row_count), "D")
    amounts = np.where(rng.random(row_count) < 0.3, np.nan, rng.uniform(10, 50, row_count).round(2))
    rows = pd.DataFrame({"day": days.strftime("%d.%m.%Y"), "amount": amounts, "note": "secret"})
    rows.to_csv(tmp_path / "in.csv", sep=";", decimal=",", index=False)
    columns = {
        "day": {"min": "2024-01-01", "max": "2024-12-31", "day_first": True},
        "amount": {"min": 0, "max": 100},
        "note": {"type": "excluded"},
    }
    arguments = ["augment", str(tmp_path / "in.csv"), "--card", str(tmp_path / "card.json"), "--epsilon", "10"]
    arguments += ["--rows", "500", "--out", str(tmp_path / "out.csv")]
    (tmp_path / "card.json").write_text(json.dumps({"columns": columns}))
    assert run_cli(arguments) == 1
    assert '"amount" seems to have decimal commas' in capsys.readouterr().err

    columns["amount"]["decimal"] = ","
    (tmp_path / "card.json").write_text(json.dumps({"columns": columns}))
    assert run_cli(arguments) == 0
    synthetic = pd.read_csv(tmp_path / "out.csv", sep=";", decimal=",")
    assert synthetic.shape == (500, 3)
    assert synthetic.day.between("2024-02-15", "2024-06-15").mean() > 0.9
    assert synthetic.amount.isna().mean() == pytest.approx(0.3, abs=0.08)
    assert synthetic.amount.mean() == pytest.approx(30, abs=3)
    assert synthetic.note.isna().all()
