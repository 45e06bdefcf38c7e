"""Detection of duplicate tables despite different names or headers, or missing rows and columns."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from ctsyn_core.table.features import FloatArray

type ValuePair = tuple[float, float]


class DuplicateTableIndex:
    """Two tables are duplicates if a column pair of each has many of the same value pairs."""

    def __init__(self) -> None:
        self._entries: list[tuple[str, int]] = []
        """The table name and the number of distinct value pairs, for each indexed column pair."""
        self._entries_by_pair: defaultdict[ValuePair, list[int]] = defaultdict(list)

    def add(self, name: str, values: FloatArray) -> None:
        for pairs in map(_to_value_pairs, _select_column_pairs(values)):
            for pair in pairs:
                self._entries_by_pair[pair].append(len(self._entries))
            self._entries.append((name, len(pairs)))

    def find_original(self, values: FloatArray) -> str | None:
        """Return the name of an indexed table that `values` duplicates."""
        for columns in _select_column_pairs(values):
            pairs = _to_value_pairs(columns)
            # Small integers match by chance. Independently shuffled columns estimate how often.
            chance_counts = self._count_matches(_to_value_pairs(np.random.default_rng(0).permuted(columns, axis=0)))
            for entry, match_count in self._count_matches(pairs).items():
                name, pair_count = self._entries[entry]
                if match_count - 2 * chance_counts[entry] >= max(0.3 * min(pair_count, len(pairs)), 25):
                    return name
        return None

    def _count_matches(self, pairs: set[ValuePair]) -> Counter[int]:
        return Counter(entry for pair in pairs for entry in self._entries_by_pair.get(pair, ()))


def _select_column_pairs(values: FloatArray) -> Iterator[FloatArray]:
    """Yield `(rows, 2)` pairs of the four highest-cardinality columns, if they distinguish most rows."""
    cardinalities = [len(np.unique(column)) for column in values.T]
    for indices in combinations(np.argsort(cardinalities, kind="stable")[-4:], 2):
        columns = values[:, indices]
        columns = columns[~np.isnan(columns).any(1)]
        if len(_to_value_pairs(columns)) >= 0.6 * len(columns):
            yield columns


def _to_value_pairs(columns: FloatArray) -> set[ValuePair]:
    return set(map(tuple, np.sort(columns, axis=1).tolist()))
