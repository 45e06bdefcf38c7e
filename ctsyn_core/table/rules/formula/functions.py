"""Discovery of formulas that call one function: date parts, completed years, check digits, extrema and means."""

import numpy as np

from ctsyn_core.table.rules.discovery import RuleSearch
from ctsyn_core.table.rules.expression.operators import DATE_PARTS, FUNCTIONS
from ctsyn_core.table.rules.expression.tree import Expression, make_call, make_column, make_difference
from ctsyn_core.table.rules.formula.rule import FormulaRule, add_formula, build_formula
from ctsyn_core.table.rules.terms import list_calls

_SCREENING_ROW_COUNT = 60
_DAYS_PER_YEAR = 365.2425


def discover_function_formulas(search: RuleSearch) -> None:
    """Compare each call with all quantities at once, up to its sign and an integer offset."""
    index, head = search.index, search.sample[:_SCREENING_ROW_COUNT]
    results = [i for i in index.quantities if search.unique_counts[i] > 1]
    table = head[:, results].clip(-1e99, 1e99)
    changes, scales = np.diff(table, axis=0), np.array([index.features[i].scale for i in results], str)
    # Rounding is allowed for in fractions only, since many whole numbers would match within 1.
    tolerances = 1e-6 + np.array([index.get_step(i) % 1 for i in results]) * (scales == "number")
    for call in list_calls(index, search.sample):
        computed = call.evaluate(head, index)
        is_informative = (np.abs(changes) + np.abs(np.diff(computed))[:, None]) > 0
        is_informative &= scales == call.infer_type(index)
        for sign in (1, -1):
            is_match = is_informative & (np.abs(changes - sign * np.diff(computed)[:, None]) < tolerances)
            for i in np.flatnonzero(is_match.sum(axis=0) > 0.7 * is_informative.sum(axis=0).clip(4)):
                offset = round(float(np.nanmedian(table[:, i] - sign * computed)))
                if sign < 0:
                    add_formula(search, results[i], make_difference(offset, call))
                else:
                    constant = [offset if offset > 0 else make_call("−", -offset)] * bool(offset)
                    add_formula(search, results[i], make_call("+", call, *constant))
    _discover_ages(search, [i for i in results if index.features[i].scale == "number" and index.get_step(i) == 1])


def _discover_ages(search: RuleSearch, results: list[int]) -> None:
    """Find the completed years from a date to one reference date, such as the day of an export."""
    sample = search.sample[:500]
    for date in (i for i in search.index.quantities if search.index.features[i].scale == "date"):
        midpoints = sample[:, [date]] + (sample[:, results].clip(-999, 999) + 0.5) * _DAYS_PER_YEAR
        steps = np.abs(np.diff(midpoints, axis=0))
        for i in np.flatnonzero((steps < 367).sum(axis=0) > 0.9 * (steps >= 0).sum(axis=0).clip(8)):
            # The reference date is within half a year of each midpoint. Prefer the first or last day of a month.
            days = np.round(np.nanmedian(midpoints[:, i])) + np.arange(-180, 181)
            ages = FUNCTIONS["years"].compute(sample[:, [date]], days)
            errors = (np.abs(ages - sample[:, [results[i]]]) > 0).sum(axis=0)
            days = days[errors == errors.min()]
            boundaries = days[DATE_PARTS["month"].compute(days - 1) != DATE_PARTS["month"].compute(days + 1)]
            reference = Expression(operator="date_constant", value=np.floor(np.median([*boundaries[:1]] or days)))
            add_formula(search, results[i], make_call("years", make_column(date), reference))


def discover_extrema(search: RuleSearch) -> None:
    """Find the columns that bound several others and always equal one of them."""
    index, head = search.index, search.sample[: 5 * _SCREENING_ROW_COUNT]
    features = np.array([i for i in index.numeric_features if search.unique_counts[i] > 1], int)
    table = np.array([index.get_numbers(head, feature) for feature in features.tolist()])
    for position, result in reversed(list(enumerate(features.tolist()))):
        is_equal, allowed = table == table[position], search.count_allowed_exceptions(result)
        for name, exceeds in (("max", np.greater), ("min", np.less)) if result in index.quantities else ():
            is_bounded = exceeds(table, table[position]).sum(axis=1) <= allowed
            is_bounded[position] = False
            operands = sorted(np.flatnonzero(is_bounded & is_equal.any(axis=1)), key=lambda i: is_equal[i].sum())
            for i in list(operands):  # Drop the operands that hardly ever decide the result alone.
                if (is_equal[i] & (is_equal[operands].sum(axis=0) == 1)).sum() < 2:
                    operands.remove(i)
            if len(operands) > 1:
                add_formula(search, result, make_call(name, *map(make_column, features[sorted(operands)].tolist())))


def discover_means(search: RuleSearch) -> None:
    """Replace each sum that is the mean of those operands that are not blank."""
    index, values = search.index, search.values
    for rule in [rule for rule in search.rules if isinstance(rule, FormulaRule) and not rule.is_user_defined]:
        is_partial = index.has_blank(values, rule.operands) & ~index.is_blank(values, rule.result)
        if rule.expression.operator == "+" and rule.drops == (rule.result,) and is_partial.any():
            mean = build_formula(search, rule.result, make_call("mean", *map(make_column, rule.operands)))
            if mean.find_violations(values, index).sum() <= search.count_allowed_exceptions(rule.result):
                search.replace_rule(rule, mean)
