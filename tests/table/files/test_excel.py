import io
import json
import zipfile
from datetime import date, datetime, time, timedelta

import pandas as pd
import pytest
import xlsxwriter
from python_calamine import CalamineWorkbook

from ctsyn_core.errors import CTSynError
from ctsyn_core.table.files import (
    FileFormat,
    augmented,
    format_row_location,
    limits,
    list_sheet_names,
    read_table,
    write_table,
)

# Each column's cells, number format and expected texts.
COLUMNS = {
    "code": (["007", "12"], None, ["007", "12"]),
    "price": ([4.5, 12], '#,##0.00 "€"', ["4.5", "12"]),
    "dose": ([0.00002, "<0.5"], None, ["0.00002", "<0.5"]),
    "day": ([date(2024, 1, 31), date(2023, 5, 1)], "dd/mm/yyyy", ["2024-01-31", "2023-05-01"]),
    "seen": (
        [datetime(2024, 1, 31, 8, 30), date(2024, 2, 1)],
        "dd/mm/yyyy hh:mm",
        ["2024-01-31 08:30:00", "2024-02-01 00:00:00"],
    ),
    "slot": ([time(8, 30), time(17)], "hh:mm", ["08:30:00", "17:00:00"]),
    "took": ([timedelta(hours=26), timedelta(minutes=5)], "[h]:mm", ["26:00:00", "00:05:00"]),
    "paid": ([True, False], None, ["TRUE", "FALSE"]),
    "=note": (["=1+1", ""], None, ["=1+1", ""]),
}


def build_workbook(add_sheets):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"strings_to_formulas": False}) as workbook:
        add_sheets(workbook)
    return file.getvalue()


def read_sheet_cells(data):
    return CalamineWorkbook.from_filelike(io.BytesIO(data)).get_sheet_by_index(0, load_merged_cells=False).to_python()


def read_zip_member(data, name):
    return zipfile.ZipFile(io.BytesIO(data)).read(name).decode()


@pytest.fixture(scope="module")
def study_workbook():
    def add_sheets(workbook):
        workbook.add_worksheet("Secret cover").write_column(0, 0, ["About", "this study"])
        sheet = workbook.add_worksheet("Visits")
        sheet.write(0, 0, "Secret title")
        for column, (name, (cells, code, _)) in enumerate(COLUMNS.items(), 1):
            sheet.write(2, column, name)
            sheet.write_column(3, column, cells * 6, workbook.add_format({"num_format": code}) if code else None)

    return build_workbook(add_sheets)


def test_table_is_found_after_cover_sheet_and_title(study_workbook):
    rows = read_table(study_workbook)
    assert rows.to_dict("list") == {name: text * 6 for name, (_, _, text) in COLUMNS.items()}
    file_format = FileFormat.of(rows)
    assert (file_format.sheet, file_format.sheets, format_row_location(rows, 0)) == (
        "Visits",
        ("Secret cover", "Visits"),
        "line 4",
    )
    assert "Secret" not in json.dumps(rows.attrs["format"])


def test_sheet_option_selects_sheet(study_workbook):
    assert read_table(study_workbook, sheet="Secret cover").to_dict("list") == {"About": ["this study"]}
    with pytest.raises(CTSynError, match='It has "Secret cover", "Visits"'):
        read_table(study_workbook, sheet="Other")


def test_cell_types_and_number_formats_round_trip(write_to_bytes, study_workbook):
    real = read_table(study_workbook)
    data = write_to_bytes(augmented(real, real.head(1).assign(price="7.10")))
    header, *rows = read_sheet_cells(data)
    assert header == [*COLUMNS, "is_synthetic"]
    assert rows[:2] == [[*(cells[i] for cells, _, _ in COLUMNS.values()), False] for i in (0, 1)]
    assert (rows[-1][1], rows[-1][-1]) == (7.1, True)
    assert FileFormat.of(read_table(data)).number_formats == FileFormat.of(real).number_formats != {}
    assert "<f>" not in read_zip_member(data, "xl/worksheets/sheet1.xml")


def test_formula_results_and_errors_are_read_as_displayed():
    def add_sheets(workbook):
        sheet = workbook.add_worksheet()
        sheet.write(0, 0, "share")
        sheet.write_formula(1, 0, "=0.1+0.2", None, 0.1 + 0.2)
        sheet.write_formula(2, 0, "=1/0", None, "#DIV/0!")

    assert read_table(build_workbook(add_sheets))["share"].tolist() == ["0.3", "#DIV/0!"]


def test_csv_to_xlsx_keeps_codes_and_long_integers_as_text(tmp_path):
    rows = read_table(b"zip,price,serial,day\n02860,4.50,89990010429920112062,2024-01-31\n14604,3.00,1,\n")
    write_table(rows, tmp_path / "out.xlsx")
    data = (tmp_path / "out.xlsx").read_bytes()
    assert read_sheet_cells(data)[1:] == [
        ["02860", 4.5, "89990010429920112062", date(2024, 1, 31)],
        ["14604", 3, "1", ""],
    ]
    assert FileFormat.of(read_table(data)).number_formats["price"] == "0.00"


def test_distant_cell_exceeds_column_limit():
    def add_sheets(workbook):
        sheet = workbook.add_worksheet()
        sheet.write(0, 0, "a")
        sheet.write(1_048_575, 16_383, "b")

    with pytest.raises(CTSynError, match="more than 500 columns"):
        read_table(build_workbook(add_sheets))


def test_formatted_empty_cells_do_not_count_towards_limits():
    def add_sheets(workbook):
        sheet = workbook.add_worksheet()
        sheet.write_column(0, 0, ["a", 1])
        sheet.write_blank(1_048_575, 16_383, None, workbook.add_format({"bold": True}))

    assert read_table(build_workbook(add_sheets)).shape == (1, 1)


@pytest.mark.parametrize("are_distinct", [True, False], ids=["long strings", "one string used often"])
def test_uncompressed_size_limit_is_enforced(monkeypatch, are_distinct):
    cells = ["x" * 30_000 + str(i * are_distinct) for i in range(100)]
    monkeypatch.setattr(limits, "MAX_UNCOMPRESSED_BYTES", 2_000_000)
    data = build_workbook(lambda workbook: workbook.add_worksheet().write_column(0, 0, ["text", *cells]))
    assert len(data) < 200_000
    with pytest.raises(CTSynError, match="unpacks to more than 2 MB"):
        read_table(data)


def test_dataframe_dtypes_become_cell_types(tmp_path):
    rows = pd.DataFrame({"n": [1.5, None], "day": pd.to_datetime(["2024-01-31", None]), "ok": [True, False]})
    write_table(rows, tmp_path / "out.xlsx")
    assert read_sheet_cells((tmp_path / "out.xlsx").read_bytes())[1:] == [
        [1.5, date(2024, 1, 31), True],
        ["", "", False],
    ]


@pytest.mark.parametrize(("cover_name", "cover_shape"), [("Summary", (15, 4)), ("Q3", (15, 2)), ("Q3", (7, 5))])
def test_cover_sheet_with_figures_is_skipped(cover_name, cover_shape):
    def add_sheets(workbook):
        for name, (row_count, column_count) in {cover_name: cover_shape, "Sales": (30, 3)}.items():
            sheet = workbook.add_worksheet(name)
            for column in range(column_count):
                sheet.write_column(5, column, [f"c{column}", *range(row_count)])

    data = build_workbook(add_sheets)
    assert FileFormat.of(read_table(data)).sheet == "Sales"
    assert (list_sheet_names(data), list_sheet_names(data[:99])) == ([cover_name, "Sales"], [])


def test_csv_lines_in_one_column_raise_with_cause():
    data = build_workbook(lambda workbook: workbook.add_worksheet().write_column(0, 0, ["id;city", *["1;Graz"] * 12]))
    with pytest.raises(CTSynError, match="Text to Columns"):
        read_table(data)


def test_times_keep_fractions_and_days(write_to_bytes):
    def add_sheets(workbook):
        sheet = workbook.add_worksheet()
        sheet.write_column(0, 0, ["lap", 61.37 / 86_400, 0.5], workbook.add_format({"num_format": "[mm]:ss.00"}))
        sheet.write_column(0, 1, ["end", 1.25, 0.5], workbook.add_format({"num_format": "h:mm"}))

    rows = read_table(build_workbook(add_sheets))
    assert rows.to_dict("list") == {"lap": ["00:01:01.370", "12:00:00.000"], "end": ["30:00:00", "12:00:00"]}
    new_rows = rows.assign(lap="00:01:02.250", end="49:30:00")
    assert read_table(write_to_bytes(new_rows)).equals(new_rows)


def test_number_with_17_digits_is_written_exactly(tmp_path):
    write_table(pd.DataFrame({"x": [0.1 + 0.2]}), tmp_path / "out.xlsx")
    assert read_sheet_cells((tmp_path / "out.xlsx").read_bytes())[1] == [0.1 + 0.2]


@pytest.mark.parametrize("code", ["1234567890123456", "12E3"])
def test_code_that_a_numeric_cell_would_change_stays_text(tmp_path, code):
    write_table(read_table(f"code,n\n{code},1\n".encode()), tmp_path / "out.xlsx")
    assert read_sheet_cells((tmp_path / "out.xlsx").read_bytes())[1] == [code, 1]
