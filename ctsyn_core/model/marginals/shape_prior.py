"""The continuous part of a numeric marginal, and a learned prior on its shape.

The empirical quantile function is smoothed, a pre-trained network reweights its bins, and statistically significant
clusters are restored.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Generator, Tensor, nn
from torch.nn.functional import pad

from ctsyn_core.model.layers import Linear
from ctsyn_core.serialization.stored_module import StoredModule, declare_keys

MAX_KNOTS = 128
MIN_VALUES_PER_CLUSTER_KNOT = 4
DEVIANCE_THRESHOLD = 5.0  # rarely exceeded by a smooth distribution
SHAPE_BIN_COUNT = 24


def get_chebyshev_probabilities(count: int) -> np.ndarray:
    """Return `count` probabilities from 0 to 1, densest in the tails."""
    return (1 - np.cos(np.linspace(0, np.pi, count))) / 2


EDGE_PROBABILITIES = get_chebyshev_probabilities(SHAPE_BIN_COUNT + 1)


@dataclass(frozen=True)
class QuantileFunction:
    """A piecewise-linear quantile function through `(probabilities, knots)`, estimated from sorted `values`."""

    values: np.ndarray
    probabilities: np.ndarray
    knots: np.ndarray

    @classmethod
    def from_values(cls, values: np.ndarray) -> Self:
        """Apply the Bernstein polynomial estimator, whose bandwidth matches the sampling error of a quantile."""
        probabilities = get_chebyshev_probabilities(int(np.clip(len(values) // 2, 2, MAX_KNOTS)))
        degree = min(len(values) - 1, 2000)
        ranks = np.arange(degree + 1)
        ordered = np.interp(ranks / max(degree, 1), np.linspace(0, 1, len(values)), values)
        log_binomials = np.concatenate([[0], np.log((degree - ranks[1:] + 1) / ranks[1:]).cumsum()])
        centers = probabilities.clip(0.05 / len(values), 1 - 0.05 / len(values))[:, None]
        weights = np.exp(log_binomials + ranks * np.log(centers) + (degree - ranks) * np.log1p(-centers))
        return cls(values, probabilities, ordered[0] + weights @ (ordered - ordered[0]) / weights.sum(1))

    @cached_property
    def edges(self) -> np.ndarray:
        return np.interp(EDGE_PROBABILITIES, self.probabilities, self.knots)

    @property
    def has_features(self) -> bool:
        return len(self.values) >= 6 and self.edges[8] < self.edges[-9]

    def compute_empirical_cdf(self, values: np.ndarray) -> np.ndarray:
        """Return the fraction of sorted `values` below each bin edge."""
        return np.searchsorted(values, self.edges) / len(values)

    def compute_features(self) -> Tensor:
        """Return the scale-invariant input of `ShapePrior`. The last entry encodes the sample size."""
        edges, count = self.edges, len(self.values)
        median, interquartile_range = edges[SHAPE_BIN_COUNT // 2], edges[-9] - edges[8]
        log_widths = np.log(np.diff(edges) / np.diff(EDGE_PROBABILITIES) / interquartile_range + 1e-6)
        residuals = 3 * np.sqrt(count) * (self.compute_empirical_cdf(self.values) - EDGE_PROBABILITIES)
        positions = np.arcsinh((np.append(edges, 0) - median) / interquartile_range)
        features = np.concatenate([log_widths - log_widths.mean(), residuals, positions, [np.log(count / 50)]])
        return torch.tensor(features.clip(-8, 8)).float()

    def restore_clusters(self) -> Self:
        """Return a copy with the significant clusters and gaps that smoothing removed."""
        count = len(self.values)
        groups = np.array_split(self.values, max(min(count // MIN_VALUES_PER_CLUSTER_KNOT, 2 * MAX_KNOTS), 1))
        means, sizes = np.array([(group.mean(), len(group)) for group in groups]).T
        cdf = np.asarray(np.interp(means, self.knots, self.probabilities))
        expected, observed = np.diff(cdf), (sizes[1:] + sizes[:-1]) / 2 / count
        ratio = (expected / observed).clip(min=1e-9)
        deviance = 2 * count * observed * (ratio - 1 - np.log(ratio))
        threshold = DEVIANCE_THRESHOLD / max(deviance.sum() / len(groups), 1)  # one cluster makes others more likely
        weights = 1 - threshold / deviance.clip(min=threshold)
        if not weights.any():
            return self
        masses = expected + weights * (observed - expected)
        cdf = cdf[0] + np.append(0, masses.cumsum()) * expected.sum() / masses.sum()
        is_tail = (self.knots < means[0]) | (self.knots > means[-1]) | np.isin(self.probabilities, (0, 1))
        probabilities, knots = np.append(self.probabilities[is_tail], cdf), np.append(self.knots[is_tail], means)
        return replace(self, probabilities=np.sort(probabilities), knots=np.sort(knots))


class ShapePrior(StoredModule):
    """Reweights the bins of a `QuantileFunction`. At initialization it is the identity."""

    stored_keys: ClassVar = declare_keys("embed blocks head")

    def __init__(self, generator: Generator, width: int = 128) -> None:
        super().__init__()
        self.embed = Linear(3 * SHAPE_BIN_COUNT + 4, width, generator)
        self.blocks = nn.Sequential(nn.SiLU(), Linear(width, width, generator), nn.SiLU())
        self.head = Linear(width, SHAPE_BIN_COUNT, generator, gain=0)

    def forward(self, features: Tensor) -> Tensor:
        """Return the `(functions, edges)` population CDF. The adjustment decays like the sampling error."""
        shifts = self.head(self.blocks(self.embed(features))) * (-features[:, -1:] / 2).exp()
        return pad((shifts + torch.tensor(EDGE_PROBABILITIES).diff().log()).softmax(1).cumsum(1), (1, 0))

    @torch.no_grad()
    def refine(self, function: QuantileFunction) -> QuantileFunction:
        if not function.has_features:
            return function
        cdf = self(function.compute_features()[None])[0].numpy()
        return replace(function, probabilities=np.interp(function.probabilities, EDGE_PROBABILITIES, cdf / cdf[-1]))


def compute_shape_loss(predicted: Tensor, features: Tensor, target: Tensor) -> Tensor:
    """Return the RMSE of the `predicted` CDF, weighted so that all sample sizes contribute equally."""
    return ((predicted - target).square() * features[:, -1:].exp()).mean().sqrt()
