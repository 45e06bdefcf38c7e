import numpy as np
import pytest
from scipy.stats import ks_2samp

from ctsyn_core.evaluation.metrics.fidelity import compute_shape_scores, compute_trend_scores


def test_shape_is_complement_of_ks_or_total_variation_distance(rng, create_features):
    real = np.column_stack([rng.poisson(3, 80), [0] * 40 + [1] * 40]).astype(float)
    synthetic = np.column_stack([rng.poisson(4, 50), [0] * 40 + [1] * 5 + [np.nan] * 5])
    expected = [1 - ks_2samp(real[:, 0], synthetic[:, 0]).statistic, 0.5 + 0.1]
    assert compute_shape_scores(create_features(0, 2), real, synthetic) == pytest.approx(expected)


def test_trend_scores_nonlinear_association_and_skips_independent_pairs(rng, create_features):
    def sample():
        x, independent = rng.normal(size=(2, 2000))
        return np.column_stack([x, x**2 + rng.normal(0, 0.1, 2000), independent])

    features, real = create_features(0, 0, 0), sample()
    preserved = compute_trend_scores(features, real, sample())
    shuffled = compute_trend_scores(features, real, rng.permuted(sample(), axis=0))
    assert preserved[0] > 0.9 > 0.6 > shuffled[0]
    assert np.isnan(preserved[1:]).all()
