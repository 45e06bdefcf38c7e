"""Free-text columns. They may contain personal data, so they are never stored or copied."""

import re
from typing import Self

import numpy as np

from ctsyn_core.table import header_keywords as keywords
from ctsyn_core.table.cells import ColumnCells, mask_digits
from ctsyn_core.table.column_card import ColumnCard
from ctsyn_core.table.column_types.base import ColumnType
from ctsyn_core.table.column_types.categorical import MAX_INFERRED_LEVELS
from ctsyn_core.table.column_types.identity.identifier import MEASUREMENT_REGEX
from ctsyn_core.table.column_types.identity.name_detection import contains_person_names, mentions_person
from ctsyn_core.table.column_types.identity.pii_detection import EMBEDDED_PII_REGEX

_COMMENT_WORDS = keywords.make_word_set(
    "note notes comment comments remark remarks description desc feedback message memo text review narrative "
    "details summary observations specify bemerkung bemerkungen kommentar notiz notizen commentaire "
    "commentaires remarques comentario comentarios notas observaciones opmerking opmerkingen"
)
_TITLE_REGEX = re.compile(r"(?=.{1,100}$)(?=.*[A-Za-zА-я])(\S+( \S+)?|(?!.*(?<!\S)[a-zа-я]{4}).*)")
"""Up to two words, or no lowercase word of over three letters. A script without letter case does not match."""


class TextColumn(ColumnType):
    type_name = "text"
    display_name = "Free text"
    is_sensitive = True

    @classmethod
    def detect(cls, cells: ColumnCells, card: ColumnCard) -> Self | None:
        return cls() if cells.value_counts and _is_free_text(cells) else None

    @property
    def note(self) -> str:
        return "Free text is never copied: blank in new rows. If these are labels, make it a category."


def _is_free_text(cells: ColumnCells) -> bool:
    counts, header = cells.value_counts, cells.header
    if len(counts) > MAX_INFERRED_LEVELS or any(len(text) > 200 for text in counts):
        return True
    phrases = [text for text in counts if "@" in text or (" " in text and text.upper() != text.lower())]
    if any(map(EMBEDDED_PII_REGEX.search, phrases)) or contains_person_names(cells):
        return True
    if _covers_majority(cells, _list_remarks(cells)):
        return True
    singletons = [text for text, count in counts.items() if count == 1 and not text.isdecimal()]
    word_counts = [len(text.split()) for text in singletons]
    if _has_comment_header(cells):
        return any(count > 1 for count in word_counts) or len(singletons) >= 5
    if header.contains_any(keywords.POSTCODE_WORDS) or cells.get_match_ratio(MEASUREMENT_REGEX) >= 0.9:
        return False
    if sum(count >= 5 for count in word_counts) >= max(2, 0.25 * len(counts)):
        return True
    is_label = header.contains_any(keywords.NON_PERSON_WORDS) or header.ends_with_any(keywords.CODE_WORDS)
    return not is_label and len(singletons) >= max(8, 0.7 * sum(counts.values()))


def contains_titles(cells: ColumnCells) -> bool:
    """Return whether the cells are names of things, which are short or capitalized, rather than prose."""
    return not _has_comment_header(cells) and cells.get_match_ratio(_TITLE_REGEX) >= 0.7


def find_remarks(cells: ColumnCells) -> set[str]:
    """Return the rare texts that must not be stored. If they fill most rows, the card has declared them labels."""
    if cells.people.count_in_rows(cells.find_rows(cells.value_counts)) < cells.people.min_people:
        return set(cells.value_counts)  # All other cells are blanks or missing markers.
    return set() if _covers_majority(cells, remarks := _list_remarks(cells)) else remarks


def _covers_majority(cells: ColumnCells, texts: set[str]) -> bool:
    return 2 * sum(map(cells.value_counts.__getitem__, texts)) > sum(cells.value_counts.values())


def _list_remarks(cells: ColumnCells) -> set[str]:
    """Return the rare texts that name a person, or are prose in comparison with the column's labels."""
    rare_texts, texts = set(cells.rare_texts), cells.value_counts
    labels = [text for text in texts if text not in rare_texts]
    sizes = [(len(text.split()), len(text.encode(errors="replace"))) for text in labels or texts] or [(0, 0)]
    word_count, byte_count = np.max(sizes, axis=0) if labels else np.median(sizes, axis=0)
    max_words = 1 if _has_comment_header(cells) else max(word_count + 1, 3)
    label_masks = set(mask_digits(labels)) or {mask for mask, _ in cells.digit_mask_counts.most_common(1)}
    has_non_person_header = cells.header.contains_any(keywords.NON_PERSON_WORDS)

    def is_remark(text: str) -> bool:
        # Byte lengths also measure scripts that have no spaces.
        is_long = len(text.encode(errors="replace")) > max(2 * byte_count, 24 if text.isascii() else 12)
        if (is_long and (len(text.split()) > 2 or not text.isascii())) or len(text.split()) > max_words:
            return True
        is_atypical = mask_digits([text])[0] not in label_masks  # A long part number is not a phone number.
        return (is_atypical and bool(EMBEDDED_PII_REGEX.search(text))) or mentions_person(
            text, is_strict=has_non_person_header
        )

    return set(filter(is_remark, rare_texts & texts.keys()))


def _has_comment_header(cells: ColumnCells) -> bool:
    header = cells.header
    return header.contains_any(_COMMENT_WORDS) and not (
        header.ends_with_any(keywords.OBJECT_WORDS) or header.denotes_code
    )
