"""Categorical columns: labels, codes and booleans, with their spelling preserved."""

import re
import unicodedata
from collections import defaultdict
from functools import cached_property
from itertools import compress
from typing import Any, Self

import numpy as np

from ctsyn_core.errors import CTSynError
from ctsyn_core.serialization.keys import stored_as
from ctsyn_core.table.cells import ColumnCells, normalize_cell
from ctsyn_core.table.column_card import ColumnCard
from ctsyn_core.table.column_types.base import BoolMask, ColumnType, DecodeContext, get_level_label
from ctsyn_core.table.dtypes import cell_to_text
from ctsyn_core.table.features import Feature, FloatArray

MAX_INFERRED_LEVELS = 5000  # A column with more unique values is categorical only if its card says so.


class CategoricalColumn(ColumnType):
    """Levels are case-sensitive. Cells that differ only in whitespace are one level."""

    type_name = "categorical"
    display_name = "Category"
    card_keys = frozenset({"labels", "missing", "shares"})
    task = "classification"
    stores_values = True

    levels: tuple[str, ...] = stored_as("levels")
    pools: dict[str, tuple[str, ...]] = stored_as("pools", {})
    """Maps each placeholder in `levels` to its rare labels, of which `decode` draws one at random."""
    omitted_count: int = stored_as("omitted", 0)
    """The number of rare labels that are in no pool. They are neither stored nor output."""
    alias_of: str | None = stored_as("alias_of", None)
    labels_by_alias: dict[str, str] = stored_as("labels_by_alias", {})
    """If column `alias_of` spells the same levels differently, as codes do names, the label for each pooled one."""

    @classmethod
    def detect(cls, cells: ColumnCells, card: ColumnCard) -> Self | None:
        return cls.fit(cells, card)

    @classmethod
    def fit(cls, cells: ColumnCells, card: ColumnCard) -> Self:
        return cls.from_ordered_texts(cells, sorted(cells.unique_texts, key=get_natural_sort_key))

    @classmethod
    def from_ordered_texts(cls, cells: ColumnCells, texts: list[str]) -> Self:
        """Build levels in the order of `texts`, keeping the most frequent spelling of each. A blank comes last."""
        counts = dict(zip(cells.unique_texts, cells.counts.tolist(), strict=True))
        most_frequent = {normalize_level(text): text for text in sorted(texts, key=counts.__getitem__)}
        levels = [text for text in texts if most_frequent[normalize_level(text)] == text] + [""] * cells.has_blanks
        return cls(levels=tuple(cells.raw_text_by_text[level] for level in levels))

    def pool_levels(self, rare_levels: list[int], pools: list[list[int]]) -> Self:
        """Return a copy without `rare_levels`, and with one level for each of `pools`, which are subsets of them."""
        labels_by_placeholder = {
            f"(rare values{f' {number}' * (len(pools) > 1)})": tuple(self.levels[level] for level in pool)
            for number, pool in enumerate(pools, start=1)
        }
        common_levels = np.delete(np.array(self.levels, dtype=object), rare_levels).tolist()
        levels = (*filter(None, common_levels), *labels_by_placeholder, *[""] * ("" in common_levels))
        omitted_count = self.omitted_count + len(rare_levels) - sum(map(len, pools))
        return self.model_copy(
            update={"levels": levels, "pools": labels_by_placeholder, "omitted_count": omitted_count}
        )

    @property
    def filled_levels(self) -> list[str]:
        return [normalize_cell(label) for level in self.levels if level for label in self.pools.get(level, [level])]

    @property
    def is_ordered(self) -> bool:
        """Whether `filled_levels` are totally ordered."""
        return False

    @property
    def summary(self) -> str:
        levels = self.filled_levels
        return f"{len(levels)} {'category' if len(levels) == 1 else 'categories'}: {join_truncated(levels)}"

    @property
    def note(self) -> str:
        variants_by_key = defaultdict(list)
        for level in self.filled_levels:
            if len(level) > 2:
                key = normalize_level(unicodedata.normalize("NFKC", level).casefold().rstrip("."))
                variants_by_key[key].append(f'"{level}"')
        groups = [" and ".join(variants) for variants in variants_by_key.values() if len(variants) > 1]
        notes = {
            f"Spelled almost alike, and kept apart: {join_truncated(groups, separator='; ')}.": groups,
            "Values that very few people have are drawn at random, so that they reveal nothing about them.": self.pools,
            "Some values are left out, because very few people have them.": self.omitted_count,
        }
        return " ".join(compress(notes, notes.values()))

    @property
    def _index_by_level(self) -> dict[str, float]:
        return {
            normalize_level(label): float(index)
            for index, level in enumerate(self.levels)
            for label in self.pools.get(level, [level])
        }

    def build_features(self, column: str, text: str, card: ColumnCard) -> list[Feature]:
        labels = tuple("other" if level in self.pools else get_level_label(level, card) for level in self.levels)
        codes = set(map(normalize_level, card.missing or ()))
        feature = Feature(
            column=column,
            text=text,
            levels=self.levels,
            labels=labels,
            ordered=self.is_ordered,
            pooled_levels=tuple(map(self.levels.index, self.pools)),
            missing_levels=tuple(index for index, level in enumerate(self.levels) if normalize_level(level) in codes),
        )
        return [feature]

    def encode(self, cells: ColumnCells) -> FloatArray:
        index_by_level = self._index_by_level
        indices = [index_by_level.get(normalize_level(text), np.nan) for text in cells.unique_texts]
        return cells.expand_to_rows(indices, index_by_level.get("", np.nan))[:, None]

    def quantize(self, values: FloatArray) -> FloatArray:
        return np.rint(values)

    def decode(self, values: FloatArray, context: DecodeContext) -> list[str]:
        indices = np.nan_to_num(self.quantize(values)[:, 0], nan=len(self.levels)).astype(int)
        texts = np.array([*self.levels, ""], dtype=object)[indices]
        for placeholder, labels in self.pools.items():
            is_pooled = indices == self.levels.index(placeholder)
            texts[is_pooled] = context.rng.choice(np.array(labels, dtype=object), is_pooled.sum())
        return texts.tolist()

    def apply_links(self, context: DecodeContext) -> list[str]:
        if self.alias_of is None:
            return context.texts
        pairs = zip(context.texts_by_column[self.alias_of], context.texts, strict=True)
        return [self.labels_by_alias.get(normalize_cell(alias), text) for alias, text in pairs]

    @cached_property
    def _normalized_indices(self) -> dict[str, float]:
        return {normalize_level(level): float(index) for index, level in enumerate(self.levels)}

    def encode_value(self, cell: Any, column: str) -> tuple[int, float]:
        text, indices = normalize_level(cell_to_text(cell)), self._normalized_indices
        matches = [text] if text in indices else [level for level in indices if level.casefold() == text.casefold()]
        if len(matches) != 1:
            levels = join_truncated([f'"{level}"' for level in indices], max_count=12)
            hint = " To use a value that very few people have, name it in the card's labels and train again."
            has_rare_labels = bool(self.pools or self.omitted_count)
            raise CTSynError(
                f'The column "{column}" has no value "{text}". Its values are {levels}.{hint * has_rare_labels}'
            )
        return 0, indices[matches[0]]

    def find_invalid_cells(self, cells: ColumnCells) -> BoolMask:
        return np.isnan(self.encode(cells)[:, 0])


def normalize_level(text: str) -> str:
    """Normalize `text` and collapse each run of whitespace, no-break spaces included, to one space."""
    return " ".join(normalize_cell(text).split())


def get_natural_sort_key(text: str) -> list[tuple[float, str]]:
    """Return a key that sorts "Line 2" before "Line 10", and "-2" before "1.5"."""
    if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", text):
        return [(float(text), "")]
    parts = re.split(r"([0-9]+)", text)
    return [(len(part.lstrip("0")) if index % 2 else np.inf, part) for index, part in enumerate(parts)]


def join_truncated(texts: list[str], max_count: int = 4, separator: str = ", ") -> str:
    return separator.join(texts[:max_count] + ["…"] * (len(texts) > max_count))
