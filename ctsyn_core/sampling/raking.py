"""Raking: restores the marginal proportions that rejection sampling biases."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from ctsyn_core.table.features import Feature, FloatArray

type RowIndices = NDArray[np.intp]


class StratumProportions:
    """The proportions of `samples` before rejection. A stratum is a level, or one of six quantile bins of a number."""

    def __init__(self, samples: FloatArray, features: dict[int, Feature]) -> None:
        self._bin_edges = {
            i: np.arange(1, len(feature.levels)) if feature.levels else _compute_bin_edges(samples[:, i])
            for i, feature in features.items()
        }
        self._offsets = np.cumsum([0, *(len(edges) + 2 for edges in self._bin_edges.values())])
        self._sample_count = len(samples)
        self._expected = self._compute_proportions(self._assign_strata(samples))

    def find_deficits(self, accepted: FloatArray) -> list[tuple[float, int, int]]:
        """Return `(actual / expected, feature, level)` of each significantly underrepresented stratum, ascending."""
        expected, actual = self._expected, self._compute_proportions(self._assign_strata(accepted))
        standard_error = np.sqrt(expected * (1 - expected) * max(1 / len(accepted) - 1 / self._sample_count, 0))
        tolerance = np.maximum(np.minimum(0.015, expected / 4), 3 / len(accepted))
        strata = np.flatnonzero(expected - actual > np.maximum(3 * standard_error, tolerance))
        positions, features = np.searchsorted(self._offsets, strata, side="right") - 1, list(self._bin_edges)
        return sorted(
            (float(actual[stratum] / expected[stratum]), features[position], int(stratum - self._offsets[position]))
            for stratum, position in zip(strata, positions, strict=True)
        )

    def select_by_raking(
        self, accepted: FloatArray, select_top: Callable[[FloatArray], RowIndices], rng: np.random.Generator
    ) -> RowIndices:
        """Fit stratum weights so that Gumbel top-k sampling with `select_top` gives the expected proportions."""
        strata, noise = self._assign_strata(accepted), rng.gumbel(size=len(accepted))
        log_weights, best_selection, min_divergence = np.zeros(len(self._expected)), select_top(noise), np.inf
        for _ in range(40):
            selection = select_top(noise + log_weights[strata].sum(axis=1))
            actual, smoothing = self._compute_proportions(strata[selection]), 1 / len(selection)
            log_ratios = np.log((self._expected + smoothing) / (actual + smoothing))
            if (divergence := float((self._expected - actual) @ log_ratios)) < min_divergence:
                best_selection, min_divergence = selection, divergence
            log_weights += log_ratios * min(0.7, 4 / strata.shape[1])
        return best_selection

    def _assign_strata(self, values: FloatArray) -> NDArray[np.intp]:
        """Return stratum indices with shape `(rows, features)`. Each feature's last stratum holds NaN."""
        bins = [
            np.where(np.isnan(values[:, i]), len(edges) + 1, np.searchsorted(edges, values[:, i], side="right"))
            for i, edges in self._bin_edges.items()
        ]
        return np.array(bins, np.intp).reshape(len(bins), len(values)).T + self._offsets[:-1]

    def _compute_proportions(self, strata: NDArray[np.intp]) -> FloatArray:
        return np.bincount(strata.ravel(), minlength=self._offsets[-1]) / len(strata)


def _compute_bin_edges(values: FloatArray) -> FloatArray:
    values = values[~np.isnan(values)]
    return np.unique(np.quantile(values, [0.1, 0.3, 0.5, 0.7, 0.9], method="higher")) if len(values) else values
