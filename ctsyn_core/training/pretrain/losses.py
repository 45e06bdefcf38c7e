"""The losses of the covariance and correlation priors, on an episode's query rows.

Likelihood alone shrinks true and spurious correlations alike, and weights the target like any other column. The losses
therefore add the correlation error and the error in predicting the target.
"""

import torch
from torch import Tensor
from torch.nn.functional import one_hot
from torch.special import ndtr, ndtri

from ctsyn_core.model.autoencoder.latent_statistics import EncodedRows

LIKELIHOOD_DOF = 30
"""The likelihood is Student's t, so that one outlier cannot dominate a step."""
NOISE_VARIANCES = torch.tensor([2e-3, 0.1], dtype=torch.float32)[:, None, None]
NORMAL_QUINTILES = ndtri(torch.arange(1, 5, dtype=torch.float32) / 5)[:, None, None]


def compute_covariance_prior_loss(
    means: Tensor,
    covariances: Tensor,
    class_prior: Tensor,
    axis_columns: Tensor,
    target: int | None,
    query: EncodedRows,
) -> Tensor:
    """`means` is `(classes, axes)`, `covariances` is `(classes, axes, axes)`, and `target` is a column index."""
    points, labels, identity = query.points, one_hot(query.classes, len(means)).float(), torch.eye(len(axis_columns))
    total_covariance = (covariances * class_prior[:, None, None]).sum(0) + means.T * class_prior @ means
    # Center on the query means, or the covariances would inflate to absorb the error of `means`.
    centers = (labels.T @ points + means.detach()) / (labels.sum(0) + 1)[:, None]
    noisy_covariances = covariances + NOISE_VARIANCES[..., None] * identity
    nll = _compute_negative_log_likelihood(noisy_covariances, points - centers[:, None], NOISE_VARIANCES)
    loss = (nll * labels.T).sum(1).mean() / len(axis_columns)
    loss = loss + 10 * _compute_correlation_error(total_covariance, points, axis_columns)
    if target is None:
        return loss
    if len(means) == 1:
        return loss + 5 * _compute_regression_error(total_covariance, points, axis_columns == target)
    stds, scale = covariances.diagonal(dim1=1, dim2=2).sqrt(), total_covariance.diagonal().sqrt()
    nll = _compute_negative_log_likelihood(covariances + 0.02 * identity, points - means[:, None])
    logits = class_prior.clamp(min=1e-3).log() - nll.T
    overlap_error = _compute_overlap_error(means / scale, stds / scale, points, labels)
    return loss + 20 * overlap_error + 10 * _compute_soft_f1_loss(logits, labels)


def compute_correlation_prior_loss(predicted: Tensor, expected: Tensor) -> Tensor:
    """The weighted L1 error of a correlation matrix. Uncorrelated pairs count too, to penalize spurious correlation."""
    return ((_get_pair_weights(expected) + 0.2) * (predicted - expected).abs()).triu(1).sum() / max(len(predicted), 1)


def _compute_negative_log_likelihood(covariances: Tensor, residuals: Tensor, noise: Tensor | float = 0.0) -> Tensor:
    """Return `(..., classes, rows)` for `residuals` `(classes, rows, axes)` with added noise of variance `noise`."""
    axis_count, cholesky = residuals.shape[-1], torch.linalg.cholesky(covariances.double())
    whitener = torch.linalg.solve_triangular(cholesky, torch.eye(axis_count).double(), upper=False).float()
    mahalanobis = (residuals @ whitener.mT).square().sum(-1) + noise * whitener.square().sum((-2, -1))[..., None]
    half_log_determinant = cholesky.diagonal(dim1=-2, dim2=-1).log().sum(-1, keepdim=True).float()
    return half_log_determinant + (LIKELIHOOD_DOF + axis_count) / 2 * (mahalanobis / (LIKELIHOOD_DOF - 2)).log1p()


def _compute_correlation_error(covariance: Tensor, points: Tensor, axis_columns: Tensor) -> Tensor:
    predicted, expected = _to_correlation(covariance), _to_correlation(torch.atleast_2d(points.T.cov()))
    weights = (axis_columns[:, None] != axis_columns) * (_get_pair_weights(expected) + 0.05)
    return (weights * ((predicted - expected).square() + 1e-4).sqrt()).sum() / weights.sum().clamp(min=1e-6)


def _to_correlation(covariance: Tensor) -> Tensor:
    stds = covariance.diagonal().clamp(min=1e-6).sqrt()
    return covariance / stds[:, None] / stds


def _get_pair_weights(correlations: Tensor) -> Tensor:
    """Increases with the magnitude of `correlations`, and reaches 1 at 0.5."""
    return (2 * correlations.abs()).clamp(max=1) ** 2.5


def _compute_overlap_error(means: Tensor, stds: Tensor, points: Tensor, labels: Tensor) -> Tensor:
    """The error of each class's CDF at each axis's quintiles, which preserves the class separation."""
    counts, frequencies = labels.sum(0)[:, None], labels.mean(0)
    z_scores = (points - points.mean(0)) / points.std(0).clamp(min=0.1)
    query_means = labels.T @ z_scores / counts.clamp(min=1)
    query_stds = ((labels.T @ (z_scores - labels @ query_means).square() + 1) / (counts + 1)).sqrt()
    errors = ndtr((NORMAL_QUINTILES - means) / stds) - ndtr((NORMAL_QUINTILES - query_means) / query_stds)
    weights = _get_pair_weights((frequencies @ query_means.square()).sqrt())
    return frequencies @ errors.abs().mean(0) @ weights / (weights.sum() + 0.05)


def _compute_soft_f1_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """1 − soft macro F1. `logits` are standardized, so that overconfidence is not rewarded."""
    logits = logits.log_softmax(1).clamp(min=-15)
    logits = logits - logits.mean(1, keepdim=True)
    probabilities = (2 * logits / (logits.var(0).mean() + 1e-4).sqrt()).softmax(1)
    f1_scores = 2 * (probabilities * labels).sum(0) / (probabilities + labels).sum(0)
    return 1 - f1_scores[labels.any(0)].mean()


def _compute_regression_error(covariance: Tensor, points: Tensor, is_target: Tensor) -> Tensor:
    """The RMSE of the target's conditional mean given the other axes."""
    inputs, points = covariance[~is_target], points - points.mean(0)
    coefficients = torch.linalg.solve(inputs[:, ~is_target] + 2e-3 * torch.eye(len(inputs)), inputs[:, is_target])
    return ((points[:, ~is_target] @ coefficients - points[:, is_target]).square().sum(1).mean() + 1e-4).sqrt()
