"""Allocation of surrogate values that differ from every real value and from each other."""

import hashlib
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import Self

import numpy as np

from ctsyn_core.serialization.keys import StoredModel, stored_as

_PUNCTUATION_REGEX = re.compile(r"[\W_]+")
_MIN_ACCEPTANCE_RATE = 0.01


def normalize_identifier(text: str) -> str:
    """Return the comparison key of `text`: its case-folded letters and digits."""
    return _PUNCTUATION_REGEX.sub("", text.casefold()) or text


class BloomFilter(StoredModel):
    """Lets a saved model avoid the real values without storing them.

    It has one hash function and about one bit per value. The resulting false positive rate of about 63%
    is deliberate: it prevents enumeration of the real values.
    """

    bits: str = stored_as("occupied")
    """A string of "0" and "1"."""

    @classmethod
    def from_values(cls, values: Iterable[str]) -> Self:
        keys = set(map(normalize_identifier, values))
        bits = np.full(len(keys) + 8, "0")
        bits[[_hash_key(key) % len(bits) for key in keys]] = "1"
        return cls(bits="".join(bits))

    def may_contain(self, key: str) -> bool:
        return self.bits[_hash_key(key) % len(self.bits)] != "0"


def _hash_key(key: str) -> int:
    return int.from_bytes(hashlib.blake2s(key.encode(errors="replace"), digest_size=6).digest())


@dataclass
class UniqueValueAllocator:
    """Tracks the values of one column by their `normalize_identifier` keys."""

    real_keys: frozenset[str] | None
    """None if the real rows are unavailable."""
    allocated_keys: set[str] = field(default_factory=set)
    sequence_offset: int = 0
    """The number of sequential codes consumed so far."""

    def allocate(
        self, count: int, sample_candidates: Callable[[int, int], list[str]], bloom_filter: BloomFilter, *, unique: bool
    ) -> list[str]:
        """Return `count` values from `sample_candidates(batch_size, relaxation)` at the lowest sufficient relaxation.

        `bloom_filter` is tried first even if `real_keys` is known, so that a reloaded model gives the same rows.
        """
        values: list[str] = []
        relaxation = 0
        while len(values) < count:
            for active_filter in (bloom_filter,) if self.real_keys is None else (bloom_filter, None):
                while remaining_count := count - len(values):
                    batch_size = 3 * remaining_count + 300
                    candidates = sample_candidates(batch_size, relaxation)
                    accepted = self.accept_candidates(candidates, remaining_count, active_filter, unique=unique)
                    values += accepted
                    if len(accepted) / batch_size < _MIN_ACCEPTANCE_RATE:
                        break
            relaxation += 1
        return values

    def accept_candidates(
        self, candidates: Iterable[str], count: int, bloom_filter: BloomFilter | None = None, *, unique: bool = True
    ) -> list[str]:
        """Return the first `count` available `candidates`. If `unique`, mark them as allocated."""

        def try_accept(text: str) -> bool:
            key = normalize_identifier(text)
            is_used = key in self.allocated_keys or key in (self.real_keys or ())
            if is_used or (bloom_filter and bloom_filter.may_contain(key)):
                return False
            if unique:
                self.allocated_keys.add(key)
            return True

        return list(islice(filter(try_accept, candidates), count))


class UsedValues:
    """A table's allocators by column name. It holds real values, so it is never saved."""

    def __init__(self, real_values: Iterable[str] | None) -> None:
        self._real_keys = None if real_values is None else frozenset(map(normalize_identifier, real_values))
        self._allocators: dict[str, UniqueValueAllocator] = {}

    def __getitem__(self, column: str) -> UniqueValueAllocator:
        return self._allocators.setdefault(column, UniqueValueAllocator(self._real_keys))

    def reset(self) -> None:
        """Release the allocated values. Real values remain excluded."""
        self._allocators.clear()
