"""Rejection sampling of rows that satisfy the conditions and the rules, and copy no real row."""

import math
from collections import Counter
from collections.abc import Callable
from functools import cached_property
from numbers import Integral

import numpy as np
import pandas as pd

from ctsyn_core.errors import CTSynError
from ctsyn_core.formatting import format_list
from ctsyn_core.progress import ProgressCallback, ProgressUpdate, ignore_progress
from ctsyn_core.sampling.copy_detection import CopyDetector
from ctsyn_core.sampling.quotas import fill_quotas
from ctsyn_core.sampling.raking import RowIndices, StratumProportions
from ctsyn_core.sampling.repair import repair_samples
from ctsyn_core.sampling.request import BalanceSpec, WhereSpec, allocate_quotas, resolve_conditions
from ctsyn_core.table.codec import TableCodec
from ctsyn_core.table.features import FeatureConditions, FloatArray
from ctsyn_core.table.intervals import check_conditions, make_point_intervals
from ctsyn_core.table.people import IndexArray

type SampleFunction = Callable[[int, FeatureConditions], FloatArray]
"""Maps a row count and conditions, whose bounds may be infinite, to values with shape `(rows, modeled features)`."""

MAX_BATCH_CELLS = 20_000
"""About a second of generator time, which bounds the latency of progress updates and cancellation."""
MIN_ATTEMPT_COUNT = 2_000
MIN_ACCEPTANCE_RATE = 1 / 200
"""A request fails if the acceptance rate beyond the first `MIN_ATTEMPT_COUNT` samples is below this."""
PROGRESS_STAGE = "Generating rows"


class RejectionSampler:
    """If `real_rows` is None, as for a loaded model, copies are not detected."""

    def __init__(self, codec: TableCodec, real_rows: pd.DataFrame | None) -> None:
        self.codec, self._real_rows = codec, real_rows
        self._used_values = codec.columns.create_used_values(real_rows)

    @cached_property
    def copy_detector(self) -> CopyDetector | None:
        if self._real_rows is None or not self.codec.feature_index.value_features:
            return None
        return CopyDetector(self.codec, self._real_rows)

    def reset_used_values(self) -> None:
        """Allow the identifiers and surrogate values generated so far to be generated again."""
        self._used_values.reset()

    def sample_rows(
        self,
        generate: SampleFunction,
        count: int,
        rng: np.random.Generator,
        *,
        where: WhereSpec | None = None,
        balance: BalanceSpec = None,
        progress: ProgressCallback = ignore_progress,
    ) -> pd.DataFrame:
        validate_count(count, "count")
        conditions = resolve_conditions(self.codec, where)
        quotas = allocate_quotas(self.codec, balance, int(count), conditions) if count else []

        def sample_values(conditions: FeatureConditions, count: int, progress: ProgressCallback) -> FloatArray:
            return _CandidatePool(self, generate, rng, conditions, count).sample(progress)

        blocks = [np.empty((0, len(self.codec.columns.features))), *fill_quotas(sample_values, quotas, rng, progress)]
        progress(ProgressUpdate(PROGRESS_STAGE, 1.0))
        return self.decode_rows(rng.permutation(np.vstack(blocks)), rng)

    def decode_rows(
        self, values: FloatArray, rng: np.random.Generator, subjects: IndexArray | None = None
    ) -> pd.DataFrame:
        return self.codec.columns.decode(values, rng, self._used_values, subjects)


def validate_count(count: object, parameter_name: str) -> None:
    if not isinstance(count, Integral) or isinstance(count, bool) or count < 0:
        raise CTSynError(f"`{parameter_name}` must be a non-negative integer, not {count!r}.")


class _CandidatePool:
    """Accumulates accepted rows for one set of `conditions`, and selects `quota` of them."""

    def __init__(
        self,
        sampler: RejectionSampler,
        generate: SampleFunction,
        rng: np.random.Generator,
        conditions: FeatureConditions,
        quota: int,
    ) -> None:
        self.codec, self.copy_detector, self.generate, self.rng = sampler.codec, sampler.copy_detector, generate, rng
        self.conditions, self.quota = conditions, quota
        self.generator_conditions = self.codec.propagate_conditions(conditions)
        self.near_copy_rate = self.copy_detector.compute_near_copy_rate(conditions) if self.copy_detector else 1.0
        # Stochastic rounding, because truncation would allow a small quota no near copy at all.
        self.max_near_copies = int(self.near_copy_rate * quota + (rng.random() if quota < 100 else 0))
        self.accepted: list[FloatArray] = []
        self.is_near_copy = np.empty(0, bool)
        self.unfiltered: list[FloatArray] = []
        """Samples that satisfy the conditions and user-defined rules, before any other rejection."""
        self.attempt_count = 0
        self.rejection_counts: Counter[str] = Counter()

    def sample(self, progress: ProgressCallback) -> FloatArray:
        if not self.codec.features:
            return self.codec.apply_rules(np.empty((self.quota, 0)))
        while (usable_count := self._count_usable()) < self.quota:
            progress(ProgressUpdate(PROGRESS_STAGE, usable_count / self.quota))
            self._sample_batch(self.quota - usable_count, self.generator_conditions)
            self._check_acceptance_rate()
        selection = self._select_top(self.rng.random(len(self.is_near_copy)))
        if self.rejection_counts and self.quota >= 20:
            selection = self._correct_rejection_bias(selection, progress)
        progress(ProgressUpdate(PROGRESS_STAGE, 1.0))
        return np.vstack(self.accepted)[selection]

    def _count_usable(self) -> int:
        return len(self.is_near_copy) - max(int(self.is_near_copy.sum()) - self.max_near_copies, 0)

    def _estimate_batch_size(self, missing_count: int) -> int:
        """Extrapolate the acceptance rate and add a margin, because a call's overhead equals about 30 rows."""
        near_count = self.is_near_copy.sum()
        success_count = len(self.is_near_copy) - (near_count if near_count >= self.max_near_copies else 0)
        size = missing_count * (self.attempt_count + 1) / (success_count + 1)
        size += 2 + (2 * math.sqrt(size * max(size / missing_count - 1, 0)) if self.attempt_count else 0.01 * size)
        return math.ceil(min(size, max(MAX_BATCH_CELLS / len(self.codec.features), 250)))

    def _sample_batch(self, missing_count: int, generator_conditions: FeatureConditions) -> None:
        codec, index, size = self.codec, self.codec.feature_index, self._estimate_batch_size(missing_count)
        samples = repair_samples(codec, self._heap_samples(self.generate(size, generator_conditions)))
        values = codec.apply_rules(codec.apply_equality_conditions(samples, self.conditions))
        unmet_conditions = {
            f'violate the condition on "{name}"': ~check_conditions(
                values, {i: intervals for i, intervals in self.conditions.items() if index.get_name(i) == name}
            )
            for name in index.get_names(self.conditions)
        }
        unmet_user_rules = [rule.find_violations(values, index) for rule in codec.rules if rule.is_user_defined]
        is_requested = ~np.any([np.zeros(size, bool), *unmet_conditions.values(), *unmet_user_rules], axis=0)
        rejections, is_near_copy = unmet_conditions | codec.find_invalid_rows(values), np.zeros(size, bool)
        if self.copy_detector:
            rejections["equal a real row"], is_near_copy = self.copy_detector.find_copies(values)
        is_accepted = ~np.any([~is_requested, *rejections.values()], axis=0)
        self.accepted.append(values[is_accepted])
        self.is_near_copy = np.append(self.is_near_copy, is_near_copy[is_accepted])
        self.rejection_counts["differ from a real row in only one cell"] = len(self.is_near_copy) - self._count_usable()
        # In-place addition also drops the reasons whose count is 0.
        self.rejection_counts += Counter({reason: int(mask.sum()) for reason, mask in rejections.items()})
        if generator_conditions is self.generator_conditions:
            self.attempt_count += size
            self.unfiltered.append(values[is_requested])

    def _heap_samples(self, samples: FloatArray) -> FloatArray:
        """Make sampled numbers as round as the real ones, before rules compute other columns from them."""
        columns, samples = self.codec.columns, samples.copy()
        for position, (index, feature) in enumerate(zip(self.codec.modeled_indices, self.codec.features, strict=True)):
            if not feature.levels and feature is columns.features[index]:  # Not a gap or a ratio that a rule models.
                samples[:, position] = columns.column_types[feature.column].heap_samples(samples[:, position], self.rng)
        return samples

    def _check_acceptance_rate(self) -> None:
        free_feature_count = len(self.codec.features) - len(self.generator_conditions)
        if self.attempt_count > 200 + 5 * self.quota and (self.near_copy_rate >= 0.2 or free_feature_count <= 2):
            # Near copies are inherent in this table or in these conditions, so lift the limit.
            self.max_near_copies = max(self.max_near_copies, self.quota - int((~self.is_near_copy).sum()))
        if self._count_usable() < min(self.quota, (self.attempt_count - MIN_ATTEMPT_COUNT) * MIN_ACCEPTANCE_RATE):
            reasons = format_list(f"{count:,} {reason}" for reason, count in self.rejection_counts.most_common(2))
            raise CTSynError(
                f"Only {self._count_usable():,} of {self.quota:,} rows could be generated. Of {self.attempt_count:,} "
                f"samples, {reasons}. Relax the conditions, or disable the rule that rejects the samples."
            )

    def _select_top(self, scores: FloatArray) -> RowIndices:
        """Return the `quota` accepted rows with the highest `scores`, with at most `max_near_copies` near copies."""
        order = np.argsort(-scores)
        is_near_copy = self.is_near_copy[order]
        return order[~is_near_copy | (np.cumsum(is_near_copy) <= self.max_near_copies)][: self.quota]

    def _correct_rejection_bias(self, selection: RowIndices, progress: ProgressCallback) -> RowIndices:
        derived = {feature for rule in self.codec.rules for feature in rule.unbounded_features}
        features = {i: feature for i, feature in enumerate(self.codec.columns.features) if i not in derived}
        proportions = StratumProportions(np.vstack(self.unfiltered), features)
        if not (deficits := proportions.find_deficits(np.vstack(self.accepted)[selection])):
            return selection
        # Sample mostly rejected levels separately. For the other deficits, oversample so that raking has a surplus.
        depleted = [(i, level) for ratio, i, level in deficits if ratio < 0.5 and level < len(features[i].levels)]
        for feature, level in depleted[:3]:
            level_conditions = self.conditions | {feature: make_point_intervals([level])}
            self._sample_batch(self.quota // 3, self.codec.propagate_conditions(level_conditions))
        pool_size = len(self.is_near_copy) + self.quota * min(1.2 / max(deficits[0][0], 0.1) - 1, 1)
        while len(self.is_near_copy) < pool_size:
            progress(ProgressUpdate(PROGRESS_STAGE, 0.99))
            self._sample_batch(math.ceil(pool_size - len(self.is_near_copy)), self.generator_conditions)
        return proportions.select_by_raking(np.vstack(self.accepted), self._select_top, self.rng)
