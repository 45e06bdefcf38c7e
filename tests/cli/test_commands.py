import json
import re
import shlex
import shutil
import socket
from pathlib import Path

import pandas as pd
import pytest

from ctsyn_core import Synthesizer, TableCard, read_table, write_table
from ctsyn_core.cli import run_cli
from ctsyn_core.generators.settings import MAX_GUIDANCE, MAX_SEED
from ctsyn_core.resources import RESOURCE_DIRECTORY


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    """Holds a table in German spreadsheet format, `birds.csv`, and its model, `birds.ctsyn`."""
    directory = tmp_path_factory.mktemp("inputs")
    header, *rows = (RESOURCE_DIRECTORY / "examples/penguins.csv").read_text().splitlines()
    lines = ["Palmer penguins", "", f"tag,{header}", *(f"P-{1000 + i},{row}" for i, row in enumerate(rows[::3]))]
    (directory / "birds.csv").write_bytes("\r\n".join(lines).replace(",", ";").replace(".", ",").encode("utf-8-sig"))
    options = shlex.split("--steps 5 --seed 1 --target species")
    assert run_cli(["fit", str(directory / "birds.csv"), *options, "--out", str(directory / "birds.ctsyn")]) == 0
    return directory


@pytest.fixture
def ctsyn(input_directory, tmp_path, monkeypatch, capsys):
    """Runs a command in a copy of `input_directory`, checks its exit status and returns its captured output."""
    shutil.copytree(input_directory, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def run_command(command, expected_status=0):
        capsys.readouterr()
        status = run_cli(shlex.split(command))
        captured = capsys.readouterr()
        assert status == expected_status, captured.err
        return captured

    return run_command


@pytest.fixture
def forbid_training(monkeypatch, input_directory):
    monkeypatch.setattr(Synthesizer, "fit", lambda *_, **__: pytest.fail("training started"))


def test_inspect_prints_only_the_card_on_stdout(ctsyn):
    captured = ctsyn("inspect birds.csv --explain")
    assert json.loads(captured.out)["columns"]["bill_length_mm"]["type"] == "numerical"
    assert "line 3" in captured.err
    assert "species: 3 categories" in captured.err
    Path("card.json").write_text(captured.out)
    assert ctsyn("inspect birds.csv --card card.json").out == captured.out


def test_inspect_lists_rule_ids_that_rules_off_accepts(ctsyn, shop):
    shop[["city", "country", "age"]].to_csv("orders.csv", index=False)
    (rule_id,) = re.findall(r"Rule (.*): city decides country", ctsyn("inspect orders.csv --explain").err)
    TableCard(rules_off=[rule_id]).save("card.json")
    assert "city decides country" not in ctsyn("inspect orders.csv --card card.json --explain").err


def test_read_options_are_passed_to_the_reader(ctsyn):
    Path("table.txt").write_bytes(("x:y\nвес:n\n" + "".join(f"{i}:{i % 3}\n" for i in range(12))).encode("cp1251"))
    captured = ctsyn("inspect table.txt --separator : --encoding cp1251 --header-line 2")
    assert list(json.loads(captured.out)["columns"]) == ["вес", "n"]


def test_augment_equals_fit_then_sample_and_keeps_the_file_format(ctsyn):
    captured = ctsyn("augment birds.csv --rows 40 --steps 5 --target species --fit-seed 1 --seed 2 --out more.csv")
    ctsyn("sample birds.ctsyn --real birds.csv --rows 40 --seed 2 --out new.csv")
    real_header, *real = Path("birds.csv").read_bytes().split(b"\r\n")[2:]
    header, *synthetic = Path("new.csv").read_bytes().splitlines()
    assert header == b"\xef\xbb\xbf" + real_header
    lines = [header + b";is_synthetic", *(row + b";False" for row in real), *(row + b";True" for row in synthetic)]
    assert Path("more.csv").read_bytes() == b"\r\n".join([*lines, b""])
    assert captured.out == ""
    assert f"Wrote {len(real)} real and 40 synthetic rows to more.csv." in captured.err
    expected = Synthesizer.load("birds.ctsyn", real=read_table("birds.csv")).sample(40, seed=2)
    assert read_table("new.csv").to_dict("list") == expected.to_dict("list")


@pytest.mark.parametrize("command", ["augment birds.csv --model birds.ctsyn --synthetic-only", "sample birds.ctsyn"])
def test_output_satisfies_conditions_and_shares(ctsyn, command):
    ctsyn(
        f"{command} --rows 40 --out new.csv --where sex=male --where body_mass_g=4000..5000 "
        "--balance species --share Adelie=0.75 --share Gentoo=0.25"
    )
    synthetic = read_table("new.csv")
    assert list(synthetic.columns) == list(read_table("birds.csv").columns)
    assert set(synthetic["sex"]) == {"male"}
    assert synthetic["body_mass_g"].astype(int).between(4000, 5000).all()
    assert synthetic["species"].value_counts().to_dict() == {"Adelie": 30, "Gentoo": 10}


def test_conditions_are_echoed_and_one_share_leaves_the_rest(ctsyn):
    command = (
        "sample birds.ctsyn --rows 40 --out new.csv --where body_mass_g=3000.. --balance species --share Adelie=70"
    )
    assert "cannot exceed 1" in ctsyn(command, expected_status=1).err
    assert "Condition: body_mass_g is from 3000." in ctsyn(f"{command}%").err
    assert (read_table("new.csv")["species"] == "Adelie").sum() == 28


def test_top_up_equalizes_class_counts(ctsyn):
    ctsyn("augment birds.csv --model birds.ctsyn --top-up species --no-flag --out more.csv")
    output, real = read_table("more.csv"), read_table("birds.csv")
    assert list(output.columns) == list(real.columns)
    assert set(output["species"].value_counts()) == {real["species"].value_counts().max()}


def test_boost_writes_the_boosted_rows_and_not_a_plain_sample(ctsyn):
    ctsyn("augment birds.csv --model birds.ctsyn --boost --rows 60 --seed 3 --synthetic-only --out new.csv")
    real, actual = read_table("birds.csv"), read_table("new.csv").to_dict("list")
    model = Synthesizer.load("birds.ctsyn", real=real)
    assert actual == model.boost(real, 60, seed=3).to_dict("list")
    assert actual != model.sample(60, seed=3).to_dict("list")


def test_impute_changes_only_blank_cells(ctsyn):
    rows = read_table("birds.csv")
    rows.loc[5:7, "body_mass_g"] = ""
    write_table(rows, "incomplete.csv")
    captured = ctsyn("impute incomplete.csv --model birds.ctsyn --out imputed.csv")
    imputed = read_table("imputed.csv")
    assert (imputed["body_mass_g"] != "").all()
    assert ((imputed == rows) | (rows == "")).all(axis=None)
    assert f"Imputed {(rows == '').sum().sum() - (imputed == '').sum().sum()} cells" in captured.err


def test_evaluate_writes_html_and_json(ctsyn):
    rows = read_table("birds.csv")
    for offset, name in enumerate(["real.csv", "other.csv", "held_out.csv"]):
        write_table(rows[offset::3], name)
    ctsyn("evaluate real.csv other.csv --held-out held_out.csv --out report.html --json scores.json")
    assert "<html" in Path("report.html").read_text(encoding="utf-8")
    assert len(json.loads(Path("scores.json").read_bytes())["questions"]) == 4


@pytest.mark.usefixtures("forbid_training")
@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("augment birds.csv --rows 5 --out birds.csv", "would overwrite birds.csv"),
        ("augment birds.csv --rows 5 --out link.csv", "would overwrite birds.csv"),
        ("impute birds.csv --out ./birds.csv", "would overwrite"),
        ("fit birds.csv --card card.json --out card.json", "would overwrite"),
        ("sample birds.ctsyn --rows 5 --real birds.csv --out birds.csv", "would overwrite"),
        ("evaluate birds.csv link.csv --out a.html --json a.html", "would overwrite"),
        ("augment birds.csv --rows 5 --out missing/new.csv", "does not exist"),
        ("augment birds.csv --rows 5 --out .", "is a directory"),
        ("augment birds.csv --rows 5 --out new.docx", ".parquet"),
        ("augment birds.csv --rows 2000000 --out new.xlsx", "1,048,575"),
        ("sample birds.ctsyn --rows 2000000 --out new.xlsx", "1,048,575"),
        ("fit birds.csv --out other.csv", "A model is not a table"),
        ("fit birds.csv --checkpoint weights --no-pretrained --out new.ctsyn", "mutually exclusive"),
        ("augment birds.csv --out new.csv", "either --rows or --top-up"),
        ("augment birds.csv --rows 5 --boost --balance sex --out new.csv", "mutually exclusive"),
        ("augment birds.csv --rows 5 --boost --out new.csv", "with --target"),
        ("augment birds.csv --rows 5 --where sex --out new.csv", "Cannot parse the condition"),
        ("augment birds.csv --rows 5 --where colour=red --out new.csv", '"colour"'),
        ("augment birds.csv --rows 5 --where 'sex=[/b]:bird:\x1b[2J' --out new.csv", r"[/b]:bird:\x1b[2J"),
        ("augment birds.csv --rows 5 --share male=1 --out new.csv", "requires --balance"),
        ("augment birds.csv --rows 5 --balance sex --share male --out new.csv", "Cannot parse the share"),
        ("augment birds.csv --top-up body_mass_g --out new.csv", "no classes"),
        ("augment birds.csv --rows 5 --model birds.ctsyn --steps 3 --out new.csv", "already trained"),
        ("augment birds.csv --rows 5 --device abacus --out new.csv", "abacus"),
        ("augment missing.csv --rows 5 --out new.csv", "read missing.csv"),
        ("sample birds.csv --rows 5 --out new.csv", "model"),
        ("inspect birds.ctsyn", "not a table"),
        ("inspect short.csv", "at least 10"),
    ],
)
def test_invalid_command_prints_one_error_line_before_training(ctsyn, command, message):
    Path("link.csv").hardlink_to("birds.csv")
    Path("short.csv").write_text("a,b\n1,2\n3,4\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    last_line = ctsyn(command, expected_status=1).err.splitlines()[-1]
    assert last_line.startswith("Error: ")
    assert message in last_line
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.usefixtures("forbid_training")
@pytest.mark.parametrize(
    "option", [f"--guidance {MAX_GUIDANCE + 1}", f"--fit-seed {MAX_SEED + 1}", "--steps 0", "--header-line 0"]
)
def test_option_out_of_range_is_a_usage_error(ctsyn, option):
    error = ctsyn(f"augment birds.csv --rows 5 --out new.csv {option}", expected_status=2).err
    assert f"Invalid value for '{option.split()[0]}'" in error


@pytest.mark.usefixtures("forbid_training")
@pytest.mark.parametrize("command", ["augment birds.csv --rows 5", "impute birds.csv"])
def test_output_locked_by_another_program_is_rejected_before_training(ctsyn, monkeypatch, command):
    """On Windows, a file that Excel has open passes `os.access`, but opening it for writing fails with EACCES."""
    write_table(pd.DataFrame({"a": [1]}), "locked.xlsx")
    before, open_path = Path("locked.xlsx").read_bytes(), Path.open

    def open_unless_locked(path, mode="r", *args, **kwargs):
        if path.name == "locked.xlsx" and set(mode) & set("wa+"):
            raise PermissionError(13, "Permission denied")
        return open_path(path, mode, *args, **kwargs)

    monkeypatch.setattr(Path, "open", open_unless_locked)
    assert "such as Excel, close it" in ctsyn(f"{command} --out locked.xlsx", expected_status=1).err
    assert Path("locked.xlsx").read_bytes() == before


def test_app_reports_a_port_in_use(ctsyn):
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert "is not free" in ctsyn(f"app --port {server.getsockname()[1]}", expected_status=1).err
