"""The Parquet reader."""

import base64
import json
import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ctsyn_core.errors import CTSynError
from ctsyn_core.table.files import limits
from ctsyn_core.table.files.arrow_text import array_to_text, get_extension_name
from ctsyn_core.table.files.file_format import FileFormat
from ctsyn_core.table.files.layout import make_column_names
from ctsyn_core.table.files.source_file import ParsedFile

EMPTY_STRING_METADATA = {b"blank": b"empty"}
"""Marks a field whose blank cells are mostly empty strings rather than nulls."""


def read_parquet(data: bytes) -> ParsedFile:
    columns, fields, metadata = [], [], dict[str, dict[str, Any]]()
    try:
        table, index_table = load_tables(data)
        for name, field, array in zip(make_column_names(table.column_names), table.schema, table.columns, strict=True):
            columns.append(_cast_to_text(array, field.name))
            has_empty_strings = columns[-1].count("") > 2 * array.null_count and not pa.types.is_floating(field.type)
            fields.append(
                pa.field(name, field.type, field.nullable, EMPTY_STRING_METADATA if has_empty_strings else None)
            )
            if pa.types.is_dictionary(field.type) and field.type.ordered:
                metadata[name] = {"order": _cast_to_text(array.combine_chunks().dictionary, field.name)}
            elif _is_unique_key(field, array, table.schema):
                metadata[name] = {"type": "identifier"}
        schema = pa.schema(fields, _select_pandas_metadata(table.schema))
    except (pa.ArrowException, OSError, UnicodeError, json.JSONDecodeError, LookupError) as error:
        raise CTSynError("The Parquet file is damaged. Export it again.") from error
    file_format = FileFormat(
        file_type="parquet",
        suffix=".parquet",
        arrow_schema=base64.b64encode(schema.serialize()).decode(),
        notes=("The pandas index is not learned. Real rows keep theirs.",) * bool(index_table.num_columns),
    )
    return ParsedFile(table.column_names, columns, file_format, metadata)


def load_tables(data: bytes) -> tuple[pa.Table, pa.Table]:
    """Return the data columns, and the unnamed integer levels of a pandas index, which only number the rows."""
    schema, metadata = pq.read_schema(pa.BufferReader(data)), pq.read_metadata(pa.BufferReader(data))
    limits.check_shape(metadata.num_rows, len(schema))
    limits.check_uncompressed_size(sum(metadata.row_group(i).total_byte_size for i in range(metadata.num_row_groups)))
    for field in schema:
        if pa.types.is_nested(field.type):
            raise CTSynError(f'Column "{field.name}" holds lists or records. Flatten it or remove it.')
    # Load strings dictionary-encoded, so that their expanded size is checked before it is allocated.
    plain_names = [field.name for field in schema if not get_extension_name(field.type)]
    arrays = pq.ParquetFile(pa.BufferReader(data), read_dictionary=plain_names).read().columns
    chunks = [chunk for array in arrays if pa.types.is_dictionary(array.type) for chunk in array.chunks]
    cell_sizes = (pc.binary_length(chunk.dictionary.cast(pa.binary())).take(chunk.indices) for chunk in chunks)
    limits.check_uncompressed_size(sum(pc.sum(sizes).as_py() or 0 for sizes in cell_sizes))
    table = pa.Table.from_arrays(list(map(_restore_type, arrays, schema.types, strict=True)), schema=schema)
    index_positions = [
        position
        for position, field in enumerate(schema)
        if re.fullmatch(r"__index_level_\d+__", field.name) and pa.types.is_integer(field.type)
    ]
    return table.select([i for i in range(len(schema)) if i not in index_positions]), table.select(index_positions)


def _is_unique_key(field: pa.Field, array: pa.ChunkedArray, schema: pa.Schema) -> bool:
    """Return whether `field` is an integer pandas index without duplicates, which type inference may take for data."""
    is_index = (schema.pandas_metadata or {}).get("index_columns") == [field.name]
    return is_index and pa.types.is_integer(field.type) and len(array.unique()) == len(array)


def _restore_type(array: pa.ChunkedArray, data_type: pa.DataType) -> pa.ChunkedArray:
    if pa.types.is_dictionary(array.type) and not pa.types.is_dictionary(data_type):
        array = array.cast(array.type.value_type)
    return array.cast(data_type)


def _cast_to_text(array: Any, column_name: str) -> list[str]:
    try:
        return array_to_text(array)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise CTSynError(f'Column "{column_name}" holds binary data. Convert it to text or remove it.') from error


def _select_pandas_metadata(schema: pa.Schema) -> dict[str, str] | None:
    """Keep the dtypes and the index names. Other metadata, such as `attrs`, may hold anything."""
    if not (metadata := schema.pandas_metadata):
        return None
    index_names = [name for name in metadata["index_columns"] if isinstance(name, str)]
    return {"pandas": json.dumps({"columns": metadata["columns"], "index_columns": index_names})}
