"""Simulation of rows whose scores have given moments.

Ties, levels and clipping all weaken a latent correlation. Rather than invert each effect, callers simulate rows,
compare their statistics with the intended ones, and correct the latent moments, `MATCHING_STEP_COUNT` times.
"""

from collections.abc import Sequence

import numpy as np

from ctsyn_core.copula.marginals import Marginal
from ctsyn_core.table.features import FloatArray

MATCHING_STEP_COUNT = 8


def compute_scores(values: FloatArray, marginals: Sequence[Marginal]) -> FloatArray:
    """Convert `(rows, columns)` values to `(rows, axes)` scores."""
    return np.hstack([marginal.compute_scores(column) for marginal, column in zip(marginals, values.T, strict=True)])


def decode_latents(latents: FloatArray, marginals: Sequence[Marginal], rng: np.random.Generator) -> FloatArray:
    """Convert `(rows, axes)` latents to `(rows, columns)` values that have exactly the given `marginals`."""
    blocks = np.split(latents, np.cumsum([marginal.axis_count for marginal in marginals])[:-1], axis=1)
    return np.column_stack([marginal.decode(block, rng) for marginal, block in zip(marginals, blocks, strict=True)])


def sample_white_noise(design: FloatArray, axis_count: int, rng: np.random.Generator) -> FloatArray:
    """Return Gaussian noise without chance correlations, among its axes or with the columns of `design`."""
    noise = rng.standard_normal((len(design), axis_count))
    return np.linalg.qr(noise - design @ np.linalg.lstsq(design, noise)[0]).Q * len(noise) ** 0.5


def to_correlation(covariance: FloatArray) -> FloatArray:
    deviations = np.sqrt(covariance.diagonal()).clip(min=1e-9)
    return covariance / deviations / deviations[:, None]


def to_positive_definite(correlation: FloatArray) -> FloatArray:
    eigenvalues, basis = np.linalg.eigh(correlation)
    return to_correlation(basis * eigenvalues.clip(min=0.002) @ basis.T)
