"""Wrappers that make a generator sample from the population that the card's `shares`, `mean` and `sd` describe."""

import math
from collections.abc import Callable
from copy import replace
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from ctsyn_core.errors import CTSynError
from ctsyn_core.sampling.histories import Histories, HistoryGenerator, RowPenaltyFunction
from ctsyn_core.sampling.rejection import SampleFunction
from ctsyn_core.sampling.reweighting import SelectionModel
from ctsyn_core.sampling.stated_marginals import MarginalCorrection, list_stated_marginals
from ctsyn_core.table.codec import TableCodec
from ctsyn_core.table.features import FeatureConditions, FloatArray
from ctsyn_core.table.people import IndexArray

type UnitSampleFunction = Callable[[int, FeatureConditions], Histories]

_MIN_POOL_SIZE = 300
_REFERENCE_ROW_COUNT = 1000
_MAX_SHORTFALL = 0.05
"""The largest tolerated miss of a stated value, as a share of the rows or in standard deviations."""
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


def wrap_sample_function(codec: TableCodec, generate: SampleFunction, rng: np.random.Generator) -> SampleFunction:
    """Return `generate` itself if the card of `codec` states no marginal."""
    if not list_stated_marginals(codec):
        return generate

    def generate_units(count: int, allowed: FeatureConditions) -> Histories:
        return Histories(generate(count, allowed), np.arange(count))

    def sample_rows(count: int, allowed: FeatureConditions) -> FloatArray:
        blocks = [np.empty((0, len(codec.features)))]
        while (missing_count := count - sum(map(len, blocks))) > 0:
            blocks.append(sampler.sample_units(generate_units, missing_count, allowed, rng).values)
        return np.vstack(blocks)[:count]

    sampler = PopulationSampler(codec, _REFERENCE_ROW_COUNT)
    return sample_rows


def wrap_history_generator(codec: TableCodec, generator: HistoryGenerator) -> HistoryGenerator:
    """Return `generator` itself if the card of `codec` states no marginal."""
    if not list_stated_marginals(codec):
        return generator
    return _PopulationHistoryGenerator(generator, PopulationSampler(codec, _MIN_POOL_SIZE))


@dataclass(frozen=True)
class _Adjustment:
    reference: FloatArray
    """The full values to which it was fitted."""
    selection: SelectionModel
    corrections: dict[int, MarginalCorrection]
    """By the index of a modeled feature."""


class PopulationSampler:
    """Oversamples units (rows or subjects) and selects among them. Conditions then select from the new population."""

    def __init__(self, codec: TableCodec, reference_size: int) -> None:
        self._codec, self._marginals, self._reference_size = codec, list_stated_marginals(codec), reference_size
        self._adjustment: _Adjustment | None = None

    def sample_units(
        self, generate: UnitSampleFunction, count: int, allowed: FeatureConditions, rng: np.random.Generator
    ) -> Histories:
        """Return about `count` units, ordered so that every prefix is close to the stated values."""
        if self._adjustment is None:
            if not len((reference := generate(self._reference_size, {})).values):
                return reference
            self._adjustment = self._fit_adjustment(reference)
        adjustment = self._adjustment
        # The caller's rejection applies the conditions on corrected features, whose values are not final yet.
        allowed = {feature: spans for feature, spans in allowed.items() if feature not in adjustment.corrections}
        pool = generate(max(count * adjustment.selection.oversampling, _MIN_POOL_SIZE), allowed)
        if not len(pool.values):
            return pool
        if not allowed:  # This removes the sampling error of the pool.
            adjustment = self._fit_adjustment(pool)
        units = pool.subject_ranks
        moments = self._compute_moments(self._codec.apply_rules(pool.values), units, adjustment.reference)
        selected = adjustment.selection.select_units(moments, count, rng)
        ranks = pd.Index(selected).get_indexer(pd.Index(units))
        batch = self._correct_units(Histories(pool.values, ranks).select_rows(ranks >= 0), adjustment.corrections, rng)
        return batch.select_rows(np.argsort((rng.random() + batch.subjects * _GOLDEN_RATIO) % 1, kind="stable"))

    def _fit_adjustment(self, pool: Histories) -> _Adjustment:
        codec, units, values = self._codec, pool.subject_ranks, self._codec.apply_rules(pool.values)
        selection = SelectionModel.fit(moments := self._compute_moments(values, units, values))
        weights = selection.compute_weights(moments)[units]
        corrections = {
            modeled: correction
            for modeled, index in enumerate(codec.modeled_indices)
            if index in self._marginals
            and codec.features[modeled] == codec.columns.features[index]  # A rule may model a gap or ratio instead.
            and (correction := self._marginals[index].fit_correction(values[:, index], weights))
        }
        for index in self._marginals.keys() - {codec.modeled_indices[modeled] for modeled in corrections}:
            if self._marginals[index].compute_shortfall(values[:, index], weights) > _MAX_SHORTFALL:
                raise CTSynError(
                    f'The card\'s shares, mean or sd of "{codec.feature_index.get_name(index)}" cannot be met, because '
                    "a rule computes that column. State values closer to the real ones, or disable the rule."
                )
        return _Adjustment(values, selection, corrections)

    def _compute_moments(self, values: FloatArray, units: IndexArray, reference: FloatArray) -> FloatArray:
        """Return `(units, moments)`. They are summed over a unit's rows, so stated values count rows."""
        blocks = [each.compute_moments(values[:, i], reference[:, i]) for i, each in self._marginals.items()]
        sums = pd.DataFrame(np.hstack(blocks)).groupby(units).sum().to_numpy(float)
        return sums * len(sums) / len(values)

    def _correct_units(
        self, batch: Histories, corrections: dict[int, MarginalCorrection], rng: np.random.Generator
    ) -> Histories:
        """Apply `corrections`, except to the units that would then break a rule."""
        if not corrections:
            return batch
        samples = batch.values.copy()
        for position, (feature, correct) in enumerate(corrections.items()):
            uniform = (rng.random() + batch.subjects * math.e ** (position + 1)) % 1  # evenly spread, and one a unit
            samples[:, feature] = correct(samples[:, feature], uniform)
        rejections = self._codec.find_invalid_rows(self._codec.apply_rules(samples))
        is_invalid = np.any([np.zeros(len(samples), bool), *rejections.values()], axis=0)
        is_reverted = np.isin(batch.subjects, batch.subjects[is_invalid])
        is_changed = (np.abs(samples - batch.values) > 0).any(axis=1)
        if (is_changed & is_reverted).sum() > max(is_changed.sum() / 2, _MAX_SHORTFALL * len(samples), 5):
            reason = max(rejections, key=lambda reason: rejections[reason].sum())
            raise CTSynError(
                f"Rows with the card's shares, mean or sd would {reason}. State values closer to the real ones, or "
                "disable the rule."
            )
        return replace(batch, values=np.where(is_reverted[:, None], batch.values, samples))


@dataclass(frozen=True)
class _PopulationHistoryGenerator:
    generator: HistoryGenerator
    sampler: PopulationSampler

    @property
    def mean_row_count(self) -> float:
        return self.generator.mean_row_count

    @property
    def allows_time_ties(self) -> bool:
        return self.generator.allows_time_ties

    def sample_histories(
        self,
        subject_count: int,
        allowed: FeatureConditions,
        compute_penalties: RowPenaltyFunction,
        *,
        restricts_rows: bool,
        max_row_count: float,
        rng: np.random.Generator,
    ) -> Histories:
        generate = partial(
            self.generator.sample_histories,
            compute_penalties=compute_penalties,
            restricts_rows=restricts_rows,
            max_row_count=max_row_count,
            rng=rng,
        )
        return self.sampler.sample_units(generate, subject_count, allowed, rng)
