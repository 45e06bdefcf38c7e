"""Real cells keep their value, type and number format in every file type, as read by an independent library."""

import csv
import datetime as dt
import io
import json
import pickle
import uuid
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from ctsyn_core.table.files import augmented, read_table
from ctsyn_core.table.files.source_file import mark_as_imputed

ROW_COUNT = 24
SEEDS = range(4)
TEXTS = [
    "330",
    "007",
    "12E3",
    "1234567890123456",
    " padded ",
    "+ve",
    "@handle",
    "Größe <&>",
    "TRUE",
    "2024-01-31",
    "a,b",
]
XLSX_CELL_FACTORIES = [
    lambda rng: (float(rng.normal() * 10.0 ** rng.integers(-8, 18)), "General"),
    lambda rng: (round(rng.uniform(0, 200), 2), rng.choice(['"$"#,##0.00', "#,##0.00 [$€-407]", "0%", "00000"])),
    lambda rng: (45_000 + int(rng.integers(999)), rng.choice(["mm/dd/yyyy", "d-mmm-yy"])),
    lambda rng: (45_000 + 999 * rng.random(), "yyyy-mm-dd hh:mm"),
    lambda rng: (3 * rng.random(), rng.choice(["h:mm", "[h]:mm:ss", "mm:ss.00"])),
    lambda rng: (str(rng.choice(TEXTS)), rng.choice(["General", "@"])),
    lambda rng: (bool(rng.integers(2)), "General"),
    lambda rng: (str(rng.choice(["#DIV/0!", "#N/A"])), "General"),
    lambda rng: (None, "0.00"),
]


def choose(rng, values):
    return [values[index] for index in rng.integers(len(values), size=ROW_COUNT)]


def augment_with_shuffled_cells(real, rng):
    new = pd.DataFrame({name: rng.permutation(column.tolist()) for name, column in real.items()}, dtype=str)
    return augmented(real, new)


def fill_blanks(real, name):
    texts = real[name]
    return mark_as_imputed(real.assign(**{name: texts.mask(texts == "", texts.max())}), real)


def list_xlsx_cells(data):
    rows = openpyxl.load_workbook(io.BytesIO(data)).active.iter_rows()
    return [[(cell.value, cell.data_type, cell.number_format) for cell in row] for row in rows]


def build_random_workbook(rng):
    workbook = openpyxl.Workbook()
    if rng.integers(2):
        workbook.epoch = CALENDAR_MAC_1904
    for column, main_factory in enumerate([XLSX_CELL_FACTORIES[0], *XLSX_CELL_FACTORIES], 1):
        workbook.active.cell(1, column, f"column {column}")
        for row in range(2, ROW_COUNT + 2):
            factory = main_factory if column == 1 or rng.random() < 0.7 else rng.choice(XLSX_CELL_FACTORIES)
            value, number_format = factory(rng)
            workbook.active.cell(row, column, value).number_format = str(number_format)
    workbook.save(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize("seed", SEEDS)
def test_xlsx_real_cells_are_identical(write_to_bytes, seed):
    rng = np.random.default_rng(seed)
    data = build_random_workbook(rng)
    real, expected = read_table(data, header_line=1), list_xlsx_cells(data)
    actual = list_xlsx_cells(write_to_bytes(augment_with_shuffled_cells(real, rng)))
    assert [row[:-1] for row in actual[: ROW_COUNT + 1]] == expected
    assert list_xlsx_cells(write_to_bytes(real.iloc[::-1]))[1:] == expected[:0:-1]

    imputed = list_xlsx_cells(write_to_bytes(fill_blanks(real, "column 10")))
    assert all(row[-1][0] is not None for row in imputed)
    for actual_row, expected_row in zip(imputed, expected, strict=True):
        assert actual_row[:-1] == expected_row[:-1]
        assert expected_row[-1][0] is None or actual_row[-1] == expected_row[-1]


def build_random_frame(rng):
    sizes = ["small", "medium", "unused", "large"]
    frame = pd.DataFrame(
        {
            "size": pd.Categorical(choose(rng, ["large", "small", "medium", None]), sizes, ordered=True),
            "group": pd.Categorical(choose(rng, ["b", "a"]), ["b", "c", "a"]),
            "count": pd.array(choose(rng, [None, 3, 2**62 + 1]), "Int64"),
            "ratio": rng.normal(size=ROW_COUNT).astype("float32"),
            "text": choose(rng, ["", None, *TEXTS]),
            "price": choose(rng, [Decimal("4.50"), Decimal("-0.07"), None]),
            "seen": pd.to_datetime(rng.integers(10**18, size=ROW_COUNT), utc=True).tz_convert("Europe/Berlin"),
            "took": pd.to_timedelta(rng.integers(-(10**12), 10**15, ROW_COUNT)),
            "month": pd.PeriodIndex(choose(rng, ["2024-01", "2023-11", None]), freq="M"),
            "band": pd.arrays.IntervalArray.from_tuples(choose(rng, [(0, 1.5), (1.5, 9), None])),
            "uuid": [uuid.UUID(bytes=rng.bytes(16)) for _ in range(ROW_COUNT)],
            "flag": pd.array(choose(rng, [True, False, None]), "boolean"),
        }
    )
    return frame.set_axis(pd.Index(rng.permutation(99)[:ROW_COUNT], name=[None, "row"][rng.integers(2)]))


@pytest.mark.parametrize("seed", SEEDS)
def test_parquet_real_cells_and_schema_are_identical(write_to_bytes, seed):
    rng = np.random.default_rng(seed)
    data = build_random_frame(rng).to_parquet()
    real, expected_table, expected = (
        read_table(data),
        pq.read_table(io.BytesIO(data)),
        pd.read_parquet(io.BytesIO(data)),
    )
    assert "__index_level_0__" not in real
    output = io.BytesIO(write_to_bytes(augment_with_shuffled_cells(real, rng)))
    assert pq.read_table(output).select(expected_table.column_names)[:ROW_COUNT].equals(expected_table)
    actual = pd.read_parquet(output).drop(columns="is_synthetic")
    pd.testing.assert_frame_equal(actual[:ROW_COUNT], expected, check_exact=True)
    for name in expected.columns.drop("text"):  # The new cells, which are parsed from text, are the same values.
        assert sorted(map(repr, actual[name][ROW_COUNT:])) == sorted(map(repr, expected[name]))

    imputed = pd.read_parquet(io.BytesIO(write_to_bytes(fill_blanks(real, "count"))))
    pd.testing.assert_frame_equal(imputed, expected.fillna({"count": 2**62 + 1}), check_exact=True)


def test_parquet_nan_and_null_stay_distinct(write_to_bytes):
    pq.write_table(pa.table({"x": [np.nan, None, -0.0], "y": [1, 1, 1]}), file := io.BytesIO())
    output = pq.read_table(io.BytesIO(write_to_bytes(read_table(file.getvalue()))))
    assert repr(output["x"].to_pylist()) == "[nan, None, -0.0]"


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("file_type", ["sav", "dta"])
def test_spss_and_stata_real_cells_and_variables_are_identical(write_to_bytes, tmp_path, file_type, seed):
    rng, is_spss = np.random.default_rng(seed), file_type == "sav"
    missing_code = 9 if is_spss else "a"
    frame = pd.DataFrame(
        {
            "answer": pd.Series([missing_code, None, *choose(rng, [1, 2])[2:]], dtype=object),
            "amount": rng.normal(size=ROW_COUNT) * 10.0 ** rng.integers(-8, 18, ROW_COUNT),
            "text": choose(rng, ["", *TEXTS]),
            "day": choose(rng, [dt.date(1899, 5, 1), dt.date(2024, 2, 29), None]),
            "seen": 1.39e10 + 1e8 * rng.random(ROW_COUNT),
        }
    )
    write_file, read_file = getattr(pyreadstat, f"write_{file_type}"), getattr(pyreadstat, f"read_{file_type}")
    write_file(
        frame,
        path := tmp_path / "input",
        file_label="Survey",
        column_labels={"answer": "Größe", "day": "Day of birth"},
        variable_value_labels={"answer": {1: "yes", 2: "no", 3: "unused", missing_code: "refused"}},
        variable_format={"amount": "DOLLAR12.2", "seen": "DATETIME20"}
        if is_spss
        else {"amount": "%9.2f", "seen": "%tc"},
        **{"missing_ranges" if is_spss else "missing_user_values": {"answer": [missing_code]}},
    )
    output = write_to_bytes(augment_with_shuffled_cells(read_table(path), rng))
    (actual, actual_metadata), (expected, expected_metadata) = (
        read_file(io.BytesIO(data), user_missing=True, disable_datetime_conversion=True, output_format="dict")
        for data in (output, path.read_bytes())
    )
    assert actual.pop("is_synthetic") == [0] * ROW_COUNT + [1] * ROW_COUNT
    assert {name: values[:ROW_COUNT] for name, values in actual.items()} == expected
    for name in ("answer", "amount", "text", "day"):
        assert set(actual[name][ROW_COUNT:]) == set(expected[name])
    assert actual_metadata.file_label == "Survey"
    for key in ("column_names_to_labels", "original_variable_types", "readstat_variable_types", "variable_measure"):
        assert getattr(actual_metadata, key).items() > getattr(expected_metadata, key).items()
    for key in ("variable_value_labels", "missing_ranges", "missing_user_values"):
        assert getattr(actual_metadata, key) == getattr(expected_metadata, key)


@pytest.mark.parametrize("seed", SEEDS)
def test_csv_real_cells_are_identical(write_to_bytes, seed):
    rng = np.random.default_rng(seed)
    cells = [
        ["a", "b", "c"],
        *zip(*(choose(rng, ["", '5" "x"\nz', "-ve", *TEXTS]) for _ in "ab"), "x" * ROW_COUNT, strict=True),
    ]
    dialect = {"delimiter": ",;\t|"[seed], "quoting": seed % 2}
    csv.writer(file := io.StringIO(), **dialect).writerows(cells)
    real = read_table(data := file.getvalue().encode("cp1252"))
    assert write_to_bytes(augmented(real, real.head(2), flag=False)).startswith(data)


def test_serialized_attrs_hold_no_real_cell():
    rows = read_table(b"name,age\n" + b"Secret,30\nOther,41\n" * 6)[["age"]]
    assert "Secret" not in json.dumps(rows.attrs)
    assert b"Secret" not in pickle.dumps(rows)
    assert b"Secret" not in rows.to_parquet()
