"""Sparse, nearly exact linear regression: forward selection, then backward elimination."""

import math

import numpy as np

from ctsyn_core.table.features import FloatArray
from ctsyn_core.table.intervals import Mask

MAX_TERMS = 16
MIN_RESIDUAL_ROWS = 7


def standardize_columns(table: FloatArray, is_valid: Mask) -> FloatArray:
    """Center each column and scale it to unit norm, with 0 in the invalid cells."""
    table = np.where(is_valid, table, 0)
    table = (table - table.sum(axis=0) / np.maximum(is_valid.sum(axis=0), 1)) * is_valid
    return table / np.maximum(np.sqrt(np.einsum("ij,ij->j", table, table)), 1e-300)


def select_forward(table: FloatArray, is_valid: Mask, response: int, excluded: list[int]) -> list[int]:
    """Return columns of the standardized `table` that predict column `response` with R² > 0.98, or []."""
    selected: list[int] = []
    failure_count, min_f_statistic, is_complete = 0, 2 * math.log(table.shape[1]) + 1, is_valid.all(axis=0)
    basis, residual = np.empty((len(table), MAX_TERMS)), table[:, response].copy()
    squared_norms, is_candidate = np.ones(table.shape[1]), np.ones(table.shape[1], bool)
    is_candidate[excluded], error = False, residual @ residual
    while failure_count < 2 and len(selected) < min(MAX_TERMS, len(table) - MIN_RESIDUAL_ROWS) and error > 1e-20:
        gains = (residual @ table) ** 2 / np.maximum(squared_norms, 1e-13) * is_candidate
        best = int(gains.argmax())
        is_candidate[best], pending = False, [best]
        if gains[best] <= 0 or is_valid[:, best].sum() <= len(selected) + MIN_RESIDUAL_ROWS:
            failure_count += 1
            continue
        if not is_complete[best]:
            # Drop the rows in which the new column is invalid, and rebuild the orthogonal basis.
            table, is_valid = table[is_valid[:, best]], is_valid[is_valid[:, best]]
            table, is_complete = standardize_columns(table, is_valid), is_valid.all(axis=0)
            basis, residual, squared_norms = basis[: len(table)], table[:, response].copy(), np.ones(table.shape[1])
            pending, selected = [*selected, best], []
        for column in pending:
            axes = basis[:, : len(selected)]
            axis = table[:, column] - axes @ (table[:, column] @ axes)
            basis[:, len(selected)] = axis = axis / max(math.sqrt(axis @ axis), 1e-12)
            residual -= axis * (axis @ residual)
            squared_norms -= (axis @ table) ** 2
            selected.append(column)
        previous_error, error = error, residual @ residual
        is_significant = (len(table) - len(selected)) * (previous_error - error) > min_f_statistic * error
        failure_count = 0 if is_significant else failure_count + 1
    return selected if error < 0.02 else []


def eliminate_backward(
    table: FloatArray, steps: FloatArray
) -> tuple[list[int], FloatArray, FloatArray, FloatArray] | None:
    """Regress column 0 on the significant others. Return None if rounding to `steps` cannot explain the residual.

    Returns the kept columns, weights that sum them to a constant, their standard errors and standardized magnitudes.
    """
    scales = table.std(axis=0)
    active_columns = [column for column in range(1, table.shape[1]) if scales[column] > 0]
    table = (table - table.mean(axis=0)) / np.where(scales > 0, scales, 1)
    while active_columns and scales[0] > 0 and len(table) >= len(active_columns) + MIN_RESIDUAL_ROWS:
        inverse = np.linalg.pinv(table[:, active_columns], rcond=1e-13)
        slopes = inverse @ table[:, 0]
        noise = math.sqrt(
            ((table[:, 0] - table[:, active_columns] @ slopes) ** 2).sum() / (len(table) - len(active_columns) - 1)
        )
        errors, units = max(noise, 1e-10) * np.sqrt((inverse**2).sum(axis=1)), scales[0] / scales[active_columns]
        weights, t_statistics = np.append(-1, slopes * units), np.abs(slopes) / errors
        if (noise - 1e-4) * scales[0] > np.abs(weights) @ steps[[0, *active_columns]] / 2:
            return None
        if t_statistics.min() >= 5:
            return [0, *active_columns], weights, np.append(0, errors * units), np.append(1, np.abs(slopes))
        del active_columns[int(t_statistics.argmin())]
    return None
