import numpy as np
import pandas as pd

from ctsyn_core import TableCard, evaluate
from ctsyn_core.evaluation.checks.realism import check_realism


def test_mode_collapse_within_one_class_fails_recall(run_check, sample_fruit, real, held_out, card):
    synthetic = sample_fruit(240, 2)
    indices = np.flatnonzero(synthetic["variety"] == "early")
    synthetic.iloc[indices] = synthetic.iloc[[indices[0]] * len(indices)].to_numpy()
    question = run_check(check_realism, real, synthetic, held_out, card)
    assert question.get_score("recall").verdict == question.get_score("class_recall").verdict == "fail"


def test_missing_minority_class_fails_class_recall(run_check, sample_fruit, real, card):
    question = run_check(check_realism, real, sample_fruit(300, 2).query("variety != 'late'"), card=card)
    assert question.get_score("class_recall").verdict == "fail"


def test_shift_in_held_out_rows_raises_detection_reference(run_check, sample_fruit, real, held_out, card):
    shifted = held_out.assign(width=held_out["width"] + 6)
    detection = run_check(check_realism, real, sample_fruit(240, 2), shifted, card).get_score("detection")
    assert min(detection.value, detection.reference) > 0.8
    assert detection.verdict == "pass"


def test_single_shifted_column_is_ranked_first(rng):
    real, synthetic = (pd.DataFrame(rng.normal(size=(120, 30)).round(3)).add_prefix("x") for _ in range(2))
    synthetic["x17"] += 1.5
    report = evaluate(real, synthetic.round(3))
    assert (report.worst_columns[0].columns, report.worst_columns[0].verdict) == (["x17"], "fail")
    assert "“x17”" in report.get_question("realism").summary


def test_worst_column_has_the_lowest_shape_and_is_named(sample_fruit):
    for seed in range(3):
        report = evaluate(sample_fruit(60, seed), sample_fruit(200, seed + 3))
        worst = report.get_question("realism").get_score("worst_column")
        assert worst.value == min(finding.value for finding in report.worst_columns)
        assert f"“{report.worst_columns[0].columns[0]}”" in worst.caption


def test_alarm_names_the_columns_with_a_stated_marginal(rng):
    real, synthetic = (pd.DataFrame(rng.normal(size=(80, 3)).round(3)).add_prefix("x") for _ in range(2))
    synthetic["x1"] = (synthetic["x1"] + 2).round(3)
    stated_report = evaluate(real, synthetic, card=TableCard().with_column("x1", mean=2))
    assert "mean or sd of “x1”" in stated_report.get_question("realism").summary
    assert "on purpose" not in stated_report.get_question("privacy").summary
    assert "on purpose" not in evaluate(real, synthetic).get_question("realism").summary
