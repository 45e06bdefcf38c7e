"""The interface of layouts."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar

from ctsyn_core.serialization.keys import StoredModel
from ctsyn_core.table.column_card import ColumnCard

FORMAT_LABEL = "_format"
"""The field that selects a cell's template, or its status, such as a blank."""
DEFAULT_FORMAT = "filled"
MIN_COVERAGE = 0.8
"""The fraction of a column's values that a layout must describe."""


class Layout(StoredModel):
    """Splits a cell into fields, keyed by label, and joins them again. It stores only text that people share."""

    field_card: ClassVar[ColumnCard] = ColumnCard()  # The default card of each field.

    @property
    def labels(self) -> tuple[str, ...]:
        return ()

    @property
    def source_columns(self) -> tuple[str, ...]:
        """The other columns whose texts `join_fields` reads."""
        return ()

    @property
    def formats(self) -> dict[str, tuple[str, ...]]:
        """Maps each value of the format field to the labels of the fields that such a cell has."""
        return {DEFAULT_FORMAT: self.labels}

    @property
    def invalid_record(self) -> dict[str, list[str]]:
        """A combination of field values that no cell has; empty if there is none."""
        return {}

    @abstractmethod
    def split_text(self, text: str) -> dict[str, str] | None:
        """Return the fields of `text`, or None if it does not have this layout."""

    @abstractmethod
    def join_fields(self, record: Mapping[str, str]) -> str:
        """Return the cell of `record`, which maps labels and `source_columns` to texts."""
