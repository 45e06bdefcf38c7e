"""The sentence grammar that cards used in `rules_off` before rules had identifiers.

It is part of the card format: do not update it when a rule is reworded or a rule type is added.
"""

import re

_PATTERNS = {
    "lookup": "{0} decides {1}",
    "bands": "{0} decides {1}(, which changes at .+)?",
    "calendar": "The (weekday|month|hour) of {0} decides {1}",
    "when": "{0} (exactly when|whenever) {1}",
    "order": "{0} is (less than|at most|before|never after) {1}",
    "unequal": "{0} is never the same as {1}",
    "one_hot": "(Exactly|At most) one of {list} is set",
    "parts": r"{list} add up to \S+",
    "formula": "{0} (=|is the day of) (?P<expression>.+?)(, with blanks as 0)?",
}
_PREDICATES = {
    "": '(not )?(".*|blank.*|filled.*)',
    "zero": "(not )?0",
    "low": "(below|before) .+",
    "high": "(at least|from) .+",
}


def matches_legacy_sentence(sentence: str, id_type: str, columns: tuple[str, ...], qualifiers: dict[str, str]) -> bool:
    """Whether `sentence` describes the rule with these identifier components. Constants are not compared."""
    names = [re.escape(column) for column in columns]
    if id_type == "when":
        names = [f"{re.escape(column)} is {_PREDICATES.get(qualifiers.get(column, ''), '(?!)')}" for column in columns]
    items = names if len(names) <= 8 else [*names[:7], f"{len(names) - 7:,} more"]
    pattern = _PATTERNS.get(id_type, "(?!)").format(*names, list=f"{', '.join(items[:-1])} and {items[-1]}")
    match = re.fullmatch(pattern, sentence, re.DOTALL)
    if not match or id_type != "formula":
        return bool(match)
    operand_pattern, expression = "|".join(sorted(names[1:], key=len, reverse=True)), match["expression"]
    has_all_operands = "…" in expression or set(re.findall(operand_pattern, expression)) == set(columns[1:])
    return has_all_operands and not re.sub(rf"{operand_pattern}|e(?=[-+])|[-+−×/()√²³^…\d. ]", "", expression)
