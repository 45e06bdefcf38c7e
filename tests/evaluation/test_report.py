"""Full reports for generators with known defects."""

import numpy as np
import pandas as pd
import pytest

from ctsyn_core import CTSynError, TableCard, evaluate
from ctsyn_core.evaluation.checks.verdicts import is_alarm
from ctsyn_core.table.files import augmented


def get_scores(report):
    return {score.id: score for question in report.questions for score in question.scores}


def get_alarm_ids(report):
    return {metric_id for metric_id, score in get_scores(report).items() if is_alarm(score.verdict)}


def test_evaluate_raises_no_alarm_for_held_out_real_rows(sample_fruit, real, held_out, card):
    report = evaluate(real, sample_fruit(240, 2), held_out, card)
    scores = get_scores(report)
    assert get_alarm_ids(report) == set()
    assert report.get_question("privacy").answer == "Like unseen rows"
    assert scores["recall"].reference == pytest.approx(0.5, abs=0.06)
    assert scores["closer_to_training"].value == pytest.approx(0.5, abs=0.1)
    for score in scores.values():
        assert (score.value is None) == (score.reference is None) == bool(score.why_missing)


def test_noisy_copies_fail_privacy_and_pass_realism(real, held_out, card, sample_noisy_copies):
    report = evaluate(real, sample_noisy_copies(real, 240), held_out, card)
    privacy = report.get_question("privacy")
    assert (privacy.verdict, privacy.answer) == ("fail", "Near copies")
    assert privacy.get_score("closer_to_training").value > 0.95
    assert privacy.get_score("copies").verdict == report.get_question("realism").verdict == "pass"


def test_shuffled_columns_fail_trend_and_detection(sample_fruit, real, held_out, card, rng):
    shuffled = sample_fruit(240, 2).apply(lambda column: rng.permutation(column.to_numpy()))
    report = evaluate(real, shuffled, held_out, card)
    expected = {"trend": "fail", "detection": "fail", "shape": "pass", "train_on_synthetic": "warn"}
    assert {metric_id: get_scores(report)[metric_id].verdict for metric_id in expected} == expected
    assert report.worst_pairs[0].verdict == "fail"
    assert report.get_question("privacy").verdict == "pass"


def test_false_alarms_are_rare_at_30_rows(sample_fruit, card):
    reports = [evaluate(*(sample_fruit(30, 3 * seed + offset) for offset in range(3)), card) for seed in range(15)]
    assert sum(any(is_alarm(question.verdict) for question in report.questions) for report in reports) <= 2


def test_without_held_out_rows_copies_are_detected_and_utility_is_skipped(sample_fruit, card, sample_noisy_copies):
    real = sample_fruit(30, 0)
    report = evaluate(real, sample_noisy_copies(real, 30), card=card)
    scores, utility = get_scores(report), report.get_question("utility")
    assert report.get_question("privacy").answer == "Near copies"
    assert "never saw" in scores["closer_to_training"].why_missing
    assert (utility.verdict, utility.answer) == ("unknown", "Not judged")
    assert scores["detection"].value == pytest.approx(0.5, abs=0.2)


def test_augmented_table_is_split_by_synthetic_flag(sample_fruit, card):
    real, synthetic = sample_fruit(40, 0), sample_fruit(50, 1)
    combined = augmented(real, synthetic)
    assert evaluate(combined, combined, card=card) == evaluate(real, synthetic, card=card)


@pytest.mark.parametrize("columns", [["length"], ["farm"], ["farm", "variety"], ["sugar", "variety"]])
def test_tables_of_one_or_two_columns_raise_no_alarm(sample_fruit, columns):
    report = evaluate(*(sample_fruit(60, seed)[columns] for seed in range(3)), TableCard(target=columns[-1]))
    assert not any(is_alarm(question.verdict) for question in report.questions)
    assert sorted(finding.columns for finding in report.worst_columns) == [[name] for name in columns]


def test_two_synthetic_rows_skip_realism_but_not_privacy(real, card):
    report = evaluate(real, real[:2], card=card)
    assert (report.get_question("realism").verdict, report.worst_columns) == ("unknown", [])
    assert "copies" in get_alarm_ids(report)


def test_unparsable_synthetic_rows_fail_validity_and_realism(real, held_out, card):
    report = evaluate(real, pd.DataFrame("?!", index=np.arange(50), columns=real.columns), held_out, card)
    assert report.get_question("validity").verdict == report.get_question("realism").verdict == "fail"


def test_invalid_inputs_raise_descriptive_errors(real):
    with pytest.raises(CTSynError, match="synthetic rows lack 'mass'"):
        evaluate(real, real.drop(columns="mass"))
    with pytest.raises(CTSynError, match="no held-out rows"):
        evaluate(real, real, real[:0])
    with pytest.raises(CTSynError, match="50 of the 50 held-out rows are also among the real rows"):
        evaluate(real, real, real[:50])
