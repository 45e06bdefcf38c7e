"""Serial correlation within subjects."""

import numpy as np

from ctsyn_core.table.features import FloatArray
from ctsyn_core.table.people import IndexArray

TREND_DEGREE = 3


def compute_autocorrelation(values: FloatArray, times: FloatArray, subject_ids: IndexArray) -> tuple[float, float]:
    """Return the correlation of consecutive `values` of a subject, and its standard error clustered by subject.

    Rows must be sorted by subject and time. A polynomial in `times` is removed first, because a trend that all
    subjects share correlates even independent rows. Without any consecutive values the result is (0, 0).
    """
    is_observed = ~np.isnan(values)
    values, subject_ids = values[is_observed], subject_ids[is_observed]
    starts = np.flatnonzero(subject_ids[1:] == subject_ids[:-1])
    if not len(starts):
        return 0.0, 0.0
    design = np.vander(times[is_observed], TREND_DEGREE + 1)
    residuals = (values - design @ np.linalg.lstsq(design, values)[0]).round(9)
    first, second = residuals[starts], residuals[starts + 1]
    products, squares = (np.bincount(subject_ids[starts], x) for x in (first * second, (first**2 + second**2) / 2))
    if not squares.any():
        return 0.0, 0.0
    correlation = products.sum() / squares.sum()
    error = np.sqrt(((products - correlation * squares) ** 2).sum()) / squares.sum()
    # The clustered estimate is too small for few subjects; the error for independent pairs is a floor.
    return float(correlation), float(max(error, (1 - correlation**2) / np.sqrt(len(starts))))
