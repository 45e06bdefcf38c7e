"""Separation of a table's header and data rows from titles, units, totals and footnotes."""

import math
import re
from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass
from itertools import count
from statistics import mode

from ctsyn_core.errors import CTSynError
from ctsyn_core.table.files.file_format import FileFormat, pack_line_numbers
from ctsyn_core.table.files.header_detection import DataProfile, detect_header_index, drop_blank_cells, is_import_id_row
from ctsyn_core.table.files.source_file import ColumnMetadata, ParsedFile

SAMPLE_ROW_COUNT = 200
TOTALS_REASON = "a row of totals"
_TOTAL_LABEL_PATTERN = re.compile(
    r"(?i)(grand |overall )?total(s|e|es|t)?|sum|summe|gesamt(summe|ergebnis)?|totaal|suma|合计|合計|итого"
)


@dataclass(frozen=True, slots=True)
class FileRow:
    line_number: int
    cells: list[str]
    has_unclosed_quote: bool = False
    """If true, `cells` holds only the unparsed line, which is acceptable in a title or a footnote."""


@dataclass(frozen=True)
class TableLayout:
    header: FileRow
    rows: list[FileRow]
    notes: list[str]
    descriptions: list[str]
    """The cells of a header line that describes the columns; empty if there is none."""

    def select_columns(self, columns: slice) -> TableLayout:
        header, *rows = (FileRow(row.line_number, row.cells[columns]) for row in [self.header, *self.rows])
        return TableLayout(header, rows, self.notes, self.descriptions[columns])

    def to_parsed_file(self, file_format: FileFormat) -> ParsedFile:
        file_format = replace(
            file_format,
            header_line=self.header.line_number,
            notes=tuple(self.notes),
            packed_line_numbers=pack_line_numbers([row.line_number for row in self.rows]),
        )
        pairs = zip(make_column_names(self.header.cells), self.descriptions, strict=False)
        metadata: ColumnMetadata = {name: {"description": text} for name, text in pairs if text.strip()}
        columns = list(map(list, zip(*(row.cells for row in self.rows), strict=True)))
        return ParsedFile(self.header.cells, columns, file_format, metadata)


def extract_table(file_rows: list[FileRow], header_line: int | None) -> TableLayout:
    """Split the non-empty `file_rows` into header and data rows. Every dropped row is reported in `notes`."""
    if not file_rows:
        raise CTSynError("The file is empty.")
    header_index = _find_header_index(file_rows, header_line)
    header, rows = file_rows[header_index], file_rows[header_index + 1 :]
    notes = [f"The header is on line {header.line_number}; what is above it was left out."] if header_index else []

    descriptions = []
    if len(rows) > 1 and is_import_id_row(rows[1].cells):
        notes.append(_describe_dropped_rows(rows[:2], "a further line of a Qualtrics header"))
        descriptions, rows = rows[0].cells, rows[2:]
    if repeated_headers := [row for row in rows if row.cells == header.cells and len(drop_blank_cells(row.cells)) > 1]:
        notes.append(_describe_dropped_rows(repeated_headers, "a repeat of the header"))
        rows = [row for row in rows if row.cells != header.cells]
    if len(drop_blank_cells(header.cells)) > 1 and (footnotes := _find_footnotes(rows)):
        notes.append(_describe_dropped_rows(footnotes, "a note below the table"))
        rows = rows[: -len(footnotes)]
    if unparsed_row := next((row for row in [header, *rows] if row.has_unclosed_quote), None):
        raise make_quote_error(unparsed_row.line_number)
    if len(rows) > 1 and DataProfile([row.cells for row in rows[1:SAMPLE_ROW_COUNT]]).is_units_row(rows[0].cells):
        notes.append(_describe_dropped_rows([rows.pop(0)], "a row of units or labels"))
    if not rows:
        raise CTSynError("The file has a header but no rows.")
    if _is_totals_row(rows[-1], rows[:-1]):
        notes.append(_describe_dropped_rows([rows.pop()], TOTALS_REASON))
    return TableLayout(*_align_cell_counts(header, rows), notes, descriptions)


def make_quote_error(line_number: int) -> CTSynError:
    return CTSynError(
        f"A quoted cell on line {line_number} does not end with a quote. Close it, and double any quote inside."
    )


def check_not_delimited(layout: TableLayout) -> None:
    """Raise if the only column of `layout` holds the lines of a CSV file."""
    header, *other_cells = layout.header.cells
    for separator in [] if other_cells else ",;\t|":
        # A single separator before a space is punctuation, as in "Surname, first name".
        if (count := header.count(separator)) > (f"{separator} " in header):
            sample = layout.rows[:SAMPLE_ROW_COUNT]
            if sum(row.cells[0].count(separator) >= count for row in sample) >= 0.9 * len(sample):
                raise CTSynError(
                    f'Each row is one cell whose values are separated by {separator!r}, as in "{header[:40]}". '
                    "Split them with Data > Text to Columns in a spreadsheet program, and save the file again."
                )


def make_column_names(header_cells: Sequence[str]) -> list[str]:
    """Return stripped, non-empty, unique names. A generated name never collides with one of `header_cells`."""
    original_names = set(map(str.strip, header_cells))
    names: dict[str, None] = {}
    for column_number, original_name in enumerate(map(str.strip, header_cells), 1):
        name = stem = original_name or f"Column {column_number}"
        suffixes = count(2)
        while name in names or (name != original_name and name in original_names):
            name = f"{stem} ({next(suffixes)})"
        names[name] = None
    return list(names)


def _find_header_index(rows: list[FileRow], header_line: int | None) -> int:
    if header_line is None:
        sample = rows[:SAMPLE_ROW_COUNT]
        return detect_header_index([row.line_number for row in sample], [row.cells for row in sample])
    for index, row in enumerate(rows):
        if row.line_number == header_line:
            return index
    raise CTSynError(f"Line {header_line} is empty or not in the file, so it cannot be the header line.")


def _describe_dropped_rows(rows: list[FileRow], reason: str) -> str:
    numbers = ", ".join(str(row.line_number) for row in rows[:5]) + f" and {len(rows) - 5} more" * (len(rows) > 5)
    subject = f"Line {numbers} was" if len(rows) == 1 else f"Lines {numbers} were each"
    return f"{subject} left out as {reason}."


def _find_footnotes(rows: list[FileRow]) -> list[FileRow]:
    """Return the trailing rows that hold a single phrase each and follow an empty line."""
    end = len(rows)
    while end and len(cells := drop_blank_cells(rows[end - 1].cells)) == 1 and re.search(r"[^\W\d].* \S", cells[0]):
        end -= 1
    for start in range(max(end, 2), len(rows)):
        earlier_line, previous_line, line = (row.line_number for row in rows[start - 2 : start + 1])
        if line - previous_line > previous_line - earlier_line:
            return rows[start:]
    return []


def _is_totals_row(candidate: FileRow, rows: list[FileRow]) -> bool:
    """Require a cell that equals its column's sum in `rows` as well as a label, since "Total" can be a value."""
    if not rows or not _TOTAL_LABEL_PATTERN.fullmatch(drop_blank_cells(candidate.cells)[0].rstrip(": ")):
        return False
    if len(drop_blank_cells(candidate.cells)) == 1 < len(candidate.cells):  # The sums are uncalculated formulas.
        return True
    for index, cell in enumerate(candidate.cells):
        for decimal_mark in ".,":
            amounts = (_parse_amount(row.cells[index], decimal_mark) for row in rows if index < len(row.cells))
            if (total := _parse_amount(cell, decimal_mark)) and math.isclose(total, sum(amounts), rel_tol=1e-3):
                return True
    return False


def _parse_amount(cell: str, decimal_mark: str) -> float:
    digits = re.sub(rf"[^\d{decimal_mark}-]", "", cell).replace(decimal_mark, ".")
    return float(digits) if re.fullmatch(r"-?\d+(\.\d+)?", digits) else 0.0


def _align_cell_counts(header: FileRow, rows: list[FileRow]) -> tuple[FileRow, list[FileRow]]:
    """Drop the trailing separators of the header, or of the rows. Any other mismatch would shift cells, so raise."""
    width, modal_width = len(header.cells), mode(len(row.cells) for row in rows)
    if modal_width < width and not drop_blank_cells(header.cells[modal_width:]):
        header, width = FileRow(header.line_number, header.cells[:modal_width]), modal_width
    for row in rows:
        if width < modal_width == len(row.cells) and not drop_blank_cells(row.cells[width:]):
            del row.cells[width:]
        if (cell_count := len(row.cells)) != width:
            names = make_column_names(header.cells)
            diagnosis = (
                f'column "{names[cell_count]}" is missing. Add the missing cells'
                if cell_count < width
                else f'column {width + 1}, after "{names[-1]}", is extra. Quote cells that contain the separator'
            )
            raise CTSynError(
                f"Line {row.line_number} has {cell_count} cell{'s' * (cell_count != 1)} and the header on line "
                f"{header.line_number} has {width}, so {diagnosis}, or specify another separator or header line."
            )
    return header, rows
