"""Cells in which separators delimit the fields: "126/83", a URL, "BND-EUR-2027-10443"."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Literal, Self

from ctsyn_core.serialization.keys import stored_as
from ctsyn_core.table.cells import ColumnCells
from ctsyn_core.table.column_types.composite.layout import FORMAT_LABEL, MIN_COVERAGE, Layout
from ctsyn_core.table.column_types.identity.pii_detection import EMBEDDED_PII_REGEX

MIN_FIELD_PEOPLE = 5  # A model of fewer values would only reproduce them.
_MAX_TEMPLATES, _MAX_FIELDS = 8, 24
_LETTER = r"[^\W\d_]"
_NON_DECIMAL_DOT = r"(?<!\d)\.|\.(?!\d)|\.(?=\d+\.\d)|" + "|".join(rf"(?<=\.\d{{{n}}})\." for n in range(1, 6))
_SEPARATOR_PATTERNS = {  # From coarse to fine. Saved models hold the keys.
    "punctuation": r"(?:\b[^\W\d]\w*=|\s?(?:://|[|;\t<>()\[\]{}?&#=/\\；（）]|,(?!\d)|[，、]|: | [-–] )\s*)+",
    "connector": rf"(?<=\d) ?[x×*] ?(?=\d)|\s?[±:_~–]\s?|(?<=\w)-|^www\.|(?<=\w)\.(?={_LETTER}{{2,5}}$)",
    "comma": r",",
    "unit": r"(?<=\d)\s?[^\d\s.,-]+\s?",
    "space": r"\s+",
    "token": rf"[^\w.-]|_|(?<=\w)-|-(?!\d)|{_NON_DECIMAL_DOT}|(?<={_LETTER})(?=\d)|(?<=\d)(?={_LETTER})",
    "letters": rf"(?<={_LETTER})(?=\d)",
    **{f"prefix{length}": rf"(?<=^.{{{length}}})" for length in (4, 3, 2, 1)},
}
_ATOM_PATTERN = (  # Never split: an email address, a phone number, a date, a time of day.
    rf"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+|{EMBEDDED_PII_REGEX.pattern}"
    r"|(?<!\d)(?:\d{4}-\d\d-\d\d|\d\d?[-/]\d\d?[-/]\d{4}|\d\d?:\d\d(?::\d\d)?)(?!\d)"
)
_DIGIT_CLASSES = str.maketrans("2345678", "9" * 7)  # The patterns distinguish only 0 and 1, which start phone numbers.
_SEPARATOR_REGEXES = {
    name: re.compile(f"{_ATOM_PATTERN}|(?P<separator>{pattern})") for name, pattern in _SEPARATOR_PATTERNS.items()
}

type Literals = tuple[str, ...]
"""The texts before, between and after the slots of a template."""


class TemplateLayout(Layout):
    layout: Literal["template"] = stored_as("layout", "template")
    separator_class: str = stored_as("separator_class")
    templates: tuple[Literals, ...] = stored_as("templates")
    constants: dict[str, str] = stored_as("constants")
    """The text of each slot that never varies. The other slots are fields."""

    @classmethod
    def fit(cls, cells: ColumnCells, separator_class: str) -> Self | None:
        """Return None unless a few templates with separators of `separator_class` describe most of `cells`."""
        sample = Counter(_tokenize(text, separator_class)[0] for text in cells.sample_values)
        if 2 * sample["", ""] > sample.total() or 2 * len(sample) > sample.total():
            return None
        tokens = {text: _tokenize(text, separator_class) for text in cells.value_counts}
        literals_by_text = {text: [literals] for text, (literals, values) in tokens.items() if values}
        templates = cells.find_shared_keys(literals_by_text, MIN_FIELD_PEOPLE)[:_MAX_TEMPLATES]
        templates.sort(key=lambda literals: (-len(literals), literals))  # Labels must not depend on frequencies.
        texts_by_slot, covered_count = defaultdict(set), 0
        for text, (literals, values) in tokens.items():
            if literals in templates:
                covered_count += cells.value_counts[text]
                for slot, value in zip(_list_slots(literals), values, strict=True):
                    texts_by_slot[slot].add(value)
        constants = {slot: min(texts) for slot, texts in texts_by_slot.items() if len(texts) == 1}
        is_covered = covered_count >= MIN_COVERAGE * sum(cells.value_counts.values())
        if not is_covered or not 0 < len(texts_by_slot) - len(constants) <= _MAX_FIELDS or templates == [("", "")]:
            return None
        return cls(separator_class=separator_class, templates=tuple(templates), constants=constants)

    def __str__(self) -> str:
        return f"Fields in the template {next(iter(self.formats))}"

    @cached_property
    def _label_by_slot(self) -> dict[str, str]:
        slots = dict.fromkeys(slot for literals in self.templates for slot in _list_slots(literals))
        variable_slots = [slot for slot in slots if slot not in self.constants]
        return {slot: slot if slot.isidentifier() else str(index) for index, slot in enumerate(variable_slots, 1)}

    @cached_property
    def _format_by_template(self) -> dict[Literals, str]:
        placeholders = {label: f"{{{label}}}" for label in self.labels}
        return {literals: self._fill_template(literals, placeholders) for literals in self.templates}

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(self._label_by_slot.values())

    @property
    def formats(self) -> dict[str, tuple[str, ...]]:
        return {
            name: tuple(self._label_by_slot[slot] for slot in _list_slots(literals) if slot not in self.constants)
            for literals, name in self._format_by_template.items()
        }

    def split_text(self, text: str) -> dict[str, str] | None:
        literals, values = _tokenize(text, self.separator_class)
        if literals not in self.templates:
            return None
        record = {FORMAT_LABEL: self._format_by_template[literals]}
        for slot, value in zip(_list_slots(literals), values, strict=True):
            if slot not in self.constants:
                record[self._label_by_slot[slot]] = value
            elif value != self.constants[slot]:
                return None
        return record

    def join_fields(self, record: Mapping[str, str]) -> str:
        matches = (literals for literals, name in self._format_by_template.items() if name == record.get(FORMAT_LABEL))
        return self._fill_template(next(matches, self.templates[0]), record)

    def _fill_template(self, literals: Literals, record: Mapping[str, str]) -> str:
        values = [self.constants.get(slot) or record[self._label_by_slot[slot]] for slot in _list_slots(literals)]
        return "".join(literal + value for literal, value in zip(literals, [*values, ""], strict=True))


def _tokenize(text: str, separator_class: str) -> tuple[Literals, list[str]]:
    """Return the literals of `text` and the non-empty values between them."""
    literals, slices = _tokenize_mask(text.translate(_DIGIT_CLASSES), separator_class)
    if "9" in "".join(literals):  # A key such as "q7=" keeps its digits.
        literals, slices = _tokenize_mask(text, separator_class)
    return literals, [text[part] for part in slices]


@lru_cache(maxsize=8192)
def _tokenize_mask(mask: str, separator_class: str) -> tuple[Literals, list[slice]]:
    literals, slices, start = [""], [], 0
    for match in _SEPARATOR_REGEXES[separator_class].finditer(mask):
        if match["separator"] is not None:
            if match.start() > start:
                slices.append(slice(start, match.start()))
                literals.append("")
            literals[-1] += match[0]
            start = match.end()
    return ((*literals, ""), [*slices, slice(start, None)]) if start < len(mask) else (tuple(literals), slices)


@lru_cache(maxsize=1024)
def _list_slots(literals: Literals) -> tuple[str, ...]:
    """Name each slot by its `key=`, or else by an adjacent literal, so that templates share their common slots."""
    slots, counts = [], Counter[str]()
    for before, after in pairwise(literals):
        key = re.search(r"([^\W\d]\w*)=$", before)
        name = key[1] if key else f"<{after.strip()}" if after.strip().isalpha() else f">{before}"
        counts[name] += 1
        slots.append(name if counts[name] == 1 else f"{name}#{counts[name]}")
    return tuple(slots)
