import numpy as np
import pytest
from sklearn.metrics import r2_score, roc_auc_score

from ctsyn_core.evaluation.metrics.downstream import compute_auc, compute_r_squared, fit_and_predict

ROW_COUNT = 120


def score_classifier(rng):
    y_true = (rng.random(ROW_COUNT) < 0.4).astype(float)
    logits = (y_true + rng.normal(size=ROW_COUNT)).round(1)
    score = compute_auc(y_true, np.stack([-logits, logits], axis=1)[None], np.array([0, 1]))
    return score, roc_auc_score(y_true, logits)


def score_regressor(rng):
    predictions = rng.normal(size=ROW_COUNT)
    y_true = predictions + rng.normal(size=ROW_COUNT)
    return compute_r_squared(y_true, predictions[None]), r2_score(y_true, predictions)


@pytest.mark.parametrize(("score_model", "population_value"), [(score_classifier, 0.76), (score_regressor, 0.5)])
def test_score_matches_scikit_learn_and_interval_has_nominal_coverage(rng, score_model, population_value):
    is_covered = []
    for _ in range(200):
        score, expected = score_model(rng)
        assert score.value == pytest.approx(expected)
        low, high = score.compute_interval(np.arange(ROW_COUNT))
        is_covered.append(low < population_value < high)
    assert np.mean(is_covered) == pytest.approx(0.95, abs=0.04)


def test_single_training_class_is_predicted_with_probability_one(rng):
    probabilities = fit_and_predict(rng.normal(size=(10, 2)), np.ones(10), rng.normal(size=(4, 2)), class_count=3)
    assert probabilities.tolist() == [[[0, 1, 0]] * 4] * 2
