import numpy as np
import pandas as pd
import pytest

from ctsyn_core import evaluate
from ctsyn_core.evaluation.checks.realism import check_realism
from ctsyn_core.evaluation.checks.validity import check_validity
from ctsyn_core.evaluation.checks.verdicts import is_alarm
from ctsyn_core.evaluation.comparison import Comparison
from ctsyn_core.evaluation.metrics.autocorrelation import compute_autocorrelation
from ctsyn_core.evaluation.plots.histories import plot_rows_per_subject, plot_trajectories


@pytest.fixture
def real(sample_visits):
    return sample_visits(40, 0)


@pytest.fixture
def synthetic(sample_visits):
    return sample_visits(60, 1)


def list_failed_ids(question):
    return [score.id for score in question.scores if score.verdict == "fail"]


def test_other_subjects_raise_no_alarm(sample_visits, real, synthetic):
    report = evaluate(real, synthetic[:-2], sample_visits(40, 2))
    assert not any(is_alarm(question.verdict) for question in report.questions)
    assert report.get_question("validity").get_score("time_order").value == 1


def test_independent_rows_fail_constancy_order_and_autocorrelation(run_check, real, synthetic, rng):
    synthetic["patient_id"] = rng.permutation(synthetic["patient_id"])
    validity = run_check(check_validity, real, synthetic)
    assert list_failed_ids(validity) == ["constant_columns", "time_order"]
    assert "“sex”" in validity.summary
    assert list_failed_ids(run_check(check_realism, real, synthetic)) == ["autocorrelation"]


def test_one_row_per_subject_fails_length_and_autocorrelation(run_check, real, synthetic):
    synthetic["patient_id"] = [f"PT{5000 + index}" for index in synthetic.index]
    assert list_failed_ids(run_check(check_realism, real, synthetic)) == ["rows_per_subject", "autocorrelation"]


def test_order_is_not_required_if_real_rows_are_shuffled(run_check, real, synthetic):
    tables = (rows.sample(frac=1, random_state=0) for rows in (real, synthetic))
    assert run_check(check_validity, *tables).get_score("time_order").verdict == "pass"


def test_held_out_rows_of_training_subjects_are_ignored(sample_visits, real, synthetic):
    held_out = pd.concat([real[real["visit"] == 5], sample_visits(10, 2)])
    method = evaluate(real[real["visit"] < 5], synthetic, held_out).method
    assert method.startswith("40 of the held-out rows were ignored")
    assert "Another 50 real rows" in method


@pytest.mark.parametrize("level_std", [0, 1, 2])
def test_autocorrelation_is_the_intraclass_correlation_without_the_trend(rng, level_std):
    times, subject_ids = np.tile(np.linspace(0, 1, 5), 400), np.arange(400).repeat(5)
    values = 10 * times + rng.normal(0, level_std, 400)[subject_ids] + rng.normal(size=2000)
    correlation, error = compute_autocorrelation(values, times, subject_ids)
    assert abs(correlation - level_std**2 / (level_std**2 + 1)) < 3 * error < 0.1


def test_trajectories_have_one_line_per_subject_in_time_order(real, synthetic):
    comparison = Comparison(real, synthetic.sample(frac=1, random_state=0))
    for trace in plot_trajectories(comparison, "sbp").data:
        np.testing.assert_array_equal(trace.x, np.tile([1, 2, 3, 4, 5, np.nan], 30)[:-1])


@pytest.mark.parametrize("longest", [5, 21, 45, 137])
def test_rows_per_subject_counts_every_subject(real, synthetic, longest):
    synthetic.loc[: longest - 1, "patient_id"] = "PT1"
    real_bars, synthetic_bars = plot_rows_per_subject(Comparison(real, synthetic)).data
    assert [sum(real_bars.y), sum(synthetic_bars.y)] == pytest.approx([1, 1], abs=0.002)
    assert len(real_bars.x) == len(real_bars.y) == len(synthetic_bars.y)
    assert synthetic_bars.y[-1] > 0
