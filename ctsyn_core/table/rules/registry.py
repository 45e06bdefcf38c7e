"""The lists of rule types and of discovery steps."""

from collections.abc import Callable
from typing import Any

from ctsyn_core.table.features import FloatArray
from ctsyn_core.table.people import People
from ctsyn_core.table.rules import constant_sum, inequality, lookup_search, one_hot, permutation, ratio_inequality
from ctsyn_core.table.rules.base import Rule
from ctsyn_core.table.rules.conditional_value import ConditionalValueRule
from ctsyn_core.table.rules.conditional_value_search import discover_conditional_values
from ctsyn_core.table.rules.constraint import ConstraintRule
from ctsyn_core.table.rules.discovery import RuleSearch, find_distinct_records
from ctsyn_core.table.rules.feature_index import FeatureIndex
from ctsyn_core.table.rules.formula import branches, functions
from ctsyn_core.table.rules.formula.rule import FormulaRule
from ctsyn_core.table.rules.formula.search import discover_formulas
from ctsyn_core.table.rules.lookup import LookupRule
from ctsyn_core.table.rules.regions import combinations, quantities
from ctsyn_core.table.rules.user_rules import add_user_rules

RULE_TYPES: list[type[Rule]] = [
    ConditionalValueRule,
    ConstraintRule,
    FormulaRule,
    LookupRule,
    constant_sum.ConstantSumRule,
    inequality.InequalityRule,
    one_hot.OneHotRule,
    permutation.PermutationRule,
    ratio_inequality.RatioInequalityRule,
]
DISCOVERY_STEPS: list[Callable[[RuleSearch], None]] = [
    one_hot.discover_one_hot_groups,
    permutation.discover_permutations,
    lookup_search.discover_lookups,
    functions.discover_function_formulas,
    discover_formulas,
    constant_sum.discover_constant_sums,
    functions.discover_means,
    functions.discover_extrema,
    lookup_search.discover_derived_key_lookups,
    branches.discover_piecewise_formulas,
    lookup_search.discover_comparisons,
    discover_conditional_values,
    inequality.discover_inequalities,
    ratio_inequality.discover_ratio_inequalities,
    inequality.model_user_gaps,
    combinations.discover_distinct_values,
    combinations.discover_unobserved_pairs,
    combinations.discover_split_dates,
    quantities.discover_bounded_sums,
    quantities.discover_subtotals,
    quantities.discover_gaps,
]
"""Earlier steps have priority in writing a feature."""


def discover_rules(index: FeatureIndex, values: FloatArray, people: People) -> tuple[list[Rule], list[Rule]]:
    """Return the enabled rules, and the discovered rules that the card's `rules_off` disables."""
    search = RuleSearch(index, values, people).select_rows(find_distinct_records(values, index))
    for step in [add_user_rules, *DISCOVERY_STEPS]:
        step(search)
    # Filter only after the search, which would otherwise find a disabled rule again in an equivalent form.
    rules, entries = [rule.add_qualifiers(index) for rule in search.rules], index.columns.card.rules_off
    disabled = [rule for rule in rules if not rule.is_user_defined and any(map(rule.matches, entries))]
    return [rule for rule in rules if rule not in disabled], disabled


def load_rule(kind: str = "", **fields: Any) -> Rule:
    for rule_type in RULE_TYPES:
        if rule_type.type_name == kind:
            return rule_type.model_validate(fields)
    raise ValueError(f'"{kind}" is not a rule type')
