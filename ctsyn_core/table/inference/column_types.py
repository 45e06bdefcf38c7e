"""Inference of each column's type and card from its cells and the other columns."""

from collections.abc import Sequence
from functools import partial

from ctsyn_core.table.cells import ColumnCells
from ctsyn_core.table.column_card import ColumnCard
from ctsyn_core.table.column_types import COLUMN_TYPES, COLUMN_TYPES_BY_NAME
from ctsyn_core.table.column_types.base import ColumnType, ParseAmbiguity
from ctsyn_core.table.column_types.categorical import CategoricalColumn
from ctsyn_core.table.column_types.constant import ConstantColumn
from ctsyn_core.table.column_types.ordinal import OrdinalColumn
from ctsyn_core.table.column_types.text import find_remarks
from ctsyn_core.table.header_keywords import humanize_name
from ctsyn_core.table.inference.described_facts import apply_described_marginal
from ctsyn_core.table.inference.descriptions import apply_described_bounds, apply_described_levels
from ctsyn_core.table.inference.file_metadata import apply_file_metadata, infer_null_tokens
from ctsyn_core.table.inference.identities import find_subject_code, retype_identifying_columns
from ctsyn_core.table.inference.rare_levels import pool_rare_levels
from ctsyn_core.table.inference.roles import fit_identity_role, fit_number_role
from ctsyn_core.table.inference.stated_levels import add_stated_levels
from ctsyn_core.table.inference.structure import infer_structure
from ctsyn_core.table.inference.target import infer_target


def infer_columns(
    cells: dict[str, ColumnCells],
    user_cards: dict[str, ColumnCard],
    subject_columns: Sequence[str] = (),
    target: str | None = None,
) -> tuple[dict[str, ColumnCard], dict[str, ColumnType], list[ParseAmbiguity]]:
    """Return the completed card and the fitted type of each column and field, and the unresolved ambiguities."""
    cards = {name: user_cards.get(name) or ColumnCard() for name in cells}

    def is_private(name: str) -> bool:
        column_type = _fit_column_type(cells[name], cards[name])
        return name in subject_columns or not (column_type.is_learned or column_type.stores_values)

    cards = {name: apply_file_metadata(card, cells[name], partial(is_private, name)) for name, card in cards.items()}
    described_names = [
        name for name, card in cards.items() if card.labels or card.description not in (None, humanize_name(name))
    ]
    cards |= {name: apply_described_levels(cards[name], cells[name]) for name in described_names}
    table_cells = cells
    columns = {name: (cells[name], cards[name], _fit_column_type(cells[name], cards[name])) for name in cells}
    columns = infer_structure(columns, user_cards, [*subject_columns, target or ""], _fit_column_type)
    cells = {name: column for name, (column, _, _) in columns.items()}
    cards = {name: card for name, (_, card, _) in columns.items()}
    column_types = {name: column_type for name, (_, _, column_type) in columns.items()}

    def refit_column(name: str, card: ColumnCard) -> None:
        cards[name], column_types[name] = card, _fit_column_type(cells[name], card)

    unresolved = []
    format_hints = [fitted.get_format_hints() for fitted in column_types.values() if not fitted.ambiguity]
    for ambiguity in [fitted.ambiguity for fitted in column_types.values() if fitted.ambiguity]:
        hinted_values = {hints[ambiguity.card_key] for hints in format_hints if ambiguity.card_key in hints}
        value = hinted_values.pop() if len(hinted_values) == 1 else ambiguity.default
        if value is None:
            unresolved.append(ambiguity)
        else:
            refit_column(ambiguity.column, cards[ambiguity.column].updated(**{ambiguity.card_key: value}))

    for name in described_names:
        if (bounded_card := apply_described_bounds(cards[name], cells[name], column_types[name])) is not cards[name]:
            refit_column(name, bounded_card)
    subject_code = find_subject_code(cells, subject_columns)
    if subject_code and column_types[subject_code].is_learned and column_types[subject_code].scale in ("", "number"):
        retained_keys = cards[subject_code].model_dump(include={"description", "ignored", "role"})
        cards[subject_code] = ColumnCard(**retained_keys)  # Whatever type the card gives.
    untyped_names = [name for name in cells if cards[name].type is None]
    column_types |= retype_identifying_columns(untyped_names, cells, column_types, subject_code)
    column_types |= {name: fit_number_role(cells[name], cards[name], column_types[name]) for name in untyped_names}
    cards |= {name: apply_described_marginal(cards[name], cells[name], column_types[name]) for name in described_names}
    target = infer_target(table_cells, column_types) if target is None else target
    cards |= infer_null_tokens(cells, cards, column_types)
    column_types |= pool_rare_levels(cells, cards, column_types, target)
    column_types = {name: add_stated_levels(name, cards[name], fitted) for name, fitted in column_types.items()}
    column_types = {name: fitted.link_columns(name, cells, column_types) for name, fitted in column_types.items()}
    return {name: _complete_card(name, cards[name], column_types[name]) for name in cells}, column_types, unresolved


def _fit_column_type(cells: ColumnCells, card: ColumnCard) -> ColumnType:
    """Fit a type. A few remarks among labels neither change it nor become levels."""
    is_mostly_labels = cells.find_rows(set(cells.rare_texts)).sum() <= 0.5 * cells.filled_count
    remarks = find_remarks(cells).difference(card.named_levels) if is_mostly_labels else set()
    has_few_remarks = remarks and cells.find_rows(remarks).sum() <= max(0.1 * cells.filled_count, 2)
    if has_few_remarks and (fitted := _select_column_type(cells.drop_texts(remarks), card)).stores_values:
        return fitted
    return _select_column_type(cells, card)


def _select_column_type(cells: ColumnCells, card: ColumnCard) -> ColumnType:
    if card.type is None and (card.levels or card.shares) and cells.value_counts:
        return OrdinalColumn.detect(cells, card) or CategoricalColumn.fit(cells, card)
    if card.type is None or COLUMN_TYPES_BY_NAME[card.type].is_structural:
        detected = next(fitted for column_class in COLUMN_TYPES if (fitted := column_class.detect(cells, card)))
        return detected if card.type else fit_identity_role(cells, card, detected)
    column_class = COLUMN_TYPES_BY_NAME[card.type]
    # A card may describe a larger table, of which these rows hold only one value or only missing markers.
    may_be_constant = (column_class.task and not card.shares) or not cells.value_counts
    if may_be_constant and (constant := ConstantColumn.detect(cells, card)):
        return constant
    if column_class.requires_values and not cells.value_counts:
        return CategoricalColumn.fit(cells, card)
    return column_class.fit(cells, card)


def _complete_card(name: str, card: ColumnCard, column_type: ColumnType) -> ColumnCard:
    settings = {} if column_type.ambiguity else column_type.get_card_settings()
    inferred = {"description": humanize_name(name), "type": column_type.type_name} | settings
    return card.model_copy(update={key: value for key, value in inferred.items() if getattr(card, key) is None})
