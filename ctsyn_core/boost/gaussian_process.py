"""Gaussian process regression with a learned input metric.

The kernel is Matérn 3/2 on `x diag(exp(log_scales)) (I + mixing)`. `log_scales`, `mixing` and the noise variance are
MAP estimates under Gaussian priors centered on an isotropic metric. The gradient and Adam are written in NumPy:
torch's per-operation overhead makes a fit on up to 100 rows three to four times slower.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import cho_factor, cho_solve, lapack

from ctsyn_core.table.features import FloatArray

MAX_METRIC_ROWS = 400
MAX_POSTERIOR_ROWS = 1_000
"""Time is cubic in the row count, so only the leading rows are used."""
ADAM_STEP_COUNT = 15
PRIOR_NOISE_VARIANCE = 0.1
KERNEL_JITTER = 1e-3


def fit_gaussian_process(x: FloatArray, y: FloatArray) -> Callable[[FloatArray], FloatArray]:
    """Return the posterior mean function for shuffled inputs `x` `(rows, inputs)` and targets `y` `(rows, outputs)`."""
    x, y = x[:MAX_POSTERIOR_ROWS], y[:MAX_POSTERIOR_ROWS]
    mean = y.mean(axis=0)
    metric, noise = _optimize_hyperparameters(x[:MAX_METRIC_ROWS], (y - mean)[:MAX_METRIC_ROWS])
    points = x @ metric
    weights = cho_solve(_factorize_kernel(_compute_kernel(points, points)[0], noise), y - mean)
    return lambda x_new: _compute_kernel(x_new @ metric, points)[0] @ weights + mean


def compute_likelihood_gradient(
    x: FloatArray, y: FloatArray, metric: FloatArray, noise: float
) -> tuple[FloatArray, float]:
    """Return the gradient of one output's log marginal likelihood with respect to `metric` and `noise`.

    It is `tr(W dK) / 2` with `W = α αᵀ / s − K⁻¹`, where `α = K⁻¹ y` and `s` is the optimal signal variance.
    """
    points = x @ metric
    kernel, decay = _compute_kernel(points, points)
    factor = _factorize_kernel(kernel, noise)
    alpha = cho_solve(factor, y)
    inverse = np.tril(lapack.dpotri(*factor)[0])
    weights = alpha @ alpha.T * (len(x) / ((alpha * y).sum() + 1e-12)) - inverse - np.tril(inverse, -1).T
    noise_gradient = np.trace(weights) / 2
    weights *= decay
    return x.T @ (weights @ points - weights.sum(axis=1, keepdims=True) * points), noise_gradient


def _optimize_hyperparameters(x: FloatArray, y: FloatArray) -> tuple[FloatArray, float]:
    """Return the metric and the noise variance. Every parameter starts at 0, the mean of its prior."""
    width = x.shape[1]
    group_sizes, isotropic_scale = [width, width**2, 1], 0.7 / np.sqrt(x.var(axis=0).sum() or 1)
    precisions = np.repeat([1, 3 * width, 0.3], group_sizes)
    learning_rates = np.repeat([0.25, 0.1 / np.sqrt(width), 0.25], group_sizes)
    independent_output_count = max(y.shape[1] - 1, 1)  # One-hot targets sum to 1.

    def unpack_parameters(parameters: FloatArray) -> tuple[FloatArray, FloatArray, float]:
        scales = isotropic_scale * np.exp(parameters[:width, None])
        metric = scales * (np.eye(width) + parameters[width:-1].reshape(width, width))
        return scales, metric, PRIOR_NOISE_VARIANCE * np.exp(parameters[-1])

    parameters, momentum, second_moment = np.zeros((3, sum(group_sizes)))
    for step in range(1, ADAM_STEP_COUNT + 1):
        scales, metric, noise = unpack_parameters(parameters)
        d_metric, d_noise = compute_likelihood_gradient(x, y, metric, noise)
        gradient = np.r_[(d_metric * metric).sum(axis=1), (d_metric * scales).ravel(), d_noise * noise]
        gradient = independent_output_count * gradient - precisions * parameters
        momentum, second_moment = 0.7 * momentum + 0.3 * gradient, 0.9 * second_moment + 0.1 * gradient**2
        parameters += learning_rates * momentum / (1 - 0.7**step) / (np.sqrt(second_moment / (1 - 0.9**step)) + 1e-8)
    return unpack_parameters(parameters)[1:]


def _compute_kernel(a: FloatArray, b: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return `(1 + r) exp(−r)` and, for the gradient, `exp(−r)`, where `r` is the pairwise distance."""
    distances = np.sqrt(np.maximum((a * a).sum(axis=1, keepdims=True) + (b * b).sum(axis=1) - 2 * a @ b.T, 0))
    decay = np.exp(-distances)
    return (1 + distances) * decay, decay


def _factorize_kernel(kernel: FloatArray, noise: float) -> tuple[FloatArray, bool]:
    return cho_factor(kernel + (noise + KERNEL_JITTER) * np.eye(len(kernel)), lower=True)
