"""Inference of the columns that are constant within a subject, and of the column that orders a subject's rows."""

from collections.abc import Sequence

import numpy as np

from ctsyn_core.errors import CTSynError
from ctsyn_core.table import header_keywords as keywords
from ctsyn_core.table.cells import ColumnCells
from ctsyn_core.table.column_types.base import ColumnType
from ctsyn_core.table.people import IndexArray, People, factorize_rows

_MIN_EVIDENCE = 7  # In nats: the negative log probability of a pattern by chance.
_MAX_TYPO_RATE = 0.05
_MAX_CHANCE_AGREEMENT = 0.2  # In a column with fewer values, a rare change is a change of state and not a typo.


def infer_constant_columns(cells: dict[str, ColumnCells], excluded: Sequence[str]) -> list[str]:
    """Return the columns besides `excluded` that have one value for each subject, apart from blanks."""
    return [name for name, column in cells.items() if name not in excluded and _is_constant(column)]


def infer_time_column(cells: dict[str, ColumnCells], column_types: dict[str, ColumnType]) -> str:
    """Return the date or sequence column among the varying `cells`, or "" if there is none."""
    scores = {name: score for name in cells if (score := _score_time_column(cells[name], column_types[name]))}
    return max(scores, key=scores.__getitem__, default="")


def validate_time_column(name: str, column_type: ColumnType, constant_columns: Sequence[str]) -> None:
    if name in constant_columns:
        raise CTSynError(
            f'The time column "{name}" is the subject or is constant within a subject, so it cannot order a '
            "subject's rows. Choose another time column, or none."
        )
    if not column_type.is_learned:
        raise CTSynError(
            f'The time column "{name}" has the type "{column_type.type_name}", but it must hold dates, numbers or '
            "categories. Change its type, or choose another time column."
        )


def _list_consecutive_rows(people: People, rows: IndexArray) -> tuple[IndexArray, IndexArray]:
    """Return the earlier and the later row of each pair of `rows` that are consecutive within one person."""
    rows = rows[np.argsort(people.indices[rows], kind="stable")]
    is_pair = np.diff(people.indices[rows]) == 0
    return rows[:-1][is_pair], rows[1:][is_pair]


def _is_constant(column: ColumnCells) -> bool:
    earlier, later = _list_consecutive_rows(column.people, np.arange(len(column.codes)))
    if (column.codes[earlier] == column.codes[later]).all():
        return True
    is_filled = column.expand_to_rows([text in column.value_counts for text in column.unique_texts], False)
    earlier, later = _list_consecutive_rows(column.people, np.flatnonzero(is_filled))
    if not len(earlier):  # A value that is recorded once for each subject, such as a height at baseline.
        return bool(len(column.value_counts) > 1 and is_filled.sum() >= 0.8 * column.people.count)
    chance = np.square(np.bincount(column.codes[is_filled]) / is_filled.sum()).sum()
    max_change_rate = _MAX_TYPO_RATE if chance <= _MAX_CHANCE_AGREEMENT else 0
    change_rate = np.mean(column.codes[earlier] != column.codes[later])
    return bool(change_rate <= max_change_rate and -len(earlier) * np.log(chance) >= _MIN_EVIDENCE)


def _score_time_column(column: ColumnCells, column_type: ColumnType) -> tuple[bool, ...] | None:
    """Return the sort key of `column` as the time column, or None if it is none."""
    if not column_type.is_learned or column.filled_count < 0.8 * len(column.codes):
        return None
    people, values = column.people, column_type.encode(column)[:, 0]
    earlier, later = _list_consecutive_rows(people, rows := np.flatnonzero(~np.isnan(values)))
    if not len(earlier):
        return None
    tie_rate = (len(rows) - 1 - factorize_rows([people.indices[rows], values[rows]]).max()) / len(earlier)
    signs = np.sign(values[later] - values[earlier])
    minority, majority = sorted([(signs > 0).sum(), (signs < 0).sum()])
    is_sorted = minority <= 0.02 * majority and majority * np.log(2) >= _MIN_EVIDENCE
    has_few_values = len(column.value_counts) <= 1.5 * np.bincount(people.indices).max()
    is_schedule = has_few_values and tie_rate <= 0.02 and len(earlier) >= _MIN_EVIDENCE * len(column.value_counts) / 2
    has_header, is_date = column.header.contains_any(keywords.SEQUENCE_WORDS), column_type.scale == "date"
    if column_type.scale or column_type.is_ordinal:
        is_counter = is_sorted and tie_rate <= 0.02 and not (values[rows] % 1).any()
        is_time = is_date or is_schedule or is_counter or (has_header and is_sorted)
        is_time |= (
            column.header.ends_with_any(keywords.SEQUENCE_WORDS) and len(column.header.words) == 1 and tie_rate <= 0.02
        )
    else:
        is_time = has_header and is_schedule
    is_complete = len(rows) == len(values)
    key = (tie_rate <= 0.1, is_complete, is_date, has_header, is_schedule, is_sorted)
    return tuple(map(bool, key)) if is_time else None
