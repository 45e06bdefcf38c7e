"""Comparison of cards: what an edit changes, and which keys of an imported card are the user's own."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import pandas as pd

from ctsyn_core.descriptions.roles import assign_roles
from ctsyn_core.errors import CTSynError
from ctsyn_core.table.card import InferredSchema, TableCard, infer_schema
from ctsyn_core.table.column_card import CardModel, ColumnCard
from ctsyn_core.ui.uploaded_table import UploadedTable, describe_ambiguity


class CardChange(NamedTuple):
    column: str | None
    """None for a key of the table."""
    key: str
    old_value: Any
    new_value: Any


@dataclass(frozen=True)
class CardProposal:
    """A valid edit of the user's card, with its consequences."""

    user_card: TableCard
    table: UploadedTable
    changes: list[CardChange]
    """The differences between the completed cards."""
    overwrites_user_keys: bool
    exposed_columns: list[str]
    """Columns of personal details, identifiers or free text whose real values the edit lets into the output."""

    @classmethod
    def from_cards(cls, old_table: UploadedTable, old_card: TableCard, new_card: TableCard) -> Self:
        """Raise `CTSynError` if the rows contradict `new_card`."""
        # Without empty entries, reverting an edit restores a card equal to the run's.
        new_card = new_card.updated(columns={name: c for name, c in new_card.columns.items() if c != ColumnCard()})
        table = UploadedTable.from_rows(old_table.rows, new_card)
        for ambiguity in table.ambiguities:
            is_stated = getattr(new_card.columns.get(ambiguity.column), ambiguity.card_key, None) is not None
            if is_stated and ambiguity not in old_table.ambiguities:
                raise CTSynError(describe_ambiguity(ambiguity))
        changes = list_changes(old_table.card, table.card)
        user_keys = {change[:2] for change in list_changes(TableCard(), old_card)}
        overwrites_user_keys = any(change[:2] in user_keys for change in changes)
        return cls(new_card, table, changes, overwrites_user_keys, _find_exposed_columns(old_table, table))


def list_changes(old_card: TableCard, new_card: TableCard) -> list[CardChange]:
    changes = list(_compare_keys(None, old_card, new_card))
    for name in old_card.columns | new_card.columns:
        changes += _compare_keys(name, *(card.columns.get(name, ColumnCard()) for card in (old_card, new_card)))
    return changes


def _compare_keys(column: str | None, old: CardModel, new: CardModel) -> Iterator[CardChange]:
    for key, old_value in old:
        if key != "columns" and old_value != getattr(new, key):
            yield CardChange(column, key, old_value, getattr(new, key))


def _find_exposed_columns(old_table: UploadedTable, new_table: UploadedTable) -> list[str]:
    old_types = old_table.column_types
    names = [
        name
        for name, column_type in new_table.column_types.items()
        if column_type.stores_values and name in old_types and not old_types[name].stores_values
    ]
    # The previous type may have been set by the user too, as when a column of names was first left out.
    roles = {name: ColumnCard(role=column.role) for name, column in old_table.card.columns.items() if column.role}
    inferred_types = infer_schema(new_table.real_rows, TableCard(columns=roles)).column_types if names else {}
    return [name for name in names if inferred_types.get(name, old_types[name]).is_sensitive]


def remove_inferred_keys(rows: pd.DataFrame, card: TableCard) -> TableCard:
    """Return `card` without the keys that inference would restore, so that they follow later edits."""
    expected = infer_schema(rows, assign_roles(rows, card))
    for key, field in reversed(TableCard.model_fields.items()):
        if field.default is None and getattr(card, key) is not None:
            candidate = card.updated(**{key: None})
            card = candidate if _find_differences(rows, candidate, expected) == set() else card
    # A description's bounds are inferred only as a pair. Other keys follow from `type`, and that from `role`.
    for keys in [
        ("min", "max"),
        *((key,) for key in sorted(ColumnCard.model_fields, key=lambda key: (key == "role", key == "type"))),
    ]:
        unset_keys = dict.fromkeys(keys)
        names = {name for name, column in card.columns.items() if column.updated(**unset_keys) != column}
        while names:
            columns = {name: card.columns[name].updated(**unset_keys) for name in names}
            candidate = card.updated(columns=card.columns | columns)
            if (differences := _find_differences(rows, candidate, expected)) == set():
                card = candidate
            names = names - differences if differences and names & differences else set()
    return card.updated(columns={name: column for name, column in card.columns.items() if column != ColumnCard()})


def _find_differences(rows: pd.DataFrame, card: TableCard, expected: InferredSchema) -> set[str | None] | None:
    """Return the columns (None for the table) that `card` infers differently from `expected`, or None if invalid."""
    try:
        actual = infer_schema(rows, assign_roles(rows, card))
    except CTSynError:
        return None
    retyped = {name for name, fitted in expected.column_types.items() if fitted != actual.column_types.get(name)}
    # A role matters only through the type, subject and time that follow from it, which are compared themselves.
    return {change.column for change in list_changes(expected.card, actual.card) if change.key != "role"} | retyped
