"""Conversion of a user's range to intervals on a feature."""

import math
import re
from typing import Any

import numpy as np

from ctsyn_core.errors import CTSynError
from ctsyn_core.table.cells import is_missing_marker
from ctsyn_core.table.dtypes import cell_to_text
from ctsyn_core.table.intervals import Interval, get_adjacent_value, is_in_intervals, round_to_grid
from ctsyn_core.table.rules.feature_index import FeatureIndex


def require_value_feature(index: FeatureIndex, column: str) -> int:
    """Return the value feature of `column`, or raise `CTSynError` with the reason why it has none."""
    if column not in index.value_features:
        index.columns.encode_value(column, "1")
    return index.value_features[column]


def parse_range(
    index: FeatureIndex, column: str, low: Any, high: Any, *, strict: bool = False
) -> tuple[int, list[Interval]]:
    """Return the value feature of `column` and its values from `low` to `high`. None is an open end."""
    feature = require_value_feature(index, column)
    levels, scale = index.features[feature].levels, index.features[feature].scale
    if levels and not index.columns.column_types[column].is_ordinal and feature not in index.level_numbers:
        raise CTSynError(
            f'The values of "{column}" have no order, so they have no range. List the values instead, or '
            "give the column an order in the card."
        )
    step = 0.0 if feature in index.level_numbers else index.get_step(feature)
    bounds = [-math.inf, math.inf]
    for position, (cell, direction) in enumerate([(low, 1), (high, -1)]):
        if cell is None or (isinstance(cell, float) and cell == bounds[position]):
            continue
        bound = _parse_bound(index, feature, cell)
        is_whole_day = scale == "date" and step < 1 and bound % 1 == 0 and ":" not in str(cell)
        if is_whole_day and strict == (direction == 1):  # A date without a time includes the end of that day.
            bound = get_adjacent_value(bound + 1, step, -1)
        bounds[position] = (get_adjacent_value if strict else round_to_grid)(bound, step, direction)
    intervals = [(bounds[0], bounds[1])]
    if not levels:
        return feature, intervals if bounds[0] <= bounds[1] else []
    numbers = index.level_numbers.get(feature, np.arange(len(levels), dtype=float))
    selected = np.flatnonzero(is_in_intervals(numbers, intervals))
    return feature, [(float(i), float(i)) for i in selected if levels[i] and not is_missing_marker(levels[i].strip())]


def _parse_bound(index: FeatureIndex, feature: int, cell: Any) -> float:
    text, column = cell_to_text(cell).strip(), index.get_name(feature)
    if feature in index.level_numbers and re.fullmatch(r"-?\d+(\.\d+)?", text):
        return float(text)
    encoded_feature, value = index.columns.encode_value(column, cell)
    if encoded_feature != feature or not text:
        raise CTSynError(f'"{text}" marks a missing value, so a range of "{column}" cannot end there.')
    return float(index.level_numbers[feature][int(value)]) if feature in index.level_numbers else value
