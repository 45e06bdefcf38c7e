"""The marginal distribution of each numeric column, as a piecewise-linear quantile function.

Frequent values (zeros, caps) are point masses. Every other knot averages neighboring values, so that no individual's
value is stored.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ctsyn_core.model.marginals.shape_prior import QuantileFunction, ShapePrior
from ctsyn_core.serialization.tensor_record import TensorRecord, stored_tensor

MAX_POINT_MASSES = 48
ROUNDING_RADIUS = 0.499  # in steps


@dataclass(frozen=True)
class NumericDomain:
    """The rounding step of a numeric column and its stated bounds."""

    step: float = 0.0
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True, eq=False)
class Marginals(TensorRecord):
    """Always on the CPU, in float64. The methods pass categorical columns through unchanged."""

    columns: Tensor = stored_tensor("columns")  # the indices of the numeric columns
    probabilities: Tensor = stored_tensor("shares")  # (numeric columns, knots), padded with the last knot
    values: Tensor = stored_tensor("values")  # (numeric columns, knots)
    min_probabilities: Tensor = stored_tensor("margin")  # (numeric columns,): 0.5 / row count

    @classmethod
    def fit(cls, values: Tensor, domains: dict[int, NumericDomain], prior: ShapePrior | None = None) -> Self:
        return cls.from_samples([values[~values[:, i].isnan(), i].numpy() for i in domains], domains, prior)

    @classmethod
    def from_samples(
        cls, samples: list[np.ndarray], domains: dict[int, NumericDomain], prior: ShapePrior | None = None
    ) -> Self:
        """Fit to one array without NaN for each of `domains`."""
        pairs = zip(samples, domains.values(), strict=True)
        curves = [_fit_curve(np.sort(sample), domain, prior) for sample, domain in pairs]
        knot_count = max((curve.shape[1] for curve in curves), default=0)
        padded = [np.pad(curve, ((0, 0), (0, knot_count - curve.shape[1])), mode="edge") for curve in curves]
        stacked = torch.tensor(np.array(padded)).reshape(len(curves), 2, knot_count)
        min_probabilities = torch.tensor([0.5 / max(len(sample), 1) for sample in samples], dtype=torch.float64)
        return cls(torch.tensor(list(domains), dtype=torch.long), stacked[:, 0], stacked[:, 1], min_probabilities)

    def to_normal_scores(self, values: Tensor) -> Tensor:
        """Map `(rows, columns)` `values` to cells. A point mass gets the score of its mid-rank."""
        cells = values.float()
        for column in self.columns.tolist():
            cells[:, column] = self.compute_normal_scores(column, values[:, column].numpy())
        return cells

    def compute_normal_scores(self, column: int, values: np.ndarray) -> Tensor:
        index = self.get_index(column)
        (lower, upper), margin = self.compute_cdf_limits(index, values), float(self.min_probabilities[index])
        return torch.special.ndtri(torch.tensor(np.clip((lower + upper) / 2, margin, 1 - margin)))

    def get_index(self, column: int) -> int:
        return self.columns.tolist().index(column)

    def compute_quantiles(self, probabilities: Tensor) -> Tensor:
        """Map `(rows, columns)` cumulative `probabilities` to values."""
        values = probabilities.double().clone()
        for index, column in enumerate(self.columns.tolist()):
            values[:, column] = torch.from_numpy(self.invert_cdf(index, values[:, column].numpy()))
        return values

    def compute_interval_probability(self, column: int, intervals: Tensor) -> float:
        """Return the probability that `column` lies within the closed `(intervals, 2)` `intervals`."""
        lower, upper = self.compute_cdf_limits(self.get_index(column), intervals.numpy())
        return float((upper[:, 1] - lower[:, 0]).sum())

    def sample_within_intervals(self, column: int, intervals: Tensor, uniform: Tensor) -> Tensor:
        """Map `(rows,)` `uniform` samples to values of `column` within the closed `(intervals, 2)` `intervals`."""
        index = self.get_index(column)
        low, high = intervals.numpy().T
        start, end = self.compute_cdf_limits(index, low)[0], self.compute_cdf_limits(index, high)[1]
        masses = end - start + 1e-12
        positions = uniform.double().numpy() * masses.sum()
        chosen = np.searchsorted(masses.cumsum(), positions).clip(max=len(masses) - 1)
        values = self.invert_cdf(index, end[chosen] - (masses.cumsum()[chosen] - positions))
        return torch.from_numpy(values.clip(low[chosen], high[chosen]))

    def invert_cdf(self, index: int, probabilities: np.ndarray) -> np.ndarray:
        return np.interp(probabilities, self.probabilities[index].numpy(), self.values[index].numpy())

    def compute_cdf_limits(self, index: int, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return P(X < `x`) and P(X ≤ `x`), which differ at a point mass."""
        probabilities, values = self.probabilities[index].numpy(), self.values[index].numpy()
        return np.interp(-x, -values[::-1], probabilities[::-1]), np.interp(x, values, probabilities)


def extract_point_masses(values: np.ndarray, step: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Split two or more sorted `values` into point masses, their probabilities and the sorted continuous remainder."""
    values = -_clip_maximum(-_clip_maximum(values, step)[::-1], step)[::-1]
    distinct, starts, counts = np.unique(values, return_index=True, return_counts=True)
    is_mass = _detect_point_masses(values, starts, counts, step)
    # Dequantize: spread tied values evenly over their rounding interval.
    positions = (np.arange(len(values)) - np.repeat(starts, counts) + 0.5) / np.repeat(counts, counts)
    continuous = np.sort((values + (2 * positions - 1) * ROUNDING_RADIUS * step)[~np.repeat(is_mass, counts)])
    return distinct[is_mass], counts[is_mass] / len(values), continuous


def _fit_curve(values: np.ndarray, domain: NumericDomain, prior: ShapePrior | None) -> np.ndarray:
    """Return the `(2, knots)` probabilities and values of the quantile function of sorted `values`."""
    if len(values) < 2:
        return np.array([[0.0, 1.0], [values.sum()] * 2])
    masses, weights, continuous = extract_point_masses(values, domain.step)
    function = QuantileFunction.from_values(continuous if len(continuous) else masses[:1])
    function = (function if prior is None else prior.refine(function)).restore_clusters()
    probabilities = function.probabilities * len(continuous) / len(values)
    knots = _extend_towards_bounds(function.knots, continuous, domain) if len(continuous) > 3 else function.knots

    continuous_cdf = np.concatenate([probabilities, np.tile(np.interp(masses, knots, probabilities), 2)])
    cumulative = np.concatenate([[0], weights.cumsum()])
    discrete_cdf = np.concatenate([cumulative[np.searchsorted(masses, knots)], cumulative[:-1], cumulative[1:]])
    return np.stack([np.sort(continuous_cdf + discrete_cdf), np.sort(np.concatenate([knots, masses, masses]))])


def _clip_maximum(values: np.ndarray, step: float) -> np.ndarray:
    """Move an untied maximum of sorted `values` towards the next value, since it could identify an individual."""
    max_gap = max(values[-2] - values[max(len(values) - 6, 0)], step)
    return np.append(values[:-1], values[-2] + min(0.8 * (values[-1] - values[-2]), max_gap))


def _detect_point_masses(values: np.ndarray, starts: np.ndarray, counts: np.ndarray, step: float) -> np.ndarray:
    """Mark the distinct values of three or more rows whose count is large, or larger than rounding explains."""
    radius = int(np.sqrt(len(values))) + 1
    low, high = (starts - radius).clip(min=0), (starts + counts - 1 + radius).clip(max=len(values) - 1)
    expected = (high - low + 1 - counts) * step / np.maximum(values[high] - values[low], 1e-300)
    is_significant = counts > expected + 3 * np.sqrt(expected) + 1
    is_mass = (counts >= 3) & (is_significant | (counts >= min(0.15 * len(values), 30)))
    is_mass[np.argsort(-counts * is_mass, kind="stable")[MAX_POINT_MASSES:]] = False
    return is_mass


def _extend_towards_bounds(knots: np.ndarray, values: np.ndarray, domain: NumericDomain) -> np.ndarray:
    """Move each end knot towards its stated bound by about one spacing of the sorted `values`."""
    knots = knots.copy()
    if domain.low is not None:
        knots[0] = min(knots[0], max(domain.low, knots[0] - (values[3] - values[0]) / 2))
    if domain.high is not None:
        knots[-1] = max(knots[-1], min(domain.high, knots[-1] + (values[-1] - values[-4]) / 2))
    return knots
