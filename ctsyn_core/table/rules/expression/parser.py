"""A recursive descent parser for users' rules. Nothing is passed to `eval`.

    rule       = condition [("whenever" | "exactly when") condition]
    condition  = comparisons joined by "and", "or" and "not"
    comparison = operand {comparator operand} | column "is" ["not"] values
    operand    = arithmetic over columns, constants and functions | a cell of the column that it is compared with

Column names and cells need no quotes although they can contain operators, so there is no separate tokenizer.
"""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ctsyn_core.errors import CTSynError
from ctsyn_core.table.intervals import complement_intervals, make_point_intervals
from ctsyn_core.table.rules.expression.operators import FUNCTIONS, SECONDS_PER_DAY
from ctsyn_core.table.rules.expression.tree import Expression, make_call, make_cell, make_column, make_test
from ctsyn_core.table.rules.feature_index import FeatureIndex
from ctsyn_core.table.rules.ranges import parse_range, require_value_feature

SYNTAX_HINT = "Write a bound, a comparison or a formula, such as age >= 18, start < end or total = qty * price."
MAX_DEPTH = 25
_COMPARATORS = {"<=": "≤", ">=": "≥", "!=": "≠", "==": "=", "is never the same as": "≠"} | {c: c for c in "<>=≤≥≠"}
_COMPARATORS |= {"is less than": "<", "is below": "<", "is before": "<", "is at most": "≤", "is never after": "≤"}
_COMPARATORS |= {"is at least": "≥", "is from": "≥"}
_WORD_END = r"(?![^\W²³]|\.\d)"
_QUOTED = r"""(?P<quote>["'`])(?P<quoted>(?:(?!(?P=quote)).)*)(?P=quote)"""


def build_alternation(texts: Iterable[str]) -> str:
    """Return a pattern that matches the longest of `texts`."""
    return f"(?:{'|'.join(map(re.escape, sorted(filter(None, texts), key=len, reverse=True))) or '(?!)'})"


_COMPARATOR = rf"(?:{build_alternation(_COMPARATORS)}(?!(?<=\w)\w))"


class _Operand(NamedTuple):
    text: str
    expression: Expression | None
    error: CTSynError | None = None
    """Why `text` is not an expression, if it starts like one."""

    @property
    def feature(self) -> int | None:
        return self.expression.feature if self.expression and self.expression.operator == "column" else None


class ExpressionParser:
    def __init__(self, index: FeatureIndex, text: str) -> None:
        self.index, self.text, self.position, self.depth = index, text, 0, 0
        self.names = {name.strip(): name for name in index.columns.column_types}
        self.result_column = ""
        """The left side of the rule, whose levels the quoted values of an `if` refer to."""

    def parse_rule(self) -> tuple[Expression, Expression | None, bool]:
        """Return the consequent, its condition if there is one, and whether the two are equivalent."""
        consequent = self._parse_condition()
        connective = self._accept(r"(whenever|exactly when)\b")
        condition = self._parse_condition() if connective else None
        if self.text[self.position :].strip():
            raise self._make_error()
        return consequent, condition, bool(connective and connective[0].endswith("when"))

    def _accept(self, pattern: str) -> re.Match[str] | None:
        if match := re.compile(rf"\s*(?:{pattern})", re.DOTALL).match(self.text, self.position):
            self.position = match.end()
        return match

    def _make_error(self) -> CTSynError:
        rest = self.text[self.position :].strip()
        return CTSynError(f'Nothing at the start of "{rest}" is a column or fits here. ' * bool(rest) + SYNTAX_HINT)

    def _parse_nested(self, parse: Callable[[], Expression]) -> Expression:
        self.depth += 1
        try:
            if self.depth > MAX_DEPTH:
                raise CTSynError(f"It is nested more than {MAX_DEPTH} levels deep.")
            return parse()
        finally:
            self.depth -= 1

    def _parse_condition(self, operator: str = "or") -> Expression:
        operands: list[Expression] = []
        while not operands or self._accept(rf"{operator}\b"):
            operands.append(self._parse_condition("and") if operator == "or" else self._parse_comparison())
        return make_call(operator, *operands)

    def _parse_comparison(self) -> Expression:
        start = self.position
        if (name := self._accept_name()) is not None and self._accept(rf"(?!{_COMPARATOR})is\s"):
            return self._parse_membership(name)
        self.position = start
        if name is None and self._accept(r"not\b"):
            return make_call("not", self._parse_nested(self._parse_comparison))
        operands, comparators = [self._parse_operand(None)], []
        while match := self._accept(_COMPARATOR):
            comparators.append(_COMPARATORS[match[0].strip()])
            operands.append(self._parse_operand(operands[-1].feature))
        if not comparators:
            return self._require_expression(operands[0])
        pairs = zip(pairwise(operands), comparators, strict=True)
        return make_call("and", *(self._build_comparison(a, comparator, b) for (a, b), comparator in pairs))

    def _parse_membership(self, name: str) -> Expression:
        index, is_negated = self.index, self._accept(r"not\b")
        features = [i for i, feature in enumerate(index.features) if feature.column == name]
        labels = {
            index.format_value(i, v): (i, float(v)) for i in features for v in range(len(index.features[i].levels))
        }
        item = rf"""(?:{build_alternation(labels)}{_WORD_END}|"[^"]*"|'[^']*'|blank\b)"""
        if not (match := self._accept(rf"{item}(?:(?:, {item})* or {item})*|[^\s,()]+")):
            raise self._make_error()
        texts = re.findall(item, match[0]) or [match[0].strip()]
        cells = [labels.get(t) or index.columns.encode_value(name, t.strip("\"'") * (t != "blank")) for t in texts]
        if len({feature for feature, _ in cells}) > 1:
            raise CTSynError(f'Test the values and the blanks of "{name}" in separate conditions.')
        feature, intervals = cells[0][0], make_point_intervals(value for _, value in cells)
        return make_test(
            "is", feature, complement_intervals(intervals, index.get_step(feature)) if is_negated else intervals
        )

    def _parse_operand(self, compared_feature: int | None) -> _Operand:
        end = rf"\s*(?:{_COMPARATOR}|$|(?<=\s)(?:and|or|whenever|exactly when)\b{'|[,)]' * bool(self.depth)})"
        start, error = self.position, None
        levels = () if compared_feature is None else self.index.features[compared_feature].levels
        if compared_feature is not None:
            self.result_column = self.result_column or self.index.get_name(compared_feature)
        if match := self._accept(rf"{build_alternation({*map(str.strip, levels)} - {*self.names})}(?={end})"):
            return _Operand(match[0].strip(), None)
        match = None if self.depth else self._accept(rf"{_QUOTED}(?={end})")
        if match and match["quoted"] not in self.names:
            return _Operand(match["quoted"], None)
        self.position = start
        try:
            expression = self._parse_sum()
            if self._accept(f"(?={end})"):
                return _Operand(self.text[start : self.position].strip(), expression)
            raise self._make_error()
        except CTSynError as caught:
            is_expression = re.search(rf"(?<!\w){build_alternation(self.names)}", self.text[start : self.position])
            error, self.position = caught if is_expression or self.depth else None, start
            if not (match := self._accept(rf"[^<>=≤≥≠]+?(?={end})")):
                raise
        return _Operand(match[0].strip(), None, error)

    def _require_expression(self, operand: _Operand) -> Expression:
        if operand.expression is None:
            raise operand.error or CTSynError(f'Nothing in "{operand.text}" is a column. {SYNTAX_HINT}')
        return operand.expression

    def _build_comparison(self, left: _Operand, comparator: str, right: _Operand) -> Expression:
        index = self.index
        for column, cell, operator in ((left, right, comparator), (right, left, _mirror_comparator(comparator))):
            if column.feature is not None and not (cell.expression and cell.expression.features):
                try:
                    # Inside parentheses, a constant is never in the column's format, such as a decimal comma.
                    if not (self.depth and cell.expression and column.feature in index.quantities):
                        return self._build_bound(column.feature, operator, cell.text.strip("\"'"))
                except CTSynError as error:
                    if cell.expression is None or column.feature not in index.numeric_features:
                        raise cell.error or error from None
        operands = [self._require_expression(left), self._require_expression(right)]
        if left.feature is not None and right.feature is not None:
            if left.feature == right.feature:
                raise CTSynError("A column cannot be compared with itself.")
            if comparator in "=≠" and {left.feature, right.feature} <= set(index.categories):
                return build_level_comparison(index, left.feature, comparator, right.feature)
        if comparator not in "=≠" and "category" in (operand.infer_type(index) for operand in operands):
            raise CTSynError(f'"{left.text}" and "{right.text}" must both hold numbers, both dates or both times.')
        return make_call(comparator, *operands)

    def _build_bound(self, feature: int, comparator: str, cell: str) -> Expression:
        index, column = self.index, self.index.get_name(feature)
        if comparator not in "=≠":
            low, high = (cell, None) if comparator in ">≥" else (None, cell)
            return make_test("in", *parse_range(index, column, low, high, strict=comparator in "<>"))
        cell_feature, value = index.columns.encode_value(column, cell)
        if not cell or cell_feature != feature:
            raise CTSynError('Comparisons apply only to non-blank cells. Write "is blank" or "is not blank".')
        point = make_point_intervals([value])
        return make_test(
            "in", feature, point if comparator == "=" else complement_intervals(point, index.get_step(feature))
        )

    def _parse_sum(self) -> Expression:
        terms = [self._parse_product()]
        while match := self._accept("[-+−]"):
            terms.append(self._parse_product() if "+" in match[0] else make_call("−", self._parse_product()))
        return make_call("+", *terms)

    def _parse_product(self) -> Expression:
        factors, divisors = [self._parse_power()], list[Expression]()
        while match := self._accept("[*×/]"):
            (divisors if "/" in match[0] else factors).append(self._parse_power())
        return (
            make_call("/", make_call("×", *factors), make_call("×", *divisors))
            if divisors
            else make_call("×", *factors)
        )

    def _parse_power(self) -> Expression:
        start = self.position
        is_name, self.position = self._accept_name() is not None, start
        if not is_name and (match := self._accept("[-−√]")):
            operand = self._parse_nested(self._parse_power)
            return make_call("^", operand, 0.5) if "√" in match[0] else make_call("−", operand)
        base = self._parse_atom()
        if match := self._accept("[²³]"):
            return make_call("^", base, 2 if "²" in match[0] else 3)
        return make_call("^", base, self._parse_nested(self._parse_power)) if self._accept(r"\^|\*\*") else base

    def _accept_name(self) -> str | None:
        names = build_alternation(self.names)
        is_call = rf"(?!{names}(?!\(){_WORD_END}){build_alternation(FUNCTIONS)}\("
        match = self._accept(rf"""(?!{is_call})(["'`]?)({names})\1(?:(?<!\w)|{_WORD_END})""")
        return self.names[match[2]] if match else None

    def _parse_atom(self) -> Expression:
        if (name := self._accept_name()) is not None:
            return make_column(require_value_feature(self.index, name))
        if match := self._accept(rf"({build_alternation(FUNCTIONS)}?)\("):
            operands = [self._parse_nested(self._parse_condition)]
            while match[1] and self._accept(","):
                operands.append(self._parse_nested(self._parse_condition))
            if not self._accept(r"\)"):
                raise self._make_error()
            return make_call(match[1], *operands) if match[1] else operands[0]
        if match := self._accept(r"\d{4}-\d\d-\d\d(?: \d\d:\d\d(?::\d\d)?)?"):
            with suppress(ValueError):
                days = np.datetime64(match[0].strip(), "s").astype(float) / SECONDS_PER_DAY
                return Expression(operator="date_constant", value=days)
        elif match := self._accept(r"(\d+\.?\d*|\.\d+)(e[-+]?\d+)?"):
            return Expression(operator="constant", value=float(match[0]))
        elif self.result_column and (match := self._accept(_QUOTED)):
            feature, value = self.index.columns.encode_value(self.result_column, match["quoted"])
            if feature in self.index.categories:
                return Expression(operator="level_constant", value=value)
        raise self._make_error()


def _mirror_comparator(comparator: str) -> str:
    return comparator.translate(str.maketrans("<>≤≥", "><≥≤"))


def build_level_comparison(index: FeatureIndex, left: int, comparator: str, right: int) -> Expression:
    """Compare two categories by the texts of their levels. The result is unknown if either is blank."""
    codes: dict[str, int] = {}
    operands = []
    for feature in (left, right):
        levels = enumerate(index.features[feature].levels)
        table = tuple((level, codes.setdefault(text, len(codes))) for level, text in levels if text)
        operands.append(make_call("lookup", make_cell(feature), table=table))
    return make_call(comparator, *operands)
