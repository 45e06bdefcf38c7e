"""The `is_synthetic` column, which distinguishes generated rows from real ones."""

from collections.abc import Hashable
from copy import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ctsyn_core.errors import CTSynError
from ctsyn_core.table.files.file_format import FileFormat, format_row_location, get_line_numbers, pack_line_numbers

SYNTHETIC_FLAG_COLUMN = "is_synthetic"
# Spreadsheets localize booleans on saving. A blank is a real row that was added by hand.
_TRUE_VALUES = {"true", "1", "1.0", "yes", "wahr", "vrai", "verdadero", "vero", "waar", "verdadeiro"}
_FALSE_VALUES = {"false", "0", "0.0", "no", "falsch", "faux", "falso", "onwaar", ""}


def find_flag_column(rows: pd.DataFrame) -> Hashable | None:
    return next((name for name in rows.columns if str(name).strip().lower() == SYNTHETIC_FLAG_COLUMN), None)


def get_synthetic_mask(rows: pd.DataFrame, flag_column: Hashable) -> NDArray[np.bool_]:
    flags = rows[flag_column].astype("string").fillna("").str.strip().str.lower()
    if (is_invalid := ~flags.isin(_TRUE_VALUES | _FALSE_VALUES)).any():
        raise CTSynError(
            f'Column "{flag_column}" marks synthetic rows, but {format_row_location(rows, int(is_invalid.argmax()))} '
            "holds neither true nor false. Correct the cell, or rename the column if it has another meaning."
        )
    return flags.isin(_TRUE_VALUES).to_numpy(bool)


def select_real_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """Return `rows` without the `is_synthetic` column and the rows that it marks."""
    if (flag_column := find_flag_column(rows)) is None:
        return rows
    is_real = ~get_synthetic_mask(rows, flag_column)
    real_rows = rows.loc[is_real].drop(columns=flag_column).reset_index(drop=True)
    if (line_numbers := get_line_numbers(rows)) is not None:
        replace(FileFormat.of(rows), packed_line_numbers=pack_line_numbers(line_numbers[is_real])).attach_to(real_rows)
    return real_rows


def augmented(real: pd.DataFrame, new: pd.DataFrame, *, flag: bool = True) -> pd.DataFrame:
    """Return `real` followed by `new`, with the file format of `real`. `flag` adds the `is_synthetic` column."""
    real = select_real_rows(real)
    rows = pd.concat([frame for frame in (real, new) if len(frame)] or [real], ignore_index=True)
    if flag:
        rows = pd.concat([rows, pd.Series(np.arange(len(rows)) >= len(real), name=SYNTHETIC_FLAG_COLUMN)], axis=1)
    rows.attrs = new.attrs | real.attrs
    return rows
