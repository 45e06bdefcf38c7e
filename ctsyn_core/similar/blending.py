"""Blends the correlations of the user's rows with a similar table's, by how well that predicts held-out rows."""

import numpy as np

from ctsyn_core.copula.simulation import to_correlation, to_positive_definite
from ctsyn_core.table.features import FloatArray

FOLD_COUNT = 10
MIN_LOG_LIKELIHOOD_GAIN = 0.7
"""Over blending with independence, which a table without true relations would also achieve."""
MAX_STANDARD_ERRORS = 2.0
"""No correlation moves further, so one relation that differs between the tables cannot mislead."""
_WEIGHTS = np.linspace(0, 0.9, 10)
_SHRINKAGES = (0.01, 0.05, 0.15, 0.3, 0.5, 0.8)


def compute_correlation(scores: FloatArray) -> FloatArray:
    centered = scores - scores.mean(0)
    return to_correlation(centered.T @ centered + 1e-6 * np.eye(scores.shape[1]))


def choose_weight(scores: FloatArray, other_correlation: FloatArray) -> float:
    """Return the weight of `other_correlation`, averaged by the likelihood of held-out `(rows, axes)` `scores`."""
    scores = (scores - scores.mean(0)) / scores.std(0).clip(min=1e-6)
    log_likelihoods = _cross_validate_weights(scores, other_correlation)
    if log_likelihoods.max() < _cross_validate_weights(scores, np.eye(scores.shape[1])).max() + MIN_LOG_LIKELIHOOD_GAIN:
        return 0.0
    return float(np.average(_WEIGHTS, weights=np.exp(log_likelihoods - log_likelihoods.max())))


def _cross_validate_weights(scores: FloatArray, other_correlation: FloatArray) -> FloatArray:
    """Return the held-out Gaussian log-likelihood of each of `_WEIGHTS`, at its best shrinkage."""
    log_likelihoods, identity = np.zeros((len(_WEIGHTS), len(_SHRINKAGES))), np.eye(scores.shape[1])
    for is_held_out in np.arange(len(scores)) % FOLD_COUNT == np.arange(FOLD_COUNT)[:, None]:
        correlation, held_out = compute_correlation(scores[~is_held_out]), scores[is_held_out]
        for index, weight in enumerate(_WEIGHTS):
            blended = blend_correlations(correlation, other_correlation, weight, len(scores))
            candidates = np.array([(1 - shrinkage) * blended + shrinkage * identity for shrinkage in _SHRINKAGES])
            distances = (held_out.T * np.linalg.solve(candidates, held_out.T)).sum((1, 2))
            log_likelihoods[index] -= (distances + len(held_out) * np.linalg.slogdet(candidates).logabsdet) / 2
    return log_likelihoods.max(1)


def blend_correlations(correlation: FloatArray, other: FloatArray, weight: float, row_count: int) -> FloatArray:
    """Move `correlation` toward `other`, in Fisher's z."""
    own_z, other_z = (np.arctanh(matrix.clip(-0.999, 0.999)) for matrix in (correlation, other))
    limit = MAX_STANDARD_ERRORS / (row_count - 3) ** 0.5
    blended = np.tanh(own_z + weight * (other_z - own_z).clip(-limit, limit))
    np.fill_diagonal(blended, 1)
    return to_positive_definite(blended)


def replace_block(correlation: FloatArray, axes: list[int], block: FloatArray) -> FloatArray:
    """Give `axes` the correlations in `block`, and keep the regression of every other axis on them."""
    old_block = correlation[np.ix_(axes, axes)]
    slopes = np.linalg.solve(old_block + 0.1 * np.eye(len(axes)), correlation[axes]).T
    slopes[axes] = np.eye(len(axes))
    return to_positive_definite(correlation + slopes @ (block - old_block) @ slopes.T)
