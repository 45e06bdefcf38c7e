"""Discovery of `FormulaRule`s: for each relation, the choice of the column to derive."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from ctsyn_core.table.rules.discovery import RuleSearch
from ctsyn_core.table.rules.formula.fitting import (
    FormulaFit,
    count_significant_digits,
    count_weight_digits,
    fit_formula,
)
from ctsyn_core.table.rules.formula.relations import LinearRelation, find_relations
from ctsyn_core.table.rules.formula.rule import FormulaRule

MAX_BLOCKS = 6
BLOCK_SIZE = 25


def discover_formulas(search: RuleSearch) -> None:
    fits_by_relation: dict[frozenset, list[FormulaFit]] = {}
    attempt_counts: Counter[frozenset] = Counter()
    index, responses = search.index, set(search.index.numeric_features)
    # With k exceptions, one of k + 1 disjoint blocks has none.
    block_count = min(search.count_allowed_exceptions() + 1, MAX_BLOCKS)
    blocks = np.array_split(search.sample[: block_count * BLOCK_SIZE], block_count) if block_count > 1 else []
    for rows in [search.sample, *blocks]:
        for relation in find_relations(index, rows, index.numeric_features, responses):
            key = frozenset([*relation.regressors, relation.is_logarithmic])
            attempt_counts[key] += 1
            if not fits_by_relation.get(key) and (rows is search.sample or attempt_counts[key] <= 2):
                fits = sorted(_list_fits(search, relation), key=_score_fit, reverse=True)
                # A coarse column can absorb an exception in a weight that is slightly off.
                max_digits = min((_count_digits(fit) for fit in fits if fit.has_exceptions), default=math.inf)
                fits = [fit for fit in fits if _count_digits(fit) <= max_digits or fit.has_exceptions]
                fits_by_relation[key] = [
                    fit for fit in fits if _is_simple(fit) or (rows is search.sample and not fit.has_exceptions)
                ]
        responses -= {fit.rule.result for fits in fits_by_relation.values() for fit in fits}
    groups = [fits for fits in fits_by_relation.values() if fits]
    exact_rules = [fit.rule for fits in groups for fit in fits if fit.is_exact and fit.has_consistent_rounding]
    for fits in sorted(groups, key=_rank_relation):
        for fit in fits:
            rule = fit.rule if fit.is_exact else _prefer_exact_rule(search, fit.rule, exact_rules)
            allowed = 0 if fit.is_approximate else search.count_allowed_exceptions(rule.result)
            if all(search.can_write(i, *rule.reads) for i in rule.writes) and search.add_if_valid(rule, allowed):
                break


def _count_digits(fit: FormulaFit) -> int:
    return sum(count_weight_digits(term.weight) for term in fit.terms)


def _is_simple(fit: FormulaFit) -> bool:
    """Whether `fit` has too few free parameters to be a close regression on a subset of the rows."""
    weights = {abs(term.weight) for term in fit.terms if term.factors} - {1}
    return not fit.is_approximate and (len(weights) <= 2 or max(map(count_significant_digits, weights)) <= 2)


def _score_fit(fit: FormulaFit) -> tuple[float, ...]:
    # Deriving the column of largest spread leaves the point masses and steps of the others to the generator.
    rule, spread = fit.rule, fit.spread * (1.2 if all(term.weight > 0 for term in fit.terms) else 1)
    return (
        not fit.has_exceptions,
        not fit.is_approximate,
        fit.has_consistent_rounding,
        fit.is_exact,
        rule.blank_is_zero,
        spread,
        rule.result,
    )


def _rank_relation(fits: list[FormulaFit]) -> tuple[int, ...]:
    """Return a sort key that prefers relations with only one derivable column, then simpler formulas."""
    best, result_count = fits[0], len({fit.rule.result for fit in fits if fit.has_consistent_rounding})
    digit_count = sum(count_significant_digits(term.weight) for term in best.terms)
    complexity = len(best.rule.operands), len(best.terms), digit_count
    return best.has_exceptions, best.is_approximate, min(result_count, 2) or 3, *complexity


def _prefer_exact_rule(search: RuleSearch, rule: FormulaRule, exact_rules: list[FormulaRule]) -> FormulaRule:
    """Avoid double rounding: given `discount = round(0.1 * x)`, prefer `x - discount` to `round(0.9 * x)`."""
    ancestors = search.find_ancestors(*rule.reads)
    for other in exact_rules:
        roots = search.find_ancestors(*other.reads) - search.writers.keys()
        if other.result == rule.result and other.result in other.drops and roots <= ancestors:
            return other
    return rule


def _list_fits(search: RuleSearch, relation: LinearRelation) -> Iterator[FormulaFit]:
    index, regressors = search.index, relation.regressors
    features = [feature for regressor in regressors for feature in regressor.features]
    derivable = [i for i in features if features.count(i) == 1 and i in index.quantities and i not in search.writers]
    spreads = {
        (position, regressor.feature): round(float(spread), 6) / (2 if regressor.feature == index.target else 1)
        for position, (regressor, spread) in enumerate(zip(regressors, relation.spreads, strict=True))
        if regressor.feature in derivable
    }
    candidates = sorted(spreads.items(), key=lambda item: item[1], reverse=True)[:5]
    for (position, result), spread in candidates:
        has_blanks = any(index.is_blank(search.sample, feature).any() for feature in features if feature != result)
        fit = fit_formula(search, relation, position, blank_is_zero=True) if has_blanks else None
        if not (fit := fit or fit_formula(search, relation, position, blank_is_zero=False)):
            continue
        yield fit._replace(spread=spread)
        for end in (node.features[0] for node in fit.rule.expression.walk() if node.operator == "time"):
            # A duration is easier to model than an end time that jumps at midnight.
            yield fit._replace(rule=fit.rule.model_result(end), spread=2 * spread)
        if fit.is_exact and fit.has_consistent_rounding and not relation.is_logarithmic:
            continue  # An exact sum can be solved directly for its column of largest spread.
        for (_, operand), operand_spread in candidates:
            if operand_spread > 2 * spread and _is_invertible(search, fit.rule, operand):
                yield fit._replace(rule=fit.rule.model_result(operand), spread=0.99 * operand_spread)


def _is_invertible(search: RuleSearch, rule: FormulaRule, operand: int) -> bool:
    """Whether the result determines `operand` in nearly every row, and `operand` has a fine resolution."""
    nonzero_rate = (np.abs(search.sample[:, [rule.result, *rule.operands]]) > 0).all(axis=1).mean()
    is_continuous = search.unique_counts[operand] >= min(0.5 * len(search.values), 100)
    return bool(nonzero_rate >= 0.95 and is_continuous and not rule.blank_is_zero)
