import numpy as np
import pandas as pd
import pytest

from ctsyn_core import TableCard
from ctsyn_core.evaluation.comparison import Comparison
from ctsyn_core.evaluation.plots.binning import compute_histogram

DATES = pd.date_range("2024-01-09", "2024-11-20").strftime("%Y-%m-%d")
TIMES = [f"{hour:02}:{minute}" for hour in range(8, 16) for minute in (10, 25, 47)]


@pytest.mark.parametrize(
    ("column_type", "cells", "expected"),
    [
        ("numerical", np.arange(101) / 100 + 0.003, ["<0.5", "0.5 to <1", "≥1"]),
        ("numerical", [0, 1, 2, 3] * 10, ["<1", "1", "2", "≥3"]),
        ("datetime", DATES, ["<2024-04", "2024-04 to <2024-07", "2024-07 to <2024-10", "≥2024-10"]),
        ("datetime", TIMES, ["<10:00", "10:00 to <12:00", "12:00 to <14:00", "≥14:00"]),
    ],
)
def test_bin_edges_are_round(column_type, cells, expected):
    rows = pd.DataFrame({"value": cells})
    comparison = Comparison(rows, rows, TableCard(columns={"value": {"type": column_type}}))
    assert compute_histogram(comparison, "value", max_bins=4).labels == expected


@pytest.mark.parametrize(
    "transform",
    [
        lambda values: values,
        lambda values: -values,
        lambda values: values * 1e-9,
        lambda values: np.where(np.arange(300) % 4, values, 0),
        lambda values: np.where(np.arange(300) % 3, values, -values),
    ],
    ids=["positive", "negative", "tiny", "with_zeros", "both_signs"],
)
def test_skewed_column_is_spread_over_bins(rng, transform):
    rows = pd.DataFrame({"revenue": transform(rng.lognormal(13, 2, 300).round())})
    histogram = compute_histogram(Comparison(rows, rows), "revenue", max_bins=20)
    assert max(histogram.real) < 0.35
    assert len(set(histogram.labels)) == len(histogram.labels) <= 21


def test_bins_of_few_people_are_merged_or_suppressed(rng):
    rows = pd.DataFrame({"pay": [np.nan, 55, *rng.uniform(0, 20, 49).round(1), *rng.uniform(80, 99, 49).round(1)]})
    histogram = compute_histogram(Comparison(rows, rows), "pay", max_bins=10, min_subjects=5)
    assert (histogram.labels[-1], histogram.real[-1]) == ("(blank)", None)
    assert min(filter(None, histogram.real)) >= 0.05
