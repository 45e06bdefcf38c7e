"""Run all checks on the rows of any generator."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from ctsyn_core.descriptions.roles import assign_roles
from ctsyn_core.errors import CTSynError
from ctsyn_core.evaluation.checks import coefficients, privacy, realism, utility, validity
from ctsyn_core.evaluation.checks.base import format_names
from ctsyn_core.evaluation.checks.verdicts import is_alarm, is_more_frequent
from ctsyn_core.evaluation.comparison import Comparison
from ctsyn_core.evaluation.context import EvaluationContext, Split
from ctsyn_core.evaluation.metrics.nearest_neighbors import find_matches, hash_rows
from ctsyn_core.evaluation.results import Question, Report
from ctsyn_core.progress import ProgressCallback, ProgressUpdate, ignore_progress
from ctsyn_core.table.card import TableCard
from ctsyn_core.table.codec import TableCodec
from ctsyn_core.table.files import select_real_rows

CHECKS_BY_STAGE = {
    "Checking validity": validity.check_validity,
    "Checking realism": realism.check_realism,
    "Checking privacy": privacy.check_privacy,
    "Checking utility": utility.check_utility,
}
NO_HELD_OUT_NOTE = (
    "So the report cannot judge whether the rows help a model or lean towards the training rows. "
    "For the other scores, real rows that are left out in turn stand in for unseen ones."
)


def evaluate(
    real: pd.DataFrame,
    synthetic: pd.DataFrame,
    held_out: pd.DataFrame | None = None,
    card: TableCard | None = None,
    *,
    progress: ProgressCallback = ignore_progress,
) -> Report:
    """Evaluate `synthetic`, sampled from a generator that was trained on `real` and not on `held_out`."""
    comparison, codec = encode_tables(real, synthetic, card, progress)
    method = f"No real rows were held out. {NO_HELD_OUT_NOTE}"
    if held_out is not None:
        held_out = comparison.align_columns(select_real_rows(held_out), "held-out")
        is_seen = _find_rows_of_training_subjects(comparison, held_out)
        held_out = None if is_seen.all() else held_out[~is_seen].reset_index(drop=True)
        if held_out is not None:
            method = f"Another {len(held_out):,} real rows were held out from the generator."
        if is_seen.any():
            method = (
                f"{is_seen.sum():,} of the held-out rows were ignored, because their subjects are also in the real "
                f"rows: hold out whole subjects. {method}"
            )
    return build_report(comparison, codec, [create_single_split(comparison, held_out)], method, progress, held_out)


def _find_rows_of_training_subjects(comparison: Comparison, held_out: pd.DataFrame) -> np.ndarray:
    if not comparison.has_histories:
        return np.zeros(len(held_out), bool)
    ids = comparison.card.find_people(pd.concat([comparison.real_rows, held_out], ignore_index=True)).indices
    return np.isin(ids[-len(held_out) :], ids[: -len(held_out)])


def encode_tables(
    real: pd.DataFrame, synthetic: pd.DataFrame, card: TableCard | None, progress: ProgressCallback
) -> tuple[Comparison, TableCodec]:
    progress(ProgressUpdate("Inferring column types and rules", 0.0))
    real_rows = select_real_rows(real)
    codec = TableCodec.fit(real_rows, assign_roles(real_rows, card))
    progress(ProgressUpdate("Encoding the rows", 0.0))
    return Comparison(real, synthetic, codec.columns), codec


def create_single_split(comparison: Comparison, held_out: pd.DataFrame | None = None) -> Split:
    """Return the split of the final generator. Its test set is empty if `held_out` is None."""
    real, synthetic = comparison.real_values, comparison.synthetic_values
    ids, synthetic_ids = comparison.subject_ids, comparison.synthetic_clusters.indices
    if held_out is None:
        return Split(real, real[:0], synthetic, ids, ids[:0], synthetic_ids)
    test = comparison.encode(held_out)
    is_leaked, is_duplicate = find_matches(hash_rows(test), hash_rows(real), comparison.subject_ids)
    if is_leaked.mean() > is_duplicate.mean() + 0.5 and is_more_frequent(is_leaked, is_duplicate):
        raise CTSynError(
            f"{is_leaked.sum():,} of the {len(test):,} held-out rows are also among the real rows. Pass only the "
            "generator's training rows as the real rows, and only other rows as the held-out rows."
        )
    return Split(real, test, synthetic, ids, comparison.card.find_people(held_out).indices, synthetic_ids)


def build_report(
    comparison: Comparison,
    codec: TableCodec,
    splits: Sequence[Split],
    method: str,
    progress: ProgressCallback,
    held_out: pd.DataFrame | None = None,
) -> Report:
    context = EvaluationContext(comparison, codec, splits, held_out, np.random.default_rng(0), lambda: None)
    questions = [
        check(replace(context, check_cancelled=partial(progress, ProgressUpdate(stage, index / len(CHECKS_BY_STAGE)))))
        for index, (stage, check) in enumerate(CHECKS_BY_STAGE.items())
    ]
    worst_columns, worst_pairs = realism.build_findings(context)
    progress(ProgressUpdate("Report complete", 1.0))
    return Report(
        real_row_count=len(comparison.real_values),
        synthetic_row_count=len(comparison.synthetic_values),
        method=method,
        questions=[_explain_stated_marginals(question, comparison.card) for question in questions],
        worst_columns=worst_columns,
        worst_pairs=worst_pairs,
        regression=coefficients.build_regression(context),
        min_disclosed_people=comparison.min_disclosed_people,
    )


def _explain_stated_marginals(question: Question, card: TableCard) -> Question:
    """Extend the summary of an alarm that the card's `shares`, `mean` or `sd` can cause."""
    names = [name for name, column in card.columns.items() if column.shares or column.mean is not None or column.sd]
    if not names or question.id == "privacy" or not is_alarm(question.verdict):
        return question
    explanation = (
        f"The card states the shares, mean or sd of {format_names(names)}, so the new rows differ from the real ones "
        "on purpose, and that may be the cause. To judge the generator, remove those keys and train again."
    )
    return question.model_copy(update={"summary": f"{question.summary} {explanation}"})
