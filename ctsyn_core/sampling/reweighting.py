"""Selection probabilities that move a pool of samples to the card's `shares`, `mean` and `sd`.

A unit is a row, or a subject with all its rows. Its probability depends on the stated columns alone, so the other
columns keep their distribution given those.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy  # loads `scipy.optimize` on first use, which most commands never reach
from scipy.special import expit, logit

from ctsyn_core.table.features import FloatArray
from ctsyn_core.table.people import IndexArray

_SCHEDULE = [(3, 1.0), (6, 1.0), (12, 1.0), *((24, strength) for strength in (1.0, 0.8, 0.6, 0.4, 0.2, 0.1, 0.0))]
"""The oversampling factors to try, each with the fraction of the distance to the stated values that it covers."""
_MAX_SATURATION = 0.4
"""If the selected units had a higher mean probability, the selection would truncate the distribution."""
_TOLERANCE = 0.005
_DRAW_COUNT = 20


@dataclass(frozen=True)
class SelectionModel:
    """A logistic model under which the selected units' moments sum to 0."""

    coefficients: FloatArray
    """One for each moment, then the intercept."""
    oversampling: int

    @classmethod
    def fit(cls, moments: FloatArray) -> Self:
        """Fit to `(units, moments)`, with the least oversampling that suffices."""
        offset = moments.mean(axis=0)
        for oversampling, strength in _SCHEDULE:
            shifted = moments - (1 - strength) * offset
            coefficients = _solve_calibration(shifted, 1 / oversampling)
            coefficients[-1] -= (1 - strength) * offset @ coefficients[:-1]
            model = cls(coefficients, oversampling)
            weights = model.compute_weights(moments)
            error = np.abs(np.average(shifted, axis=0, weights=weights)).max(initial=0)
            if error <= _TOLERANCE and np.average(weights, weights=weights) <= _MAX_SATURATION:
                break
        return model

    def compute_weights(self, moments: FloatArray) -> FloatArray:
        return expit(moments @ self.coefficients[:-1] + self.coefficients[-1]) + 1e-12

    def select_units(self, moments: FloatArray, count: int, rng: np.random.Generator) -> IndexArray:
        """Return at most `count` distinct units in sorted order: the best balanced of several systematic samples."""
        order = np.lexsort([rng.random(len(moments)), *moments.T[::-1]])
        weights = self.compute_weights(moments)[order]
        cumulative = np.cumsum(np.minimum(count * weights / weights.sum(), 1))
        expected = np.average(moments[order], axis=0, weights=weights)
        points = (np.arange(start, cumulative[-1], 1) for start in rng.random(_DRAW_COUNT))
        draws = [order[np.searchsorted(cumulative, each, side="right")] for each in points]
        return min(draws, key=lambda units: np.square((moments[units] - expected).sum(axis=0)).sum())


def _solve_calibration(moments: FloatArray, rate: float) -> FloatArray:
    """Minimize the convex dual, whose gradient is 0 where a fraction `rate` is selected and its moments sum to 0."""
    design, target = np.column_stack([moments, np.ones(len(moments))]), np.append(np.zeros(moments.shape[1]), rate)

    def compute_loss(coefficients: FloatArray) -> tuple[float, FloatArray]:
        logits = design @ coefficients
        loss = np.logaddexp(0, logits).mean() - target @ coefficients
        return loss / rate, (expit(logits) @ design / len(design) - target) / rate

    start, bounds = np.append(target[:-1], logit(rate)), [(-30, 30)] * len(target)
    return scipy.optimize.minimize(compute_loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x
