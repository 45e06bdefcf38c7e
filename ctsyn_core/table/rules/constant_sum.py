"""Columns with a constant sum, such as percentages."""

from typing import ClassVar

import numpy as np

from ctsyn_core.serialization.keys import stored_as
from ctsyn_core.table.features import FeatureConditions, FloatArray
from ctsyn_core.table.intervals import Mask
from ctsyn_core.table.rules.base import Rule
from ctsyn_core.table.rules.discovery import RuleSearch
from ctsyn_core.table.rules.expression.printer import format_names
from ctsyn_core.table.rules.expression.tree import make_call, make_column
from ctsyn_core.table.rules.feature_index import FeatureIndex
from ctsyn_core.table.rules.formula.rule import FormulaRule


class ConstantSumRule(Rule):
    """All parts are sampled and then rescaled, since a derived part would accumulate the errors of the others."""

    type_name: ClassVar[str] = "parts"
    is_symmetric: ClassVar[bool] = True

    total: float = stored_as("whole")
    tolerance: float = stored_as("slack")

    def find_violations(self, values: FloatArray, index: FeatureIndex) -> Mask:
        return np.abs(values[:, self.writes].sum(axis=1) - self.total) > self.tolerance

    def apply(self, values: FloatArray, index: FeatureIndex) -> None:
        parts = values[:, self.writes]
        # Small parts are not rescaled, which preserves a point mass at their minimum.
        fixed = np.where(parts < parts.max(axis=1, keepdims=True) / 5, parts, 0)
        fixed[fixed.sum(axis=1) > self.total / 2] = 0
        values[:, self.writes] = fixed + self._apportion(self.total - fixed.sum(axis=1), parts - fixed, index)

    def propagate_conditions(self, conditions: FeatureConditions, index: FeatureIndex) -> None:
        """Keep `conditions`. A row is rejected if rescaling moves a part outside them."""

    def solve_unknowns(self, values: FloatArray, samples: FloatArray, index: FeatureIndex) -> None:
        is_unknown = np.isnan(parts := values[:, self.writes])
        weights = np.where(is_unknown.sum(axis=1, keepdims=True) > 1, samples[:, self.writes], 1.0)
        solved = self._apportion(self.total - np.nansum(parts, axis=1), np.where(is_unknown, weights, 0), index)
        values[:, self.writes] = np.where(is_unknown, solved, parts)

    def _apportion(self, totals: FloatArray, weights: FloatArray, index: FeatureIndex) -> FloatArray:
        """Split `totals` in proportion to `weights`. The largest part absorbs the rounding error."""
        sums = weights.sum(axis=1)
        parts = self._snap_parts(weights * (totals / np.where(sums > 0, sums, np.nan))[:, None], index)
        parts[np.arange(len(parts)), weights.argmax(axis=1)] += totals - parts.sum(axis=1)
        return self._snap_parts(parts, index)

    def _snap_parts(self, parts: FloatArray, index: FeatureIndex) -> FloatArray:
        return np.column_stack(list(map(index.snap_values, parts.T, self.writes, strict=True)))


def discover_constant_sums(search: RuleSearch) -> None:
    """Replace each formula of the form `a = total - b - c ...` over non-negative quantities."""
    for rule in list(search.rules):
        if not isinstance(rule, FormulaRule) or len(rule.operands) < 2:
            continue
        index, parts, terms = search.index, tuple(sorted([rule.result, *rule.operands])), rule.expression.operands
        expected = {make_call("−", make_column(feature)) for feature in rule.operands}
        if rule.expression.operator != "+" or terms[0].operator != "constant" or set(terms[1:]) != expected:
            continue
        is_writable = all(i in index.quantities and search.writers.get(i, [rule]) == [rule] for i in parts)
        if is_writable and index.target not in parts and (search.values[:, parts] >= 0).all():
            total = terms[0].value
            replacement = ConstantSumRule(
                text=rule.text if rule.is_user_defined else f"{format_names(index, parts)} add up to {total:.15g}",
                columns=index.get_names(parts),
                writes=parts,
                is_user_defined=rule.is_user_defined,
                total=total,
                tolerance=rule.tolerance + rule.relative_tolerance * total,
            )
            search.replace_rule(rule, replacement)
