"""Conversion of typed columns to text (`column_to_text`) and back (`DtypeSpec.restore_column`).

Column types operate on text only, so a typed DataFrame is treated exactly like the same table read from a file.
"""

import datetime as dt
import re
import uuid
from collections.abc import Callable, Sequence
from copy import replace
from decimal import Decimal
from statistics import mode
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from ctsyn_core.errors import CTSynError
from ctsyn_core.serialization.keys import StoredModel, stored_as

_MICROSECOND = dt.timedelta(microseconds=1)


def cell_to_text(cell: Any) -> str:
    """Return the canonical text of `cell`: "" if it is missing, and a number of seconds for a duration."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, float | np.floating):
        return "" if cell != cell else str(cell + 0).removesuffix(".0")
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return ""
    if isinstance(cell, dt.datetime | np.datetime64):
        return str(pd.Timestamp(cell))
    if isinstance(cell, dt.timedelta | np.timedelta64):
        return f"{Decimal(pd.Timedelta(cell).to_pytimedelta() // _MICROSECOND) / 10**6:f}"
    return cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)


def column_to_text(column: pd.Series) -> list[str]:
    """Apply `cell_to_text` to every cell of `column`."""
    if pd.api.types.is_string_dtype(column.dtype):
        return [cell if type(cell) is str else cell_to_text(cell) for cell in column.tolist()]
    if isinstance(column.dtype, pd.DatetimeTZDtype):  # `DtypeSpec` records the time zone.
        column = column.dt.tz_localize(None)
    codes, uniques = pd.factorize(column)
    # A float32 keeps its shortest representation only as a NumPy scalar.
    dtype: Any = uniques.dtype
    cells = uniques.to_numpy(f"f{dtype.itemsize}") if dtype.kind == "f" and dtype.itemsize < 8 else uniques.tolist()
    texts = [*map(cell_to_text, cells), ""]
    return [texts[code] for code in codes.tolist()]


def column_to_file_text(column: pd.Series) -> list[str]:
    """Return the cells of `column` in pandas' own formatting, which output files use."""
    return column.astype("string").to_numpy(object, na_value="").tolist()


def _parse_interval(text: str) -> pd.Interval:
    left, right = (int(bound) if bound.lstrip("-").isdigit() else float(bound) for bound in text[1:-1].split(", "))
    closed_by_brackets: dict[str, Any] = {"(]": "right", "[)": "left", "[]": "both", "()": "neither"}
    return pd.Interval(left, right, closed=closed_by_brackets[text[0] + text[-1]])


_NUMBER_PATTERN = r"-?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|-?inf"
_DATE_PATTERN, _TIME_PATTERN = r"\d{4}-\d\d-\d\d", r"\d\d:\d\d:\d\d(\.\d+)?([-+]\d\d:\d\d)?"
_CELL_TYPES: dict[str, tuple[Any, str, Callable[[str], Any]]] = {
    "bool": (bool | np.bool_, "True|False", lambda text: text == "True"),
    "timedelta": (dt.timedelta | np.timedelta64, _NUMBER_PATTERN, lambda s: round(Decimal(s) * 10**6) * _MICROSECOND),
    "int": (int | np.integer, r"-?(0|[1-9]\d*)", int),
    "float": (float | np.floating, _NUMBER_PATTERN, float),
    "decimal": (Decimal, _NUMBER_PATTERN, Decimal),
    "datetime": (dt.datetime | np.datetime64, f"{_DATE_PATTERN} {_TIME_PATTERN}", pd.Timestamp),
    "date": (dt.date, _DATE_PATTERN, dt.date.fromisoformat),
    "time": (dt.time, _TIME_PATTERN, dt.time.fromisoformat),
    "interval": (pd.Interval, rf"[(\[]({_NUMBER_PATTERN}), ({_NUMBER_PATTERN})[)\]]", _parse_interval),
    "uuid": (uuid.UUID, r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", uuid.UUID),
    "bytes": (bytes, "(?s).*", str.encode),
}
"""For each restorable cell type: its classes, the pattern of its `cell_to_text` output, and its parser."""
_NULL_VALUES = {"": "", "none": None, "nan": np.nan, "na": pd.NA, "nat": pd.NaT}


class DtypeSpec(StoredModel):
    """The information needed to restore a column's dtype and cell types from text."""

    name: str = stored_as("name", "object")
    """The pandas dtype; for a categorical column, that of its categories."""
    types: tuple[str, ...] = stored_as("types", ())
    """The types of the non-string cells, as keys of `_CELL_TYPES`."""
    null_name: Literal["", "none", "nan", "na", "nat"] = stored_as("blank", "")
    categorical: bool = stored_as("categorical", False)
    ordered: bool = stored_as("ordered", False)
    categories: tuple[str, ...] | None = stored_as("categories", None)
    """None derives them from the generated values, for columns whose real values must not be stored."""
    requires_round_trip: bool = stored_as("verbatim", False)
    """Whether to parse a cell only if it formats back to the same text, so that "007" stays a string."""

    @classmethod
    def from_column(cls, column: pd.Series) -> DtypeSpec:
        if isinstance(column.dtype, pd.CategoricalDtype):
            categories = pd.Series(column.dtype.categories)
            spec = replace(cls.from_column(categories), categorical=True, null_name="none")
            return replace(spec, ordered=bool(column.dtype.ordered), categories=tuple(column_to_text(categories)))
        cells = column.tolist() if column.dtype == object else column.iloc[:1].tolist()
        if (is_null := column.isna().to_numpy()).any():
            cells = column[~is_null].tolist()
        type_names = {
            next((name for name, (classes, _, _) in _CELL_TYPES.items() if issubclass(cell_class, classes)), "")
            for cell_class in set(map(type, cells))
        }
        is_text = pd.api.types.is_string_dtype(column.dtype) and not any(type_names)
        null_name: Any = "" if is_text or any(isinstance(cell, str) and not cell for cell in cells) else "none"
        if is_null.any():
            null_class = mode(map(type, column[is_null].tolist()))
            null_name = next((name for name, value in _NULL_VALUES.items() if type(value) is null_class), "nan")
        if len(type_names) > 1:  # In a mixed column, a duration is indistinguishable from a number.
            type_names.discard("timedelta")
        types = tuple(name for name in _CELL_TYPES if name in type_names)
        return cls(name=_format_dtype(column.dtype), types=types, null_name=null_name)

    def adapt_for_output(self, *, reuses_values: bool) -> DtypeSpec:
        """Return the spec for output that repeats the column's own values (`reuses_values`) or has new ones."""
        if reuses_values:
            return replace(self, requires_round_trip=self.name == "object")
        return replace(self, categories=None)

    def restore_column(self, texts: Sequence[str], column_name: str) -> pd.Series:
        """Invert `column_to_text`. `column_name` is used in errors."""
        try:
            column = self._parse_texts(texts)
            if not self.categorical:
                return column
            if self.categories is None:
                return column.astype("category")
            dtype = pd.CategoricalDtype(pd.Index(self._parse_texts(self.categories)), self.ordered)
            return pd.Series(column.tolist(), dtype=object).astype(dtype)
        except (ValueError, TypeError, OverflowError, NotImplementedError) as error:
            raise CTSynError(
                f'The new values of "{column_name}" do not fit its dtype, {self.name}. '
                "Give the column a wider dtype, or pass it as text."
            ) from error

    def _parse_texts(self, texts: Sequence[str]) -> pd.Series:
        values_by_text = {text: self._parse_text(text) for text in set(texts)}
        values = pd.Series([values_by_text[text] for text in texts], dtype=object)
        dtype = _parse_dtype(self.name)
        if "" in values_by_text and isinstance(dtype, np.dtype) and dtype.kind in "iub":
            # NumPy's integer and boolean dtypes have no null, so use the nullable equivalent.
            dtype = object if self.categorical else pd.array(np.empty(0, dtype)).dtype
        if isinstance(dtype, pd.DatetimeTZDtype):
            naive_times, is_dst = pd.Series(values, dtype=f"datetime64[{dtype.unit}]"), np.ones(len(values), bool)
            return naive_times.dt.tz_localize(dtype.tz, ambiguous=is_dst, nonexistent="shift_forward")
        return pd.Series(pd.array(values.tolist(), dtype=dtype), dtype=dtype)

    def _parse_text(self, text: str) -> Any:
        if not text:
            return _NULL_VALUES[self.null_name]
        for type_name in self.types:
            _, pattern, parse = _CELL_TYPES[type_name]
            if re.fullmatch(pattern, text) and (not self.requires_round_trip or cell_to_text(parse(text)) == text):
                return parse(text)
        return text


def _format_dtype(dtype: Any) -> str:
    """Return a name from which `_parse_dtype` rebuilds `dtype`, which `str(dtype)` does not guarantee."""
    if isinstance(dtype, pd.StringDtype) and dtype.na_value is pd.NA:
        return f"string[{dtype.storage}]"
    if isinstance(dtype, pd.ArrowDtype) and str(dtype) == "string[pyarrow]":
        return "utf8[pyarrow]"
    if isinstance(dtype, pd.ArrowDtype) and pa.types.is_dictionary(dtype.pyarrow_dtype):
        return _format_dtype(pd.ArrowDtype(dtype.pyarrow_dtype.value_type))
    if isinstance(dtype, pd.DatetimeTZDtype) and str(dtype.tz).startswith(("tzfile", "tzutc", "tzoffset", "pytz")):
        zone_prefix = "dateutil/" if str(dtype.tz).startswith("tzfile") else ""
        return f"datetime64[{dtype.unit}, {zone_prefix}{pa.timestamp('s', dtype.tz).tz}]"
    return str(dtype)


def _parse_dtype(name: str) -> Any:
    if match := re.fullmatch(r"(decimal\d+)\((\d+), (-?\d+)\)\[pyarrow\]", name):
        return pd.ArrowDtype(getattr(pa, match[1])(int(match[2]), int(match[3])))
    return pd.api.types.pandas_dtype(name)
