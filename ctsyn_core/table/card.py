"""The table card: user-specified metadata of a table. Every key is optional, and unset keys are inferred."""
# ruff: noqa: RUF012  (pydantic copies mutable defaults)

import json
import os
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import AfterValidator, PositiveInt, field_validator

from ctsyn_core.errors import CTSynError
from ctsyn_core.serialization.atomic_write import atomic_write
from ctsyn_core.table.cells import ColumnCells, extract_cells, is_missing_marker
from ctsyn_core.table.column_card import CardModel, CardRelation, ColumnCard
from ctsyn_core.table.column_types import COLUMN_TYPES_BY_NAME
from ctsyn_core.table.column_types.base import ColumnType, ParseAmbiguity, PredictionTask
from ctsyn_core.table.fields import add_field_cells
from ctsyn_core.table.inference.column_types import infer_columns
from ctsyn_core.table.inference.contradictions import find_format_contradictions
from ctsyn_core.table.inference.described_facts import find_described_relations
from ctsyn_core.table.inference.history import infer_constant_columns, validate_time_column
from ctsyn_core.table.inference.roles import select_subject, select_time_column
from ctsyn_core.table.inference.subject import infer_subject_from_fields, select_subject_candidates
from ctsyn_core.table.inference.target import infer_target
from ctsyn_core.table.people import DEFAULT_MIN_PEOPLE, People, factorize_rows

CARD_FORMAT_VERSION = 2
ESTIMATE_SOURCE = "A differentially private estimate"


def _validate_type_name(card: ColumnCard) -> ColumnCard:
    if card.type is not None and card.type not in COLUMN_TYPES_BY_NAME:
        raise ValueError(f'type "{card.type}" is not one of {", ".join(sorted(COLUMN_TYPES_BY_NAME))}')
    return card


class TableCard(CardModel):
    """The settings of a table and its columns. `docs/card.md` describes each key."""

    version: int = CARD_FORMAT_VERSION
    description: str = ""
    target: str | None = None
    """None means inferred; "" means that the table has no target."""
    task: PredictionTask | None = None
    subject: str | list[str] | None = None
    """The column, or the columns together, that identify a person. None means inferred; "" means independent rows."""
    time: str | None = None
    """The column that orders a subject's rows. None means inferred; "" means that they have no order."""
    constants: list[str] | None = None
    """The columns besides `subject` that have one value for each subject. None means inferred."""
    min_people: PositiveInt = DEFAULT_MIN_PEOPLE
    source: dict[str, Any] | str | None = None
    columns: dict[str, Annotated[ColumnCard, AfterValidator(_validate_type_name)]] = {}
    relations: list[CardRelation] = []
    rules: list[str] = []
    """User-defined bounds and comparisons."""
    rules_off: list[str] = []
    """The `Rule.id`, or the text, of each disabled rule."""

    @field_validator("version")
    @classmethod
    def _validate_version(cls, version: int) -> int:
        if version > CARD_FORMAT_VERSION:
            raise ValueError(f"format {version} comes from a newer CTSyn. Upgrade CTSyn to read it")
        return CARD_FORMAT_VERSION  # Later versions only add keys.

    @property
    def describes_estimate(self) -> bool:
        """Whether the rows were drawn from a noisy estimate, so that their violations of a rule are no evidence."""
        return self.source == ESTIMATE_SOURCE

    @property
    def subject_columns(self) -> list[str]:
        return [self.subject] if isinstance(self.subject, str) and self.subject else list(self.subject or ())

    @property
    def subject_level_columns(self) -> list[str]:
        """The columns that describe a subject instead of a row. Empty if the rows are independent."""
        return [*self.subject_columns, *(self.constants or ())] if self.subject else []

    def find_people(self, rows: pd.DataFrame) -> People:
        """Return the people of `rows`. Without a subject, or with a blank identifier, a row is its own person."""
        if not self.subject:
            return People.from_row_count(len(rows), self.min_people)
        keys = list(extract_cells(rows, self.subject_columns).values())
        is_anonymous = np.all(
            [key.expand_to_rows(list(map(is_missing_marker, key.unique_texts)), True) for key in keys], 0
        )
        anonymous_indices = np.where(is_anonymous, np.arange(len(rows)), -1)
        return People(factorize_rows([anonymous_indices, *(key.codes for key in keys)]), self.min_people)

    @classmethod
    def infer(cls, rows: pd.DataFrame, card: TableCard | None = None) -> TableCard:
        """Return `card` with its unset keys inferred from `rows`. Only `assign_roles` infers a column's `role`."""
        return infer_schema(rows, card).card

    @classmethod
    def load(cls, source: str | os.PathLike[str] | bytes) -> Self:
        """Read a card from the path or the bytes of a JSON file."""
        try:
            fields = json.loads(source if isinstance(source, bytes) else Path(source).read_bytes())
            json.dumps(fields, ensure_ascii=False).encode()  # Reject lone surrogates, which could not be saved.
        except OSError as error:
            raise CTSynError(f"Could not read the card {source!s}: {error.strerror}.") from error
        except (ValueError, RecursionError) as error:
            raise CTSynError(f"The card is not valid JSON: {error}.") from error
        if not isinstance(fields, dict):
            raise CTSynError('A card must be a JSON object, such as {"description": "One row per patient"}.')
        return cls(**fields)

    def to_json(self) -> str:
        """Serialize to indented JSON, omitting keys that have their default value."""
        fields = {"version": self.version} | self.model_dump(mode="json", exclude_defaults=True)
        return json.dumps(fields, indent=2, ensure_ascii=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        with atomic_write(path) as file:
            file.write(f"{self.to_json()}\n".encode())

    def with_column(self, name: str, **changes: Any) -> Self:
        """Return a copy with `changes` applied to the card of column `name`."""
        column_card = self.columns.get(name, ColumnCard()).updated(**changes)
        return self.updated(columns=self.columns | {name: column_card})


@dataclass(frozen=True)
class InferredSchema:
    card: TableCard
    cells: dict[str, ColumnCells]
    column_types: dict[str, ColumnType]
    ambiguities: list[ParseAmbiguity]
    """Unresolved ambiguities. The user must resolve them before a model can be fitted."""
    people: People


def infer_schema(rows: pd.DataFrame, card: TableCard | None = None) -> InferredSchema:
    """Fit a type to each column of `rows`, and fill the unset keys of `card`."""
    card = card or TableCard()
    cells = extract_cells(rows)
    _validate_column_names(card, list(cells))
    plain_cards = {name: column.model_copy(update={"role": None}) for name, column in card.columns.items()}
    column_cards, column_types, ambiguities = infer_columns(cells, plain_cards, target=card.target)
    if card.subject is None:
        subject = select_subject(select_subject_candidates(cells, column_types), card.columns, column_types)
        card = card.model_copy(update={"subject": subject or infer_subject_from_fields(cells, column_types)})
    people = card.find_people(rows)
    if card.subject or people.min_people != DEFAULT_MIN_PEOPLE or plain_cards != card.columns:
        cells = {name: replace(column, people=people) for name, column in cells.items()}
        column_cards, column_types, ambiguities = infer_columns(cells, card.columns, card.subject_columns, card.target)
    for key, name in {"target": card.target, "time": card.time}.items():
        if name and name not in column_types:
            raise CTSynError(f'The card\'s {key}, "{name}", is not a field of this table. Choose another, or none.')
    ambiguities += find_format_contradictions(cells, card.columns)
    target = infer_target(cells, column_types) if card.target is None else card.target
    task = (card.task or column_types[target].task) if target else None
    relations = _complete_relations(card.relations, column_cards)
    card = card.model_copy(update={"columns": column_cards, "target": target, "task": task, "relations": relations})
    cells = add_field_cells(cells, column_types)
    if card.subject:
        card = _infer_history_keys(card, cells, column_types)
    return InferredSchema(card, cells, column_types, ambiguities, people)


def _complete_relations(stated: list[CardRelation], column_cards: dict[str, ColumnCard]) -> list[CardRelation]:
    """Add the described relation of each pair of columns that has no `stated` one."""
    described = {frozenset(relation[::2]): relation for relation in find_described_relations(column_cards)}
    stated_pairs = {frozenset(relation[::2]) for relation in stated}
    return [*stated, *(relation for pair, relation in described.items() if pair not in stated_pairs)]


def _infer_history_keys(
    card: TableCard, cells: dict[str, ColumnCells], column_types: dict[str, ColumnType]
) -> TableCard:
    if card.constants is None:
        constants = infer_constant_columns(cells, [*card.subject_columns, card.time or ""])
    else:
        constants = [name for name in card.constants if name in cells]
    card = card.model_copy(update={"constants": constants})
    if card.time is None:
        varying = {name: column for name, column in cells.items() if name not in card.subject_level_columns}
        card = card.model_copy(update={"time": select_time_column(varying, card.columns, column_types)})
    elif card.time:
        validate_time_column(card.time, column_types[card.time], card.subject_level_columns)
    return card


def _validate_column_names(card: TableCard, column_names: list[str]) -> None:
    field_prefixes = tuple(f"{name}[" for name in column_names)
    related_names = [name for first, _, second in card.relations for name in (first, second)]
    for name in [
        *card.columns,
        *related_names,
        *card.subject_columns,
        *(card.constants or ()),
        *filter(None, [card.target, card.time]),
    ]:
        # Fields depend on the rows and on the settings of their column, so the card may name one that is absent.
        is_field = name not in card.subject_columns and name.startswith(field_prefixes)
        if name not in column_names and not is_field:
            matches = get_close_matches(name, column_names, n=1)
            hint = f'Did you mean "{matches[0]}"?' if matches else "Remove it from the card, or use this table's card."
            raise CTSynError(f'The card names a column "{name}", which the table does not have. {hint}')
