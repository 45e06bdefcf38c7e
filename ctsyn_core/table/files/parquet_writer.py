"""The Parquet writer. Real cells are copied from the source's arrays; new cells are cast to their types."""

import base64
import json
from contextlib import suppress
from itertools import chain
from typing import BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from ctsyn_core.errors import CTSynError
from ctsyn_core.table.dtypes import column_to_file_text
from ctsyn_core.table.files.arrow_text import decode_dictionary, text_to_array
from ctsyn_core.table.files.file_format import FileFormat
from ctsyn_core.table.files.parquet_reader import EMPTY_STRING_METADATA, load_tables
from ctsyn_core.table.files.source_file import OutputBatch, TableOutput


def write_parquet(output: TableOutput, file: BinaryIO) -> list[str]:
    """Write `output` and return notes. The first batch determines the schema."""
    builder, first_batch = _TableBuilder(output), next(output.batches)
    schema = builder.fit_schema(first_batch)
    with pq.ParquetWriter(file, schema) as writer:
        for batch in chain([first_batch], output.batches):
            writer.write_table(pa.Table.from_arrays(builder.build_arrays(batch), schema=schema))
    return builder.notes


class _TableBuilder:
    def __init__(self, output: TableOutput) -> None:
        self.notes: list[str] = []
        self._output, self._fields = output, list[pa.Field]()
        table, self._index_table = load_tables(output.source.data) if output.source else (pa.table({}), pa.table({}))
        names = list(output.source.rows.columns) if output.source else []
        self._source_arrays = {name: array.combine_chunks() for name, array in zip(names, table.columns, strict=True)}
        self._new_row_count = 0

    def fit_schema(self, batch: OutputBatch) -> pa.Schema:
        source_schema = _load_schema(self._output.file_format)
        source_fields = {field.name: field for field in source_schema}
        self._fields = [
            self._select_field(batch, column, source_fields.get(str(name))) for name, column in batch.rows.items()
        ]
        headers = self._output.file_format.get_header_cells(batch.rows)
        fields = [
            pa.field(header, field.type, field.nullable) for header, field in zip(headers, self._fields, strict=True)
        ]
        schema = pa.schema([*fields, *(pa.field(field.name, field.type) for field in self._index_table.schema)])
        if not (metadata := source_schema.pandas_metadata):
            return schema
        retyped = {
            field.name for field in self._fields if field.name in source_fields and field != source_fields[field.name]
        }
        names = set(schema.names) - retyped
        return schema.with_metadata(
            {
                "pandas": json.dumps(
                    {
                        "columns": [entry for entry in metadata["columns"] if entry.get("field_name") in names],
                        "index_columns": [name for name in metadata["index_columns"] if name in names],
                    }
                )
            }
        )

    def build_arrays(self, batch: OutputBatch) -> list[pa.Array]:
        columns = (column for _, column in batch.rows.items())
        arrays = [self._build_array(batch, column, field) for column, field in zip(columns, self._fields, strict=True)]
        new_count = int((batch.source_indices < 0).sum())
        for level in self._index_table.columns:
            start = (pc.max(level).as_py() or 0) + 1 + self._new_row_count  # New rows continue the numbering.
            try:
                labels = pa.array(range(start, start + new_count), level.type)
            except pa.ArrowInvalid, OverflowError:
                labels = pa.nulls(new_count, level.type)
            arrays.append(_merge_arrays(level.combine_chunks(), batch.source_indices, labels))
        self._new_row_count += new_count
        return arrays

    def _select_field(self, batch: OutputBatch, column: pd.Series, source_field: pa.Field | None) -> pa.Field:
        """Return `source_field`, or an inferred field if it is None. Fall back to strings if `column` does not fit."""
        if source_field is None:
            with suppress(pa.ArrowException, OverflowError):  # Raised for objects of mixed types.
                if not pa.types.is_null(data_type := pa.array(column).type):
                    return pa.field(str(column.name), data_type)
        else:
            candidates = [source_field, source_field.with_nullable(True)]
            if pa.types.is_dictionary(data_type := source_field.type):
                candidates.append(
                    source_field.with_type(pa.dictionary(pa.int32(), data_type.value_type, data_type.ordered))
                )
            for field in candidates:
                with suppress(CTSynError):
                    self._build_array(batch, column, field)
                    return field
            self.notes.append(f'Column "{column.name}" is written as text, since a cell does not fit {data_type}.')
        return pa.field(str(column.name), pa.string())

    def _build_array(self, batch: OutputBatch, column: pd.Series, field: pa.Field) -> pa.Array:
        is_dictionary = pa.types.is_dictionary(field.type)
        value_type = field.type.value_type if is_dictionary else field.type
        try:
            if not (pa.types.is_string(field.type) or pd.api.types.infer_dtype(column) in ("string", "empty")):
                return pa.array(column, field.type)
            source_array, indices = (
                self._source_arrays.get(field.name),
                batch.find_source_cells(column, self._output.source),
            )
            if source_array is None or decode_dictionary(source_array[:0]).type != value_type:
                source_array, indices = pa.nulls(0, value_type), np.full(len(column), -1)
            blank_value = "" if field.metadata == EMPTY_STRING_METADATA else None
            new_values = text_to_array(
                [text or blank_value for text in column_to_file_text(column[indices < 0])], value_type
            )
            array = _merge_arrays(decode_dictionary(source_array), indices, new_values)
            if array.null_count and not field.nullable:
                raise ValueError("The field is not nullable")
            if not is_dictionary:
                return array
            order = text_to_array(self._output.column_metadata.get(field.name, {}).get("order", []), value_type)
            categories = source_array.dictionary if pa.types.is_dictionary(source_array.type) else order
            if not field.type.ordered and (indices >= 0).sum() < len(source_array):
                categories = categories.filter(pc.is_in(categories, array))  # Omit the values of absent real rows.
            return _encode_dictionary(array, categories, field.type)
        except (pa.ArrowException, ValueError, ArithmeticError) as error:
            raise CTSynError(
                f'A cell of column "{column.name}" does not fit {field.type}. Write CSV instead.'
            ) from error


def _merge_arrays(source_values: pa.Array, source_indices: NDArray[np.intp], new_values: pa.Array) -> pa.Array:
    """Take `source_values` at `source_indices`, and the next of `new_values` for each index of -1."""
    new_indices = len(source_values) - 1 + np.cumsum(source_indices < 0)
    return pa.concat_arrays([source_values, new_values]).take(np.where(source_indices < 0, new_indices, source_indices))


def _encode_dictionary(array: pa.Array, categories: pa.Array, data_type: pa.DictionaryType) -> pa.Array:
    """Encode `array` with `categories` first and in their order, followed by its other values."""
    dictionary = pa.concat_arrays([categories, array.unique().drop_null().sort()]).unique()
    indices = pc.index_in(array, dictionary).cast(data_type.index_type)
    return pa.DictionaryArray.from_arrays(indices, dictionary, ordered=data_type.ordered)


def _load_schema(file_format: FileFormat) -> pa.Schema:
    if file_format.arrow_schema is None:
        return pa.schema([])
    try:
        return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(file_format.arrow_schema)))
    except (pa.ArrowException, OSError, ValueError) as error:
        raise CTSynError("The table's stored Parquet schema is damaged. Read the file again.") from error
