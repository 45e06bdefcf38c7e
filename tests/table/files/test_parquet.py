import io
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ctsyn_core.errors import CTSynError
from ctsyn_core.table.card import TableCard
from ctsyn_core.table.files import augmented, limits, read_table, write_table


def build_parquet(table):
    file = io.BytesIO()
    pq.write_table(table, file)
    return file.getvalue()


TYPED_TABLE = pa.table(
    {
        "code": ["007", None],
        "empty text": ["", "=a"],
        "small": pa.array([1, None], pa.int8()),
        "big": [2**62 + 1, -5],
        "real": pa.array([0.1, None], pa.float32()),
        "money": [Decimal("4.50"), None],
        "paid": [True, None],
        "day": [date(2024, 1, 31), None],
        "midnight": pa.array([datetime(2024, 1, 31), None], pa.timestamp("ns")),
        "zoned": pa.array([datetime(2024, 1, 31, 8, tzinfo=UTC), None], pa.timestamp("us", "Europe/Berlin")),
        "slot": [time(8, 30), None],
        "took": [timedelta(seconds=2), None],
        "kind": pa.array(["rare level", None]).dictionary_encode(),
        "nothing": [None, None],
    }
)


def test_arrow_types_round_trip(write_to_bytes):
    rows = read_table(build_parquet(TYPED_TABLE))
    assert rows.iloc[0].tolist() == [
        *["007", "", "1", "4611686018427387905", "0.1", "4.50", "true", "2024-01-31", "2024-01-31"],
        *["2024-01-31 09:00:00+0100", "08:30:00", "2", "rare level", ""],
    ]
    assert pq.read_table(io.BytesIO(write_to_bytes(rows))).equals(TYPED_TABLE)
    flagged = pq.read_table(io.BytesIO(write_to_bytes(*[augmented(rows, rows)] * 2)))
    assert flagged["is_synthetic"].to_pylist() == [False, False, True, True] * 2


def test_value_outside_source_type_falls_back_to_string(tmp_path):
    rows = read_table(build_parquet(TYPED_TABLE.select(["small"])))
    notes = write_table(pd.DataFrame({"small": ["1", "300"]}), tmp_path / "out.parquet", like=rows)
    assert pq.read_table(tmp_path / "out.parquet")["small"].to_pylist() == ["1", "300"]
    assert notes == ['Column "small" is written as text, since a cell does not fit int8.']


@pytest.mark.parametrize(("cells", "message"), [([[1]], "lists or records"), ([b"\xff"], "binary data")])
def test_nested_or_binary_column_raises_with_column_name(cells, message):
    with pytest.raises(CTSynError, match=f'Column "odd" holds {message}'):
        read_table(build_parquet(pa.table({"odd": cells})))


@pytest.mark.parametrize("are_distinct", [True, False], ids=["long strings", "one string used often"])
def test_uncompressed_size_limit_is_enforced(monkeypatch, are_distinct):
    cells = ["x" * 30_000 + str(i * are_distinct) for i in range(100)]
    monkeypatch.setattr(limits, "MAX_UNCOMPRESSED_BYTES", 2_000_000)
    data = build_parquet(pa.table({"text": cells}))
    assert len(data) < 200_000
    with pytest.raises(CTSynError, match="unpacks to more than 2 MB"):
        read_table(data)


def test_dataframe_dtypes_round_trip(tmp_path):
    rows = pd.DataFrame({"n": [1.5, None], "day": pd.to_datetime(["2024-01-31", None]), "ok": [True, False]})
    write_table(rows, tmp_path / "out.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), rows)


def test_reversed_interval_bounds_are_ordered(tmp_path):
    rows = read_table(pd.DataFrame({"band": pd.interval_range(0, 2)}).to_parquet())
    write_table(pd.DataFrame({"band": ["(9, 4]"]}), tmp_path / "out.parquet", like=rows)
    assert pd.read_parquet(tmp_path / "out.parquet")["band"].tolist() == [pd.Interval(4, 9)]


@pytest.mark.parametrize(
    ("index", "expected_types"),
    [
        (pd.Index([70, 3, 41]), []),
        (pd.Index([70, 3, 41], name="row"), ["identifier"]),
        (pd.to_datetime(["2024-01-31", "2024-02-05", "2024-04-17"]), ["datetime"]),
    ],
)
def test_pandas_index_is_learned_only_if_it_holds_data(write_to_bytes, index, expected_types):
    rows = read_table(pd.DataFrame({"x": 1.5}, index).to_parquet())
    assert [column.type for column in TableCard.infer(rows).columns.values()][1:] == expected_types
    actual = pd.read_parquet(io.BytesIO(write_to_bytes(augmented(rows, rows.head(1))))).index
    assert actual.tolist() == [*index, index[0] if expected_types else 71]


def test_categories_of_absent_real_rows_are_not_written(tmp_path):
    frame = pd.DataFrame({"name": pd.Categorical(["Secret", "Ann"], ["Secret", "Unused", "Ann"]), "n": 1}, [7, 3])
    rows, new_rows = read_table(frame.to_parquet()), pd.DataFrame({"name": ["Ann", "Eve"], "n": "1"})

    def write_categories(output_rows):
        write_table(output_rows, tmp_path / "out.parquet", like=rows)
        return pd.read_parquet(tmp_path / "out.parquet")["name"].cat.categories.tolist()

    assert write_categories(new_rows) == ["Ann", "Eve"]
    assert write_categories(rows.assign(name="Eve")) == ["Eve"]
    assert write_categories(rows.tail(1)) == ["Ann"]
    assert write_categories(pd.concat([rows, new_rows])) == ["Secret", "Unused", "Ann", "Eve"]
