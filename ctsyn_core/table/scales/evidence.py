"""Log-likelihood gains, in nats, from letting a response depend on the level. Inputs are normal scores."""

import numpy as np
import pandas as pd

from ctsyn_core.table.features import FloatArray
from ctsyn_core.table.people import IndexArray

MIN_LOCATION_GAIN = 0.4
"""In nats per row. Two equal levels that do not overlap gain 0.5."""
MIN_DECISIVE_GAIN = 0.9
"""In nats per row. A smaller gain must come with wide gaps."""
MIN_GAP_GAIN = 1.4
"""In nats per row of the numbers themselves: the spread within levels is a quarter of the total."""
MIN_GAP_LEVEL_ROWS = 8
MAX_SHARED_PREDICTORS = 2
MAX_TIED_COLUMNS = 8
SELECTION_PENALTY = 4.0
"""The chi-squared statistic that a shared predictor must exceed."""


def compute_location_gains(responses: FloatArray, levels: IndexArray) -> FloatArray:
    """Return the leave-one-out gain per row of level means over one mean, for each of `(rows, any)` `responses`."""
    order = np.argsort(levels)
    starts = np.flatnonzero(np.diff(levels[order], prepend=-2))
    is_known, responses = ~np.isnan(responses[order]), np.nan_to_num(responses[order])
    counts, sums, squares = (np.add.reduceat(term, starts) for term in (is_known * 1.0, responses, responses**2))
    held_out = (squares * counts - sums**2) * counts / np.maximum(counts - 1, 1) ** 2
    errors = np.where(counts > 1, held_out, squares).sum(axis=0)
    return np.log(squares.sum(axis=0) / np.maximum(errors, 1e-9)) / 2


def find_separated_responses(gains: FloatArray, numbers: FloatArray, levels: IndexArray) -> np.ndarray:
    """Return the columns of `numbers`, whose normal scores have these `gains`, in which `levels` hardly overlap."""
    is_separated = gains >= MIN_LOCATION_GAIN
    numbers = numbers[:, is_separated].clip(-1e99, 1e99)
    gap_gains = compute_location_gains(numbers - np.nanmean(numbers, axis=0), levels)
    has_gaps = (gap_gains >= MIN_GAP_GAIN) & (len(levels) >= MIN_GAP_LEVEL_ROWS * len(np.unique(levels)))
    is_separated[is_separated] = (gains[is_separated] >= MIN_DECISIVE_GAIN) | has_gaps
    return is_separated


def select_predictors(
    response: FloatArray, design: FloatArray, is_eligible: np.ndarray
) -> tuple[list[int], FloatArray]:
    """Select eligible columns of the centered `design` greedily. Return them and the residuals of `response`."""
    selected: list[int] = []
    is_known, residuals = ~np.isnan(response), response.copy()
    norms = np.einsum("ij,ij->j", design, design) + 1e-9
    while len(selected) < MAX_SHARED_PREDICTORS:
        reductions = (np.nan_to_num(residuals) @ design) ** 2 / norms * is_eligible
        if reductions.max(initial=0) <= SELECTION_PENALTY * np.mean(residuals[is_known] ** 2) + 1e-9:
            break
        selected.append(int(reductions.argmax()))
        inputs = design[:, selected][is_known]
        residuals[is_known] = response[is_known] - inputs @ np.linalg.lstsq(inputs, response[is_known])[0]
    return selected, residuals


def is_tied_to_others(response: FloatArray, predictors: FloatArray, others: FloatArray, levels: IndexArray) -> bool:
    """Whether, within `levels`, `predictors` or `others` nearly determine `response`, or `others` add much."""
    table = pd.DataFrame(np.column_stack([response, predictors, others])[~np.isnan(response)])
    groups = table.groupby(levels[~np.isnan(response)])
    centered = np.nan_to_num((table - groups.transform("mean")).to_numpy())
    centered /= np.linalg.norm(centered, axis=0) + 1e-300
    response, (predictors, others) = centered[:, 0], np.hsplit(centered[:, 1:], [predictors.shape[1]])
    dof = len(response) - groups.ngroups
    others = others[:, np.argsort(-np.abs(response @ others))[: min(MAX_TIED_COLUMNS, dof // 5)]]

    def compute_residual_ratio(design: FloatArray) -> float:
        errors = response - design @ np.linalg.lstsq(design, response)[0]
        return float(errors @ errors * dof / max(dof - design.shape[1], 1))

    baseline_ratio, joint_ratio = map(compute_residual_ratio, [predictors, np.hstack([predictors, others])])
    return baseline_ratio < 0.1 or compute_residual_ratio(others) < 0.3 or joint_ratio < 0.4 * baseline_ratio


def screen_heterogeneity(
    residuals: FloatArray, design: FloatArray, level_rows: list[IndexArray]
) -> tuple[FloatArray, FloatArray]:
    """Estimate the gains of a spread per level, `(responses,)`, and of a slope per level, `(responses, predictors)`."""
    counts, squares, products, norms = [], [], [], []
    for rows in level_rows:
        is_known, errors, inputs = ~np.isnan(residuals[rows]), np.nan_to_num(residuals[rows]), design[rows]
        counts.append(is_known.sum(axis=0) + 1e-9)
        errors = (errors - errors.sum(axis=0) / counts[-1]) * is_known
        inputs -= inputs.mean(axis=0)
        squares.append(np.einsum("ij,ij->j", errors, errors) + 1e-9)
        products.append(errors.T @ inputs)
        norms.append(np.einsum("ij,ij->j", inputs, inputs)[None] + 1e-6)
    variances, penalty = np.sum(squares, axis=0) / np.sum(counts, axis=0), len(level_rows) - 1
    spread_gains = np.sum(counts * np.log(variances * counts / squares), axis=0) / 2
    reductions = np.sum(np.square(products) / norms, axis=0) - np.sum(products, axis=0) ** 2 / np.sum(norms, axis=0)
    return spread_gains - penalty, reductions / (2 * variances[:, None]) - penalty


def compute_held_out_gain(response: FloatArray, levels: IndexArray, shared: FloatArray, varying: FloatArray) -> float:
    """Return the leave-one-out gain of a spread per level, and of a slope per level on each column of `varying`.

    The baseline has a mean per level, one spread, and one slope on each column of `shared` and `varying`.
    """
    is_known = ~np.isnan(response)
    response, shared, varying = response[is_known], shared[is_known], varying[is_known]
    levels = np.unique(levels[is_known], return_inverse=True)[1]
    indicators = np.eye(levels.max() + 1)[levels]
    interactions = (indicators[:, :, None] * varying[:, None]).reshape(len(levels), -1)
    baseline = _compute_held_out_loss(response, np.hstack([indicators, shared, varying]), np.zeros_like(levels))
    return baseline - _compute_held_out_loss(response, np.hstack([indicators, shared, interactions]), levels)


def _compute_held_out_loss(response: FloatArray, design: FloatArray, groups: IndexArray) -> float:
    """Return the leave-one-out negative log-likelihood of a linear model with a variance for each of `groups`."""
    solution = np.linalg.solve(design.T @ design + 0.01 * np.eye(design.shape[1]), design.T)
    leverages = np.einsum("ij,ji->i", design, solution)
    squares = ((response - design @ (solution @ response)) / (1 - leverages)) ** 2
    # The row's own error is replaced by the mean of all, which keeps the variance of a small group positive.
    variances = (np.bincount(groups, squares)[groups] - squares + squares.mean()) / np.bincount(groups)[groups] + 1e-9
    return float(np.sum(np.log(variances) + squares / variances) / 2)
