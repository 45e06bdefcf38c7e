import json

import pandas as pd
import pytest

from ctsyn_core.cli import run_cli
from ctsyn_core.resources import RESOURCE_DIRECTORY


@pytest.fixture(autouse=True)
def _write_tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = pd.read_csv(RESOURCE_DIRECTORY / "examples/penguins.csv").sample(frac=1, random_state=0)
    for index, name in enumerate(["real.csv", "other.csv", "test.csv"]):
        rows[60 * index : 60 * (index + 1)].to_csv(name, index=False)


@pytest.mark.parametrize(
    ("arguments", "expected_status"), [("other.csv --strict", 0), ("real.csv", 0), ("real.csv --strict", 3)]
)
def test_strict_exits_3_after_writing_a_failed_report(tmp_path, arguments, expected_status):
    assert run_cli(f"evaluate real.csv {arguments} --out report.html".split()) == expected_status
    assert (tmp_path / "report.html").exists()


def test_target_selects_the_predicted_column(tmp_path):
    command = "evaluate real.csv other.csv --held-out test.csv --target body_mass_g --out r.html --json r.json"
    assert run_cli(command.split()) == 0
    assert (
        json.loads((tmp_path / "r.json").read_bytes())["questions"][3]["scores"][0]["basis"] == "R² for “body_mass_g”"
    )


def test_augment_writes_cross_validated_report_without_changing_its_rows(tmp_path):
    command = "augment real.csv --rows 20 --steps 2 --target species --out"
    assert run_cli(f"{command} a.csv --report report.html".split()) == run_cli(f"{command} b.csv".split()) == 0
    assert (tmp_path / "a.csv").read_bytes() == (tmp_path / "b.csv").read_bytes()
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "trained 3 more times" in html
    assert "Logistic regression of “species”" in html


@pytest.mark.parametrize("path", ["real.csv", "out.csv", "absent/report.html"])
def test_invalid_report_path_is_rejected_before_any_output(tmp_path, path):
    assert run_cli(f"augment real.csv --rows 20 --out out.csv --report {path}".split()) == 1
    assert not (tmp_path / "out.csv").exists()
