"""Constant and empty columns, which have no features."""

from typing import Self

from ctsyn_core.errors import CTSynError
from ctsyn_core.serialization.keys import stored_as
from ctsyn_core.table.cells import ColumnCells, normalize_cell
from ctsyn_core.table.column_card import ColumnCard
from ctsyn_core.table.column_types.base import BoolMask, ColumnType, DecodeContext
from ctsyn_core.table.features import FloatArray


class ConstantColumn(ColumnType):
    type_name = "constant"
    display_name = "Constant"
    stores_values = True

    value: str = stored_as("cell", "")

    @classmethod
    def detect(cls, cells: ColumnCells, card: ColumnCard) -> Self | None:
        if len(cells.unique_texts) + cells.has_blanks > 1:
            return None
        return cls(value=cells.raw_text_by_text[cells.unique_texts[0]] if cells.unique_texts else "")

    @classmethod
    def fit(cls, cells: ColumnCells, card: ColumnCard) -> Self:
        if fitted := cls.detect(cells, card):
            return fitted
        raise CTSynError(
            "The card says that this column is constant, but not every row has "
            f"{cells.describe_cell(cells.unique_texts[-1])}. Choose another type for the column."
        )

    @property
    def summary(self) -> str:
        return f"Always {normalize_cell(self.value)}" if self.value else "Always empty"

    def decode(self, values: FloatArray, context: DecodeContext) -> list[str]:
        return [self.value] * len(values)

    def find_invalid_cells(self, cells: ColumnCells) -> BoolMask:
        expected = normalize_cell(self.value)
        return cells.expand_to_rows([text != expected for text in cells.unique_texts], bool(self.value))
