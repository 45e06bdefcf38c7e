"""`read_table`: a file as a DataFrame of strings. The file type is detected from its magic bytes."""

import os
from copy import replace
from pathlib import Path

import pandas as pd

from ctsyn_core.errors import CTSynError
from ctsyn_core.table.files import limits
from ctsyn_core.table.files.csv import read_csv
from ctsyn_core.table.files.excel_reader import read_workbook
from ctsyn_core.table.files.file_format import FILE_TYPES_BY_SUFFIX, FileFormat
from ctsyn_core.table.files.layout import make_column_names
from ctsyn_core.table.files.parquet_reader import read_parquet
from ctsyn_core.table.files.source_file import SourceFile
from ctsyn_core.table.files.statistical import detect_statistical_type, read_statistical_file
from ctsyn_core.table.files.synthetic_flag import find_flag_column, get_synthetic_mask

XLSX_SIGNATURE = b"PK\x03\x04"
_SEPARATOR_ALIASES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " "}
_UNSUPPORTED_TYPES_BY_MAGIC_BYTES = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Office file",
    b"%PDF": "a PDF",
    b"\x89PNG": "a picture",
    b"\xff\xd8\xff": "a picture",
    b"\x1f\x8b": "compressed",
    b"SQLite format": "a database",
}


def read_table(
    source: str | os.PathLike[str] | bytes,
    *,
    name: str | None = None,
    sheet: str | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    header_line: int | None = None,
) -> pd.DataFrame:
    """Read `source`, a path or a file's bytes, as strings ("" for a blank), with its `FileFormat` in `.attrs`.

    `name` is the file name when `source` is bytes. The other options are detected if None, and ignored by file
    types that they do not apply to. `FileFormat.of(rows).notes` lists what was skipped or assumed.
    """
    data = source if isinstance(source, bytes) else _read_bytes(Path(source))
    limits.check_file_size(len(data))
    for magic_bytes, description in _UNSUPPORTED_TYPES_BY_MAGIC_BYTES.items():
        if data.startswith(magic_bytes):
            raise CTSynError(f"The file is {description}. Use a CSV, TSV, xlsx, Parquet, SPSS or Stata file.")

    if data.startswith(b"PAR1\x15") or (data.startswith(b"PAR1") and data.endswith(b"PAR1")):
        parsed = read_parquet(data)
    elif data.startswith(XLSX_SIGNATURE):
        parsed = read_workbook(data, sheet, header_line)
    elif statistical_type := detect_statistical_type(data):
        parsed = read_statistical_file(data, statistical_type, encoding or None)
    else:
        parsed = read_csv(data, _parse_separator(separator) if separator else None, encoding or None, header_line)

    file_format = parsed.file_format
    suffix = Path(name or ("" if isinstance(source, bytes) else source)).suffix.lower()
    if FILE_TYPES_BY_SUFFIX.get(suffix) == file_format.file_type:
        file_format = replace(file_format, suffix=suffix)
    rows = _build_frame(parsed.header_cells, parsed.columns, file_format)
    return SourceFile(data, FileFormat.of(rows), rows.copy(deep=False), parsed.column_metadata).attach_to(rows)


def _build_frame(header_cells: list[str], columns: list[list[str]], file_format: FileFormat) -> pd.DataFrame:
    names = make_column_names(header_cells)
    rows = pd.DataFrame(dict(zip(names, columns, strict=True)), dtype=str)
    if rows.empty:
        raise CTSynError("The file has a header but no rows.")
    original_headers = {name: cell for name, cell in zip(names, header_cells, strict=True) if name != cell}
    file_format = replace(file_format, original_headers=original_headers)
    file_format.attach_to(rows)
    limits.check_shape(*rows.shape)
    limits.check_cell_lengths(rows)
    if (flag_column := find_flag_column(rows)) and (synthetic_count := get_synthetic_mask(rows, flag_column).sum()):
        note = f'Column "{flag_column}" marks {synthetic_count:,} of {len(rows):,} rows, which are not learned from.'
        replace(file_format, notes=(*file_format.notes, note)).attach_to(rows)
    return rows


def _read_bytes(path: Path) -> bytes:
    try:
        limits.check_file_size(path.stat().st_size)
        with path.open("rb") as file:
            return file.read(limits.MAX_FILE_BYTES + 1)  # The size of a pipe is not known in advance.
    except OSError as error:
        raise CTSynError(f"Could not read {path}: {error.strerror}.") from error


def _parse_separator(option: str) -> str:
    if len(separator := _SEPARATOR_ALIASES.get(option.lower(), option)) != 1:
        raise CTSynError(f'The separator must be one character or the word "tab", not "{option}".')
    return separator
