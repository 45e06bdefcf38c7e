"""Excluded columns, which keep their position and are blank in the output."""

from typing import Self

from ctsyn_core.serialization.keys import stored_as
from ctsyn_core.table.cells import ColumnCells
from ctsyn_core.table.column_card import ColumnCard
from ctsyn_core.table.column_types.base import ColumnType


class ExcludedColumn(ColumnType):
    type_name = "excluded"
    display_name = "Left out"

    is_sparse: bool = stored_as("sparse", False)

    @classmethod
    def detect(cls, cells: ColumnCells, card: ColumnCard) -> Self | None:
        return fitted if (fitted := cls.fit(cells, card)).is_sparse else None

    @classmethod
    def fit(cls, cells: ColumnCells, card: ColumnCard) -> Self:
        # A short flag that several people have, such as "x", is a rare class and identifies no one.
        is_flag = len(cells.unique_texts) == 1 and not cells.rare_texts and len(cells.unique_texts[0]) <= 12
        holder_count, min_count = cells.people.count_in_rows(cells.codes >= 0), cells.people.min_people + 2
        is_sparse = 0 < holder_count < min(min_count, cells.people.count)
        return cls(is_sparse=is_sparse and not is_flag)  # A model of so few people would only reproduce them.

    @property
    def summary(self) -> str:
        return "Almost empty" if self.is_sparse else "Left out"

    @property
    def note(self) -> str:
        reason = "Too few cells are filled to learn from without copying them" if self.is_sparse else "Left out"
        return f"{reason}: blank in new rows."
