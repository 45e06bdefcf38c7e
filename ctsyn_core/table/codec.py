"""Conversion between rows and the features that a generator models, under the table's rules."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import SerializeAsAny, field_validator

from ctsyn_core.errors import CTSynError
from ctsyn_core.serialization.keys import StoredModel, stored_as
from ctsyn_core.table import intervals
from ctsyn_core.table.card import TableCard
from ctsyn_core.table.card_checks import list_card_warnings
from ctsyn_core.table.columns import ColumnCodec
from ctsyn_core.table.features import Feature, FeatureConditions, FloatArray
from ctsyn_core.table.files import check_table_size
from ctsyn_core.table.intervals import UNBOUNDED, Interval, Mask, find_roundest_number, make_point_intervals
from ctsyn_core.table.people import People
from ctsyn_core.table.rules.base import Rule, sort_topologically
from ctsyn_core.table.rules.feature_index import FeatureIndex
from ctsyn_core.table.rules.registry import discover_rules, load_rule


class Violation(NamedTuple):
    reason: str
    features: tuple[int, ...]
    rows: Mask
    is_user_defined: bool = False


class TableCodec(StoredModel):
    """Encodes rows as modeled values, and completes a generator's samples so that they satisfy the rules.

    Modeled arrays (`samples`) have a column for each of `features`; full ones (`values`), of `columns.features`.
    """

    columns: ColumnCodec = stored_as("columns")
    rules: list[SerializeAsAny[Rule]] = stored_as("rules")
    rules_off: list[SerializeAsAny[Rule]] = stored_as("rules_off")
    notes: list[str] = stored_as("notes")
    """Warnings about settings of the card that real rows violate, or that have no effect."""
    value_ranges: dict[int, Interval] = stored_as("reach")
    """For each quantity, round numbers that bound its synthetic values."""

    @field_validator("rules", "rules_off", mode="before")
    @classmethod
    def _load_rules(cls, rules: list[Any]) -> list[Rule]:
        return [rule if isinstance(rule, Rule) else load_rule(**rule) for rule in rules]

    def model_post_init(self, context: Any) -> None:
        for rules in (self.rules, self.rules_off):
            rules[:] = [rule.add_qualifiers(self.feature_index) for rule in rules]

    @classmethod
    def fit(cls, rows: pd.DataFrame, card: TableCard | None = None) -> Self:
        check_table_size(rows)
        columns = ColumnCodec.fit(rows, card)
        index, values = FeatureIndex(columns), _encode_denoised(columns, rows)
        people = columns.card.find_people(rows)
        rules, rules_off = discover_rules(index, values, people)
        derived = {feature for rule in rules for feature in rule.unbounded_features}
        ranges = {
            i: _fit_range(values[:, i], index.features[i], people, is_enforced=i in derived) for i in index.quantities
        }
        notes = [
            f'{"Your" if rule.is_user_defined else "The"} rule "{rule.text}" is broken by {count:,} of the '
            f"{len(rows):,} real rows. They are kept as they are, and every new row obeys the rule."
            for rule in rules
            if not columns.card.describes_estimate and (count := int(rule.find_violations(values, index).sum()))
        ]
        notes += [
            f'The card switches off the rule "{entry}", but no such rule was found in these rows.'
            for entry in columns.card.rules_off
            if not any(rule.matches(entry) for rule in rules_off) and not entry.startswith("scale(")  # Not a rule.
        ]
        codec = cls(columns=columns, rules=rules, rules_off=rules_off, notes=notes, value_ranges=ranges)
        codec.propagate_conditions({})  # Raise for unsatisfiable bounds before training starts.
        codec.notes.extend(list_card_warnings(card or TableCard(), columns, codec.features, values))
        return codec

    @property
    def card(self) -> TableCard:
        return self.columns.card

    @cached_property
    def feature_index(self) -> FeatureIndex:
        return FeatureIndex(self.columns)

    @cached_property
    def ordered_rules(self) -> list[Rule]:
        return sort_topologically(self.rules)

    @cached_property
    def modeled_indices(self) -> list[int]:
        """The index in `columns.features` of each modeled feature."""
        dropped = {feature for rule in self.rules for feature in rule.drops} - {self._class_feature}
        return [feature for feature in range(len(self.columns.features)) if feature not in dropped]

    @cached_property
    def features(self) -> list[Feature]:
        return [self._reparameterized.get(i, self.columns.features[i]) for i in self.modeled_indices]

    @property
    def target_index(self) -> int | None:
        """The target's index in `features`, or None if there is no target or a rule derives it."""
        target = self.feature_index.target
        return self.modeled_indices.index(target) if target is not None and target in self.modeled_indices else None

    def encode(self, rows: pd.DataFrame) -> FloatArray:
        """Return the modeled values of `rows`, with NaN where a value is unknown or not applicable."""
        return self.to_modeled(self.columns.encode(rows))

    def to_modeled(self, values: FloatArray) -> FloatArray:
        modeled = values.copy()
        for rule in self.rules:
            rule.encode(values, modeled, self.feature_index)
        if self._class_feature is not None:
            modeled[:, self._class_feature] = values[:, self._class_feature]
        return modeled[:, self.modeled_indices]

    def expand_modeled(self, samples: FloatArray) -> FloatArray:
        """Return a full array with the rounded `samples`, and NaN for the dropped features."""
        values = np.full((len(samples), len(self.columns.features)), np.nan, order="F")
        values[:, self.modeled_indices] = samples
        for feature in {*self.feature_index.quantities} & {*self.modeled_indices} - {*self._reparameterized}:
            values[:, feature] = self.feature_index.snap_values(values[:, feature], feature)
        return values

    def apply_rules(self, samples: FloatArray) -> FloatArray:
        """Return the full values of `samples`. The caller must still reject `find_invalid_rows`."""
        values, index = self.expand_modeled(samples), self.feature_index
        for rule in self.ordered_rules:
            rule.apply(values, index)
            if self._class_feature in rule.writes:
                # The row was sampled conditionally on this class, so a conflict must lead to rejection.
                values[:, self._class_feature] = samples[:, self.target_index]
        for rule in self.rules:
            rule.repair_rows(values, index)
        for feature in index.status_features:
            values[:, feature] = index.get_visible_values(values, feature)
        return values

    def apply_equality_conditions(self, samples: FloatArray, conditions: FeatureConditions) -> FloatArray:
        """For each equality in `conditions` on a derived feature, adjust a copy of `samples` so that it holds."""
        hulls = {feature: intervals.get_hull(allowed) for feature, allowed in conditions.items() if allowed}
        equalities = {feature: low for feature, (low, high) in hulls.items() if low == high}
        anchors = {feature: anchor for rule in self.rules for feature, anchor in rule.offset_anchors.items()}
        written, samples = {feature for rule in self.rules for feature in rule.writes}, samples.copy()
        for feature in sorted(anchors.keys() & equalities.keys()):
            anchor = anchors[feature]
            while anchor in anchors and anchor not in conditions:
                anchor = anchors[anchor]
            if anchor not in conditions and anchor not in written:
                shift = np.nan_to_num(equalities[feature] - self.apply_rules(samples)[:, feature])
                samples[:, self.modeled_indices.index(anchor)] += shift
        for rule in self.ordered_rules:
            if rule.encodes_equalities and equalities.get(feature := rule.writes[0]):
                values = self.apply_rules(samples)
                values[:, feature] = equalities[feature]
                rule.encode(values, values, self.feature_index)
                samples[:, self.modeled_indices.index(feature)] = values[:, feature]
        return samples

    def find_violations(self, rows: pd.DataFrame) -> dict[str, Mask]:
        """Map the text of each enabled rule to the `rows` that violate it."""
        values = _encode_denoised(self.columns, rows)
        return {rule.text: rule.find_violations(values, self.feature_index) for rule in self.rules}

    def find_invalid_rows(self, values: FloatArray) -> dict[str, Mask]:
        """Map each reason for rejection to the rows of `values` that it applies to."""
        violations = {violation.reason: violation.rows for violation in self.list_violations(values)}
        return self.columns.find_invalid_records(values) | violations

    def list_violations(self, values: FloatArray) -> Iterator[Violation]:
        index = self.feature_index
        for rule in self.rules:
            # A rule may have no value to write, as for a month that is absent from the training rows.
            rows = rule.find_violations(values, index) | index.is_unknown(values, rule.writes).any(axis=1)
            yield Violation(f'break the rule "{rule.text}"', rule.reads + rule.writes, rows, rule.is_user_defined)
        for i, bounds in self._bounds.items():
            rows = ~intervals.check_conditions(values, {i: [bounds]})
            yield Violation(f'have a "{index.get_name(i)}" out of range', (i,), rows)

    def find_modeled_sources(self, features: tuple[int, ...]) -> list[int]:
        """Return the indices in `self.features` of everything that the full `features` are computed from."""
        sources = set(features)
        for rule in reversed(self.ordered_rules):
            sources |= {*rule.reads, *rule.writes} if sources.intersection(rule.writes) else set()
        return [position for position, feature in enumerate(self.modeled_indices) if feature in sources]

    def propagate_conditions(self, conditions: FeatureConditions) -> FeatureConditions:
        """Translate `conditions` on full features into conditions on modeled features."""
        conditions, target = dict(conditions), self._class_feature
        for rule in reversed(self.ordered_rules):
            previous = dict(conditions)
            rule.propagate_conditions(conditions, self.feature_index)
            if target is not None and target in rule.writes and target in previous:
                intervals.add_condition(conditions, target, previous[target])
            for feature, allowed in conditions.items():
                if allowed != previous.get(feature):
                    self._check_satisfiable(feature, allowed, rule)
        modeled = self.modeled_indices
        return {modeled.index(i): self._align_condition(i, conditions[i]) for i in conditions if i in modeled}

    def _check_satisfiable(self, feature: int, allowed: list[Interval], rule: Rule) -> None:
        if feature in self.value_ranges and feature not in self._reparameterized:
            allowed = intervals.intersect_intervals(allowed, [self.value_ranges[feature]])
        if not allowed:
            raise CTSynError(
                f'No row can be made: the rule "{rule.text}" leaves no value for '
                f'"{self.feature_index.get_name(feature)}". Change the conditions, or switch the rule off.'
            )

    def _align_condition(self, feature: int, allowed: list[Interval]) -> list[Interval]:
        """Restrict `allowed` to level indices, or widen it to all quantities that round into it."""
        modeled = self._reparameterized.get(feature, self.columns.features[feature])
        if modeled.levels:
            levels = np.arange(len(modeled.levels), dtype=float)
            return make_point_intervals(levels[intervals.is_in_intervals(levels, allowed)].tolist())
        margin = 0.49 * modeled.step
        return [(low, high) if low == high else (low - margin, high + margin) for low, high in allowed]

    @cached_property
    def _bounds(self) -> dict[int, Interval]:
        """The observed range of each derived quantity, and the card's bounds."""
        bounds = {i: self.value_ranges[i] for rule in self.rules for i in rule.unbounded_features}
        for i, feature in enumerate(self.columns.features):
            if feature.low is not None or feature.high is not None:
                bounds.setdefault(i, _clip_to_card(feature, *UNBOUNDED))
        return bounds

    @cached_property
    def _reparameterized(self) -> dict[int, Feature]:
        index = self.feature_index
        return {i: feature for rule in self.rules for i, feature in rule.get_reparameterized_features(index).items()}

    @property
    def _class_feature(self) -> int | None:
        """A categorical target. It is always modeled, since the generator samples it first."""
        target = self.feature_index.target
        return target if target is not None and self.columns.features[target].levels else None


def _encode_denoised(columns: ColumnCodec, rows: pd.DataFrame) -> FloatArray:
    """Return the full values of `rows` without floating-point noise, so that 0.1 + 0.2 equals 0.3."""
    quantized = columns.quantize(values := columns.encode(rows))
    return np.where(np.abs(quantized - values) <= 1e-14 * np.abs(values), quantized, values)


def _fit_range(values: FloatArray, feature: Feature, people: People, *, is_enforced: bool) -> Interval:
    by_person, rank = pd.Series(values).groupby(people.indices), max(people.min_people, 2)
    minima, maxima = sorted(by_person.min().dropna()), sorted(by_person.max().dropna())
    if len(maxima) <= rank:
        return _clip_to_card(feature, *UNBOUNDED)
    low = -_fit_upper_bound(-maxima[-1], -minima[rank - 1], -minima[0], feature.step, is_enforced) + 0.0
    return _clip_to_card(
        feature, low, _fit_upper_bound(minima[0], maxima[-rank], maxima[-1], feature.step, is_enforced)
    )


def _fit_upper_bound(minimum: float, shared: float, maximum: float, step: float, is_enforced: bool) -> float:
    """Return a round number just below `maximum` if `is_enforced`, otherwise just above it.

    `shared` is the highest value that `min_people` people reach.
    """
    if maximum - shared > shared - minimum:  # Even a number near an isolated outlier would disclose it.
        if is_enforced:
            return find_roundest_number(shared, shared + (shared - minimum) / 4)
        return 0.0 if maximum <= 0 else math.inf
    if is_enforced:
        return find_roundest_number(maximum - (maximum - shared) / 4, maximum)
    return intervals.round_to_grid(find_roundest_number(maximum, maximum + (maximum - minimum) / 20), step, -1)


def _clip_to_card(feature: Feature, low: float, high: float) -> Interval:
    low = low if feature.low is None else max(low, feature.low)
    return low, high if feature.high is None else min(high, feature.high)
