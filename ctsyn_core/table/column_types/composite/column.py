"""The column type whose cells are joined from fields or from other columns. It has no feature of its own."""

from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import Field

from ctsyn_core.errors import CTSynError
from ctsyn_core.formatting import format_list
from ctsyn_core.serialization.keys import stored_as
from ctsyn_core.table.cells import ColumnCells, is_missing_marker
from ctsyn_core.table.column_card import ColumnCard
from ctsyn_core.table.column_types.base import BoolMask, ColumnType, DecodeContext
from ctsyn_core.table.column_types.composite.concatenation import ConcatenationLayout
from ctsyn_core.table.column_types.composite.json_layout import JsonLayout
from ctsyn_core.table.column_types.composite.layout import DEFAULT_FORMAT, FORMAT_LABEL
from ctsyn_core.table.column_types.composite.options import OptionsLayout
from ctsyn_core.table.column_types.composite.template import TemplateLayout

type StoredLayout = Annotated[
    TemplateLayout | OptionsLayout | JsonLayout | ConcatenationLayout, Field(discriminator="layout")
]


class CompositeColumn(ColumnType):
    type_name = "composite"
    display_name = "Made of fields"
    is_structural = True

    layout: StoredLayout = stored_as("layout")
    statuses: tuple[str, ...] = stored_as("statuses", ())
    """The blank and the missing markers, which are further values of the format field."""

    @classmethod
    def from_layout(cls, cells: ColumnCells, layout: StoredLayout) -> Self:
        markers = cells.missing_markers.difference(cells.rare_texts)
        return cls(layout=layout, statuses=(*[""] * cells.has_blanks, *sorted(markers)))

    @property
    def summary(self) -> str:
        return str(self.layout)

    @property
    def note(self) -> str:
        if self.layout.source_columns:
            return f"New rows build it from their {format_list(self.layout.source_columns)}."
        return "Split into fields, which are treated like columns and joined again."

    @cached_property
    def field_labels(self) -> tuple[str, ...]:
        return self.layout.labels + (FORMAT_LABEL,) * (len(self.statuses) + len(self.layout.formats) > 1)

    @property
    def invalid_record(self) -> dict[str, list[str]]:
        return self.layout.invalid_record

    def get_field_card(self, label: str) -> ColumnCard:
        return super().get_field_card(label) if label == FORMAT_LABEL else self.layout.field_card

    def get_field_requirements(self, label: str) -> dict[str, list[str]]:
        formats = [name for name, labels in self.layout.formats.items() if label in labels]
        return {FORMAT_LABEL: formats} if formats and FORMAT_LABEL in self.field_labels else {}

    def get_linked_columns(self, column: str) -> list[str]:
        return [*super().get_linked_columns(column), *self.layout.source_columns]

    def split_cell(self, text: str) -> dict[str, str]:
        if text in self.statuses:
            return {FORMAT_LABEL: text}
        record = None if not text or is_missing_marker(text) else self.layout.split_text(text)
        return {} if record is None else {FORMAT_LABEL: DEFAULT_FORMAT} | record

    def apply_links(self, context: DecodeContext) -> list[str]:
        names = self.get_field_names(context.column) | {name: name for name in self.layout.source_columns}
        rows = zip(*(context.texts_by_column[name] for name in names.values()), strict=True)
        records = (dict(zip(names, row, strict=True)) for row in rows)
        return [
            record[FORMAT_LABEL] if record.get(FORMAT_LABEL) in self.statuses else self.layout.join_fields(record)
            for record in records
        ]

    def encode_value(self, cell: Any, column: str) -> tuple[int, float]:
        raise CTSynError(
            f'The column "{column}" is built from {", ".join(self.get_linked_columns(column))}, so it cannot be '
            'used here. Use one of those, or set "structure" to false for the column.'
        )

    def find_invalid_cells(self, cells: ColumnCells) -> BoolMask:
        is_invalid = [not self.split_cell(text) for text in cells.unique_texts]
        return cells.expand_to_rows(is_invalid, cells.has_blanks and "" not in self.statuses)
