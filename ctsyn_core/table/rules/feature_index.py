"""Queries on a table's features, for rules and conditions."""

import datetime as dt
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

import numpy as np

from ctsyn_core.errors import CTSynError
from ctsyn_core.table.columns import ColumnCodec
from ctsyn_core.table.features import FloatArray
from ctsyn_core.table.header_keywords import ColumnHeader
from ctsyn_core.table.intervals import Interval, Mask, is_in_intervals

_NUMERIC_LEVEL_REGEX = re.compile(r"[$€£]?(-?(?:0|[1-9]\d*)(?:[.,]\d{1,2})?|0?\.\d+) ?[%€]?")
_TRUE_LEVELS = {"1", "1.0", "true", "t", "yes", "y", "x", "ja", "oui", "si", "sí", "wahr", "vrai", "checked"}
_STOP_WORDS = {"of", "the", "in", "per", "is", "n", "no", "num"}


class FeatureIndex:
    """A `feature` is an index into `ColumnCodec.features`, and `values` has one column for each."""

    def __init__(self, columns: ColumnCodec) -> None:
        self.columns, self.features = columns, columns.features
        self.value_features = {feature.column: i for i, feature in enumerate(self.features) if feature.role == "value"}
        """Maps each learned column to its value feature. A surrogate column has at most a status feature."""
        self.status_features = {
            self.value_features[feature.column]: i
            for i, feature in enumerate(self.features)
            if feature.role == "status" and feature.column in self.value_features
        }
        """Maps a quantity to its status feature."""
        self.quantities = [i for i, feature in enumerate(self.features) if not feature.levels]
        self.categories = [i for i in self.value_features.values() if self.features[i].levels]
        self.target = self.value_features.get(columns.card.target or "")

    @cached_property
    def level_numbers(self) -> dict[int, FloatArray]:
        """The numeric value of each level, for categories such as ratings whose levels are all numbers."""
        numbers = {}
        for feature in self.categories:
            levels = self.features[feature].levels
            matches = [_NUMERIC_LEVEL_REGEX.fullmatch(level.strip()) for level in levels]
            if len(levels) <= 30 and all(match or not level for match, level in zip(matches, levels, strict=True)):
                numbers[feature] = np.array([float(m[1].replace(",", ".")) if m else np.nan for m in matches])
        return numbers

    @cached_property
    def true_levels(self) -> dict[int, float]:
        """For each category of two non-blank levels, the level that means yes, or else the last one."""
        flags = {}
        for feature in self.categories:
            texts = {text.strip().casefold(): i for i, text in enumerate(self.features[feature].levels) if text}
            if len(texts) == 2:
                flags[feature] = float(max(texts.items(), key=lambda item: (item[0] in _TRUE_LEVELS, item[1]))[1])
        return flags

    def is_flag(self, feature: int) -> bool:
        """Whether `feature` has exactly two levels, which mean yes and no."""
        texts = {text.strip().casefold() for text in self.features[feature].levels}
        return len(self.features[feature].levels) == 2 and len(texts & _TRUE_LEVELS) == 1 and "2" not in texts

    @cached_property
    def numeric_features(self) -> list[int]:
        return sorted([*self.quantities, *self.level_numbers])

    @cached_property
    def name_tokens(self) -> list[set[str]]:
        """The words of each feature's column name. A shared word suggests that two columns are related."""
        return [set(filter(str.isalpha, ColumnHeader(feature.column).words)) - _STOP_WORDS for feature in self.features]

    def are_comparable(self, features: Iterable[int]) -> bool:
        """Whether `features` have one step, or share a word of their names."""
        steps, tokens = zip(*((self.get_step(i), self.name_tokens[i]) for i in features), strict=True)
        return len(set(steps)) == 1 or bool(set.intersection(*tokens))

    def get_name(self, feature: int) -> str:
        return self.features[feature].column

    def get_names(self, features: Iterable[int]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(map(self.get_name, features)))

    def get_step(self, feature: int) -> float:
        return 1.0 if self.features[feature].levels else self.features[feature].step

    def get_blank_level(self, feature: int) -> int | None:
        levels = self.features[feature].levels
        return levels.index("") if "" in levels else None

    def include_status(self, features: Iterable[int]) -> tuple[int, ...]:
        return tuple(i for feature in features for i in (feature, self.status_features.get(feature)) if i is not None)

    def select_levels(self, feature: int, intervals: list[Interval]) -> list[int]:
        levels = np.arange(len(self.features[feature].levels), dtype=float)
        return np.flatnonzero(is_in_intervals(levels, intervals)).tolist()

    def get_visible_values(self, values: FloatArray, feature: int) -> FloatArray:
        """Return the values of `feature`, with NaN where its status masks a latent value."""
        if feature not in self.status_features:
            return values[:, feature]
        return np.where(values[:, self.status_features[feature]] > 0, np.nan, values[:, feature])

    def get_numbers(self, values: FloatArray, feature: int) -> FloatArray:
        """Return a numeric `feature` as numbers, including the latent values of blank cells."""
        numbers = self.level_numbers.get(feature)
        return values[:, feature] if numbers is None else map_levels(numbers, values[:, feature])

    def encode_numbers(self, numbers: FloatArray, feature: int) -> FloatArray:
        """Invert `get_numbers`, with NaN for a number that is no level."""
        if feature not in self.level_numbers:
            return numbers
        is_level = numbers[:, None] == self.level_numbers[feature]
        return np.where(is_level.any(axis=1), is_level.argmax(axis=1), np.nan)

    def get_visible_numbers(self, values: FloatArray, feature: int) -> FloatArray:
        return (self.get_numbers if feature in self.level_numbers else self.get_visible_values)(values, feature)

    def is_blank(self, values: FloatArray, feature: int) -> Mask:
        """Return the rows in which `feature` is blank or unknown."""
        visible = self.get_visible_values(values, feature)
        return np.isnan(visible) | (visible == self.get_blank_level(feature))

    def has_blank(self, values: FloatArray, features: Iterable[int]) -> Mask:
        return np.any([np.zeros(len(values), bool), *(self.is_blank(values, i) for i in features)], axis=0)

    def is_unknown(self, values: FloatArray, features: Iterable[int]) -> Mask:
        """Return `(rows, features)`: the cells that are NaN although their status does not mark them as blank."""
        mask = np.isnan(values[:, features := list(features)])
        for position, feature in enumerate(features):
            if feature in self.status_features:
                mask[:, position] &= ~(values[:, self.status_features[feature]] > 0)
        return mask

    def is_known_blank(self, values: FloatArray, feature: int) -> Mask:
        return self.is_blank(values, feature) & ~self.is_unknown(values, [feature])[:, 0]

    def snap_values(self, column: FloatArray, feature: int) -> FloatArray:
        """Round `column` to values that the quantity `feature` can represent."""
        status = [np.zeros(len(column))] * (feature in self.status_features)
        return self.columns.column_types[self.get_name(feature)].quantize(np.column_stack([column, *status]))[:, 0]

    def format_value(self, feature: int, value: float) -> str:
        """Format `value` for a rule sentence or an error message."""
        definition = self.features[feature]
        if definition.role == "status" and value == 0:
            return "filled"
        if definition.levels:
            return f'"{level}"' if (level := definition.levels[int(value)].strip()) else "blank"
        if definition.scale == "date":
            return format_date(value)
        if definition.scale == "time":
            return f"{value // 3600:02.0f}:{value // 60 % 60:02.0f}:{value % 60:02.0f}".removesuffix(":00")
        text, column_type = f"{value:.15g}", self.columns.column_types[definition.column]
        with suppress(CTSynError):  # Users' cells are parsed in the column's format, where 1.125 can mean 1125.
            if "." in text and column_type.encode_value(text, definition.column)[1] != float(text):
                return text.replace(".", ",")
        return text


def format_date(days: float) -> str:
    timestamp = dt.datetime(1970, 1, 1) + dt.timedelta(seconds=round(days * 86400))
    return timestamp.isoformat(" ").removesuffix(" 00:00:00")


def map_levels(table: FloatArray, levels: FloatArray) -> FloatArray:
    """Return `table[levels]`, with NaN where `levels` is NaN."""
    return np.append(table, np.nan)[np.nan_to_num(levels, nan=-1).astype(int)]
