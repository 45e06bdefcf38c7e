"""Sheet properties that Calamine does not expose: size before loading, number formats and raw cells.

Calamine allocates a sheet as a dense grid and copies a shared string into every cell that references it, so a file
of a few kilobytes can exhaust memory and abort the process.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple
from xml.etree import ElementTree
from zipfile import ZipFile

from ctsyn_core.errors import CTSynError
from ctsyn_core.table.files import limits
from ctsyn_core.table.files.file_format import NumberFormatCode

_TAG_PREFIX = rb"<(?:\w+:)?"
_NONEMPTY_CELL_PATTERN = re.compile(_TAG_PREFIX + rb"""c\s[^<>]*?\br=["']([A-Za-z]+)(\d+)[^<>]*(?<!/)><(?!/)""")
_ROW_PATTERN = re.compile(
    rb"(?s)<(?P<prefix>(?:\w+:)?)row(?P<attributes>\s[^<>]*?|)(?:/>|>(?P<body>.*?)</(?P=prefix)row>)"
)
_CELL_PATTERN = re.compile(rb"(?s)(<((?:\w+:)?)c(\s[^<>]*?|)(?:/>|>(.*?)</\2c>))")
_ATTRIBUTE_PATTERN = re.compile(rb"""\s([rst])=["']([^"']*)""")
_VALUE_PATTERN = re.compile(_TAG_PREFIX + rb"v(?:\s[^<>]*)?>([^<]*)")
FORMULA_PATTERN = re.compile(_TAG_PREFIX + rb"f[\s/>]")
_HIDDEN_ROW_PATTERN = re.compile(_TAG_PREFIX + rb"""row\s[^<>]*hidden=["'](?:1|true)[^<>]*(?<!/)>""")
_STRING_REFERENCE_PATTERN = re.compile(rb"""t=["']s["'][^<>]*>\s*<[\w:]*v>(\d+)""")
_XML_CHUNK_BYTES = 2**22


class XmlCell(NamedTuple):
    xml: bytes
    type: bytes
    """The `t` attribute: "n" for a number or date, "b" for a boolean, "e" for an error, and others for text."""
    style_index: int
    value: bytes
    has_formula: bool


@dataclass
class SheetSummary:
    row_count: int = 0
    """The number of non-empty rows."""
    column_count: int = 0
    hidden_row_count: int = 0
    uncalculated_count: int = 0
    """The number of formulas without a saved result."""


class SheetInspector:
    def __init__(self, archive: ZipFile, sheet_name: str) -> None:
        self._archive = archive
        relationships = [element.attrib for element in self._parse_part("xl/_rels/workbook.xml.rels")]
        paths_by_id = {item["Id"]: posixpath.join("/xl", item["Target"])[1:] for item in relationships}
        self._paths_by_type = {item["Type"].rpartition("/")[2]: paths_by_id[item["Id"]] for item in relationships}
        workbook = self._parse_part("xl/workbook.xml")
        self.has_1904_epoch = any(item.get("date1904") in ("1", "true") for item in workbook.iterfind("{*}workbookPr"))
        sheets = workbook.iterfind("{*}sheets/{*}sheet")
        attributes = next(sheet.attrib for sheet in sheets if sheet.get("name") == sheet_name)
        self.sheet_path = next(paths_by_id[value] for key, value in attributes.items() if key.endswith("}id"))
        self._number_formats = self._read_number_formats() if "styles" in self._paths_by_type else {}

    def summarize(self) -> SheetSummary:
        """Scan the sheet without loading it. Raise if it exceeds a limit."""
        strings_path = self._paths_by_type.get("sharedStrings")
        strings_xml = self._archive.read(strings_path) if strings_path else b""
        string_lengths = [len(string) for string in re.split(_TAG_PREFIX + rb"si\b", strings_xml)[1:]]
        summary, last_row_number, text_size = SheetSummary(), 0, 0
        for chunk in self._read_chunks():
            if references := _NONEMPTY_CELL_PATTERN.findall(chunk):
                column_letters, row_numbers = map(set, zip(*references, strict=True))
                column_count, row_count = 1 + max(map(_parse_column_index, column_letters)), len(row_numbers)
                last_row_number = max(last_row_number, *map(int, row_numbers))
            else:  # Cell references are optional. Cells without one are consecutive.
                cell_counts = [row.count(b"/c>") + row.count(b":c>") for row in chunk.split(b"row>")]
                column_count, row_count = max(cell_counts), sum(map(bool, cell_counts))
                last_row_number += row_count
            summary.row_count += row_count
            summary.column_count = max(summary.column_count, column_count)
            limits.check_shape(last_row_number - limits.MAX_NON_DATA_LINES, summary.column_count)
            reference_counts = Counter(_STRING_REFERENCE_PATTERN.findall(chunk))
            text_size += sum(string_lengths[int(index)] * count for index, count in reference_counts.items())
            limits.check_uncompressed_size(text_size)
            summary.hidden_row_count += len(_HIDDEN_ROW_PATTERN.findall(chunk)) if b"hidden=" in chunk else 0
            if FORMULA_PATTERN.search(chunk):
                cells = _iterate_cells(chunk)
                summary.uncalculated_count += sum(c.has_formula and c.type == b"n" and not c.value for _, c in cells)
        return summary

    def read_sample_cells(self) -> dict[int, dict[int, XmlCell]]:
        """Return the cells of the first chunk, by row number and column index."""
        xml = next(self._read_chunks(), b"") + b"</row>"  # A chunk ends at a cell boundary.
        return {number: parse_cells(row) for number, row in find_rows(xml).items()}

    def get_number_format(self, style_index: int) -> NumberFormatCode:
        return self._number_formats.get(style_index, 0)

    def _read_number_formats(self) -> dict[int, NumberFormatCode]:
        styles = self._parse_part(self._paths_by_type["styles"])
        codes_by_id = {item.get("numFmtId"): item.get("formatCode") for item in styles.iterfind("{*}numFmts/{*}numFmt")}
        format_ids = [style.get("numFmtId", "0") for style in styles.iterfind("{*}cellXfs/{*}xf")]
        codes = [codes_by_id.get(format_id) or int(format_id) for format_id in format_ids]
        return {index: code for index, code in enumerate(codes) if str(code).lower() != "general"}

    def _read_chunks(self) -> Iterator[bytes]:
        """Yield the sheet's XML in chunks that end at a cell boundary."""
        remainder = b""
        with self._archive.open(self.sheet_path) as file:
            while block := file.read(_XML_CHUNK_BYTES):
                chunk, closing_tag, remainder = (remainder + block).rpartition(b"c>")
                if len(remainder) > _XML_CHUNK_BYTES * 4:
                    raise CTSynError("The sheet contains too much data outside its cells. Save it as CSV.")
                yield chunk + closing_tag

    def _parse_part(self, path: str) -> ElementTree.Element:
        # An element tree takes about 20 times the memory of its XML.
        limits.check_uncompressed_size(self._archive.getinfo(path).file_size * 20)
        return ElementTree.fromstring(self._archive.read(path))


def find_rows(xml: bytes) -> dict[int, re.Match[bytes]]:
    """Return the match of `_ROW_PATTERN` for each row number. Parsed cells would take far more memory."""
    rows, number = {}, 0
    for row in _ROW_PATTERN.finditer(xml):
        number = int(dict(_ATTRIBUTE_PATTERN.findall(row["attributes"])).get(b"r", number + 1))
        rows[number] = row
    return rows


def parse_cells(row: re.Match[bytes]) -> dict[int, XmlCell]:
    """Return the cells of `row` by column index."""
    return dict(_iterate_cells(row["body"] or b""))


def _iterate_cells(xml: bytes) -> Iterator[tuple[int, XmlCell]]:
    index = -1
    for cell_xml, _, attribute_xml, body in _CELL_PATTERN.findall(xml):
        attributes, value = dict(_ATTRIBUTE_PATTERN.findall(attribute_xml)), _VALUE_PATTERN.search(body)
        index = _parse_column_index(attributes[b"r"].rstrip(b"0123456789")) if b"r" in attributes else index + 1
        cell_type, style_index = attributes.get(b"t", b"n"), int(attributes.get(b"s") or 0)
        yield (
            index,
            XmlCell(cell_xml, cell_type, style_index, value[1] if value else b"", bool(FORMULA_PATTERN.search(body))),
        )


@lru_cache(maxsize=1024)
def _parse_column_index(letters: bytes) -> int:
    """Convert column letters to an index: A is 0, Z is 25 and AA is 26."""
    return sum((letter - 64) * 26**power for power, letter in enumerate(letters.upper()[::-1][:4])) - 1
