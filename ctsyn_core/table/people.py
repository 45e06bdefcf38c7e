"""The person that each row describes. Every privacy safeguard counts distinct people through this class, not rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

DEFAULT_MIN_PEOPLE = 3

type IndexArray = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class People:
    """It describes real rows, so it is never saved."""

    indices: IndexArray
    """For each row, its person's index, from 0 to `count - 1`."""
    min_people: int = DEFAULT_MIN_PEOPLE
    """A value that fewer people share must not be stored or output in a way that links it to them."""

    @classmethod
    def from_row_count(cls, row_count: int, min_people: int = DEFAULT_MIN_PEOPLE) -> Self:
        """Return one person for each row."""
        return cls(np.arange(row_count), min_people)

    @cached_property
    def first_rows(self) -> IndexArray:
        """The index of each person's first row."""
        return np.unique(self.indices, return_index=True)[1]

    @property
    def count(self) -> int:
        return len(self.first_rows)

    @property
    def has_repeats(self) -> bool:
        """Whether any person has several rows."""
        return self.count < len(self.indices)

    def select_rows(self, rows: NDArray[Any] | slice) -> Self:
        """Return the people of `rows`, a mask or row indices."""
        return type(self)(pd.factorize(self.indices[rows])[0], self.min_people)

    def count_by_group(self, groups: ArrayLike, group_count: int = 0) -> IndexArray:
        """Count the distinct people in each group. `groups` has each row's group index, or -1 or NaN for none."""
        codes = np.nan_to_num(np.asarray(groups), nan=-1).astype(np.intp)
        if self.has_repeats:
            codes = pd.unique(codes * self.count + self.indices) // self.count
        return np.bincount(codes[codes >= 0], minlength=group_count)

    def count_in_rows(self, rows: NDArray[Any]) -> int:
        """Count the distinct people in `rows`, a mask or row indices."""
        return len(pd.unique(self.indices[rows]))

    def find_shared_rows(self, *columns: NDArray[Any]) -> NDArray[np.bool_]:
        """Return a mask of the rows whose combination of values in `columns` at least `min_people` people have."""
        groups = factorize_rows(columns)
        return self.count_by_group(groups)[groups] >= self.min_people


def factorize_rows(columns: Sequence[NDArray[Any]]) -> IndexArray:
    """Number the distinct combinations of values in `columns` in order of first occurrence. NaN is a value."""
    groups = np.zeros(len(columns[0]), np.intp)
    for column in columns:
        codes, values = pd.factorize(column, use_na_sentinel=False)
        groups = pd.factorize(groups * len(values) + codes)[0]
    return groups
