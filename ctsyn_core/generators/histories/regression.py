"""Sparse ridge regressions for a mean and for a scale. `predictors` is `(rows, predictors)`, of about unit scale."""

from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import PlainSerializer, PlainValidator

from ctsyn_core.serialization.keys import StoredModel, stored_as
from ctsyn_core.table.features import FloatArray
from ctsyn_core.table.people import IndexArray, People

type StoredArray = Annotated[
    Any,
    PlainValidator(lambda data: np.array(data, float)),
    PlainSerializer(np.ndarray.tolist),
]

MAX_CANDIDATES = 150
MAX_PREDICTORS = 40
MIN_ROWS_PER_PREDICTOR = 6
MIN_PEOPLE_PER_PARENT_PREDICTOR = 3
"""With fewer, the predictors of a parent could reproduce an individual's own level."""
RIDGE_PENALTY = 0.5


def select_predictors(
    predictors: FloatArray, targets: FloatArray, people: People, is_parent: NDArray[np.bool_], min_gain: float
) -> list[int]:
    """Select predictors of `(rows, outputs)` `targets` by forward selection. `min_gain` is a chi-squared value."""
    centered, residuals = predictors - predictors.mean(axis=0), targets - targets.mean(axis=0)
    norms, products, squared_error = np.square(centered).sum(axis=0), centered.T @ residuals, np.square(residuals).sum()
    # Screening keeps the cost of a step independent of the table's width.
    candidates = np.argsort(-np.square(products).sum(axis=1) / (norms + RIDGE_PENALTY), kind="stable")[:MAX_CANDIDATES]
    centered, norms, products, is_parent = (
        centered[:, candidates],
        norms[candidates],
        products[candidates],
        is_parent[candidates],
    )
    basis, selected = np.empty((len(targets), 0)), list[int]()
    degrees = max(targets.shape[1] - 1, 1)
    while len(selected) < min(MAX_PREDICTORS, len(targets) // MIN_ROWS_PER_PREDICTOR) and len(norms):
        if is_parent[selected].sum() >= people.count // MIN_PEOPLE_PER_PARENT_PREDICTOR:
            norms[is_parent] = np.inf
        gains = np.square(products).sum(axis=1) / (norms + RIDGE_PENALTY)
        best = int(gains.argmax())
        if gains[best] * len(targets) * degrees <= (degrees - 1 + min_gain * degrees**0.5) * squared_error + 1e-6:
            break
        norms[best] = np.inf
        if people.count_in_rows(centered[:, best] != np.median(centered[:, best])) < people.min_people:
            continue  # Its coefficient would describe too few people.
        direction = centered[:, best] - basis @ (basis.T @ centered[:, best])
        direction /= np.linalg.norm(direction)
        loadings, explained = centered.T @ direction, direction @ residuals
        norms, products = np.maximum(norms - loadings**2, 0), products - np.outer(loadings, explained)
        basis, squared_error = np.column_stack([basis, direction]), squared_error - explained @ explained
        selected.append(best)
    return candidates[selected].tolist()


class RidgeRegression(StoredModel):
    columns: list[int] = stored_as("columns")
    weights: StoredArray = stored_as("weights")
    """The intercept, then the coefficient of each of `columns`."""

    @classmethod
    def fit(
        cls,
        predictors: FloatArray,
        targets: FloatArray,
        columns: list[int] | None = None,
        penalty: float | FloatArray = RIDGE_PENALTY,
        row_weights: FloatArray | None = None,
    ) -> Self:
        columns = list(range(predictors.shape[1])) if columns is None else columns
        design = add_intercept(predictors[:, columns])
        weighted = design.T if row_weights is None else design.T * row_weights
        ridge = np.diag(np.append(1e-9, np.broadcast_to(penalty, len(columns))))
        return cls(columns=columns, weights=np.linalg.solve(weighted @ design + ridge, weighted @ targets))

    def predict(self, predictors: FloatArray) -> FloatArray:
        return self.weights[0] + predictors[:, self.columns] @ self.weights[1:]


class ScaleRegression(StoredModel):
    """Predicts the standard deviation of errors with a log link, within the range that it had in training."""

    log_scale: RidgeRegression = stored_as("log_scale")
    bounds: tuple[float, float] = stored_as("bounds")

    @classmethod
    def fit(cls, predictors: FloatArray, errors: FloatArray, columns: list[int] | None = None) -> Self:
        magnitudes = np.abs(errors) + 1e-3
        log_scales = np.full(len(errors), np.log(magnitudes.mean()))
        for _ in range(8):  # Iteratively reweighted least squares for a gamma regression.
            working = log_scales + np.minimum(magnitudes / np.exp(log_scales) - 1, 4)
            log_scales = (regression := RidgeRegression.fit(predictors, working, columns, 2.0)).predict(predictors)
        shift = np.log(np.square(magnitudes / np.exp(log_scales)).mean()) / 2
        regression.weights[0] += shift
        low, high = np.quantile(log_scales + shift, [0.01, 0.99]).tolist()
        return cls(log_scale=regression, bounds=(low, high))

    def predict(self, predictors: FloatArray) -> FloatArray:
        return np.exp(self.log_scale.predict(predictors).clip(*self.bounds))


def add_intercept(predictors: FloatArray) -> FloatArray:
    return np.column_stack([np.ones(len(predictors)), predictors])


def encode_one_hot(levels: FloatArray | IndexArray, level_count: int) -> FloatArray:
    """Return `(rows, level_count)` indicators. A NaN or out-of-range level gives a row of zeros."""
    return (levels[:, None] == np.arange(level_count)).astype(float)
