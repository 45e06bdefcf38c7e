"""Protection against CSV formula injection."""

import re
from collections import Counter

from ctsyn_core.formatting import format_list

_NUMBER = r"""
    \s?(?:[A-Z]{0,2}[$¢-¥₠-₿]\s?|[A-Z]{3}\s)?       # currency
    [.,]?\d[\d.,:'’\s]*(?:[eE][-+]?\d+)?            # digits, or a UTC offset
    (?:[^\W\d_]|[%‰°$¢-¥₠-₿/.\s]){0,12}             # unit
    | (?i:inf|infinity|∞)
"""
_PHONE_NUMBER = r"(?=(?:\D*\d){6})[\d\s()./-]+(?i:(?:x|ext\.?)\s?\d+)?"
_PLAIN_WORDS = r"""
    (?!.*\b(?i:[a-z]{1,3}\d+|r\d*c\d+)\b)           # no cell reference
    \x20?[^\W\d][\w\x20.,?'’-]*                     # no operator, bracket, colon, "!" or "|"
"""
_FORMULA_PREFIX_PATTERN = re.compile(r"\s*[-+=@]")
_SAFE_CELL_PATTERN = re.compile(
    rf"[-+](?:{_NUMBER}) | \+{_PHONE_NUMBER} | [-+@](?:{_PLAIN_WORDS}) | [-+=@/\s]+", re.VERBOSE
)
"""These have a formula's prefix, but can neither call a function nor refer to a cell."""


def escape_formulas(cells: list[str]) -> list[int]:
    """Prefix each formula in `cells` with an apostrophe, in place, and return the indices of the escaped cells."""
    candidates = filter(_FORMULA_PREFIX_PATTERN.match, set(cells))
    formulas = {cell for cell in candidates if not _SAFE_CELL_PATTERN.fullmatch(cell.strip())}
    indices = [index for index, cell in enumerate(cells) if cell in formulas] if formulas else []
    for index in indices:
        cells[index] = "'" + cells[index]
    return indices


def describe_escaped_cells(counts_by_column: Counter[str]) -> list[str]:
    if not (count := counts_by_column.total()):
        return []
    names = [f'"{name}"' for name in +counts_by_column]
    return [
        f"{count:,} cell{'s' * (count > 1)} that a spreadsheet would run as a formula got a leading apostrophe, "
        f"in column{'s' * (len(names) > 1)} {format_list(names)}."
    ]
