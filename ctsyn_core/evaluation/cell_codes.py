"""The cells of every column, learned or not, as integer codes that real and synthetic rows share."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from ctsyn_core.table.column_types.base import BoolMask
from ctsyn_core.table.people import IndexArray, People


@dataclass(frozen=True)
class CellCodes:
    """One column. `real` and `synthetic` hold each row's index into `values`, or -1 for a missing value."""

    real: IndexArray
    synthetic: IndexArray
    values: pd.Index
    """Sorted. Numbers for a quantity, so that its format does not matter, and otherwise normalized text."""

    @classmethod
    def from_cells(cls, real: pd.Series, synthetic: pd.Series) -> Self:
        codes, values = pd.concat([real, synthetic]).factorize(sort=True)
        return cls(codes[: len(real)], codes[len(real) :], values)


def find_changing_people(codes: IndexArray, people: People) -> BoolMask:
    """Return a mask of the people who have several different `codes`, ignoring missing values."""
    return np.bincount(people.indices[find_distinct_records(codes, people)], minlength=people.count) > 1


def find_distinct_records(codes: IndexArray, people: People) -> IndexArray:
    """Return the first row of each pair of a person and a non-missing code."""
    return np.flatnonzero((codes >= 0) & ~pd.Index(codes * people.count + people.indices).duplicated())


def mark_people(mask: BoolMask, people: People) -> BoolMask:
    """Return a mask of the people who have a row in `mask`. Tests count these, as a person's rows are dependent."""
    return np.bincount(people.indices[mask], minlength=people.count) > 0
