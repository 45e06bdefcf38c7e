"""Dictionary-encoded text of a column, so that each unique cell is parsed only once."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from ctsyn_core.errors import CTSynError
from ctsyn_core.table.dtypes import DtypeSpec, cell_to_text, column_to_text
from ctsyn_core.table.files.file_format import FileFormat, format_row_location
from ctsyn_core.table.header_keywords import ColumnHeader
from ctsyn_core.table.people import People

_MAX_SAMPLE_VALUES = 200
_DIGITS_TO_NINES = str.maketrans("012345678", "9" * 9)
_FULLWIDTH_TO_ASCII = str.maketrans("０１２３４５６７８９．－", "0123456789.-")
_FORMULA_ESCAPE_REGEX = re.compile(r"^'(?=\s*[-+=@])")
_MISSING_MARKER_REGEX = re.compile(
    r"[-–—?.*_/]+|#.+[!?]|#?n[./ ]?[ad]\.?|nan|nat|null|none|nil|missing|unknown|unk|tb[acd]|k\.? ?a\.?|other"
    r"|not[ _](applicable|available|known|recorded|stated|given|sure|provided)|no[ _](answer|data|opinion)"
    r"|do(n.?t| not) know|refused|declined|pending|prefer not to (say|answer)|\\n",
    re.IGNORECASE,
)


def is_missing_marker(text: str) -> bool:
    """Return whether `text` is a conventional placeholder for a missing value, such as "n/a"."""
    return _MISSING_MARKER_REGEX.fullmatch(text) is not None


def unescape_formula(text: str) -> str:
    """Remove the leading apostrophe that stops a spreadsheet from evaluating `text` as a formula."""
    return _FORMULA_ESCAPE_REGEX.sub("", text)


def mask_digits(texts: Sequence[str]) -> list[str]:
    """Replace every digit with 9. Formats are inferred from these masks, which are far fewer than the texts."""
    return "\0".join(texts).translate(_DIGITS_TO_NINES).split("\0") if texts else []


def normalize_cell(text: str) -> str:
    """Return `text` unescaped, stripped, in Unicode NFC and with ASCII in place of fullwidth digits."""
    if text[:1] == "'":
        text = unescape_formula(text)
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_FULLWIDTH_TO_ASCII)
    return text.replace("\0", "").strip()


@dataclass(frozen=True, eq=False)
class ColumnCells:
    """The cells of one column, with cached statistics for type detection."""

    name: str
    series: pd.Series
    file_format: FileFormat
    locate_row: Callable[[int], str]
    """Maps a row index to its location in an error message, such as "line 17"."""
    raw_texts: list[str]
    """The text of each row, before normalization."""
    unique_texts: list[str]
    """The unique non-blank normalized texts, in order of first occurrence."""
    codes: NDArray[np.intp]
    """For each row, its index in `unique_texts`, or -1 if it is blank."""
    people: People
    allows_blanks: bool = True
    """False for a field that is never empty. Rows that lack it encode as NaN, so a generator always samples a value."""
    field_cache: dict[str, dict[str, ColumnCells]] = field(default_factory=dict, repr=False)
    """The results of `extract_fields`. Copies that `replace` makes share it."""

    @cached_property
    def counts(self) -> NDArray[np.intp]:
        """The row count of each of `unique_texts`."""
        return np.bincount(self.codes + 1, minlength=len(self.unique_texts) + 1)[1:]

    @cached_property
    def people_counts(self) -> NDArray[np.intp]:
        """The number of distinct people who have each of `unique_texts`."""
        return self.people.count_by_group(self.codes, len(self.unique_texts))

    @cached_property
    def rare_texts(self) -> list[str]:
        """The unique texts that fewer than `min_people` people have."""
        return list(compress(self.unique_texts, self.people_counts < self.people.min_people))

    @property
    def filled_count(self) -> int:
        return int(self.counts.sum())

    @property
    def has_blanks(self) -> bool:
        return self.allows_blanks and self.filled_count < len(self.codes)

    @cached_property
    def value_counts(self) -> dict[str, int]:
        """The row count of each unique text that is not a missing marker."""
        pairs = zip(self.unique_texts, self.counts.tolist(), strict=True)
        return {text: count for text, count in pairs if text[-1].isdigit() or not is_missing_marker(text)}

    @property
    def missing_markers(self) -> set[str]:
        return set(self.unique_texts).difference(self.value_counts)

    def list_statuses(self, texts: Iterable[str]) -> tuple[str, ...]:
        """Return the blank, if a row has it, and the raw texts of the sorted `texts`."""
        return tuple(self.raw_text_by_text[text] for text in [""] * self.has_blanks + sorted(texts))

    @cached_property
    def sample_values(self) -> list[str]:
        """An evenly spaced sample of the keys of `value_counts`."""
        return list(self.value_counts)[:: len(self.value_counts) // _MAX_SAMPLE_VALUES + 1]

    @property
    def unique_ratio(self) -> float:
        """The number of unique values divided by the number of rows that hold a value."""
        return len(self.value_counts) / max(sum(self.value_counts.values()), 1)

    @cached_property
    def digit_mask_counts(self) -> Counter[str]:
        return Counter(mask_digits(self.unique_texts))

    @cached_property
    def raw_text_by_text(self) -> dict[str, str]:
        """Maps each normalized text to its most frequent raw text."""
        return {normalize_cell(raw): raw for raw, _ in reversed(Counter(self.raw_texts).most_common())} | {"": ""}

    @cached_property
    def dtype(self) -> DtypeSpec:
        return DtypeSpec.from_column(self.series)

    @cached_property
    def header(self) -> ColumnHeader:
        return ColumnHeader(self.name)

    def get_match_ratio(self, regex: re.Pattern[str]) -> float:
        """Return the fraction of `sample_values` that fully match `regex`."""
        return sum(regex.fullmatch(text) is not None for text in self.sample_values) / max(len(self.sample_values), 1)

    def expand_to_rows(self, unique_values: ArrayLike, blank_value: Any) -> NDArray[Any]:
        """Map `unique_values`, which align with `unique_texts`, to rows. Blank rows get `blank_value`."""
        return np.append(np.asarray(unique_values, dtype=type(blank_value)), blank_value)[self.codes]

    def list_one_value_per_person(self) -> list[str]:
        """Return keys of `value_counts` that belong to different people, so that what many share is no one's own."""
        if not self.people.has_repeats:
            return list(self.value_counts)
        rows = np.random.default_rng(0).permutation(np.flatnonzero(self.find_rows(self.value_counts)))
        return [
            self.unique_texts[code] for code in np.unique(self.codes[rows[self.people.select_rows(rows).first_rows]])
        ]

    def get_texts(self, rows: list[int]) -> list[str]:
        """Return the normalized text of each of `rows`."""
        return [self.unique_texts[code] if code >= 0 else "" for code in self.codes[rows].tolist()]

    def find_rows(self, texts: Container[str]) -> NDArray[np.bool_]:
        """Return a mask of the rows that hold one of `texts`."""
        return self.expand_to_rows([text in texts for text in self.unique_texts], False)

    def drop_texts(self, texts: Container[str]) -> ColumnCells:
        """Return the cells without the rows that hold one of `texts`."""
        rows = np.flatnonzero(~self.find_rows(texts))
        cells = self.replace_series(self.series.iloc[rows], locate_row=lambda row: self.locate_row(int(rows[row])))
        return replace(cells, people=self.people.select_rows(rows))

    def replace_series(self, series: pd.Series, **changes: Any) -> ColumnCells:
        """Return a copy that holds the cells of `series`, with `changes` to its other attributes."""
        raw_texts, unique_texts, codes = _factorize(series)
        changes |= {"raw_texts": raw_texts, "unique_texts": unique_texts, "codes": codes, "field_cache": {}}
        return replace(self, series=series, **changes)

    def find_shared_keys[Key](self, keys_by_text: Mapping[str, Iterable[Key]], min_people: int = 1) -> list[Key]:
        """Return the keys that the texts of enough people have, the most frequent first and otherwise as they occur."""
        codes_by_key: dict[Key, list[int]] = {}
        for code, text in enumerate(self.unique_texts):
            for key in keys_by_text.get(text, ()):
                codes_by_key.setdefault(key, []).append(code)
        min_people = max(min_people, self.people.min_people)
        row_counts = {key: self.counts[codes].sum() for key, codes in codes_by_key.items()}
        keys = sorted((key for key in row_counts if row_counts[key] >= min_people), key=lambda key: -row_counts[key])
        return [key for key in keys if self.people.count_in_rows(np.isin(self.codes, codes_by_key[key])) >= min_people]

    def describe_cell(self, text: str) -> str:
        """Quote `text` with the location of its first occurrence, for an error message."""
        row_index = int(np.argmax(self.codes == self.unique_texts.index(text)))
        return f'"{text[:40]}" in {self.locate_row(row_index)}, column "{self.name}"'


def extract_cells(
    rows: pd.DataFrame, column_names: Sequence[str] | None = None, people: People | None = None
) -> dict[str, ColumnCells]:
    """Return the cells of `column_names` (default: all columns), keyed by the column label as text."""
    if not isinstance(rows, pd.DataFrame):
        raise CTSynError(f"The rows must be a pandas DataFrame, not a {type(rows).__name__}.")
    if isinstance(rows.columns, pd.MultiIndex):
        raise CTSynError("The table has several levels of column names. Flatten its MultiIndex.")
    positions = {cell_to_text(label): position for position, label in enumerate(rows.columns.tolist())}
    if len(positions) < rows.shape[1]:
        duplicate_name = Counter(map(cell_to_text, rows.columns)).most_common(1)[0][0]
        raise CTSynError(f'Two columns are named "{duplicate_name}". Give each column a unique name.')
    if absent := [name for name in column_names or () if name not in positions]:
        raise CTSynError(f'These rows have no column "{absent[0]}". They need the same columns as the table.')
    file_format, locate_row = FileFormat.of(rows), partial(format_row_location, rows)
    people = people or People.from_row_count(len(rows))
    columns = {name: rows.iloc[:, positions[name]] for name in (positions if column_names is None else column_names)}
    return {
        name: ColumnCells(name, series, file_format, locate_row, *_factorize(series), people)
        for name, series in columns.items()
    }


def _factorize(series: pd.Series) -> tuple[list[str], list[str], NDArray[np.intp]]:
    """Return the `raw_texts`, `unique_texts` and `codes` of `series`."""
    raw_texts = column_to_text(series)
    code_by_text = {"": -1}
    code_by_raw = {
        raw: code_by_text.setdefault(normalize_cell(raw), len(code_by_text) - 1) for raw in dict.fromkeys(raw_texts)
    }
    codes = np.fromiter(map(code_by_raw.__getitem__, raw_texts), np.intp, len(raw_texts))
    return raw_texts, list(code_by_text)[1:], codes
