"""Inference of the subject: an identifier that repeats, or else a group of columns that stay constant together."""

import re

import numpy as np
from numpy.typing import NDArray

from ctsyn_core.table import header_keywords as keywords
from ctsyn_core.table.cells import ColumnCells
from ctsyn_core.table.column_types.base import ColumnType
from ctsyn_core.table.column_types.identity.identifier import contains_codes
from ctsyn_core.table.column_types.identity.name_detection import NAME_REGEX
from ctsyn_core.table.column_types.identity.name_sex import contains_sexes
from ctsyn_core.table.column_types.identity.name_spelling import (
    LIKELY_NAME_SCORE,
    POSSIBLE_NAME_SCORE,
    SLUG_REGEX,
    contains_person_slugs,
    score_name_spelling,
)
from ctsyn_core.table.column_types.identity.personal import PersonalColumn
from ctsyn_core.table.column_types.identity.placeholder import PlaceholderColumn
from ctsyn_core.table.fields import add_field_cells
from ctsyn_core.table.inference.identities import parse_integer_codes
from ctsyn_core.table.people import IndexArray, factorize_rows

_MIN_SUBJECTS = 8  # Without a person's header, fewer distinct values are the levels of a category.
_SINGLE_WORD_REGEX = re.compile(r"[!-?A-~]+")
_MIN_BIRTH_DATE_SPAN = 5 * 365  # In days.
_MAX_PAIRS = 1000
_MAX_ANCHORS = 4
_MIN_EVIDENCE = 12  # In nats: the negative log probability that a column is constant within groups by chance.


def infer_subject(cells: dict[str, ColumnCells], column_types: dict[str, ColumnType]) -> str | list[str]:
    """Return the card's `subject`, which is "" if the rows are independent."""
    varying = {name: column for name, column in cells.items() if len(column.value_counts) > 1}
    if not varying or any(_is_unique_person_key(column, column_types[name]) for name, column in varying.items()):
        return ""
    search = _SubjectSearch(varying, column_types)
    scores = {name: score for name in varying if (score := search.score_identifier(name))}
    return max(scores, key=scores.__getitem__) if scores else search.find_constant_group() or ""


def select_subject_candidates(
    cells: dict[str, ColumnCells], column_types: dict[str, ColumnType]
) -> dict[str, ColumnCells]:
    """Return the `cells` that are evidence of a subject. A URL is so as a whole, other composites only by fields."""
    return {
        name: column
        for name, column in cells.items()
        if not column_types[name].is_structural or column.get_match_ratio(SLUG_REGEX) >= 0.9
    }


def infer_subject_from_fields(cells: dict[str, ColumnCells], column_types: dict[str, ColumnType]) -> str:
    """Return the table column that identifies people whose details are fields, such as JSON values, or else ""."""
    leaves = select_subject_candidates(add_field_cells(cells, column_types), column_types)
    subject = "" if leaves.keys() <= cells.keys() else infer_subject(leaves, column_types)
    return subject if isinstance(subject, str) and subject in cells else ""


class _SubjectSearch:
    """Compares pairs of rows of one group. Two rows of a subject agree in its constant columns."""

    def __init__(self, cells: dict[str, ColumnCells], column_types: dict[str, ColumnType]) -> None:
        self.cells, self.types, self.names = cells, column_types, np.array(list(cells), dtype=object)
        self.codes = np.column_stack([column.codes for column in cells.values()])
        self.chance_agreement = np.array([np.square(np.bincount(c + 1) / len(c)).sum() for c in self.codes.T])

    def score_identifier(self, name: str) -> tuple[int, ...] | None:
        """Return the sort key of column `name` as the subject's identifier, or None if it is none."""
        column, column_type, header = self.cells[name], self.types[name], self.cells[name].header
        value_count, is_identity = len(column.value_counts), column_type.identifies_subject
        is_code = column_type.is_learned and not column_type.is_ordinal
        if is_code and value_count < _MIN_SUBJECTS:
            return (0, 0, value_count) if self._is_key_of_few_people(name) else None
        is_name_part = isinstance(column_type, PersonalColumn) and not is_identity
        if not (is_identity or is_code or is_name_part) or _is_unique(column) or _has_non_person_header(column):
            return None
        constants = [other for other in self._find_constants(column.codes) if other != name]
        if is_name_part:  # Namesakes share a sex, so only a panel shows that each value is one person.
            return (0, 0, value_count) if name == self.names[0] and self._has_schedule(name) else None
        if not (is_identity or contains_codes(column) or self._may_hold_names(name, constants)):
            return None
        aliases = [self.cells[other] for other in self._select_details(constants, value_count, 0.9)]
        if is_identity and not contains_codes(column) and column.get_match_ratio(SLUG_REGEX) < 0.9:
            is_one_word = column.get_match_ratio(_SINGLE_WORD_REGEX) > 0.5
            if len(constants) < (2 if is_one_word else column.unique_ratio > 0.6):
                return None  # A brand, a first name, or namesakes.
        if is_identity and header.refers_to_any(keywords.DATA_SUBJECT_WORDS):
            return 3, 0, value_count
        if 2 * column.filled_count < len(column.codes):
            return None
        if header.refers_to_any(keywords.ROLE_WORDS):
            # A manager or a doctor is the subject only if the table describes them, or is keyed by them.
            is_described = sum(self.types[other].is_learned for other in constants) >= 2
            is_key = is_identity and name == self.names[0] and contains_codes(column)
            rank, is_subject = 1, (is_described or is_key) and _has_small_groups(column.codes)
        elif is_identity:
            rank = 1 if header.refers_to_any(keywords.RECORD_WORDS) else 2
            is_subject = value_count >= (3 if len(constants) >= 2 else _MIN_SUBJECTS)
        elif profiles := [alias.name for alias in aliases if contains_person_slugs(alias, POSSIBLE_NAME_SCORE)]:
            # Each code has its own URL, which names no product or place. The code outranks a URL that names a person.
            rank = 3 if self.types[profiles[0]].identifies_subject else 0
            is_key = name == self.names[0] or len(column.digit_mask_counts) == 1
            is_key = not column_type.scale or (is_key and parse_integer_codes(column) is not None)
            is_subject = is_key and not any(map(_has_non_person_header, aliases))
        else:
            rank, is_subject = (
                0,
                not any(map(_has_non_person_header, aliases)) and self._is_unnamed_key(name, constants),
            )
        return (rank, len(aliases), value_count) if is_subject else None

    def _may_hold_names(self, name: str, constants: list[str]) -> bool:
        """Return whether column `name` has many words that the header, the spelling or a sex column make names."""
        column = self.cells[name]
        if not _has_small_groups(column.codes) or column.get_match_ratio(NAME_REGEX) < 0.9:
            return False
        has_sex = any(contains_sexes(self.cells[other]) for other in constants)
        min_score = POSSIBLE_NAME_SCORE if has_sex else LIKELY_NAME_SCORE
        has_context = bool(constants) or name == self.names[0]
        return not name.isascii() or (has_context and score_name_spelling(column) >= min_score)

    def _is_key_of_few_people(self, name: str) -> bool:
        """Return whether a few codes in the first column have a person's header, or details such as birth dates."""
        column, value_count = self.cells[name], len(self.cells[name].value_counts)
        if name != self.names[0] or value_count < 3 or not contains_codes(column) or _has_non_person_header(column):
            return False
        constants = [other for other in self._find_constants(column.codes) if other != name]
        if len(constants) < 2 or column.header.contains_any(keywords.SEQUENCE_WORDS):
            return False
        return column.header.refers_to_any(keywords.DATA_SUBJECT_WORDS) or any(
            self.types[other].scale == "date"
            and not self._is_period(other)
            and np.ptp(self.types[other].encode(self.cells[other])[self.cells[other].codes >= 0, 0])
            >= _MIN_BIRTH_DATE_SPAN
            for other in self._select_details(constants, value_count, 0.9)
        )

    def _is_unnamed_key(self, name: str, constants: list[str]) -> bool:
        """Return whether codes under an unknown header have personal details, or are a panel's first column."""
        column, is_first = self.cells[name], name == self.names[0]
        has_traits = self._has_personal_traits(constants, len(column.value_counts))
        if not self.types[name].scale:
            is_dominated = column.counts.max() > max(0.25 * len(column.codes), 2 * np.median(column.counts))
            is_panel_key = is_first and (contains_codes(column) or score_name_spelling(column) >= LIKELY_NAME_SCORE)
            is_panel_key = is_panel_key and self._has_schedule(name)
            return not is_dominated and (has_traits or is_panel_key)
        numbers = parse_integer_codes(column) if self.types[name].scale == "number" else None
        if numbers is None or not _has_small_groups(column.codes):
            return False
        is_described = has_traits and (is_first or np.ptp(numbers) < 2 * len(numbers)) and len(constants) >= 2
        return is_described or ((is_first or has_traits) and self._has_schedule(name))

    def find_constant_group(self) -> list[str] | None:
        """Split the rows by a column with many values, then by each column in which their pairs mostly agree."""
        anchors = [name for name, column in self.cells.items() if _has_small_groups(column.codes, 0.2)]
        for anchor in sorted(anchors, key=lambda name: -len(self.cells[name].unique_texts))[:_MAX_ANCHORS]:
            groups = self.cells[anchor].codes
            for _ in range(3):
                agreement, _ = self._compute_agreement(groups)
                lift = np.where((agreement > 0.4) & (agreement < 1), agreement / self.chance_agreement, 0)
                if lift.max() >= 5:
                    groups = factorize_rows([groups, self.codes[:, lift.argmax()]])
            constants = self._find_constants(groups)
            # Few repeats suffice with a date, since measurements alone also repeat in near-duplicate rows.
            min_repeat_rate = 0.2 if any(self.types[name].scale == "date" for name in constants) else 0.75
            if _has_small_groups(groups, min_repeat_rate) and self._are_personal_attributes(
                constants, len(np.unique(groups))
            ):
                return constants
        return None

    def _are_personal_attributes(self, constants: list[str], group_count: int) -> bool:
        """Return whether `constants` have two independent details, and describe no product or place."""
        details = self._select_details(constants, group_count)
        keys = self._select_details(constants, group_count, 0.9)
        if len(details) < 2 or (len(keys) < 2 and len(constants) < 3) or len(constants) == len(self.cells):
            return False
        has_date = any(self.types[name].scale == "date" for name in details)
        non_person_headers = [self.cells[name].header for name in details if _has_non_person_header(self.cells[name])]
        is_non_person = any(
            not (has_date and header.contains_any(keywords.LOCATION_WORDS)) for header in non_person_headers
        )
        is_non_person |= any(map(self._is_period, keys))
        is_non_person |= all(self.cells[name].header.contains_any(keywords.SEQUENCE_WORDS) for name in constants)
        if is_non_person or not all(self.types[name].scale for name in details):
            return not is_non_person and self._has_personal_traits(constants, group_count)
        # One measurement in two units, or a value and its square, is a single detail.
        ranks = [self.types[name].encode(self.cells[name])[:, 0].argsort(kind="stable").argsort() for name in details]
        return bool(np.abs(np.corrcoef(ranks)).min() < 0.9)

    def _select_details(self, constants: list[str], group_count: int, min_ratio: float = 0.4) -> list[str]:
        """Return the `constants` that have `min_ratio` distinct values for each group. A low ratio saturates."""
        min_count = min_ratio * (group_count if min_ratio > 0.5 else min(group_count, 75))
        return [name for name in constants if len(self.cells[name].value_counts) >= min_count]

    def _is_period(self, name: str) -> bool:
        """Return whether column `name` counts time in even steps. A day has a temperature, but is not a person."""
        column, scale = self.cells[name], self.types[name].scale
        if scale != "date" and not (scale and column.header.contains_any(keywords.SEQUENCE_WORDS)):
            return False
        gaps = np.diff(np.unique(self.types[name].encode(column)[:, 0]))
        return bool(np.mean(np.abs(gaps / np.nanmedian(gaps) - 1) < 0.15) > 0.7)

    def _has_personal_traits(self, constants: list[str], group_count: int) -> bool:
        """A product has a name, a category and a price. A person has a date, a sex, a phone or several measurements."""
        details = [self.types[name] for name in self._select_details(constants, group_count)]
        return sum(bool(detail.scale) for detail in details) >= 2 or any(
            self.types[name].scale == "date" or self.types[name].is_surrogate or len(self.cells[name].value_counts) == 2
            for name in constants
            if not isinstance(self.types[name], PlaceholderColumn)
        )

    def _compute_agreement(self, groups: IndexArray) -> tuple[NDArray[np.float64], int]:
        """Return each column's rate of agreement over consecutive rows of one group, and the number of such pairs."""
        order = np.argsort(groups, kind="stable")
        starts = np.flatnonzero((np.diff(groups[order]) == 0) & (groups[order][1:] >= 0))
        starts = starts[:: len(starts) // _MAX_PAIRS + 1]
        matches = self.codes[order[starts]] == self.codes[order[starts + 1]]
        return matches.sum(axis=0) / max(len(starts), 1), len(starts)

    def _find_constants(self, groups: IndexArray) -> list[str]:
        """Return the columns that are constant within `groups`, apart from a few typing errors, and not by chance."""
        agreement, pair_count = self._compute_agreement(groups)
        is_significant = -pair_count * np.log(self.chance_agreement) >= _MIN_EVIDENCE
        return self.names[is_significant & (1 - agreement <= 0.05 * (1 - self.chance_agreement))].tolist()

    def _has_schedule(self, name: str) -> bool:
        """Return whether a quantity numbers the rows of each value of column `name`, as visits or days do."""
        column = self.cells[name]
        return len(column.codes) >= 2.5 * len(column.unique_texts) and any(
            factorize_rows([column.codes, other.codes]).max() + 1 == len(column.codes)
            for other_name, other in self.cells.items()
            if self.types[other_name].task and len(other.unique_texts) <= 1.5 * column.counts.max()
        )


def _is_unique_person_key(column: ColumnCells, column_type: ColumnType) -> bool:
    is_person_code = column_type.is_unique and column.header.refers_to_any(keywords.DATA_SUBJECT_WORDS)
    is_name = column_type.holds_identities and not column.header.refers_to_any(
        keywords.ROLE_WORDS | keywords.RECORD_WORDS
    )
    return (is_person_code or is_name) and _is_unique(column) and column.filled_count > 0.9 * len(column.codes)


def _is_unique(column: ColumnCells) -> bool:
    """Return whether no value repeats, apart from a few namesakes or records that were entered twice."""
    return column.unique_ratio > 0.95 and max(column.value_counts.values()) < 3


def _has_non_person_header(column: ColumnCells) -> bool:
    return column.header.refers_to_any(keywords.NON_PERSON_WORDS) or (
        column.header.words[-1:] == ["name"] and column.header.contains_any(keywords.NON_PERSON_WORDS)
    )


def _has_small_groups(groups: IndexArray, min_repeat_rate: float = 0.75) -> bool:
    """Return whether there are many `groups`, enough rows share theirs, and none is as large as a category's level."""
    sizes = np.bincount(groups + 1)[1:]
    is_repeated = sizes[sizes > 1].sum() >= min_repeat_rate * len(groups)
    is_small = len(sizes) >= _MIN_SUBJECTS and sizes.max() <= max(0.15 * len(groups), 2 * np.median(sizes))
    return bool(is_repeated and is_small)
