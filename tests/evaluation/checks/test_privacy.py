import numpy as np
import pandas as pd
import pytest

from ctsyn_core import TableCard
from ctsyn_core.evaluation.checks.privacy import check_privacy

CONSTANT_COLUMNS = ["born", "地区", "sex", "diagnosis"]


def test_single_copy_is_detected_despite_different_identifier(run_check, sample_fruit, real, card):
    synthetic = pd.concat([sample_fruit(300, 2), real[:1]], ignore_index=True)
    real["id"] = [f"F-{1000 + index}" for index in real.index]
    synthetic["id"] = [f"F-{5000 + index}" for index in synthetic.index]
    question = run_check(check_privacy, real, synthetic, card=card)
    assert question.verdict == "warn"
    assert question.summary.startswith("1 new row equals a real row.")


@pytest.mark.parametrize("column_type", ["personal", "identifier", "person_code", "text"])
def test_reused_sensitive_values_fail(run_check, real, held_out, card, column_type):
    emails = [f"buyer{index}@example.org" for index in real.index]
    card = card.with_column("email", type=column_type)
    question = run_check(check_privacy, real.assign(email=emails), held_out.assign(email=emails), card=card)
    assert (question.verdict, question.answer) == ("fail", "Real details reused")
    assert "“email”" in question.summary


def test_missing_marker_does_not_count_as_reused_value(run_check, sample_fruit, card):
    def sample(seed, missing_count):
        emails = [f"box{seed}{index}@example.org" for index in range(40 - missing_count)]
        return sample_fruit(40, seed).assign(email=["n/a"] * missing_count + emails)

    assert run_check(check_privacy, sample(0, 1), sample(1, 4), card=card).get_score("reused_values").value == 0


def test_chance_matches_in_low_cardinality_table_pass(run_check, rng):
    tables = [pd.DataFrame(rng.choice(list("xyz"), (150, 4)), columns=list("abcd")) for _ in range(3)]
    question = run_check(check_privacy, *tables)
    assert question.get_score("copies").value > 0.7
    assert question.verdict == "pass"


def test_duplicated_real_records_do_not_mask_copies(run_check, sample_fruit, card):
    real = sample_fruit(40, 0)
    assert run_check(check_privacy, pd.concat([real, real]), real, card=card).answer == "Near copies"


@pytest.mark.parametrize("columns", [CONSTANT_COLUMNS, ["born", "地区"], ["born"]])
@pytest.mark.parametrize("excluded", [[], ["born", "地区"]], ids=["inferred", "excluded"])
def test_real_constants_under_fresh_identifiers_fail(run_check, sample_visits, columns, excluded):
    real, card = sample_visits(40, 0), TableCard(columns={name: {"type": "excluded"} for name in excluded})
    question = run_check(check_privacy, real, sample_visits(40, 1).assign(**real[columns]), card=card)
    assert (question.verdict, question.answer) == ("fail", "Real details reused")
    assert "40 real people" in question.summary
    assert question.summary.endswith("Do not share these rows.")


def test_constants_of_a_few_people_fail(run_check, sample_visits):
    real, synthetic = sample_visits(40, 0), sample_visits(40, 1)
    synthetic.loc[:29, CONSTANT_COLUMNS] = real.loc[:29, CONSTANT_COLUMNS]
    assert run_check(check_privacy, real, synthetic).get_score("combinations").verdict == "fail"


def test_real_combinations_of_common_values_fail(run_check, sample_visits, rng):
    def sample(seed):
        details = {name: rng.choice(list("abcdefgh"), 40).repeat(5) for name in ("born", "地区")}
        return sample_visits(40, seed).assign(**details)

    real, synthetic = sample(0), sample(1)
    assert run_check(check_privacy, real, synthetic).verdict == "pass"
    assert run_check(check_privacy, real, synthetic.assign(**real[CONSTANT_COLUMNS])).verdict == "fail"


def test_one_identifier_for_all_rows_does_not_mask_a_leak(run_check, sample_visits):
    real = sample_visits(40, 0)
    synthetic = sample_visits(40, 1).assign(patient_id="PT1", **real[CONSTANT_COLUMNS])
    assert run_check(check_privacy, real, synthetic).verdict == "fail"


def test_other_people_pass_at_least_19_times_in_20(run_check, sample_visits):
    tables = ([sample_visits(40, 3 * seed + offset) for offset in range(3)] for seed in range(20))
    assert sum(run_check(check_privacy, *parts).verdict == "pass" for parts in tables) >= 19


def test_single_long_text_that_reappears_warns(run_check, real, held_out, card, rng):
    def sample_phones():
        return [f"+81 90 {first} {second}" for first, second in rng.integers(1000, 9999, (len(real), 2))]

    real["電話"], held_out["電話"] = sample_phones(), sample_phones()
    held_out.loc[0, "電話"] = real.loc[5, "電話"]
    question = run_check(check_privacy, real, held_out, card=card.with_column("電話", type="text"))
    assert question.verdict == "warn"
    assert "belong to 1 real person" in question.summary


@pytest.mark.parametrize("frequency", ["D", "B", "MS"])
def test_consecutive_dates_are_not_reused_values(run_check, real, held_out, rng, frequency):
    dates = pd.date_range("2001-01-01", periods=len(real), freq=frequency)
    tables = (real.assign(day=dates), held_out.assign(day=rng.choice(dates, len(dates))))
    assert (
        run_check(check_privacy, *(rows.assign(weekday=rows["day"].dt.day_name()) for rows in tables)).verdict == "pass"
    )


def test_inference_detects_blurred_copies_that_are_not_near_copies(run_check, rng):
    real, held_out = (pd.DataFrame(rng.normal(size=(100, 8)).round(3)).add_prefix("x") for _ in range(2))
    synthetic = pd.concat([real] * 3, ignore_index=True).add(rng.normal(0, 0.4, (300, 8))).round(3)
    question = run_check(check_privacy, real, synthetic, held_out)
    alarm_ids = {score.id for score in question.scores if score.verdict == "warn"}
    assert {"membership", "attributes"} <= alarm_ids
    assert question.get_score("membership").value > 0.8
    assert question.summary.endswith("whom you would trust with the real ones.")


def test_thirty_rows_are_too_few_to_tell(run_check, sample_fruit):
    question = run_check(check_privacy, *(sample_fruit(30, seed) for seed in range(3)))
    assert (question.verdict, question.answer) == ("unknown", "Too few rows to tell")


def test_shared_mix_of_categories_is_not_a_near_copy(run_check):
    def sample_numbers(rng, row_count):
        return pd.DataFrame(rng.random((row_count, 2)).round(4)).add_prefix("x")

    for rng in map(np.random.default_rng, range(3)):
        categories = pd.DataFrame(rng.choice(list("xyz"), (120, 4)), columns=list("abcd"))
        real = categories.join(sample_numbers(rng, 120))
        synthetic = pd.concat([categories] * 4, ignore_index=True).join(sample_numbers(rng, 480))
        assert run_check(check_privacy, real, synthetic).get_score("near_copies").verdict != "fail"


@pytest.mark.parametrize(
    ("column", "text", "expected"),
    [("farm", "bought from Helen Marsh", "warn"), ("mass", "weighed by Helen Marsh", "warn"), ("farm", "isle", "pass")],
)
def test_stray_cell_that_reappears_is_reported(run_check, real, held_out, card, column, text, expected):
    real, synthetic = (rows.astype({column: str}) for rows in (real, held_out))
    real.loc[0, column] = text
    assert "Cells of" not in run_check(check_privacy, real, synthetic, card=card).summary
    synthetic.loc[7, column] = text
    question = run_check(check_privacy, real, synthetic, card=card)
    assert question.verdict == expected
    assert f"Cells of “{column}” that fewer than 3 real people share" in question.summary


def test_rare_label_among_long_labels_is_not_a_remark(run_check, real, held_out, card):
    real, synthetic = (rows.assign(farm=rows["farm"] + " growers and kindred") for rows in (real, held_out))
    real.loc[0, "farm"] = synthetic.loc[0, "farm"] = "island growers and kindred"
    score = run_check(check_privacy, real, synthetic, card=card).get_score("rare_cells")
    assert (score.value > 0, score.verdict) == (True, "pass")
