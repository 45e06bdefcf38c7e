"""Privacy metrics that compare a generator's training subjects with held-out subjects."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from ctsyn_core.evaluation.checks import base, verdicts
from ctsyn_core.evaluation.checks.base import MetricResult
from ctsyn_core.evaluation.context import EvaluationContext, Split
from ctsyn_core.evaluation.distances import subsample, subsample_subjects
from ctsyn_core.evaluation.metrics.inference import compute_membership_scores, infer_attributes
from ctsyn_core.evaluation.metrics.nearest_neighbors import MAX_QUERY_ROWS, compute_closer_to_training_rate
from ctsyn_core.evaluation.results import Verdict
from ctsyn_core.table.features import FloatArray
from ctsyn_core.table.people import IndexArray

ADVANTAGE_TOLERANCE = 0.05
MAX_IGNORED_ADVANTAGE = 0.15
"""A larger advantage that is not significant gets the verdict "unknown"."""
MAX_ATTACKED_ROWS, MAX_ATTACKED_COLUMNS, MAX_SYNTHETIC_ROWS = 500, 20, 1000


def measure_closer_to_training(context: EvaluationContext) -> MetricResult:
    rates, test_count, synthetic_count, encoder = [], 0, 0, context.comparison.encoder
    for split in _list_splits(context):
        sides = (split.train, split.train_subject_ids), (split.test, split.test_subject_ids)
        subject_count = min(min(len(np.unique(ids)) for _, ids in sides), MAX_QUERY_ROWS)
        queries = subsample(np.arange(len(split.synthetic)), MAX_QUERY_ROWS, context.rng)
        for _ in range(5 if subject_count < 500 else 1):  # Average out the subsampling noise of small sets.
            context.check_cancelled()
            samples = [rows[subsample_subjects(ids, subject_count, context.rng)] for rows, ids in sides]
            train, test = (subsample(rows, min(*map(len, samples), MAX_QUERY_ROWS), context.rng) for rows in samples)
            rates.append(compute_closer_to_training_rate(encoder, split.synthetic[queries], train, test))
        test_count += subject_count
        synthetic_count += len(np.unique(split.synthetic_subject_ids[queries]))
    # The two variance terms: sampling of the synthetic rows, and the sizes of the real rows' Voronoi cells.
    rate, error = float(np.mean(rates)), 0.5 * np.sqrt(1 / synthetic_count + 1 / (2 * test_count))
    message = "They lean towards the very rows that the generator learned from."
    return MetricResult(rate, 0.5, _grade_advantage(rate - 0.5, error), message)


def measure_membership(context: EvaluationContext) -> MetricResult:
    aucs, variances, encode = [], [], context.comparison.encoder.encode
    for real, subject_ids, is_member, synthetic in _sample_targets(context):
        scores = compute_membership_scores(encode(real), subject_ids, encode(synthetic))
        subjects = pd.DataFrame({"is_member": is_member, "score": scores}).groupby(subject_ids).mean()
        aucs.append(roc_auc_score(subjects["is_member"], subjects["score"]))
        member_count = subjects["is_member"].sum()
        variances.append((len(subjects) + 1) / (12 * member_count * (len(subjects) - member_count)))
    auc, error = float(np.mean(aucs)), np.sqrt(np.sum(variances)) / len(aucs)
    message = "Someone who has a person's record can tell better than by chance whether it was in the table."
    return MetricResult(auc, 0.5, _grade_advantage(auc - 0.5, error), message)


def measure_attributes(context: EvaluationContext) -> MetricResult:
    comparison = context.comparison
    if len(comparison.column_names) < 2:
        raise base.MetricNotApplicableError("Needs two learned columns.")
    names = subsample(np.array(comparison.column_names, object), MAX_ATTACKED_COLUMNS, context.rng).tolist()
    indices, members, others = [comparison.get_main_feature_index(name) for name in names], [], []
    for real, subject_ids, is_member, synthetic in _sample_targets(context):
        is_correct = pd.DataFrame(infer_attributes(comparison.encoder, comparison.features, indices, real, synthetic))
        members.append(is_correct[is_member].groupby(subject_ids[is_member]).mean())
        others.append(is_correct[~is_member].groupby(subject_ids[~is_member]).mean())
    groups = pd.concat(members), pd.concat(others)
    accuracies = [group.mean(axis=1).dropna() for group in groups]
    if min(map(len, accuracies)) < 2:
        raise base.MetricUnavailableError("Too few cells are filled.")
    value, reference = (float(accuracy.mean()) for accuracy in accuracies)
    error = pd.concat(accuracies).std() * np.sqrt(sum(1 / len(accuracy) for accuracy in accuracies))
    worst = names[np.argmax((groups[0].mean() - groups[1].mean()).fillna(0))]
    message = f"They reveal more about the people in the table than about others, most of all “{worst}”."
    return MetricResult(value, reference, _grade_advantage(value - reference, error), message)


def _list_splits(context: EvaluationContext) -> list[Split]:
    base.require_test_rows(context)
    counts = [len(np.unique(split.test_subject_ids)) for split in context.splits]
    if sum(counts) < base.MIN_METRIC_ROWS:
        raise base.MetricUnavailableError(f"Needs at least {base.MIN_METRIC_ROWS} held-out people.")
    return list(context.splits)


def _sample_targets(context: EvaluationContext) -> Iterator[tuple[FloatArray, IndexArray, np.ndarray, FloatArray]]:
    """Yield, per split, real rows, their subjects, a mask of the training rows among them, and synthetic rows."""
    for split in _list_splits(context):
        context.check_cancelled()
        train, test = (
            subsample(np.arange(len(rows)), MAX_ATTACKED_ROWS, context.rng) for rows in (split.train, split.test)
        )
        subject_ids = np.concatenate([2 * split.train_subject_ids[train], 2 * split.test_subject_ids[test] + 1])
        real = np.vstack([split.train[train], split.test[test]])
        yield real, subject_ids, subject_ids % 2 == 0, subsample(split.synthetic, MAX_SYNTHETIC_ROWS, context.rng)


def _grade_advantage(advantage: float, standard_error: float) -> Verdict:
    """Never fails: any generator shows an advantage on a small table, or if the held-out rows are shifted."""
    if verdicts.is_alarm(verdicts.grade_gap(advantage, standard_error, ADVANTAGE_TOLERANCE)):
        return "warn"
    return "unknown" if advantage > MAX_IGNORED_ADVANTAGE else "pass"
