import pytest

from ctsyn_core.evaluation.metrics.precision_recall import compute_alpha_precision, compute_beta_recall


def test_alpha_precision_penalizes_reduced_variance(rng):
    real, other = rng.normal(size=(2, 400, 4))
    assert compute_alpha_precision(real, other) > 0.9 > 0.5 > compute_alpha_precision(real, 0.5 * other)


def test_beta_recall_is_half_for_independent_sample_and_near_one_for_copies(rng):
    real, other = rng.normal(size=(2, 400, 4))
    assert compute_beta_recall(real, other) == pytest.approx(0.5, abs=0.07)
    assert compute_beta_recall(real, real) > 0.95
