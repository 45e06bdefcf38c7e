"""Detection of a CSV file's separator, quoting and line terminator."""

import re

from ctsyn_core.errors import CTSynError
from ctsyn_core.table.files.file_format import FileFormat

_CANDIDATE_SEPARATORS = ",;\t|"
_MAX_SCAN_LENGTH = 1_000_000
_SAMPLE_LENGTH = 10_000
_QUOTED_CELL_MASK = "quoted_cell"
_JSON_OR_MARKUP_PATTERN = re.compile(r'\s*(\{\s*"|\[\s*[\[{]|<[?!]\w|<html|<table|\{\\rtf)', re.IGNORECASE)


def detect_dialect(first_lines: list[str], encoding: str, separator: str | None) -> FileFormat:
    """Return the format of the file that starts with `first_lines`. A `separator` of None is detected."""
    text = "".join(first_lines)[:_MAX_SCAN_LENGTH]
    if not (sample := text[:_SAMPLE_LENGTH]):
        raise CTSynError("The file is empty.")
    if _JSON_OR_MARKUP_PATTERN.match(sample) or len(re.findall(r"[\x00-\x08\x0e-\x1a]", sample)) > len(sample) / 10:
        raise CTSynError("The file is not a table. Use CSV, xlsx, Parquet, SPSS or Stata, or specify its encoding.")
    declaration = re.fullmatch(r'"?sep=(.)"?\W*', first_lines[0], re.IGNORECASE)
    lines = [line for line in mask_quoted_cells(text).splitlines() if line.strip()]
    separator = separator or (declaration[1] if declaration else _detect_separator(lines))
    if separator in '"\r\n':
        raise CTSynError("The separator cannot be a quote or a line break.")

    # The second half of the lines is taken to lie below any title and header.
    rows = [line.split(separator) for line in lines[len(lines) // 2 :]]
    cell_prefixes = {cell[:2] for row in rows for cell in row[1:] if cell}
    return FileFormat(
        suffix=".tsv" if separator == "\t" else ".csv",
        separator=separator,
        encoding=encoding,
        line_terminator="\r\n" if first_lines[0].endswith("\r\n") else "\r" if first_lines[0].endswith("\r") else "\n",
        has_separator_line=bool(declaration),
        has_space_after_separator={prefix[0] for prefix in cell_prefixes} == {" "} and "  " not in cell_prefixes,
        is_fully_quoted=all(cell.strip() == _QUOTED_CELL_MASK for row in rows for cell in row),
    )


def mask_quoted_cells(text: str) -> str:
    """Replace each quoted cell with a placeholder, so that every remaining separator delimits cells."""
    return re.sub(r'(?<![^\W_])(?:"[^"]*")+', _QUOTED_CELL_MASK, text)


def _detect_separator(lines: list[str]) -> str:
    text = "\n".join(lines)
    # A comma that occurs only between digits is the decimal or thousands separator of a single column.
    candidates = [candidate for candidate in _CANDIDATE_SEPARATORS if candidate in re.sub(r"(?<=\d),(?=\d)", "", text)]
    if not candidates:
        return ";" if "," in text and "," not in lines[0] else ","
    if len(candidates) == 1 and candidates[0] in lines[0]:
        return candidates[0]

    import clevercsv  # Deferred: the import is slow, and most files are unambiguous.

    sample_lines = lines[:2] + lines[2 :: 1 + len(text) // _SAMPLE_LENGTH]
    sample = "\n".join(line[:_SAMPLE_LENGTH] for line in sample_lines).replace("\0", "")
    dialect = clevercsv.Detector().detect(sample, delimiters=candidates)
    if dialect and dialect.delimiter and sum(dialect.delimiter in line for line in lines) > len(lines) / 2:
        return dialect.delimiter
    return max(_CANDIDATE_SEPARATORS, key=lambda candidate: (lines[0].count(candidate), candidate not in text))
