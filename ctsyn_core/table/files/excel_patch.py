"""Insertion of imputed cells into a copy of the source workbook, whose other bytes stay as they are.

Spreadsheet libraries that load and save a workbook drop its charts and the saved results of its formulas.
"""

import io
import re
from collections import Counter, defaultdict
from typing import BinaryIO
from xml.sax.saxutils import escape
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from xlsxwriter.utility import xl_rowcol_to_cell

from ctsyn_core.table.files import excel_formats
from ctsyn_core.table.files.excel_xml import FORMULA_PATTERN, SheetInspector, XmlCell, find_rows, parse_cells
from ctsyn_core.table.files.source_file import SourceFile

_STYLE_SAMPLE_SIZE = 2000
_CALCULATION_TAG_PATTERN = re.compile(rb"(<(?:\w+:)?calcPr\b)([^<>]*)")
_UNWRITABLE_PATTERN = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def patch_workbook(source: SourceFile, file: BinaryIO) -> list[str]:
    buffer = io.BytesIO()
    with ZipFile(io.BytesIO(source.data)) as archive, ZipFile(buffer, "w") as patched:
        inspector = SheetInspector(archive, source.file_format.sheet or "")
        sheet_xml, notes = _patch_sheet(archive.read(inspector.sheet_path), inspector, source)
        workbook_xml = _CALCULATION_TAG_PATTERN.sub(_request_recalculation, archive.read("xl/workbook.xml"))
        parts = {inspector.sheet_path: sheet_xml, "xl/workbook.xml": workbook_xml}
        for entry in archive.infolist():
            content = parts.get(entry.filename) or archive.read(entry)
            patched.writestr(ZipInfo(entry.filename, entry.date_time), content, ZIP_DEFLATED)
    file.write(buffer.getbuffer())
    return notes


def _request_recalculation(tag: re.Match[bytes]) -> bytes:
    return tag[1] + b' fullCalcOnLoad="1"' + re.sub(rb"""\sfullCalcOnLoad=["']\w*["']""", b"", tag[2])


def _patch_sheet(xml: bytes, inspector: SheetInspector, source: SourceFile) -> tuple[bytes, list[str]]:
    file_format, line_numbers = source.file_format, source.file_format.line_numbers.tolist()
    rows = find_rows(xml)
    style_counts: dict[int, Counter[int]] = defaultdict(Counter)
    for number in line_numbers[:: 1 + len(line_numbers) // _STYLE_SAMPLE_SIZE]:
        for index, cell in parse_cells(rows[number]).items():
            style_counts[index][cell.style_index] += cell.type == b"n" and bool(cell.value)

    segments, offset, skipped_count = [], 0, 0
    for row_index, texts in source.find_imputed_cells().items():
        number = line_numbers[row_index]
        match, cells = rows[number], parse_cells(rows[number])
        cell_xml = {index: cell.xml for index, cell in cells.items()}
        for column_index, text in texts.items():
            index = file_format.first_column_index + column_index
            if index in cells and cells[index].has_formula:
                skipped_count += 1
                continue
            cell_types = file_format.cell_types.get(source.rows.columns[column_index], "").split()
            cell_type, value = excel_formats.parse_excel_cell(text, cell_types, file_format.has_1904_epoch)
            style_index = _select_style(cells.get(index), cell_type, style_counts[index], inspector)
            attributes = f'r="{xl_rowcol_to_cell(number - 1, index)}" s="{style_index}"'
            cell_xml[index] = _format_cell_xml(match["prefix"].decode(), attributes, cell_type, value).encode()
        segments += [xml[offset : match.start("body")], *(cell_xml[index] for index in sorted(cell_xml))]
        offset = match.end("body")

    notes = [f"Imputed values that were not written, since the cell has a formula: {skipped_count:,}."] * bool(
        skipped_count
    )
    if FORMULA_PATTERN.search(xml):
        notes.append("Formulas were kept. Their results are updated when a spreadsheet program opens the file.")
    return b"".join([*segments, xml[offset:]]), notes


def _select_style(cell: XmlCell | None, cell_type: str, style_counts: Counter[int], inspector: SheetInspector) -> int:
    """Keep the style of `cell`, unless it lacks the number format of the most common style in `style_counts`."""
    cell_style = cell.style_index if cell else 0
    if cell_type in ("text", "boolean", "error") or inspector.get_number_format(cell_style) or not style_counts.total():
        return cell_style
    modal_style = style_counts.most_common(1)[0][0]
    return modal_style if inspector.get_number_format(modal_style) or not cell else cell_style


def _format_cell_xml(prefix: str, attributes: str, cell_type: str, value: object) -> str:
    if cell_type == "text":
        text = escape(_UNWRITABLE_PATTERN.sub(lambda match: f"_x{ord(match[0]):04X}_", str(value)))
        body = f'<{prefix}is><{prefix}t xml:space="preserve">{text}</{prefix}t></{prefix}is>'
    else:
        body = f"<{prefix}v>{int(value) if isinstance(value, bool) else str(value).removesuffix('.0')}</{prefix}v>"
    xml_type = {"text": "inlineStr", "boolean": "b", "error": "e"}.get(cell_type, "n")
    return f'<{prefix}c {attributes} t="{xml_type}">{body}</{prefix}c>'
