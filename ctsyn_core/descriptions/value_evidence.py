"""What a column's values say about each meaning that its description may have."""

from typing import NamedTuple

import numpy as np

from ctsyn_core.table.cells import ColumnCells
from ctsyn_core.table.column_card import ColumnCard, ColumnRole
from ctsyn_core.table.column_types.datetime.day_counts import contains_day_counts
from ctsyn_core.table.inference import roles

_MAX_SUBJECT_SHARE = 0.25  # A value in more of the rows is a level of a category.
_MAX_CODE_COUNT = 30  # More distinct numbers are usually measured.
_EVIDENCE = 8.0  # The likelihood ratio of one piece of evidence.


class Interpretation(NamedTuple):
    role: ColumnRole | None
    likelihood: float = 1.0
    """Of the values, relative to the other meanings."""


def list_interpretations(
    cells: ColumnCells, card: ColumnCard, infers_subject: bool, infers_time: bool
) -> dict[str, Interpretation]:
    """Return the meanings that `cells` allow, or none if no meaning would give the column a role."""
    is_untyped = card.type is None and not (card.levels or card.shares) and card.mean is None
    is_integer = cells.get_match_ratio(roles.INTEGER_REGEX) >= 0.9
    is_name, is_unique_key = is_untyped and roles.may_be_name(cells), is_untyped and roles.may_be_identifier(cells)
    is_day_count = is_untyped and contains_day_counts(cells)
    is_subject = infers_subject and card.type in roles.KEY_TYPES and roles.may_be_subject(cells)
    is_subject = is_subject and max(cells.value_counts.values()) <= _MAX_SUBJECT_SHARE * cells.filled_count
    is_measured = is_integer and _has_thin_tails(cells)

    code_role: ColumnRole | None = "code" if is_untyped and roles.may_be_category_code(cells) else None
    code_role = "identifier" if is_unique_key else code_role
    has_many_values = is_integer and not is_unique_key and len(cells.value_counts) > _MAX_CODE_COUNT
    label = Interpretation(code_role, 1 / _EVIDENCE if has_many_values else 1)
    person = Interpretation("subject") if is_subject else Interpretation("name") if is_name else label
    is_time = (infers_time or is_day_count) and len(cells.value_counts) > 1
    result = {
        "code": label,
        "subject": Interpretation("subject", _EVIDENCE) if is_subject and is_integer and not is_measured else person,
        "name": Interpretation("name") if is_name else Interpretation(person.role, 1 / _EVIDENCE),
        "identifier": Interpretation(code_role, 1 if is_unique_key else 1 / _EVIDENCE),
        "time": Interpretation("time" if is_time else None, 1 if is_integer and not is_unique_key else 1 / _EVIDENCE),
        "date": Interpretation("date", _EVIDENCE) if is_day_count else Interpretation(None, 1 / _EVIDENCE),
        "quantity": Interpretation(
            None, _EVIDENCE**1.5 if is_measured else 1 / _EVIDENCE if is_name else 0.5 if is_integer else 1
        ),
    }
    if is_time and is_measured and not is_unique_key:  # Times thin out too, as subjects drop out.
        result["time"] = Interpretation("time", _EVIDENCE)
    if is_time and not is_day_count:  # "Day of the study" over small numbers, or the date of a visit.
        result["date"] = Interpretation("time" if is_integer else None)
    return result if any(role for role, _ in result.values()) else {}


def _has_thin_tails(cells: ColumnCells) -> bool:
    """Return whether the integers thin out towards their maximum, as amounts and counts do. Codes have no tail."""
    texts = [text for text in cells.value_counts if roles.INTEGER_REGEX.fullmatch(text)]
    numbers, counts = np.array(texts, float), [cells.value_counts[text] for text in texts]
    if len(texts) < 8:
        return False
    histogram = np.histogram(numbers, 5, weights=counts)[0]
    return bool(histogram[-1] < 0.25 * histogram.max())
