"""Utility: the effect of synthetic training rows on downstream predictors."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ctsyn_core.evaluation.checks import base, coefficients
from ctsyn_core.evaluation.checks.base import Metric, MetricResult, MetricUnavailableError
from ctsyn_core.evaluation.comparison import Comparison
from ctsyn_core.evaluation.context import EvaluationContext, cache_in_context
from ctsyn_core.evaluation.distances import subsample
from ctsyn_core.evaluation.metrics.association import MAX_LEVELS_PER_FEATURE, discretize
from ctsyn_core.evaluation.metrics.downstream import PredictiveScore, compute_auc, compute_r_squared, fit_and_predict
from ctsyn_core.evaluation.results import Question, Verdict
from ctsyn_core.table.features import FloatArray
from ctsyn_core.table.people import IndexArray

MAX_PREDICTOR_TRAIN_ROWS, MAX_PREDICTOR_TEST_ROWS = 4000, 3000
MIN_PREDICTOR_TEST_ROWS, MIN_TEST_ROWS_PER_CLASS = 10, 5
MIN_EFFECT_SIZE = 0.02
"""The smallest change in AUC or R² that counts as relevant."""


@dataclass(frozen=True)
class UtilityScores:
    """Scores of predictors that differ in their training set and share one test set."""

    metric_name: str
    target: str
    real: PredictiveScore
    synthetic: PredictiveScore
    augmented: PredictiveScore
    test_subject_ids: IndexArray

    @property
    def is_above_chance(self) -> bool:
        return max(self.real.value, self.augmented.value) > self.real.chance_threshold

    @property
    def basis(self) -> str:
        return f"{self.metric_name} for “{self.target}”"

    def compare_with_real(self, score: PredictiveScore, verdict: Verdict, alarm_message: str = "") -> MetricResult:
        low, high = score.compute_interval(self.test_subject_ids)
        return MetricResult(
            score.value, self.real.value, verdict, alarm_message, (low, min(high, 1.0)), basis=self.basis
        )


def check_utility(context: EvaluationContext) -> Question:
    scores = base.compute_scores(METRICS, context)
    title, gain = "Do they help a model?", scores[0]
    create_question = partial(Question, id="utility", title=title, verdict=gain.verdict, scores=scores)
    if gain.interval is None:
        return create_question(answer="Not judged", summary=f"{gain.why_missing} {base.join_messages(scores)}".strip())
    predictors, (low, high) = _score_predictors(context), map(gain.format_number, gain.interval)
    answer, explanation = {
        "pass": ("They help", "That is a real gain."),
        "fail": ("They hurt", "A model does better without them."),
        "neutral": ("They do not help", "There is no gain worth having."),
        "unknown": ("The data cannot tell", "That could be a gain or none at all."),
    }[gain.verdict]
    if not predictors.is_above_chance:
        explanation = "With or without them, the learners do no clearly better than guessing."
    summary = (
        f"Added to the real rows, they change the learners' {predictors.basis} by "
        f"{gain.format_number(gain.value)} (95% interval {low} to {high}). {explanation} {base.join_messages(scores)}"
    )
    return create_question(answer=answer, summary=summary.strip())


def measure_gain(context: EvaluationContext) -> MetricResult:
    """A gain counts only above chance level: on random labels, extra rows merely regularize an overfitted model."""
    scores = _score_predictors(context)
    gain = scores.augmented - scores.real
    low, high = gain.compute_interval(scores.test_subject_ids)
    verdict: Verdict = "unknown"
    if scores.is_above_chance and high < MIN_EFFECT_SIZE:
        verdict = "fail" if high < -MIN_EFFECT_SIZE else "neutral"
    elif scores.is_above_chance and low > 0:
        verdict = "pass"
    return MetricResult(gain.value, 0.0, verdict, interval=(low, high), basis=scores.basis)


def measure_train_on_augmented(context: EvaluationContext) -> MetricResult:
    scores = _score_predictors(context)
    return scores.compare_with_real(scores.augmented, "neutral")


def measure_train_on_synthetic(context: EvaluationContext) -> MetricResult:
    scores = _score_predictors(context)
    is_worse = (scores.synthetic - scores.real).compute_interval(scores.test_subject_ids)[1] < -MIN_EFFECT_SIZE
    verdict: Verdict = "unknown" if not scores.is_above_chance else "warn" if is_worse else "pass"
    message = "On their own, they train a worse model than as many real rows do."
    return scores.compare_with_real(scores.synthetic, verdict, message)


@cache_in_context
def _score_predictors(context: EvaluationContext) -> UtilityScores:
    input_indices, class_count, get_labels = _define_task(context.comparison)
    base.require_test_rows(context)
    encode, rng = partial(context.comparison.encoder.encode, feature_indices=input_indices), context.rng
    labels, subject_ids, predictions = [], [], []
    for split in context.splits:
        real, synthetic = (rows[~np.isnan(get_labels(rows))] for rows in (split.train, split.synthetic))
        if not len(real) or not len(synthetic):
            raise MetricUnavailableError("The target is blank in all the rows to learn from.")
        test_indices = subsample(np.flatnonzero(~np.isnan(get_labels(split.test))), MAX_PREDICTOR_TEST_ROWS, rng)
        if not len(test_indices):
            continue
        fraction = MAX_PREDICTOR_TRAIN_ROWS / (len(real) + len(synthetic))  # Preserves the real-to-synthetic ratio.
        real, synthetic = (subsample(rows, max(int(fraction * len(rows)), 100), rng) for rows in (real, synthetic))
        x_test, split_predictions = encode(split.test[test_indices]), []
        for rows in (real, synthetic[: len(real)], np.vstack([real, synthetic])):
            context.check_cancelled()
            split_predictions.append(fit_and_predict(encode(rows), get_labels(rows), x_test, class_count))
        predictions.append(split_predictions)
        labels.append(get_labels(split.test[test_indices]))
        subject_ids.append(split.test_subject_ids[test_indices])
    if sum(map(len, labels)) < MIN_PREDICTOR_TEST_ROWS:
        raise MetricUnavailableError(f"Needs at least {MIN_PREDICTOR_TEST_ROWS} unseen real rows with a target.")
    metric_name, scorer = _select_scorer(np.concatenate(labels), class_count)
    real_score, synthetic_score, augmented_score = map(scorer, np.concatenate(predictions, axis=2))
    target = str(context.comparison.card.target)
    return UtilityScores(metric_name, target, real_score, synthetic_score, augmented_score, np.concatenate(subject_ids))


def _define_task(comparison: Comparison) -> tuple[list[int], int, Callable[[FloatArray], FloatArray]]:
    """Return the input feature indices, the class count (0 for regression) and a function from rows to labels."""
    if (target := comparison.target_index) is None:
        raise MetricUnavailableError(base.NO_TARGET_MESSAGE)
    feature = comparison.features[target]
    input_indices = [index for index, other in enumerate(comparison.features) if other.column != feature.column]
    if not input_indices:
        raise MetricUnavailableError("There is no other column to predict the target from.")
    if not feature.levels:
        return input_indices, 0, lambda rows: rows[:, target]

    def get_labels(rows: FloatArray) -> FloatArray:
        codes, _ = discretize(feature, rows[:, target], comparison.real_values[:, target], MAX_LEVELS_PER_FEATURE)
        return np.where(comparison.find_labeled_rows(rows), codes, np.nan)

    return input_indices, MAX_LEVELS_PER_FEATURE + 1, get_labels


def _select_scorer(y_true: FloatArray, class_count: int) -> tuple[str, Callable[[FloatArray], PredictiveScore]]:
    if not class_count:
        if not np.ptp(y_true):
            raise MetricUnavailableError("The target has one value in all the unseen real rows.")
        return "R²", partial(compute_r_squared, y_true)
    classes = np.flatnonzero(np.bincount(y_true.astype(np.intp)) >= MIN_TEST_ROWS_PER_CLASS)
    if len(classes) < 2:
        raise MetricUnavailableError(f"Needs two classes with at least {MIN_TEST_ROWS_PER_CLASS} unseen real rows.")
    return "AUC", partial(compute_auc, y_true, classes=classes)


METRICS = {
    "gain": Metric(
        "Gain",
        measure_gain,
        "What adding them to the real rows does to the score.",
        "change",
    ),
    "train_on_augmented": Metric(
        "Trained on real and new",
        measure_train_on_augmented,
        "The score on unseen real rows. The reference is trained on the real rows alone.",
    ),
    "train_on_synthetic": Metric(
        "Trained on new only",
        measure_train_on_synthetic,
        "The same from the new rows alone, taking no more of them than there are real rows.",
    ),
    "coefficients": Metric(
        "Regression coefficients",
        coefficients.measure_coefficients,
        "How far the 95% intervals from real and from new rows overlap, on average.",
    ),
}
