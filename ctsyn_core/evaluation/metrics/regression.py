"""Linear and logistic regression coefficients, with standard errors that allow for clustered rows."""

from dataclasses import dataclass

import numpy as np
from scipy import stats
from scipy.special import expit

from ctsyn_core.table.features import FloatArray
from ctsyn_core.table.people import IndexArray

MAX_NEWTON_STEPS = 50
RIDGE_PENALTY = 1e-4
"""Gives a term that is constant or collinear a coefficient near 0 and a wide interval, instead of an error."""


@dataclass(frozen=True)
class RegressionFit:
    """One entry per predictor. The intercept is omitted."""

    coefficients: FloatArray
    standard_errors: FloatArray
    degrees_of_freedom: int

    @property
    def margins(self) -> FloatArray:
        """The half-widths of the 95% confidence intervals."""
        return stats.t.ppf(0.975, self.degrees_of_freedom) * self.standard_errors


def fit_regression(x: FloatArray, y: FloatArray, subject_ids: IndexArray, *, is_logistic: bool) -> RegressionFit:
    """Regress `y` on standardized predictors `x`, `(rows, terms)`, by least squares or Firth's logistic regression.

    If `subject_ids` repeat, each standard error is the larger of the model-based and the cluster-robust one.
    """
    design = np.column_stack([np.ones(len(x)), x])
    coefficients, residuals, covariance = (_fit_logistic if is_logistic else _fit_linear)(design, y)
    subjects, codes = np.unique(subject_ids, return_inverse=True)
    degrees = len(y) - design.shape[1]
    variances = covariance.diagonal() * (1 if is_logistic else (residuals**2).sum() / degrees)
    if 1 < len(subjects) < len(y):
        scores = np.column_stack([np.bincount(codes, column * residuals) for column in design.T])
        correction = len(subjects) / (len(subjects) - 1) * (len(y) - 1) / degrees
        variances = np.maximum(variances, correction * ((scores @ covariance) ** 2).sum(axis=0))
        degrees = min(degrees, len(subjects) - 1)
    return RegressionFit(coefficients[1:], np.sqrt(variances[1:]), degrees)


def compute_interval_overlaps(differences: FloatArray, margins: FloatArray, other_margins: FloatArray) -> FloatArray:
    """Return the mean fraction of two intervals that they share (Karr et al., 2006), given their centers' distance."""
    shared = np.clip(margins + other_margins - np.abs(differences), 0, 2 * np.minimum(margins, other_margins))
    return (shared / margins + shared / other_margins) / 4


def _fit_linear(design: FloatArray, y: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the coefficients, the residuals and the unscaled covariance of the coefficients."""
    covariance = _invert_gram_matrix(design, np.ones(len(y)))
    coefficients = covariance @ (design.T @ y)
    return coefficients, y - design @ coefficients, covariance


def _fit_logistic(design: FloatArray, y: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Firth's penalty keeps the coefficients finite when the classes are separable, as they often are in few rows."""
    coefficients = np.zeros(design.shape[1])
    for _ in range(MAX_NEWTON_STEPS):
        probabilities = expit(design @ coefficients)
        weights = probabilities * (1 - probabilities)
        covariance = _invert_gram_matrix(design, weights)
        leverages = weights * ((design @ covariance) * design).sum(axis=1)
        gradient = design.T @ (y - probabilities + leverages * (0.5 - probabilities)) - RIDGE_PENALTY * coefficients
        step = covariance @ gradient
        coefficients = coefficients + step / max(np.abs(step).max(), 1)
        if np.abs(step).max() < 1e-6:
            break
    return coefficients, y - probabilities, covariance


def _invert_gram_matrix(design: FloatArray, weights: FloatArray) -> FloatArray:
    return np.linalg.inv((design.T * weights) @ design + RIDGE_PENALTY * np.eye(design.shape[1]))
