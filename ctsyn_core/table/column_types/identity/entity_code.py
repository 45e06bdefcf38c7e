"""Repeating codes that identify a person, or a person's order or visit."""

import re
from typing import Self

from ctsyn_core.table import header_keywords as keywords
from ctsyn_core.table.cells import ColumnCells
from ctsyn_core.table.column_card import ColumnCard
from ctsyn_core.table.column_types.categorical import MAX_INFERRED_LEVELS
from ctsyn_core.table.column_types.identity.identifier import IdentifierColumn, contains_codes, has_entity_header
from ctsyn_core.table.column_types.identity.name_spelling import CERTAIN_NAME_SCORE, contains_person_slugs

_INITIALS_WORDS = keywords.make_word_set("initials initialen initiales iniciales kurzel")
_PERSON_CODE_REGEX = re.compile(r"(?i)(cust|cus|pat|pt|emp|usr|user|stu|subj?|mrn|mem|client|patient)[-_ ]?\d+")
_UUID_OR_HASH_REGEX = re.compile(r"(?i)[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}|[\da-f]{32,64}")


class EntityCodeColumn(IdentifierColumn):
    type_name = "person_code"
    display_name = "Repeating code of a person"
    is_unique = False

    @classmethod
    def detect(cls, cells: ColumnCells, card: ColumnCard) -> Self | None:
        return cls.fit(cells, card) if cells.value_counts and _is_entity_code(cells) else None

    @property
    def identifies_subject(self) -> bool:
        return True

    @property
    def summary(self) -> str:
        return f"Repeating codes like {self.pattern}"

    @property
    def note(self) -> str:
        return "New rows get new codes, which repeat about as often as the real ones."


def _is_entity_code(cells: ColumnCells) -> bool:
    header, unique_count = cells.header, len(cells.value_counts)
    if header.ends_with_any(_INITIALS_WORDS):
        return True
    if cells.unique_ratio == 1:
        return False
    has_codes, repeats_often = contains_codes(cells), cells.unique_ratio < 0.9
    has_code_header = header.denotes_code or header.contains_any(keywords.POSTCODE_WORDS)
    if has_code_header and has_codes and repeats_often and unique_count > MAX_INFERRED_LEVELS:
        return True  # Too many levels for a categorical column.
    if header.refers_to_any(keywords.NON_PERSON_WORDS):
        return False
    if repeats_often and contains_person_slugs(cells, CERTAIN_NAME_SCORE):
        return True
    if header.denotes_code:
        has_key_header = header.ends_with_any(keywords.KEY_WORDS)
        is_unqualified_key = has_key_header and len(header.words) == 1 and repeats_often
        is_entity = is_unqualified_key or header.refers_to_any(keywords.PERSON_WORDS | keywords.RECORD_WORDS)
        has_few_short_values = unique_count < 10 and max(map(len, cells.sample_values)) < 3
        is_count = header.ends_with_any(keywords.NUMBER_WORDS) and has_few_short_values
        if is_entity and not is_count and (has_codes or (has_key_header and unique_count >= 5)):
            return True
    if unique_count < 5 or not has_codes:
        return False
    return max(map(cells.get_match_ratio, (_PERSON_CODE_REGEX, _UUID_OR_HASH_REGEX))) >= 0.9 or has_entity_header(cells)
