"""Downstream predictors, and their test scores with influence-function confidence intervals."""

from dataclasses import dataclass

import numpy as np
from scipy import stats
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.linear_model import BayesianRidge, LogisticRegression

from ctsyn_core.table.features import FloatArray
from ctsyn_core.table.people import IndexArray

CHANCE_Z_SCORE = 3.5
"""Standard errors by which a score must exceed chance. High, because cross-validation inflates the variance."""
_FOREST_PARAMETERS = {"n_estimators": 30, "min_samples_leaf": 2, "random_state": 0}


@dataclass(frozen=True)
class PredictiveScore:
    value: float
    influence: FloatArray
    """Each test row's influence on `value`. Subtracting scores on the same rows gives a paired difference."""
    chance_threshold: float
    degrees_of_freedom: int

    def __sub__(self, other: PredictiveScore) -> PredictiveScore:
        return PredictiveScore(self.value - other.value, self.influence - other.influence, 0.0, self.degrees_of_freedom)

    def compute_interval(self, subject_ids: IndexArray) -> tuple[float, float]:
        """Return the 95% confidence interval, with standard errors clustered by `subject_ids`."""
        sums = np.bincount(np.unique(subject_ids, return_inverse=True)[1], self.influence)
        margin = stats.t.ppf(0.975, max(min(self.degrees_of_freedom, len(sums) - 1), 1)) * np.sqrt((sums**2).sum())
        return float(self.value - margin), float(self.value + margin)


def fit_and_predict(x_train: FloatArray, y_train: FloatArray, x_test: FloatArray, class_count: int) -> FloatArray:
    """Fit a linear model and extra trees. Return `(models, rows, classes)`; `(models, rows)` if `class_count` is 0."""
    if not class_count:
        mean, std = y_train.mean(), y_train.std() or 1.0
        max_features = int(np.clip(x_train.shape[1] // 3, 1, 20))
        regressors = BayesianRidge(), ExtraTreesRegressor(max_features=max_features, **_FOREST_PARAMETERS)
        predictions = [mean + std * model.fit(x_train, (y_train - mean) / std).predict(x_test) for model in regressors]
        return np.clip(predictions, y_train.min(), y_train.max())  # Or one outlier dominates the linear model's R².
    labels = y_train.astype(np.intp)
    classes, probabilities = np.unique(labels), np.zeros((2, len(x_test), class_count))
    classifiers = LogisticRegression(max_iter=500, tol=1e-3), ExtraTreesClassifier(**_FOREST_PARAMETERS)
    for output, model in zip(probabilities, classifiers, strict=True):
        output[:, classes] = model.fit(x_train, labels).predict_proba(x_test) if len(classes) > 1 else 1
    return probabilities


def compute_auc(y_true: FloatArray, probabilities: FloatArray, classes: IndexArray) -> PredictiveScore:
    """Return the one-vs-rest AUC, averaged over `classes` and models, with DeLong's influence values.

    Unlike F1 or log loss, AUC does not change with class balance or calibration alone.
    """
    aucs, influences, null_errors, minority_counts = [], [], [], []
    for label in classes:
        is_positive, scores = y_true == label, probabilities[:, :, label]
        positive_count, negative_count = is_positive.sum(), (~is_positive).sum()
        ranks = stats.rankdata(scores, axis=1)
        for mask in (is_positive, ~is_positive):
            ranks[:, mask] -= stats.rankdata(scores[:, mask], axis=1)
        placements = np.where(is_positive, ranks / negative_count, 1 - ranks / positive_count).mean(axis=0)
        aucs.append(placements[is_positive].mean())
        influences.append((placements - aucs[-1]) / np.where(is_positive, positive_count, negative_count))
        null_errors.append(np.sqrt((len(y_true) + 1) / (12 * positive_count * negative_count)))
        minority_counts.append(int(min(positive_count, negative_count)))
    threshold = float(0.5 + CHANCE_Z_SCORE * np.mean(null_errors) / np.sqrt(max(len(classes) - 1, 1)))
    return PredictiveScore(float(np.mean(aucs)), np.mean(influences, axis=0), threshold, min(minority_counts) - 1)


def compute_r_squared(y_true: FloatArray, predictions: FloatArray) -> PredictiveScore:
    squared_errors, squared_deviations = ((predictions - y_true) ** 2).mean(axis=0), (y_true - y_true.mean()) ** 2
    unexplained = squared_errors.sum() / squared_deviations.sum()
    influence = (unexplained * squared_deviations - squared_errors) / squared_deviations.sum()
    return PredictiveScore(float(1 - unexplained), influence, CHANCE_Z_SCORE**2 / len(y_true), len(y_true) - 1)
