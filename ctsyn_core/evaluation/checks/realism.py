"""Realism: marginal distributions, associations, detectability and coverage."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ctsyn_core.evaluation.checks import base, detection, histories, verdicts
from ctsyn_core.evaluation.checks.base import Metric, MetricResult
from ctsyn_core.evaluation.checks.matched_samples import MatchedScores, score_subsamples
from ctsyn_core.evaluation.context import EvaluationContext, cache_in_context
from ctsyn_core.evaluation.distances import subsample
from ctsyn_core.evaluation.metrics import association, fidelity, precision_recall
from ctsyn_core.evaluation.metrics.nearest_neighbors import hash_rows
from ctsyn_core.evaluation.plots import binning
from ctsyn_core.evaluation.results import Finding, Question
from ctsyn_core.table.features import FloatArray

type ColumnRanking = list[tuple[tuple[str, ...], MetricResult]]
"""Columns or column pairs, worst first. The `detail` of each result names its measure."""

MAX_COLUMN_FINDINGS, MAX_PAIR_FINDINGS = 9, 4
MAX_CORRELATION_ROWS = 2000
MIN_DISTINCT_POINTS = 10
NO_ASSOCIATION_MESSAGE = "No two columns are clearly related in the real rows."


def check_realism(context: EvaluationContext) -> Question:
    scores = base.compute_scores(
        METRICS | (histories.REALISM_METRICS if context.comparison.has_histories else {}), context
    )
    verdict = verdicts.get_worst_verdict(score.verdict for score in scores)
    answer, summary = {
        "pass": ("Yes", "No score falls clearly short of what unseen real rows get."),
        "warn": ("Mostly", base.join_messages(scores)),
        "fail": ("No", base.join_messages(scores)),
        "unknown": ("Cannot tell", "There are too few new rows to judge. Make more."),
    }[verdict]
    if verdict == "pass" and context.comparison.people.count < 100:
        summary += " With so few real rows, only large differences would show."
    title = "Do they look real?"
    return Question(id="realism", title=title, verdict=verdict, answer=answer, summary=summary, scores=scores)


def build_findings(context: EvaluationContext) -> tuple[list[Finding], list[Finding]]:
    """Return the worst columns and the worst pairs, with histograms that suppress small groups."""
    try:
        columns, pairs = _rank_columns(context), _rank_pairs(context)
    except base.MetricUnavailableError:  # The scores already state the reason.
        return [], []
    comparison, min_subjects = context.comparison, context.comparison.min_disclosed_people
    max_bins = 4 if len(comparison.real_values) < 150 else 6
    histogram = partial(binning.compute_histogram, comparison, max_bins=2 * max_bins, min_subjects=min_subjects)
    joint = partial(binning.compute_joint_histogram, comparison, max_bins=max_bins, min_subjects=min_subjects)
    return _to_findings(columns[:MAX_COLUMN_FINDINGS], histogram), _to_findings(pairs[:MAX_PAIR_FINDINGS], joint)


def measure_shape(context: EvaluationContext) -> MetricResult:
    return _score_shapes(context).grade_mean(0.04, "The columns' values are spread differently from the real ones.")


def measure_worst_column(context: EvaluationContext) -> MetricResult:
    message = "The column that is furthest off is {}."
    return _get_worst_result(_rank_columns(context), message, "No column is filled often enough.")


def measure_trend(context: EvaluationContext) -> MetricResult:
    message = "Relations between columns are weakened or changed."
    return _score_trends(context).grade_mean(0.04, message, NO_ASSOCIATION_MESSAGE)


def measure_worst_pair(context: EvaluationContext) -> MetricResult:
    message = "The relation that is furthest off is between {}."
    return _get_worst_result(_rank_pairs(context), message, NO_ASSOCIATION_MESSAGE)


def measure_precision(context: EvaluationContext) -> MetricResult:
    scores = _score_points(context, precision_recall.compute_alpha_precision)
    return scores.grade_mean(0.1, "They are too typical, or too unusual, beside the real rows.")


def measure_recall(context: EvaluationContext) -> MetricResult:
    scores = _score_points(context, precision_recall.compute_beta_recall)
    return scores.grade_mean(0.06, "Some kinds of real row have no new rows like them.")


def measure_class_recall(context: EvaluationContext) -> MetricResult:
    comparison, target = context.comparison, context.comparison.target_index
    if target is None or not comparison.features[target].levels:
        raise base.MetricNotApplicableError("Needs a target that is a category.")
    feature, encode = comparison.features[target], comparison.encoder.encode

    def compute_recalls(real: FloatArray, other: FloatArray) -> FloatArray:
        return precision_recall.compute_class_recalls(encode(real), encode(other), real[:, target], len(feature.levels))

    components = [((feature.column,), "")] * len(feature.levels)
    ranking = _rank_components(score_subsamples(context, compute_recalls), components, tolerance=0.15, min_std=0.8)
    result = _get_worst_result(ranking, "One class of {} has lost much of its variety.", "No class has enough rows.")
    return replace(result, basis=f"Classes of “{feature.column}”", detail="")


@cache_in_context
def _score_shapes(context: EvaluationContext) -> MatchedScores:
    """Score each column as the minimum over its features (value and status)."""
    features = context.comparison.features
    offsets = np.flatnonzero(~pd.Index([feature.column for feature in features]).duplicated())
    score = partial(fidelity.compute_shape_scores, features)
    return score_subsamples(context, lambda real, other: np.fmin.reduceat(score(real, other), offsets))


@cache_in_context
def _score_trends(context: EvaluationContext) -> MatchedScores:
    features, is_correlated = context.comparison.features, _find_correlated_pairs(context)
    return score_subsamples(context, partial(fidelity.compute_trend_scores, features, is_correlated=is_correlated))


@cache_in_context
def _find_correlated_pairs(context: EvaluationContext) -> NDArray[np.bool_]:
    """Test at the size of half the table, as for the other pairs. A constant column counts once per subject."""
    real = subsample(context.comparison.real_values, MAX_CORRELATION_ROWS, context.rng)
    correlations, counts = association.compute_correlations(context.comparison.features, real)
    constants = context.comparison.card.subject_level_columns
    is_constant = np.array([feature.column in constants for feature in context.comparison.features])
    counts = np.where(is_constant[:, None] | is_constant, np.minimum(counts, context.comparison.people.count), counts)
    return fidelity.find_correlated_pairs(correlations, counts / 2)


def _score_points(context: EvaluationContext, score: Callable[[FloatArray, FloatArray], float]) -> MatchedScores:
    encode = context.comparison.encoder.encode
    if hash_rows(context.comparison.real_values).nunique() < MIN_DISTINCT_POINTS:  # Ties would decide the score.
        raise base.MetricNotApplicableError(f"Needs at least {MIN_DISTINCT_POINTS} different real rows.")
    return score_subsamples(context, lambda real, other: score(encode(real), encode(other)))


def _rank_columns(context: EvaluationContext) -> ColumnRanking:
    comparison, components = context.comparison, []
    for name in comparison.column_names:
        is_numeric = not comparison.features[comparison.get_main_feature_index(name)].levels
        components.append(((name,), "Kolmogorov–Smirnov distance" if is_numeric else "total variation distance"))
    return _rank_components(_score_shapes(context), components, tolerance=0.08, min_std=0.6)


def _rank_pairs(context: EvaluationContext) -> ColumnRanking:
    scores, features = _score_trends(context), context.comparison.features
    measures = np.where(_find_correlated_pairs(context), association.get_measure_names(features), "joint frequencies")
    pairs = combinations((feature.column for feature in features), 2)
    components = list(zip(pairs, measures[np.triu_indices(len(features), 1)].tolist(), strict=True))
    return _rank_components(scores, components, tolerance=0.1, min_std=1.2)


def _rank_components(
    scores: MatchedScores, components: Sequence[tuple[tuple[str, ...], str]], *, tolerance: float, min_std: float
) -> ColumnRanking:
    """Sort alarms first, then by score. `components` holds column names and measures; of equal names, keep the worst.

    Standard errors are inflated for multiple comparisons, and floored at `min_std` / sqrt(people), because halves
    of a small sample underestimate the variance from rare values.
    """
    indices, values, references, errors = scores.summarize_components()
    errors = np.maximum(1.4 * errors, min_std / np.sqrt(scores.person_count))
    ranking = []
    for index, value, reference, error in zip(indices, values, references, errors, strict=True):
        (names, measure), verdict = components[index], verdicts.grade_gap(reference - value, error, tolerance)
        ranking.append((names, MetricResult(value, reference, verdict, detail=measure)))
    ranking.sort(key=lambda item: (item[1].verdict != "fail", item[1].verdict != "warn", item[1].value))
    worst_by_name: dict[tuple[str, ...], MetricResult] = {}
    for name, result in ranking:
        worst_by_name.setdefault(name, result)
    return list(worst_by_name.items())


def _to_findings(ranking: ColumnRanking, plot: Callable[..., Any]) -> list[Finding]:
    return [
        Finding(
            columns=[*names],
            value=item.value,
            reference=item.reference,
            verdict=item.verdict,
            plot=plot(*names),
            measure=item.detail,
        )
        for names, item in ranking
    ]


def _get_worst_result(ranking: ColumnRanking, alarm_template: str, empty_message: str) -> MetricResult:
    if not ranking:
        raise base.MetricNotApplicableError(empty_message)
    names, result = ranking[0]
    text = base.format_names(names)
    return replace(result, alarm_message=alarm_template.format(text), detail=f"That is {text}, by {result.detail}.")


METRICS = {
    "shape": Metric(
        "Shape", measure_shape, "How well each column's values match the real ones, on average. Higher is better."
    ),
    "worst_column": Metric(
        "Worst column",
        measure_worst_column,
        "The lowest shape, or the lowest that raises an alarm.",
    ),
    "trend": Metric(
        "Trend", measure_trend, "How well related columns keep their relation, on average. Higher is better."
    ),
    "worst_pair": Metric("Worst pair", measure_worst_pair, "The lowest trend, or the lowest that raises an alarm."),
    "detection": Metric(
        "Detection",
        detection.measure_detection,
        "How well boosted trees tell them from real rows: 0.5 is guessing, 1 is always.",
    ),
    "precision": Metric(
        "α-precision",
        measure_precision,
        "Whether typical and unusual rows come in the real proportions. Higher is better.",
    ),
    "recall": Metric(
        "β-recall",
        measure_recall,
        "How many real rows have a new row nearby. About 0.5 is ideal; near 1 means copying.",
    ),
    "class_recall": Metric(
        "Recall of the weakest class",
        measure_class_recall,
        "Real rows with a new row nearby, in the target's class that has the fewest.",
    ),
}
