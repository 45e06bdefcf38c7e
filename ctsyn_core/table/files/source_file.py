"""The file that a table was read from, kept in memory so that writers can copy its real cells unchanged."""

import json
from collections.abc import Iterator
from copy import replace
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ctsyn_core.table.dtypes import column_to_file_text
from ctsyn_core.table.files.file_format import FileFormat

type ColumnMetadata = dict[str, dict[str, Any]]
"""For each column name, the values of card keys such as `description`, `labels` and `order`."""

_SOURCE_KEY, _METADATA_KEY = "source_file", "column_metadata"


@dataclass(frozen=True)
class ParsedFile:
    """The result of a reader."""

    header_cells: list[str]
    columns: list[list[str]]
    file_format: FileFormat
    column_metadata: ColumnMetadata = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class SourceFile:
    data: bytes
    file_format: FileFormat
    rows: pd.DataFrame
    """The text of the cells, as `read_table` returned it."""
    column_metadata: ColumnMetadata
    imputed_rows: pd.DataFrame | None = None
    """The result of imputing `rows`, which is written as an edit of `data`."""

    def attach_to(self, rows: pd.DataFrame) -> pd.DataFrame:
        rows.attrs[_SOURCE_KEY] = reference = _SourceReference(_SOURCE_KEY)
        reference.source = self
        return rows

    def match_rows(self, rows: pd.DataFrame) -> NDArray[np.intp]:
        """Return the index of the source row that equals each of `rows`, or -1. Duplicates are matched in order."""
        names = [name for name in self.rows.columns if name in rows.columns and rows.columns.is_unique]
        if not names:
            return np.full(len(rows), -1)

        def build_keys(frame: pd.DataFrame) -> pd.MultiIndex:
            texts = pd.DataFrame({name: column_to_file_text(frame[name]) for name in names}, dtype=object)
            hashes = pd.util.hash_pandas_object(texts, index=False)
            return pd.MultiIndex.from_arrays([hashes, hashes.groupby(hashes).cumcount()])

        return build_keys(self.rows).get_indexer(build_keys(rows))

    def find_imputed_cells(self) -> dict[int, dict[int, str]]:
        """Map a row index and a column index to the text of each imputed cell."""
        assert self.imputed_rows is not None
        texts, cells = self.imputed_rows.to_numpy(), dict[int, dict[int, str]]()
        for row_index, column_index in np.argwhere(texts != self.rows.to_numpy()).tolist():
            cells.setdefault(row_index, {})[column_index] = texts[row_index, column_index]
        return cells


class _SourceReference(str):
    """An `attrs` value that pandas copies by reference, and that JSON and pickle serialize without the real rows."""

    source: SourceFile

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (_SOURCE_KEY,)


def get_source_file(rows: pd.DataFrame | pd.Series) -> SourceFile | None:
    return getattr(rows.attrs.get(_SOURCE_KEY), "source", None)


def mark_as_imputed(imputed_rows: pd.DataFrame, original_rows: pd.DataFrame) -> pd.DataFrame:
    """Return `imputed_rows`, marked to be written into their source file if `original_rows` are that file's rows."""
    if (source := get_source_file(original_rows)) and original_rows.equals(source.rows):
        replace(source, imputed_rows=imputed_rows.copy(deep=False)).attach_to(imputed_rows)
    return imputed_rows


def attach_column_metadata(rows: pd.DataFrame, metadata: ColumnMetadata) -> None:
    if metadata:  # A string, because pandas deep-copies `attrs` in every operation.
        rows.attrs[_METADATA_KEY] = json.dumps(metadata)


def get_column_metadata(rows: pd.DataFrame, source: SourceFile | None) -> ColumnMetadata:
    """Return the metadata of `source`, completed by that which was attached to `rows`."""
    attached = json.loads(rows.attrs.get(_METADATA_KEY, "{}"))
    in_file = source.column_metadata if source else {}
    return {name: attached.get(name, {}) | in_file.get(name, {}) for name in attached | in_file}


@dataclass(frozen=True)
class OutputBatch:
    rows: pd.DataFrame
    source_indices: NDArray[np.intp]
    """For each row, its index in the source file, or -1 if it is not a real row."""

    def find_source_cells(self, column: pd.Series, source: SourceFile | None) -> NDArray[np.intp]:
        """Return `source_indices`, with -1 wherever the cell of `column` is not that of `source`."""
        if source is None or column.name not in source.rows.columns:
            return np.full(len(column), -1)
        source_texts = source.rows[column.name].to_numpy(object)[self.source_indices]
        return np.where(source_texts == np.array(column_to_file_text(column), object), self.source_indices, -1)


@dataclass(frozen=True)
class TableOutput:
    """The input of a writer."""

    batches: Iterator[OutputBatch]
    file_format: FileFormat
    column_metadata: ColumnMetadata
    source: SourceFile | None
    """None if the rows are synthetic only, or if their source file has another type than the output."""
