"""The xlsx reader."""

import io
import re
import zlib
from collections import Counter
from collections.abc import Sequence
from datetime import date, datetime, time
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from ctsyn_core.errors import CTSynError
from ctsyn_core.table.files import excel_formats, limits, typed_cells
from ctsyn_core.table.files.excel_xml import SheetInspector, SheetSummary
from ctsyn_core.table.files.file_format import FileFormat
from ctsyn_core.table.files.layout import FileRow, TableLayout, check_not_delimited, extract_table, make_column_names
from ctsyn_core.table.files.source_file import ParsedFile

_ARCHIVE_ERRORS = (BadZipFile, zlib.error, EOFError, RuntimeError)
_CONTENT_ERRORS = (CalamineError, ParseError, LookupError, StopIteration, ValueError)
_COVER_NAME_PATTERN = re.compile(
    r"(?i)\b(summary|overview|cover|read.?me|notes?|info|about|instructions|contents|codebook|dictionary|legend"
    r"|metadata|dashboard|pivot|totals?|übersicht|zusammenfassung|deckblatt|résumé|resumen|sommaire)\b"
)


def read_workbook(data: bytes, sheet_name: str | None, header_line: int | None) -> ParsedFile:
    try:
        with ZipFile(io.BytesIO(data)) as archive:
            limits.check_uncompressed_size(sum(entry.file_size for entry in archive.infolist()))
            archive.getinfo("xl/workbook.xml")  # Calamine would also accept ods and xlsb.
            return _read_sheet(archive, CalamineWorkbook.from_filelike(io.BytesIO(data)), sheet_name, header_line)
    except CTSynError:
        raise
    except _ARCHIVE_ERRORS + _CONTENT_ERRORS as error:
        raise CTSynError("The file is damaged or is not an xlsx workbook. Save it as xlsx or CSV.") from error


def list_sheet_names(data: bytes) -> list[str]:
    """Return the names of the worksheets in `data`, or an empty list if it is not a readable workbook."""
    try:
        with ZipFile(io.BytesIO(data)) as archive:
            limits.check_uncompressed_size(sum(entry.file_size for entry in archive.infolist()))
        sheets = CalamineWorkbook.from_filelike(io.BytesIO(data)).sheets_metadata
    except (CTSynError, *_ARCHIVE_ERRORS, *_CONTENT_ERRORS):
        return []
    return [sheet.name for sheet in sheets if sheet.typ == SheetTypeEnum.WorkSheet]


def _read_sheet(
    archive: ZipFile, workbook: CalamineWorkbook, requested_name: str | None, header_line: int | None
) -> ParsedFile:
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    sheet_names = [sheet.name for sheet in sheets]
    quoted_names = ", ".join(f'"{name}"' for name in sheet_names)
    if requested_name is not None and requested_name not in sheet_names:
        raise CTSynError(f'The workbook has no sheet "{requested_name}". It has {quoted_names}.')
    visible_names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    sheet_name = requested_name or _select_default_sheet(archive, visible_names or sheet_names)
    inspector = SheetInspector(archive, sheet_name)
    summary = inspector.summarize()  # Enforces the limits before Calamine allocates the sheet.
    worksheet = workbook.get_sheet_by_name(sheet_name, load_merged_cells=False)
    grid: list[Any] = worksheet.to_python(skip_empty_area=False, preserve_errors=True)
    file_rows = (FileRow(number, list(map(typed_cells.format_cell, cells))) for number, cells in enumerate(grid, 1))
    layout = extract_table([row for row in file_rows if "".join(row.cells).strip()], header_line)
    if requested_name is None and len(sheets) > 1:
        layout.notes.append(f'Sheet "{sheet_name}" was read. The workbook has {quoted_names}.')
    layout.notes.extend(_describe_unseen_cells(summary))

    all_rows = [layout.header, *layout.rows]
    nonempty_indices = [i for i in range(len(layout.header.cells)) if any(row.cells[i].strip() for row in all_rows)]
    layout = layout.select_columns(slice(nonempty_indices[0], nonempty_indices[-1] + 1))
    check_not_delimited(layout)
    file_format = FileFormat(
        file_type="xlsx",
        suffix=".xlsx",
        sheet=sheet_name,
        sheets=tuple(sheet_names),
        has_1904_epoch=inspector.has_1904_epoch,
        first_column_index=nonempty_indices[0],
    )
    return _parse_columns(layout, grid, inspector, file_format)


def _parse_columns(
    layout: TableLayout, grid: list[Any], inspector: SheetInspector, file_format: FileFormat
) -> ParsedFile:
    """Record each column's cell types and number formats, and format its dates and times uniformly."""
    parsed = layout.to_parsed_file(file_format)
    file_format, names = parsed.file_format, make_column_names(parsed.header_cells)
    sample_cells, formats_by_name = inspector.read_sample_cells(), {}
    for offset, name in enumerate(names):
        index = file_format.first_column_index + offset
        cells = [grid[row.line_number - 1][index] for row in layout.rows]
        if not (cell_types := _list_cell_types(cells)):
            continue
        formats_by_name[name] = formats = {
            row_index: inspector.get_number_format(xml_cell.style_index)
            for row_index, row in enumerate(layout.rows[: len(sample_cells)])
            if (xml_cell := sample_cells.get(row.line_number, {}).get(index))
            and excel_formats.is_same_family(typed_cells.CELL_TYPES_BY_CLASS.get(type(cells[row_index])), cell_types[0])
        }
        excel_formats.record_formats(file_format, name, formats.values())
        if set(cell_types) - {"number", "boolean", "error"}:
            if excel_formats.is_time_format(number_format := file_format.number_formats.get(name)):
                cells = [_to_duration(cell, file_format.has_1904_epoch) for cell in cells]
                cell_types = _list_cell_types(cells)
            if (day_first := excel_formats.is_day_first(number_format)) is not None:
                parsed.column_metadata.setdefault(name, {})["day_first"] = day_first
            parsed.columns[offset] = typed_cells.format_column(cells)
        file_format.cell_types[name] = " ".join(cell_types)
    columns = dict(zip(names, parsed.columns, strict=True))
    for name in file_format.format_shares:
        if lookup := excel_formats.find_format_lookup(formats_by_name[name], columns):
            file_format.format_lookups[name] = lookup
    return parsed


def _list_cell_types(cells: Sequence[Any]) -> list[str]:
    """Return the non-text types of `cells` by descending frequency. Omit "number" if most numerals are text."""
    class_counts = Counter(map(type, cells))
    if (number_count := class_counts[int] + class_counts[float]) < class_counts[str]:
        texts = (cell for cell in cells if type(cell) is str)
        if number_count and number_count < sum(
            typed_cells.parse_cell(text, ["number"])[0] == "number" for text in texts
        ):
            del class_counts[int], class_counts[float]
    cell_types = (typed_cells.CELL_TYPES_BY_CLASS.get(cell_class) for cell_class, _ in class_counts.most_common())
    return list(dict.fromkeys(filter(None, cell_types)))


def _to_duration(cell: Any, has_1904_epoch: bool) -> Any:
    """Convert a time of 24 hours or more, which Calamine returns as a date within a year of the epoch."""
    if not isinstance(cell, date) or cell.year > (1904 if has_1904_epoch else 1900):
        return cell
    timestamp = cell if isinstance(cell, datetime) else datetime.combine(cell, time())
    return timestamp - excel_formats.get_epoch(timestamp, has_1904_epoch)


def _describe_unseen_cells(summary: SheetSummary) -> list[str]:
    notes = []
    if count := summary.uncalculated_count:
        notes.append(
            f"Formulas that have no saved result were read as blanks: {count:,}. To calculate them, open the "
            "workbook in a spreadsheet program and save it."
        )
    if count := summary.hidden_row_count:
        notes.append(f"Hidden or filtered rows were read like the others: {count:,}. Delete them to leave them out.")
    return notes


def _select_default_sheet(archive: ZipFile, sheet_names: list[str]) -> str:
    """Return the first of `sheet_names` that is a table rather than a cover sheet, or else the likeliest one."""
    ranks = {}
    for name in sheet_names if len(sheet_names) > 1 else []:
        summary = SheetInspector(archive, name).summarize()
        is_long, is_cover = summary.row_count > limits.MIN_TABLE_ROWS, bool(_COVER_NAME_PATTERN.search(name))
        if is_long and not is_cover and summary.column_count > 2:
            return name
        # A cover sheet often lists keys and values in two columns.
        ranks[name] = (is_long, not is_cover, summary.column_count > 1, summary.row_count)
    return max(ranks, key=ranks.__getitem__, default=sheet_names[0])
