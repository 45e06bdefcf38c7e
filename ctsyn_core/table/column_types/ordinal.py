"""Ordinal columns: ratings, sizes and numeric bands."""

from itertools import takewhile
from typing import Any, Self

from ctsyn_core.errors import CTSynError
from ctsyn_core.table.cells import ColumnCells, is_missing_marker
from ctsyn_core.table.column_card import ColumnCard
from ctsyn_core.table.column_types.categorical import (
    CategoricalColumn,
    get_natural_sort_key,
    join_truncated,
    normalize_level,
)
from ctsyn_core.table.column_types.ordinal_scales import infer_level_order


class OrdinalColumn(CategoricalColumn):
    """Levels are in ascending order, followed by the unranked ones, such as "n/a" and blank."""

    type_name = "ordinal"
    display_name = "Ordered category"
    card_keys = CategoricalColumn.card_keys | {"order"}
    is_ordinal = True

    @classmethod
    def detect(cls, cells: ColumnCells, card: ColumnCard) -> Self | None:
        return cls.fit(cells, card) if _find_order(cells, card) else None

    @classmethod
    def fit(cls, cells: ColumnCells, card: ColumnCard) -> Self:
        order = _find_order(cells, card) or sorted(cells.value_counts, key=get_natural_sort_key)
        # An exact match takes precedence over the first case-insensitive match.
        level_ranks = {normalize_level(level).casefold(): rank for rank, level in reversed(list(enumerate(order)))}
        level_ranks |= {normalize_level(level): rank for rank, level in enumerate(order)}
        keys = {text: normalize_level(text) for text in cells.unique_texts}
        ranks = {text: level_ranks.get(key, level_ranks.get(key.casefold(), len(order))) for text, key in keys.items()}
        unranked, rare_texts = {text for text in cells.value_counts if ranks[text] == len(order)}, set(cells.rare_texts)
        # An inferred order omits rare levels, so only a common one is an error.
        if errors := sorted(unranked if rare_texts >= cells.value_counts.keys() else unranked - rare_texts):
            raise CTSynError(f"The card's order leaves out {cells.describe_cell(errors[0])}. Add it to the order.")
        texts = sorted(ranks.keys() - unranked, key=lambda text: (ranks[text], text))
        return cls.from_ordered_texts(cells, texts).model_copy(update={"omitted_count": len(unranked)})

    @property
    def is_ordered(self) -> bool:
        return not any(map(is_missing_marker, self.filled_levels[-1:]))

    @property
    def summary(self) -> str:
        levels = self.filled_levels
        ranked_count = len(levels) - len(list(takewhile(is_missing_marker, reversed(levels))))
        ranking = join_truncated(levels[:ranked_count], max_count=7, separator=" < ")
        return f"{len(levels)} levels: {', '.join(filter(None, [ranking, *levels[ranked_count:]]))}"

    def get_card_settings(self) -> dict[str, Any]:
        return {"order": self.filled_levels}


def _find_order(cells: ColumnCells, card: ColumnCard) -> list[str] | None:
    if card.order:
        return card.order
    return list(cells.dtype.categories or ()) if cells.dtype.ordered else infer_level_order(cells.unique_texts)
