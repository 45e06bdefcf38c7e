import csv
import io

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctsyn_core.errors import CTSynError
from ctsyn_core.table.cells import unescape_formula
from ctsyn_core.table.files import FileFormat, read_table, write_table

FORMULAS = [
    "=1+1",
    " =A1",
    "\t@SUM(A1)",
    "+cmd|'/c calc'!A0",
    "-2+3",
    "-A1",
    "-sum(B2)",
    "@b12",
    "+Sheet!total",
    "-A:A",
    "-R1C1",
    "=ve",
    '-1&HYPERLINK("x")',
    "=5",
]
SAFE_CELLS = ["-5", "-1.234,50 €", "-$3.20", "+4%", "-1e-05", "-3 kg", "+44 (20) 7946-0958", "-", "+/-", "a=b"]
SAFE_CELLS += ["+ve", "-ve", "@handle", "@user_123", "- didn't reply, follow-up"]


def parse_csv(data, **dialect):
    return list(csv.reader(io.StringIO(data.decode(), newline=""), **dialect))


def test_formulas_are_escaped_once_with_note(write_to_bytes, tmp_path):
    rows = pd.DataFrame({"=head": FORMULAS + SAFE_CELLS, "n": -1})
    notes = write_table(rows, tmp_path / "out.csv")
    data = (tmp_path / "out.csv").read_bytes()
    assert [row[0] for row in parse_csv(data)] == ["'=head", *("'" + cell for cell in FORMULAS), *SAFE_CELLS]
    assert notes == ['15 cells that a spreadsheet would run as a formula got a leading apostrophe, in column "=head".']
    assert write_to_bytes(read_table(data)) == data
    assert list(map(unescape_formula, read_table(data)["'=head"])) == FORMULAS + SAFE_CELLS


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.lists(st.text("aé1 ,;\"\t\r\n'", max_size=5), min_size=2, max_size=2), max_size=5),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.booleans(),
    st.booleans(),
)
def test_arbitrary_cells_round_trip_through_csv_reader(
    write_to_bytes, cells, separator, line_terminator, has_space, is_fully_quoted
):
    file_format = FileFormat(
        separator=separator,
        line_terminator=line_terminator,
        has_space_after_separator=has_space,
        is_fully_quoted=is_fully_quoted,
    )
    if has_space and not is_fully_quoted:  # `skipinitialspace` also strips an unquoted cell's own leading spaces.
        cells = [[cell.lstrip(" ") for cell in row] for row in cells]
    rows = file_format.attach_to(pd.DataFrame(cells, columns=["a", "b"]))
    assert parse_csv(write_to_bytes(rows), delimiter=separator, skipinitialspace=has_space) == [["a", "b"], *cells]


def test_unencodable_batch_switches_whole_file_to_utf8(tmp_path):
    real = read_table("city;n\nKöln;1\n".encode("cp1252"))
    batches = (batch for batch in [real, pd.DataFrame({"city": ["Łódź"], "n": ["2"]})])
    notes = write_table(batches, tmp_path / "out.csv", like=real)
    assert (tmp_path / "out.csv").read_bytes() == "city;n\nKöln;1\nŁódź;2\n".encode("utf-8-sig")
    assert notes == ["Some letters do not exist in cp1252, so the file is in UTF-8."]


def test_nulls_are_written_as_blanks(write_to_bytes):
    rows = pd.DataFrame(
        {
            0: [1.5, None],
            "count": pd.array([None, 2], "Int64"),
            "day": pd.to_datetime(["2024-01-31", None]),
            "kind": pd.Categorical(["a", None]),
        }
    )
    assert write_to_bytes(rows) == b"0,count,day,kind\n1.5,,2024-01-31,a\n,2,,\n"


@pytest.mark.parametrize(
    ("input_name", "separator", "output_name", "expected_separator"),
    [
        ("a.csv", ";", "b.TSV", "\t"),
        ("a.tsv", "\t", "b.csv", ","),
        ("a.csv", "\t", "b.csv", "\t"),
        ("a.txt", ";", "b.csv", ";"),
    ],
)
def test_output_suffix_selects_separator(tmp_path, input_name, separator, output_name, expected_separator):
    write_table(read_table(f"a{separator}b\n1{separator}2\n".encode(), name=input_name), tmp_path / output_name)
    assert (tmp_path / output_name).read_text() == f"a{expected_separator}b\n1{expected_separator}2\n"


def test_unknown_suffix_raises(tmp_path):
    with pytest.raises(CTSynError, match="End its name with"):
        write_table(pd.DataFrame({"a": [1]}), tmp_path / "out.xls")


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx", "out.parquet", "out.sav", "out.dta"])
def test_failed_write_preserves_existing_file(tmp_path, name):
    (tmp_path / name).write_text("existing content")
    with pytest.raises(CTSynError, match="first one's columns"):
        write_table([pd.DataFrame({"a": [1]}), pd.DataFrame({"b": [2]})], tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["existing content"]


@pytest.mark.parametrize("suffix", [".sav", ".dta"])
def test_csv_converts_to_spss_and_stata_with_valid_names(tmp_path, suffix):
    rows = read_table(b"Weight (kg),with,day,zip,ZIP\n4.5,3,2024-01-31,02860,a\n,-4,,14604,\n")
    notes = write_table(rows, tmp_path / f"out{suffix}")
    actual = read_table(tmp_path / f"out{suffix}")
    assert actual.to_numpy().tolist() == rows.to_numpy().tolist()
    assert '"Weight (kg)" to Weight_kg_' in notes[0]
    variables = list(FileFormat.of(actual).variables.values())
    assert [variable.storage_type == "string" for variable in variables] == [False, False, False, True, True]
    assert variables[0].label == "Weight (kg)"
