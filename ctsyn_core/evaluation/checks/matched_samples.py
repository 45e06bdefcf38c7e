"""Score synthetic rows and a real-data reference on subsamples of equal size.

Most similarity scores increase with the sample size. The reference is therefore the score of one half of the real rows
against the other half, at the same size as the synthetic subsample.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ctsyn_core.evaluation.checks import base
from ctsyn_core.evaluation.checks.verdicts import grade_gap
from ctsyn_core.evaluation.context import EvaluationContext
from ctsyn_core.evaluation.distances import subsample
from ctsyn_core.table.features import FloatArray
from ctsyn_core.table.people import IndexArray

MAX_SUBSAMPLE_ROWS = 500
DRAW_COUNT, WIDE_TABLE_DRAW_COUNT, WIDE_TABLE_FEATURE_COUNT = 30, 12, 100


@dataclass(frozen=True)
class MatchedScores:
    """Scores `(draws, components)`, NaN where undefined. A component is a column, a pair or a class."""

    synthetic: FloatArray
    reference: FloatArray
    sampling_fraction: float
    """The fraction of the smallest set in a subsample. Averaging over draws scales the variance by at least this."""
    person_count: int
    """The number of people in the smallest training or synthetic set."""

    def summarize_components(self) -> tuple[IndexArray, FloatArray, FloatArray, FloatArray]:
        """Return index, value, reference and standard error of each component defined in a third of the draws."""
        defined_fractions = [(~np.isnan(scores)).mean(axis=0) for scores in (self.synthetic, self.reference)]
        indices = np.flatnonzero(np.minimum(*defined_fractions) >= 1 / 3)
        synthetic, reference = self.synthetic[:, indices], self.reference[:, indices]
        draw_counts = (~np.isnan(reference)).sum(axis=0)
        errors = np.nanstd(reference, axis=0, ddof=1) * np.sqrt(self.sampling_fraction + 2 / draw_counts)
        return indices, np.nanmean(synthetic, axis=0), np.nanmean(reference, axis=0), errors

    def grade_mean(self, tolerance: float, alarm_message: str, undefined_message: str = "") -> base.MetricResult:
        """Grade the mean over all components."""
        synthetic_means, reference_means = (
            np.ma.masked_invalid(scores).mean(axis=1, keepdims=True).filled(np.nan)
            for scores in (self.synthetic, self.reference)
        )
        indices, *summary = replace(self, synthetic=synthetic_means, reference=reference_means).summarize_components()
        if not len(indices):
            raise base.MetricNotApplicableError(undefined_message)
        value, reference, error = (array.item() for array in summary)
        return base.MetricResult(value, reference, grade_gap(reference - value, error, tolerance), alarm_message)


def score_subsamples(context: EvaluationContext, score: Callable[[FloatArray, FloatArray], ArrayLike]) -> MatchedScores:
    """`score(real, other)` must increase with the similarity of `other` to `real`."""
    comparison, splits, rng, real = context.comparison, context.splits, context.rng, context.comparison.real_values
    row_count = min(min(len(split.train), len(split.synthetic)) for split in splits)
    size = min(row_count, len(real) // 2, MAX_SUBSAMPLE_ROWS)
    if size < base.MIN_METRIC_ROWS:
        raise base.MetricUnavailableError(f"Needs at least {base.MIN_METRIC_ROWS} new rows.")
    scores, references = [], []
    for draw in range(WIDE_TABLE_DRAW_COUNT if real.shape[1] > WIDE_TABLE_FEATURE_COUNT else DRAW_COUNT):
        context.check_cancelled()
        split = splits[draw % len(splits)]
        scores.append(score(subsample(split.train, size, rng), subsample(split.synthetic, size, rng)))
        halves = np.array_split(np.argsort(rng.permutation(len(real))[comparison.subject_ids]), 2)
        references.append(score(*(real[subsample(half, size, rng)] for half in halves)))
    id_arrays = (ids for split in splits for ids in (split.train_subject_ids, split.synthetic_subject_ids))
    person_count = min(len(np.unique(ids)) for ids in id_arrays)
    return MatchedScores(np.vstack(scores), np.vstack(references), size / row_count, person_count)
