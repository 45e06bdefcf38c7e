"""Membership and attribute inference by someone who has the synthetic rows. Points come from a `DistanceEncoder`."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg, stats

from ctsyn_core.evaluation.distances import DistanceEncoder, compute_squared_distances, to_distances
from ctsyn_core.table.features import Feature, FloatArray
from ctsyn_core.table.people import IndexArray

NEIGHBOR_COUNT = 3
COVARIANCE_RIDGE = 0.02
MAX_RANK_ERROR = 0.05
"""A guessed quantity is correct if at most this fraction of the real values lies between it and the true one."""


def compute_membership_scores(points: FloatArray, subject_ids: IndexArray, synthetic: FloatArray) -> FloatArray:
    """Score how much better `synthetic` fits each real point than the population does. Higher suggests a member.

    The population is `points`, members and non-members alike, so that the two are exchangeable for a generator that
    retains nothing. The score is the mean rank of a nearest-neighbor ratio and a Gaussian density ratio.
    """
    to_population = compute_squared_distances(points, points)
    to_population[subject_ids[:, None] == subject_ids] = np.inf
    to_synthetic = compute_squared_distances(points, synthetic)
    distance_ratios = _average_nearest(to_population) / _average_nearest(to_synthetic)
    density_ratios = _compute_mahalanobis(points, points) - _compute_mahalanobis(points, synthetic)
    return stats.rankdata(np.round([distance_ratios, density_ratios], 6), axis=1).mean(axis=0)


def infer_attributes(
    encoder: DistanceEncoder,
    features: Sequence[Feature],
    indices: Sequence[int],
    real: FloatArray,
    synthetic: FloatArray,
) -> FloatArray:
    """Guess each feature of `indices` in `real` from the synthetic row that is nearest in all other columns.

    Return `(rows, indices)`: 1 for a correct guess, 0 for a wrong one, and NaN where the true value is missing.
    """
    squared, results = compute_squared_distances(encoder.encode(real), encoder.encode(synthetic)), []
    for index in indices:
        hidden = [other for other, feature in enumerate(features) if feature.column == features[index].column]
        known = squared - compute_squared_distances(encoder.encode(real, hidden), encoder.encode(synthetic, hidden))
        # Without rounding, floating-point error would break ties by the hidden column.
        actual, guessed = real[:, index], synthetic[known.round(6).argmin(axis=1), index]
        is_correct = actual == guessed
        if not features[index].levels:
            ordered = np.sort(actual[~np.isnan(actual)])
            errors = np.abs(ordered.searchsorted(actual) - ordered.searchsorted(guessed))
            is_correct = (errors <= MAX_RANK_ERROR * len(ordered)) & ~np.isnan(guessed)
        results.append(np.where(np.isnan(actual), np.nan, is_correct))
    return np.column_stack(results)


def _average_nearest(squared: FloatArray) -> FloatArray:
    count = min(NEIGHBOR_COUNT, squared.shape[1])
    return to_distances(np.partition(squared, count - 1, axis=1)[:, :count]).mean(axis=1) + 1e-6


def _compute_mahalanobis(points: FloatArray, sample: FloatArray) -> FloatArray:
    """Return the squared Mahalanobis distance of `points` from a Gaussian fitted to `sample`."""
    centered = sample - sample.mean(axis=0)
    covariance = centered.T @ centered / len(sample) + COVARIANCE_RIDGE * np.eye(sample.shape[1])
    whitened = linalg.solve_triangular(np.linalg.cholesky(covariance), (points - sample.mean(axis=0)).T, lower=True)
    return (whitened**2).sum(axis=0)
