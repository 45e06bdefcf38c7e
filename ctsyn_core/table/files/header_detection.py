"""Detection of the header row, by comparing candidate rows with the data rows below them."""

import re
from collections.abc import Sequence
from itertools import pairwise, zip_longest

from ctsyn_core.errors import CTSynError

_NUMERIC_PATTERN = re.compile(r"[\W_]*\d[\d\W]*(?:[eET][\d\W]+Z?)?")
"""A number, date or time with the punctuation of any locale."""
_MISSING_MARKERS = {"na", "n/a", "nan", "null", "none", "missing", "unknown", "#n/a", "?", "."}
_MAX_HEADER_CANDIDATES = 50
_UNIT_PATTERN = re.compile(r"(?i)[(\[].*|in .*|.*[%°/^²³$€£].*|[kmcµnd]?[glms]|years?|days?|min|h|eur|usd|gbp|chf")
_TITLE_PATTERN = re.compile(r".*(\b(19|20)\d\d\b.*|:)")


def drop_blank_cells(cells: Sequence[str]) -> list[str]:
    return [stripped for cell in cells if (stripped := cell.strip())]


def is_import_id_row(cells: Sequence[str]) -> bool:
    """Return whether `cells` are the last of the three header lines in a Qualtrics export."""
    return 2 * sum(bool(re.match(r"""\{["']ImportId["']""", cell)) for cell in cells) > len(cells)


class DataProfile:
    """A summary of sample data rows, against which other rows are classified."""

    def __init__(self, rows: Sequence[Sequence[str]]) -> None:
        columns = [drop_blank_cells(column) for column in zip_longest(*rows, fillvalue="")]
        self._nonempty_column_count = sum(map(bool, columns))
        self._unique_values = [set(column) for column in columns]
        self._numeric_indices: set[int] = set()
        self._categorical_indices: set[int] = set()
        for index, column in enumerate(columns):
            if sum(bool(_NUMERIC_PATTERN.fullmatch(cell)) for cell in column) > len(column) / 2:
                self._numeric_indices.add(index)
            elif column and len(self._unique_values[index]) <= len(column) / 2:
                self._categorical_indices.add(index)

    def fills_most_columns(self, cells: Sequence[str]) -> bool:
        return 2 * len(drop_blank_cells(cells)) > self._nonempty_column_count

    def is_header_row(self, cells: Sequence[str]) -> bool:
        return self.fills_most_columns(cells) and set(self._flag_mismatches(cells)) == {True}

    def is_data_row(self, cells: Sequence[str]) -> bool:
        """Return whether `cells` match their columns. Monotonic numbers, such as years, count as column names."""
        mismatches = self._flag_mismatches(cells)
        if len(mismatches) < 2 or any(mismatches):
            return False
        if any(cell.strip() for index, cell in enumerate(cells) if index in self._categorical_indices):
            return True
        sort_keys = [key for cell in cells if (key := [int(digits[:18]) for digits in re.findall(r"\d+", cell)])]
        orderings = (list(pairwise(key[::direction] for key in sort_keys)) for direction in (1, -1))
        return not any(all(a < b for a, b in pairs) or all(a > b for a, b in pairs) for pairs in orderings)

    def is_units_row(self, cells: Sequence[str]) -> bool:
        """Return whether `cells` has units in the numeric columns, such as "kg" or "10^9/L" but not "12 kg"."""
        texts_by_index = {index: cell.strip() for index, cell in enumerate(cells) if cell.strip()}
        units = {text for index, text in texts_by_index.items() if index in self._numeric_indices}
        return (
            self._nonempty_column_count > 1
            and all(self._flag_mismatches(cells))
            and not any(re.match(r"[<>~≤≥ ]*\d+(?![\d/^])", unit) for unit in units)
            and (len(units) > 1 or (len(units) == 1 and texts_by_index.keys() <= self._numeric_indices))
        )

    def is_header_below_title(self, cells: Sequence[str], previous_cells: Sequence[str]) -> bool:
        """For two lines that both fit as a header, return whether `cells` are the names and not units or labels."""
        if len(set(drop_blank_cells(cells))) < self._nonempty_column_count:
            return False
        if any(_UNIT_PATTERN.fullmatch(cell.strip()) for i, cell in enumerate(cells) if i in self._numeric_indices):
            return False
        is_dated = any(map(_TITLE_PATTERN.fullmatch, drop_blank_cells(previous_cells)))
        return is_dated or len(" ".join(previous_cells).split()) > len(" ".join(cells).split())

    def _flag_mismatches(self, cells: Sequence[str]) -> list[bool]:
        """Return, for each non-blank cell of a numeric or categorical column, whether it is atypical of it."""
        return [
            cell not in self._unique_values[index]
            and cell.lower() not in _MISSING_MARKERS
            and not (index in self._numeric_indices and _NUMERIC_PATTERN.fullmatch(cell))
            for index, cell in enumerate(map(str.strip, cells))
            if cell and (index in self._numeric_indices or index in self._categorical_indices)
        ]


def detect_header_index(line_numbers: Sequence[int], rows: Sequence[Sequence[str]]) -> int:
    """Return the header's index in `rows`, a file's first non-empty rows, which start on `line_numbers`."""
    if len(rows) < 3:
        return 0
    for index, cells in enumerate(rows[2:_MAX_HEADER_CANDIDATES]):
        if is_import_id_row(cells):
            return index
    candidates = rows[: min(_MAX_HEADER_CANDIDATES, (len(rows) + 1) // 2)]
    unique_counts = [len(set(drop_blank_cells(cells))) for cells in candidates]
    widest_row = rows[unique_counts.index(max(unique_counts))]  # Concatenated exports repeat the header.
    profile = DataProfile([cells for cells in rows[len(candidates) :] if cells != widest_row])
    has_gap_after = [next_line - line > 1 for line, next_line in pairwise(line_numbers)]

    # A later candidate takes precedence if it has more names, or if an empty line or a title precedes it.
    header_index = None
    for index, cells in enumerate(candidates):
        if profile.is_data_row(cells) and unique_counts[index] >= max(unique_counts):
            break
        starts_block = index > 0 and has_gap_after[index - 1] and not has_gap_after[index]
        follows_title = header_index == index - 1 and profile.is_header_below_title(cells, rows[index - 1])
        is_widest = unique_counts[index] > max([0, *unique_counts[:index]])
        if profile.is_header_row(cells) and (starts_block or is_widest or follows_title):
            header_index = index
    if header_index is not None:
        return header_index

    # Fallback for numeric or mostly blank names, and for tables of free text only.
    for index, cells in enumerate(candidates):
        if profile.fills_most_columns(cells) or (unique_counts[index] > 1 and not has_gap_after[index]):
            break
    else:
        index = 0
    if not profile.is_data_row(rows[index]):
        return index
    if index and not has_gap_after[index - 1] and len(rows[index - 1]) == len(rows[index]):
        return index - 1
    raise CTSynError(
        f"Line {line_numbers[index]} looks like data, not column names. Add a header, or specify the header line."
    )
