"""Sample moments of a table's points."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Generator, Tensor
from torch.nn.functional import one_hot

from ctsyn_core.model.gaussian.mixture import MIN_VARIANCE, GaussianMixture

COVARIANCE_FOLD_COUNT = 8


@dataclass(frozen=True)
class SampleMoments:
    class_counts: Tensor  # (classes,)
    means: Tensor  # (classes, axes)
    class_covariances: Tensor  # (classes, axes, axes)
    pooled_covariance: Tensor  # (axes, axes): within classes, with cross-validated eigenvalues
    fourth_moments: Tensor  # (axes, axes): the mean of xᵢ² xⱼ², which gives each covariance's standard error

    @classmethod
    def from_points(cls, points: Tensor, classes: Tensor, class_count: int) -> Self:
        membership = one_hot(classes, class_count).float()
        counts = membership.sum(0)
        # A class of one row gets a zero mean, since its own would reveal that row.
        means = membership.T @ points / counts.clamp(min=1)[:, None] * (counts > 1)[:, None]
        residuals = (points - means[classes]) * (counts / (counts - 1).clamp(min=1)).sqrt()[classes, None]
        groups = [residuals[classes == index] for index in range(class_count)]
        covariances = torch.stack([group.T @ group * (len(group) > 2) / max(len(group), 1) for group in groups])
        pooled, squares = estimate_cross_validated_covariance(residuals), residuals.square()
        return cls(counts, means, covariances, pooled, squares.T @ squares / len(points))

    @property
    def class_probabilities(self) -> Tensor:
        return self.class_counts / self.class_counts.sum()


def estimate_cross_validated_covariance(residuals: Tensor) -> Tensor:
    """Shrink the covariance without a hyperparameter: keep its eigenvectors, and use held-out variances along them."""
    from scipy.optimize import isotonic_regression  # slow to import, and sampling does not need it

    residuals = residuals.double()
    scatter = residuals.T @ residuals
    folds = [residuals[start::COVARIANCE_FOLD_COUNT] for start in range(COVARIANCE_FOLD_COUNT)]
    squares = sum((fold @ torch.linalg.eigh(scatter - fold.T @ fold)[1]).square().sum(0) for fold in folds)
    variances = torch.tensor(isotonic_regression(torch.as_tensor(squares).numpy() / len(residuals)).x)
    basis = torch.linalg.eigh(scatter)[1]
    return (basis * variances.clamp(min=MIN_VARIANCE) @ basis.T).float()


def impute_missing_axes(points: Tensor, classes: Tensor, class_count: int, generator: Generator) -> Tensor:
    """Sample the NaNs of `(rows, axes)` `points` from pairwise-complete covariances, which preserves correlations."""
    is_known = (~points.isnan()).float()
    if is_known.all():
        return points
    membership = one_hot(classes, class_count).float()
    means = membership.T @ points.nan_to_num() / (membership.T @ is_known + 0.5)
    residuals = (points - means[classes]).nan_to_num()
    variances, basis = torch.linalg.eigh(residuals.T @ residuals / (is_known.T @ is_known + 1))
    # A pairwise covariance can be indefinite. Its most negative eigenvalue measures the estimation error.
    variances = variances.clamp(min=max(0.01, -float(variances[0]))).expand_as(means)
    gaussian = GaussianMixture(membership.mean(0), means, basis.expand(class_count, -1, -1), variances)
    return gaussian.sample_missing(points, classes, generator)
