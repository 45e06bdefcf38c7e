"""Lists of ticked options, such as "Email, Chat". Each option is a yes/no field."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from itertools import combinations, pairwise
from typing import Literal, Self

from ctsyn_core.serialization.keys import stored_as
from ctsyn_core.table.cells import ColumnCells
from ctsyn_core.table.column_card import ColumnCard
from ctsyn_core.table.column_types.composite.layout import MIN_COVERAGE, Layout

_MAX_OPTIONS = 60
_SEPARATORS = "\n;|；、，,/+・ "


class OptionsLayout(Layout):
    field_card = ColumnCard(type="categorical")

    layout: Literal["options"] = stored_as("layout", "options")
    separator: str = stored_as("separator")
    brackets: str = stored_as("brackets", "")
    options: tuple[str, ...] = stored_as("options", ())

    @classmethod
    def fit(cls, cells: ColumnCells) -> Self | None:
        texts = list(cells.value_counts)
        brackets = next((pair for pair in ("[]", "{}") if all(text[0] + text[-1] == pair for text in texts)), "")
        for character in _SEPARATORS:
            spellings = Counter(re.findall(rf" ?{re.escape(character)} ?", "\0".join(cells.sample_values)))
            if spellings.total() >= 0.3 * len(cells.sample_values):
                layout = cls(separator=spellings.most_common(1)[0][0], brackets=brackets)
                items_by_text = {text: layout.list_items(text) for text in texts}
                options = _find_options(cells, items_by_text)
                if options and (character != " " or _combine_freely(options, items_by_text.values())):
                    return cls(separator=layout.separator, brackets=brackets, options=options)
        return None

    def __str__(self) -> str:
        return f"A list of up to {len(self.options)} options"

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(option.strip("\"'") if self.brackets else option for option in self.options)

    @property
    def invalid_record(self) -> dict[str, list[str]]:
        return {} if self.brackets else {label: ["no"] for label in self.labels}

    def list_items(self, text: str) -> list[str]:
        items = (text[1:-1] if self.brackets else text).split(self.separator.strip(" ") or " ")
        return list(filter(None, map(str.strip, items)))

    def split_text(self, text: str) -> dict[str, str] | None:
        items = self.list_items(text)
        if items and set(items).isdisjoint(self.options):
            return None
        return {label: "yes" if item in items else "no" for label, item in zip(self.labels, self.options, strict=True)}

    def join_fields(self, record: Mapping[str, str]) -> str:
        items = [option for label, option in zip(self.labels, self.options, strict=True) if record[label] == "yes"]
        return self.separator.join(items).join(self.brackets) if self.brackets else self.separator.join(items)


def _combine_freely(options: tuple[str, ...], lists: Iterable[list[str]]) -> bool:
    """Return whether nearly all pairs of `options` occur. Words of labels, such as "dark" and "light", do not."""
    pairs = {frozenset(pair) for items in lists for pair in combinations(set(options) & set(items), 2)}
    return len(pairs) >= 0.9 * math.comb(len(options), 2)


def _find_options(cells: ColumnCells, items_by_text: dict[str, list[str]]) -> tuple[str, ...]:
    """Return the options in the order of the lists, or none unless the lists are subsets of a small vocabulary."""
    lists = list(items_by_text.values())
    if len(set(map(len, lists))) < 2 or sum(len(set(items)) < len(items) for items in lists) > 0.05 * len(lists):
        return ()
    options = cells.find_shared_keys(items_by_text)[:_MAX_OPTIONS]
    positions, predecessors = defaultdict(set), {option: dict[str, None]() for option in options}
    known_lists = [[item for item in items if item in predecessors] for items in lists]
    for items in known_lists:
        for position, item in enumerate(items):
            positions[item].add(position)
        for first, second in pairwise(items):
            predecessors[second][first] = None
    is_covered = sum(map(len, known_lists)) >= MIN_COVERAGE * sum(map(len, lists))
    if not is_covered or 2 * sum(len(indices) > 1 for indices in positions.values()) < max(len(options), 3):
        return ()  # In a path such as "Europe/France/Paris", each item has one position.
    with suppress(CycleError):
        options = list(TopologicalSorter(predecessors).static_order())
    return tuple(options)
