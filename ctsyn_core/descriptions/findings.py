"""What was taken from each description: the settings that differ from those inferred with descriptions ignored."""

from collections.abc import Iterator
from typing import NamedTuple, get_args

import pandas as pd

from ctsyn_core.formatting import format_list
from ctsyn_core.table.card import TableCard
from ctsyn_core.table.column_card import ColumnCard, DescribedKey
from ctsyn_core.table.column_types import COLUMN_TYPES_BY_NAME
from ctsyn_core.table.header_keywords import humanize_name

_RELATION_PHRASES = {"rises": "Rises with", "falls": "Falls with", "unrelated": "Unrelated to"}
SETTING_LABELS: dict[DescribedKey, str] = {
    "role": "Type and role",
    "labels": "Labels",
    "missing": "Codes for missing",
    "order": "Order",
    "min": "Lowest possible",
    "max": "Highest possible",
    "shares": "Shares",
    "mean": "Mean",
    "sd": "Standard deviation",
    "relations": "Relations",
}


class DescriptionFinding(NamedTuple):
    column: str
    key: DescribedKey
    """The entry of the column's `ignored` that undoes it."""
    text: str


def list_findings(rows: pd.DataFrame, user_card: TableCard, card: TableCard) -> list[DescriptionFinding]:
    """Return the findings that completed `user_card`, as it was before `assign_roles`, to `card`."""
    names = [name for name, column in card.columns.items() if column.description != humanize_name(name)]
    user_columns = {name: user_card.columns.get(name, ColumnCard()) for name in names}
    if not user_columns:
        return []
    # The user's bounds may be dates that only the column's role makes valid.
    columns = {
        name: column.updated(ignored=list(get_args(DescribedKey)), min=None, max=None)
        for name, column in user_columns.items()
    }
    baseline = TableCard.infer(rows, user_card.updated(columns=user_card.columns | columns))
    return [
        DescriptionFinding(name, key, text)
        for name in names
        if name in baseline.columns
        for key, text in _compare_column(name, baseline, card)
        if getattr(user_columns[name], key, None) in (None, {})
    ]


def _compare_column(name: str, baseline: TableCard, card: TableCard) -> Iterator[tuple[DescribedKey, str]]:
    old, new = baseline.columns[name], card.columns[name]
    role_phrases = {
        f"Type: {COLUMN_TYPES_BY_NAME[new.type or 'excluded'].display_name}": new.type != old.type,
        "Identifies the subject": card.subject == name != baseline.subject,
        "Orders a subject's rows": card.time == name != baseline.time,
    }
    if new.role and any(role_phrases.values()):
        yield "role", ". ".join(phrase for phrase, is_new in role_phrases.items() if is_new)
    for key, label in SETTING_LABELS.items():
        if key != "role" and (value := getattr(new, key, None)) not in (None, {}, [], getattr(old, key, None)):
            yield key, f"{label}: {_format_value(key, value)}"
    relations = [each for each in card.relations if each[0] == name and each not in baseline.relations]
    if relations:
        yield "relations", ". ".join(f"{_RELATION_PHRASES[direction]} {other}" for _, direction, other in relations)


def _format_value(key: DescribedKey, value: object) -> str:
    match value:
        case dict() if key == "shares":
            return format_list(f"{level} {100 * share:g}%" for level, share in value.items())
        case dict():
            return "; ".join(f"{code} = {label}" for code, label in value.items())
        case list():
            return (" < " if key == "order" else ", ").join(value)
    return value if isinstance(value, str) else f"{value:.15g}"
