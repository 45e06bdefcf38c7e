"""Detection of identifying columns from the whole table, whatever their header or script."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ctsyn_core.table import header_keywords as keywords
from ctsyn_core.table.cells import ColumnCells
from ctsyn_core.table.column_card import ColumnCard
from ctsyn_core.table.column_types.base import ColumnType
from ctsyn_core.table.column_types.identity.entity_code import EntityCodeColumn
from ctsyn_core.table.column_types.identity.identifier import AMOUNT_WORDS, IdentifierColumn, contains_codes
from ctsyn_core.table.column_types.identity.name_spelling import SLUG_REGEX
from ctsyn_core.table.column_types.identity.personal import PersonalColumn
from ctsyn_core.table.column_types.identity.placeholder import PlaceholderColumn
from ctsyn_core.table.column_types.text import TextColumn, contains_titles

_MEASURE_WORDS = (AMOUNT_WORDS | keywords.DATE_WORDS | keywords.SEQUENCE_WORDS).union(
    keywords.make_word_set("age minute seconds rank score points dose level x y n")
)
_INTEGER_REGEX = re.compile(r"([0-9]{1,15})(\.0)?")
_LONG_INTEGER_REGEX = re.compile(r"\d{7,}")
_LONG_CODE_REGEX = re.compile(r"(?=.*\d)[A-Z\d -]{5,}")
_ABBREVIATION_REGEX = re.compile(r"[A-Z\d]{2,4}")
_MIN_SERIAL_COUNT = 20


def find_subject_code(cells: dict[str, ColumnCells], subject_columns: Sequence[str]) -> str | None:
    """Return the column that gets a new value for each subject: the only one, or the counter in "site" and "no"."""
    if len(subject_columns) == 1:
        return subject_columns[0]
    numbers = {name: parse_integer_codes(cells[name]) for name in subject_columns}
    counters = [name for name, n in numbers.items() if n is not None and n[0] <= 1 and len(n) > max(0.8 * n[-1], 2)]
    named_codes = [name for name in subject_columns if cells[name].header.denotes_code]
    codes = [name for name in counters + named_codes if not cells[name].header.contains_any(keywords.NON_PERSON_WORDS)]
    return max(codes, key=lambda name: len(cells[name].value_counts), default=None)


def retype_identifying_columns(
    names: list[str], cells: dict[str, ColumnCells], column_types: dict[str, ColumnType], subject_code: str | None
) -> dict[str, ColumnType]:
    """Return types that copy no value for those of the columns `names` that identify a person."""
    new_types: dict[str, ColumnType] = {
        name: IdentifierColumn.fit(cells[name], ColumnCard()) for name in _find_serials(names, cells, column_types)
    }
    for name in names:
        column, column_type = cells[name], column_types[name]
        if column_type.is_surrogate or column_type.scale not in ("", "number") or not column.value_counts:
            continue
        is_leading_code = name == next(iter(cells)) and parse_integer_codes(column) is not None
        is_numeric_code = column_type.scale and (is_leading_code or _has_fixed_length_codes(column))
        is_label = column_type.stores_values or is_numeric_code
        if name == subject_code or (is_label and (_has_one_holder_per_value(column) or _has_only_rare_codes(column))):
            new_types[name] = _fit_surrogate(column, is_subject=name == subject_code)
    new_types = _retype_leaking_columns(names, cells, column_types | new_types) | new_types
    for name in names:
        if isinstance(new_types.get(name, column_types[name]), TextColumn) and contains_titles(cells[name]):
            is_code = cells[name].get_match_ratio(_ABBREVIATION_REGEX) >= 0.9 and cells[name].unique_ratio >= 0.9
            new_types[name] = (IdentifierColumn if is_code else PlaceholderColumn).fit(cells[name], ColumnCard())
    return new_types


def _fit_surrogate(column: ColumnCells, *, is_subject: bool) -> ColumnType:
    is_slug = column.get_match_ratio(SLUG_REGEX) >= 0.9
    if is_slug or (contains_codes(column) and all(map(str.isascii, column.sample_values))):
        return EntityCodeColumn.fit(column, ColumnCard())
    has_digits = sum("9" in mask for mask in column.digit_mask_counts.elements()) > len(column.unique_texts) / 2
    if is_subject:
        return (EntityCodeColumn if has_digits else PersonalColumn).fit(column, ColumnCard())
    return (PersonalColumn if has_digits else PlaceholderColumn).fit(column, ColumnCard(detail="address"))


def _has_one_holder_per_value(column: ColumnCells) -> bool:
    """Return whether most rows hold a value that one subject alone has and keeps, such as a postcode."""
    row_counts, people = column.counts[column.people_counts == 1], column.people
    if not people.has_repeats or len(row_counts) < min(5, people.count) or row_counts.sum() < 0.5 * column.filled_count:
        return False
    return bool(len(row_counts) <= 1.5 * people.count_in_rows(column.expand_to_rows(column.people_counts == 1, False)))


def _has_only_rare_codes(column: ColumnCells) -> bool:
    """Return whether subjects keep long codes that no `min_people` share, such as the postcodes of households."""
    people = column.people
    if not people.has_repeats or column.people_counts.max() >= people.min_people:
        return False
    is_constant = column.people_counts.sum() <= 1.5 * people.count_in_rows(column.codes >= 0)
    return bool(is_constant and column.get_match_ratio(_LONG_CODE_REGEX) >= 0.9)


def _has_fixed_length_codes(column: ColumnCells) -> bool:
    """Return whether the numbers have the form of phone or account numbers."""
    is_rounded = all(text.endswith("0") for text in column.sample_values)
    return (
        len(set(map(len, column.sample_values))) == 1 and column.get_match_ratio(_LONG_INTEGER_REGEX) == 1 > is_rounded
    )


def parse_integer_codes(column: ColumnCells) -> NDArray[np.int64] | None:
    """Return the sorted distinct integers of `column`, or None if they are years, multiples or named as a measure."""
    if column.header.contains_any(_MEASURE_WORDS) or column.get_match_ratio(_INTEGER_REGEX) < 1:
        return None
    numbers = np.unique([int(match[1]) for text in column.value_counts if (match := _INTEGER_REGEX.fullmatch(text))])
    return None if np.gcd.reduce(np.diff(numbers)) != 1 or 1800 <= numbers[0] <= numbers[-1] <= 2100 else numbers


def _has_serial_numbers(column: ColumnCells) -> bool:
    """Return whether the cells are evenly spread integers among which a measurement would repeat a value."""
    count = len(column.value_counts)
    if count < _MIN_SERIAL_COUNT or column.unique_ratio < 1 or (numbers := parse_integer_codes(column)) is None:
        return False
    span, count = float(numbers[-1] - numbers[0]), len(numbers)
    is_uniform = np.abs((numbers - numbers[0]) / span - np.linspace(0, 1, count)).max() <= 0.1 + 1.2 / np.sqrt(count)
    # A narrow range far from zero, such as 10000 to 11000, needs less evidence.
    return bool(is_uniform and count**2 / (2 * span) >= (1 if span <= 0.15 * numbers[0] else 5))


def _find_serials(names: list[str], cells: dict[str, ColumnCells], column_types: dict[str, ColumnType]) -> list[str]:
    """Return the serial numbers among `names`. One that predicts a measurement is a quantity, such as a dose."""
    numeric_types = {name: fitted for name, fitted in column_types.items() if fitted.scale == "number"}
    serials = [name for name in names if name in numeric_types and _has_serial_numbers(cells[name])]
    value_sets = [frozenset(cells[name].value_counts) for name in serials]
    # Three permutations of the same numbers are ranks.
    serials = [name for name, values in zip(serials, value_sets, strict=True) if value_sets.count(values) < 3]
    if not serials:
        return []
    numbers = pd.DataFrame({name: fitted.encode(cells[name])[:1000, 0] for name, fitted in numeric_types.items()})
    correlations = numbers.rank().corr().drop(index=serials).abs()
    return [name for name in serials if not (correlations[name] > 0.7).any()]


def _retype_leaking_columns(
    candidate_names: list[str], cells: dict[str, ColumnCells], column_types: dict[str, ColumnType]
) -> dict[str, ColumnType]:
    """Return new types for the candidates that would store a name or code that identifies a person elsewhere."""
    class_by_identity = {
        " ".join(_tokenize(text)): type(column_type)
        for name, column_type in column_types.items()
        if column_type.holds_identities
        for text in cells[name].value_counts
        if len(text) >= 5 and not text.isdecimal()
    }
    new_types: dict[str, ColumnType] = {}
    for name in candidate_names:
        if not class_by_identity or not column_types[name].stores_values:
            continue
        tokenized = [_tokenize(text) for text in cells[name].value_counts]
        matches = [class_by_identity[text] for text in map(" ".join, tokenized) if text in class_by_identity]
        ngrams = (
            " ".join(tokens[start : start + length])
            for tokens in tokenized
            for length in (2, 3)
            for start in range(len(tokens) - length + 1)
        )
        if 2 * len(matches) > len(tokenized):
            new_types[name] = matches[0].fit(cells[name], ColumnCard())
        elif not class_by_identity.keys().isdisjoint(ngrams):
            new_types[name] = TextColumn()
    return new_types


def _tokenize(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())
