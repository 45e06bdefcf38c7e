"""A fixed value, such as a blank, a zero or "not applicable", where another column satisfies a condition."""

import math
from typing import ClassVar, Self

import numpy as np

from ctsyn_core.serialization.keys import StoredModel, stored_as
from ctsyn_core.table.features import FeatureConditions, FloatArray
from ctsyn_core.table.intervals import (
    Interval,
    Mask,
    add_condition,
    complement_intervals,
    intersect_intervals,
    is_in_intervals,
)
from ctsyn_core.table.rules.base import Rule
from ctsyn_core.table.rules.expression.printer import format_levels
from ctsyn_core.table.rules.feature_index import FeatureIndex


class RuleCondition(StoredModel):
    feature: int = stored_as("feature")
    intervals: list[Interval] = stored_as("spans")

    def evaluate(self, values: FloatArray, index: FeatureIndex) -> Mask:
        return is_in_intervals(index.get_visible_values(values, self.feature), self.intervals)

    @property
    def quantity_test(self) -> str:
        """For a quantity, whether the condition compares it with "zero" or selects its "low" or "high" values."""
        low, high = self.intervals[0]
        return "zero" if len(self.intervals) > 1 or low == high else "high" if math.isfinite(low) else "low"

    def format_text(self, index: FeatureIndex) -> str:
        name, feature = index.get_name(self.feature), index.features[self.feature]
        if feature.levels:
            return format_levels(index, self.feature, self.intervals)
        low, high = self.intervals[0]
        if self.quantity_test == "zero":
            return f"{name} is {'not ' * (low != high)}0"
        below, above = ("below", "at least") if feature.scale == "number" else ("before", "from")
        if self.quantity_test == "high":
            return f"{name} is {above} {index.format_value(self.feature, low)}"
        threshold = complement_intervals(self.intervals, feature.step)[0][0]
        return f"{name} is {below} {index.format_value(self.feature, threshold)}"


class ConditionalValueRule(Rule):
    """`feature` equals `value` where `when` holds, and differs from it where `unless` holds.

    The generator learns `feature` only from the rows in which `when` does not hold, unless the rule is a
    saturation.
    """

    type_name: ClassVar[str] = "when"

    feature: int = stored_as("feature")
    value: float = stored_as("value")
    when: RuleCondition = stored_as("when")
    unless: RuleCondition | None = stored_as("unless")
    other_value: float | None = stored_as("otherwise")
    """The other value of `feature`, if it has exactly two."""

    def add_qualifiers(self, index: FeatureIndex) -> Self:
        # Two columns can have a rule for each of: the value or status of either, and each test on a quantity.
        tests = {self.feature: "mode" if self.value else "zero", self.when.feature: self.when.quantity_test}
        qualifiers = {index.get_name(i): test for i, test in tests.items() if i in index.quantities}
        return self.model_copy(update={"qualifiers": qualifiers})

    def find_violations(self, values: FloatArray, index: FeatureIndex) -> Mask:
        column = values[:, self.feature]
        lacks_value = self.when.evaluate(values, index) & (np.abs(column - self.value) > 0)
        return lacks_value | (self._is_excluded(values, index) & (column == self.value))

    def find_structural_blanks(self, values: FloatArray, index: FeatureIndex) -> dict[int, Mask]:
        value_feature = index.value_features.get(index.get_name(self.feature))
        if self.value != index.get_blank_level(self.feature) or value_feature is None:
            return {}
        # In an equivalence, a blank implies that an unknown condition holds, unless that only tests for a blank.
        tests_blank = [index.get_blank_level(self.when.feature)] == [low for low, _ in self.when.intervals]
        is_implied = index.is_unknown(values, [self.when.feature])[:, 0] & bool(self.unless and not tests_blank)
        return {value_feature: self.when.evaluate(values, index) | is_implied}

    def encode(self, values: FloatArray, modeled: FloatArray, index: FeatureIndex) -> None:
        if self.writes and not self._is_saturation(index):
            modeled[self.when.evaluate(values, index), self.feature] = np.nan

    def _is_saturation(self, index: FeatureIndex) -> bool:
        """Whether a one-way threshold on one quantity sets another to a nonzero `value`, such as a cap.

        The threshold then cuts a continuous relation, which the generator learns worse with one side masked.
        """
        is_numeric = not any(index.features[i].levels for i in (self.feature, self.when.feature))
        return is_numeric and self.value != 0 and self.unless is None and self.when.quantity_test != "zero"

    def apply(self, values: FloatArray, index: FeatureIndex) -> None:
        if self.other_value is not None:
            values[self._is_excluded(values, index) | bool(self.drops), self.feature] = self.other_value
        if self.writes:
            values[self.when.evaluate(values, index), self.feature] = self.value

    def _is_excluded(self, values: FloatArray, index: FeatureIndex) -> Mask:
        return self.unless.evaluate(values, index) if self.unless else np.zeros(len(values), bool)

    def propagate_conditions(self, conditions: FeatureConditions, index: FeatureIndex) -> None:
        if self.feature not in conditions:
            return
        allowed, source, point = conditions[self.feature], self.when.feature, [(self.value, self.value)]
        if not intersect_intervals(allowed, point):
            # A blank cell can have any latent value, so the source is constrained only if blanks are excluded.
            if conditions.get(index.status_features.get(self.feature, -1), [(0, 0)]) == [(0, 0)]:
                add_condition(conditions, source, complement_intervals(self.when.intervals, index.get_step(source)))
            return
        del conditions[self.feature]
        if self.unless and not intersect_intervals(allowed, complement_intervals(point, index.get_step(self.feature))):
            add_condition(conditions, source, complement_intervals(self.unless.intervals, index.get_step(source)))
