"""Pairwise association between features, vectorized over all pairs. Matrices are `(features, features)`."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc
from scipy.stats import rankdata

from ctsyn_core.table.cells import is_missing_marker
from ctsyn_core.table.features import Feature, FloatArray
from ctsyn_core.table.people import IndexArray

QUANTILE_BIN_COUNT = 5
MAX_LEVELS_PER_FEATURE = 20
MAX_TOTAL_BIN_COUNT = 2000
"""Summed over all features. Bounds the size of the contingency tables by pooling more levels in wide tables."""
ASSOCIATION_THRESHOLD = 0.3
ASSOCIATION_P_VALUE = 0.01
PEARSON, SPEARMAN, CRAMERS_V = "Pearson's r", "Spearman's ρ", "Cramér's V"


class ContingencyTables:
    """Joint frequencies of every feature pair in `values`, with bins derived from `reference`."""

    def __init__(self, features: Sequence[Feature], values: FloatArray, reference: FloatArray) -> None:
        max_levels = int(np.clip(MAX_TOTAL_BIN_COUNT // len(features) - 1, QUANTILE_BIN_COUNT, MAX_LEVELS_PER_FEATURE))
        columns = zip(features, values.T, reference.T, strict=True)
        codes, bin_counts = zip(*(discretize(*column, max_levels) for column in columns), strict=True)
        self.offsets = np.cumsum([0, *bin_counts[:-1]])
        one_hot = np.zeros((len(values), sum(bin_counts)), np.float32)
        np.put_along_axis(one_hot, np.column_stack(codes) + self.offsets, 1, axis=1)
        self.row_count = len(values)
        self.frequencies = one_hot.T @ one_hot / self.row_count

    def compute_overlap(self, other: ContingencyTables) -> FloatArray:
        """Return 1 - total variation distance for each pair. `other` must have the same `reference`."""
        return self._sum_by_pair(np.minimum(self.frequencies, other.frequencies))

    def compute_cramers_v(self) -> FloatArray:
        """Apply Bergsma's bias correction, without which every pair appears associated in small samples."""
        phi_squared, degrees = self._phi_squared_and_degrees
        row_degrees = max(self.row_count - 1, 1)
        corrected_phi_squared = np.maximum(phi_squared - np.outer(degrees, degrees) / row_degrees, 0)
        corrected_degrees = degrees - degrees**2 / row_degrees
        denominator = np.minimum.outer(corrected_degrees, corrected_degrees)
        return np.sqrt(_divide_or_zero(corrected_phi_squared, denominator)).clip(0, 1)

    def find_associated_pairs(self) -> NDArray[np.bool_]:
        """Mark pairs whose Cramér's V exceeds the threshold and whose chi-squared test is significant."""
        phi_squared, degrees = self._phi_squared_and_degrees
        is_associated = self.compute_cramers_v() > ASSOCIATION_THRESHOLD
        p_values = chdtrc(np.outer(degrees, degrees)[is_associated], self.row_count * phi_squared[is_associated])
        is_associated[is_associated.copy()] = p_values < ASSOCIATION_P_VALUE
        return is_associated

    @cached_property
    def _phi_squared_and_degrees(self) -> tuple[FloatArray, FloatArray]:
        """Chi-squared / `row_count` for each pair, and the degrees of freedom of each feature."""
        marginals = self.frequencies.diagonal()
        weights = _divide_or_zero(np.ones_like(marginals), marginals)
        phi_squared = self._sum_by_pair(self.frequencies**2 * weights * weights[:, None]) - 1
        return phi_squared, np.add.reduceat((marginals > 0).astype(float), self.offsets) - 1

    def _sum_by_pair(self, cells: NDArray[np.floating]) -> FloatArray:
        return np.add.reduceat(np.add.reduceat(cells, self.offsets, axis=1).T, self.offsets, axis=1).astype(float)


def discretize(feature: Feature, column: FloatArray, reference: FloatArray, max_levels: int) -> tuple[IndexArray, int]:
    """Bin `column` by the quantiles or most frequent levels of `reference`. Return the codes and the bin count.

    The last bin holds NaN and the levels beyond `max_levels`.
    """
    observed = reference[~np.isnan(reference)]
    if feature.levels:
        counts = np.bincount(observed.astype(np.intp), minlength=len(feature.levels))
        last_bin = min(len(counts), max_levels)
        ranks = np.minimum(np.argsort(np.argsort(-counts, kind="stable")), last_bin)
        codes = ranks[np.nan_to_num(column).astype(np.intp)]
    else:
        ranks = np.arange(1, QUANTILE_BIN_COUNT) * len(observed) // QUANTILE_BIN_COUNT
        edges = np.unique(np.sort(observed)[ranks]) if len(observed) else observed
        last_bin, codes = len(edges) + 1, np.searchsorted(edges, column)
    return np.where(np.isnan(column), last_bin, codes), last_bin + 1


def get_measure_names(features: Sequence[Feature]) -> NDArray[np.str_]:
    """Name the association measure of each pair: that of its feature with the weaker scale of measurement."""
    scales = [0 if not feature.levels else 1 if feature.ordered else 2 for feature in features]
    return np.array([PEARSON, SPEARMAN, CRAMERS_V])[np.maximum.outer(scales, scales)]


def compute_correlations(features: Sequence[Feature], values: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the pairwise-complete correlations that `get_measure_names` names, or else 0, and their row counts."""
    columns = [mask_unranked_levels(feature, column) for feature, column in zip(features, values.T, strict=True)]
    correlations, counts = compute_pearson_correlations(values := np.column_stack(columns))
    if any(feature.ordered for feature in features):
        spearman, _ = compute_pearson_correlations(rankdata(values, axis=0, nan_policy="omit"))
        correlations = np.where(get_measure_names(features) == SPEARMAN, spearman, correlations)
    return correlations, counts


def compute_pearson_correlations(values: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return pairwise-complete correlations (0 for constants) and their row counts.

    Uses matrix products, which are several times faster than `DataFrame.corr` on wide tables.
    """
    is_observed = ~np.isnan(values)
    origin = values[is_observed.argmax(axis=0), np.arange(values.shape[1])]
    shifted = np.where(is_observed, values - origin, 0)  # Limits cancellation error; constants become exactly 0.
    shifted = _divide_or_zero(shifted, np.abs(shifted).max(axis=0))
    indicators = is_observed.astype(float)
    counts = indicators.T @ indicators
    means = _divide_or_zero(shifted.T @ indicators, counts)
    variances = np.maximum(_divide_or_zero((shifted**2).T @ indicators, counts) - means**2, 0)
    covariances = _divide_or_zero(shifted.T @ shifted, counts) - means * means.T
    return _divide_or_zero(covariances, np.sqrt(variances * variances.T)).clip(-1, 1), counts


def compute_association_matrix(features: Sequence[Feature], values: FloatArray, reference: FloatArray) -> FloatArray:
    """Return, for each pair, the measure that `get_measure_names` names."""
    cramers_v = ContingencyTables(features, values, reference).compute_cramers_v()
    matrix = np.where(get_measure_names(features) == CRAMERS_V, cramers_v, compute_correlations(features, values)[0])
    np.fill_diagonal(matrix, 1)
    return matrix


def mask_unranked_levels(feature: Feature, column: FloatArray) -> FloatArray:
    """Set to NaN all levels of a nominal feature, and the blank and "don't know" levels that end an ordered one."""
    if not feature.levels:
        return column
    ranked_count = len(feature.levels) if feature.ordered else 0
    while ranked_count and is_missing_marker(feature.levels[ranked_count - 1].strip() or "n/a"):
        ranked_count -= 1
    return np.where(column < ranked_count, column, np.nan)


def _divide_or_zero(numerator: NDArray[np.floating], denominator: NDArray[np.floating]) -> FloatArray:
    return np.divide(numerator, denominator, out=np.zeros_like(numerator), where=denominator > 0)
