"""The state of rule discovery. "Evidence" is the negative log probability of a pattern under independence."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ctsyn_core.table.features import FloatArray
from ctsyn_core.table.hashing import has_hamming_neighbor, hash_cells
from ctsyn_core.table.people import People, factorize_rows
from ctsyn_core.table.rules.base import Rule
from ctsyn_core.table.rules.feature_index import FeatureIndex

SCREENING_CELL_COUNT = 150_000
FAMILYWISE_ERROR_RATE = 1e-3
MAX_EXCEPTION_RATE = 0.02
MIN_ROWS_PER_EXCEPTION = 15
MIN_ACCEPTANCE_RATE = 1 / 40
_SHUFFLED_ROW_COUNT = 10_000


def compute_evidence_threshold(candidate_count: float) -> float:
    """Return the minimum evidence for one of a rule type's `candidate_count` candidates (Bonferroni correction)."""
    return math.log(max(candidate_count, 10) / FAMILYWISE_ERROR_RATE)


class RuleSearch:
    """The training values and the rules found so far.

    Dependencies between features stay acyclic, and several rules write one feature only if they write one value.
    """

    def __init__(self, index: FeatureIndex, values: FloatArray, people: People) -> None:
        self.index, self.values, self.people = index, np.asfortranarray(values), people
        self.rules: list[Rule] = []
        self.writers: dict[int, list[Rule]] = {}
        self.acceptance_rate = 1.0
        """The fraction of samples with independent columns that the discovered constraints accept."""

    def select_rows(self, rows: np.ndarray) -> RuleSearch:
        """Return a search without rules on `rows`, a mask or row indices."""
        return RuleSearch(self.index, self.values[rows], self.people.select_rows(rows))

    def select_independent_rows(self, features: Sequence[int]) -> RuleSearch:
        """Omit the rows that repeat a person's values of `features`, which add no evidence."""
        if not self.people.has_repeats:
            return self
        groups = factorize_rows([self.people.indices, *self.values[:, features].T])
        return self.select_rows(np.unique(groups, return_index=True)[1])

    def shuffle_rows(self, max_count: int) -> RuleSearch:
        return self.select_rows(np.random.default_rng(0).permutation(len(self.values))[:max_count])

    @cached_property
    def sample(self) -> FloatArray:
        """A random subset of `values`, on which candidates are screened before they are verified on all rows."""
        return self.shuffle_rows(max(SCREENING_CELL_COUNT // max(self.values.shape[1], 1), 500)).values

    @cached_property
    def unique_counts(self) -> list[int]:
        return [len(pd.unique(column[~np.isnan(column)])) for column in self.values.T]

    @cached_property
    def _log_factorials(self) -> FloatArray:
        return np.concatenate([[0.0], np.cumsum(np.log(np.arange(1, len(self.values) + 1)))])

    def compute_log_binomial(self, n: ArrayLike, k: ArrayLike) -> FloatArray:
        table, n, k = self._log_factorials, np.asarray(n, int), np.asarray(k, int)
        return table[n] - table[k] - table[np.maximum(n - k, 0)]

    def find_ancestors(self, *features: int) -> set[int]:
        """Return `features` and all features that they are derived from."""
        ancestors, stack = set(features), list(features)
        while stack:
            for rule in self.writers.get(stack.pop(), []):
                stack += set(rule.reads) - ancestors
                ancestors |= set(rule.reads)
        return ancestors

    def are_related(self, first: int, second: int) -> bool:
        """Whether a rule mentions both features, or they are derived from a common one."""
        names = set(self.index.get_names([first, second]))
        is_mentioned = any(names <= set(rule.columns) for rule in self.rules)
        return is_mentioned or bool(self.find_ancestors(first) & self.find_ancestors(second))

    def count_allowed_exceptions(self, result: int | None = None) -> int:
        """Return the number of rows that may violate a rule. It is lower for a nearly constant `result`."""
        row_count = len(self.values)
        count = int(min(MAX_EXCEPTION_RATE * row_count + 0.5, math.sqrt(row_count) / 2))
        if result is None:
            return count
        if result == self.index.target and result in self.index.categories:
            return 0  # The overlap of the classes is information, not error.
        frequencies = np.unique(self.values[~np.isnan(self.values[:, result]), result], return_counts=True)[1]
        return min(count, int(frequencies.sum() - frequencies.max(initial=0)) // MIN_ROWS_PER_EXCEPTION)

    def is_generated_before(self, feature: int, *reads: int) -> bool:
        """Whether `feature` is a subject's time, or a constant while some of `reads` change within a subject."""
        card, name = self.index.columns.card, self.index.get_name(feature)
        if not (constants := set(card.subject_level_columns)) or self.index.features[feature].role == "status":
            return False
        return name == card.time or (name in constants and not constants.issuperset(self.index.get_names(reads)))

    def can_write(self, feature: int, *reads: int) -> bool:
        if self.is_generated_before(feature, *reads):
            return False
        return feature not in self.writers and feature not in self.find_ancestors(*self.index.include_status(reads))

    def add_rule(self, rule: Rule) -> None:
        self.rules.append(rule)
        for feature in rule.writes:
            self.writers.setdefault(feature, []).append(rule)

    def replace_rule(self, old: Rule, new: Rule) -> None:
        rules, self.rules, self.writers = self.rules, [], {}
        for rule in rules:
            self.add_rule(new if rule is old else rule)

    def add_if_valid(self, rule: Rule, max_exceptions: int = 0) -> bool:
        """Add `rule` unless over `max_exceptions` training rows violate it, and return whether it was added."""
        if is_valid := bool(rule.find_violations(self.values, self.index).sum() <= max_exceptions):
            self.add_rule(rule)
        return is_valid

    def compute_evidence(
        self, rule: Rule, parameter_count: int = 0, shuffled: Sequence[int] = ()
    ) -> tuple[float, float]:
        """Run a permutation test. Return the evidence for `rule`, and the rate at which permuted rows satisfy it.

        Each of the `shuffled` features is taken from a random row: by default the result, or else all but the first.
        Each of `parameter_count` fitted constants forfeits the evidence of one row.
        """
        index, rng, features = self.index, np.random.default_rng(0), [*rule.reads, *rule.writes]
        shuffled = shuffled or (rule.writes[:1] if rule.reads and rule.writes else features[1:])
        sample = self.select_independent_rows(features).sample
        rows = np.flatnonzero(~index.has_blank(sample, shuffled))
        if not len(rows):
            return 0.0, 1.0
        repeat_count = int(np.clip(_SHUFFLED_ROW_COUNT // len(rows), 8, 100))
        permuted = np.empty((repeat_count * len(rows), sample.shape[1]), order="F")
        for feature in index.include_status(features):
            permuted[:, feature] = np.tile(sample[rows, feature], repeat_count)
        for group in (list(index.include_status([feature])) for feature in shuffled):
            permuted[:, group] = sample[:, group][rng.choice(rows, len(permuted))]
        is_accepted = ~rule.find_violations(permuted, index).reshape(repeat_count, -1)
        is_obeyed = ~rule.find_violations(sample, index)[rows]
        evidence = np.sort(np.log((repeat_count + 1) / (is_accepted.sum(axis=0) + 1))[is_obeyed])[::-1]
        penalty = self.compute_log_binomial(len(rows), is_obeyed.sum())
        is_abrupt = 10 * (~is_obeyed).mean() < (~is_accepted).mean() or bool(rule.writes)
        return float(evidence[parameter_count:].sum() - penalty) * is_abrupt, float(is_accepted.mean())

    def add_if_significant(
        self, rule: Rule, min_evidence: float, max_exceptions: int | None = None, parameter_count: int = 0
    ) -> bool:
        """Add `rule` if it is valid, has `min_evidence` and keeps rejection affordable. Return whether it was added."""
        if max_exceptions is None:
            max_exceptions = self.count_allowed_exceptions(rule.writes[0] if rule.reads and rule.writes else None)
        if rule.find_violations(self.values, self.index).sum() > max_exceptions:
            return False
        evidence, chance_rate = self.compute_evidence(rule, parameter_count)
        acceptance_rate = self.acceptance_rate * (1 if rule.writes else chance_rate)
        if is_added := bool(evidence >= min_evidence and acceptance_rate >= MIN_ACCEPTANCE_RATE):
            self.add_rule(rule)
            self.acceptance_rate = acceptance_rate
        return is_added


def find_distinct_records(values: FloatArray, index: FeatureIndex) -> np.ndarray:
    """Return the row indices without duplicates, which add no evidence, unless they are plausibly separate records."""
    all_rows = np.arange(len(values))
    if not values.size:
        return all_rows
    cell_hashes = hash_cells(values)
    unique_rows = np.sort(np.unique(cell_hashes.sum(axis=1), return_index=True)[1])
    if len(unique_rows) > 0.95 * len(values):
        return all_rows
    # Duplicates are expected if one category, such as a product, determines the row, or if the table is dense.
    has_key = any(len(index.features[feature].levels) >= len(unique_rows) for feature in index.categories)
    return all_rows if has_key or has_hamming_neighbor(cell_hashes[unique_rows]).mean() >= 0.5 else unique_rows
