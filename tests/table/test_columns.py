import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctsyn_core.errors import CTSynError
from ctsyn_core.table.card import TableCard
from ctsyn_core.table.column_types import COLUMN_TYPES_BY_NAME
from ctsyn_core.table.columns import ColumnCodec

INTEGERS = np.arange(12) ** 2 + 3
TIMESTAMPS = pd.Timestamp("2024-03-01") + pd.to_timedelta(INTEGERS * 37_111, "s")
TYPED_SERIES = {
    "int8": pd.Series(INTEGERS, dtype="int8"),
    "uint64": pd.Series(INTEGERS, dtype="uint64"),
    "float": pd.Series([*(INTEGERS[:9] / 8), np.nan, np.inf, 1e-7]),
    "float32": pd.Series(INTEGERS / 10, dtype="float32"),
    "bool": pd.Series(INTEGERS % 2 == 0),
    "Int64": pd.Series([*INTEGERS[:11], None], dtype="Int64"),
    "Float32": pd.Series([*INTEGERS[:11] / 10, None], dtype="Float32"),
    "boolean": pd.Series([True, False, None] * 4, dtype="boolean"),
    "string": pd.Series(["a", "b", None] * 4, dtype="string"),
    "money": pd.Series([*map(Decimal, INTEGERS[:11].tolist()), None], dtype=pd.ArrowDtype(pa.decimal128(9, 2))),
    "dateutil": pd.Series(TIMESTAMPS.tz_localize("dateutil/Europe/Berlin")),
    "arrow": pd.Series([*INTEGERS[:11], None], dtype="int64[pyarrow]"),
    "text with NaN": pd.Series(["a", "b", np.nan] * 4),
    "category": pd.Series(pd.Categorical(["b", "a", None] * 4, ["b", "unused", "a"])),
    "category of numbers": pd.Series(pd.Categorical([3, 1, None] * 4, ordered=True)),
    "intervals": pd.Series(pd.cut(INTEGERS, [0, 10.5, 50, 200])),
    "datetime": pd.Series([*TIMESTAMPS[:11], pd.NaT]).astype("datetime64[ms]"),
    "zoned": pd.Series(TIMESTAMPS.tz_localize("Europe/Berlin")),
    "offset": pd.Series(TIMESTAMPS.tz_localize(dt.timezone(dt.timedelta(hours=2)))),
    "period": pd.Series(pd.period_range("2020-01", periods=12, freq="M")),
    "timedelta": pd.Series([*pd.to_timedelta(INTEGERS[:11] * 1500, "ms"), pd.NaT]),
    "dates": pd.Series(TIMESTAMPS.date),
    "times": pd.Series(TIMESTAMPS.time),
    "decimals": pd.Series([Decimal(int(value)) / 4 for value in INTEGERS]),
    "huge": pd.Series([10**30, 2 * 10**30] * 6, dtype="object").astype("category"),
    "mixed": pd.Series([1, "one", 2.5, True, None, "007"] * 2),
    "empty": pd.Series([np.nan] * 12),
}


def round_trip(rows, card=None):
    codec = ColumnCodec.model_validate_json(ColumnCodec.fit(rows, card).model_dump_json())
    return codec, codec.decode(codec.encode(rows), np.random.default_rng(0), codec.create_used_values(rows))


@pytest.mark.parametrize("cells", TYPED_SERIES.values(), ids=TYPED_SERIES)
def test_round_trip_preserves_values_and_dtype(cells):
    rows = pd.DataFrame({"x": cells})
    codec, decoded = round_trip(rows, TableCard(min_people=1))
    pd.testing.assert_frame_equal(decoded, rows, check_exact=True)
    empty = codec.decode(codec.encode(rows[:0]), np.random.default_rng(0), codec.create_used_values(None))
    assert empty.dtypes.equals(rows.dtypes)


@pytest.mark.parametrize("names", [[0, 1], [2.5, "a"], pd.to_datetime(["2024-01-01", "2024-02-01"])])
def test_round_trip_preserves_non_string_column_labels(names):
    rows = pd.DataFrame(np.column_stack([INTEGERS, INTEGERS * 2]), columns=names)
    pd.testing.assert_frame_equal(round_trip(rows)[1], rows)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (pd.DataFrame([[1, 2]], columns=[1, "1"]), 'Two columns are named "1"'),
        (
            pd.DataFrame([[1, 2]], columns=pd.MultiIndex.from_tuples([("a", "b"), ("a", "c")])),
            "several levels",
        ),
        ([[1, 2]], "must be a pandas DataFrame"),
    ],
)
def test_fit_rejects_invalid_tables(rows, message):
    with pytest.raises(CTSynError, match=message):
        ColumnCodec.fit(rows)


def test_decode_raises_if_identifiers_overflow_their_dtype():
    codec = ColumnCodec.fit(pd.DataFrame({"id": np.arange(1, 101, dtype="int8")}))
    with pytest.raises(CTSynError, match="do not fit its dtype, int8"):
        codec.decode(np.empty((100, 0)), np.random.default_rng(0), codec.create_used_values(None))


def test_encode_selects_columns_by_name_and_parses_text():
    codec = ColumnCodec.fit(pd.DataFrame({"a": INTEGERS / 2, "b": INTEGERS % 2 == 0}))
    text_rows = pd.DataFrame({"extra": ["", ""], "b": ["True", "?"], "a": ["1.5", "many"]})
    np.testing.assert_array_equal(codec.encode(text_rows), [[1.5, 1], [np.nan, np.nan]])
    with pytest.raises(CTSynError, match='no column "b"'):
        codec.encode(text_rows[["a"]])


CELL_STRATEGIES = [
    st.integers(-(2**63), 2**63 - 1),
    st.integers(-3, 120),
    st.floats(),
    st.booleans(),
    st.datetimes(dt.datetime(1700, 1, 1), dt.datetime(2200, 1, 1)),
    st.timedeltas(dt.timedelta(days=-9), dt.timedelta(days=900)),
    st.text(max_size=6),
    st.text("0129 .,-/:$%eE(){}@", max_size=10),
    st.sampled_from(["", "n/a", "1,5", "2.000", "03/04/2024", "10:30", "Mar 2024", "a@b.c", "Ann Lee", "A-1", "7"]),
]
COLUMN_STRATEGY = st.sampled_from([*CELL_STRATEGIES, st.one_of(CELL_STRATEGIES)]).flatmap(
    lambda cell: st.lists(cell, min_size=10, max_size=10) | st.lists(cell | st.none(), min_size=10, max_size=10)
)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    cells=COLUMN_STRATEGY,
    name=st.sampled_from(["x", "id", "name", "phone", "date", "customer id", "address", 7]),
    type_name=st.sampled_from([None] * 8 + list(COLUMN_TYPES_BY_NAME)),
)
def test_any_column_round_trips_or_raises_ctsyn_error(cells, name, type_name):
    rows = pd.DataFrame({name: cells})
    try:
        codec, decoded = round_trip(rows, TableCard(columns={str(name): {"type": type_name}}, min_people=1))
    except CTSynError:
        return
    assert list(decoded.columns) == [name]
    assert len(decoded) == len(rows)
    became_nullable = (
        isinstance(rows[name].dtype, np.dtype) and rows[name].dtype.kind in "ib" and decoded[name].isna().all()
    )
    assert became_nullable or decoded[name].dtype == rows[name].dtype
    np.testing.assert_allclose(codec.encode(decoded), codec.quantize(codec.encode(rows)), rtol=1e-12)


def test_feature_text_joins_name_and_description():
    rows = pd.DataFrame({"unit_price": [3, 5, 8], "qty": [3, 5, 8]})
    codec = ColumnCodec.fit(rows, TableCard(columns={"qty": {"description": "Items bought"}}))
    assert [feature.text for feature in codec.features] == ["Unit price", "qty: Items bought"]


def test_unknown_stored_column_type_is_rejected():
    serialized = ColumnCodec.fit(pd.DataFrame({"x": INTEGERS})).model_dump(mode="json")
    serialized["kinds"]["x"]["type"] = "complex"
    with pytest.raises(ValueError, match='"complex" is not a column type'):
        ColumnCodec.model_validate(serialized)


@pytest.mark.parametrize("attrs", [{"source": "survey"}, {"source": {"url": "example.org"}}, {"format": {"wide": 1}}])
def test_fit_ignores_unrelated_dataframe_attrs(attrs):
    rows = pd.DataFrame({"x": INTEGERS})
    expected = ColumnCodec.fit(rows)
    rows.attrs = attrs
    assert ColumnCodec.fit(rows) == expected
