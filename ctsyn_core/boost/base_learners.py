"""The base learners of the teacher ensemble. Adding one takes a fit function and a list entry.

A fit function takes inputs `x` `(rows, inputs)`, targets `y` `(rows, outputs)` and a seed. `y` is one-hot with every
class present, or one standardized column. The returned function predicts scores on a log-probability scale, or `y`.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor, GradientBoostingRegressor
from sklearn.linear_model import BayesianRidge, LogisticRegression

from ctsyn_core.boost.gaussian_process import fit_gaussian_process
from ctsyn_core.boost.preprocessing import InputScale
from ctsyn_core.table.features import FloatArray

type PredictFunction = Callable[[FloatArray], FloatArray]
type BaseLearner = tuple[Callable[[FloatArray, FloatArray, int], PredictFunction], InputScale]

TREES_PER_FOLD = 24
STUDENT_T_DOF = 8


def _to_log_scores(probabilities: FloatArray) -> FloatArray:
    """The floor bounds the influence of a learner that is confidently wrong."""
    return np.log(probabilities + 0.01)


def _fit_estimator(prototype: BaseEstimator, x: FloatArray, y: FloatArray, seed: int) -> PredictFunction:
    estimator = clone(prototype)
    if "random_state" in estimator.get_params():
        estimator.set_params(random_state=seed)
    if is_classifier(estimator):
        estimator.fit(x, y.argmax(axis=1))
        return lambda x_new: _to_log_scores(estimator.predict_proba(x_new))
    estimator.fit(x, y[:, 0])
    return lambda x_new: estimator.predict(x_new)[:, None]


def _fit_discriminant(x: FloatArray, y: FloatArray, seed: int, *, quadratic: bool) -> PredictFunction:
    """Fit shrinkage LDA or, if `quadratic`, per-class Student's t distributions shrunk to the pooled covariance."""
    (row_count, width), counts = x.shape, y.sum(axis=0)
    means = y.T @ x / counts[:, None]
    residuals = x - y @ means
    pooled = residuals.T @ residuals / max(row_count - len(counts), 1)
    prior_weight = (0.5 if quadratic else 0.1) * width
    diagonal = np.diag(0.8 * pooled.diagonal() + 0.2 * pooled.diagonal().mean() + 1e-4)
    pooled = (row_count * pooled + prior_weight * diagonal) / (row_count + prior_weight)
    if not quadratic:
        coefficients = np.linalg.solve(pooled, means.T)
        intercepts = np.log(counts) - (means.T * coefficients).sum(axis=0) / 2
        return lambda x_new: _to_log_scores(softmax(x_new @ coefficients + intercepts, axis=1))

    class_residuals = [residuals[indicator > 0] for indicator in y.T]
    covariances = [(group.T @ group + width * pooled) / (len(group) + width) for group in class_residuals]
    whiteners = np.linalg.inv(np.linalg.cholesky(covariances))
    intercepts = np.log(counts) + np.log(whiteners.diagonal(axis1=1, axis2=2)).sum(axis=1)

    def predict(x_new: FloatArray) -> FloatArray:
        mahalanobis = [(((x_new - mean) @ w.T) ** 2).sum(axis=1) for mean, w in zip(means, whiteners, strict=True)]
        logits = intercepts - (width + STUDENT_T_DOF) / 2 * np.log1p(np.transpose(mahalanobis) / STUDENT_T_DOF)
        return _to_log_scores(softmax(logits, axis=1))

    return predict


def _fit_scaled_process(target_scale: float, x: FloatArray, y: FloatArray, seed: int) -> PredictFunction:
    return fit_gaussian_process(x, target_scale * y)


_GRADIENT_BOOSTING = GradientBoostingRegressor(n_estimators=50, subsample=0.7, max_features=0.6, min_samples_leaf=3)

CLASSIFICATION_LEARNERS: list[BaseLearner] = [
    (partial(_fit_estimator, LogisticRegression(max_iter=1_000, tol=1e-3)), "log"),
    (partial(_fit_discriminant, quadratic=False), "log"),
    (partial(_fit_discriminant, quadratic=True), "log"),
    # Scaling the one-hot targets by 5 gives the predictions about the range of the other learners' log scores.
    (partial(_fit_scaled_process, 5), "log"),
    (partial(_fit_scaled_process, 5), "linear"),
    (partial(_fit_estimator, ExtraTreesClassifier(TREES_PER_FOLD, max_features=0.6)), "log"),
]
REGRESSION_LEARNERS: list[BaseLearner] = [
    (partial(_fit_estimator, BayesianRidge()), "linear"),
    (partial(_fit_scaled_process, 1), "log"),
    (partial(_fit_scaled_process, 1), "linear"),
    (partial(_fit_estimator, ExtraTreesRegressor(TREES_PER_FOLD, max_features=0.6, min_samples_leaf=2)), "log"),
    (partial(_fit_estimator, _GRADIENT_BOOSTING), "linear"),
]
