"""A condition that every row must satisfy, enforced by rejection sampling."""

import math
from typing import ClassVar, Self

from ctsyn_core.serialization.keys import stored_as
from ctsyn_core.table.features import FeatureConditions, FloatArray
from ctsyn_core.table.intervals import Mask, add_condition, make_point_intervals
from ctsyn_core.table.rules.base import Rule
from ctsyn_core.table.rules.expression.tree import Expression
from ctsyn_core.table.rules.feature_index import FeatureIndex


class ConstraintRule(Rule):
    """A row satisfies it unless `expression` is false, so a blank operand does."""

    type_name: ClassVar[str] = "constraint"
    is_symmetric: ClassVar[bool] = True

    pattern: str = stored_as("pattern")
    """The type in the rule's `id`, such as "unequal"."""
    expression: Expression = stored_as("expression")

    @property
    def id_type(self) -> str:
        return self.pattern

    def add_qualifiers(self, index: FeatureIndex) -> Self:
        if self.pattern != "never":
            return self
        bound, level = self.expression.operands[0].operands  # Each level can have a lower and an upper bound.
        labels = [
            "low" if bound.table[0][0] == -math.inf else "high",
            index.format_value(level.feature, level.table[0][0]),
        ]
        return self.model_copy(update={"qualifiers": dict(zip(self.columns, labels, strict=True))})

    def find_violations(self, values: FloatArray, index: FeatureIndex) -> Mask:
        return self.expression.evaluate(values, index, blank=float("nan")) == 0

    def propagate_conditions(self, conditions: FeatureConditions, index: FeatureIndex) -> None:
        """Make the bounds of a user's rule, which can exclude most samples, conditions for the generator."""
        for test in self.expression.list_operands("and") if self.is_user_defined else ():
            if test.operator == "in" or (test.operator == "is" and index.features[test.feature].levels):
                level = index.get_blank_level(test.feature) if test.operator == "in" else None
                blank = make_point_intervals([] if level is None else [level])
                add_condition(conditions, test.feature, test.intervals + blank)


def build_constraint(index: FeatureIndex, pattern: str, expression: Expression, text: str) -> ConstraintRule:
    reads = tuple(expression.features)
    return ConstraintRule(
        text=text, columns=index.get_names(reads), reads=reads, pattern=pattern, expression=expression
    )
