"""Columns that hold each of a set of values once, such as ranks."""

from typing import ClassVar

import numpy as np

from ctsyn_core.serialization.keys import stored_as
from ctsyn_core.table.features import FeatureConditions, FloatArray
from ctsyn_core.table.intervals import Mask
from ctsyn_core.table.rules.base import Rule
from ctsyn_core.table.rules.discovery import RuleSearch, compute_evidence_threshold
from ctsyn_core.table.rules.expression.printer import format_names
from ctsyn_core.table.rules.feature_index import FeatureIndex

MAX_SIZE = 30


class PermutationRule(Rule):
    """All columns are sampled and then replaced by their ranks within the row."""

    type_name: ClassVar[str] = "permutation"
    is_symmetric: ClassVar[bool] = True

    start: int = stored_as("start")
    """The lowest rank."""

    def find_violations(self, values: FloatArray, index: FeatureIndex) -> Mask:
        ranks = np.sort(self._get_ranks(values, index))
        is_invalid = (np.diff(ranks, prepend=-1) == 0) | (ranks < 0) | (ranks >= len(self.writes))
        return is_invalid.any(axis=1)

    def apply(self, values: FloatArray, index: FeatureIndex) -> None:
        self._assign_free_ranks(values, values.copy(), np.ones((len(values), len(self.writes)), bool), index)

    def propagate_conditions(self, conditions: FeatureConditions, index: FeatureIndex) -> None:
        """Keep `conditions`. A row is rejected if ranking moves a column outside them."""

    def solve_unknowns(self, values: FloatArray, samples: FloatArray, index: FeatureIndex) -> None:
        is_unknown = np.isnan(values[:, self.writes])
        is_solvable = (is_unknown.sum(axis=1) == 1) | ~np.isnan(samples[:, self.writes]).any(axis=1)
        self._assign_free_ranks(values, samples, is_unknown & is_solvable[:, None], index)

    def _get_ranks(self, values: FloatArray, index: FeatureIndex) -> FloatArray:
        return np.column_stack([index.get_numbers(values, feature) for feature in self.writes]) - self.start

    def _assign_free_ranks(self, values: FloatArray, samples: FloatArray, is_free: Mask, index: FeatureIndex) -> None:
        """Give the `is_free` cells the ranks that no other cell has, in the order of `samples`."""
        scores = np.nan_to_num(self._get_ranks(samples, index)) + np.random.default_rng(0).random(is_free.shape) / 2
        fixed = np.where(is_free, np.nan, self._get_ranks(values, index))
        free_ranks = (fixed[:, :, None] == np.arange(len(self.writes))).any(axis=1).argsort(kind="stable")
        ranks = np.take_along_axis(free_ranks, np.where(is_free, scores, np.inf).argsort().argsort(), 1) + self.start
        for feature, column, rows in zip(self.writes, ranks.T, is_free.T, strict=True):
            values[rows, feature] = index.encode_numbers(column[rows], feature)


def build_permutation(index: FeatureIndex, features: list[int], start: int) -> PermutationRule:
    text = f"{format_names(index, features)} are a permutation of {start} to {start + len(features) - 1}"
    return PermutationRule(text=text, columns=index.get_names(features), writes=tuple(features), start=start)


def discover_permutations(search: RuleSearch) -> None:
    """Find runs of adjacent integer columns that hold 1 to n, or 0 to n - 1, in every row."""
    index = search.index
    features = [i for i in index.numeric_features if search.unique_counts[i] <= MAX_SIZE and i != index.target]
    if len(features) < 3:
        return
    head = np.column_stack([index.get_numbers(search.sample[:50], feature) for feature in features])
    for first in range(len(features) - 2):
        for start in (1, 0):
            # Screen by the sum of the ranks.
            sums = (head[:, first : first + MAX_SIZE] - start).cumsum(axis=1)
            sizes = np.arange(1, sums.shape[1] + 1)
            is_match = (sums == sizes * (sizes - 1) / 2).sum(axis=0) >= 0.8 * np.isfinite(sums).sum(axis=0).clip(8)
            for members in (features[first : first + size] for size in sizes[is_match & (sizes > 2)]):
                if all(map(search.can_write, members)):
                    rule = build_permutation(index, members, start)
                    search.add_if_significant(rule, compute_evidence_threshold(len(features) ** 2))
