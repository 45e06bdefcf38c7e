"""Conversion between a table's cells and its numeric feature matrix."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from graphlib import TopologicalSorter
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, SerializeAsAny

from ctsyn_core.errors import CTSynError
from ctsyn_core.serialization.keys import StoredModel, stored_as
from ctsyn_core.table.card import TableCard, infer_schema
from ctsyn_core.table.cells import ColumnCells, extract_cells
from ctsyn_core.table.column_types import deserialize_column_type
from ctsyn_core.table.column_types.base import BoolMask, ColumnType, DecodeContext
from ctsyn_core.table.column_types.identity.used_values import UsedValues
from ctsyn_core.table.dtypes import DtypeSpec, cell_to_text
from ctsyn_core.table.features import Feature, FloatArray
from ctsyn_core.table.fields import add_field_cells
from ctsyn_core.table.files.excel_formats import get_percent_scales
from ctsyn_core.table.files.file_format import FileFormat
from ctsyn_core.table.header_keywords import ColumnHeader, humanize_name
from ctsyn_core.table.people import IndexArray
from ctsyn_core.table.subject_decoding import SubjectColumnDecoder, select_decoder

type StoredColumnType = Annotated[SerializeAsAny[ColumnType], BeforeValidator(deserialize_column_type)]


class ColumnCodec(StoredModel):
    """The fitted types of all columns and fields. It stores no real row, identifier, personal detail or free text."""

    card: TableCard = stored_as("card")
    column_types: dict[str, StoredColumnType] = stored_as("kinds")
    features: list[Feature] = stored_as("features")
    """In column order. A status feature follows its value feature; a surrogate column has at most a status."""
    dtypes: dict[str, DtypeSpec] = stored_as("dtypes")
    """Of the table's own columns, without fields."""
    header_dtype: DtypeSpec = stored_as("name_dtype")
    """The dtype of the column labels, which need not be strings."""
    percent_scales: dict[str, int] = stored_as("percent_scales", {})
    """For each column that the source file displays as a percentage, the displayed number over the stored one."""

    @classmethod
    def fit(cls, rows: pd.DataFrame, card: TableCard | None = None) -> Self:
        schema = infer_schema(rows, card)
        if schema.ambiguities:
            raise CTSynError(schema.ambiguities[0].message)
        card, column_types = schema.card, schema.column_types
        if schema.people.has_repeats and schema.people.count < card.min_people:
            raise CTSynError(
                f"The table describes only {schema.people.count} subjects ({', '.join(card.subject_columns)}), so new "
                'rows would reveal them. If they are not people, set the card\'s subject to "" or lower its min_people.'
            )
        features = []
        for name, column_type in column_types.items():
            text = build_column_text(name, card.columns[name].description or "")
            features += column_type.build_features(name, text, card.columns[name])
        dtypes = {name: column_types[name].fit_output_dtype(schema.cells[name]) for name in map(cell_to_text, rows)}
        header_dtype = DtypeSpec.from_column(pd.Series(rows.columns)).adapt_for_output(reuses_values=True)
        return cls(
            card=card,
            column_types=column_types,
            features=features,
            dtypes=dtypes,
            header_dtype=header_dtype,
            percent_scales=get_percent_scales(FileFormat.of(rows)),
        )

    @property
    def column_names(self) -> list[str]:
        return list(self.dtypes)

    @property
    def notes(self) -> dict[str, str]:
        return {name: column_type.note for name, column_type in self.column_types.items() if column_type.note}

    @cached_property
    def table_column_by_name(self) -> dict[str, str]:
        """Maps each field to the table column that holds it, and each table column to itself."""
        table_columns = {name: name for name in self.column_names}
        for name, column_type in self.column_types.items():
            table_columns |= dict.fromkeys(column_type.get_field_names(name).values(), table_columns[name])
        return table_columns

    def extract_cells(self, rows: pd.DataFrame, names: Sequence[str]) -> dict[str, ColumnCells]:
        """Return the cells of `names`, which are table columns or fields."""
        table_columns = list(dict.fromkeys(self.table_column_by_name[name] for name in names))
        cells = add_field_cells(extract_cells(rows, table_columns), self.column_types)
        return {name: cells[name] for name in names}

    def encode(self, rows: pd.DataFrame) -> FloatArray:
        """Return a `(rows, features)` matrix, with NaN for a blank quantity, an unseen level or an unparsable cell."""
        names = list(dict.fromkeys(feature.column for feature in self.features))
        blocks = [self.column_types[name].encode(cells) for name, cells in self.extract_cells(rows, names).items()]
        return np.hstack([np.empty((len(rows), 0)), *blocks])

    def quantize(self, values: FloatArray) -> FloatArray:
        """Return the result of `encode(decode(values))` without formatting text or allocating identifiers."""
        blocks = [column_type.quantize(block) for _, column_type, block in self._split_by_column(values)]
        return np.hstack([values[:, :0], *blocks])

    def decode(
        self, values: FloatArray, rng: np.random.Generator, used_values: UsedValues, subjects: IndexArray | None = None
    ) -> pd.DataFrame:
        """Convert `(rows, features)` values to a table with the columns and dtypes that `fit` received.

        Rows with equal `subjects` share the texts of the card's subject-level columns.
        """
        texts = self.decode_texts(values, rng, used_values, subjects)
        rows = pd.DataFrame({name: dtype.restore_column(texts[name], name) for name, dtype in self.dtypes.items()})
        labels = self.header_dtype.restore_column(self.column_names, "the header")
        return rows.set_axis(pd.Index(labels), axis="columns")

    def decode_texts(
        self, values: FloatArray, rng: np.random.Generator, used_values: UsedValues, subjects: IndexArray | None = None
    ) -> dict[str, list[str]]:
        """Return the texts of each column and field. A column is linked after the columns that it reads."""
        decoders: dict[str, ColumnType | SubjectColumnDecoder] = dict(self.column_types)
        texts: dict[str, list[str]] = {}
        contexts = {name: DecodeContext(name, texts, rng, used_values[name]) for name in self.column_types}
        times = values[:, np.array([feature.column == self.card.time for feature in self.features], bool)]
        for name, column_type, block in self._split_by_column(values):
            if subjects is not None:
                decoders[name] = select_decoder(name, column_type, block, self.card, subjects, times)
            texts[name] = decoders[name].decode(block, contexts[name])
        links = {name: column_type.get_linked_columns(name) for name, column_type in self.column_types.items()}
        for name in TopologicalSorter(links).static_order():
            texts[name] = decoders[name].apply_links(contexts[name])
        return texts

    def find_invalid_records(self, values: FloatArray) -> dict[str, BoolMask]:
        """Map each reason for rejection to the rows of `values` whose fields make no valid cell."""
        return {
            f'leave "{name}" empty': self._match_fields(values, name, column_type.invalid_record)
            for name, column_type in self.column_types.items()
            if column_type.invalid_record
        }

    def mask_absent_fields(self, values: FloatArray) -> FloatArray:
        """Return a copy of `values` with NaN, as `encode` gives, in the fields that a row's format does not show."""
        masked, names = values.copy(), np.array([feature.column for feature in self.features])
        for column, column_type in self.column_types.items():
            for label, name in column_type.get_field_names(column).items():
                is_shown = self._match_fields(values, column, column_type.get_field_requirements(label))
                masked[np.ix_(~is_shown, (names == name) | np.char.startswith(names, f"{name}["))] = np.nan
        return masked

    def _match_fields(self, values: FloatArray, column: str, texts_by_label: dict[str, list[str]]) -> BoolMask:
        """Return the rows in which each categorical field of `column` has one of its `texts_by_label`."""
        names, matches = self.column_types[column].get_field_names(column), np.ones(len(values), bool)
        feature_indices = {feature.column: index for index, feature in enumerate(self.features)}
        for label, texts in texts_by_label.items():
            if (index := feature_indices.get(names[label])) is None:  # For example, an option that every row ticks.
                return np.zeros(len(values), bool)
            matches &= np.isin(values[:, index], np.flatnonzero(np.isin(self.features[index].levels, texts)))
        return matches

    def create_used_values(self, real_rows: pd.DataFrame | None) -> UsedValues:
        """Return a new registry for `decode` that excludes the identifiers and personal details in `real_rows`."""
        if real_rows is None:
            return UsedValues(None)
        names = [name for name, column_type in self.column_types.items() if column_type.is_surrogate]
        return UsedValues(
            text for cells in self.extract_cells(real_rows, names).values() for text in cells.unique_texts
        )

    def encode_value(self, column: Any, cell: Any) -> tuple[int, float]:
        """Return the feature index and the unrounded value that represent `cell` in `column`."""
        name = cell_to_text(column)
        if name not in self.column_types:
            raise CTSynError(f'The table has no column "{name}". Its columns are {", ".join(self.column_names)}.')
        offset, value = self.column_types[name].encode_value(cell, name)
        return [feature.column for feature in self.features].index(name) + offset, value

    def find_invalid_cells(self, rows: pd.DataFrame) -> dict[str, BoolMask]:
        """Return for each column a mask of the rows that violate its type, format, levels or uniqueness."""
        cells = self.extract_cells(rows, list(self.column_types))
        return {
            name: self.column_types[name].find_invalid_cells(column) & (column.allows_blanks | (column.codes >= 0))
            for name, column in cells.items()
        }

    def _split_by_column(self, values: FloatArray) -> Iterator[tuple[str, ColumnType, FloatArray]]:
        indices: dict[str, list[int]] = {name: [] for name in self.column_types}
        for index, feature in enumerate(self.features):
            indices[feature.column].append(index)
        return ((name, column_type, values[:, indices[name]]) for name, column_type in self.column_types.items())


def build_column_text(name: str, description: str) -> str:
    """Return the language model's input for a column. A `description` that only repeats `name` is omitted."""
    is_redundant = ColumnHeader(description).words in ([], ColumnHeader(name).words)
    return humanize_name(name) if is_redundant else f"{humanize_name(name)}: {description}"
