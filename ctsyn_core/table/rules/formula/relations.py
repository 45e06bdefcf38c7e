"""Candidate equations: sums by regression, products by regression on logarithms, long sums among adjacent columns."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from functools import partial
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from ctsyn_core.table.features import FloatArray
from ctsyn_core.table.rules import terms
from ctsyn_core.table.rules.expression.tree import Expression, make_call, make_column, make_difference
from ctsyn_core.table.rules.feature_index import FeatureIndex
from ctsyn_core.table.rules.formula import regression

REGRESSION_ROW_COUNT = 100
_MAX_COMPOUND_COLUMNS = 30
type Regressor = Expression
"""A column, or an expression of columns such as a product or an elapsed time."""
type RegressorValues = dict[Regressor, FloatArray]


class LinearRelation(NamedTuple):
    """The weighted sum of `regressors`, or of their logarithms, is approximately constant."""

    regressors: tuple[Regressor, ...]
    weights: FloatArray
    standard_errors: FloatArray
    spreads: FloatArray
    """The standard deviation that each regressor contributes to the sum."""
    is_logarithmic: bool = False
    is_contiguous: bool = False

    def starts_with(self, feature: int) -> bool:
        return self.regressors[0].feature == feature


def find_relations(
    index: FeatureIndex, rows: FloatArray, features: list[int], responses: Container[int]
) -> Iterator[LinearRelation]:
    """Yield the relations among `features` in `rows`, found by regressing each of `responses` on the others."""
    rows = rows[: 20 * REGRESSION_ROW_COUNT]

    def evaluate_all(regressors: Iterable[Regressor]) -> RegressorValues:
        return {regressor: regressor.evaluate(rows, index) for regressor in regressors}

    columns = evaluate_all(map(make_column, features))
    columns = {
        key: column for key, column in columns.items() if np.isfinite(column).sum() > regression.MIN_RESIDUAL_ROWS
    }
    numbers = {key: column for key, column in columns.items() if index.features[key.feature].scale == "number"}
    durations = evaluate_all(terms.list_differences(index, rows, [key.feature for key in columns], "date", "time"))
    operands = list(numbers) if len(numbers) <= _MAX_COMPOUND_COLUMNS else []
    rates = evaluate_all(rate for key in operands for rate in terms.list_rate_factors(key, numbers[key]))
    addends = {key: column for key, column in durations.items() if key.operator == "time"}
    fit_relations = partial(_fit_relations, index, responses)
    yield from fit_relations(numbers, rates | durations, is_logarithmic=True)
    yield from fit_relations(columns, addends | evaluate_all(terms.list_indicators(index)))
    yield from _find_contiguous_sums(index, numbers)
    if any(np.isnan(column).any() for column in numbers.values()):
        yield from fit_relations(columns | {key: np.nan_to_num(numbers[key]) for key in numbers}, {})
    pairs = terms.list_pairs(index, rows, [key.feature for key in operands], "number")
    # A far smaller addend would only absorb rounding errors.
    spreads = {key: float(np.nanstd(numbers[key].clip(-1e99, 1e99))) for key in operands}
    pairs = ((low, high) for low, high in pairs if spreads[low] < 30 * spreads[high] < 900 * spreads[low])
    pairs = (pair for pair in pairs if index.are_comparable(key.feature for key in pair))
    sums = [term for low, high in pairs for term in (make_call("+", high, low), make_difference(high, low))]
    if len(operands) > 2 and sums:
        # A multiple of one sum is linear, and was found above.
        yield from (r for r in fit_relations(numbers, evaluate_all(sums), is_logarithmic=True) if len(r.regressors) > 2)
    if 2 < len(numbers) <= 12:
        yield from fit_relations(numbers, evaluate_all(make_call("×", *pair) for pair in combinations(numbers, 2)))


def _fit_relations(
    index: FeatureIndex,
    responses: Container[int],
    columns: RegressorValues,
    derived: RegressorValues,
    is_logarithmic: bool = False,
) -> Iterator[LinearRelation]:
    """Regress each of `columns` that is in `responses` on the others and on the `derived` regressors."""
    if not columns or len(columns) + len(derived) < 2:
        return
    regressors, table = [*columns, *derived], np.column_stack([*columns.values(), *derived.values()])
    steps = np.array([index.features[key.feature].step for key in columns] + [0] * len(derived))
    if is_logarithmic:
        magnitudes = np.where(np.abs(table) > 1e-99, np.abs(table), np.nan)
        table, steps = np.log(magnitudes), steps * np.sqrt(np.mean(np.nan_to_num(magnitudes**-2.0), axis=0))
    is_valid, positions_by_feature = np.abs(table) < 1e99, defaultdict(list)
    for position, regressor in enumerate(regressors):
        for feature in regressor.features:
            positions_by_feature[feature].append(position)
    scaled_head = regression.standardize_columns(table[:REGRESSION_ROW_COUNT], is_valid[:REGRESSION_ROW_COUNT])
    for response in (i for i, key in enumerate(columns) if key.feature in responses):
        if len(rows := np.flatnonzero(is_valid[:, response])[:REGRESSION_ROW_COUNT]) <= regression.MIN_RESIDUAL_ROWS:
            continue
        mask, is_head = is_valid[rows], is_valid[:REGRESSION_ROW_COUNT, response].all()
        scaled = scaled_head if is_head else regression.standardize_columns(table[rows], mask)
        # Among collinear columns, forward selection can miss the simplest relation, so also try single predictors.
        correlations = np.abs(scaled[:, response] @ scaled[:, :response])
        subsets = [[i] for i in np.argsort(-correlations)[:4].tolist() if correlations[i] > 0.995]
        excluded = positions_by_feature[regressors[response].feature]
        for predictors in filter(None, [*subsets, regression.select_forward(scaled, mask, response, excluded)]):
            members = [response, *predictors]
            complete_rows = rows[mask[:, members].all(axis=1)]
            if fit := regression.eliminate_backward(table[np.ix_(complete_rows, members)], steps[members]):
                yield LinearRelation(tuple(regressors[members[i]] for i in fit[0]), *fit[1:], is_logarithmic)


def _find_contiguous_sums(index: FeatureIndex, numbers: RegressorValues) -> Iterator[LinearRelation]:
    """Find runs of adjacent columns with a constant sum, or whose first or last column is their sum or mean."""
    if len(features := list(numbers)) < 3:
        return
    table = np.nan_to_num(np.column_stack([column[:30] for column in numbers.values()])).clip(-1e99, 1e99)
    steps, spreads = np.array([index.features[key.feature].step for key in features]), table.std(axis=0)
    for start in range(len(features) - 2):
        sums, step_sums = table[:, start:].cumsum(axis=1)[:, 2:], steps[start:].cumsum()[2:]
        term_counts, ends = np.arange(2, len(features) - start), np.arange(start + 2, len(features))
        ones = np.ones_like(term_counts)
        for total_position, divisors in [(None, ones), *product((0, -1), (ones, term_counts))]:
            positions = ends if total_position == -1 else [start]
            totals = 0 if total_position is None else table[:, positions]
            tolerances = np.minimum(step_sums, spreads[positions] / 2) + 1e-9 * np.abs(sums[0])
            is_match = (np.ptp((sums - totals) / divisors - totals, axis=0) <= tolerances) & (spreads[positions] > 0)
            for run in np.flatnonzero(is_match)[:3]:
                members, weights = slice(start, ends[run] + 1), np.ones(term_counts[run] + 1)
                if total_position is not None:
                    weights[total_position] = -divisors[run]
                contributions = np.abs(weights) * spreads[members]
                yield LinearRelation(tuple(features[members]), weights, 0 * weights, contributions, is_contiguous=True)
