import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist

from ctsyn_core.boost.gaussian_process import KERNEL_JITTER, compute_likelihood_gradient


def test_likelihood_gradient_matches_finite_differences():
    rng = np.random.default_rng(8)
    x, y, metric = rng.normal(size=(15, 2)), rng.normal(size=(15, 1)), rng.normal(size=(2, 2))

    def compute_log_likelihood(parameters):
        points = x @ parameters[:4].reshape(2, 2)
        distances = cdist(points, points)
        kernel = (1 + distances) * np.exp(-distances) + (parameters[4] + KERNEL_JITTER) * np.eye(15)
        return -(15 * np.log((y * np.linalg.solve(kernel, y)).sum()) + np.linalg.slogdet(kernel)[1]) / 2

    metric_gradient, noise_gradient = compute_likelihood_gradient(x, y, metric, 0.2)
    expected = approx_fprime(np.r_[metric.ravel(), 0.2], compute_log_likelihood)
    assert np.r_[metric_gradient.ravel(), noise_gradient] == pytest.approx(expected, abs=1e-4)
