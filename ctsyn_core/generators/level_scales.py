"""Applies the discovered scales within levels to a generator's samples, subject to the conditions on them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ctsyn_core.model.marginals import level_calibration
from ctsyn_core.model.marginals.level_calibration import LevelCalibration, LevelSample, group_rows
from ctsyn_core.model.marginals.quantiles import Marginals, NumericDomain
from ctsyn_core.table.blurring import blur_rare_quantities
from ctsyn_core.table.features import Feature, FeatureConditions, FloatArray
from ctsyn_core.table.intervals import UNBOUNDED, is_in_intervals
from ctsyn_core.table.people import People
from ctsyn_core.table.scales.search import DiscoveredScales, LevelScale, combine_levels

RANGE_MARGIN = 0.25
"""A known value contradicts a level if it is outside the level's range by this fraction of the range."""


@dataclass(frozen=True)
class LevelScales:
    """All arrays are `(rows, features)`, including the categories that stand for clusters."""

    calibrations: Sequence[tuple[LevelScale, LevelCalibration]]
    marginals: Marginals

    @classmethod
    def fit(cls, discovered: DiscoveredScales, people: People, samples: FloatArray, marginals: Marginals) -> Self:
        """Fit maps from the generated `samples` to the real values in `discovered`."""
        scales = cls([], marginals)
        fitted = [(scale, scales._fit_calibration(scale, discovered, people, samples)) for scale in discovered.scales]
        return replace(scales, calibrations=[(scale, calibration) for scale, calibration in fitted if calibration])

    def to_tensors(self) -> dict[str, Tensor]:
        groups = (calibration.to_tensors(f"scales.{scale.response}") for scale, calibration in self.calibrations)
        return {key: tensor for group in groups for key, tensor in group.items()}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor], scales: Sequence[LevelScale], marginals: Marginals) -> Self:
        calibrations = [LevelCalibration.from_tensors(tensors, f"scales.{scale.response}") for scale in scales]
        return cls(list(zip(scales, calibrations, strict=True)), marginals)

    def apply(
        self,
        samples: FloatArray,
        features: Sequence[Feature],
        allowed: FeatureConditions,
        known: FloatArray,
        rng: np.random.Generator | None,
    ) -> FloatArray:
        """Calibrate the cells of `samples` that are NaN in `known`. Without `rng`, return point estimates."""
        values, residuals = samples.copy(), []
        uniform = rng.random((len(self.calibrations), len(samples))) if rng else np.full_like(samples.T, 0.5)
        for (scale, calibration), noise in zip(self.calibrations, uniform, strict=False):
            levels = combine_levels(scale.keys, features, samples)
            inputs = samples[:, scale.response], levels, self._encode_predictors(scale, samples)
            residuals.append(calibration.compute_residuals(*inputs, noise))
        for keys in sorted({scale.keys for scale, _ in self.calibrations}):
            self._replace_contradicted_levels(values, keys, features, allowed, known, rng)
        for (scale, calibration), errors, noise in zip(self.calibrations, residuals, uniform, strict=False):
            levels, is_free = combine_levels(scale.keys, features, values), np.isnan(known[:, scale.response])
            mapped = calibration.compute_values(errors, levels, self._encode_predictors(scale, values))
            if not scale.is_decisive:  # Restore the overall gaps and point masses, within the level's range.
                ranks = calibration.compute_combined_ranks(mapped, noise)
                restored = self.marginals.invert_cdf(self.marginals.get_index(scale.response), ranks)
                level_count = math.prod(len(features[key].levels) for key in scale.keys)
                low, high = calibration.get_ranges(level_count)[:, levels.astype(int)]
                mapped = np.where((low <= restored) & (restored <= high), restored, mapped)
            if intervals := allowed.get(scale.response):
                bounds, is_outside = torch.tensor(intervals, dtype=torch.float64), ~is_in_intervals(mapped, intervals)
                for level, rows in group_rows(levels, is_outside & ~np.isnan(mapped)).items():
                    mapped[rows] = calibration.real.sample_within_intervals(level, bounds, torch.tensor(noise[rows]))
            np.copyto(values[:, scale.response], mapped, where=is_free & ~np.isnan(mapped))
        return values

    def _replace_contradicted_levels(
        self,
        values: FloatArray,
        keys: tuple[int, ...],
        features: Sequence[Feature],
        allowed: FeatureConditions,
        known: FloatArray,
        rng: np.random.Generator | None,
    ) -> None:
        """Where a free level's ranges exclude the known or allowed numbers, select one whose ranges include them."""
        rows = np.flatnonzero(np.isnan(known[:, keys]).any(axis=1))
        levels = combine_levels(keys, features, values)[rows].astype(int)
        grid = np.indices([len(features[key].levels) for key in keys], float).reshape(len(keys), -1)
        is_possible = np.ones((1, level_count := grid.shape[1]), bool)
        for key, key_levels in zip(keys, grid, strict=True):
            is_possible = is_possible & is_in_intervals(key_levels, allowed.get(key, [UNBOUNDED]))
            if not np.isnan(known[rows, key]).all():
                is_possible = is_possible & ~(np.abs(known[rows, key, None] - key_levels) > 0)
        for scale, calibration in self.calibrations:
            if scale.keys != keys:
                continue
            (low, high), numbers = calibration.get_ranges(level_count), known[rows, scale.response, None]
            if not np.isnan(numbers).all():
                is_outside = np.maximum(low - numbers, numbers - high) > RANGE_MARGIN * (high - low)
                is_possible = is_possible & (~is_outside | np.isin(numbers, calibration.exempt_values))
            intervals = allowed.get(scale.response, [UNBOUNDED])
            if not is_in_intervals(calibration.exempt_values.numpy(), intervals).any():
                is_possible = is_possible & ~np.all([(high < start) | (end < low) for start, end in intervals], axis=0)
        is_possible = np.broadcast_to(is_possible, (len(rows), level_count))
        is_contradicted = ~is_possible[np.arange(len(rows)), levels] & is_possible.any(axis=1)
        # Levels that the generator chose more often under these conditions are more probable.
        logits = np.where(
            is_possible[is_contradicted], np.log(np.bincount(levels, minlength=level_count) + 0.1), -np.inf
        )
        choices = (logits + (rng.gumbel(size=logits.shape) if rng else 0)).argmax(axis=1)
        values[np.ix_(rows[is_contradicted], keys)] = grid.T[choices]

    def _fit_calibration(
        self, scale: LevelScale, discovered: DiscoveredScales, people: People, samples: FloatArray
    ) -> LevelCalibration | None:
        """Return None if no level has `min_people` people."""
        (_, features, values), response = discovered, scale.response
        real_levels = combine_levels(scale.keys, features, values)
        feature, real, generated = features[response], {}, {}
        exempt = level_calibration.find_shared_point_masses(values[:, response], real_levels, feature.step)
        # The generator also samples a value for a blank cell, which the real values do not describe.
        statuses = [i for i, other in enumerate(features) if other.role == "status" and other.column == feature.column]
        samples = samples[~samples[:, statuses].any(axis=1)]
        is_generated = ~np.isin(samples[:, response], exempt)
        is_real = ~np.isin(values[:, response], exempt) & ~np.isnan(values[:, response])
        generated_levels = combine_levels(scale.keys, features, samples)
        generated_rows = group_rows(generated_levels, is_generated)
        real_predictors, generated_predictors = (self._encode_predictors(scale, table) for table in (values, samples))
        for level, rows in group_rows(real_levels, is_real).items():
            holders, sampled = people.select_rows(rows), generated_rows.get(level, rows[:0])
            if holders.count >= people.min_people:
                numbers = blur_rare_quantities(values[rows, response, None], [feature], holders)[:, 0]
                predictors = real_predictors[rows] * [_is_varied(column, holders) for column in real_predictors[rows].T]
                real[level] = LevelSample(numbers, predictors, holders.count)
                generated[level] = LevelSample(samples[sampled, response], generated_predictors[sampled], 0)
        low, high = self.marginals.values[self.marginals.get_index(response), [0, -1]].tolist()
        if not real or not len(samples):
            return None
        calibration = LevelCalibration.fit(real, generated, exempt, NumericDomain(feature.step, low, high))
        inputs, uniform = (generated_levels, generated_predictors), np.random.default_rng(0).random(len(samples))
        mapped = calibration.compute_values(
            calibration.compute_residuals(samples[:, response], *inputs, uniform), *inputs
        )
        return calibration.fit_combined(np.where(np.isnan(mapped), samples[:, response], mapped))

    def _encode_predictors(self, scale: LevelScale, values: FloatArray) -> FloatArray:
        """Return `(rows, predictors)`: normal scores and indicators, with 0 for a missing cell."""
        columns = [
            self.marginals.compute_normal_scores(i, values[:, i]).numpy() if level is None else values[:, i] == level
            for i, level in scale.predictors
        ]
        return np.nan_to_num(np.array(columns, float).reshape(len(columns), len(values)).T)


def _is_varied(column: FloatArray, people: People) -> bool:
    """Whether a slope on `column` rests on `min_people` people, both at its median and away from it."""
    is_low = column <= np.median(column)
    is_low = column < column.max() if is_low.all() else is_low
    return min(people.count_in_rows(is_low), people.count_in_rows(~is_low)) >= people.min_people
