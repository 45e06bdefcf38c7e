import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.descriptions.__main__ import score_columns
from benchmarks.descriptions.tables import generate_values, iter_labelled_tables
from ctsyn_core import CTSynError, Synthesizer, TableCard, assign_roles
from ctsyn_core.descriptions.findings import list_findings
from ctsyn_core.table.column_card import ColumnCard

COLUMNS = {
    "V1": ("number", "Lung volume; mean 52, SD 8; goes up with V3"),
    "V2": ("subject", "Code of the asthma patient"),
    "V3": ("time", "Week of the check-up"),
    "V4": ("code", "Kind of inhaler"),
    "V5": ("day", "Date on which the prescription runs out"),
    "V6": ("name", "Surname of the pharmacist"),
}
CARD = TableCard(columns={name: {"description": description} for name, (_, description) in COLUMNS.items()})


@pytest.fixture
def rows(rng):
    people = np.sort(rng.integers(0, 40, 160))
    return pd.DataFrame({name: generate_values(kind, people, rng) for name, (kind, _) in COLUMNS.items()})


def infer_card(rows, card):
    return TableCard.infer(rows, assign_roles(rows, card))


def test_descriptions_decide_types_and_roles_of_a_saved_model(rows):
    model = Synthesizer.load(Synthesizer().fit(rows, CARD).to_bytes())
    types = [column.type for column in model.card.columns.values()]
    assert types == ["numerical", "person_code", "numerical", "categorical", "datetime", "personal"]
    assert (model.card.subject, model.card.time) == ("V2", "V3")
    assert model.card == infer_card(rows, CARD) == infer_card(rows, model.card)
    sample = model.sample(300)
    assert sample.V5.dtype == rows.V5.dtype
    assert sample.V5.between(43900, 45100).all()
    assert set(sample.V4) <= set(rows.V4)
    assert sample.V1.mean() == pytest.approx(52, abs=0.7)
    assert model.sample(20, where={"V5": ("2021-01-01", "2021-12-31")}).V5.between(44197, 44561).all()


def test_findings_list_what_changed_and_ignoring_undoes_it(rows):
    findings = list_findings(rows, CARD, infer_card(rows, CARD))
    assert [finding.text for finding in findings if finding.column in ("V1", "V2", "V5")] == [
        "Mean: 52",
        "Standard deviation: 8",
        "Rises with V3",
        "Type: Repeating code of a person. Identifies the subject",
        "Type: Date or time",
    ]
    for finding in findings:
        card = CARD.with_column(finding.column, ignored=[finding.key])
        assert finding not in list_findings(rows, card, infer_card(rows, card))


def test_stated_keys_are_not_overruled(rows):
    card = infer_card(rows, CARD.with_column("V2", type="numerical").with_column("V5", type="numerical"))
    assert (card.columns["V2"].type, card.columns["V5"].type, card.subject) == ("numerical", "numerical", "")
    assert infer_card(rows, CARD.updated(subject="")).subject == ""


@pytest.mark.parametrize("role", ["subject", "time", "identifier", "name", "code", "date"])
def test_no_role_exposes_a_replaced_column(role):
    for stem in ("visits", "staff", "pid"):
        rows = pd.read_csv(Path(__file__).parents[1] / "cases" / "privacy" / f"{stem}.csv")
        expected = TableCard.infer(rows)
        card = TableCard.infer(rows, TableCard(columns=dict.fromkeys(rows, ColumnCard(role=role))))
        assert card.subject == expected.subject or not expected.subject
        for name, column in expected.columns.items():
            if column.type in ("identifier", "person_code", "personal", "text", "excluded"):
                assert card.columns[name].type not in ("numerical", "categorical", "ordinal", "datetime")


def test_private_fit_refuses_a_described_subject(rows):
    columns = {"V1": {"min": 0, "max": 100}, "V2": {"description": COLUMNS["V2"][1], "min": 0, "max": 99999}}
    with pytest.raises(CTSynError, match="several rows for each V2"):
        Synthesizer(epsilon=3).fit(rows[list(columns)], TableCard(columns=columns))


def test_held_out_descriptions_reach_the_floor():
    assert (
        np.mean(
            [score for table in iter_labelled_tables("held_out") for score in score_columns(table, is_described=True)]
        )
        >= 0.9
    )


def test_card_without_descriptions_loads_no_language_model():
    script = (
        "import sys, pandas, ctsyn_core as c; rows = pandas.DataFrame({'unit_price': [1, 2, 2] * 9});"
        "c.assign_roles(rows, c.TableCard.infer(rows).with_column('unit_price', type=None));"
        "assert 'ctsyn_core.descriptions.classifier' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_inspect_prints_the_findings(rows, tmp_path):
    rows.to_csv(tmp_path / "rows.csv", index=False)
    CARD.save(tmp_path / "card.json")
    command = [
        sys.executable,
        "-m",
        "ctsyn_core.cli",
        "inspect",
        tmp_path / "rows.csv",
        "--card",
        tmp_path / "card.json",
    ]
    result = subprocess.run(command, check=True, capture_output=True)
    assert TableCard.load(result.stdout) == infer_card(rows, CARD)
    assert b'From the description of V1: Mean: 52 (key "mean")' in result.stderr


def test_bound_typed_as_text_is_no_finding(clinic):
    rows, card = clinic(40), TableCard().with_column("age", description="Age in years", max="110")
    assert list_findings(rows, card, TableCard.infer(rows, card)) == []
