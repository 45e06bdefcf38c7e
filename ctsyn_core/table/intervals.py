"""Sets of values as lists of closed intervals, and rounding to a grid. `direction` is 1 (up) or -1 (down)."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from ctsyn_core.table.features import FeatureConditions, FloatArray

type Mask = NDArray[np.bool_]
type Interval = tuple[float, float]
UNBOUNDED: Interval = (-math.inf, math.inf)


def make_point_intervals(values: Iterable[float]) -> list[Interval]:
    return [(float(value), float(value)) for value in values]


def is_in_intervals(values: FloatArray, intervals: Sequence[Interval]) -> Mask:
    """Test each of `values` for membership, within floating-point error. NaN is in no interval."""
    mask = np.zeros(values.shape, bool)
    for low, high in intervals:
        mask |= (values >= low - 1e-14 * abs(low)) & (values <= high + 1e-14 * abs(high))
    return mask


def intersect_intervals(first: Sequence[Interval], second: Sequence[Interval]) -> list[Interval]:
    return [(max(a, c), min(b, d)) for a, b in first for c, d in second if max(a, c) <= min(b, d)]


def complement_intervals(intervals: Sequence[Interval], step: float) -> list[Interval]:
    """Return the multiples of `step` outside `intervals`, or all other values if `step` is 0."""
    complement = [UNBOUNDED]
    for low, high in intervals:
        below = [(-math.inf, get_adjacent_value(low, step, -1))] * math.isfinite(low)
        above = [(get_adjacent_value(high, step, 1), math.inf)] * math.isfinite(high)
        complement = intersect_intervals(complement, below + above)
    return complement


def get_hull(intervals: Sequence[Interval]) -> Interval:
    return min(low for low, _ in intervals), max(high for _, high in intervals)


def add_condition(conditions: FeatureConditions, feature: int, intervals: Sequence[Interval]) -> None:
    """Intersect the condition on `feature` with `intervals`, in place."""
    conditions[feature] = intersect_intervals(conditions.get(feature, [UNBOUNDED]), intervals)


def check_conditions(values: FloatArray, conditions: FeatureConditions) -> Mask:
    """Return the rows that satisfy all `conditions`. NaN passes, since the status feature constrains blanks."""
    mask = np.ones(len(values), bool)
    for feature, intervals in conditions.items():
        mask &= is_in_intervals(values[:, feature], intervals) | np.isnan(values[:, feature])
    return mask


def round_to_grid(value: float, step: float, direction: int) -> float:
    """Round `value` to a multiple of `step` in `direction`."""
    if not step or abs(value) > 2e11 * step:
        return value
    return float(f"{direction * math.ceil(direction * value / step - 1e-4) * step:.15g}")


def get_adjacent_value(value: float, step: float, direction: int) -> float:
    """Return the nearest multiple of `step` strictly beyond `value` in `direction`."""
    if not step or abs(value) > 1e11 * step:
        return value + direction * 1e-12 * max(abs(value), 1e-100)
    return round_to_grid(value + direction * step / 100, step, direction)


def find_roundest_number(low: float, high: float) -> float:
    """Return the number in `[low, high]` with the fewest digits. Saved models hold these instead of real values."""
    if low <= 0 <= high or low == high:
        return max(low, min(high, 0.0))
    max_exponent = math.ceil(math.log10(max(abs(low), abs(high))))
    for exponent in range(max_exponent, max_exponent - 16, -1):
        for unit in (10.0**exponent, 10.0**exponent / 2):
            if low <= (candidate := float(f"{round((low + high) / 2 / unit) * unit:.15g}")) <= high:
                return candidate
    return (low + high) / 2


def find_best_overlap(lows: FloatArray, highs: FloatArray) -> tuple[float, float, int]:
    """Return the ends of the interval that most of the closed intervals `[lows, highs]` contain, and their number."""
    lows, highs = np.sort(lows[~np.isnan(lows)]), np.sort(highs[~np.isnan(highs)])
    if not len(lows):
        return 0.0, 0.0, 0
    ended_counts = np.searchsorted(highs, lows)
    best = int((np.arange(len(lows)) - ended_counts).argmax())
    return float(lows[best]), float(highs[ended_counts[best]]), best + 1 - int(ended_counts[best])


def find_threshold(sorted_values: FloatArray, position: int, step: float) -> float:
    """Return a multiple of `step` that separates `sorted_values[position:]` from the lower values.

    It is round, unless it can isolate a point mass at the maximum, such as a censoring time.
    """
    below, above = sorted_values[position - 1 : position + 1].tolist()
    if above == sorted_values[-1] and len(sorted_values) - position >= max(0.15 * len(sorted_values), 20):
        return above
    if (threshold := find_roundest_number(below, above)) == below:
        return get_adjacent_value(below, step, 1)
    return min(round_to_grid(threshold, step, 1), above)
