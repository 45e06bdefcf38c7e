"""Factories for the edits of the Describe page. An edit is a pure function from one card to the next."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ctsyn_core.errors import CTSynError
from ctsyn_core.table.card import TableCard
from ctsyn_core.table.card_checks import TYPE_SPECIFIC_KEYS
from ctsyn_core.table.column_card import ColumnCard, DescribedKey
from ctsyn_core.table.column_types import COLUMN_TYPES_BY_NAME
from ctsyn_core.table.dictionary import apply_dictionary
from ctsyn_core.table.files import FileFormat
from ctsyn_core.table.rules.base import Rule
from ctsyn_core.table.scales.search import LevelScale
from ctsyn_core.ui.uploaded_table import UploadedTable

type CardEdit = Callable[[TableCard], TableCard]


def set_table_keys(**values: Any) -> CardEdit:
    return lambda card: card.updated(**values)


def set_subject(columns: list[str]) -> CardEdit:
    """The time column and the constant columns are inferred again for the new subject."""
    return set_table_keys(subject=columns if len(columns) > 1 else "".join(columns), time=None, constants=None)


def set_column_keys(values_by_column: Mapping[str, Mapping[str, Any]]) -> CardEdit:
    """An empty string unsets its key, which is then inferred. A new type unsets the keys that it does not read."""

    def edit(card: TableCard) -> TableCard:
        for column, values in values_by_column.items():
            changes = {key: None if value == "" else value for key, value in values.items()}
            if column_class := COLUMN_TYPES_BY_NAME.get(values.get("type", "")):
                changes = dict.fromkeys(TYPE_SPECIFIC_KEYS - column_class.card_keys) | changes
            card = card.with_column(column, **changes)
        return card

    return edit


def set_labels(column: str, labels: Mapping[str, str | None], inferred_labels: Mapping[str, str]) -> CardEdit:
    """Merge `labels` over the card's and `inferred_labels`. An empty label removes its entry."""

    def edit(card: TableCard) -> TableCard:
        merged = {**inferred_labels, **card.columns.get(column, ColumnCard()).labels, **labels}
        return card.with_column(column, labels={level: label for level, label in merged.items() if label})

    return edit


def set_shares(column: str, text: str) -> CardEdit:
    """Each line of `text` is a level and its percentage, such as "yes: 25%"."""

    def edit(card: TableCard) -> TableCard:
        shares = {}
        for line in filter(None, map(str.strip, text.splitlines())):
            if not (match := re.fullmatch(r"(.*?)\s*[:=]\s*(\d+(?:[.,]\d+)?)\s*%", line)):
                raise CTSynError(f'Cannot read the share "{line}". Write a value and its percentage, as in "yes: 25%".')
            shares[match[1]] = round(float(match[2].replace(",", ".")) / 100, 9)
        return card.with_column(column, shares=shares or None)

    return edit


def set_key_ignored(column: str, key: DescribedKey, is_ignored: bool) -> CardEdit:
    """Stop or resume taking `key` from the description of `column`."""

    def edit(card: TableCard) -> TableCard:
        others = [other for other in card.columns.get(column, ColumnCard()).ignored if other != key]
        return card.with_column(column, ignored=[*others, key] if is_ignored else others)

    return edit


def add_user_rule(text: str) -> CardEdit:
    return lambda card: card.updated(rules=list(dict.fromkeys([*card.rules, text])))


def remove_user_rule(text: str) -> CardEdit:
    return lambda card: card.updated(rules=[other for other in card.rules if other != text])


def set_rule_enabled(rule: Rule | LevelScale, is_enabled: bool) -> CardEdit:
    def edit(card: TableCard) -> TableCard:
        other_entries = [entry for entry in card.rules_off if not rule.matches(entry)]
        return card.updated(rules_off=other_entries if is_enabled else [*other_entries, rule.id])

    return edit


def set_relation(first_column: str, direction: str | None, second_column: str) -> CardEdit:
    """Replace the relation of an unordered pair of columns, or remove it if `direction` is None."""

    def edit(card: TableCard) -> TableCard:
        others = [relation for relation in card.relations if set(relation[::2]) != {first_column, second_column}]
        if direction is None and others == card.relations:  # It comes from a description.
            return set_key_ignored(first_column, "relations", True)(card)
        return card.updated(relations=[*others, (first_column, direction, second_column)] if direction else others)

    return edit


def import_dictionary(sources: Sequence[str | bytes], table: UploadedTable) -> tuple[CardEdit, list[str]]:
    """Return the edit that applies data dictionaries in order, and their names that match no column of `table`."""
    empty_columns, encoding = dict.fromkeys(table.column_types, ColumnCard()), FileFormat.of(table.rows).encoding

    def apply_sources(card: TableCard) -> tuple[TableCard, list[str]]:
        return apply_dictionary(sources, card.updated(columns=empty_columns | card.columns), encoding=encoding)

    return (lambda card: apply_sources(card)[0]), apply_sources(TableCard())[1]
