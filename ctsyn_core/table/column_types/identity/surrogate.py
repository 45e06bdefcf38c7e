"""The base of identifier, entity code and PII columns, whose values are generated instead of learned."""

from abc import abstractmethod
from collections import Counter
from functools import partial
from typing import Any, Self

import numpy as np

from ctsyn_core.serialization.keys import stored_as
from ctsyn_core.table.cells import ColumnCells
from ctsyn_core.table.column_types.base import BoolMask, DecodeContext, StatusColumn
from ctsyn_core.table.column_types.identity.used_values import BloomFilter, UniqueValueAllocator
from ctsyn_core.table.features import FloatArray


class SurrogateColumn(StatusColumn):
    """Only the status is learned, so that, for example, a refund code is still present only in refund rows."""

    is_surrogate = True
    is_sensitive = True

    bloom_filter: BloomFilter = stored_as("sieve")
    frequency_counts: dict[int, int] = stored_as("repeats")
    """Maps a frequency to the number of real values that occur with it."""
    subject_frequency_counts: dict[int, int] = stored_as("repeats_by_subject", {1: 1})
    """The same, where a frequency counts subjects instead of rows."""

    @staticmethod
    def fit_shared_fields(cells: ColumnCells) -> dict[str, Any]:
        is_value = np.array([text in cells.value_counts for text in cells.unique_texts], bool)
        return {
            "statuses": cells.list_statuses(cells.missing_markers),
            "bloom_filter": BloomFilter.from_values(cells.value_counts),
            "frequency_counts": dict(sorted(Counter(cells.value_counts.values()).items())),
            "subject_frequency_counts": dict(sorted(Counter(cells.people_counts[is_value].tolist()).items())),
        }

    @property
    def nested_frequency(self) -> float | None:
        if not self.has_duplicates or self.subject_frequency_counts.keys() != {1}:
            return None
        return float(np.average(list(self.frequency_counts), weights=list(self.frequency_counts.values())))

    def to_subject_level(self, *, is_key: bool) -> Self:
        return self.model_copy(update={"frequency_counts": {1: 1} if is_key else self.subject_frequency_counts})

    @property
    def has_duplicates(self) -> bool:
        return self.frequency_counts.keys() != {1}

    @property
    def allows_collisions(self) -> bool:
        """Whether values are sampled independently, instead of following `frequency_counts`."""
        return False

    @abstractmethod
    def sample_candidates(self, count: int, relaxation: int, rng: np.random.Generator) -> list[str]:
        """Sample `count` candidates. The number of possible values must grow without bound with `relaxation`."""

    def allocate_values(self, count: int, rng: np.random.Generator, allocator: UniqueValueAllocator) -> list[str]:
        """Return `count` values that are not real and, unless `allows_collisions`, were not allocated before."""
        sample_candidates = partial(self.sample_candidates, rng=rng)
        return allocator.allocate(count, sample_candidates, self.bloom_filter, unique=not self.allows_collisions)

    def _generate_values(self, count: int, rng: np.random.Generator, allocator: UniqueValueAllocator) -> list[str]:
        if self.allows_collisions or not self.has_duplicates:
            return self.allocate_values(count, rng, allocator)
        weights = np.array(list(self.frequency_counts.values()))
        frequencies = rng.choice(list(self.frequency_counts), count, p=weights / weights.sum())
        value_indices = np.searchsorted(frequencies.cumsum(), np.arange(count), side="right")
        values = self.allocate_values(int(value_indices.max(initial=-1)) + 1, rng, allocator)
        return [values[index] for index in rng.permutation(value_indices).tolist()]

    def decode(self, values: FloatArray, context: DecodeContext) -> list[str]:
        texts, has_value = self.decode_statuses(values)
        texts[has_value] = self._generate_values(int(has_value.sum()), context.rng, context.allocator)
        return texts.tolist()

    def find_invalid_cells(self, cells: ColumnCells) -> BoolMask:
        levels = self.status_levels
        is_value = np.array([text not in levels for text in cells.unique_texts], bool)
        return cells.expand_to_rows(is_value & (cells.counts > 1) & (not self.has_duplicates), "" not in levels)
