"""The two mechanisms that release statistics of the real rows, and their accounting in zero-concentrated DP.

Both sum one bounded integer contribution per row, so rounding cannot break a sensitivity bound. OpenDP adds exact
discrete Gaussian noise from the operating system's random source, and computes the privacy loss.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import opendp.prelude as dp
from numpy.typing import NDArray

from ctsyn_core.table.features import FloatArray

type IntArray = NDArray[np.int64]

PRIVACY_DELTA = 1e-6
BUDGET_SHARES = {"classes": 0.05, "histograms": 0.32, "whole numbers": 0.02, "class means": 0.29, "covariance": 0.32}
FIXED_POINT_SCALE = 2**12


class NoisyStatistic(NamedTuple):
    values: FloatArray
    noise_scale: float
    """The standard deviation of the independent noise in each of `values`."""


class PrivacyAccountant:
    """Releases statistics that together are (`epsilon`, `PRIVACY_DELTA`)-DP under adding or removing one row."""

    def __init__(self, epsilon: float) -> None:
        self.total_rho = convert_epsilon_to_rho(epsilon)
        self.spent_rho = 0.0

    def release_histograms(self, bin_indices: IntArray, bin_counts: list[int], share: float) -> list[NoisyStatistic]:
        """Release a histogram for each column of `bin_indices`, using `share` of the budget."""
        counts = compute_histograms(bin_indices, bin_counts)
        values, noise_scale = self._release(counts, np.nextafter(len(bin_counts) ** 0.5, np.inf), share)
        return [NoisyStatistic(part, noise_scale) for part in np.split(values, np.cumsum(bin_counts)[:-1])]

    def release_product(self, left: FloatArray, right: FloatArray, share: float) -> NoisyStatistic:
        """Release `left.T @ right` after clipping each row of both to the unit ball, using `share` of the budget."""
        unit = FIXED_POINT_SCALE**2
        values, noise_scale = self._release(compute_clipped_product(left, right), unit, share)
        return NoisyStatistic(values / unit, noise_scale / unit)

    def _release(self, statistic: IntArray, l2_sensitivity: float, share: float) -> NoisyStatistic:
        noise_scale = float(l2_sensitivity / (2 * share * self.total_rho) ** 0.5 * (1 + 1e-9))
        measurement = _make_gaussian(noise_scale)
        self.spent_rho += measurement.map(float(l2_sensitivity))
        if self.spent_rho > self.total_rho:
            raise RuntimeError("The shares of the privacy budget add up to more than 1.")
        return NoisyStatistic(np.array(measurement(statistic.flatten()), float).reshape(statistic.shape), noise_scale)


def compute_histograms(bin_indices: IntArray, bin_counts: list[int]) -> IntArray:
    """Concatenate the columns' histograms. A row adds 1 to one bin of each: the L2 sensitivity is √columns."""
    pairs = zip(bin_indices.T, bin_counts, strict=True)
    return np.concatenate([np.bincount(column.clip(0, count - 1), minlength=count) for column, count in pairs])


def compute_clipped_product(left: FloatArray, right: FloatArray) -> IntArray:
    """Sum the rows' outer products in fixed point. The L2 sensitivity is `FIXED_POINT_SCALE` squared."""
    # Truncation only shortens a row, and the sums stay below 2^53, so the floating-point product is exact.
    left, right = (np.trunc(clip_rows(matrix) * (FIXED_POINT_SCALE - 1e-6)) for matrix in (left, right))
    return (left.T @ right).astype(np.int64)


def clip_rows(matrix: FloatArray) -> FloatArray:
    """Scale each row that is longer than 1 down to length 1."""
    matrix = np.nan_to_num(matrix).clip(-1e100, 1e100)
    return matrix / np.linalg.norm(matrix, axis=1, keepdims=True).clip(min=1)


@cache
def convert_epsilon_to_rho(epsilon: float) -> float:
    """Return the largest zCDP budget that implies (`epsilon`, `PRIVACY_DELTA`)-DP."""

    def is_private(noise_scale: float) -> bool:
        return dp.c.make_zCDP_to_approxDP(_make_gaussian(noise_scale)).map(1.0).epsilon(PRIVACY_DELTA) <= epsilon

    return _make_gaussian(dp.binary_search(is_private, bounds=(0.01, 1e4), T=float)).map(1.0)


def _make_gaussian(noise_scale: float) -> dp.Measurement:
    dp.enable_features("contrib")
    return dp.m.make_gaussian(dp.vector_domain(dp.atom_domain(T="i64")), dp.l2_distance(T=float), noise_scale)
