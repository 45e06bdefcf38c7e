"""The levels to which a card gives a share although no row has them."""

from ctsyn_core.errors import CTSynError
from ctsyn_core.table.column_card import ColumnCard
from ctsyn_core.table.column_types.base import ColumnType
from ctsyn_core.table.column_types.categorical import CategoricalColumn, join_truncated, normalize_level

_MIN_COMPLETE_SHARE = 0.9
"""Shares of all levels are rescaled if their sum is at least this, since the rows may lack a rare level."""


def add_stated_levels(name: str, card: ColumnCard, column_type: ColumnType) -> ColumnType:
    """Return `column_type` with every level that has a positive share in `card`."""
    if not card.shares or not isinstance(column_type, CategoricalColumn):
        return column_type
    shares = {normalize_level(level): share for level, share in card.shares.items()}
    present = list(map(normalize_level, column_type.filled_levels))
    absent = [level for level, share in shares.items() if share and level and level not in present]
    listed = set(map(normalize_level, [*(card.levels or ()), *(card.order or ()), *card.labels]))
    synonyms = {text.casefold() for text in [*present, *card.labels.values()]}
    replaces_all = sum(shares[level] for level in absent) >= _MIN_COMPLETE_SHARE
    for level in absent:
        if level not in listed and (replaces_all or {level.casefold(), level[0].casefold()} & synonyms):
            raise CTSynError(
                f'The card has a share for "{level}", but the values of "{name}" are {join_truncated(present, 12)}. '
                'Write the value as the cells do, or add it to the column\'s "levels".'
            )
    if shares.keys() >= set(present) and (total := sum(shares.values())) < _MIN_COMPLETE_SHARE:
        raise CTSynError(f'The shares of all values of "{name}" add up to {total:g}. Make them add up to 1.')
    levels = [*filter(None, column_type.levels), *absent]
    if absent and column_type.is_ordinal:
        ranks = {normalize_level(level): rank for rank, level in enumerate(card.order or card.levels or ())}
        levels.sort(key=lambda level: ranks.get(normalize_level(level), len(ranks)))
    return column_type.model_copy(update={"levels": (*levels, *[""] * ("" in column_type.levels))})
