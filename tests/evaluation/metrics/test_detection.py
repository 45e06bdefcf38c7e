import numpy as np
import pytest

from ctsyn_core.evaluation.metrics.detection import compute_detection_auc


def test_detection_auc_detects_shift_and_is_unbiased_by_copies_and_duplicates(rng):
    real, other = rng.normal(size=(2, 300, 5))
    assert compute_detection_auc(real, other + 1, rng) > 0.85
    assert compute_detection_auc(real, real + rng.normal(0, 0.01, real.shape), rng) == pytest.approx(0.5, abs=0.05)
    assert compute_detection_auc(np.tile(real[:150], (2, 1)), np.tile(other[:150], (2, 1)), rng) < 0.6


def test_detection_auc_is_none_if_all_points_are_equal(rng):
    assert compute_detection_auc(np.zeros((20, 1)), np.zeros((20, 1)), rng) is None
