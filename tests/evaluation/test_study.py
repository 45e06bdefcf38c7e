import pytest

from ctsyn_core.evaluation.checks.verdicts import is_alarm
from ctsyn_core.evaluation.study import cross_validate
from ctsyn_core.progress import ProgressUpdate


class FakeGenerator:
    """Samples with `sample_rows(training_rows, row_count)` and records every training set."""

    def __init__(self, sample_rows):
        self.sample_rows, self.training_sets = sample_rows, []

    def fit(self, rows, card, *, progress):
        progress(ProgressUpdate("Fitting", 0.5, loss=1.0))
        self.training_sets.append(rows)
        return self

    def sample(self, row_count, *, progress):
        return self.sample_rows(self.training_sets[-1], row_count)


@pytest.fixture
def ideal_generator(sample_fruit):
    seeds = iter(range(2, 9))
    return FakeGenerator(lambda rows, row_count: sample_fruit(row_count, next(seeds)))


def test_ideal_generator_passes_with_stratified_folds(sample_fruit, card, ideal_generator):
    real, updates = sample_fruit(90, 0), []
    report = cross_validate(real, sample_fruit(200, 1), card, make=lambda: ideal_generator, progress=updates.append)
    assert not any(is_alarm(question.verdict) for question in report.questions)
    assert report.get_question("utility").get_score("gain").interval
    assert [len(rows) for rows in ideal_generator.training_sets] == [60, 60, 60]
    for rows in ideal_generator.training_sets:
        assert (rows["variety"].value_counts() - real["variety"].value_counts() * 2 / 3).abs().max() < 1
    fractions = [update.fraction for update in updates]
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1


def test_memorizing_generator_fails_privacy_without_inflating_utility(sample_fruit, card, sample_noisy_copies, rng):
    real = sample_fruit(90, 0).assign(variety=rng.choice(["early", "late"], 90))
    report = cross_validate(real, sample_noisy_copies(real, 200), card, make=lambda: FakeGenerator(sample_noisy_copies))
    assert report.get_question("privacy").answer == "Near copies"
    assert report.get_question("privacy").get_score("closer_to_training").verdict == "warn"
    assert report.get_question("realism").get_score("detection").value == pytest.approx(0.5, abs=0.12)
    assert report.get_question("utility").answer == "The data cannot tell"


def test_copies_are_measured_on_final_rows(sample_fruit, ideal_generator):
    real = sample_fruit(45, 0)
    report = cross_validate(real, real, make=lambda: ideal_generator)
    assert report.get_question("privacy").get_score("copies").value == 1


def test_rows_of_one_subject_share_a_fold(sample_fruit, card):
    def sample_visits(row_count, seed, prefix):
        customers = [f"{prefix}{100 + index % 20}" for index in range(row_count)]
        return sample_fruit(row_count, seed).assign(customer=customers)

    generator = FakeGenerator(lambda rows, row_count: sample_visits(row_count, 2, "N"))
    card = card.with_column("customer", type="person_code")
    cross_validate(sample_visits(80, 0, "C"), sample_visits(80, 1, "N"), card, make=lambda: generator)
    assert all(set(rows["customer"].value_counts()) == {4} for rows in generator.training_sets)
    assert sum(rows["customer"].nunique() for rows in generator.training_sets) == 2 * 20


def test_table_too_small_to_split_is_evaluated_without_refitting(sample_fruit, card, ideal_generator):
    report = cross_validate(sample_fruit(12, 0), sample_fruit(40, 1), card, make=lambda: ideal_generator)
    assert ideal_generator.training_sets == []
    assert "too few rows" in report.method
    assert report.get_question("privacy").get_score("near_copies").value is not None


def test_progress_callback_cancels_by_raising(sample_fruit, card, ideal_generator):
    def cancel(update):
        if update.stage == "Checking realism":
            raise InterruptedError

    with pytest.raises(InterruptedError):
        cross_validate(sample_fruit(30, 0), sample_fruit(30, 1), card, make=lambda: ideal_generator, progress=cancel)


def test_report_on_private_model_says_that_it_is_not_covered(sample_fruit, ideal_generator):
    ideal_generator.is_private = True
    report = cross_validate(sample_fruit(12, 0), sample_fruit(30, 1), make=lambda: ideal_generator)
    assert "guarantee does not cover it" in report.render_html()


def test_table_with_too_few_subjects_to_split_is_evaluated_without_refitting(sample_visits, ideal_generator):
    report = cross_validate(sample_visits(4, 0), sample_visits(10, 1), make=lambda: ideal_generator)
    assert ideal_generator.training_sets == []
    assert "too few people" in report.method
