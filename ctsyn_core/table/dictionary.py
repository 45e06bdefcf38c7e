"""Import of column descriptions and value labels from a data dictionary into a card."""

import csv
import io
import re
from collections.abc import Iterator, Sequence

import pandas as pd

from ctsyn_core.errors import CTSynError
from ctsyn_core.table.card import TableCard
from ctsyn_core.table.files.reader import XLSX_SIGNATURE, read_table
from ctsyn_core.table.files.text_decoding import decode_lines, resolve_encoding
from ctsyn_core.table.header_keywords import ColumnHeader, make_word_set

type DictionarySource = str | bytes
type _DictionaryEntry = tuple[str, str, str]
"""A column's name, description and unparsed value labels."""

_TOKEN = r'\s*("(?:[^"]|"")*"|[^;=\n]*?)\s*'
_VALUE_LABEL_PATTERN = re.compile(rf"{_TOKEN}={_TOKEN}(?:[;\n][;\s]*|$)")
_LIST_ITEM_PATTERN = re.compile(r"(?:[-*•]\s+|\d+[.)]\s+)?[`*]*(.{1,200}?)[`*]*(?::|\s[-–—=]+\s|\s\s)\s*(.+)")
_CODE_PATTERN = re.compile(r"-?\d+(\.\d+)?|[\w.+-]{1,12}")
_CODE_HEADER_WORDS = make_word_set("code value level category codes values")
_HEADER_WORDS_BY_FIELD = {
    "labels": make_word_set("values codes coding levels categories choices options labels"),
    "description": make_word_set("description meaning definition label question explanation notes"),
    "name": make_word_set("name column variable field attribute feature var header"),
}


def parse_value_labels(text: str) -> dict[str, str]:
    """Parse `1 = female; 2 = male`, `1=female, 2=male` or `1, female | 2, male` into labels by code."""
    text = text.strip()
    if "=" not in text:
        text = re.sub(r"(?:^|[;|\n]|,(?=\s*-?\w+\s*:))\s*(-?[\w.]+)\s*(?:[:,]| - )", r";\1=", text).lstrip(";")
    elif '"' not in text:
        text = re.sub(r"[,|](?=[^,|;=]*=)", ";", text)
    labels, offset = {}, 0
    while offset < len(text):
        if not (match := _VALUE_LABEL_PATTERN.match(text, offset)):
            raise CTSynError(f'Could not parse "{text[offset : offset + 40]}". Write labels as: 1 = female; 2 = male')
        code, label = (re.sub(r'(?s)^"(.*)"$', r"\1", token).replace('""', '"') for token in match.groups())
        labels[code], offset = label, match.end()
    return labels


def apply_dictionary(
    source: DictionarySource | Sequence[DictionarySource], card: TableCard, *, encoding: str = "cp1252"
) -> tuple[TableCard, list[str]]:
    """Return `card` with the descriptions and labels in `source`, and the names in `source` that match no column.

    `source` lists "name: description", or is a table of name, description and value labels. Of several sources, the
    last takes precedence. `encoding` is the table's, and applies to bytes that are neither UTF-8 nor UTF-16.
    `card` must list the table's columns, as an inferred card does.
    """
    names_by_key = {_normalize_name(name): name for name in card.columns} | {name: name for name in card.columns}
    texts = [_read_text(item, encoding) for item in ([source] if isinstance(source, str | bytes) else source)]
    entries, unmatched_names = [entry for text in texts for entry in _parse_entries(text, set(names_by_key))], []
    for entry_name, description, label_text in entries:
        if (name := names_by_key.get(entry_name, names_by_key.get(_normalize_name(entry_name)))) is None:
            unmatched_names.append(entry_name)
            continue
        column = card.columns[name]
        try:
            labels = column.labels | parse_value_labels(label_text)
        except CTSynError:  # Text such as "0 to 100" has no labels, but still describes the values.
            labels, description = column.labels, f"{description} ({label_text})".strip()
        card = card.with_column(name, description=description or column.description, labels=labels)
    if len(unmatched_names) == len(entries):
        raise CTSynError(
            "The dictionary names none of the table's columns. Use one line per column, as in "
            '"age: Age in years", or a CSV of name, description and value labels.'
        )
    return card, list(dict.fromkeys(unmatched_names))


def _read_text(source: DictionarySource, encoding: str) -> str:
    if isinstance(source, str):
        return source.lstrip("\ufeff")
    if source.startswith(XLSX_SIGNATURE):
        return read_table(source).to_csv(sep="\t", index=False)
    return "".join(decode_lines(source, resolve_encoding(source, legacy_encoding=encoding)))


def _normalize_name(name: str) -> str:
    return "".join(ColumnHeader(name).words) or name


def _parse_entries(text: str, column_keys: set[str]) -> list[_DictionaryEntry]:
    """Parse `text` in every supported syntax, and return the result that matches the most `column_keys`."""
    candidates = [list(_parse_table(text, separator, column_keys)) for separator in "\t|,;"]
    candidates.append(_parse_list(text, column_keys))
    return max(candidates, key=lambda entries: len({_normalize_name(name) for name, _, _ in entries} & column_keys))


def _parse_list(text: str, column_keys: set[str]) -> list[_DictionaryEntry]:
    """Parse lines of "name: description". A line without a name, or an indented one, continues the previous line."""
    items: list[list[str]] = []
    item_indent = None  # None at the start and after an empty line or a heading.
    for line in text.splitlines():
        match, indent = _LIST_ITEM_PATTERN.fullmatch(line.strip()), len(line) - len(line.lstrip())
        is_known = match is not None and _normalize_name(match[1]) in column_keys
        if not line.strip() or line.startswith("#"):
            item_indent = None
        elif item_indent is not None and not is_known and (not match or indent > item_indent or match[1].isdigit()):
            is_label = re.match(r"\s*-?\w+\s*=", line) and "=" in items[-1][1] and items[-1][1][-1] not in ",;"
            items[-1][1] += ("; " if is_label else " ") + line.strip()
        elif match:
            items.append([match[1], match[2]])
            item_indent = indent
    return [(name, description, "") for name, description in items]


def _parse_code_rows(rows: list[list[str]], column_keys: set[str]) -> list[_DictionaryEntry] | None:
    """Parse a table with one row per code and its label. Return None if `rows` have another layout."""
    if len(rows) < 3 or len(header := rows[0]) < 3:
        return None
    table = pd.DataFrame([(row + [""] * len(header))[: len(header)] for row in rows])
    name_index = max(range(len(header)), key=lambda i: len(set(table[i].map(_normalize_name)) & column_keys))
    has_header = _normalize_name(header[name_index]) not in column_keys - {"name"}
    table = table[int(has_header) :]
    names = table[name_index].mask(table[name_index] == "").ffill().fillna("")  # A name may be stated only once.
    if not (is_repeated := names.duplicated(keep=False) & (names != "")).any():
        return None

    def varies_within_names(index: int) -> bool:
        cells = table[index][is_repeated & (table[index] != "")]
        return bool((cells.groupby(names).nunique() > 1).any())

    varying = [index for index in range(len(header)) if index != name_index and varies_within_names(index)]
    code_indices = [i for i in varying if all(_CODE_PATTERN.fullmatch(cell) for cell in table[i][is_repeated] if cell)]
    if len(varying) < 2 or not code_indices:
        return None
    code_index = max(
        code_indices, key=lambda index: has_header and ColumnHeader(header[index]).text in _CODE_HEADER_WORDS
    )
    label_index = min(set(varying) - {code_index}, key=lambda index: (index < code_index, index))
    other_indices = [i for i in range(len(header)) if i not in (name_index, code_index, label_index)]
    description_indices = [i for i in other_indices if not has_header or _classify_header(header[i]) == "description"]
    entries = []
    for name, row in zip(names, table.to_numpy().tolist(), strict=True):
        code, label = (row[index].replace('"', '""') for index in (code_index, label_index))
        description = next((row[index] for index in description_indices), "") or ("" if code else row[label_index])
        entries.append((name, description, f'"{code}"="{label}"' if code and label else ""))
    return entries


def _classify_header(cell: str) -> str:
    """Return the key of `_HEADER_WORDS_BY_FIELD` that `cell` names, or ""."""
    header = ColumnHeader(cell)
    if len(header.words) > 5 or header.contains_any(make_word_set("type form")):
        return ""
    return next((field for field, words in _HEADER_WORDS_BY_FIELD.items() if header.contains_any(words)), "")


def _parse_table(text: str, separator: str, column_keys: set[str]) -> Iterator[_DictionaryEntry]:
    try:
        rows = list(csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise CTSynError(f"The dictionary is not readable text: {error}.") from error
    # A Markdown table has a leading "|" on each row, and a row of dashes.
    rows = [[cell.strip(" `*") for cell in row[separator == "|" and row[:1] == [""] :]] for row in rows]
    rows = [row for row in rows if len(row) > 1 and "".join(row).strip("-: ")]
    if (entries := _parse_code_rows(rows, column_keys)) is not None:
        yield from entries
        return
    indices_by_field: dict[str, int] = {}
    # A first row that starts with a column's name is an entry, even if it contains header words.
    if rows and _normalize_name(rows[0][0]) not in column_keys - {"name"}:
        for index, cell in enumerate(rows[0]):
            indices_by_field.setdefault(_classify_header(cell), index)
    has_header = "name" in indices_by_field and bool(indices_by_field.keys() & {"description", "labels"})
    for row in rows[has_header:]:
        if not has_header:
            label_text = row.pop() if len(row) > 2 and "=" in row[-1] and "=" not in row[-2] else ""
            yield row[0], f"{separator} ".join(filter(None, row[1:])), label_text
        elif (cells := {field: row[i] for field, i in indices_by_field.items() if i < len(row)}).get("name"):
            yield cells["name"], cells.get("description", ""), cells.get("labels", "")
