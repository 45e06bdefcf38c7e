"""Point estimates of a history's unknown values, from the same row and from the subject's earlier and later rows."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd

from ctsyn_core.generators.histories.regression import RidgeRegression, encode_one_hot, select_predictors
from ctsyn_core.serialization.keys import StoredModel, stored_as
from ctsyn_core.table.features import Feature, FloatArray
from ctsyn_core.table.people import People


class HistoryImputer(StoredModel):
    """One linear regression for each feature. All `values` are sorted by subject and time."""

    moments: list[tuple[float, float]] = stored_as("moments")
    """The mean and the standard deviation of each feature."""
    regressions: list[RidgeRegression] = stored_as("regressions")
    constant_indices: list[int] = stored_as("constant_indices")

    @classmethod
    def fit(cls, features: Sequence[Feature], values: FloatArray, people: People, constant_indices: list[int]) -> Self:
        table = pd.DataFrame(values)
        moments = list(zip(table.mean().fillna(0), table.std().fillna(0).replace(0, 1), strict=True))
        imputer = cls(moments=moments, regressions=[], constant_indices=constant_indices)
        design = _Design(imputer._encode(features, values), people, constant_indices)
        for index, targets in enumerate(design.encodings):
            (predictors, is_parent), rows = design.build_predictors(index), ~np.isnan(targets[:, 0])
            predictors, targets, columns = predictors[rows], targets[rows], list[int]()
            if rows.any():
                columns = select_predictors(predictors, targets, people.select_rows(rows), is_parent, min_gain=10)
            imputer.regressions.append(RidgeRegression.fit(predictors, targets, columns, penalty=0.01))
        return imputer

    def impute(self, features: Sequence[Feature], values: FloatArray, people: People) -> FloatArray:
        """Replace the NaNs of `values`. A category's estimate is never its blank level."""
        design, result = _Design(self._encode(features, values), people, self.constant_indices), values.copy()
        for index in np.flatnonzero(np.isnan(values).any(axis=0)).tolist():
            estimates = self.regressions[index].predict(design.build_predictors(index)[0])
            if index in self.constant_indices:
                known = pd.DataFrame(design.encodings[index]).groupby(people.indices).transform("first")
                means = pd.DataFrame(estimates).groupby(people.indices).transform("mean")
                estimates = known.fillna(means).to_numpy()
            if levels := features[index].levels:
                column = np.where(np.array(levels) == "", -np.inf, estimates).argmax(axis=1).astype(float)
            else:
                column = self.moments[index][0] + self.moments[index][1] * estimates[:, 0]
            result[:, index] = np.where(np.isnan(values[:, index]), column, values[:, index])
        return result

    def _encode(self, features: Sequence[Feature], values: FloatArray) -> list[FloatArray]:
        """Return each feature as z-scores or one-hot, with NaN in the rows where it is unknown or blank."""
        encodings = []
        for feature, column, (mean, deviation) in zip(features, values.T, self.moments, strict=True):
            if feature.levels:
                one_hot = encode_one_hot(column, len(feature.levels)) * (np.array(feature.levels) != "")
                encodings.append(np.where(one_hot.any(axis=1, keepdims=True), one_hot, np.nan))
            else:
                encodings.append((column[:, None] - mean) / deviation)
        return encodings


class _Design:
    """Builds the predictors of each feature, none of which depends on the cell that is predicted."""

    def __init__(self, encodings: list[FloatArray], people: People, constant_indices: list[int]) -> None:
        self.encodings, self._constant_indices = encodings, constant_indices
        self._owners = np.repeat(np.arange(len(encodings)), [encoding.shape[1] for encoding in encodings])
        table = pd.DataFrame(np.hstack([np.empty((len(people.indices), 0)), *encodings]))
        groups = table.groupby(people.indices)
        self._previous = groups.shift(1).groupby(people.indices).ffill().to_numpy()
        self._next = groups.shift(-1).groupby(people.indices).bfill().to_numpy()
        other_counts = (groups.transform("count") - table.notna()).replace(0, np.nan)
        self._other_means = ((groups.transform("sum") - table.fillna(0)) / other_counts).to_numpy(float)
        self._filled = np.nan_to_num(np.where(table.isna(), self._other_means, table))

    def build_predictors(self, index: int) -> tuple[FloatArray, np.ndarray]:
        """Return the predictors of feature `index`, and the mask of those that are constant within a subject."""
        is_own, is_constant = self._owners == index, np.isin(self._owners, self._constant_indices)
        if index in self._constant_indices:
            return self._filled[:, ~is_own], np.ones((~is_own).sum(), bool)
        previous, following, is_varying = self._previous[:, is_own], self._next[:, is_own], ~is_own & ~is_constant
        is_first, is_last = np.isnan(previous[:, :1]), np.isnan(following[:, :1])
        nearest = np.where(is_first, following, np.where(is_last, previous, (previous + following) / 2))
        deviations = self._filled[:, is_varying] - self._other_means[:, is_varying]
        ends = [is_first & ~is_last, is_last & ~is_first, is_first & is_last, nearest * is_first, nearest * is_last]
        predictors = np.hstack([self._filled[:, ~is_own], nearest, self._other_means[:, is_own], *ends, deviations])
        is_parent = np.pad(is_constant[~is_own], (0, predictors.shape[1] - (~is_own).sum()))
        return np.nan_to_num(predictors), is_parent
