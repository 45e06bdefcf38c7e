"""Round bin edges for numbers, dates and times, and the labels of their ranges."""

from itertools import pairwise

import numpy as np
import pandas as pd

from ctsyn_core.table.features import Feature, FloatArray
from ctsyn_core.table.people import People

SKEW_THRESHOLD = 0.4
"""Logarithmic bins are tried if one linear bin holds more than this fraction of the values."""
SINGLE_RANGE_LABEL = "(any value)"
_DATE_STEPS = [("m", 1), ("m", 10), ("m", 60), ("m", 360), ("D", 1), ("D", 2), ("D", 7), ("D", 14)]
_DATE_STEPS += [("M", 1), ("M", 3), ("M", 6)] + [("Y", years) for years in (1, 2, 5, 10, 20, 50, 100, 1000)]
_DAYS_PER_UNIT = {"m": 1 / 1440, "D": 1.0, "M": 30.44, "Y": 365.25}
_TIME_STEP_MINUTES = (1, 5, 15, 30, 60, 120, 180, 360, 720)


def select_edges(
    feature: Feature, real: FloatArray, people: People, max_bins: int, min_subjects: int
) -> tuple[dict[float, str], bool]:
    """Return round bin edges with their texts, and whether they are logarithmic. None lies near an extreme value."""
    is_observed = ~np.isnan(real)
    observed = real[is_observed]
    by_subject = pd.Series(observed).groupby(people.indices[is_observed])
    tail_count = max(min_subjects, by_subject.ngroups // 100)
    if by_subject.ngroups < tail_count:
        return {}, False
    low, high = by_subject.min().nsmallest(tail_count).iloc[-1], by_subject.max().nlargest(tail_count).iloc[-1]
    if low >= high:
        return {}, False

    def clip_edges(edges: dict[float, str]) -> dict[float, str]:
        return {edge: text for edge, text in edges.items() if low < edge <= high}

    def compute_largest_fraction(edges: dict[float, str]) -> float:
        """Exclude the mode, which no binning can spread."""
        values, counts = np.unique(observed, return_counts=True)
        counts[counts.argmax()] = 0
        return np.bincount(np.searchsorted(list(edges), values, side="right"), counts).max() / counts.sum()

    label_edges = {"date": _label_date_edges, "time": _label_time_edges}.get(feature.scale, label_number_edges)
    linear = clip_edges(label_edges(low, high, max((high - low) / max_bins, feature.step)))
    if feature.scale == "number" and (linear_fraction := compute_largest_fraction(linear)) > SKEW_THRESHOLD:
        smallest = np.quantile(np.abs(observed[observed != 0]), 0.05)
        logarithmic = clip_edges(_label_logarithmic_edges(low, high, smallest, feature.step, max_bins))
        if low == 0 < feature.step < min(logarithmic, default=0):  # Zeros get a bin of their own.
            logarithmic = _label_numbers([feature.step], use_suffixes=False) | logarithmic
        if compute_largest_fraction(logarithmic) < 0.8 * linear_fraction:
            return logarithmic, True
    return linear, False


def merge_small_bins(edges: list[float], real: FloatArray, people: People, min_subjects: int) -> list[float]:
    """Drop edges until no bin holds between 1 and `min_subjects` - 1 people."""
    while edges:
        codes = np.where(np.isnan(real), -1, np.searchsorted(edges, real, side="right"))
        counts = people.count_by_group(codes, len(edges) + 1)
        if not len(small := np.flatnonzero((counts > 0) & (counts < min_subjects))):
            break
        edges.pop(min(small[0], len(edges) - 1))
    return edges


def label_ranges(edges: dict[float, str], step: float) -> list[str]:
    """The outer bins are unbounded, which hides the extreme values."""
    if not edges:
        return [SINGLE_RANGE_LABEL]
    inner_labels = [
        edges[start] if np.isclose(end - start, step, atol=0) else f"{edges[start]} to <{edges[end]}"
        for start, end in pairwise(edges)
    ]
    return [f"<{edges[min(edges)]}", *inner_labels, f"≥{edges[max(edges)]}"]


def _list_multipliers(low: float, high: float, width: float) -> range:
    """Return the integers whose multiples of `width` cover `[low, high]`."""
    return range(int(low // width), int(high // width) + 2)


def label_number_edges(low: float, high: float, min_width: float) -> dict[float, str]:
    power = 10 ** np.floor(np.log10(min_width))
    width = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= min_width * (1 - 1e-9))
    return _label_numbers([multiplier * width for multiplier in _list_multipliers(low, high, width)], width >= 1000)


def _label_logarithmic_edges(low: float, high: float, smallest: float, step: float, max_bins: int) -> dict[float, str]:
    """Return the densest series, such as 1, 2, 5, 10, that fits `max_bins`. It is mirrored for negative values."""
    exponents = np.arange(np.floor(np.log10(smallest)), np.log10(max(-low, high, smallest)) + 1)
    for mantissas in ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)):
        magnitudes = np.outer(10**exponents, mantissas).ravel()
        multiples = magnitudes / (step or magnitudes)
        magnitudes = magnitudes[(magnitudes >= smallest) & np.isclose(multiples, multiples.round())]
        edges = [edge for edge in (*-magnitudes[::-1], 0.0, *magnitudes) if low < edge <= high]
        if len(edges) < max_bins:
            break
    return _label_numbers(edges[:: len(edges) // max_bins + 1], use_suffixes=True)


def _label_numbers(edges: list[float], use_suffixes: bool) -> dict[float, str]:
    def format_edge(edge: float) -> str:
        if use_suffixes and 1e4 <= abs(edge) < 1e15:
            power = int(np.log10(abs(edge))) // 3
            return f"{edge / 1000**power:.12g}{' kMBT'[power]}"
        return f"{edge:{',' if abs(edge) >= 1e4 else ''}.15g}"

    return {edge: format_edge(edge) for edge in (float(f"{edge:.15g}") for edge in edges)}


def _label_date_edges(low: float, high: float, min_width: float) -> dict[float, str]:
    unit, size = next((step for step in _DATE_STEPS if _DAYS_PER_UNIT[step[0]] * step[1] >= min_width), _DATE_STEPS[-1])
    dates = (np.array(_list_multipliers(low, high, _DAYS_PER_UNIT[unit] * size)) * size).astype(f"datetime64[{unit}]")
    days = dates.astype("datetime64[s]").astype(np.int64) / 86_400
    return {day: str(date).replace("T", " ") for day, date in zip(days.tolist(), dates, strict=True)}


def _label_time_edges(low: float, high: float, min_width: float) -> dict[float, str]:
    width = next((minutes for minutes in _TIME_STEP_MINUTES if minutes * 60 >= min_width), _TIME_STEP_MINUTES[-1])
    minutes = (multiplier * width for multiplier in _list_multipliers(low, high, width * 60))
    return {minute * 60.0: f"{minute // 60:02}:{minute % 60:02}" for minute in minutes}
