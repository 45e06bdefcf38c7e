"""Privacy: copies, reused values, and what an outsider can infer."""

import numpy as np
import pandas as pd

from ctsyn_core.evaluation.checks import base, disclosure, inference, verdicts
from ctsyn_core.evaluation.checks.base import Metric, MetricResult
from ctsyn_core.evaluation.context import EvaluationContext, cache_in_context
from ctsyn_core.evaluation.distances import subsample
from ctsyn_core.evaluation.metrics import nearest_neighbors
from ctsyn_core.evaluation.metrics.nearest_neighbors import MAX_QUERY_ROWS, NearestNeighbors, find_matches, hash_rows
from ctsyn_core.evaluation.results import Question
from ctsyn_core.table.column_types.base import BoolMask
from ctsyn_core.table.features import FloatArray
from ctsyn_core.table.people import IndexArray

AUTHENTICITY_TOLERANCE = 0.05
MAX_SHUFFLED_FEATURES, MAX_SHUFFLED_RATE = 8, 0.1
"""With more features the rate is 0. A higher rate means that the values themselves are copied."""
MIN_CONCLUSIVE_PEOPLE = 35
"""With fewer, even 70% of the rows lying closer to training is not significant."""
CLOSENESS_ANSWERS = {
    "pass": "Like unseen rows",
    "unknown": "Too few rows to tell",
    "warn": "Closer than unseen rows",
    "fail": "Near copies",
}
SHARING_ADVICE = {
    "pass": "Nothing found here speaks against sharing these rows.",
    "unknown": "There are too few rows to tell whether they are safe to share, so treat them like the real ones.",
    "warn": "Share these rows only with people whom you would trust with the real ones.",
    "fail": "Do not share these rows.",
}
_DISCLOSURE_METRIC_IDS = ("reused_values", "rare_cells", "combinations")


def check_privacy(context: EvaluationContext) -> Question:
    scores = base.compute_scores(METRICS, context)
    verdict = verdicts.get_worst_verdict(score.verdict for score in scores)
    closeness = verdicts.get_worst_verdict(score.verdict for score in scores if score.id not in _DISCLOSURE_METRIC_IDS)
    is_inconclusive = any(score.verdict == "unknown" and score.value is not None for score in scores)
    if verdict == "pass" and (is_inconclusive or context.comparison.people.count < MIN_CONCLUSIVE_PEOPLE):
        verdict = closeness = "unknown"
    sentences = [base.join_messages(scores)]
    if verdict == "pass":
        sentences.insert(0, "They lie no closer to the real rows than other real rows would.")
    elif verdict == "unknown":
        sentences.insert(0, "No test shows a leak, but only a large one would show.")
    if any(score.id == "membership" and score.why_missing for score in scores):
        sentences.append("Without enough held-out rows, what an outsider could infer was not tested.")
    answer = CLOSENESS_ANSWERS[closeness] if verdict == closeness else "Real details reused"
    title, summary = "Do they give anyone away?", " ".join(filter(None, [*sentences, SHARING_ADVICE[verdict]]))
    return Question(id="privacy", title=title, verdict=verdict, answer=answer, summary=summary, scores=scores)


def measure_copies(context: EvaluationContext) -> MetricResult:
    comparison, real = context.comparison, context.comparison.real_values
    is_copy, reference = find_matches(hash_rows(comparison.synthetic_values), hash_rows(real), comparison.subject_ids)
    queries, neighbors = real[_sample_queries(context)[1]], real[_find_neighbors(context)[1].indices]
    if not reference.any() and nearest_neighbors.are_well_separated(queries, neighbors):
        verdict = verdicts.grade_count(int(is_copy.sum()))
    else:
        synthetic_rates = _average_by_subject(is_copy, comparison.synthetic_clusters.indices)
        verdict = verdicts.grade_rate(synthetic_rates, _average_by_subject(reference, comparison.subject_ids))
    message = f"{base.format_row_count(int(is_copy.sum()), 'equals', 'equal')} a real row"
    info_message = f"{message}, which chance can explain in a table like this." if is_copy.any() else ""
    return MetricResult(is_copy.mean(), reference.mean(), verdict, f"{message}.", info_message=info_message)


def measure_near_copies(context: EvaluationContext) -> MetricResult:
    synthetic, reference = _average_queries(
        context, *(neighbors.is_near_copy for neighbors in _find_neighbors(context))
    )
    reference = reference + max(_compute_shuffled_near_copy_rate(context) - reference.mean(), 0)
    verdict = verdicts.grade_rate(synthetic, reference, min_tolerance=0.005)
    message = f"{synthetic.mean():.0%} are a real row with little or no change."
    return MetricResult(synthetic.mean(), reference.mean(), verdict, message)


def measure_nearest_distance(context: EvaluationContext) -> MetricResult:
    value, reference = (np.median(neighbors.distances) for neighbors in _find_neighbors(context))
    return MetricResult(value, reference, "neutral")


def measure_authenticity(context: EvaluationContext) -> MetricResult:
    synthetic, reference = _average_queries(
        context, *(neighbors.is_authentic for neighbors in _find_neighbors(context))
    )
    gap = reference.mean() - synthetic.mean()
    is_low = gap > AUTHENTICITY_TOLERANCE and verdicts.is_more_frequent(1 - synthetic, 1 - reference)
    message = "They lie nearer to real rows than real rows do to one another."
    return MetricResult(synthetic.mean(), reference.mean(), "warn" if is_low else "pass", message)


def _compute_shuffled_near_copy_rate(context: EvaluationContext) -> float:
    """Return the rate for the synthetic categories with shuffled numbers, which copy no row.

    With few numeric columns, a row lands near a real one by chance whenever it has the same rare mix of categories.
    """
    comparison, rng = context.comparison, context.rng
    indices = [index for index, feature in enumerate(comparison.features) if not feature.levels]
    if not 1 < len(indices) <= MAX_SHUFFLED_FEATURES or comparison.people.count <= 2:
        return 0.0
    rows = comparison.synthetic_values[rng.integers(len(comparison.synthetic_values), size=MAX_QUERY_ROWS)]
    rows[:, indices] = rng.permuted(rows[:, indices], axis=0)
    search = nearest_neighbors.find_nearest_neighbors
    neighbors = search(
        comparison.encoder, rows, comparison.real_values, comparison.subject_ids, None, context.check_cancelled
    )
    return min(float(neighbors.is_near_copy.mean()), MAX_SHUFFLED_RATE)


def _average_by_subject(mask: BoolMask, subject_ids: IndexArray) -> FloatArray:
    """A subject's rows are not independent, so tests count each subject once."""
    return pd.Series(mask).groupby(subject_ids).mean().to_numpy()


def _average_queries(context: EvaluationContext, synthetic: BoolMask, real: BoolMask) -> tuple[FloatArray, FloatArray]:
    """Average masks over the rows of `_sample_queries` by subject."""
    comparison, (synthetic_rows, real_rows) = context.comparison, _sample_queries(context)
    return (
        _average_by_subject(synthetic, comparison.synthetic_clusters.indices[synthetic_rows]),
        _average_by_subject(real, comparison.subject_ids[real_rows]),
    )


@cache_in_context
def _sample_queries(context: EvaluationContext) -> list[IndexArray]:
    """Return indices of synthetic rows and of real rows."""
    sources = context.comparison.synthetic_values, context.comparison.real_values
    return [subsample(np.arange(len(values)), MAX_QUERY_ROWS, context.rng) for values in sources]


@cache_in_context
def _find_neighbors(context: EvaluationContext) -> tuple[NearestNeighbors, NearestNeighbors]:
    """Return the neighbors of the final synthetic rows, and the leave-one-subject-out neighbors of real rows."""
    comparison, (synthetic_rows, real_rows) = context.comparison, _sample_queries(context)
    search, encoder, real = nearest_neighbors.find_nearest_neighbors, comparison.encoder, comparison.real_values
    subject_ids = comparison.subject_ids if comparison.people.count > 2 else np.arange(len(real))
    return (
        search(encoder, comparison.synthetic_values[synthetic_rows], real, subject_ids, None, context.check_cancelled),
        search(encoder, real[real_rows], real, subject_ids, subject_ids[real_rows], context.check_cancelled),
    )


METRICS = {
    "copies": Metric(
        "Copies", measure_copies, "Rows equal to a real row in every learned column, whatever their ID.", "share"
    ),
    "near_copies": Metric(
        "Near copies",
        measure_near_copies,
        "Rows at least three times nearer to a real row than that row's own neighbour is.",
        "share",
    ),
    "reused_values": Metric(
        "Real details",
        disclosure.measure_reused_values,
        "New values that belong to very few real people, in the identifying column that has the most.",
        "share",
    ),
    "rare_cells": Metric(
        "Rare labels and remarks",
        disclosure.measure_rare_cells,
        "Rows that hold a real remark, or a label too rare to be pooled with others.",
        "share",
    ),
    "combinations": Metric(
        "Real combinations",
        disclosure.measure_combinations,
        "New people who agree with one real person in unusually many or rare values, in any column.",
        "share",
    ),
    "nearest_distance": Metric(
        "Distance to the closest real row",
        measure_nearest_distance,
        "The median, in standard deviations. Far below the reference means copying.",
    ),
    "authenticity": Metric(
        "Authenticity",
        measure_authenticity,
        "Rows farther from their nearest real row than its own neighbour is. Low means copying.",
        "share",
    ),
    "closer_to_training": Metric(
        "Closer to training",
        inference.measure_closer_to_training,
        "Rows nearer to a training row than to any of as many unseen rows. Half is ideal.",
        "share",
    ),
    "membership": Metric(
        "Membership inference",
        inference.measure_membership,
        "How well the new rows tell people who were in the table from others: 0.5 is guessing, 1 is always.",
    ),
    "attributes": Metric(
        "Attribute inference",
        inference.measure_attributes,
        "Real people's cells that the new rows guess from their other columns. The reference is for unseen people.",
        "share",
    ),
}
