"""Cells that are built from other columns of their row, such as a full name from its parts."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from typing import Literal, Self

import numpy as np

from ctsyn_core.serialization.keys import stored_as
from ctsyn_core.table.cells import ColumnCells, normalize_cell
from ctsyn_core.table.column_types.base import DecodeContext
from ctsyn_core.table.column_types.composite.layout import Layout

_SAMPLE_ROW_COUNT = 30
_MIN_MATCH_RATIO = 0.9
_DATE_REGEX = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)|(\d\d?)[-/.](\d\d?)[-/.](\d{4})")


def _format_date_digits(fields: str, text: str) -> str:
    """Join `fields` of the date in `text`: "Y" or "y" is its long or short year, "a" and "b" its other two numbers."""
    if not (match := _DATE_REGEX.match(text)):
        return ""
    year, first, second = match.group(1, 2, 3) if match[1] else match.group(6, 4, 5)
    return "".join({"Y": year, "y": year[2:], "a": first.zfill(2), "b": second.zfill(2)}[field] for field in fields)


_TRANSFORMS: dict[str, Callable[[str], str]] = {  # Saved models hold the keys.
    "same": str,
    "upper": str.upper,
    "lower": str.lower,
    "alphanumeric": lambda text: re.sub(r"[\W_]", "", text),
    **{key: partial(_format_date_digits, key) for key in ("Yab", "Yba", "yab", "yba", "Ya", "Yb", "ya", "yb")},
    "year": lambda text: "".join(re.findall(r"\b(?:19|20)\d\d\b", text)[:1]),
    "initial": lambda text: text[:1] if text[:1].isalpha() else "",
}

type Part = tuple[str, str]
"""A source column and the key of its transform."""


class ConcatenationLayout(Layout):
    layout: Literal["concatenation"] = stored_as("layout", "concatenation")
    parts: tuple[Part, ...] = stored_as("parts")
    literals: tuple[str, ...] = stored_as("literals")
    """The texts before, between and after `parts`."""

    @classmethod
    def fit(cls, cells: ColumnCells, sources: Mapping[str, ColumnCells]) -> Self | None:
        """Return None unless one template over `sources` reproduces nearly all of `cells`."""
        rows = np.flatnonzero(cells.find_rows(cells.value_counts))
        if cells.people.count_in_rows(rows) < max(cells.people.min_people, 5):
            return None
        sample_rows = rows[:: len(rows) // _SAMPLE_ROW_COUNT + 1].tolist()
        texts = cells.get_texts(sample_rows)
        values_by_part = {
            (name, transform): values
            for name, source in sources.items()
            if (match := _find_transform(texts, source.get_texts(sample_rows)))
            for transform, values in [match]
        }
        candidates = Counter(
            _abstract_text(text, {part: values[index] for part, values in values_by_part.items()})
            for index, text in enumerate(texts)
        )
        for parts, literals in sorted(candidates, key=lambda item: (-len(item[0]), -candidates[item]))[:5]:
            layout = cls(parts=parts, literals=literals)
            if parts and layout._reproduces_cells(cells, sources, rows[:: len(rows) // 300 + 1].tolist()):
                return layout
        return None

    def _reproduces_cells(self, cells: ColumnCells, sources: Mapping[str, ColumnCells], rows: list[int]) -> bool:
        texts = cells.get_texts(rows)
        records = ({name: sources[name].raw_texts[row] for name in self.source_columns} for row in rows)
        matches = [t for t, record in zip(texts, records, strict=True) if t.split() == self.join_fields(record).split()]
        # Matches of the most frequent text are no evidence: two nearly constant columns agree by chance.
        return len(matches) >= _MIN_MATCH_RATIO * len(rows) and len(matches) - max(Counter(matches).values()) >= 4

    def __str__(self) -> str:
        return f"Built from other columns as {self._join_values([f'{{{name}}}' for name, _ in self.parts])}"

    @property
    def source_columns(self) -> tuple[str, ...]:
        return tuple(name for name, _ in self.parts)

    def split_text(self, text: str) -> dict[str, str]:
        return {}

    def join_fields(self, record: Mapping[str, str]) -> str:
        return self._join_values([_TRANSFORMS[key](normalize_cell(record[name])) for name, key in self.parts])

    def rewrite_names(self, context: DecodeContext, *_: object) -> list[str]:
        """Return each row's concatenation. Names need no check against the real ones, since their parts had one."""
        rows = zip(*(context.texts_by_column[name] for name in self.source_columns), strict=True)
        return [self.join_fields(dict(zip(self.source_columns, row, strict=True))) for row in rows]

    def _join_values(self, values: list[str]) -> str:
        """A blank value, such as a missing middle name, drops the separator that follows it."""
        pairs = [(value, literal) for value, literal in zip(values, self.literals[1:], strict=True) if value]
        if not pairs:
            return ""
        body = "".join(value + literal for value, literal in pairs[:-1]) + pairs[-1][0]
        return self.literals[0] + body + self.literals[-1] * bool(values[-1] or self.literals[0])


def _find_transform(texts: list[str], source_texts: list[str]) -> tuple[str, list[str]] | None:
    """Return the first transform under which `source_texts` occur in `texts`, and its results."""
    first_pairs = [pair for pair in zip(texts, source_texts, strict=True) if pair[1]][:3]
    for key, transform in _TRANSFORMS.items():
        if any((value := transform(source)) and value in text for text, source in first_pairs):  # Seldom true.
            values = list(map(transform, source_texts))
            matches = [value in text for value, text in zip(values, texts, strict=True) if value]
            if len(set(values)) > 1 and sum(matches) >= _MIN_MATCH_RATIO * len(matches):
                return key, values
    return None


def _abstract_text(text: str, value_by_part: dict[Part, str]) -> tuple[tuple[Part, ...], tuple[str, ...]]:
    """Return the parts whose values occur in `text`, the longest match first, and the literals around them."""
    part_by_value = {value: part for part, value in reversed(value_by_part.items()) if value}
    if not part_by_value:
        return (), (text,)
    tokens = re.split(f"({'|'.join(map(re.escape, sorted(part_by_value, key=len, reverse=True)))})", text)
    return tuple(part_by_value[value] for value in tokens[1::2]), tuple(tokens[::2])
