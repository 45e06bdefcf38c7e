"""Files pass through the real model: imputation in place, labels, and no real row in synthetic-only output."""

import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
import xlsxwriter

from ctsyn_core import ExportRequest, Synthesizer, TableCard, read_table, run_export, write_table
from ctsyn_core.table.files import FileFormat

ROW_COUNT = 60
CURRENCY_FORMATS = {"US": '"$"#,##0.00', "DE": "#,##0.00 [$€-407]"}


def fit_model(rows):
    return Synthesizer(steps=1).fit(rows)


@pytest.fixture(scope="module")
def workbook_data():
    rng, file = np.random.default_rng(0), io.BytesIO()
    with xlsxwriter.Workbook(file) as workbook:
        sheet = workbook.add_worksheet("Orders")
        workbook.add_worksheet("Other").write(0, 0, "Secret remark")
        sheet.write(0, 0, "Secret title")
        sheet.write_row(2, 1, ["country", "price", "rate", "double"])
        for row in range(3, 3 + ROW_COUNT):
            country, price = "DE" if row % 3 else "US", round(rng.uniform(5, 99), 2)
            sheet.write(row, 1, country if row != 9 else None)
            sheet.write(row, 2, price, workbook.add_format({"num_format": CURRENCY_FORMATS[country]}))
            if row % 10:
                sheet.write(row, 3, rng.integers(1, 99) / 100, workbook.add_format({"num_format": "0%"}))
            sheet.write_formula(row, 4, f"=2*C{row + 1}", None, 2 * price if row != 5 else "")
        sheet.set_row(7, options={"hidden": True})
        sheet.write(3 + ROW_COUNT, 1, "Total")
        sheet.write_formula(3 + ROW_COUNT, 2, f"=SUM(C4:C{3 + ROW_COUNT})", None, "")
        chart = workbook.add_chart({"type": "line"})
        chart.add_series({"values": "=Orders!$C$4:$C$9"})
        sheet.insert_chart("H2", chart)
    return file.getvalue()


@pytest.fixture(scope="module")
def workbook_model(workbook_data):
    return fit_model(read_table(workbook_data))


def test_hidden_rows_and_uncalculated_formulas_are_noted(workbook_data):
    notes = " ".join(FileFormat.of(read_table(workbook_data)).notes)
    assert "no saved result were read as blanks: 2." in notes
    assert "Hidden or filtered rows were read like the others: 1." in notes
    assert "Line 64 was left out as a row of totals" in notes


def test_impute_changes_only_blank_cells_of_workbook(workbook_data, workbook_model, tmp_path):
    result = run_export(workbook_model, ExportRequest(mode="impute"), read_table(workbook_data), tmp_path / "out.xlsx")
    before, after = (
        openpyxl.load_workbook(file)["Orders"] for file in (io.BytesIO(workbook_data), tmp_path / "out.xlsx")
    )
    changed = [cell for row in after for cell in row if cell.value != before[cell.coordinate].value]
    assert {cell.coordinate for cell in changed} == {"B10", *(f"D{row}" for row in range(11, 62, 10))}
    assert {(cell.data_type, cell.number_format) for cell in changed} == {("s", "General"), ("n", "0%")}
    assert "since the cell has a formula: 1." in result.notes[0]
    with zipfile.ZipFile(io.BytesIO(workbook_data)) as source, zipfile.ZipFile(tmp_path / "out.xlsx") as output:
        changed_parts = {name for name in source.namelist() if source.read(name) != output.read(name)}
    assert changed_parts == {"xl/worksheets/sheet1.xml", "xl/workbook.xml"}
    assert read_table(tmp_path / "out.xlsx")["double"].equals(read_table(workbook_data)["double"])


def test_edited_imputation_is_not_written_into_source_workbook(workbook_data, workbook_model, tmp_path):
    write_table(workbook_model.impute(read_table(workbook_data)).assign(country="hidden"), tmp_path / "out.xlsx")
    assert openpyxl.load_workbook(tmp_path / "out.xlsx").sheetnames == ["Orders"]


def test_new_rows_mix_currencies_and_hold_nothing_of_the_source(workbook_data, workbook_model, tmp_path):
    new_rows = Synthesizer.load(saved := workbook_model.to_bytes()).sample(300)
    write_table(new_rows, tmp_path / "alone.xlsx")
    write_table(new_rows, tmp_path / "like.xlsx", like=read_table(workbook_data))
    alone, like = (list(openpyxl.load_workbook(tmp_path / name).active)[1:] for name in ("alone.xlsx", "like.xlsx"))
    assert np.mean([row[1].number_format == CURRENCY_FORMATS["US"] for row in alone]) == pytest.approx(1 / 3, abs=0.07)
    assert all(row[1].number_format == CURRENCY_FORMATS[row[0].value] for row in like if row[0].value)
    with zipfile.ZipFile(tmp_path / "like.xlsx") as output:
        assert b"Secret" not in saved + b"".join(map(output.read, output.namelist()))


def test_impute_fills_r_missing_values_and_keeps_other_lines_of_csv(tmp_path):
    rng = np.random.default_rng(0)
    lines = ['"Study 7" export', '"ward","kg"']
    lines += [f"{['"North"', '"South"', 'NA'][i % 3]},{rng.integers(50, 99) if i % 7 else 'NA'}" for i in range(40)]
    rows = read_table("\n".join([*lines, "", "Source: ward book"]).encode())
    model = fit_model(rows)
    write_table(model.impute(rows), tmp_path / "out.csv")
    output_lines = (tmp_path / "out.csv").read_text().splitlines()
    assert output_lines[-1] == "Source: ward book"
    assert all(
        old == new if "NA" not in old else "NA" not in new for old, new in zip(lines, output_lines, strict=False)
    )
    assert model.top_up(rows, "ward")["ward"].tolist() == ["South"]


@pytest.mark.parametrize("file_type", ["sav", "dta"])
def test_labels_fill_the_card_and_return_without_names(tmp_path, file_type):
    rng, missing_code = np.random.default_rng(0), 9 if file_type == "sav" else "a"
    frame = pd.DataFrame({"who": rng.permutation(ROW_COUNT), "age": rng.integers(20, 80, ROW_COUNT)})
    frame["arm"] = pd.Series([1, 2, 3, 1, missing_code] * (ROW_COUNT // 5), dtype=object)
    arm_labels = {1: "placebo", 2: "low", 3: "high", 4: "unused", missing_code: "lost"}
    getattr(pyreadstat, f"write_{file_type}")(
        frame,
        path := tmp_path / f"in.{file_type}",
        column_labels={"arm": "Study arm", "age": "Age"},
        variable_value_labels={"arm": arm_labels, "who": {i: f"Secret {i}" for i in range(ROW_COUNT)}},
        **{"missing_ranges" if file_type == "sav" else "missing_user_values": {"arm": [missing_code]}},
    )
    model = fit_model(rows := read_table(path))
    card = model.card.columns["arm"]
    assert (card.description, card.type, card.labels["2"], len(card.missing)) == ("Study arm", "categorical", "low", 1)
    assert set(model.impute(rows)["arm"]) == {"1", "2", "3"}
    for like in (None, rows):
        write_table(Synthesizer.load(model.to_bytes()).sample(30, where={"arm": "Low"}), path, like=like)
        actual, metadata = getattr(pyreadstat, f"read_{file_type}")(path, user_missing=True)
        assert set(actual["arm"]) == {2}
        assert metadata.variable_value_labels == {"arm": arm_labels}
        assert metadata.column_labels == [None, "Age", "Study arm"]
        assert b"Secret" not in path.read_bytes() + model.to_bytes()


def test_parquet_order_fills_the_card_and_returns_without_names(tmp_path):
    rng, sizes = np.random.default_rng(0), ["petite", "grand", "unused", "big"]
    frame = pd.DataFrame(
        {
            "size": pd.Categorical(["big", "petite", "grand"] * 20, sizes, ordered=True),
            "email": pd.Categorical([f"secret{i}@clinic.org" for i in range(ROW_COUNT)]),
            "visits": pd.array([None, *rng.integers(0, 30, ROW_COUNT - 1)], "Int64"),
        },
        index=rng.permutation(ROW_COUNT),
    )
    frame.attrs["remark"] = "secret"
    rows = read_table(frame.to_parquet())
    assert TableCard.infer(rows).columns["size"].order == sizes
    model = fit_model(rows)
    write_table(Synthesizer.load(model.to_bytes()).sample(200), tmp_path / "out.parquet", like=rows)
    actual = pd.read_parquet(tmp_path / "out.parquet")
    assert (actual["size"].dtype, actual["visits"].dtype, actual.attrs) == (frame["size"].dtype, "Int64", {})
    assert not set(actual["email"].cat.categories) & set(frame["email"])
    assert b"secret" not in model.to_bytes()
