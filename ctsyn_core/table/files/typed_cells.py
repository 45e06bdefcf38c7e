"""Conversion between text and the typed cells of xlsx, SPSS and Stata files."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import pandas as pd
from python_calamine import CellError

from ctsyn_core.table.dtypes import column_to_file_text

type CellValue = str | float | bool | date | time | timedelta | CellError

CELL_TYPES_BY_CLASS: dict[type, str] = {
    int: "number",
    float: "number",
    bool: "boolean",
    datetime: "datetime",
    date: "date",
    time: "time",
    timedelta: "duration",
    CellError: "error",
}
_CELL_TYPES_BY_DTYPE_KIND = dict.fromkeys("iuf", ("number",)) | {"b": ("boolean",), "M": ("date", "datetime")}
_MAX_INTEGER_DIGITS = 15
"""Spreadsheets replace any further digits with zeros."""


def format_cell(cell: CellValue) -> str:
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float):
        # Hide the rounding error of formula results, as spreadsheets do: 0.30000000000000004 becomes 0.3.
        text = rounded if len(rounded := f"{cell:.15g}") < 13 else repr(cell).removesuffix(".0")
        return format(Decimal(text), "f") if "e-0" in text else text
    return cell.value if isinstance(cell, CellError) else str(cell)


def format_column(cells: Sequence[CellValue]) -> list[str]:
    """Format `cells` with one precision for all times. Beside timestamps, a `date` is a timestamp at midnight."""
    has_timestamps = datetime in set(map(type, cells))
    has_fractions = any(getattr(cell, "microsecond", 0) or getattr(cell, "microseconds", 0) for cell in cells)
    timespec = "milliseconds" if has_fractions else "seconds"

    def format_value(cell: CellValue) -> str:
        if isinstance(cell, timedelta):
            hours, remainder = divmod(abs(cell), timedelta(hours=1))
            return f"{'-' * (cell < timedelta(0))}{hours:02}{format_value((datetime.min + remainder).time())[2:]}"
        if type(cell) is date and has_timestamps:
            cell = datetime.combine(cell, time())
        return (
            cell.isoformat(timespec=timespec).replace("T", " ")
            if isinstance(cell, datetime | time)
            else format_cell(cell)
        )

    return list(map(format_value, cells))


def parse_cell(text: str, cell_types: Iterable[str]) -> tuple[str, CellValue]:
    """Return the first of `cell_types` that represents `text` losslessly, or else "text", and the parsed value."""
    for cell_type in filter(_PARSERS_BY_CELL_TYPE.__contains__, cell_types):
        pattern, parse = _PARSERS_BY_CELL_TYPE[cell_type]
        if pattern.fullmatch(text):
            try:
                return cell_type, parse(text)
            except ValueError, OverflowError:
                continue
    return "text", text


def infer_cell_types(column: pd.Series) -> tuple[str, ...]:
    """Return the non-text cell types of a `column` that has no typed source file, in order of preference."""
    if column.dtype.kind in _CELL_TYPES_BY_DTYPE_KIND:
        return _CELL_TYPES_BY_DTYPE_KIND[column.dtype.kind]
    texts = set(column_to_file_text(column)) - {""}
    fitting_types = (
        name for name in ("number", "date", "datetime") if all(parse_cell(text, [name])[0] == name for text in texts)
    )
    return tuple(fitting_types)[:1]


def _parse_number(text: str) -> float:
    digits = text.lstrip("-")
    if not math.isfinite(number := float(text)) or (digits.isdigit() and len(digits) > _MAX_INTEGER_DIGITS):
        raise ValueError(f"{text} is not exactly representable in a numeric cell")
    return number


def _parse_duration(text: str) -> timedelta:
    hours, minutes, seconds = map(float, text.lstrip("-").split(":"))
    return timedelta(hours=hours, minutes=minutes, seconds=seconds) * (-1 if text[0] == "-" else 1)


_DATE_PATTERN, _TIME_PATTERN = r"\d{4}-\d\d-\d\d", r"\d+:\d\d:\d\d(\.\d+)?"
# An unsigned exponent without a decimal point, as in 12E3, indicates a code.
_NUMBER_PATTERN = r"-?(0|[1-9]\d*)(\.\d+([eE][-+]?\d+)?|[eE][-+]\d+)?"
_PARSERS_BY_CELL_TYPE: dict[str, tuple[re.Pattern[str], Callable[[str], CellValue]]] = {
    "number": (re.compile(_NUMBER_PATTERN, re.ASCII), _parse_number),
    "boolean": (re.compile("TRUE|FALSE|True|False"), lambda text: text.upper() == "TRUE"),
    "datetime": (re.compile(f"{_DATE_PATTERN}( {_TIME_PATTERN})?"), datetime.fromisoformat),
    "date": (re.compile(_DATE_PATTERN), datetime.fromisoformat),
    "time": (re.compile(_TIME_PATTERN), _parse_duration),
    "duration": (re.compile(f"-?{_TIME_PATTERN}"), _parse_duration),
    "error": (re.compile(r"#(DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!)"), str),
}
