"""Whether a classifier can tell synthetic rows from real ones."""

from functools import partial

import numpy as np
import pandas as pd

from ctsyn_core.evaluation.checks import base, verdicts
from ctsyn_core.evaluation.checks.base import MetricResult
from ctsyn_core.evaluation.context import EvaluationContext
from ctsyn_core.evaluation.metrics.detection import compute_detection_auc
from ctsyn_core.table.features import FloatArray
from ctsyn_core.table.people import IndexArray

MIN_DETECTION_ROWS, MAX_DETECTION_ROWS = 10, 1000


def measure_detection(context: EvaluationContext) -> MetricResult:
    """Discriminate equally many synthetic and test rows per split; training rows if there are too few test rows."""
    real, synthetic, rng, encode = [], [], context.rng, context.comparison.encoder.encode
    use_test = sum(len(np.unique(split.test_subject_ids)) for split in context.splits) >= MIN_DETECTION_ROWS
    for split in context.splits:
        real_side = (split.test, split.test_subject_ids) if use_test else (split.train, split.train_subject_ids)
        sides = [
            _sample_row_per_subject(*side, rng) for side in (real_side, (split.synthetic, split.synthetic_subject_ids))
        ]
        size = min(*map(len, sides), MAX_DETECTION_ROWS // len(context.splits))
        real.append(sides[0][:size])
        synthetic.append(sides[1][:size])
    size = sum(map(len, real))
    if size < MIN_DETECTION_ROWS:
        raise base.MetricUnavailableError(f"Needs at least {MIN_DETECTION_ROWS} real and new people.")
    detect = partial(compute_detection_auc, encode(np.vstack(real)), rng=rng, check_cancelled=context.check_cancelled)
    auc, reference = detect(encode(np.vstack(synthetic))), 0.5
    if use_test and context.held_out is not None:  # Unlike a fold, `held_out` may have a shifted distribution.
        train = _sample_row_per_subject(context.comparison.real_values, context.comparison.subject_ids, rng)
        reference = detect(encode(train[:size])) or reference
    if auc is None:
        raise base.MetricUnavailableError("Too few different rows to train on some and test on others.")
    error = 0.55 / np.sqrt(size)  # The AUC's null standard error, plus a third because folds share training rows.
    verdict = verdicts.grade_gap(auc - max(reference, 0.5), error, 0.1)
    return MetricResult(auc, reference, verdict, "Boosted trees can tell them from real rows.")


def _sample_row_per_subject(values: FloatArray, subject_ids: IndexArray, rng: np.random.Generator) -> FloatArray:
    """In random order. Given several rows of a subject, a classifier would recognize the subject instead."""
    order = rng.permutation(len(values))
    return values[order[~pd.Index(subject_ids[order]).duplicated()]]
