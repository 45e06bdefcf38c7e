"""Readers and writers for CSV, TSV, xlsx, Parquet, SPSS and Stata files, which preserve the source file's format."""

from ctsyn_core.table.files.excel_reader import list_sheet_names
from ctsyn_core.table.files.file_format import FILE_TYPES_BY_SUFFIX, FileFormat, format_row_location
from ctsyn_core.table.files.limits import (
    MAX_FILE_BYTES,
    MAX_TABLE_COLUMNS,
    MAX_TABLE_ROWS,
    MIN_TABLE_ROWS,
    check_table_size,
)
from ctsyn_core.table.files.reader import read_table
from ctsyn_core.table.files.synthetic_flag import SYNTHETIC_FLAG_COLUMN, augmented, select_real_rows
from ctsyn_core.table.files.writer import check_output_format, write_table

__all__ = [
    "FILE_TYPES_BY_SUFFIX",
    "MAX_FILE_BYTES",
    "MAX_TABLE_COLUMNS",
    "MAX_TABLE_ROWS",
    "MIN_TABLE_ROWS",
    "SYNTHETIC_FLAG_COLUMN",
    "FileFormat",
    "augmented",
    "check_output_format",
    "check_table_size",
    "format_row_location",
    "list_sheet_names",
    "read_table",
    "select_real_rows",
    "write_table",
]
