"""`write_table`: a DataFrame as a file, in the format of its source file."""

import os
from collections.abc import Iterable, Iterator
from copy import replace
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from ctsyn_core.errors import CTSynError
from ctsyn_core.serialization.atomic_write import atomic_write
from ctsyn_core.table.files.csv import patch_csv, write_csv
from ctsyn_core.table.files.excel_patch import patch_workbook
from ctsyn_core.table.files.excel_writer import check_sheet_row_count, write_workbook
from ctsyn_core.table.files.file_format import FILE_TYPES_BY_SUFFIX, FileFormat
from ctsyn_core.table.files.layout import TOTALS_REASON
from ctsyn_core.table.files.parquet_writer import write_parquet
from ctsyn_core.table.files.source_file import (
    OutputBatch,
    SourceFile,
    TableOutput,
    get_column_metadata,
    get_source_file,
)
from ctsyn_core.table.files.statistical import write_statistical_file

_WRITERS = {"csv": write_csv, "xlsx": write_workbook, "parquet": write_parquet}
_PATCHERS = {"csv": patch_csv, "xlsx": patch_workbook}
"""For the file types that can hold more than the table, the function that writes imputed cells into a copy."""


def write_table(
    rows: pd.DataFrame | Iterable[pd.DataFrame], path: str | os.PathLike[str], *, like: pd.DataFrame | None = None
) -> list[str]:
    """Atomically write `rows`, a DataFrame or an iterable of batches, and return notes for the user.

    The suffix of `path` selects the file type. The rest of the format is that of `like`, which defaults to `rows`.
    """
    file_type = FILE_TYPES_BY_SUFFIX[suffix := check_output_format(path)]
    batches = iter([rows] if isinstance(rows, pd.DataFrame) else rows)
    first_batch = next(batches, None)
    if first_batch is None or not len(first_batch.columns):
        raise CTSynError("There is no table to write.")
    file_format = FileFormat.of(first_batch if like is None else like)
    if suffix == ".tsv" != file_format.suffix:
        file_format = replace(file_format, separator="\t", has_separator_line=False, has_space_after_separator=False)
    elif suffix == ".csv" != file_format.suffix and file_format.separator == "\t":
        file_format = replace(file_format, separator=",")

    source = get_source_file(first_batch)
    imputed_rows = source.imputed_rows if source and rows is first_batch else None
    is_imputed = imputed_rows is not None and first_batch.equals(imputed_rows)
    if not is_imputed:
        source = None if file_type == "csv" else _find_source_of_real_rows(first_batch, like)
    column_metadata = get_column_metadata(first_batch, source)
    if source and source.file_format.file_type != file_type:
        source = None

    def match_batches() -> Iterator[OutputBatch]:
        for batch in chain([first_batch], batches):
            if not batch.columns.equals(first_batch.columns):
                raise CTSynError("Every batch of rows must have the first one's columns, in the same order.")
            if is_imputed:
                yield OutputBatch(batch, np.arange(len(batch)))
            elif source and (get_source_file(batch) or "format" not in batch.attrs):
                yield OutputBatch(batch, source.match_rows(batch))
            else:
                yield OutputBatch(batch, np.full(len(batch), -1))

    with atomic_write(path) as file:
        if source and is_imputed and file_type in _PATCHERS and file_format == source.file_format:
            has_totals = any(TOTALS_REASON in note for note in file_format.notes)
            return _PATCHERS[file_type](source, file) + ["The row of totals was kept as it is."] * has_totals
        output = TableOutput(match_batches(), file_format, column_metadata, source)
        return (
            _WRITERS[file_type](output, file)
            if file_type in _WRITERS
            else write_statistical_file(output, file, file_type)
        )


def _find_source_of_real_rows(rows: pd.DataFrame, like: pd.DataFrame | None) -> SourceFile | None:
    """Return None for synthetic-only `rows`, so that nothing of the source file, not even a label, can reach them."""
    if source := get_source_file(rows):
        return source if (source.match_rows(rows) >= 0).any() else None
    # `pd.concat` drops `attrs`. A few matches may be chance, so require every row of `like`.
    if like is not None and "format" not in rows.attrs and (source := get_source_file(like)):
        return source if (source.match_rows(rows) >= 0).sum() >= len(like) else None
    return None


def check_output_format(path: str | os.PathLike[str], row_count: int = 0) -> str:
    """Return the suffix of `path`. Raise if its file type is unsupported or cannot hold `row_count` rows."""
    if (suffix := Path(path).suffix.lower()) not in FILE_TYPES_BY_SUFFIX:
        raise CTSynError(f"Cannot write a table to {path}. End its name with one of {', '.join(FILE_TYPES_BY_SUFFIX)}.")
    if suffix == ".xlsx":
        check_sheet_row_count(row_count)
    return suffix
