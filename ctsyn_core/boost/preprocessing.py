"""Conversion of feature values to the design matrices of the base learners."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from ctsyn_core.table.features import Feature, FloatArray

MAX_DESIGN_WIDTH = 128
"""Numeric features and levels beyond this count are dropped, least associated with the target first."""

type InputScale = Literal["linear", "log"]
"""The scale of numeric features. "log" turns ratios into differences."""


class DesignEncoder:
    """Standardizes numeric features and one-hot encodes levels. `targets` is `(rows, outputs)`."""

    def __init__(self, features: Sequence[Feature], values: FloatArray, targets: FloatArray) -> None:
        self._numeric_indices, self._categorical_indices, self._levels = _select_inputs(features, values, targets)
        numbers = values[:, self._numeric_indices]
        self._origin, self._unit = np.reshape([_fit_arcsinh(column) for column in numbers.T], (-1, 2)).T
        self._moments = {scale: _compute_moments(scaled) for scale, scaled in self._scale_numbers(values).items()}
        self._level_frequencies = (values[:, self._categorical_indices] == self._levels).mean(axis=0)

    def transform(self, values: FloatArray) -> dict[InputScale, FloatArray]:
        """Return a design matrix for each scale. A missing number maps to the mean; its status feature marks it."""
        indicators = (values[:, self._categorical_indices] == self._levels) - self._level_frequencies
        matrices = self._scale_numbers(values)
        for scale, (mean, std) in self._moments.items():
            z_scores = np.nan_to_num((matrices[scale] - mean) / std)
            # Compress z-scores beyond about 4 logarithmically, to limit the leverage of outliers.
            matrices[scale] = np.hstack([4 * np.arcsinh(z_scores / 4), indicators])
        return matrices

    def _scale_numbers(self, values: FloatArray) -> dict[InputScale, FloatArray]:
        numbers = values[:, self._numeric_indices]
        return {"linear": numbers, "log": np.arcsinh((numbers - self._origin) / self._unit)}


def _select_inputs(features: Sequence[Feature], values: FloatArray, targets: FloatArray) -> tuple[np.ndarray, ...]:
    """Return the indices of the selected numeric features, and the feature index and code of each selected level."""
    centered, candidates = targets - targets.mean(axis=0), []
    for index, (feature, column) in enumerate(zip(features, values.T, strict=True)):
        is_present = ~np.isnan(column)
        if feature.levels:
            levels, codes, counts = np.unique(column[is_present], return_inverse=True, return_counts=True)
            sums = np.zeros((len(levels), centered.shape[1]))
            np.add.at(sums, codes, centered[is_present])
            scores = (sums**2).sum(axis=1) / (counts * (1 - counts / len(column)) + 1)
            candidates += [(score, index, level) for score, level in zip(scores, levels, strict=True)]
        else:
            mean, std = _compute_moments(column[:, None])
            score = (((column[is_present] - mean) / std @ centered[is_present]) ** 2).sum() / len(column)
            candidates.append((score, index, -1))
    _, indices, levels = np.reshape(sorted(candidates, reverse=True)[:MAX_DESIGN_WIDTH], (-1, 3)).T.astype(int)
    return indices[levels < 0], indices[levels >= 0], levels[levels >= 0]


def _compute_moments(numbers: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return each column's mean (0 if all NaN) and standard deviation (1 if all NaN or constant), ignoring NaN."""
    masked = np.ma.masked_invalid(numbers)
    std = masked.std(axis=0).filled(0)
    return masked.mean(axis=0).filled(0), np.where(std > 0, std, 1)


def _fit_arcsinh(column: FloatArray) -> tuple[float, float]:
    """Return an origin and unit that make arcsinh logarithmic for a non-negative `column`, else shorten its tails."""
    column = column[~np.isnan(column)]
    if not len(column) or column.min() == column.max():
        return 0, 1
    if column.min() >= 0:
        return 0, float(np.quantile(column[column > 0], 0.1)) / 2
    deviations = np.abs(column - np.median(column))
    return float(np.median(column)), 2 * float(np.median(deviations[deviations > 0]))
