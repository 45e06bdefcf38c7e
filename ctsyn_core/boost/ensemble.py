"""The teacher: a stacked ensemble that labels boosted rows.

Each base learner is fitted once per fold. Its out-of-fold predictions determine its weight, and its fold models are
averaged at prediction time, so nothing is refitted.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.optimize import minimize, nnls
from scipy.special import log_softmax

from ctsyn_core.boost.base_learners import CLASSIFICATION_LEARNERS, REGRESSION_LEARNERS, BaseLearner, PredictFunction
from ctsyn_core.boost.preprocessing import DesignEncoder, InputScale
from ctsyn_core.progress import ProgressCallback, ProgressUpdate
from ctsyn_core.table.features import Feature, FloatArray

TEACHER_PROGRESS_STAGE = "Training the teacher"
STACKING_FOLD_COUNT = 5
MAX_TEACHER_ROWS = 3_000
WEIGHT_PRIOR_PRECISION = 20.0
"""Precision of the Gaussian prior centered on equal learner weights, which dominates on small tables."""
INTERCEPT_PRIOR_PRECISION = 3.0


def fit_teacher_classifier(
    features: Sequence[Feature], x: FloatArray, y: np.ndarray, rng: np.random.Generator, progress: ProgressCallback
) -> PredictFunction:
    """Return a predictor of `(rows, classes)` log-probabilities. `y` holds class indices from 0, each at least twice.

    The class prior is proportional to the square root of the class counts: midway between the optimum for accuracy
    and that for balanced recall, which is about where macro F1 peaks.
    """
    counts, indices = np.bincount(y), _subsample_stratified(y, rng)
    targets = np.eye(len(counts))[y[indices]]
    out_of_fold, predict = _cross_fit(CLASSIFICATION_LEARNERS, features, x[indices], targets, rng, progress)
    weights, intercepts = _stack_classifiers(out_of_fold, targets)
    intercepts += np.log(np.sqrt(counts) / targets.sum(axis=0))
    return lambda x_new: log_softmax(np.tensordot(weights, predict(x_new), 1) + intercepts, axis=1)


def fit_teacher_regressor(
    features: Sequence[Feature], x: FloatArray, y: FloatArray, rng: np.random.Generator, progress: ProgressCallback
) -> PredictFunction:
    """Return a predictor of the `(rows,)` conditional mean of `y`."""
    indices = rng.permutation(len(x))[:MAX_TEACHER_ROWS]
    mean, std = y[indices].mean(), y[indices].std() or 1.0
    target = (y[indices] - mean) / std
    out_of_fold, predict = _cross_fit(REGRESSION_LEARNERS, features, x[indices], target[:, None], rng, progress)
    bounds = target.min(), target.max()
    weights = _stack_regressors(out_of_fold[..., 0].clip(*bounds), target)
    return lambda x_new: mean + std * (weights @ predict(x_new)[..., 0].clip(*bounds))


def _cross_fit(
    learners: list[BaseLearner],
    features: Sequence[Feature],
    x: FloatArray,
    targets: FloatArray,
    rng: np.random.Generator,
    progress: ProgressCallback,
) -> tuple[FloatArray, PredictFunction]:
    """Return the `(learners, rows, outputs)` out-of-fold predictions, and a predictor that averages over the folds."""
    # Round-robin assignment in target order keeps every class in every training split.
    row_folds = np.lexsort(targets.T).argsort() % STACKING_FOLD_COUNT
    out_of_fold, fold_predictors = np.zeros((len(learners), *targets.shape)), []
    for fold in range(STACKING_FOLD_COUNT):
        is_train = row_folds != fold
        encoder, models = DesignEncoder(features, x[is_train], targets[is_train]), []
        matrices = encoder.transform(x[is_train])
        for index, (fit, scale) in enumerate(learners):
            progress(ProgressUpdate(TEACHER_PROGRESS_STAGE, (fold + index / len(learners)) / STACKING_FOLD_COUNT))
            models.append((fit(matrices[scale], targets[is_train], int(rng.integers(2**31))), scale))
        fold_predictors.append(partial(_predict_fold, encoder, models))
        out_of_fold[:, ~is_train] = fold_predictors[-1](x[~is_train])
    return out_of_fold, lambda x_new: np.mean([predict(x_new) for predict in fold_predictors], axis=0)


def _predict_fold(
    encoder: DesignEncoder, models: list[tuple[PredictFunction, InputScale]], x: FloatArray
) -> FloatArray:
    matrices = encoder.transform(x)
    return np.stack([predict(matrices[scale]) for predict, scale in models])


def _subsample_stratified(y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return at most `MAX_TEACHER_ROWS` shuffled row indices, undersampling frequent classes first."""
    counts, shuffled = np.bincount(y), rng.permutation(len(y))
    indices = shuffled[np.argsort(y[shuffled], kind="stable")]
    rank_in_class = np.arange(len(y)) - (counts.cumsum() - counts)[y[indices]]
    sort_keys = np.maximum(rank_in_class - 1, 0) / np.sqrt(counts[y[indices]])
    return rng.permutation(indices[np.argsort(sort_keys, kind="stable")[:MAX_TEACHER_ROWS]])


def _stack_classifiers(scores: FloatArray, targets: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return MAP estimates of non-negative learner weights and class intercepts for `(learners, rows, classes)`."""
    learner_count, _, class_count = scores.shape
    prior_mean = np.repeat([1 / learner_count, 0], [learner_count, class_count])
    precision = np.repeat([WEIGHT_PRIOR_PRECISION, INTERCEPT_PRIOR_PRECISION], [learner_count, class_count])

    def compute_loss_and_gradient(parameters: FloatArray) -> tuple[float, FloatArray]:
        weights, intercepts = np.split(parameters, [learner_count])
        log_probabilities = log_softmax(np.tensordot(weights, scores, 1) + intercepts, axis=1)
        errors, prior_gradient = np.exp(log_probabilities) - targets, precision * (parameters - prior_mean)
        loss = prior_gradient @ (parameters - prior_mean) / 2 - (log_probabilities * targets).sum()
        return loss, np.r_[np.tensordot(scores, errors, 2), errors.sum(axis=0)] + prior_gradient

    bounds = [(0, None)] * learner_count + [(None, None)] * class_count
    solution = minimize(compute_loss_and_gradient, prior_mean, jac=True, bounds=bounds).x
    return solution[:learner_count], solution[learner_count:]


def _stack_regressors(predictions: FloatArray, target: FloatArray) -> FloatArray:
    """Return non-negative weights for `(learners, rows)` `predictions`. Their sum is free, which allows shrinkage."""
    noise_variance = np.mean((predictions.mean(axis=0) - target) ** 2)
    penalty = np.sqrt(WEIGHT_PRIOR_PRECISION * noise_variance) * np.eye(len(predictions))
    return nnls(np.vstack([predictions.T, penalty]), np.r_[target, penalty.mean(axis=1)])[0]
