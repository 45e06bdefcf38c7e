"""Identifier columns, which are unique per row. Generated values follow the real pattern and are never real."""

import re
from typing import Self

import numpy as np

from ctsyn_core.serialization.keys import StoredModel, stored_as
from ctsyn_core.table import header_keywords as keywords
from ctsyn_core.table.cells import ColumnCells
from ctsyn_core.table.column_card import ColumnCard
from ctsyn_core.table.column_types.identity.code_pattern import CodePattern
from ctsyn_core.table.column_types.identity.surrogate import SurrogateColumn
from ctsyn_core.table.column_types.identity.used_values import UniqueValueAllocator
from ctsyn_core.table.column_types.numeric.number_format import parse_number_shape
from ctsyn_core.table.column_types.ordinal_scales import infer_level_order

# One token, or a few uppercase tokens, with a digit; not a decimal fraction or a URL.
_CODE_REGEX = re.compile(r"(?!-?\d*[.,](?!0$)\d+$|.*://)(?=.*\d)(\S{1,128}|[^a-z\s]+( [^a-z\s]+){1,4})")
_ALPHABETIC_CODE_REGEX = re.compile(r"[A-Z]{5,}|(?=.*[a-z][A-Z].*[a-z][A-Z])[A-Za-z]{8,}")
MEASUREMENT_REGEX = re.compile(r"\d{1,3}(?: ?[-/x:] ?\d{1,3}){1,2}")  # Such as 120/80: often unique, but not a key.
_MEASUREMENT_OR_COORDINATES_REGEX = re.compile(rf"{MEASUREMENT_REGEX.pattern}|\(?-?\d+\.\d+, ?-?\d+\.\d+\)?")
_SEQUENTIAL_CODE_REGEX = re.compile(r"(.*?)([0-9]+)(\.0|\D*)")
_ROW_INDEX_WORDS = keywords.make_word_set("index idx row rownames unnamed column line record obs entry sn x item")
AMOUNT_WORDS = keywords.make_word_set(
    "amount total sum bytes size population gdp revenue sales value price cost cap volume epoch ms ns count"
)


class CodeSequence(StoredModel):
    """Auto-incrementing codes. `start` follows a round number above the largest real one."""

    prefix: str = stored_as("before")
    suffix: str = stored_as("after")
    start: int = stored_as("start")
    width: int = stored_as("width")
    """The fixed number of digits, or 0 if it varies."""

    @classmethod
    def fit(cls, codes: list[str]) -> Self | None:
        """Return None unless `codes` differ only in a number that covers its range densely."""
        parts = [match.groups() for code in codes if (match := _SEQUENTIAL_CODE_REGEX.fullmatch(code))]
        affixes = {(prefix, suffix) for prefix, _, suffix in parts}
        widths = {len(digits) for _, digits, _ in parts}
        if len(parts) < max(len(codes), 5) or len(affixes) > 1 or max(widths) > 30:
            return None
        numbers = [int(digits) for _, digits, _ in parts]
        if (span := max(numbers) - min(numbers)) > 5 * len(numbers):
            return None
        rounding_unit = 10 ** max(len(str(span)) - 2, 1)
        start = (max(numbers) // rounding_unit + 1) * rounding_unit + 1
        prefix, suffix = affixes.pop()
        return cls(prefix=prefix, suffix=suffix, start=start, width=widths.pop() if len(widths) == 1 else 0)

    def generate_codes(self, offset: int, count: int) -> list[str]:
        """Return `count` codes from `start + offset`, or fewer if they would exceed `width`."""
        first = self.start + offset
        stop = min(first + count, 10**self.width) if self.width else first + count
        return [f"{self.prefix}{number:0{self.width or 1}}{self.suffix}" for number in range(first, stop)]


class IdentifierColumn(SurrogateColumn):
    type_name = "identifier"
    display_name = "Identifier"
    is_unique = True

    pattern: CodePattern = stored_as("pattern")
    sequence: CodeSequence | None = stored_as("counting", None)

    @classmethod
    def detect(cls, cells: ColumnCells, card: ColumnCard) -> Self | None:
        header = cells.header
        if len(cells.value_counts) < 5 or cells.unique_ratio < 0.9 or header.contains_any(keywords.POSTCODE_WORDS):
            return None
        is_label = header.refers_to_any(keywords.NON_PERSON_WORDS)
        if is_label and not (cells.unique_ratio == 1 and header.denotes_code and contains_codes(cells)):
            return None
        return cls.fit(cells, card) if _has_key_header(cells) or _has_key_values(cells) else None

    @classmethod
    def fit(cls, cells: ColumnCells, card: ColumnCard) -> Self:
        codes, fields = list(cells.value_counts), cls.fit_shared_fields(cells)
        if cls.is_unique:
            fields["frequency_counts"] = {1: 1}
        return cls(pattern=CodePattern.fit(cells, card), sequence=CodeSequence.fit(codes), **fields)

    @property
    def summary(self) -> str:
        return f"Unique codes like {self.pattern}"

    @property
    def note(self) -> str:
        return "New rows get new identifiers of the same pattern."

    def sample_candidates(self, count: int, relaxation: int, rng: np.random.Generator) -> list[str]:
        return self.pattern.sample_values(count, relaxation, rng)

    def allocate_values(self, count: int, rng: np.random.Generator, allocator: UniqueValueAllocator) -> list[str]:
        codes: list[str] = []
        while self.sequence and (batch := self.sequence.generate_codes(allocator.sequence_offset, count - len(codes))):
            allocator.sequence_offset += len(batch)
            codes += allocator.accept_candidates(batch, len(batch))
        return codes + super().allocate_values(count - len(codes), rng, allocator)


def contains_codes(cells: ColumnCells) -> bool:
    return cells.get_match_ratio(_CODE_REGEX) >= 0.9


def has_entity_header(cells: ColumnCells) -> bool:
    """Return whether the header names the entity that the codes identify: "patient" does, "staff" over counts not."""
    header, sample = cells.header, cells.sample_values
    if any(map(str.isdecimal, sample)) and not any(re.match(r"0\d", text) for text in sample):
        return len(header.words) == 1 and header.contains_any(keywords.SUBJECT_WORDS)
    is_record = header.refers_to_any(keywords.RECORD_WORDS) and len(cells.value_counts) >= 12
    if not is_record and not header.refers_to_any(keywords.PERSON_WORDS):
        return False
    return all(map(str.isdecimal, sample)) or not (_contains_numbers(cells) or infer_level_order(cells.unique_texts))


def _contains_numbers(cells: ColumnCells) -> bool:
    number_count = sum(count for mask, count in cells.digit_mask_counts.items() if parse_number_shape(mask, "."))
    return number_count > 0.8 * len(cells.unique_texts)


def _has_key_header(cells: ColumnCells) -> bool:
    header = cells.header
    if header.ends_with_any(keywords.NUMBER_WORDS) and _contains_numbers(cells):
        # "Reynolds number" is a measurement. Identifying numbers have one length, or are sequential.
        is_entity = header.refers_to_any(keywords.PERSON_WORDS | keywords.RECORD_WORDS)
        return is_entity or len(cells.digit_mask_counts) == 1 or CodeSequence.fit(list(cells.value_counts)) is not None
    if header.denotes_code:
        return contains_codes(cells) or all(map(str.isalpha, cells.sample_values))
    return contains_codes(cells) and has_entity_header(cells)


def _has_key_values(cells: ColumnCells) -> bool:
    header, sample = cells.header, cells.sample_values
    lengths = set(map(len, sample))
    if not all(map(str.isdecimal, sample)):
        if contains_codes(cells):
            return cells.get_match_ratio(_MEASUREMENT_OR_COORDINATES_REGEX) < 0.5 and not _contains_numbers(cells)
        return len(lengths) == 1 and cells.get_match_ratio(_ALPHABETIC_CODE_REGEX) >= 0.9
    if any(text[0] == "0" and len(text) > 1 for text in sample):
        return lengths != {5}  # Zero-padded 5-digit numbers are postcodes.
    if len(lengths) == 1 and min(lengths) >= 9:
        return not header.contains_any(keywords.DATE_WORDS | AMOUNT_WORDS)
    if header.words and not header.contains_any(_ROW_INDEX_WORDS):
        return False
    return any(cells.unique_texts == [str(start + index) for index in range(len(cells.codes))] for start in (0, 1))
