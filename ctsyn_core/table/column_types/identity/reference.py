"""Columns that hold the key of another row of the same table, such as an employee's manager."""

from collections import Counter
from typing import Self

import numpy as np

from ctsyn_core.serialization.keys import stored_as
from ctsyn_core.table import header_keywords as keywords
from ctsyn_core.table.cells import ColumnCells
from ctsyn_core.table.column_card import ColumnCard
from ctsyn_core.table.column_types.base import BoolMask, DecodeContext, StatusColumn
from ctsyn_core.table.features import FloatArray

_ROOT_MARKERS = ("0", "-1")
_RELATION_WORDS = keywords.make_word_set(
    "parent manager mgr supervisor boss reports superior mentor referrer referred sponsor mother father sire dam reply "
    "previous prev predecessor original related duplicate vorgesetzter vorgesetzten chef jefe padre superieur gerente"
)


class ReferenceColumn(StatusColumn):
    """Only the status is learned. The references among the rows of one call form a forest."""

    type_name = "reference"
    display_name = "Key of another row"
    is_structural = True
    is_sensitive = True

    key_column: str = stored_as("key")
    child_counts: dict[int, int] = stored_as("children")
    """Maps a number of referring rows to the number of keys that have it."""

    @classmethod
    def from_key(cls, cells: ColumnCells, keys: ColumnCells, card: ColumnCard) -> Self | None:
        """Return None unless `cells` hold the unique `keys` of other rows."""
        sample = [text.removesuffix(".0") for text in cells.sample_values[:10]]
        if keys.has_blanks or len(keys.value_counts) < len(keys.codes) or keys.value_counts.keys().isdisjoint(sample):
            return None
        markers = [text for text in _ROOT_MARKERS if text in cells.value_counts and text not in keys.value_counts]
        counts = {text: count for text, count in cells.value_counts.items() if text not in markers}
        matches = {text: count for text, count in counts.items() if text.removesuffix(".0") in keys.value_counts}
        self_reference_count = sum(text == key for text, key in zip(cells.raw_texts, keys.raw_texts, strict=True))
        if len(matches) < max(0.8 * len(counts), 2) or 2 * self_reference_count > sum(counts.values()):
            return None
        numbers = [int(text) for text in keys.value_counts if text.isdecimal() and len(text) < 20]
        is_dense = len(numbers) == len(keys.value_counts) and max(numbers) - min(numbers) < 10 * len(numbers)
        if is_dense and card.type is None and not _has_relation_header(cells):
            return None  # Any column of small integers lies within the keys 1 to n.
        child_counts = dict(sorted(Counter(matches.values()).items()))
        return cls(
            key_column=keys.name,
            statuses=cells.list_statuses([*markers, *cells.missing_markers]),
            child_counts=child_counts,
        )

    @property
    def summary(self) -> str:
        return f"The {self.key_column} of another row"

    @property
    def note(self) -> str:
        return f"New rows refer to the {self.key_column} of other new rows, without cycles."

    def get_linked_columns(self, column: str) -> list[str]:
        return [self.key_column]

    def decode(self, values: FloatArray, context: DecodeContext) -> list[str]:
        texts, has_value = self.decode_statuses(values)
        texts[has_value] = self.type_name  # A placeholder for `apply_links`.
        return texts.tolist()

    def apply_links(self, context: DecodeContext) -> list[str]:
        """Order the rows at random, from a root, and give each group of siblings a parent that precedes it."""
        keys, result, rng = context.texts_by_column[self.key_column], list(context.texts), context.rng
        if not result:
            return result
        order = rng.permutation(len(result)).tolist()
        root = next((row for row in order if result[row] in self.statuses), order[0])
        if result[root] not in self.statuses:
            result[root] = self.statuses[0] if self.statuses else keys[root]
        weights = np.array(list(self.child_counts.values()))
        sibling_counts = iter(rng.choice(list(self.child_counts), len(result), p=weights / weights.sum()).tolist())
        childless_rows, parent, remaining_count = [root], root, 0
        for row in (row for row in order if row != root):
            if result[row] not in self.statuses:
                if not remaining_count:
                    parent = childless_rows.pop(rng.integers(len(childless_rows)))
                    remaining_count = next(sibling_counts)
                result[row], remaining_count = keys[parent], remaining_count - 1
            childless_rows.append(row)
        return result

    def find_invalid_cells(self, cells: ColumnCells) -> BoolMask:
        return (cells.codes < 0) & ("" not in self.statuses)


def _has_relation_header(cells: ColumnCells) -> bool:
    """True for "parent", "manager id" and "reports to"; false for "mother age"."""
    header = cells.header
    has_key_suffix = header.denotes_code or header.ends_with_any(_RELATION_WORDS | {"to", "by", "of"})
    return has_key_suffix and header.contains_any(_RELATION_WORDS)
