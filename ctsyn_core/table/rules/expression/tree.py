"""The syntax tree, with its evaluation, type inference and inversion."""

from collections.abc import Iterable, Iterator

import numpy as np

from ctsyn_core.errors import CTSynError
from ctsyn_core.serialization.keys import StoredModel, stored_as
from ctsyn_core.table.features import FloatArray
from ctsyn_core.table.intervals import Interval, is_in_intervals
from ctsyn_core.table.rules.expression.operators import OPERATORS, SECONDS_PER_DAY, TABLE_FUNCTIONS, TIME_PARTS, Table
from ctsyn_core.table.rules.feature_index import FeatureIndex

_QUANTITY_TYPES = {"number", "date", "time", "quantity"}
_CONSTANT_TYPES = {"constant": "number", "date_constant": "date", "level_constant": "category"}


class Expression(StoredModel):
    """A call of one of `OPERATORS` or `TABLE_FUNCTIONS`, a constant, or a leaf that reads `feature`.

    The leaves are "column" (numbers, latent in blank cells), "cell" (visible values or level indices), and "is" and
    "in", which test for the intervals in `table`. Only "in" is unknown for a blank cell.
    """

    operator: str = stored_as("operator")
    operands: tuple[Expression, ...] = stored_as("operands", ())
    feature: int = stored_as("feature", -1)
    value: float = stored_as("value", 0.0)
    table: Table = stored_as("table", ())

    def walk(self) -> Iterator[Expression]:
        yield self
        for operand in self.operands:
            yield from operand.walk()

    @property
    def features(self) -> list[int]:
        return list(dict.fromkeys(node.feature for node in self.walk() if node.feature >= 0))

    @property
    def intervals(self) -> list[Interval]:
        return [(low, high) for low, high in self.table]

    def list_operands(self, operator: str) -> tuple[Expression, ...]:
        """Return the terms of a "+", the conjuncts of an "and" and so on. Any other expression is its only item."""
        return self.operands if self.operator == operator else (self,)

    def evaluate(self, values: FloatArray, index: FeatureIndex, blank: float | None = None) -> FloatArray:
        """Return one result for each row of `values`. `blank`, if given, replaces the latent values of blank cells."""
        operator, feature = self.operator, self.feature
        if operator in _CONSTANT_TYPES:
            return np.full(len(values), self.value)
        if operator == "column":
            numbers = index.get_numbers(values, feature)
            return numbers if blank is None else np.where(index.is_known_blank(values, feature), blank, numbers)
        if feature >= 0:
            cells = index.get_visible_values(values, feature)
            if operator == "cell":
                return cells
            is_unknown = index.is_blank(values, feature) if operator == "in" else index.is_unknown(values, [feature])
            return np.where(is_unknown.ravel(), np.nan, is_in_intervals(cells, self.intervals))
        # As in a spreadsheet, min, max and mean ignore blank cells.
        neutral = {"min": np.inf, "max": -np.inf, "mean": np.inf}.get(operator) if blank is None else blank
        operands = [o.evaluate(values, index, neutral if o.operator == "column" else blank) for o in self.operands]
        if operator in TIME_PARTS and self.operands[0].infer_type(index) == "date":
            operands = [np.round(operands[0] % 1 * SECONDS_PER_DAY, 4)]
        with np.errstate(all="ignore"):
            if operator in TABLE_FUNCTIONS:
                return TABLE_FUNCTIONS[operator](self.table, *operands)
            return np.where(np.isfinite(results := OPERATORS[operator].compute(*operands)), results, np.nan)

    def infer_type(self, index: FeatureIndex) -> str:
        """Return "number", "date", "time", "category", "condition", or "quantity" for a scaled date or time."""
        if self.operator in ("column", "cell"):
            return index.features[self.feature].scale if self.feature in index.numeric_features else "category"
        if self.operator not in OPERATORS:
            return "condition" if self.feature >= 0 else _CONSTANT_TYPES.get(self.operator, "category")
        types, (_, signature, result) = [o.infer_type(index) for o in self.operands], OPERATORS[self.operator]
        if self.operator in ("+", "−", "×", "/"):  # A condition counts as 1 or 0.
            types = ["number" if actual == "condition" else actual for actual in types]
        parameters = signature.removesuffix(" ...").split()
        parameters += parameters[-1:] * (len(types) - len(parameters)) * signature.endswith("...")
        shared = {actual for actual, expected in zip(types, parameters, strict=False) if expected == "same"}
        if len(shared) > 1 and shared <= _QUANTITY_TYPES:
            shared -= {"quantity"}
        if len(shared) > 1:
            raise CTSynError(f'The operands of "{self.operator}" must both hold numbers, both dates or both times.')
        if len(types) != len(parameters) or not all(map(_is_assignable, types, parameters, strict=True)):
            raise CTSynError(f'"{self.operator}" takes ({", ".join(parameters)}), not ({", ".join(types)}).')
        if self.operator == "+" and len(scales := set(types) - {"number"}) == 1:
            # The difference of two dates or times is a number.
            signs = [-1 if o.operator == "−" else 1 for o, t in zip(self.operands, types, strict=True) if t in scales]
            return scales.pop() if sum(signs) or "quantity" in scales else "number"
        if self.operator in ("+", "−", "×", "/") and set(types) != {"number"}:
            return types[0] if self.operator == "−" else "quantity"
        return shared.pop() if result == "same" else result


def _is_assignable(actual: str, expected: str) -> bool:
    return expected in (actual, "same") or ("quantity" in (actual, expected) and {actual, expected} <= _QUANTITY_TYPES)


def make_column(feature: int) -> Expression:
    return Expression(operator="column", feature=feature)


def make_cell(feature: int) -> Expression:
    return Expression(operator="cell", feature=feature)


def make_test(operator: str, feature: int, intervals: Iterable[Interval]) -> Expression:
    return Expression(operator=operator, feature=feature, table=tuple(intervals))


def make_call(operator: str, *operands: Expression | float, table: Table = ()) -> Expression:
    """Apply `operator`. Associative operators are flattened, and negations are distributed and canceled."""
    nodes = [o if isinstance(o, Expression) else Expression(operator="constant", value=o) for o in operands]
    if operator in ("+", "×", "and", "or"):
        nodes = [item for node in nodes for item in node.list_operands(operator)]
        if len(nodes) == 1:
            return nodes[0]
    if operator == "−" and nodes[0].operator in ("−", "+"):
        terms = nodes[0].operands
        return terms[0] if nodes[0].operator == "−" else make_call("+", *(make_call("−", term) for term in terms))
    return Expression(operator=operator, operands=tuple(nodes), table=table)


def make_difference(left: Expression | float, right: Expression | float) -> Expression:
    return make_call("+", left, make_call("−", right))


def solve_equation(left: Expression, right: Expression, feature: int) -> Expression | None:
    """Return the value of `feature` for which `left` equals `right`, or None unless it occurs once and invertibly."""
    if feature in right.features:
        left, right = right, left
    if sum(node.feature == feature for side in (left, right) for node in side.walk()) != 1:
        return None
    is_modular = False
    while left.operands:
        position = next(i for i, operand in enumerate(left.operands) if feature in operand.features)
        others = [*left.operands[:position], *left.operands[position + 1 :]]
        match left.operator, position:
            case "+", _:
                right = make_difference(right, make_call("+", *others))
            case "−", _:
                right = make_call("−", right)
            case "×", _:  # A power, because "/" would hide a division by zero.
                right = make_call("×", right, make_call("^", make_call("×", *others), -1))
            case "/", _:
                right = make_call("×", *others, make_call("^", right, -1) if position else right)
            case "^", 0:
                right = make_call("^", right, make_call("/", 1, *others))
            case "time", _:
                is_modular = True
            case _:
                return None
        left = left.operands[position]
    return None if left.operator != "column" else make_call("time", right) if is_modular else right
