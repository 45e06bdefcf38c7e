"""Size limits of input tables. Each reader checks them as early as its format allows."""

import pandas as pd

from ctsyn_core.errors import CTSynError
from ctsyn_core.table.files.file_format import format_row_location

MIN_TABLE_ROWS = 10
MAX_TABLE_ROWS = 500_000
MAX_TABLE_COLUMNS = 500
MAX_TABLE_CELLS = 40_000_000
MAX_CELL_LENGTH = 32_767
"""Excel's limit, so that any table that is read can be written in every format."""
MAX_FILE_BYTES = 250_000_000
MAX_UNCOMPRESSED_BYTES = 500_000_000
MAX_NON_DATA_LINES = 100
"""The allowance for title and header lines in checks that precede header detection."""


def check_shape(row_count: int, column_count: int) -> None:
    if column_count > MAX_TABLE_COLUMNS:
        raise CTSynError(f"The table has more than {MAX_TABLE_COLUMNS:,} columns. Remove those that you do not need.")
    if row_count > MAX_TABLE_ROWS:
        raise CTSynError(f"The table has more than {MAX_TABLE_ROWS:,} rows. Use a random sample of them.")
    if row_count * column_count > MAX_TABLE_CELLS:
        raise CTSynError(f"The table has more than {MAX_TABLE_CELLS:,} cells. Use a random sample of its rows.")


def check_file_size(byte_count: int) -> None:
    if byte_count > MAX_FILE_BYTES:
        raise CTSynError(f"The file is larger than {MAX_FILE_BYTES // 10**6} MB. Use a random sample of its rows.")


def check_uncompressed_size(byte_count: int) -> None:
    if byte_count > MAX_UNCOMPRESSED_BYTES:
        raise CTSynError(f"The file unpacks to more than {MAX_UNCOMPRESSED_BYTES // 10**6} MB. Save a subset of it.")


def make_cell_length_error(location: str) -> CTSynError:
    return CTSynError(f"The cell at {location} is longer than {MAX_CELL_LENGTH:,} characters. Shorten it.")


def check_cell_lengths(rows: pd.DataFrame) -> None:
    for column_number, (name, column) in enumerate(rows.items(), 1):
        if len(str(name)) > MAX_CELL_LENGTH:
            raise make_cell_length_error(f"the top of column {column_number}")
        if column.dtype.kind in "OU":
            is_too_long = (column.astype("string").str.len() > MAX_CELL_LENGTH).fillna(False)
            if is_too_long.any():
                location = format_row_location(rows, int(is_too_long.argmax()))
                raise make_cell_length_error(f'{location}, column "{name}",')


def check_table_size(rows: pd.DataFrame) -> None:
    """Raise if `rows` is too small to train on, or exceeds a limit."""
    if not len(rows.columns):
        raise CTSynError("The table has no columns.")
    if len(rows) < MIN_TABLE_ROWS:
        noun = "row" if len(rows) == 1 else "rows"
        raise CTSynError(f"The table has {len(rows)} real {noun}, and at least {MIN_TABLE_ROWS} are needed.")
    check_shape(*rows.shape)
    check_cell_lengths(rows)
