"""A column that equals an expression of other columns."""

import math
from typing import ClassVar

import numpy as np

from ctsyn_core.serialization.keys import stored_as
from ctsyn_core.table.features import FeatureConditions, FloatArray
from ctsyn_core.table.intervals import Mask, add_condition, get_hull
from ctsyn_core.table.rules.base import Rule
from ctsyn_core.table.rules.discovery import RuleSearch, compute_evidence_threshold
from ctsyn_core.table.rules.expression.printer import format_expression
from ctsyn_core.table.rules.expression.tree import Expression, make_column, solve_equation
from ctsyn_core.table.rules.feature_index import FeatureIndex

BLANK_AS_ZERO_SUFFIX = ", with blanks as 0"


class FormulaRule(Rule):
    """Writes `result`, and its status if a blank operand makes it blank.

    A low-variance result of high-variance operands, such as a percentage margin, would amplify the generator's
    errors. Such a result is modeled: the operand in `drops` is solved for and rounded, and `result` recomputed.
    """

    type_name: ClassVar[str] = "formula"
    is_symmetric: ClassVar[bool] = True  # The choice of `result` depends on the data and on the target.

    result: int = stored_as("result")
    expression: Expression = stored_as("expression")
    """It reads `result` itself where the formula does not apply, as in `if(condition, value, result)`."""
    blank_is_zero: bool = stored_as("blank_is_zero")
    tolerance: float = stored_as("slack")
    relative_tolerance: float = stored_as("relative_slack")

    @property
    def unbounded_features(self) -> tuple[int, ...]:
        return self.drops if self.relative_tolerance else ()  # Only a category has no tolerance.

    @property
    def operands(self) -> list[int]:
        return [feature for feature in self.expression.features if feature != self.result]

    def list_aliases(self) -> list[tuple[str, tuple[str, ...]]]:
        """Cards can refer to a function of one column as the table that it was once stored as."""
        return [(id_type, self.columns[::-1]) for id_type in ("calendar", "bands") if len(self.columns) == 2]

    def evaluate(self, values: FloatArray, index: FeatureIndex) -> FloatArray:
        """Return the unrounded result."""
        return self.expression.evaluate(values, index, 0 if self.blank_is_zero else None)

    def find_violations(self, values: FloatArray, index: FeatureIndex) -> Mask:
        actual, expected = values[:, self.result], self.evaluate(values, index)
        return np.abs(actual - expected) > self.tolerance + self.relative_tolerance * np.abs(actual)

    def find_structural_blanks(self, values: FloatArray, index: FeatureIndex) -> dict[int, Mask]:
        if self.blank_is_zero:
            return dict.fromkeys(self.operands, np.ones(len(values), bool))
        has_blank = [np.zeros(len(values), bool), *(index.is_known_blank(values, i) for i in self.operands)]
        return {self.result: np.any(has_blank, axis=0)}

    def encode(self, values: FloatArray, modeled: FloatArray, index: FeatureIndex) -> None:
        if (status := index.status_features.get(self.result)) in self.writes:
            modeled[index.has_blank(values, self.operands), status] = np.nan

    def apply(self, values: FloatArray, index: FeatureIndex) -> None:
        for feature in set(self.drops) - {self.result}:
            values[:, feature] = self._solve_operand(values, feature, index)
        values[:, self.result] = self._evaluate_rounded(values, index)
        if (status := index.status_features.get(self.result)) in self.writes:
            values[index.has_blank(values, self.operands), status] = index.get_blank_level(status)

    def propagate_conditions(self, conditions: FeatureConditions, index: FeatureIndex) -> None:
        if self.expression.operator in ("min", "max") and conditions.get(self.result):
            low, high = get_hull(conditions[self.result])
            bounds = (low, math.inf) if self.expression.operator == "min" else (-math.inf, high)
            for operand in self.expression.operands:
                if operand.feature in index.quantities:
                    add_condition(conditions, operand.feature, [bounds])
        for feature in set(self.writes) - ({self.result} - set(self.drops)):
            conditions.pop(feature, None)

    def solve_unknowns(self, values: FloatArray, samples: FloatArray, index: FeatureIndex) -> None:
        is_unknown = index.is_unknown(values, self.operands)
        for position, feature in enumerate(self.operands):
            rows = np.flatnonzero(is_unknown[:, position] & (is_unknown.sum(axis=1) == 1))
            if len(rows) and feature in index.quantities:
                values[rows, feature] = self._solve_operand(values[rows], feature, index)
        if len(rows := np.flatnonzero(index.is_unknown(values, [self.result]))):
            values[rows, self.result] = self._evaluate_rounded(values[rows], index)
        super().solve_unknowns(values, samples, index)

    def model_result(self, operand: int) -> FormulaRule:
        """Return the variant that models `result` and derives `operand`."""
        reads = tuple(feature for feature in self.reads if feature != operand)
        return self.model_copy(update={"reads": reads, "writes": (*self.writes, operand), "drops": (operand,)})

    def _evaluate_rounded(self, values: FloatArray, index: FeatureIndex) -> FloatArray:
        tie_breaker = 1 + 1e-15 * (index.get_step(self.result) > 0)  # Spreadsheets round half away from zero.
        return index.snap_values(self.evaluate(values, index) * tie_breaker, self.result)

    def _solve_operand(self, values: FloatArray, feature: int, index: FeatureIndex) -> FloatArray:
        """Solve for the operand `feature`. Return its current values if the expression is not invertible."""
        if not (inverse := solve_equation(self.expression, make_column(self.result), feature)):
            return values[:, feature]
        solution = inverse.evaluate(values, index, 0 if self.blank_is_zero else None)
        return index.snap_values(np.where(np.isnan(values[:, self.result]), np.nan, solution), feature)


def get_rounding_tolerances(index: FeatureIndex, result: int) -> tuple[float, float]:
    """Return the absolute and relative errors that rounding `result` causes."""
    step = index.features[result].step
    return (step * 0.5001, 1e-12) if step else (0.0, 1e-9 * (result in index.quantities))


def build_formula(
    search: RuleSearch,
    result: int,
    expression: Expression,
    *,
    blank_is_zero: bool = False,
    tolerances: tuple[float, float] | None = None,
    text: str | None = None,
) -> FormulaRule:
    index, operands = search.index, [feature for feature in expression.features if feature != result]
    incomplete_rows = search.sample[index.has_blank(search.sample, operands)]
    blank_is_zero &= bool((~np.isnan(incomplete_rows[:, result])).any())
    writes, status = [result], index.status_features.get(result)
    if status is not None and len(incomplete_rows) and not blank_is_zero:
        writes += [status] * bool((incomplete_rows[:, status] == index.get_blank_level(status)).all())
    if text is None:
        text = (
            f"{index.get_name(result)} = {format_expression(expression, index)}{BLANK_AS_ZERO_SUFFIX * blank_is_zero}"
        )
    absolute, relative = tolerances or get_rounding_tolerances(index, result)
    if result in index.quantities and index.features[result].scale == "number":
        is_unrounded = index.get_step(result) <= 1e-10 * np.fmax.reduce(np.abs(search.sample[:, result]))
        relative = max(relative, 2e-5 * is_unrounded)  # Such errors accumulate along chained formulas.
    return FormulaRule(
        text=text,
        columns=index.get_names([result, *operands]),
        reads=index.include_status(operands),
        writes=tuple(writes),
        drops=(result,) * (result not in expression.features),
        result=result,
        expression=expression,
        blank_is_zero=blank_is_zero,
        tolerance=absolute,
        relative_tolerance=relative,
    )


def compute_formula_threshold(search: RuleSearch, parameter_count: int) -> float:
    """Return the minimum evidence for a formula that chooses `parameter_count` columns."""
    feature_count = len(search.index.numeric_features)
    return compute_evidence_threshold(feature_count) + parameter_count * math.log(feature_count)


def add_formula(search: RuleSearch, result: int, expression: Expression, parameter_count: int = 1) -> bool:
    """Add `result = expression` if it holds and is significant, and return whether it was added."""
    if not search.can_write(result, *expression.features):
        return False
    rule, parameter_count = build_formula(search, result, expression), parameter_count + len(expression.features)
    return search.add_if_significant(rule, compute_formula_threshold(search, parameter_count), None, parameter_count)
