"""Dates written as a spreadsheet's serial numbers: the days since 30 December 1899."""

import re
from collections.abc import Sequence

import numpy as np

from ctsyn_core.table.cells import ColumnCells

_EPOCH = np.datetime64("1899-12-30")
_DAY_COUNT_REGEX = re.compile(r"([1-9]\d{3}|[1-6]\d{4})(?:\.0)?")  # from 1902 to 2091


def contains_day_counts(cells: ColumnCells) -> bool:
    """Return whether `cells` may be day counts. Numbers of four digits alone are years."""
    return cells.get_match_ratio(_DAY_COUNT_REGEX) >= 0.9 and any(
        len(match[1]) == 5 for text in cells.sample_values if (match := _DAY_COUNT_REGEX.fullmatch(text))
    )


def convert_day_counts(texts: Sequence[str]) -> list[str]:
    """Return `texts` with each day count replaced by its ISO date."""
    matches = map(_DAY_COUNT_REGEX.fullmatch, texts)
    return [
        str(_EPOCH + np.timedelta64(int(match[1]), "D")) if match else text
        for match, text in zip(matches, texts, strict=True)
    ]


def format_day_counts(days: np.ndarray) -> list[str]:
    """Format `days` since 1970-01-01."""
    return (days - _EPOCH.astype(int)).astype(str).tolist()
