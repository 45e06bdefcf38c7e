"""Private estimation of the dependence between columns, as a Gaussian copula with one mean for each class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ctsyn_core.copula.marginals import Marginal
from ctsyn_core.copula.simulation import (
    MATCHING_STEP_COUNT,
    compute_scores,
    decode_latents,
    sample_white_noise,
    to_correlation,
    to_positive_definite,
)
from ctsyn_core.differential_privacy.mechanisms import (
    BUDGET_SHARES,
    IntArray,
    NoisyStatistic,
    PrivacyAccountant,
    clip_rows,
)
from ctsyn_core.table.features import FloatArray

CLIP_RADIUS = 0.75
"""As a multiple of a typical row's length. Clipping most rows maximizes the ratio of signal to noise."""


@dataclass(frozen=True)
class PrivateCopula:
    """Denoised moments of the columns' clipped scores."""

    marginals: Sequence[Marginal]
    class_means: FloatArray
    """`(classes, axes)`"""
    centers: FloatArray
    """`(classes, axes)`: the first estimate of `class_means`, about which `correlation` was measured."""
    correlation: FloatArray
    """`(axes, axes)`"""

    @classmethod
    def fit(
        cls,
        values: FloatArray,
        marginals: Sequence[Marginal],
        classes: IntArray,
        class_sizes: FloatArray,
        relation_signs: Mapping[tuple[int, int], int],
        accountant: PrivacyAccountant,
    ) -> Self:
        """`values` and `classes` are real, with NaN and -1 where unknown. All other arguments are public or noisy."""
        scores = _compute_scaled_scores(values, marginals)
        membership = np.equal.outer(classes, np.arange(len(class_sizes))).astype(float)
        identity, row_count = np.eye(scores.shape[1]), class_sizes.sum()
        centers, covariance_share = np.zeros((1, len(identity))), BUDGET_SHARES["covariance"]
        if len(class_sizes) > 1:
            sums = accountant.release_product(membership, scores, BUDGET_SHARES["class means"])
            centers = _denoise_means(sums, class_sizes, identity)
        else:
            covariance_share += BUDGET_SHARES["class means"]
        residuals = scores - membership @ centers
        product = accountant.release_product(residuals, residuals, covariance_share)
        covariance = _denoise_covariance(product) / row_count
        total_covariance = covariance + centers.T * class_sizes @ centers / row_count
        class_means = _denoise_means(sums, class_sizes, total_covariance) if len(class_sizes) > 1 else centers

        # A stated relation holds unless the rows show more, so it matters in proportion to the noise.
        correlation, noise_scale = to_correlation(covariance), min(product.noise_scale * len(identity) / row_count, 0.5)
        first_axes = np.cumsum([0, *(marginal.axis_count for marginal in marginals)])
        for (first, second), sign in relation_signs.items():
            if marginals[first].axis_count == marginals[second].axis_count == 1:
                axes, sign = first_axes[[first, second]], sign * marginals[first].sign * marginals[second].sign
                correlation[axes, axes[::-1]] = sign * max(sign * correlation[*axes], noise_scale)
        return cls(marginals, class_means, centers, correlation)

    def sample(self, classes: IntArray, rng: np.random.Generator) -> FloatArray:
        """Return one row of values for each of `classes`, such that the rows' clipped scores have these moments."""
        membership = np.equal.outer(classes, np.arange(len(self.centers))).astype(float)
        noise = sample_white_noise(membership, len(self.correlation), rng)
        radius = _get_radius(len(self.correlation))
        means, correlation = self.class_means * radius, self.correlation
        for _ in range(MATCHING_STEP_COUNT):
            correlation = to_positive_definite(correlation)
            values = decode_latents(membership @ means + noise @ np.linalg.cholesky(correlation).T, self.marginals, rng)
            scores = _compute_scaled_scores(values, self.marginals)
            actual_means = membership.T @ clip_rows(scores) / membership.sum(0).clip(min=1)[:, None]
            means = means + 1.3 * radius * (self.class_means - actual_means + membership.mean(0) @ actual_means)
            residuals = clip_rows(scores - membership @ self.centers)
            correlation = correlation + self.correlation - to_correlation(residuals.T @ residuals)
        return values


def _get_radius(axis_count: int) -> float:
    return CLIP_RADIUS * max(axis_count, 1) ** 0.5


def _compute_scaled_scores(values: FloatArray, marginals: Sequence[Marginal]) -> FloatArray:
    """Return `(rows, axes)` scores in units of the clipping radius."""
    scores = compute_scores(values, marginals)
    return scores / _get_radius(scores.shape[1])


def _denoise_means(sums: NoisyStatistic, class_sizes: FloatArray, covariance: FloatArray) -> FloatArray:
    """Return the posterior class means under a prior proportional to `covariance`, with its scale fitted to `sums`."""
    variances, basis = np.linalg.eigh(covariance / covariance.trace())
    sizes, class_count = class_sizes[:, None], len(class_sizes)
    rotated = (sums.values - sums.values.mean(0)) @ basis  # Scores are centered, so the sums' mean is noise.
    prior_variances = 2 / class_count * sizes * (sizes.sum() - sizes) * variances.clip(min=0)
    signals = np.geomspace(0.01, 0.7, 24)[:, None, None] * prior_variances
    totals = signals + sums.noise_scale**2 * (1 - 1 / class_count)
    best = (rotated**2 / totals + np.log(totals)).sum((1, 2)).argmin()
    means = rotated * signals[best] / totals[best] @ basis.T / sizes
    return means - (sizes * means).sum(0) / sizes.sum()


def _denoise_covariance(product: NoisyStatistic) -> FloatArray:
    """Shrink the eigenvalues with the rotation-invariant estimator for additive Gaussian noise."""
    eigenvalues, basis = np.linalg.eigh((product.values + product.values.T) / 2)
    noise_variance, gaps = product.noise_scale**2 / 2, eigenvalues[:, None] - eigenvalues
    repulsion = (gaps / (gaps**2 + noise_variance * len(gaps) ** 0.5)).sum(1)
    shrunk = np.sort(eigenvalues - 2 * noise_variance * repulsion).clip(min=noise_variance**0.5 / 2)
    return basis * shrunk @ basis.T
