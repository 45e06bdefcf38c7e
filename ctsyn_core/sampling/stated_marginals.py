"""The card's `shares`, `mean` and `sd` as moment conditions, and as corrections for what selection cannot reach."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ctsyn_core.table.codec import TableCodec
from ctsyn_core.table.column_types.categorical import normalize_level
from ctsyn_core.table.features import Feature, FloatArray

type MarginalCorrection = Callable[[FloatArray, FloatArray], FloatArray]
"""Maps the values of one feature, and a uniform number for each, to corrected values."""


@dataclass(frozen=True)
class StatedShares:
    """Shares of the non-blank rows. The levels without one divide the remainder in their own proportions."""

    feature: Feature
    shares: dict[int, float]

    def compute_moments(self, values: FloatArray, reference: FloatArray) -> FloatArray:
        """Return `(rows, moments)`, whose mean is 0 at the shares of the levels that `reference` has."""
        observed = self._compute_shares(reference)
        reachable = self._complete_shares(observed) * (observed > 0)
        levels, is_filled = [level for level in self.shares if observed[level]], self._find_filled(values)
        errors = (values[:, None] == levels) - reachable[levels] / (reachable.sum() or 1)
        return np.column_stack([errors * is_filled[:, None], is_filled - self._find_filled(reference).mean()])

    def compute_shortfall(self, values: FloatArray, weights: FloatArray) -> float:
        observed = self._compute_shares(values, weights)
        return float((self._complete_shares(observed) - observed).max()) if observed.any() else 0.0

    def fit_correction(self, values: FloatArray, weights: FloatArray) -> MarginalCorrection | None:
        """Move the fewest rows from levels with a surplus to levels with a deficit."""
        observed = self._compute_shares(values, weights)
        deficits = self._complete_shares(observed) - observed
        has_support_mismatch = any(bool(share) != bool(observed[level]) for level, share in self.shares.items())
        if not observed.any() or (deficits.max() < 0.01 and not has_support_mismatch):
            return None
        move_rates = (-deficits).clip(min=0) / observed.clip(min=1e-300)
        move_rates[[level for level, share in self.shares.items() if not share]] = 1
        cumulative = np.cumsum(deficits.clip(min=0) + 1e-15 * self._complete_shares(observed))

        def correct_levels(levels: FloatArray, uniform: FloatArray) -> FloatArray:
            rates = np.where(np.isnan(levels), 0, move_rates[np.nan_to_num(levels).astype(int)])
            moved = np.searchsorted(cumulative / cumulative[-1], uniform / rates.clip(min=1e-12), side="right")
            return np.where(uniform < rates, moved, levels)

        return correct_levels

    def _find_filled(self, values: FloatArray) -> np.ndarray:
        blank_levels = [level for level in self.feature.blank_levels if level not in self.shares]
        return ~np.isnan(values) & ~np.isin(values, blank_levels)

    def _compute_shares(self, values: FloatArray, weights: FloatArray | None = None) -> FloatArray:
        rows = self._find_filled(values)
        totals = np.bincount(
            values[rows].astype(int), None if weights is None else weights[rows], len(self.feature.levels)
        )
        return totals / (totals.sum() or 1)

    def _complete_shares(self, observed: FloatArray) -> FloatArray:
        shares = observed.copy()
        shares[list(self.shares)] = 0
        shares *= max(1 - sum(self.shares.values()), 0) / (shares.sum() or 1)
        shares[list(self.shares)] = list(self.shares.values())
        return shares / (shares.sum() or 1)


@dataclass(frozen=True)
class StatedMoments:
    feature: Feature
    mean: float | None
    sd: float | None

    def compute_moments(self, values: FloatArray, reference: FloatArray) -> FloatArray:
        """Return `(rows, moments)`, whose mean is 0 at `mean` and `sd`. Without `mean`, that of `reference` holds."""
        if not len(filled := reference[~np.isnan(reference)]):
            return np.empty((len(values), 0))
        mean, scale = filled.mean() if self.mean is None else self.mean, self.sd or filled.std() or 1
        scores = (values - mean) / scale
        moments = np.nan_to_num([scores, (scores**2 - 1) / 2][: 1 + bool(self.sd)])
        return np.column_stack([*moments, ~np.isnan(values) - np.float64(len(filled) / len(reference))])

    def compute_shortfall(self, values: FloatArray, weights: FloatArray) -> float:
        """Return the larger miss of `mean` and `sd`, in standard deviations."""
        if (is_blank := np.isnan(values)).all():
            return 0.0
        center, spread = _compute_mean_and_sd(values[~is_blank], weights[~is_blank])
        return max(0 if self.mean is None else abs(self.mean - center), abs((self.sd or spread) - spread)) / (
            spread or 1
        )

    def fit_correction(self, values: FloatArray, weights: FloatArray) -> MarginalCorrection | None:
        """Shift and scale the values, within the card's bounds and without making a non-negative column negative."""
        if self.compute_shortfall(values, weights) <= 0.02:
            return None
        values, weights = values[~np.isnan(values)], weights[~np.isnan(values)]
        center, _ = _compute_mean_and_sd(values, weights)
        mean = center if self.mean is None else self.mean
        low = 0 if self.feature.low is None and values.min() >= 0 <= mean else self.feature.low
        offset, gain = mean, 1.0

        def correct_values(old_values: FloatArray, uniform: FloatArray) -> FloatArray:
            dither = (uniform - 0.5) * self.feature.step  # Without it, rounding would bias the mean.
            return np.clip(offset + gain * (old_values - center) + dither, low, self.feature.high)

        for _ in range(30):  # Clipping changes both moments.
            actual_mean, actual_sd = _compute_mean_and_sd(correct_values(values, np.full(len(values), 0.5)), weights)
            offset += mean - actual_mean
            gain *= self.sd / actual_sd if self.sd and actual_sd > 1e-9 * self.sd else 1
        return correct_values


def list_stated_marginals(codec: TableCodec) -> dict[int, StatedShares | StatedMoments]:
    """Return the stated marginal of each feature of `codec.columns` that has one."""
    marginals: dict[int, StatedShares | StatedMoments] = {}
    for name, index in codec.feature_index.value_features.items():
        feature, card = codec.columns.features[index], codec.card.columns[name]
        if feature.levels and card.shares:
            indices = {normalize_level(level): level_index for level_index, level in enumerate(feature.levels)}
            shares = {normalize_level(level): share for level, share in card.shares.items()}
            marginals[index] = StatedShares(feature, {indices[key]: shares[key] for key in shares if key in indices})
        elif not feature.levels and feature.scale == "number" and (card.mean is not None or card.sd):
            marginals[index] = StatedMoments(feature, card.mean, card.sd)
    return marginals


def _compute_mean_and_sd(values: FloatArray, weights: FloatArray) -> tuple[float, float]:
    mean = float(np.average(values, weights=weights))
    return mean, float(np.sqrt(np.average((values - mean) ** 2, weights=weights)))
