"""Each column's distribution, with its maps to standardized scores and from latent Gaussian axes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtri

from ctsyn_core.table.features import FloatArray

MAX_LEVEL_AXES = 6
MAX_SCORE = 1.8


@dataclass(frozen=True)
class NumericMarginal:
    """A piecewise-linear distribution function. A repeated entry of `knots` is a point mass."""

    knots: FloatArray
    cumulative_shares: FloatArray
    axis_count = sign = 1

    @classmethod
    def from_values(cls, values: FloatArray) -> Self:
        knots = np.sort(values[~np.isnan(values)])
        return cls(knots, (np.arange(len(knots)) + 0.5) / len(knots))

    def compute_scores(self, values: FloatArray) -> FloatArray:
        """Return `(rows, 1)` clipped normal scores, with 0 for NaN. A point mass gets its middle rank."""
        below = np.interp(-values, -self.knots[::-1], self.cumulative_shares[::-1])
        ranks = (below + np.interp(values, self.knots, self.cumulative_shares)) / 2
        return np.nan_to_num(ndtri(ranks.clip(0, 1)).clip(-MAX_SCORE, MAX_SCORE))[:, None]

    def decode(self, latents: FloatArray, rng: np.random.Generator) -> FloatArray:
        ranks = (latents[:, 0].argsort().argsort() + 0.5) / len(latents)
        return np.interp(ranks, self.cumulative_shares, self.knots)


@dataclass(frozen=True)
class CategoricalMarginal:
    """Values are level indices. The most frequent levels each have an axis, and the others share what remains."""

    shares: FloatArray

    @cached_property
    def _levels_by_frequency(self) -> list[int]:
        return [level for level in np.argsort(-self.shares).tolist() if self.shares[level] > 0]

    @cached_property
    def axis_count(self) -> int:
        return min(int((self.shares >= 0.04).sum()), len(self._levels_by_frequency) - 1, MAX_LEVEL_AXES)

    @property
    def sign(self) -> int:
        """Of two levels: 1 if the score rises from the first to the second, -1 if it falls."""
        return 1 if self._levels_by_frequency[0] else -1

    def compute_scores(self, values: FloatArray) -> FloatArray:
        """Return `(rows, axes)` contrasts of each level with all rarer ones, which are uncorrelated."""
        scores, remaining_share = np.zeros((len(values), self.axis_count)), 1.0
        is_remaining = ~np.isnan(values)
        for axis, level in enumerate(self._levels_by_frequency[: self.axis_count]):
            probability = self.shares[level] / remaining_share
            variance = max(probability * (1 - probability), 0.08)
            scores[:, axis] = is_remaining * ((values == level) - probability) / variance**0.5
            is_remaining &= values != level
            remaining_share -= self.shares[level]
        return scores

    def decode(self, latents: FloatArray, rng: np.random.Generator) -> FloatArray:
        """Give each level its share of the rows: those still free that are highest on its axis."""
        values, free_rows = np.zeros(len(latents)), np.arange(len(latents))
        levels = self._levels_by_frequency
        counts = np.diff(np.rint(self.shares[levels].cumsum() * len(latents)), prepend=0).astype(int)
        for axis, (level, count) in enumerate(zip(levels, counts, strict=True)):
            order = np.argsort(-latents[free_rows, axis] if axis < self.axis_count else rng.random(len(free_rows)))
            values[free_rows[order[:count]]] = level
            free_rows = free_rows[order[count:]]
        return values


type Marginal = NumericMarginal | CategoricalMarginal


def sample_marginal(marginal: Marginal, row_count: int, rng: np.random.Generator) -> FloatArray:
    return marginal.decode(rng.standard_normal((row_count, marginal.axis_count)), rng)
