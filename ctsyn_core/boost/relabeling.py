"""Wraps the generator's sample function so that a teacher ensemble assigns the target."""

from functools import partial

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from ctsyn_core.boost.base_learners import PredictFunction
from ctsyn_core.boost.ensemble import TEACHER_PROGRESS_STAGE
from ctsyn_core.boost.relabeler import TargetRelabeler
from ctsyn_core.progress import ProgressCallback, ProgressUpdate
from ctsyn_core.sampling.rejection import MAX_BATCH_CELLS, SampleFunction
from ctsyn_core.table.codec import TableCodec
from ctsyn_core.table.features import FeatureConditions, FloatArray
from ctsyn_core.table.intervals import UNBOUNDED, Mask, is_in_intervals, make_point_intervals

_limit_blas_threads = partial(threadpool_limits, 1, "blas")
"""The teacher's matrices are small: under CPU contention, multithreaded BLAS is many times slower."""


def create_relabeling_sampler(
    codec: TableCodec, rows: pd.DataFrame, sample: SampleFunction, rng: np.random.Generator, progress: ProgressCallback
) -> SampleFunction:
    """Return `sample` with its target replaced by the predictions of a teacher fitted on `rows`."""
    progress(ProgressUpdate(TEACHER_PROGRESS_STAGE, 0))
    relabeler = TargetRelabeler(codec, rows)
    if codec.target_index is None:
        return sample  # A rule derives the target.
    if codec.features[codec.target_index].levels:
        sample = partial(_sample_rebalanced, sample, relabeler, rng)
    if (status := codec.feature_index.status_features.get(relabeler.target_index)) in codec.modeled_indices:
        sample = partial(_sample_with_target, sample, codec.modeled_indices.index(status))
    return partial(_sample_relabeled, sample, codec, fit_label_function(relabeler, sample, rng, progress))


def fit_label_function(
    relabeler: TargetRelabeler, sample: SampleFunction, rng: np.random.Generator, progress: ProgressCallback
) -> PredictFunction:
    """Fit the teacher. A classifier's class frequencies are calibrated on rows from `sample`."""
    codec = relabeler.codec
    with _limit_blas_threads():
        if relabeler.is_classification:
            count = int(np.clip(MAX_BATCH_CELLS / len(codec.features), 100, 400))
            calibration_rows = codec.apply_rules(sample(count, codec.propagate_conditions({})))
            predict = relabeler.fit_classifier(calibration_rows, rng, progress)
        else:
            predict = relabeler.fit_regressor(rng, progress)

    def predict_labels(values: FloatArray) -> FloatArray:
        with _limit_blas_threads():
            return predict(values)

    return predict_labels


def replace_target(codec: TableCodec, samples: FloatArray, labels: FloatArray) -> tuple[FloatArray, Mask]:
    """Return `samples` with `labels` as their target, and the mask of the rows that then violate a rule."""
    values = codec.apply_rules(samples)
    values[:, codec.feature_index.target] = labels
    # Convert the whole row, because other features may be modeled relative to the target.
    relabeled = codec.to_modeled(values)
    relabeled = np.where(np.isnan(relabeled), samples, relabeled)
    violations = codec.find_invalid_rows(codec.apply_rules(relabeled)).values()
    return relabeled, np.any([np.zeros(len(samples), bool), *violations], axis=0)


def _sample_rebalanced(
    sample: SampleFunction,
    relabeler: TargetRelabeler,
    rng: np.random.Generator,
    count: int,
    conditions: FeatureConditions,
) -> FloatArray:
    """Sample each class in proportion to the square root of its real count."""
    target, classes = relabeler.codec.modeled_indices.index(relabeler.target_index), relabeler.classes
    weights = np.sqrt(relabeler.class_counts) * is_in_intervals(classes, conditions.get(target, [UNBOUNDED]))
    if not weights.any():
        return sample(count, conditions)
    # Each call of `sample` has a fixed cost, so classes of similar size share one.
    buckets = np.floor(2 * np.log2(relabeler.class_counts)).astype(int)
    bucket_weights = np.bincount(buckets, weights)
    batches = [
        sample(int(size), conditions | {target: make_point_intervals(classes[(buckets == bucket) & (weights > 0)])})
        for bucket, size in enumerate(rng.multinomial(count, bucket_weights / bucket_weights.sum()))
        if size
    ]
    return np.vstack(batches)


def _sample_with_target(sample: SampleFunction, status: int, count: int, conditions: FeatureConditions) -> FloatArray:
    """Sample rows whose target is not blank. `status` is the index of the target's status feature."""
    return sample(count, {status: make_point_intervals([0])} | conditions)


def _sample_relabeled(
    sample: SampleFunction, codec: TableCodec, predict: PredictFunction, count: int, conditions: FeatureConditions
) -> FloatArray:
    """Sample and relabel rows. A row keeps the generator's label if the teacher's would violate a rule."""
    samples = sample(count, conditions)
    relabeled, is_invalid = replace_target(codec, samples, predict(codec.apply_rules(samples)))
    return np.where(is_invalid[:, None], samples, relabeled)
