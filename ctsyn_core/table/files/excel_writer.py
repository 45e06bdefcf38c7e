"""The xlsx writer. Real cells are copied from the source sheet's XML; new cells follow their column."""

import io
import re
import tempfile
import traceback
from collections.abc import Iterator
from datetime import datetime
from functools import cache, lru_cache
from itertools import repeat
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
from zipfile import ZipFile

import numpy as np
import pandas as pd
import xlsxwriter
from xlsxwriter.exceptions import FileCreateError
from xlsxwriter.worksheet import FORMULA_ERROR_CODES

from ctsyn_core.errors import CTSynError
from ctsyn_core.table.dtypes import column_to_file_text
from ctsyn_core.table.files import excel_formats, limits, typed_cells
from ctsyn_core.table.files.excel_xml import SheetInspector, find_rows, parse_cells
from ctsyn_core.table.files.file_format import FileFormat, NumberFormatCode
from ctsyn_core.table.files.source_file import OutputBatch, SourceFile, TableOutput

MAX_SHEET_ROWS = 1_048_575

type _Cell = tuple[str, Any, NumberFormatCode | None]
"""A cell's type, value and number format."""


class _ColumnStyle(NamedTuple):
    cell_types: tuple[str, ...]
    """The non-text types that new cells may have, in order of preference."""
    number_format: NumberFormatCode | None


class _ExactNumber(float):
    """XlsxWriter formats numbers with 16 digits, but a float64 can need 17."""

    def __format__(self, format_spec: str) -> str:
        return repr(self).removesuffix(".0")


class _SourceSheet:
    """The cells of a source file's table."""

    def __init__(self, source: SourceFile) -> None:
        with ZipFile(io.BytesIO(source.data)) as archive:
            self._inspector = SheetInspector(archive, source.file_format.sheet or "")
            rows = find_rows(archive.read(self._inspector.sheet_path))
        line_numbers = source.file_format.line_numbers.tolist()
        self._parse_row = lru_cache(1)(lambda index: parse_cells(rows[line_numbers[index]]))  # Access is row by row.
        self._indices = {name: i for i, name in enumerate(source.rows.columns, source.file_format.first_column_index)}

    def get_cell(self, row_index: int, column_name: Any, text: str) -> _Cell | None:
        """Return the cell that was read as `text`, or None if it must be parsed from `text`."""
        if (cell := self._parse_row(row_index).get(self._indices[column_name])) is None or cell.type == b"d":
            return None
        number_format = self._inspector.get_number_format(cell.style_index)
        if not text:
            return "blank", None, number_format
        if cell.type == b"n" and cell.value:
            return "number", float(cell.value), number_format
        if cell.type == b"b":
            return "boolean", text == "TRUE", number_format
        return "error" if cell.type == b"e" and text in FORMULA_ERROR_CODES else "text", text, number_format


def check_sheet_row_count(row_count: int) -> None:
    if row_count > MAX_SHEET_ROWS:
        raise CTSynError(f"A sheet holds at most {MAX_SHEET_ROWS:,} rows. Write CSV or Parquet instead.")


def write_workbook(output: TableOutput, file: BinaryIO) -> list[str]:
    """Write `output` to one sheet. Text goes into string cells, so formulas need no escaping."""
    # On a full disk xlsxwriter leaves its zip file open, and closing that can fail unless it is in memory.
    buffer = io.BytesIO()
    # Temporary files hold real rows. Keep them beside the output, since a killed process cannot delete them.
    output_directory = Path(file.name).parent
    has_1904_epoch = (output.source or output).file_format.has_1904_epoch
    with tempfile.TemporaryDirectory(".part", ".ctsyn-", output_directory, ignore_cleanup_errors=True) as tmpdir:
        options = {"constant_memory": True, "tmpdir": tmpdir, "date_1904": has_1904_epoch}
        try:
            with xlsxwriter.Workbook(buffer, options) as workbook:
                workbook.set_properties({"created": datetime(2000, 1, 1)})  # Makes the bytes deterministic.
                _write_sheet(workbook, output, has_1904_epoch)
        except FileCreateError as error:
            traceback.clear_frames(error.args[0].__traceback__)  # Closes the zip file while `buffer` is open.
            raise error.args[0] from None
    file.write(buffer.getbuffer())
    return []


def _write_sheet(workbook: Any, output: TableOutput, has_1904_epoch: bool) -> None:
    file_format, source_sheet = output.file_format, output.source and _SourceSheet(output.source)
    sheet_name = re.sub(r"[\[\]:*?/\\]", " ", file_format.sheet or "")[:31].strip("'")
    sheet = workbook.add_worksheet(sheet_name or None)
    cell_writers = {
        "text": sheet.write_string,
        "boolean": sheet.write_boolean,
        "error": sheet.write_error,
        "blank": sheet.write_blank,
    }
    get_cell_format = cache(lambda code: workbook.add_format({"num_format": code}) if code else None)

    def generate_cells(batch: OutputBatch, column: pd.Series, style: _ColumnStyle, quantiles: Any) -> Iterator[_Cell]:
        formats: Any = repeat(style.number_format)
        if (name := str(column.name)) in file_format.format_shares:
            formats = excel_formats.draw_formats(batch.rows, name, file_format, quantiles)
        source_indices = batch.find_source_cells(column, output.source).tolist()
        for text, source_index, code in zip(column_to_file_text(column), source_indices, formats, strict=False):
            if source_sheet and source_index >= 0 and (cell := source_sheet.get_cell(source_index, name, text)):
                yield cell
            elif text:
                cell_type, value = excel_formats.parse_excel_cell(text, style.cell_types, has_1904_epoch)
                yield cell_type, value, excel_formats.select_number_format(cell_type, style.cell_types, code)
            else:
                yield "blank", None, None

    row_index, rng, styles = 0, np.random.default_rng(0), list[_ColumnStyle]()
    for batch in output.batches:
        check_sheet_row_count(row_index + len(batch.rows))
        limits.check_cell_lengths(batch.rows)
        columns, quantiles = [column for _, column in batch.rows.items()], rng.random(len(batch.rows))
        if not styles:
            styles = [_infer_column_style(column, file_format) for column in columns]
            for index, header in enumerate(file_format.get_header_cells(batch.rows)):
                sheet.set_column(index, index, min(40, max(20 if styles[index].cell_types else 12, len(header) + 2)))
                sheet.write_string(0, index, header, workbook.add_format({"bold": True}))
        for cells in zip(*map(generate_cells, repeat(batch), columns, styles, repeat(quantiles)), strict=True):
            row_index += 1
            for index, (cell_type, value, code) in enumerate(cells):
                if cell_type in cell_writers:
                    cell_writers[cell_type](row_index, index, value, get_cell_format(code))
                else:
                    sheet.write_number(row_index, index, _ExactNumber(value), get_cell_format(code))


def _infer_column_style(column: pd.Series, file_format: FileFormat) -> _ColumnStyle:
    if column.dtype.kind in "iufbM":
        return _ColumnStyle(typed_cells.infer_cell_types(column), None)
    if file_format.file_type == "xlsx":
        name = str(column.name)
        return _ColumnStyle(tuple(file_format.cell_types.get(name, "").split()), file_format.number_formats.get(name))
    cell_types = typed_cells.infer_cell_types(column)
    decimal_counts = {len(text.partition(".")[2]) for text in set(column_to_file_text(column)) - {""}}
    decimals = decimal_counts.pop() if cell_types == ("number",) and len(decimal_counts) == 1 else 0
    return _ColumnStyle(cell_types, "0." + "0" * decimals if decimals else None)
