"""Similarity of marginal distributions (shape) and of pairwise associations (trend)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr

from ctsyn_core.evaluation.metrics import association
from ctsyn_core.table.features import Feature, FloatArray
from ctsyn_core.table.ks_distance import compute_ks_distance


def compute_shape_scores(features: Sequence[Feature], real: FloatArray, synthetic: FloatArray) -> FloatArray:
    """Return, per feature, 1 - the Kolmogorov-Smirnov distance (numeric) or total variation distance (categorical).

    The score is NaN for a numeric feature that is missing in all of `real`.
    """
    scores = [
        _compute_tv_complement(len(feature.levels), *columns) if feature.levels else compute_ks_complement(*columns)
        for feature, *columns in zip(features, real.T, synthetic.T, strict=True)
    ]
    return np.array(scores)


def find_correlated_pairs(correlations: FloatArray, counts: FloatArray) -> NDArray[np.bool_]:
    """Mark the `correlations` that exceed the threshold and are significant at their row `counts`."""
    degrees, magnitudes = np.maximum(counts - 2, 1), np.abs(correlations)
    p_values = 2 * stdtr(degrees, -magnitudes * np.sqrt(degrees / np.maximum(1 - correlations**2, 1e-12)))
    is_significant = (p_values < association.ASSOCIATION_P_VALUE) & (counts > 2)
    return is_significant & (magnitudes > association.ASSOCIATION_THRESHOLD)


def compute_trend_scores(
    features: Sequence[Feature], real: FloatArray, synthetic: FloatArray, is_correlated: NDArray[np.bool_] | None = None
) -> FloatArray:
    """Return a score per feature pair, in the order of `np.triu_indices(len(features), 1)`.

    Correlated pairs of numeric or ordered features score 1 - |correlation difference| / 2; other associated pairs, the
    overlap of their contingency tables. Pairs independent in `real` are NaN, as they would reward shuffled columns.
    If `real` is a subsample, `is_correlated` marks the whole table's correlated pairs, so that each keeps one measure.
    """
    correlations, counts = association.compute_correlations(features, real)
    differences = np.abs(correlations - association.compute_correlations(features, synthetic)[0])
    if is_correlated is None:
        is_correlated = find_correlated_pairs(correlations, counts)
    real_tables, synthetic_tables = (association.ContingencyTables(features, rows, real) for rows in (real, synthetic))
    scores = np.where(real_tables.find_associated_pairs(), real_tables.compute_overlap(synthetic_tables), np.nan)
    scores = np.where(is_correlated, 1 - differences / 2, scores)
    names = np.array([feature.column for feature in features])
    scores[names[:, None] == names] = np.nan  # Skip the value and status features of one column.
    return scores[np.triu_indices(len(features), 1)]


def _compute_tv_complement(level_count: int, real: FloatArray, synthetic: FloatArray) -> float:
    frequencies = [
        np.bincount(np.nan_to_num(codes, nan=level_count).astype(np.intp), minlength=level_count + 1) / len(codes)
        for codes in (real, synthetic)
    ]
    return float(np.minimum(*frequencies).sum())


def compute_ks_complement(real: FloatArray, synthetic: FloatArray) -> float:
    real, synthetic = (np.sort(column[~np.isnan(column)]) for column in (real, synthetic))
    if not len(real) or not len(synthetic):
        return 0.0 if len(real) else np.nan
    return 1 - compute_ks_distance(real, synthetic)
