"""Simultaneous solution of formulas, for rows in which each formula has several unknowns."""

import numpy as np

from ctsyn_core.table.features import FloatArray
from ctsyn_core.table.intervals import Mask
from ctsyn_core.table.rules.feature_index import FeatureIndex
from ctsyn_core.table.rules.formula.rule import FormulaRule

ITERATION_COUNT = 30


def solve_formula_system(
    initial: FloatArray, is_free: Mask, formulas: list[FormulaRule], scales: FloatArray, index: FeatureIndex
) -> FloatArray:
    """Adjust the `is_free` cells of `initial` to satisfy `formulas`, by minimum-norm Gauss-Newton steps."""
    used = {feature for rule in formulas for feature in (rule.result, *rule.operands)}
    if not (variables := [i for i in index.quantities if i in used and is_free[:, i].any()]):
        return initial

    def compute_residuals(values: FloatArray) -> FloatArray:
        residuals = [(values[:, rule.result] - rule.evaluate(values, index)) / scales[rule.result] for rule in formulas]
        return np.nan_to_num(np.column_stack(residuals)).clip(-1e9, 1e9)

    values, units = initial.copy(), scales[variables] * is_free[:, variables]
    for _ in range(ITERATION_COUNT):
        residuals, jacobian = compute_residuals(values), np.empty((len(values), len(formulas), len(variables)))
        for position, feature in enumerate(variables):
            perturbed = values.copy()
            perturbed[:, feature] += 1e-6 * units[:, position]
            jacobian[:, :, position] = (compute_residuals(perturbed) - residuals) / 1e-6
        step = (np.linalg.pinv(jacobian, rcond=1e-5) @ residuals[:, :, None])[:, :, 0]
        values[:, variables] -= units * step / np.maximum(np.abs(step).max(axis=1, keepdims=True), 1)
    for i in variables:
        values[:, i] = np.where(is_free[:, i], index.snap_values(values[:, i], i), initial[:, i])
    return values
