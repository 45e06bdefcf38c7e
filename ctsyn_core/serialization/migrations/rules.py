"""Conversion of the rules of model format 2 to the expression trees of format 3."""

from typing import Any

type _Json = dict[str, Any]

_BLANK_KEY = -1e30


def migrate_codec_rules(codec: _Json) -> _Json:
    features = codec["columns"]["features"]
    return codec | {key: [_migrate_rule(rule, features) for rule in codec[key]] for key in ("rules", "rules_off")}


def _migrate_rule(stored: _Json, features: list[_Json]) -> _Json:
    rule = dict(stored)
    match rule["kind"]:
        case "formula":
            rule["expression"] = _make_call("+", *(_convert_term(*term) for term in rule.pop("terms")))
        case "lookup" | "bands" | "calendar":
            expression = _convert_lookup(rule)
            rule |= {"kind": "lookup", "expression": expression}
        case "bound":
            test = {"operator": "in", "feature": rule["reads"][0], "table": rule.pop("spans")}
            rule |= {"kind": "constraint", "pattern": "user", "expression": test}
        case "unequal":
            first, second = rule["reads"]
            codes = {level: code for code, level in enumerate(features[second]["levels"]) if level}
            table = [[i, codes[level]] for i, level in enumerate(features[first]["levels"]) if level in codes]
            test = _make_call("≠", _make_call("lookup", _make_cell(first)) | {"table": table}, _make_cell(second))
            rule |= {"kind": "constraint", "pattern": "unequal", "expression": test}
    return rule


def _make_call(operator: str, *operands: _Json | float) -> _Json:
    nodes = [
        operand if isinstance(operand, dict) else {"operator": "constant", "value": operand} for operand in operands
    ]
    return nodes[0] if operator == "+" and len(nodes) == 1 else {"operator": operator, "operands": nodes}


def _make_cell(feature: int) -> _Json:
    return {"operator": "cell", "feature": feature}


def _convert_term(weight: float, factors: list[list[Any]]) -> _Json:
    term = _make_call("×", weight, 1)
    for feature, power, rate in factors:
        base: _Json = {"operator": "column", "feature": feature}
        base = _make_call("+", 1, _make_call("×", rate, base)) if rate else base
        term = _make_call("×" if power > 0 else "/", term, _make_call("^", base, abs(power)))
    return term


def _convert_lookup(rule: _Json) -> _Json:
    """Remove the fields of the table from `rule`, and return them as an expression."""
    key, (*results, default) = _make_cell(rule["reads"][0]), rule.pop("table")
    keys = list(range(len(results)))
    if rule["kind"] == "bands":
        key = _make_call("band", key) | {"table": [rule.pop("cuts")]}
    elif rule["kind"] == "calendar":
        key = _make_call(part := rule.pop("part"), key)
        # Months counted from 0, and weekdays from Thursday as 0.
        keys = [{"weekday": (i + 3) % 7 + 1, "month": i + 1, "hour": i}[part] for i in keys]
    entries = [entry for entry in zip([_BLANK_KEY, *keys], [default, *results], strict=True) if entry[1] is not None]
    return _make_call("lookup", key) | {"table": sorted(map(list, entries))}
