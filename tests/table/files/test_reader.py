import json
from contextlib import suppress

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctsyn_core.errors import CTSynError
from ctsyn_core.table.files import (
    FileFormat,
    augmented,
    check_table_size,
    format_row_location,
    layout,
    limits,
    read_table,
    select_real_rows,
)
from ctsyn_core.table.files.source_file import get_source_file

HEADER = "ward,age,fee\n"
ROWS = [[["Köln", "Süd", "Nord"][i % 3], str(20 + i * 7 % 31), f"{i + 3}.50"] for i in range(14)]
BODY = "".join(",".join(row) + "\n" for row in ROWS)
CSV_TEXT = HEADER + BODY


def read_text(text, **options):
    return read_table(text.encode(), **options)


def get_notes(rows):
    return " ".join(FileFormat.of(rows).notes)


def assert_expected_table(rows):
    assert list(rows.columns) == ["ward", "age", "fee"]
    assert rows.to_numpy().tolist() == ROWS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(("separator", "line_terminator"), [(",", "\n"), (";", "\r\n"), ("\t", "\r"), ("|", "\n")])
def test_common_dialects_round_trip(write_to_bytes, encoding, separator, line_terminator):
    data = CSV_TEXT.replace(",", separator).replace("\n", line_terminator).encode(encoding)
    rows = read_table(data)
    assert_expected_table(rows)
    assert write_to_bytes(rows) == data


@pytest.mark.parametrize(
    "text",
    [
        "sep=;\n" + CSV_TEXT.replace(",", ";"),
        CSV_TEXT.replace(",", ", "),
        "".join('"' + line.replace(",", '","') + '"\n' for line in CSV_TEXT.splitlines()),
        " ward ,age ,fee\n" + BODY,
    ],
    ids=["sep line", "spaces after separators", "all quoted", "spaces in the header"],
)
def test_dialect_details_round_trip(write_to_bytes, text):
    rows = read_text(text)
    assert_expected_table(rows)
    assert write_to_bytes(rows) == text.encode()


@pytest.mark.parametrize("symbol", ["€ 5", "°C", "é", "ÄÖÜ", "£3"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_symbols_do_not_affect_encoding_detection(symbol, encoding):
    assert read_table(CSV_TEXT.replace("Köln", symbol).encode(encoding))["ward"][0] == symbol


def test_explicit_encoding_overrides_detection():
    data = CSV_TEXT.replace("ö", "ж").replace("ü", "я").encode("cp1251")
    assert "choose another encoding" in get_notes(read_table(data))
    assert read_table(data, encoding="windows-1251")["ward"][0] == "Kжln"
    with pytest.raises(CTSynError, match="not utf-8 text"):
        read_table(data, encoding="utf8")
    with pytest.raises(CTSynError, match="not an encoding"):
        read_table(data, encoding="rot13")


@pytest.mark.parametrize(
    ("text", "expected_columns"),
    [
        ("a;b\n" + "1,5;2,25\n3,5;4,75\n" * 6, ["a", "b"]),
        ("Weight, kg;Height, m\n" + "71,5;1,75\n80;1,8\n" * 6, ["Weight, kg", "Height, m"]),
        ("id,tags\n" + "1,a;b;c\n2,d;e;f\n3,g\n" * 4, ["id", "tags"]),
        ("weight\n" + "71,5\n80,25\n" * 6, ["weight"]),
        ("tags\n" + "a|b\nc\nd\n" * 6, ["tags"]),
        ("Stock, by depot, 2024\n\nitem\tsize\n" + 'nail\t5" long\nbolt\t2\n' * 6, ["item", "size"]),
    ],
)
def test_separator_detection_ignores_separators_inside_cells(text, expected_columns):
    rows = read_text(text)
    assert list(rows.columns) == expected_columns
    assert len(rows) >= 12


@pytest.mark.parametrize(
    "preamble",
    [
        "Secret study\n",
        "Secret study,,\n,,\n",
        "# Secret: 2024-01-01\n# Source: lab\n",
        "Secret,2024-01-01\nRows,14\n\n",
        "Secret,Values,\n",
        "Secret,Values,Values\n",
        "Secret study, spring, draft\n\n",
    ],
)
def test_lines_above_header_are_dropped_and_not_stored(write_to_bytes, preamble):
    rows = read_text(preamble + CSV_TEXT)
    assert_expected_table(rows)
    assert f"header is on line {preamble.count(chr(10)) + 1}" in get_notes(rows)
    assert "Secret" not in json.dumps(rows.attrs)
    assert write_to_bytes(rows) == CSV_TEXT.encode()


@pytest.mark.parametrize(
    ("text", "expected_note"),
    [
        (CSV_TEXT + "Total,,140.00\n", "Line 16 was left out as a row of totals"),
        (CSV_TEXT + "Total,,140.00\n\nSource: ward book\n", "Line 18 was left out as a note"),
        (HEADER + ",years,EUR\n" + BODY, "Line 2 was left out as a row of units"),
        (CSV_TEXT + HEADER, "Line 16 was left out as a repeat"),
    ],
)
def test_non_data_rows_are_dropped_with_note(text, expected_note):
    rows = read_text(text)
    assert_expected_table(rows)
    assert expected_note in get_notes(rows)


@pytest.mark.parametrize("row", ["Total,44,8.50", "West,n/a,n/a", ",NA,", "West,<5,<0.5", "West,,", "West,old,3"])
def test_atypical_data_rows_are_kept(row):
    for text in (HEADER + row + "\n" + BODY, CSV_TEXT + row + "\n"):
        rows = read_text(text)
        assert (list(rows.columns), len(rows), get_notes(rows)) == (["ward", "age", "fee"], 15, "")


@pytest.mark.parametrize("header", ["ward,2019,2020", ",2020,2019", "0,1,2", "ward,,fee", ",,fee"])
def test_numeric_or_blank_header_is_detected(write_to_bytes, header):
    rows = read_text(header + "\n" + BODY)
    assert rows.to_numpy().tolist() == ROWS
    assert write_to_bytes(rows).decode().startswith(header + "\n")


def test_missing_header_raises_unless_header_line_is_given():
    with pytest.raises(CTSynError, match="Line 1 looks like data"):
        read_text(BODY)
    assert list(read_text(BODY, header_line=1).columns) == ROWS[0]


def test_duplicate_and_blank_names_are_deduplicated_and_restored(write_to_bytes):
    text = "a,a,,a (2),Column 3\n" + "1,2,3,4,5\n" * 3
    rows = read_text(text)
    assert list(rows.columns) == ["a", "a (3)", "Column 3 (2)", "a (2)", "Column 3"]
    assert write_to_bytes(rows) == text.encode()


def test_cells_are_not_converted():
    rows = read_text('a,b,c\n007, NA ,\n1e3,"two\nlines",None\n')
    assert rows.to_numpy().tolist() == [["007", " NA ", ""], ["1e3", "two\nlines", "None"]]


def test_trailing_separator_in_header_or_rows_is_ignored():
    assert_expected_table(read_text("ward,age,fee,\n" + BODY))
    assert_expected_table(read_text(HEADER + BODY.replace("\n", ",\n")))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("Nord,31", 'Line 16 has 2 cells .* column "fee" is missing'),
        ("Nord, Ost,31,2.50", 'Line 16 has 4 cells .* column 4, after "fee"'),
        ("Nord, Ost,31,", "Line 16 has 4 cells"),
        ('"Nord,31,2.50', "quoted cell on line 16"),
    ],
)
def test_ragged_row_raises_with_line_number(row, message):
    with pytest.raises(CTSynError, match=message):
        read_text(CSV_TEXT + row + "\n" + BODY)


def test_row_location_is_source_line_number():
    rows = read_text('Title\n\nname,n,is_synthetic\n"a\nb",1,False\n\n,,\nc,2,True\nd,3,False\ne,4,False\n')
    assert [format_row_location(rows, index) for index in range(3)] == ["line 4", "line 8", "line 9"]
    assert format_row_location(select_real_rows(rows), 1) == "line 9"
    assert format_row_location(rows.iloc[::-1], 0) == format_row_location(pd.DataFrame({"a": [1]}), 0) == "row 1"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "empty"),
        (b"\xef\xbb\xbf \r\n,,\n", "empty"),
        (HEADER.encode(), "header but no rows"),
        (b"%PDF-1.7\n", "a PDF"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "old or password-protected"),
        (bytes(range(256)) * 4, "not a table"),
        (b'[{"a": 1},\n{"a": 2}]', "not a table"),
        (b"<!doctype html>\n<p>a,b</p>\n", "not a table"),
        (b"PK\x03\x04 cut off", "not an xlsx"),
        (b"PAR1\x15 cut off", "damaged"),
        (b"$FL2 cut off", "SPSS file cannot be read"),
        (b"<stata_dta> cut off", "Stata file cannot be read"),
    ],
)
def test_non_table_file_raises_with_cause(data, message):
    with pytest.raises(CTSynError, match=message):
        read_table(data)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.binary(max_size=40) | st.text('ab1 ,;"\t\r\n=é\x00', max_size=60).map(str.encode))
def test_arbitrary_bytes_return_table_or_raise_ctsyn_error(data):
    with suppress(CTSynError):
        rows = read_table(data)
        assert rows.columns.is_unique
        assert not rows.isna().any(axis=None)


@pytest.mark.parametrize(
    ("limit", "value", "message"),
    [
        ("MAX_TABLE_ROWS", 13, "more than 13 rows"),
        ("MAX_TABLE_COLUMNS", 2, "more than 2 columns"),
        ("MAX_TABLE_CELLS", 41, "more than 41 cells"),
        ("MAX_CELL_LENGTH", 4, 'line 9, column "fee"'),
        ("MAX_FILE_BYTES", len(CSV_TEXT.encode()) - 1, "larger than"),
    ],
)
def test_limits_are_inclusive(monkeypatch, limit, value, message):
    monkeypatch.setattr(limits, limit, value + 1)
    check_table_size(read_text(CSV_TEXT))
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(CTSynError, match=message):
        read_text(CSV_TEXT)


def test_check_table_size_applies_limits_to_dataframes():
    with pytest.raises(CTSynError, match="9 real rows, and at least 10"):
        check_table_size(pd.DataFrame({"a": range(9)}))
    with pytest.raises(CTSynError, match='row 11, column "a"'):
        check_table_size(pd.DataFrame({"a": [None, *range(9), "x" * 40_000]}))


@pytest.mark.parametrize("flags", [["False", "TRUE", ""], ["0", "1", "0"], [False, True, None], [0, 1, 0]])
def test_select_real_rows_drops_flagged_rows(flags):
    rows = pd.DataFrame({"a": ["x", "y", "z"], "is_synthetic": flags})
    assert (
        select_real_rows(rows).to_dict("list")
        == select_real_rows(select_real_rows(rows)).to_dict("list")
        == {"a": ["x", "z"]}
    )


def test_non_boolean_flag_raises_with_line_number():
    with pytest.raises(CTSynError, match="line 3 holds neither"):
        read_text("fabric,is_synthetic\nwool,no\nmix,partly\n")


def test_augmented_file_can_be_augmented_again(write_to_bytes):
    real = read_text(CSV_TEXT)
    reloaded = read_table(write_to_bytes(augmented(real, real.head(3))))
    assert "marks 3 of 17 rows" in get_notes(reloaded)
    assert_expected_table(select_real_rows(reloaded))
    assert augmented(reloaded, real.head(2))["is_synthetic"].tolist() == [False] * 14 + [True] * 2
    assert list(augmented(real, real, flag=False).columns) == list(real.columns)


@pytest.mark.parametrize("attrs", [{"source": "survey"}, {"source": {"url": "x"}}, {"source": {"notes": 3}}])
def test_file_format_ignores_unrelated_attrs(attrs):
    rows = read_text(CSV_TEXT.replace(",", ";"))
    rows.attrs |= attrs
    assert (FileFormat.of(rows).separator, FileFormat.of(rows).notes) == (";", ())
    rows.attrs["format"] = "wide"
    assert FileFormat.of(rows) == FileFormat()


@pytest.mark.parametrize(
    "title",
    ['"Project North" readings 2024', '"Project North', "Sales report,as of,March 2024", "Ward report,North,Draft"],
)
def test_title_with_quotes_or_a_cell_per_column_is_dropped(title):
    rows = read_text(f"{title}\n{CSV_TEXT}")
    assert_expected_table(rows)
    assert "header is on line 2" in get_notes(rows)


@pytest.mark.parametrize("line", ["name,years,EUR", "Hospital ward,Age at admission,Fee per night"])
def test_units_or_labels_in_every_column_are_not_the_header(line):
    assert_expected_table(read_text(f"{HEADER}{line}\n{BODY}"))


def test_qualtrics_header_lines_are_dropped_and_describe_the_columns():
    import_ids = ",".join(['"{""ImportId"":""QID1""}"'] * 3)
    rows = read_text(f"{HEADER}Which ward?,Age,Fee\n{import_ids}\n{BODY}")
    assert_expected_table(rows)
    assert "Lines 2, 3 were each left out" in get_notes(rows)
    assert get_source_file(rows).column_metadata["ward"] == {"description": "Which ward?"}


def test_lines_that_are_quoted_whole_raise_with_cause():
    with pytest.raises(CTSynError, match="Each row is one cell whose values are separated by ','"):
        read_text("".join(f'"{line}"\n' for line in CSV_TEXT.splitlines()))


def test_table_just_past_cell_limit_is_rejected_before_its_rows_are_retained(monkeypatch):
    text, row_counts, extract_table = "Title\n" + HEADER + BODY * 100, [], layout.extract_table
    monkeypatch.setattr(
        layout, "extract_table", lambda rows, line: row_counts.append(len(rows)) or extract_table(rows, line)
    )
    monkeypatch.setattr(limits, "MAX_TABLE_CELLS", 1400 * 3 - 1)
    with pytest.raises(CTSynError, match="more than 4,199 cells"):
        read_text(text)
    assert row_counts == [300]
    monkeypatch.setattr(limits, "MAX_TABLE_CELLS", 1400 * 3)
    assert len(read_text(text)) == 1400
