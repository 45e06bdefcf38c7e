"""Dtypes survive fitting and sampling with the real generator."""

import datetime as dt

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from ctsyn_core import Synthesizer
from ctsyn_core.errors import CTSynError

DATETIMES = st.datetimes(dt.datetime(1900, 1, 1), dt.datetime(2100, 1, 1))
DTYPE_STRATEGIES = [
    ("int64", st.integers(-(2**63), 2**63 - 1)),
    ("uint8", st.integers(0, 255)),
    ("Int32", st.none() | st.integers(-99, 999)),
    ("float64", st.floats()),
    ("float32", st.floats(-1e6, 1e6, width=32)),
    ("bool", st.booleans()),
    ("boolean", st.none() | st.booleans()),
    ("category", st.none() | st.sampled_from(["low", "medium", "high", "very high", "n/a"])),
    ("string", st.none() | st.text(max_size=8)),
    ("object", st.none() | st.integers(0, 99) | st.text("0123456789.,:/-%$ ", max_size=10)),
    ("object", st.dates() | st.none()),
    ("object", st.times() | st.none()),
    ("object", st.decimals(-1000, 1000, places=2)),
    ("datetime64[us]", st.none() | DATETIMES),
    ("datetime64[us, UTC]", DATETIMES),
    ("timedelta64[us]", st.none() | st.timedeltas(dt.timedelta(-9), dt.timedelta(999))),
]
COLUMN_NAMES = st.sampled_from(["id", "name", "date", "target", "patient", "notes", "a", "b", "c", "", 0, 1])


@st.composite
def dataframes(draw):
    row_count, columns = draw(st.integers(10, 30)), {}
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    for name in draw(st.lists(COLUMN_NAMES, min_size=1, max_size=5, unique=True)):
        dtype, cell_strategy = draw(st.sampled_from(DTYPE_STRATEGIES))
        values = draw(st.lists(cell_strategy, min_size=draw(st.sampled_from([1, 4, 12])), max_size=row_count + 2))
        columns[name] = pd.Series([values[row % len(values)] for row in rng.permutation(row_count)], dtype=dtype)
    return pd.DataFrame(columns)


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(dataframes())
def test_sample_preserves_columns_and_dtypes_or_raises_ctsyn_error(rows):
    original_rows = rows.copy()
    try:
        generated = Synthesizer(seed=0, steps=1).fit(rows).sample(12)
    except CTSynError:
        return
    finally:
        pd.testing.assert_frame_equal(rows, original_rows)
    assert len(generated) == 12
    assert list(generated.columns) == list(rows.columns)
    for name, column in generated.items():
        is_all_null = rows[name].dtype.kind in "iub" and column.isna().all()
        assert is_all_null or str(column.dtype) == str(rows[name].dtype)
