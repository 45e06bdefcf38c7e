"""xlsx number formats: what they display, and their assignment to new cells."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ctsyn_core.table.dtypes import column_to_file_text
from ctsyn_core.table.files import typed_cells
from ctsyn_core.table.files.file_format import FileFormat, FormatLookup, NumberFormatCode

GENERAL_FORMAT = 0
_MIN_FORMAT_ROWS = 3
"""A rarer format is an accident or identifies its rows, so new rows do not use it."""
_MAX_LOOKUP_KEYS = 50
# The built-in date formats 14 and 22 follow the reader's locale, so they have no known order.
_BUILT_IN_CODES = {9: "0%", 10: "0.00%"} | dict.fromkeys((18, 19, 20, 21, 45, 46, 47), "h:mm:ss")
_LITERAL_PATTERN = re.compile(r'"[^"]*"|[\\_*].|\[(?![hms]+\])[^\]]*\]|am/pm|general')
_DEFAULT_FORMATS = {
    "datetime": "yyyy-mm-dd hh:mm:ss",
    "date": "yyyy-mm-dd",
    "time": "hh:mm:ss",
    "duration": "[h]:mm:ss",
}


def _get_symbols(number_format: NumberFormatCode | None) -> str:
    """Return the code of `number_format` in lower case, without its literal text."""
    code = number_format if isinstance(number_format, str) else _BUILT_IN_CODES.get(number_format or 0, "")
    return _LITERAL_PATTERN.sub("", code.lower())


def get_percent_scales(file_format: FileFormat) -> dict[str, int]:
    """For each column that is displayed as a percentage, return the displayed number divided by the stored one."""
    scales = {name: 100 for name, code in file_format.number_formats.items() if "%" in _get_symbols(code)}
    return scales | {name: 1 for name, item in file_format.variables.items() if "PCT" in (item.display_format or "")}


def is_time_format(number_format: NumberFormatCode | None) -> bool:
    symbols = set(_get_symbols(number_format))
    return bool(symbols & {"h", "s"}) and not symbols & {"d", "y"}


def is_day_first(number_format: NumberFormatCode | None) -> bool | None:
    """Return whether `number_format` displays the day before the month, or None unless the year follows both."""
    match = re.search(r"(?<![dmy])(?:(dd?)\W*m+|m+\W*dd?)\W*y", _get_symbols(number_format))
    return match and match[1] is not None


def is_same_family(first_type: str | None, second_type: str) -> bool:
    """Return whether cells of both types can share a format. A date format would turn a number into a date."""
    return {first_type, second_type} in ({second_type}, {"date", "datetime"}, {"time", "duration"})


def record_formats(file_format: FileFormat, column_name: str, formats: Collection[NumberFormatCode]) -> None:
    """Store in `file_format` the most common of a column's `formats`, and their shares if several are common."""
    counts = Counter(formats).most_common()
    if counts and counts[0][0] != GENERAL_FORMAT:
        file_format.number_formats[column_name] = counts[0][0]
    shares = [(code, round(count / len(formats), 4)) for code, count in counts if count >= _MIN_FORMAT_ROWS]
    if len(shares) > 1:
        file_format.format_shares[column_name] = shares


def find_format_lookup(
    formats: Mapping[int, NumberFormatCode], columns: Mapping[str, Sequence[str]]
) -> FormatLookup | None:
    """Return a column that determines `formats`, which are keyed by row index, as a country does a currency."""
    for name, texts in columns.items():
        counts = Counter((texts[row_index], code) for row_index, code in formats.items())
        formats_by_text = dict(pair for pair, _ in reversed(counts.most_common()))
        agreement = sum(counts[pair] for pair in formats_by_text.items()) / len(formats)
        is_selective = len(set(formats_by_text.values())) > 1 and agreement >= 0.98
        if is_selective and len(formats_by_text) <= min(_MAX_LOOKUP_KEYS, len(formats) / _MIN_FORMAT_ROWS):
            return name, formats_by_text
    return None


def draw_formats(
    rows: pd.DataFrame, column_name: str, file_format: FileFormat, quantiles: NDArray[np.float64]
) -> list[NumberFormatCode]:
    """Return a format for each of `rows`. Columns that share `quantiles` and a mix of currencies agree in each row."""
    codes, shares = zip(*file_format.format_shares[column_name], strict=True)
    formats = [codes[index] for index in np.searchsorted(np.cumsum(shares)[:-1] / sum(shares), quantiles)]
    key_column, formats_by_text = file_format.format_lookups.get(column_name, ("", {}))
    if key_column not in rows.columns:
        return formats
    return list(map(formats_by_text.get, column_to_file_text(rows[key_column]), formats, strict=True))


def select_number_format(
    cell_type: str, cell_types: Sequence[str], column_format: NumberFormatCode | None
) -> NumberFormatCode | None:
    """Apply `column_format` only to the column's main type, the first of `cell_types`."""
    is_applicable = column_format and cell_types and is_same_family(cell_type, cell_types[0])
    return column_format if is_applicable else _DEFAULT_FORMATS.get(cell_type)


def get_epoch(timestamp: datetime, has_1904_epoch: bool) -> datetime:
    """Return the origin of the serial number of `timestamp`. Excel counts a 29 February 1900."""
    if has_1904_epoch:
        return datetime(1904, 1, 1)
    return datetime(1899, 12, 31 if timestamp < datetime(1900, 3, 1) else 30)


def parse_excel_cell(text: str, cell_types: Sequence[str], has_1904_epoch: bool) -> tuple[str, typed_cells.CellValue]:
    """Like `parse_cell`, but return dates and times as serial numbers. A date before the epoch stays text."""
    cell_type, value = typed_cells.parse_cell(text, cell_types)
    if isinstance(value, datetime) and (value := value - get_epoch(value, has_1904_epoch)).days < 1:
        return "text", text
    return cell_type, value / timedelta(days=1) if isinstance(value, timedelta) else value
