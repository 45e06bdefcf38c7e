"""Metadata about a table's source file, carried in `DataFrame.attrs`.

`attrs["format"]` holds what the writers need, and is saved in models. `attrs["source"]` holds details that are
private to the upload, such as other sheets' names and line numbers, and is never saved.
"""

import base64
import zlib
from contextlib import suppress
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from pydantic import ValidationError

from ctsyn_core.serialization.keys import StoredModel, stored_as

type FileType = Literal["csv", "xlsx", "parquet", "sav", "dta"]
type NumberFormatCode = str | int
"""An xlsx format code, or the ID of a built-in format."""
type FormatLookup = tuple[str, dict[str, NumberFormatCode]]
"""The name of a column, and the number format that each of its values selects in another column."""

FILE_TYPES_BY_SUFFIX: dict[str, FileType] = {".csv": "csv", ".tsv": "csv", ".txt": "csv"}
FILE_TYPES_BY_SUFFIX |= {".xlsx": "xlsx", ".parquet": "parquet", ".sav": "sav", ".dta": "dta"}
_SOURCE_FIELDS = {
    "sheets",
    "header_line",
    "notes",
    "packed_line_numbers",
    "first_column_index",
    "format_lookups",
    "source_encoding",
}


class VariableFormat(StoredModel):
    """The definition of an SPSS or Stata variable, except for its value labels, which the card holds."""

    storage_type: str = stored_as("type")
    """ReadStat's name: "string", "int8", "int16", "int32", "float" or "double"."""
    display_format: str | None = stored_as("format", None)
    label: str | None = stored_as("label", None)
    measure: str = stored_as("measure", "unknown")
    missing_ranges: list[tuple[float | str, float | str]] = stored_as("missing_ranges", [])


class FileFormat(StoredModel):
    """The format of a table's source file. The defaults apply to a DataFrame that has none."""

    file_type: FileType = stored_as("kind", "csv")
    suffix: str = stored_as("suffix", ".csv", pattern=r"^\.[a-z]+$")
    original_headers: dict[str, str] = stored_as("headers", {})
    """The header cell of each column whose name was stripped, generated or deduplicated."""
    separator: str = stored_as("separator", ",", min_length=1, max_length=1)
    encoding: str = stored_as("encoding", "utf-8")
    line_terminator: Literal["\n", "\r\n", "\r"] = stored_as("line_end", "\n")
    has_separator_line: bool = stored_as("separator_line", False)
    """Whether the file starts with Excel's `sep=;` declaration."""
    has_space_after_separator: bool = stored_as("spaced", False)
    is_fully_quoted: bool = stored_as("all_quoted", False)
    sheet: str | None = stored_as("sheet", None)
    cell_types: dict[str, str] = stored_as("cell_types", {})
    """Each xlsx column's non-text cell types by descending frequency, such as "number date"."""
    number_formats: dict[str, NumberFormatCode] = stored_as("number_formats", {})
    """Each xlsx column's most common number format."""
    format_shares: dict[str, list[tuple[NumberFormatCode, float]]] = stored_as("format_shares", {})
    """The formats and their shares, for each xlsx column that mixes several."""
    has_1904_epoch: bool = stored_as("epoch_1904", False)
    variables: dict[str, VariableFormat] = stored_as("variables", {})
    arrow_schema: str | None = stored_as("arrow_schema", None)
    """A Parquet file's serialized Arrow schema, in base64."""

    sheets: tuple[str, ...] = stored_as("sheets", ())
    header_line: int | None = stored_as("header_line", None)
    source_encoding: str | None = stored_as("source_encoding", None)
    """The encoding that was specified for an SPSS or Stata file."""
    first_column_index: int = stored_as("first_column", 0)
    format_lookups: dict[str, FormatLookup] = stored_as("format_lookups", {})
    notes: tuple[str, ...] = stored_as("notes", ())
    """Messages for the user about what the reader skipped or assumed."""
    packed_line_numbers: str = stored_as("lines", "", repr=False)
    """A string rather than an array, because pandas deep-copies `attrs` in every operation."""

    @classmethod
    def of(cls, rows: pd.DataFrame) -> Self:
        """Return the format that is attached to `rows`, ignoring unrelated values that a caller keeps in `attrs`."""
        fields: dict[str, Any] = {}
        for key in ("format", "source"):
            with suppress(ValidationError):
                fields |= cls.model_validate(rows.attrs.get(key)).model_dump(exclude_unset=True)
        return cls.model_validate(fields)

    def attach_to(self, rows: pd.DataFrame) -> pd.DataFrame:
        rows.attrs["format"] = self.model_dump(mode="json", exclude=_SOURCE_FIELDS)
        rows.attrs["source"] = self.model_dump(mode="json", include=_SOURCE_FIELDS)
        return rows

    @property
    def line_numbers(self) -> NDArray[np.int64]:
        deltas = zlib.decompress(base64.b64decode(self.packed_line_numbers)) if self.packed_line_numbers else b""
        return np.frombuffer(deltas, "<u4").cumsum(dtype=np.int64)

    def get_header_cells(self, rows: pd.DataFrame) -> list[str]:
        return [self.original_headers.get(name, name) for name in map(str, rows.columns)]


def pack_line_numbers(line_numbers: ArrayLike) -> str:
    deltas = np.diff(line_numbers, prepend=0).astype("<u4")
    return base64.b64encode(zlib.compress(deltas.tobytes())).decode()


def get_line_numbers(rows: pd.DataFrame) -> NDArray[np.int64] | None:
    """Return each row's line number, or None if `rows` has no source file or its index has changed."""
    line_numbers = FileFormat.of(rows).line_numbers
    return line_numbers if len(line_numbers) and rows.index.equals(pd.RangeIndex(len(line_numbers))) else None


def format_row_location(rows: pd.DataFrame, row_index: int) -> str:
    """Return a location for messages: "line 17" if the source line is known, otherwise "row 5"."""
    line_numbers = get_line_numbers(rows)
    return f"row {row_index + 1}" if line_numbers is None else f"line {line_numbers[row_index]}"
