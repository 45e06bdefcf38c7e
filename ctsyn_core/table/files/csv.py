"""The CSV and TSV reader and writer."""

import codecs
import csv
import io
import tempfile
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, BinaryIO

from ctsyn_core.table.dtypes import column_to_file_text
from ctsyn_core.table.files import layout, limits
from ctsyn_core.table.files.dialect import detect_dialect, mask_quoted_cells
from ctsyn_core.table.files.file_format import FileFormat
from ctsyn_core.table.files.formula_escaping import describe_escaped_cells, escape_formulas
from ctsyn_core.table.files.layout import FileRow
from ctsyn_core.table.files.source_file import ParsedFile, SourceFile, TableOutput
from ctsyn_core.table.files.text_decoding import decode_lines, resolve_encoding

_MAX_UNPARSED_LINES = 20


def read_csv(data: bytes, separator: str | None, encoding: str | None, header_line: int | None) -> ParsedFile:
    resolved_encoding = resolve_encoding(data, encoding)
    first_lines = list(islice(decode_lines(data, resolved_encoding), limits.MAX_NON_DATA_LINES))
    file_format = detect_dialect(first_lines, resolved_encoding, separator)
    line_count, separator_count = max(data.count(b"\n"), data.count(b"\r")), data.count(file_format.separator.encode())
    if line_count > limits.MAX_TABLE_ROWS or line_count + separator_count > limits.MAX_TABLE_CELLS:
        _check_shape(_parse_rows(data, file_format), header_line)
    table = layout.extract_table(list(_parse_rows(data, file_format)), header_line)
    if encoding is None and resolved_encoding == "cp1252":
        table.notes.append("The file was read as cp1252. If letters look wrong, choose another encoding.")
    if separator is None and len(table.header.cells) == 1:
        layout.check_not_delimited(table)
        table.notes.append("Only one column was found. If there are more, choose the separator.")
    return table.to_parsed_file(file_format)


def _check_shape(rows: Iterator[FileRow], header_line: int | None) -> None:
    """Check the limits while retaining only the first and last `rows`, which contain any that are not data."""
    head = list(islice(rows, layout.SAMPLE_ROW_COUNT + (header_line or 0)))
    tail = deque(enumerate(rows, 1), maxlen=limits.MAX_NON_DATA_LINES)
    table = layout.extract_table([*head, *(row for _, row in tail)], header_line)
    limits.check_shape(len(table.rows) + (tail[-1][0] - len(tail) if tail else 0), len(table.header.cells))


def _parse_rows(data: bytes, file_format: FileFormat) -> Iterator[FileRow]:
    row_count = 0
    for row, _ in _parse_records(data, file_format):
        if any(map(str.strip, row.cells)):
            row_count += 1
            limits.check_shape(row_count - limits.MAX_NON_DATA_LINES, len(row.cells))
            yield row


def _parse_records(data: bytes, file_format: FileFormat) -> Iterator[tuple[FileRow, str]]:
    """Yield each record with its text. After an unclosed quote, parsing resumes on the next line."""
    lines, record_lines, line_number = decode_lines(data, file_format.encoding), list[str](), 1

    def record_line(line: str) -> str:
        if len(line) > limits.MAX_CELL_LENGTH:  # Count the cells before `csv.reader` allocates them.
            limits.check_shape(0, mask_quoted_cells(line).count(file_format.separator))
        record_lines.append(line)
        return line

    if file_format.has_separator_line:
        yield FileRow(1, []), next(lines)
        line_number += 1
    dialect: Any = {"delimiter": file_format.separator, "skipinitialspace": file_format.has_space_after_separator}
    unparsed_line_numbers: list[int] = []
    while len(unparsed_line_numbers) <= _MAX_UNPARSED_LINES:
        try:
            for cells in csv.reader(map(record_line, lines), strict=True, **dialect):
                yield FileRow(line_number, cells), "".join(record_lines)
                line_number += len(record_lines)
                record_lines.clear()
            return
        except csv.Error as error:
            if "field limit" in str(error) and len(record_lines) == 1:
                raise limits.make_cell_length_error(f"line {line_number}") from error
            yield FileRow(line_number, [record_lines[0].strip()], has_unclosed_quote=True), record_lines[0]
            unparsed_line_numbers.append(line_number)
            lines, line_number = chain(record_lines[1:], lines), line_number + 1
            record_lines.clear()
    raise layout.make_quote_error(unparsed_line_numbers[0])


def write_csv(output: TableOutput, file: BinaryIO) -> list[str]:
    escaped_counts = Counter[str]()

    def format_batches() -> Iterator[str]:
        if output.file_format.has_separator_line:
            yield f"sep={output.file_format.separator}{output.file_format.line_terminator}"
        for batch_index, batch in enumerate(output.batches):
            columns = [column_to_file_text(column) for _, column in batch.rows.items()]
            for texts, header_cell in zip(columns, output.file_format.get_header_cells(batch.rows), strict=True):
                texts[:0] = [header_cell] * (batch_index == 0)
                escaped_counts[header_cell] += len(escape_formulas(texts))
            yield _format_rows(zip(*columns, strict=True), output.file_format)

    return _write_text(format_batches(), file, output.file_format) + describe_escaped_cells(escaped_counts)


def patch_csv(source: SourceFile, file: BinaryIO) -> list[str]:
    """Copy `source`, rewriting only the records that have an imputed cell or a formula to escape."""
    file_format, names, escaped_counts = source.file_format, list(source.rows.columns), Counter[str]()
    line_numbers = file_format.line_numbers.tolist()
    texts_by_line = {line_numbers[row_index]: texts for row_index, texts in source.find_imputed_cells().items()}

    def format_records() -> Iterator[str]:
        for row, record_text in _parse_records(source.data, file_format):
            imputed_texts = texts_by_line.get(row.line_number, {})
            # A spreadsheet splits a line with an unclosed quote in its own way, so check every possible cell.
            old_cells = (
                row.cells[0].replace('"', "").split(file_format.separator) if row.has_unclosed_quote else row.cells
            )
            cells = [imputed_texts.get(index, cell) for index, cell in enumerate(old_cells)]
            escaped_counts.update(names[min(index, len(names) - 1)] for index in escape_formulas(cells))
            yield record_text if cells == old_cells else _format_rows([cells], file_format)

    return _write_text(format_records(), file, file_format) + describe_escaped_cells(escaped_counts)


def _write_text(texts: Iterable[str], file: BinaryIO, file_format: FileFormat) -> list[str]:
    """Encode `texts` and return notes. They are spooled, since any of them can force a fallback to UTF-8."""
    encoding, notes = resolve_encoding(b"", file_format.encoding), []
    with tempfile.SpooledTemporaryFile(2**26, "w+", encoding="utf-8", newline="") as spool:
        for text in texts:
            try:
                text.encode(encoding)
            except UnicodeEncodeError:
                notes.append(f"Some letters do not exist in {encoding}, so the file is in UTF-8.")
                encoding = "utf-8-sig"
            spool.write(text)
        spool.seek(0)
        file.writelines(codecs.iterencode(iter(lambda: spool.read(2**20), ""), encoding))
    return notes


def _format_rows(rows: Iterable[Iterable[str]], file_format: FileFormat) -> str:
    buffer, separator = io.StringIO(), file_format.separator
    quoting: Any = csv.QUOTE_ALL if file_format.is_fully_quoted else csv.QUOTE_MINIMAL
    csv.writer(buffer, delimiter=separator, lineterminator=file_format.line_terminator, quoting=quoting).writerows(rows)
    if not file_format.has_space_after_separator:
        return buffer.getvalue()
    # `csv.writer` has no two-character delimiter. The even-indexed segments are the text outside quotes.
    segments = buffer.getvalue().split('"')
    segments[::2] = [segment.replace(separator, separator + " ") for segment in segments[::2]]
    return '"'.join(segments)
