"""Conversion of a relation to a formula for one column: rounded weights, tolerances and a significance test."""

import math
from collections.abc import Iterator
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from ctsyn_core.table.features import FloatArray
from ctsyn_core.table.intervals import find_best_overlap, find_roundest_number
from ctsyn_core.table.rules.discovery import RuleSearch
from ctsyn_core.table.rules.expression.tree import Expression, make_call, make_column
from ctsyn_core.table.rules.feature_index import FeatureIndex
from ctsyn_core.table.rules.formula.relations import LinearRelation
from ctsyn_core.table.rules.formula.rule import (
    FormulaRule,
    build_formula,
    compute_formula_threshold,
    get_rounding_tolerances,
)


class Term(NamedTuple):
    """`weight` times a product of `factors`, each a base with a power."""

    weight: float
    factors: tuple[tuple[Expression, float], ...]

    def to_expression(self) -> Expression:
        weight, numerator, denominator = abs(self.weight), list[Expression](), list[Expression]()
        for base, power in self.factors:
            (numerator if power > 0 else denominator).append(
                base if abs(power) == 1 else make_call("^", base, abs(power))
            )
        if self.factors and len(f"{1 / weight:.10g}") < len(f"{weight:.10g}") - 1 > 3:
            denominator.append(make_call("+", float(f"{1 / weight:.12g}")))
        elif weight != 1 or not numerator:
            numerator.insert(0, make_call("+", weight))
        product = reduce(partial(make_call, "/"), denominator, make_call("×", *(numerator or [make_call("+", 1)])))
        return product if self.weight > 0 else make_call("−", product)


def _add_terms(terms: tuple[Term, ...]) -> Expression:
    ordered = sorted(terms, key=lambda term: (term.weight < 0, not term.factors))
    return make_call("+", *(term.to_expression() for term in ordered))


class FormulaFit(NamedTuple):
    rule: FormulaRule
    terms: tuple[Term, ...]
    has_exceptions: bool
    is_approximate: bool
    """The rule holds only within the rounding errors of its operands."""
    is_exact: bool
    """The observed results needed no rounding."""
    has_consistent_rounding: bool
    """Synthetic results would be rounded as much as observed ones. False for `price = subtotal / quantity`."""
    spread: float = 0.0
    """The standard deviation that the derived column contributes to the relation."""


def fit_formula(search: RuleSearch, relation: LinearRelation, position: int, blank_is_zero: bool) -> FormulaFit | None:
    """Solve `relation` for its regressor at `position`. Return None if the rows do not support a formula."""
    index, result = search.index, relation.regressors[position].feature
    search = search.select_independent_rows([i for regressor in relation.regressors for i in regressor.features])
    for terms in _list_rounded_terms(relation, position):
        draft = build_formula(search, result, _add_terms(terms), blank_is_zero=blank_is_zero)
        actual, computed = (sample := search.sample[:2000])[:, result], draft.evaluate(sample, index)
        is_valid = ~np.isnan(actual - computed)
        if is_valid.sum() < 8 or _has_location_shift(actual[~is_valid & ~np.isnan(actual)], actual[is_valid]):
            continue
        if fit := next(_list_valid_fits(search, relation, terms, draft, sample[is_valid]), None):
            return fit
    return None


def _list_valid_fits(
    search: RuleSearch, relation: LinearRelation, terms: tuple[Term, ...], draft: FormulaRule, values: FloatArray
) -> Iterator[FormulaFit]:
    """Complete `terms` with the constant that fits nearly all of `values`, within the least tolerance first."""
    index, result = search.index, draft.result
    step, actual, computed = index.get_step(result), values[:, result], draft.evaluate(values, index)
    digit_count = max(count_weight_digits(weight) for weight, _ in terms)
    for is_approximate, absolute, relative in _list_tolerances(index, result, terms, values):
        if len(terms) > 1 and digit_count > (1 if is_approximate else 5):
            continue  # Several weights with many digits indicate a close regression fit, not a formula.
        tolerances = absolute + relative * np.abs(actual)
        for fitted in _list_completions(index, result, relation, terms, actual, computed, tolerances, is_approximate):
            rule = build_formula(
                search, result, _add_terms(fitted), blank_is_zero=draft.blank_is_zero, tolerances=(absolute, relative)
            )
            errors = np.abs(actual - rule.evaluate(values, index))
            is_exception = rule.find_violations(values, index)
            if has_exceptions := bool(is_exception.any()):
                is_tail = (errors <= tolerances + 4 * np.quantile(errors, 0.9))[is_exception].any()
                if is_approximate or is_tail or is_exception.sum() > search.count_allowed_exceptions(result):
                    continue
            mean_error = errors[~is_exception].mean() / step if step > 1e-9 * np.abs(actual).max() else 0.0
            # An error of half a step in every row indicates a choice between two values, not rounding.
            if (mean_error >= 0.4 and not is_approximate) or _has_overfitted_weight(search, fitted):
                continue
            parameter_count = 2 if relation.is_contiguous else len(rule.operands) + 1
            if search.compute_evidence(rule, parameter_count)[0] >= compute_formula_threshold(search, parameter_count):
                is_quantized = any(node.operator in ("floor", "ceil") for node in rule.expression.walk())
                is_exact = not (is_approximate or is_quantized) and mean_error < 1e-3
                is_consistent = _preserves_grid(index, rule, values) if is_exact else is_quantized or mean_error > 0.15
                yield FormulaFit(rule, fitted, has_exceptions, is_approximate, is_exact, is_consistent)


def _list_completions(
    index: FeatureIndex,
    result: int,
    relation: LinearRelation,
    terms: tuple[Term, ...],
    actual: FloatArray,
    computed: FloatArray,
    tolerances: FloatArray,
    is_approximate: bool,
) -> list[tuple[Term, ...]]:
    """Return `terms` with the best multiplier or intercept and, for a single term, also rounded down and up."""
    step, is_number = index.get_step(result), index.features[result].scale == "number"
    if relation.is_logarithmic:
        intercept, weight = 0.0, _fit_multiplier(actual, computed, tolerances)[0]
        completions: list[tuple[Term, ...]] = [(terms[0]._replace(weight=weight),)] * bool(weight)
    else:
        intercept, count = _fit_intercept(actual - computed, tolerances, 0 if is_number else step / 2)
        completions = [(*terms, *[Term(intercept, ())] * bool(intercept))] * (count >= 0.8 * len(actual))
    if len(terms) == 1 and is_number and step and not is_approximate:
        for name, shift in (("floor", 0.5), ("ceil", -0.5)):
            weight = _fit_multiplier(actual / step + shift, computed / terms[0].weight, tolerances / step)[0]
            if weight and count_weight_digits(weight) <= 2:
                call = make_call(name, terms[0]._replace(weight=weight).to_expression())
                # An intercept under one step only imitates the direction of rounding.
                completions.insert(0 if 0 < abs(intercept) < step else 2, (Term(step, ((call, 1),)),))
    return completions


def fit_common_factor(search: RuleSearch, result: int, operands: list[int]) -> Expression | None:
    """Return a multiple or a shift of one of `operands` that `result` equals in unusually many rows."""
    index, actual = search.index, search.values[:, result]
    absolute, relative = get_rounding_tolerances(index, result)
    tolerances, scale = absolute + relative * np.abs(actual), index.features[result].scale
    # Jittered results, and the operands of other rows, show how many rows a constant fits by chance.
    jittered = actual + tolerances * np.random.default_rng(0).uniform(-30, 30, len(actual))
    for operand in (i for i in operands if index.features[i].scale == scale):
        column, factors = index.get_numbers(search.values, operand), ((make_column(operand), 1.0),)
        pairs = [(actual, column), (jittered, column), (actual, np.roll(column, 1))]
        # Half a step would fit two adjacent differences, as if they were rounding errors.
        widths = tolerances * (0.9 if index.get_step(operand) >= index.get_step(result) else 1)
        multipliers = [_fit_multiplier(y, x, tolerances) for y, x in pairs]
        offsets = [_fit_intercept(y - x, widths, 0) for y, x in pairs]
        for fits in [multipliers, offsets] if scale == "number" else [offsets]:
            (constant, count), *chance_fits = fits
            if count > max(0.03 * len(actual), 2, *(2 * chance_count for _, chance_count in chance_fits)):
                shifted = (Term(1, factors), *[Term(constant, ())] * bool(constant))
                return _add_terms(shifted if fits is offsets else (Term(constant, factors),))
    return None


def _has_location_shift(excluded: FloatArray, included: FloatArray) -> bool:
    """Whether the results with a blank operand (`excluded`) differ from the others in mean rank."""
    if not len(excluded):
        return False
    ranks = sum(np.searchsorted(np.sort(included), excluded, side) for side in ("left", "right")) / 2
    return bool(abs(np.mean(ranks) / len(included) - 0.5) > max(0.25, 0.8 / math.sqrt(len(excluded))))


def _list_rounded_terms(relation: LinearRelation, position: int) -> Iterator[tuple[Term, ...]]:
    """Solve `relation` for the regressor at `position`, with the roundest weights within the standard errors."""
    regressors = [regressor for i, regressor in enumerate(relation.regressors) if i != position]
    weights = -np.delete(relation.weights, position) / relation.weights[position]
    relative_errors = relation.standard_errors / np.abs(relation.weights)
    errors = np.abs(weights) * (np.delete(relative_errors, position) + relative_errors[position] + 1e-11)
    if relation.is_logarithmic:
        features = [feature for regressor in regressors for feature in regressor.features]
        powers = np.rint(2 * weights) / 2
        if len(set(features)) < len(features) and (np.abs(powers) != 1).any():
            return  # Powers of two factors of one column can approximate any smooth curve.
        if (np.abs(weights - powers) <= 0.02 + 5 * errors).all() and powers.all() and np.abs(powers).max() <= 3:
            pairs = zip(regressors, powers.tolist(), strict=True)
            yield (Term(1.0, tuple(sorted(pairs, key=lambda pair: pair[0].features))),)
        return
    for rounded in dict.fromkeys(tuple(map(_round_weight, weights, width * errors, strict=True)) for width in (4, 1)):
        if all(rounded):
            weighted = sorted(zip(regressors, rounded, strict=True), key=lambda pair: pair[0].features)
            yield tuple(Term(weight, ((regressor, 1),)) for regressor, weight in weighted)


def _round_weight(weight: float, error: float) -> float:
    """Return a round number within `error` of `weight`, or the reciprocal of one, as in a mean."""
    if not (rounded := find_roundest_number(weight - error, weight + error)):
        return rounded
    reciprocal = find_roundest_number(1 / (weight + error), 1 / (weight - error))
    return 1 / reciprocal if count_significant_digits(reciprocal) < count_significant_digits(rounded) else rounded


def count_weight_digits(weight: float) -> int:
    return min(map(count_significant_digits, (weight, 1 / weight)))


def count_significant_digits(number: float) -> int:
    return len(f"{abs(number):.12e}".partition("e")[0].rstrip("0")) - 1


def _list_tolerances(
    index: FeatureIndex, result: int, terms: tuple[Term, ...], values: FloatArray
) -> Iterator[tuple[bool, float, float]]:
    """Yield `(is_approximate, absolute, relative)` for a rounded result, then for rounded operands too."""
    yield False, *get_rounding_tolerances(index, result)
    operands = {feature for term in terms for base, _ in term.factors for feature in base.features}
    if any(index.features[i].scale != "number" for i in (result, *operands)):
        return
    tolerance, actual = index.features[result].step / 2, values[:, result]
    if len(terms) > 1:
        tolerance += sum(abs(weight) * index.features[factors[0][0].features[0]].step / 2 for weight, factors in terms)
    elif len(operands) > 1:
        for base, power in terms[0].factors:
            if not base.operands and (step := index.features[base.feature].step) < 1:  # An integer is an exact count.
                magnitudes = np.maximum(np.abs(values[:, base.feature]), step or 1)
                tolerance += abs(power) * step / 2 * float(np.nan_to_num(np.abs(actual) / magnitudes).max())
    if tolerance <= 0.15 * actual.std():
        yield True, find_roundest_number(tolerance * 1.001, tolerance * 1.2), 1e-6


def _fit_intercept(errors: FloatArray, tolerances: FloatArray, step: float) -> tuple[float, int]:
    """Return the roundest constant (a multiple of a nonzero `step`) that fits most `errors`, and their number."""
    low, high, count = find_best_overlap(errors - tolerances, errors + tolerances)
    return step * math.floor((low + high) / 2 / step + 1e-3) if step else find_roundest_number(low, high), count


def _fit_multiplier(actual: FloatArray, computed: FloatArray, tolerances: FloatArray) -> tuple[float, int]:
    """Return the roundest weight with which `computed` fits most of `actual`, or 0, and the number of such rows."""
    rows = np.abs(computed) > 1e-99
    ratios, widths = actual[rows] / computed[rows], tolerances[rows] / np.abs(computed[rows])
    low, high, count = find_best_overlap(ratios - widths, ratios + widths)
    if low <= 0 <= high:
        return 0.0, 0
    ratio = float(np.median(ratios))
    is_exact = np.mean(np.abs(ratios - ratio) <= 1e-11 * abs(ratio)) >= 0.9
    center, error = (ratio, 1e-11 * abs(ratio)) if is_exact else ((low + high) / 2, (high - low) / 2)
    return _round_weight(center, error), count


def _has_overfitted_weight(search: RuleSearch, terms: tuple[Term, ...]) -> bool:
    """Whether a weight other than 1 rests on the few people in whom its column differs from the median."""
    columns = [search.sample[:, factors[0][0].features[0]] for weight, factors in terms if factors and abs(weight) != 1]
    min_count = max(4, search.people.min_people)
    return any((np.abs(column - np.nanmedian(column)) > 0).sum() < min_count for column in columns)


def _preserves_grid(index: FeatureIndex, rule: FormulaRule, values: FloatArray) -> bool:
    """Whether the result is also a multiple of its step for perturbed operands."""
    perturbed, step = values.copy(), index.get_step(rule.result)
    for shift, feature in enumerate(rule.operands):
        perturbed[:, feature] = np.roll(perturbed[:, feature], shift) + index.features[feature].step
    results = np.nan_to_num(rule.evaluate(perturbed, index))
    return bool(step <= 1e-9 * np.abs(results).max() or np.abs(results / step - np.rint(results / step)).max() < 1e-3)
