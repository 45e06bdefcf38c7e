"""Obtain held-out rows from a small table by refitting the generator without each fold."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd

from ctsyn_core.evaluation.comparison import Comparison
from ctsyn_core.evaluation.context import Split
from ctsyn_core.evaluation.report import NO_HELD_OUT_NOTE, build_report, create_single_split, encode_tables
from ctsyn_core.evaluation.results import Report
from ctsyn_core.progress import ProgressCallback, ignore_progress, scale_progress
from ctsyn_core.table.card import TableCard
from ctsyn_core.table.codec import TableCodec
from ctsyn_core.table.files import MIN_TABLE_ROWS
from ctsyn_core.table.people import IndexArray

GENERATOR_FOLD_COUNT = 3
SUFFICIENT_TEST_ROWS = 1000
"""The remaining folds are skipped once this many rows have been held out."""
MAX_SYNTHETIC_ROWS_PER_FOLD = 2000
FIT_PROGRESS_FRACTION = 0.85
MIN_SAMPLE_ROWS = 300


class RefittableGenerator(Protocol):
    def fit(self, rows: pd.DataFrame, card: TableCard | None, /, *, progress: ProgressCallback) -> Self: ...

    def sample(self, row_count: int, /, *, progress: ProgressCallback) -> pd.DataFrame: ...


def choose_sample_size(real_row_count: int) -> int:
    """Return the number of synthetic rows on which the app and the CLI evaluate a model."""
    return min(max(real_row_count, MIN_SAMPLE_ROWS), MAX_SYNTHETIC_ROWS_PER_FOLD)


def cross_validate(
    real: pd.DataFrame,
    synthetic: pd.DataFrame,
    card: TableCard | None = None,
    *,
    make: Callable[[], RefittableGenerator],
    progress: ProgressCallback = ignore_progress,
    **fit_options: Any,
) -> Report:
    """Evaluate `synthetic`, sampled from a generator fitted on all of `real`. `make` returns an unfitted equivalent.

    Validity, copies and distances are measured on `synthetic`; all other metrics on samples of the per-fold models.
    `fit_options`, such as `similar`, are passed to each `fit`.
    """
    comparison, codec = encode_tables(real, synthetic, card, progress)
    is_private = getattr(make(), "is_private", False)
    # The completed card keeps column types equal across folds, but a private model must get only the user's settings.
    report = _evaluate_folds(comparison, codec, card if is_private else comparison.card, make, fit_options, progress)
    return report.model_copy(update={"is_model_private": True}) if is_private else report


def _evaluate_folds(
    comparison: Comparison,
    codec: TableCodec,
    card: TableCard | None,
    make: Callable[[], RefittableGenerator],
    fit_options: dict[str, Any],
    progress: ProgressCallback,
) -> Report:
    folds = _assign_folds(comparison, np.random.default_rng(0))
    fold_sizes = np.bincount(folds, minlength=GENERATOR_FOLD_COUNT)
    training_people = comparison.people.count - np.bincount(folds[comparison.people.first_rows]).max()
    has_enough_rows = fold_sizes.min() and len(folds) - fold_sizes.max() >= MIN_TABLE_ROWS
    if not has_enough_rows or training_people < comparison.card.min_people:
        method = f"The table has too few rows, or too few people, to hold any out. {NO_HELD_OUT_NOTE}"
        return build_report(comparison, codec, [create_single_split(comparison)], method, progress)
    fit_count = min(int(np.searchsorted(fold_sizes.cumsum(), SUFFICIENT_TEST_ROWS)) + 1, GENERATOR_FOLD_COUNT)
    step, splits = FIT_PROGRESS_FRACTION / fit_count, []
    for fold in range(fit_count):
        fold_progress = scale_progress(progress, step * fold, step * (fold + 1))
        stage = f"Training without fold {fold + 1} of {fit_count}"
        splits.append(_fit_split(comparison, card, folds == fold, make(), fit_options, stage, fold_progress))
    repetitions = "once more" if fit_count == 1 else f"{fit_count} more times, each time"
    unit = "subjects" if comparison.has_histories else "table"
    method = f"To have unseen real rows, the generator was trained {repetitions} without a third of the {unit}."
    return build_report(comparison, codec, splits, method, scale_progress(progress, step * fit_count, 1.0))


def _assign_folds(comparison: Comparison, rng: np.random.Generator) -> IndexArray:
    """Return each real row's fold: subjects are sorted by class and assigned round-robin."""
    subject_ids, target = comparison.subject_ids, comparison.target_index
    first_rows = np.unique(subject_ids, return_index=True)[1]
    sort_keys = [rng.random(len(first_rows))]
    if target is not None and comparison.features[target].levels:
        sort_keys.append(comparison.real_values[first_rows, target])
    return np.argsort(np.lexsort(sort_keys))[subject_ids] % GENERATOR_FOLD_COUNT


def _fit_split(
    comparison: Comparison,
    card: TableCard | None,
    is_test: np.ndarray,
    model: RefittableGenerator,
    fit_options: dict[str, Any],
    stage: str,
    progress: ProgressCallback,
) -> Split:
    def scale_stage(start: float, end: float) -> ProgressCallback:
        return scale_progress(lambda update: progress(replace(update, stage=stage, loss=None)), start, end)

    rows, values = comparison.real_rows[~is_test].reset_index(drop=True), comparison.real_values
    row_count = max(round(len(comparison.synthetic_values) * (~is_test).mean()), len(rows))
    model.fit(rows, card, progress=scale_stage(0.0, 0.85), **fit_options)
    sample = model.sample(min(row_count, MAX_SYNTHETIC_ROWS_PER_FOLD), progress=scale_stage(0.85, 1.0))
    ids, sample_values = comparison.subject_ids, comparison.encode(sample)
    sample_ids = comparison.find_clusters(sample).indices
    return Split(values[~is_test], values[is_test], sample_values, ids[~is_test], ids[is_test], sample_ids)
