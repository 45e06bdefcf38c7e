import numpy as np
import pandas as pd
import pytest

from ctsyn_core import TableCard
from ctsyn_core.evaluation.checks.utility import check_utility

CARD = TableCard(target="y")


def sample_table(row_count, seed, *, coefficient, is_regression):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.normal(size=(row_count, 8)).round(2)).add_prefix("x")
    y = (coefficient * rows.sum(axis=1) + rng.normal(size=row_count)).round(2)
    return rows.assign(y=y if is_regression else np.where(y > 0.5, "yes", "no"))


@pytest.mark.parametrize("is_regression", [False, True])
@pytest.mark.parametrize(("coefficient", "expected"), [(1, "They help"), (-1, "They hurt")])
def test_gain_has_sign_of_synthetic_label_quality(run_check, is_regression, coefficient, expected):
    real, held_out = (sample_table(count, count, coefficient=1, is_regression=is_regression) for count in (30, 200))
    synthetic = sample_table(300, 300, coefficient=coefficient, is_regression=is_regression)
    question = run_check(check_utility, real, synthetic, held_out, CARD)
    gain = question.get_score("gain")
    assert question.answer == expected
    assert gain.interval[0] < gain.value < gain.interval[1]
    assert np.sign(gain.interval).tolist() == [coefficient] * 2


@pytest.mark.parametrize("is_regression", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_random_labels_are_inconclusive(run_check, is_regression, seed):
    tables = [sample_table(count, count + seed, coefficient=0, is_regression=is_regression) for count in (30, 300, 200)]
    question = run_check(check_utility, *tables, CARD)
    assert question.answer == "The data cannot tell"
    assert "guessing" in question.summary


def test_separable_classes_show_no_gain(run_check):
    tables = [sample_table(100, seed, coefficient=0, is_regression=False) for seed in range(3)]
    separable = [rows.assign(x0=(rows["x0"] + 20 * (rows["y"] == "yes")).round(2)) for rows in tables]
    assert run_check(check_utility, *separable, CARD).answer == "They do not help"


def test_missing_target_is_explained(run_check, sample_fruit):
    question = run_check(check_utility, *(sample_fruit(30, seed) for seed in range(3)), TableCard(target=""))
    assert question.verdict == "unknown"
    assert "name the column to predict" in question.summary
