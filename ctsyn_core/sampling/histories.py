"""Sampling of whole subjects whose rows satisfy the conditions and the rules, and that resemble no real person."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Protocol, Self

import numpy as np
import pandas as pd

from ctsyn_core.errors import CTSynError
from ctsyn_core.formatting import format_list
from ctsyn_core.progress import ProgressCallback, ProgressUpdate, ignore_progress, scale_progress
from ctsyn_core.sampling.quotas import Quota
from ctsyn_core.sampling.rejection import PROGRESS_STAGE, RejectionSampler, validate_count
from ctsyn_core.sampling.request import BalanceSpec, WhereSpec, allocate_quotas, resolve_conditions
from ctsyn_core.table.card import TableCard
from ctsyn_core.table.dtypes import cell_to_text
from ctsyn_core.table.features import FeatureConditions, FloatArray
from ctsyn_core.table.intervals import Mask, check_conditions
from ctsyn_core.table.people import IndexArray

type RowPenaltyFunction = Callable[[FloatArray, FloatArray | None], FloatArray]
"""Maps modeled rows, and the previous row of each if any, to 0 if valid, to 1 if undesirable, or else to infinity."""

MAX_BATCH_SUBJECTS = 1_000
MAX_BATCH_CELLS = 2_000_000
MIN_ATTEMPT_COUNT = 3_000
MIN_ACCEPTANCE_RATE = 1 / 200
"""A request fails if, beyond the first `MIN_ATTEMPT_COUNT` subjects, a smaller fraction has a matching row."""
MIN_FILTER_RATE = 0.1
"""If a smaller fraction of subjects has a matching row, the generator is asked to satisfy the conditions."""


@dataclass(frozen=True)
class Histories:
    """Rows in which each subject's are consecutive and in time order."""

    values: FloatArray
    subjects: IndexArray

    @classmethod
    def concatenate(cls, parts: list[Self]) -> Self:
        offsets = np.cumsum([0, *(part.subjects.max(initial=-1) + 1 for part in parts)])
        subjects = np.concatenate([part.subjects + offset for part, offset in zip(parts, offsets, strict=False)])
        return cls(np.vstack([part.values for part in parts]), subjects)

    @property
    def subject_ranks(self) -> IndexArray:
        """For each row, the number of subjects before its own."""
        return pd.factorize(self.subjects)[0]

    def select_rows(self, rows: Mask | IndexArray | slice) -> Self:
        return type(self)(self.values[rows], self.subjects[rows])


class HistoryGenerator(Protocol):
    """The counterpart of `TableGenerator` for several rows a subject. All values are modeled values."""

    @property
    def mean_row_count(self) -> float: ...

    @property
    def allows_time_ties(self) -> bool: ...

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
        """Sample up to `subject_count` subjects. A history ends where no valid row is found, or at `max_row_count`.

        `allowed` is best-effort. It applies to the constant features and, if `restricts_rows`, to the others too.
        """


@dataclass(frozen=True)
class HistorySampler:
    """Shares the copy detector and the allocated identifiers with `row_sampler`."""

    generator: HistoryGenerator
    row_sampler: RejectionSampler
    rng: np.random.Generator
    relabel: Callable[[Histories], Histories] | None = None

    def sample_rows(
        self,
        count: int,
        *,
        counts_subjects: bool = False,
        where: WhereSpec | None = None,
        balance: BalanceSpec = None,
        progress: ProgressCallback = ignore_progress,
    ) -> pd.DataFrame:
        """Return `count` rows or, if `counts_subjects`, the rows of `count` subjects."""
        codec = self.row_sampler.codec
        validate_count(count, "count")
        allocate = partial(allocate_quotas, codec, balance, conditions=resolve_conditions(codec, where))
        quotas = allocate(int(count)) if count else []
        if counts_subjects:
            histories = self._sample_subjects(quotas, progress)
        elif _get_balance_column(balance) in codec.card.subject_level_columns and _sum_shares(balance) != count:
            parts = [self._create_empty()]
            while (missing_count := count - sum(len(part.values) for part in parts)) > 0:
                subject_count = math.ceil(1.1 * missing_count / self.generator.mean_row_count) + 2 * len(quotas)
                parts.append(self._sample_subjects(allocate(subject_count), progress))
            histories = Histories.concatenate(parts).select_rows(slice(count))
        else:
            histories = self._fill_quotas(quotas, progress, counts_subjects=False)
        return self.row_sampler.decode_rows(histories.values, self.rng, histories.subject_ranks)

    def sample_modeled_rows(self, count: int, allowed: FeatureConditions) -> FloatArray:
        """A `SampleFunction` that returns the rows of consecutive subjects."""
        pool, blocks = _SubjectPool(self, {}), [np.empty((0, len(self.row_sampler.codec.features)))]
        while sum(map(len, blocks)) < count:
            blocks.append(pool.generate(math.ceil(count / self.generator.mean_row_count), allowed).values)
            pool.record_batch(len(blocks[-1]))
        return np.vstack(blocks)[:count]

    def _create_empty(self) -> Histories:
        return Histories(np.empty((0, len(self.row_sampler.codec.columns.features))), np.empty(0, np.intp))

    def _sample_subjects(self, quotas: list[Quota], progress: ProgressCallback) -> Histories:
        """Interleave the quotas' subjects, so that every prefix of the result has their proportions."""
        parts, keys = [self._create_empty()], [np.empty(0)]
        for index, quota in enumerate(quotas):
            part_progress = scale_progress(progress, index / len(quotas), (index + 1) / len(quotas))
            parts.append(self._fill_quotas([quota], part_progress, counts_subjects=True))
            keys.append((parts[-1].subject_ranks + 0.5) / quota[1])
        return Histories.concatenate(parts).select_rows(np.argsort(np.concatenate(keys), kind="stable"))

    def _fill_quotas(self, quotas: list[Quota], progress: ProgressCallback, *, counts_subjects: bool) -> Histories:
        """Sample for each quota in turn, and keep every row that fits into any quota."""
        missing_counts, parts = np.array([count for _, count in quotas], int), [self._create_empty()]
        total = missing_counts.sum()
        for index, (conditions, _) in enumerate(quotas):
            pool = _SubjectPool(self, conditions)
            while missing_counts[index]:
                progress(ProgressUpdate(PROGRESS_STAGE, float(1 - missing_counts.sum() / total)))
                batch = pool.sample_batch(int(missing_counts[index]), counts_subjects=counts_subjects)
                is_kept = np.zeros(len(batch.values), bool)
                for other, (other_conditions, _) in enumerate(quotas):
                    rows = np.flatnonzero(check_conditions(batch.values, other_conditions) & ~is_kept)
                    ranks = batch.select_rows(rows).subject_ranks if counts_subjects else np.arange(len(rows))
                    is_kept[rows[ranks < missing_counts[other]]] = True
                    missing_counts[other] = max(missing_counts[other] - (ranks.max(initial=-1) + 1), 0)
                parts.append(batch.select_rows(is_kept))
        progress(ProgressUpdate(PROGRESS_STAGE, 1.0))
        return Histories.concatenate(parts)


class _SubjectPool:
    """Samples batches of subjects for one set of `conditions`, and adapts to the rate at which they match."""

    def __init__(self, sampler: HistorySampler, conditions: FeatureConditions) -> None:
        self.sampler, self.conditions, self.codec = sampler, conditions, sampler.row_sampler.codec
        self.constant_features = [
            index
            for index, feature in enumerate(self.codec.columns.features)
            if feature.column in self.codec.card.subject_level_columns and feature.role == "value"
        ]
        self.restricts_rows = False
        self.attempt_counts, self.subject_counts, self.row_counts = np.zeros((3, 2), int)
        """Subjects that were requested, subjects with a matching row, and matching rows, by `restricts_rows`."""
        self.rejection_counts: Counter[str] = Counter()

    def sample_batch(self, missing_count: int, *, counts_subjects: bool) -> Histories:
        """Return the full values of about enough subjects to provide `missing_count` matching rows or subjects."""
        mode, mean_row_count = int(self.restricts_rows), self.sampler.generator.mean_row_count
        prior, successes = (1, self.subject_counts) if counts_subjects else (mean_row_count, self.row_counts)
        size = 1.1 * missing_count * (self.attempt_counts[mode] + 1) / (successes[mode] + prior) + 3
        max_size = min(MAX_BATCH_SUBJECTS, MAX_BATCH_CELLS / mean_row_count / max(len(self.codec.features), 1))
        max_row_count = math.inf if counts_subjects or self.conditions else missing_count
        allowed = self.codec.propagate_conditions(self.conditions)
        batch = self.generate(math.ceil(min(size, max_size)), allowed, max_row_count)
        if self.sampler.relabel:
            batch = self.sampler.relabel(batch)
        batch = Histories(self._apply_rules(batch.values), batch.subjects)
        is_match = check_conditions(batch.values, self.conditions)
        for feature, intervals in self.conditions.items():
            reason = f'violate the condition on "{self.codec.feature_index.get_name(feature)}"'
            self.rejection_counts[reason] += int((~check_conditions(batch.values, {feature: intervals})).sum())
        self.row_counts[mode] += is_match.sum()
        self.record_batch(len(np.unique(batch.subjects[is_match])))
        return batch

    def generate(self, subject_count: int, allowed: FeatureConditions, max_row_count: float = math.inf) -> Histories:
        self.attempt_counts[int(self.restricts_rows)] += subject_count
        return self.sampler.generator.sample_histories(
            subject_count,
            allowed,
            self._compute_penalties,
            restricts_rows=self.restricts_rows,
            max_row_count=max_row_count,
            rng=self.sampler.rng,
        )

    def record_batch(self, subject_count: int) -> None:
        """Choose how to sample the next batch, or raise if too few subjects match."""
        self.subject_counts[int(self.restricts_rows)] += subject_count
        attempt_count, rates = self.attempt_counts.sum(), (self.subject_counts + 1) / (self.attempt_counts + 1)
        self.restricts_rows = bool(rates[0] < min(MIN_FILTER_RATE, rates[1]))
        if self.subject_counts.sum() < (attempt_count - MIN_ATTEMPT_COUNT) * MIN_ACCEPTANCE_RATE:
            reasons = format_list(reason for reason, _ in self.rejection_counts.most_common(2))
            raise CTSynError(
                f"Only {self.subject_counts.sum():,} of {attempt_count:,} sampled subjects have a usable row. Most "
                f"rows {reasons}. Relax the conditions, or disable the rule that rejects the rows."
            )

    def _apply_rules(self, samples: FloatArray) -> FloatArray:
        if self.restricts_rows:
            samples = self.codec.apply_equality_conditions(samples, self.conditions)
        return self.codec.apply_rules(samples)

    def _compute_penalties(self, samples: FloatArray, previous_samples: FloatArray | None) -> FloatArray:
        codec, detector = self.codec, self.sampler.row_sampler.copy_detector
        if previous_samples is None:
            rejections = codec.find_invalid_rows(values := self._apply_rules(samples))
        else:
            values, previous = np.split(self._apply_rules(np.vstack([samples, previous_samples])), 2)
            rejections = codec.find_invalid_rows(values) | self._find_invalid_successors(values, previous)
        if detector:
            rejections["have a real person's details"] = detector.find_reused_details(values)
        self.rejection_counts += Counter({reason: int(mask.sum()) for reason, mask in rejections.items()})
        # A copy is kept only if all candidates are copies, where the real rows have nearly every possible value.
        is_copy = detector.find_copies(values)[0] if detector else np.zeros(len(values))
        return np.where(np.any([np.zeros(len(values), bool), *rejections.values()], axis=0), np.inf, is_copy)

    def _find_invalid_successors(self, values: FloatArray, previous: FloatArray) -> dict[str, Mask]:
        """Rounding and rules can alter the times and the constants that the generator sampled."""
        index, changes = self.codec.feature_index, np.zeros(len(values), bool)
        for feature in self.constant_features:
            is_filled = ~index.is_blank(values, feature) & ~index.is_blank(previous, feature)
            changes |= is_filled & (values[:, feature] != previous[:, feature])
        invalid = {"change a constant column": changes}
        if (time := index.value_features.get(self.codec.card.time or "")) in index.quantities:
            gaps = values[:, time] - previous[:, time]
            invalid["are not in time order"] = gaps < 0 if self.sampler.generator.allows_time_ties else gaps <= 0
        return invalid


def validate_subject_request(card: TableCard, subject_count: object, balance: BalanceSpec) -> None:
    """Raise unless a number of subjects can be requested from a model with `card`."""
    validate_count(subject_count, "subjects")
    if not card.subject:
        raise CTSynError(
            "This model's rows are independent, so it has no subjects. Specify a number of rows, or name the "
            "subject column in the card and train again."
        )
    if (column := _get_balance_column(balance)) is not None and column not in card.subject_level_columns:
        raise CTSynError(
            f'The column "{column}" changes within a subject, so its shares count rows. Specify a number of rows '
            "instead of subjects, or balance a column that is constant within a subject."
        )


def _get_balance_column(balance: BalanceSpec) -> str | None:
    if balance is None:
        return None
    return cell_to_text(next(iter(balance), "") if isinstance(balance, Mapping) else balance)


def _sum_shares(balance: BalanceSpec) -> float:
    """Shares that add up to the requested number of rows are row counts, as in `top_up`."""
    shares = next(iter(balance.values())) if isinstance(balance, Mapping) else None
    return math.nan if shares is None else sum(dict(shares).values())
