"""Card settings that the source file states or implies, and the card settings that output files carry."""

import re
from collections.abc import Callable, Mapping

from ctsyn_core.table.cells import ColumnCells
from ctsyn_core.table.column_card import ColumnCard
from ctsyn_core.table.column_types.base import ColumnType
from ctsyn_core.table.files.source_file import ColumnMetadata, get_source_file
from ctsyn_core.table.header_keywords import humanize_name, make_word_set

_MAX_PUBLIC_LEVELS = 20
"""A longer list of labels may name individuals, as after Stata's `encode name`."""
_NULL_TOKENS = ("NA", "NaN", "nan", "NULL", "<NA>", "\\N")
"""How R, pandas and databases export a missing value."""
_REGION_CODES = make_word_set("emea apac latam eu sa us")


def apply_file_metadata(card: ColumnCard, cells: ColumnCells, is_private: Callable[[], bool]) -> ColumnCard:
    """Fill the unset keys of `card` from the source file. No level is named if the column `is_private`."""
    source = get_source_file(cells.series)
    metadata = source.column_metadata.get(cells.name, {}) if source else {}
    changes = {key: value for key, value in metadata.items() if getattr(card, key) in (None, {})}
    for key in changes.keys() & {"labels", "order"}:
        levels, common_texts = changes.pop(key), set(cells.unique_texts).difference(cells.rare_texts)
        if is_private():
            continue
        if len(levels) > _MAX_PUBLIC_LEVELS or cells.unique_ratio > 0.9:
            if key == "labels" and common_texts and card.type is None and levels.keys() >= cells.value_counts.keys():
                changes["type"] = "categorical"  # The remaining labels may be too few to show that these are codes.
            public_levels = [level for level in levels if level in common_texts]
            levels = public_levels if key == "order" else {code: levels[code] for code in public_levels}
        changes[key] = levels or None
    return card.updated(**changes) if changes else card


def infer_null_tokens(
    cells: Mapping[str, ColumnCells], cards: Mapping[str, ColumnCard], column_types: Mapping[str, ColumnType]
) -> dict[str, ColumnCard]:
    """Return the cards of the columns in which a token such as R's NA is a missing value, with `missing` set."""
    tokens_by_name = {
        name: [token for token in _NULL_TOKENS if token in cells[name].unique_texts]
        for name, column_type in column_types.items()
        if column_type.is_learned
    }
    quantity_tokens = {token for name, tokens in tokens_by_name.items() if column_types[name].scale for token in tokens}
    new_cards = {}
    for name, tokens in tokens_by_name.items():
        if tokens and not column_types[name].scale:
            tokens = [token for token in tokens if not _is_level(token, cells[name], token in quantity_tokens)]
        if tokens and cards[name].missing is None:
            detected_codes = column_types[name].get_card_settings().get("missing", [])
            new_cards[name] = cards[name].updated(missing=[*detected_codes, *tokens])
    return new_cards


def _is_level(token: str, cells: ColumnCells, is_null_elsewhere: bool) -> bool:
    """Return whether `token` is a value: beside true blanks, or as NA (North America, Namibia) among other codes."""
    others = [text for text in cells.unique_texts if text != token]
    are_codes = token == "NA" and all(re.fullmatch("[A-Z]{2,5}", text) for text in others)
    are_regions = token == "NA" and not _REGION_CODES.isdisjoint(map(str.lower, others))
    return cells.has_blanks or are_regions or (are_codes and not is_null_elsewhere)


def extract_output_metadata(cards: Mapping[str, ColumnCard]) -> ColumnMetadata:
    """Return the descriptions, value labels and level orders of `cards`, for the file types that can store them."""
    metadata = {}
    for name, card in cards.items():
        description = card.description if card.description != humanize_name(name) else None
        keys = {"description": description, "labels": card.labels, "order": card.order}
        if values := {key: value for key, value in keys.items() if value}:
            metadata[name] = values
    return metadata
