"""The effect of a column's `role`. It applies only where the values allow it, and never exposes a replaced column."""

import re
from collections.abc import Mapping

from ctsyn_core.table.cells import ColumnCells
from ctsyn_core.table.column_card import ColumnCard
from ctsyn_core.table.column_types.base import ColumnType
from ctsyn_core.table.column_types.categorical import CategoricalColumn
from ctsyn_core.table.column_types.datetime.column import DatetimeColumn
from ctsyn_core.table.column_types.datetime.day_counts import contains_day_counts
from ctsyn_core.table.column_types.identity.identifier import IdentifierColumn, contains_codes
from ctsyn_core.table.column_types.identity.name_detection import NAME_REGEX
from ctsyn_core.table.column_types.identity.personal import PersonalColumn
from ctsyn_core.table.inference.history import infer_time_column
from ctsyn_core.table.inference.subject import infer_subject

_MIN_DISTINCT_COUNT = 5  # Fewer distinct values are the levels of a category, whatever their description.
INTEGER_REGEX = re.compile(r"-?\d+(\.0)?")
KEY_TYPES = (None, "identifier", "person_code", "personal")


def fit_identity_role(cells: ColumnCells, card: ColumnCard, detected: ColumnType) -> ColumnType:
    """Return a type that replaces the values if the role calls for one, and otherwise the `detected` type."""
    if detected.is_surrogate or detected.scale not in ("", "number"):
        return detected
    if card.role in ("name", "subject") and may_be_name(cells):
        return PersonalColumn.fit(cells, card)
    if card.role in ("identifier", "subject") and may_be_identifier(cells):
        return IdentifierColumn.fit(cells, card)
    return detected


def fit_number_role(cells: ColumnCells, card: ColumnCard, detected: ColumnType) -> ColumnType:
    """Return the type of numbers that stand for categories or dates, and otherwise the `detected` type."""
    if detected.scale != "number" or detected.field_labels:
        return detected
    if card.role == "code" and may_be_category_code(cells):
        return CategoricalColumn.fit(cells, card)
    if card.role in ("date", "time") and contains_day_counts(cells):
        return DatetimeColumn.fit(cells, card)
    return detected


def select_subject(
    cells: dict[str, ColumnCells], cards: Mapping[str, ColumnCard], column_types: dict[str, ColumnType]
) -> str | list[str]:
    """Return the card's `subject`. `column_types` ignore roles, so that no role can hide one that the rows show."""
    subject, roles = infer_subject(cells, column_types), {name: cards[name].role for name in cells if name in cards}
    for name, role in roles.items():
        if role == "subject" and cards[name].type in KEY_TYPES and may_be_subject(cells[name]):
            is_part = isinstance(subject, list) and name in subject
            if (is_part or not subject) and column_types[name].scale in ("", "number"):
                return name
    names = [name for name, role in roles.items() if role == "name" and cards[name].type is None]
    name_types = {name: fit_identity_role(cells[name], cards[name], column_types[name]) for name in names}
    return subject or (infer_subject(cells, column_types | name_types) if names else "")


def select_time_column(
    cells: dict[str, ColumnCells], cards: Mapping[str, ColumnCard], column_types: dict[str, ColumnType]
) -> str:
    """Return the card's `time` among the varying `cells`. The evidence of the rows outranks a role alone."""
    described = {name: cells[name] for name in cells if cards[name].role == "time" and column_types[name].is_learned}
    inferred = infer_time_column(described, column_types) or infer_time_column(cells, column_types)
    return inferred or next(iter(described), "")


def may_be_name(cells: ColumnCells) -> bool:
    return len(cells.value_counts) >= _MIN_DISTINCT_COUNT and cells.get_match_ratio(NAME_REGEX) >= 0.8


def may_be_identifier(cells: ColumnCells) -> bool:
    return len(cells.value_counts) >= _MIN_DISTINCT_COUNT and cells.unique_ratio > 0.95 and contains_codes(cells)


def may_be_subject(cells: ColumnCells) -> bool:
    is_key = len(cells.value_counts) >= max(_MIN_DISTINCT_COUNT, cells.people.min_people) and cells.unique_ratio <= 0.95
    return is_key and (contains_codes(cells) or may_be_name(cells))


def may_be_category_code(cells: ColumnCells) -> bool:
    """A category stores its levels, so most rows must hold one that enough people share."""
    is_shared = 2 * cells.find_rows(set(cells.rare_texts)).sum() < cells.filled_count
    return bool(is_shared) and cells.get_match_ratio(INTEGER_REGEX) >= 0.9
