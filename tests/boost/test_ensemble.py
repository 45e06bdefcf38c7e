import numpy as np
import pytest

from ctsyn_core.boost import ensemble
from ctsyn_core.progress import ignore_progress
from ctsyn_core.table.features import Feature


def test_subsampling_retains_rare_class_and_square_root_prior(monkeypatch):
    monkeypatch.setattr(ensemble, "MAX_TEACHER_ROWS", 150)
    rng, y = np.random.default_rng(6), np.repeat([0, 1, 2], [9_000, 1_000, 2])
    noise, features = rng.normal(size=(len(y), 1)), [Feature(column="x", text="x")]
    predict = ensemble.fit_teacher_classifier(features, noise, y, rng, ignore_progress)
    log_probabilities = predict(noise[:200]).mean(axis=0)
    assert log_probabilities[0] - log_probabilities[1] == pytest.approx(np.log(3), abs=0.3)
    assert np.isfinite(log_probabilities[2])
