"""Conversion of expressions to text that the parser accepts."""

import sys

from ctsyn_core.formatting import format_list
from ctsyn_core.table.intervals import Interval
from ctsyn_core.table.rules.expression.operators import COMPARISONS
from ctsyn_core.table.rules.expression.tree import Expression
from ctsyn_core.table.rules.feature_index import FeatureIndex, format_date

_PRECEDENCES = dict.fromkeys(COMPARISONS, 0) | {"+": 1, "−": 2, "×": 3, "/": 3, "^": 4}
_POWER_FORMATS = {0.5: "√{}", 2: "{}²", 3: "{}³"}


def format_expression(expression: Expression, index: FeatureIndex, min_precedence: int = 0) -> str:
    """Format an expression that discovery built, in parentheses if its precedence is below `min_precedence`."""
    operator, operands, precedence = expression.operator, expression.operands, _PRECEDENCES.get(expression.operator, 9)
    if operator == "is":
        text = format_levels(index, expression.feature, expression.intervals)
        return f"({text})" if min_precedence else text
    if operator == "column":
        return index.get_name(expression.feature)
    if operator == "date_constant":
        return format_date(expression.value)
    if operator == "constant":
        text = f"{expression.value:.15g}"
        return f"{text}e0" if text in index.columns.column_types else text
    first_precedence = precedence + (operator == "^") if precedence < 9 else 0
    texts = [
        format_expression(operand, index, precedence + 1 if i and precedence < 9 else first_precedence)
        for i, operand in enumerate(operands)
    ]
    if operator == "+":
        signed = [f"− {t[1:]}" if o.operator == "−" else f"+ {t}" for o, t in zip(operands, texts, strict=True)]
        text = " ".join([texts[0], *signed[1:]])
    elif operator == "−":
        text = f"−{texts[0]}"
    elif operator == "^":
        text = _POWER_FORMATS.get(operands[1].value, "{}^{}").format(*texts)
    else:
        text = f" {operator} ".join(texts) if operator in _PRECEDENCES else f"{operator}({', '.join(texts)})"
    return f"({text})" if precedence < min_precedence else text


def format_levels(index: FeatureIndex, feature: int, intervals: list[Interval]) -> str:
    """List the levels in `intervals`, or the other levels if they are fewer."""
    included = index.select_levels(feature, intervals)
    excluded = sorted(set(range(len(index.features[feature].levels))) - set(included))
    is_negated = len(excluded) < len(included)
    labels = [index.format_value(feature, level) for level in (excluded if is_negated else included)]
    return f"{index.get_name(feature)} is {'not ' * is_negated}{format_list(labels, 'or', sys.maxsize)}"


def format_names(index: FeatureIndex, features: list[int] | tuple[int, ...]) -> str:
    return format_list(index.get_names(features), max_count=sys.maxsize)
