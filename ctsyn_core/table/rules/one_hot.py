"""Mutually exclusive flags, which the generator models as one category."""

import math
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from ctsyn_core.errors import CTSynError
from ctsyn_core.formatting import format_list
from ctsyn_core.serialization.keys import stored_as
from ctsyn_core.table.features import Feature, FeatureConditions, FloatArray
from ctsyn_core.table.header_keywords import humanize_name
from ctsyn_core.table.intervals import Mask, intersect_intervals, make_point_intervals
from ctsyn_core.table.rules.base import Rule
from ctsyn_core.table.rules.discovery import RuleSearch, compute_evidence_threshold
from ctsyn_core.table.rules.feature_index import FeatureIndex


class OneHotRule(Rule):
    """The category replaces the one flag that is not dropped. Unless `is_exhaustive`, its last level is "none"."""

    type_name: ClassVar[str] = "one_hot"
    is_symmetric: ClassVar[bool] = True

    true_values: tuple[float, ...] = stored_as("set_to")
    """The value of each flag when it is set: 0 or 1."""
    is_exhaustive: bool = stored_as("exact")

    @property
    def _category(self) -> int:
        return next(flag for flag in self.writes if flag not in self.drops)

    def get_reparameterized_features(self, index: FeatureIndex) -> dict[int, Feature]:
        levels = self.columns if self.is_exhaustive else (*self.columns, "none of these")
        labels = tuple(map(humanize_name, levels))
        text = f"which of {format_list(labels[: len(self.columns)], max_count=4)}"
        return {self._category: Feature(column=index.get_name(self._category), text=text, levels=levels, labels=labels)}

    def find_violations(self, values: FloatArray, index: FeatureIndex) -> Mask:
        set_counts = ((flags := values[:, self.writes]) == self.true_values).sum(axis=1)
        return (set_counts > 1) | (self.is_exhaustive & (set_counts == 0) & ~np.isnan(flags).any(axis=1))

    def encode(self, values: FloatArray, modeled: FloatArray, index: FeatureIndex) -> None:
        is_set = (flags := values[:, self.writes]) == self.true_values
        default = np.where(np.isnan(flags).any(axis=1) | self.is_exhaustive, np.nan, len(self.writes))
        modeled[:, self._category] = np.where(is_set.any(axis=1), is_set.argmax(axis=1), default)

    def apply(self, values: FloatArray, index: FeatureIndex) -> None:
        levels, true_values = values[:, [self._category]], np.array(self.true_values)
        flags = np.where(levels == np.arange(len(true_values)), true_values, 1 - true_values)
        values[:, self.writes] = np.where(np.isnan(levels), np.nan, flags)

    def propagate_conditions(self, conditions: FeatureConditions, index: FeatureIndex) -> None:
        if not conditions.keys() & self.writes:
            return
        levels = set(range(len(self.writes) + (not self.is_exhaustive)))
        for level, (flag, true_value) in enumerate(zip(self.writes, self.true_values, strict=True)):
            allowed = conditions.pop(flag, make_point_intervals([0, 1]))
            levels -= set() if intersect_intervals(allowed, make_point_intervals([true_value])) else {level}
            levels &= levels if intersect_intervals(allowed, make_point_intervals([1 - true_value])) else {level}
        conditions[self._category] = make_point_intervals(sorted(levels))


def discover_one_hot_groups(search: RuleSearch) -> None:
    flags, log_binomial = dict(_list_flags(search)), search.compute_log_binomial
    features, row_count = list(flags), len(search.values)
    is_set = search.values[:, features] == list(flags.values())
    cooccurs = is_set.T.astype(np.float32) @ is_set.astype(np.float32) > 0
    counts, unassigned = is_set.sum(axis=0), list(range(len(features)))
    # Find exhaustive groups first, so that an unrelated rare flag cannot claim some of their members.
    for must_be_exhaustive in (True, False):
        for start in list(unassigned):
            if start not in unassigned:
                continue
            group = _select_exclusive_flags(cooccurs, unassigned[unassigned.index(start) :])
            if not (is_exhaustive := bool(counts[group].sum() == row_count)):
                group = [i for i in group if _is_group_member(search, i, group, features, counts)]
            if (must_be_exhaustive and not is_exhaustive) or len(group) < 2:
                continue
            # The exact probability, since the permutation test has too little power for rare flags.
            unset_counts = row_count - np.cumsum(counts[group]) + counts[group]
            evidence = (log_binomial(row_count, counts[group]) - log_binomial(unset_counts, counts[group])).sum()
            penalty = 0 if group[-1] - group[0] < len(group) else (len(group) - 2) * math.log(len(features))
            if evidence - penalty >= compute_evidence_threshold(len(features) ** 2):
                search.add_rule(build_one_hot(search, [features[i] for i in group], is_exhaustive=is_exhaustive))
                unassigned = [i for i in unassigned if i not in group]


def _list_flags(search: RuleSearch) -> Iterator[tuple[int, float]]:
    """Yield each Boolean feature with its true value."""
    for feature in (i for i in search.index.value_features.values() if i not in search.writers):
        if search.index.is_flag(feature):
            yield feature, search.index.true_levels.get(feature, 1.0 - (search.index.get_blank_level(feature) or 0))
        elif not search.index.features[feature].levels and set(np.unique(search.values[:, feature])) == {0, 1}:
            yield feature, 1.0


def _select_exclusive_flags(cooccurs: Mask, flags: list[int]) -> list[int]:
    """Greedily select the `flags` that are never set together with an earlier selected flag."""
    group, has_conflict = [], np.zeros(len(cooccurs), bool)
    for flag in flags:
        if not has_conflict[flag]:
            group.append(flag)
            has_conflict |= cooccurs[flag]
    return group


def _is_group_member(search: RuleSearch, flag: int, group: list[int], features: list[int], counts: FloatArray) -> bool:
    """A rare `flag` can be exclusive by chance, so it must also share a name token with an adjacent member."""
    row_count, others, tokens = len(search.values), [i for i in group if i != flag], search.index.name_tokens
    total, exclusive = search.compute_log_binomial([row_count, row_count - counts[others].sum()], counts[flag])
    neighbors = [features[i] for i in others if abs(i - flag) == 1]
    return total - exclusive > 7 or any(tokens[features[flag]] & tokens[neighbor] for neighbor in neighbors)


def build_one_hot(search: RuleSearch, features: list[int], *, is_exhaustive: bool) -> OneHotRule:
    index, flags = search.index, {i: value for i, value in _list_flags(search) if i in features}
    if len(flags) < max(len(features), 2):
        raise CTSynError("It needs two or more columns that hold only yes and no, or 1 and 0.")
    category, names = next(flag for flag in flags if flag != index.target), index.get_names(flags)
    return OneHotRule(
        text=f"{'Exactly' if is_exhaustive else 'At most'} one of {format_list(names, max_count=len(names))} is set",
        columns=names,
        writes=tuple(flags),
        drops=tuple(flag for flag in flags if flag != category),
        true_values=tuple(flags.values()),
        is_exhaustive=is_exhaustive,
    )
