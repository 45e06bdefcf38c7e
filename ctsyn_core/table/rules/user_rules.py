"""Conversion of the card's `rules` to rule objects, each enforced by construction where possible."""

import re
from collections.abc import Iterator

import numpy as np

from ctsyn_core.errors import CTSynError
from ctsyn_core.table.intervals import complement_intervals
from ctsyn_core.table.rules import one_hot
from ctsyn_core.table.rules.base import Rule
from ctsyn_core.table.rules.conditional_value import RuleCondition
from ctsyn_core.table.rules.conditional_value_search import build_conditional_value, can_write_value
from ctsyn_core.table.rules.constraint import build_constraint
from ctsyn_core.table.rules.discovery import RuleSearch
from ctsyn_core.table.rules.expression.parser import SYNTAX_HINT, ExpressionParser, build_alternation
from ctsyn_core.table.rules.expression.printer import format_expression
from ctsyn_core.table.rules.expression.tree import (
    Expression,
    make_call,
    make_cell,
    make_column,
    solve_equation,
)
from ctsyn_core.table.rules.formula.rule import BLANK_AS_ZERO_SUFFIX, build_formula
from ctsyn_core.table.rules.inequality import create_inequality
from ctsyn_core.table.rules.lookup import fit_lookup
from ctsyn_core.table.rules.lookup_search import fit_bands
from ctsyn_core.table.rules.permutation import build_permutation
from ctsyn_core.table.rules.ranges import require_value_feature
from ctsyn_core.table.rules.regions.combinations import fit_observed_pairs
from ctsyn_core.table.rules.terms import CALENDAR_PARTS


def add_user_rules(search: RuleSearch) -> None:
    """Add the card's rules. They precede discovery, so that they write their columns."""
    for text in dict.fromkeys(filter(None, map(str.strip, search.index.columns.card.rules))):
        try:
            sentence_rule = _parse_sentence(search, text)
            for rule in [sentence_rule.model_copy(update={"text": text})] if sentence_rule else _parse(search, text):
                _check_rule(search, rule)
                search.add_rule(rule.model_copy(update={"is_user_defined": True}))
        except CTSynError as error:
            raise CTSynError(f'Your rule "{text}" cannot be used. {error}') from error


def _check_rule(search: RuleSearch, rule: Rule) -> None:
    index, values = search.index, search.values
    is_violated = rule.find_violations(values, index)
    if "blank" not in rule.text:  # Otherwise, rows with blanks can obey it non-trivially.
        features = [index.value_features[name] for name in rule.columns if name in index.value_features]
        is_violated = is_violated | index.has_blank(values, features)
    if is_violated.all() and not index.columns.card.describes_estimate:
        raise CTSynError("No real row obeys it, so there is nothing to learn such rows from. Correct it.")


def _parse_sentence(search: RuleSearch, text: str) -> Rule | None:
    """Parse the forms that list columns, or return None. Their tables are fitted to the real rows."""
    index, names = search.index, {name.strip(): name for name in search.index.columns.column_types}
    name = rf"""["'`]?{build_alternation(names)}["'`]?"""
    columns, number = rf"(?P<columns>{name}(?:(?:, | and ){name})*)", r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?"
    part = rf"(?:The (?P<part>{'|'.join(CALENDAR_PARTS)}) of )??"
    thresholds = "(?:, which changes at (?P<thresholds>.+))?"
    forms = {
        "lookup": rf"(?:{part}{columns}|(?P<term>.+?)) decides? (?P<result>{name}){thresholds}",
        "one_hot": rf"(?P<quantifier>Exactly|At most) one of {columns} is set",
        "sum": rf"{columns} add up to (?P<total>{number})",
        "permutation": rf"{columns} are a permutation of (?P<start>\d{{1,9}}) to (?P<end>\d{{1,9}})",
        "combinations": rf"{columns} occur only in known combinations",
    }
    form, match = next(((f, m) for f in forms if (m := re.fullmatch(forms[f], text, re.DOTALL))), ("", None))
    if not match:
        return None

    def list_features(group: str) -> list[int]:
        matched_names = re.findall(rf"""({build_alternation(names)})["'`]?(?:, | and |$)""", match[group])
        return [require_value_feature(index, names[name]) for name in dict.fromkeys(matched_names)]

    features = list_features("columns") if match["columns"] else []
    if form == "lookup":
        keys = [make_column(i) if i in index.quantities else make_cell(i) for i in features]
        keys = keys or [ExpressionParser(index, match["term"]).parse_rule()[0]]
        return _build_lookup(search, keys, list_features("result")[0], match["part"], match["thresholds"])
    if form == "combinations":
        if len(features) != 2 or not set(features) <= set(index.categories):
            raise CTSynError("It needs two categorical columns.")
        return fit_observed_pairs(search, *features)[0]
    if form == "one_hot":
        _require_writable(search, features)
        return one_hot.build_one_hot(search, features, is_exhaustive=match["quantifier"] == "Exactly")
    (total := make_call("+", *map(make_column, features))).infer_type(index)
    if form == "sum":
        return _build_equation(search, total, make_call("+", float(match["total"])), None, False)
    if int(match["end"]) - int(match["start"]) + 1 != len(features):
        raise CTSynError(f"It lists {len(features)} columns, so it needs as many ranks.")
    _require_writable(search, features)
    return build_permutation(index, features, int(match["start"]))


def _require_writable(search: RuleSearch, features: list[int], *reads: int) -> None:
    for feature in features:
        if not search.can_write(feature, *reads):
            raise CTSynError(f'"{search.index.get_name(feature)}" is already determined, or would depend on itself.')


def _build_lookup(
    search: RuleSearch, keys: list[Expression], result: int, part: str | None, thresholds: str | None
) -> Rule:
    *groups, key = keys
    key = make_call(part, key) if part else key
    _require_writable(search, [result], *(feature for other in keys for feature in other.features))
    if len(groups) > (not part) or not key.features:
        raise CTSynError("A lookup reads a column, and has at most two keys, or one with a date part.")
    key.infer_type(search.index)
    if thresholds and key.operator != "cell":
        key = make_call("band", key, table=(tuple(sorted(_parse_threshold(search, key, thresholds))),))
    elif key.operator not in ("cell", "mod", part):
        bands = None if groups else fit_bands(search, key, result)
        key = bands or (key if key.operands else make_cell(key.feature))
    keys = [*(make_cell(group.feature) for group in groups), key]
    if not (rule := fit_lookup(search, keys, result)):
        raise CTSynError(f"No key is shared by {search.people.min_people} people, so no entry can be stored.")
    return rule


def _parse_threshold(search: RuleSearch, key: Expression, thresholds: str) -> list[float]:
    if key.feature >= 0:
        column = search.index.get_name(key.feature)
        return [search.index.columns.encode_value(column, text)[1] for text in thresholds.split(", ")]
    try:
        return list(map(float, thresholds.split(", ")))
    except ValueError:
        raise CTSynError(f'The thresholds "{thresholds}" of an expression must be numbers.') from None


def _parse(search: RuleSearch, text: str) -> Iterator[Rule]:
    index, blank_is_zero = search.index, text.endswith(BLANK_AS_ZERO_SUFFIX)
    source = re.sub(" is the day of (.+)", r" = date(\1)", text.removesuffix(BLANK_AS_ZERO_SUFFIX))
    consequent, condition, is_equivalence = ExpressionParser(index, source).parse_rule()
    is_equation = consequent.operator == "=" and not is_equivalence
    # An equation can convert between scales, as `serial = date + 25569` does.
    tests = [*consequent.operands, condition] if is_equation else [consequent, condition]
    types = [test.infer_type(index) if test else "condition" for test in tests]
    if not consequent.features or set(types[-1 if is_equation else 0 :]) != {"condition"}:
        raise CTSynError(SYNTAX_HINT)
    rule = None
    if is_equation and "condition" not in types[:2]:
        rule = _build_equation(search, consequent.operands[0], consequent.operands[1], condition, blank_is_zero)
    elif condition:
        rule = _build_conditional_value(search, consequent, condition, is_equivalence)
    if rule:
        yield rule.model_copy(update={"text": text})
    elif condition:
        test = make_call("=", consequent, condition) if is_equivalence else _make_implication(condition, consequent)
        yield build_constraint(index, "user", test, text)
    else:
        yield from _split_conjunction(search, consequent.list_operands("and"), text)


def _make_implication(condition: Expression, consequent: Expression) -> Expression:
    return make_call("or", make_call("not", condition), consequent)


def _build_equation(
    search: RuleSearch, left: Expression, right: Expression, condition: Expression | None, blank_is_zero: bool
) -> Rule:
    """Derive a column that stands alone on one side or, failing that, the one with the most distinct values."""
    index, equation = search.index, make_call("=", left, right)
    features = sorted(equation.features, key=lambda i: (make_column(i) not in (left, right), -search.unique_counts[i]))
    for feature in features:
        expression = solve_equation(left, right, feature)
        reads = [*equation.features, *(condition.features if condition else [])]
        if not expression or not search.can_write(feature, *(i for i in reads if i != feature)):
            continue
        is_category = expression.infer_type(index) == "category"
        if is_category and any(
            node.operator == "column" and node.infer_type(index) == "category" for node in expression.walk()
        ):
            raise CTSynError("The values of a categorical result must be quoted levels, not other columns.")
        if feature in index.level_numbers and not is_category:
            numbers = index.level_numbers[feature].tolist()
            table = tuple(sorted((number, level) for level, number in enumerate(numbers) if not np.isnan(number)))
            expression = make_call("lookup", expression, table=table)
        elif is_category != (feature in index.categories):
            continue
        expression = make_call("if", condition, expression, make_cell(feature)) if condition else expression
        return build_formula(search, feature, expression, blank_is_zero=blank_is_zero, text="")
    equation.infer_type(index)
    return build_constraint(index, "user", _make_implication(condition, equation) if condition else equation, "")


def _build_conditional_value(
    search: RuleSearch, consequent: Expression, condition: Expression, is_equivalence: bool
) -> Rule | None:
    if not {consequent.operator, condition.operator} <= {"is", "in"} or len(consequent.intervals) != 1:
        return None
    (value, high), source = consequent.intervals[0], condition.feature
    if value != high or not condition.intervals or not can_write_value(search, consequent.feature, value, source):
        return None
    others = complement_intervals(condition.intervals, search.index.get_step(source))
    when, unless = (RuleCondition(feature=source, intervals=intervals) for intervals in (condition.intervals, others))
    return build_conditional_value(search, consequent.feature, value, when, unless if is_equivalence else None)


def _split_conjunction(search: RuleSearch, tests: tuple[Expression, ...], text: str) -> Iterator[Rule]:
    """Yield a rule for each inequality between two columns, and one for the other `tests`."""
    index, others = search.index, []
    for test in tests:
        if test.operator not in "<≤>≥" or any(operand.operator != "column" for operand in test.operands):
            others.append(test)
            continue
        lower, upper = test.features[:: 1 if test.operator in "<≤" else -1]
        label = text if len(tests) == 1 else format_expression(test, index)
        yield create_inequality(index, lower, upper, test.operator in "<>", label)
    if others:
        yield build_constraint(index, "user", make_call("and", *others), text)
