"""Grid data that shows each cell's own text, but sorts columns of numbers by value."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.io.formats.style import Styler

from ctsyn_core.table.cells import ColumnCells, extract_cells
from ctsyn_core.table.column_types.numeric.column import NumericColumn
from ctsyn_core.table.column_types.numeric.decimal_mark import infer_decimal_mark
from ctsyn_core.table.column_types.numeric.number_format import NumberFormat, parse_number_shape

_MAX_SORT_KEY = 1e15
"""The grid rejects numbers beyond 2 ** 53."""


def make_sortable(rows: pd.DataFrame) -> Styler:
    """Replace numbers that are stored as text with sort keys, and return a styler that displays the original text."""
    keyed_rows = rows.reset_index(drop=True)
    formatters: dict[str, Any] = {}
    for label, cells in zip(rows.columns, extract_cells(rows).values(), strict=True):
        if not pd.api.types.is_numeric_dtype(cells.series) and (key_by_text := _assign_sort_keys(cells)):
            keyed_rows[label] = [key_by_text[text] for text in cells.raw_texts]
            formatters[label] = {key: text for text, key in key_by_text.items()}.__getitem__
    return keyed_rows.style.format(str, na_rep="").format(formatters, subset=list(formatters))


def _assign_sort_keys(cells: ColumnCells) -> dict[str, float]:
    """Return a distinct key for each raw text, or none unless most are numbers. Blanks and "n/a" sort first."""
    if not any(parse_number_shape(mask, ".") for mask in cells.digit_mask_counts):
        return {}
    number_format = NumberFormat.fit(cells.unique_texts, infer_decimal_mark(cells)[0])
    values = NumericColumn(number_format=number_format).parse_texts(cells.unique_texts)
    if np.isnan(values).mean() >= 0.5 or np.nanmax(np.abs(values)) >= _MAX_SORT_KEY:
        return {}
    row_values = np.nan_to_num(cells.expand_to_rows(values, np.nan), nan=-_MAX_SORT_KEY)
    key_by_text, key = {}, -np.inf
    for value, text in sorted(set(zip(row_values.tolist(), cells.raw_texts, strict=True))):
        key_by_text[text] = key = max(value, float(np.nextafter(key, np.inf)))
    return key_by_text
