"""Functional dependence between two columns."""

import numpy as np

from ctsyn_core.table.cells import ColumnCells

_MIN_EVIDENCE = 10  # In nats: the negative log probability that one column determines another by chance.
_SCREENING_ROW_COUNT = 300


def is_determinant(key: ColumnCells, other: ColumnCells, *, skips_blanks: bool = False) -> bool:
    """Return whether different people with the same `key` always have the same `other`, and not by chance.

    A blank in `other` is a value, unless `skips_blanks`.
    """
    for row_count in (_SCREENING_ROW_COUNT, None):
        keys, results = key.codes[:row_count], other.codes[:row_count]
        keys = np.where(results < 0, -1, keys) if skips_blanks else keys
        result_by_key = np.full(len(key.unique_texts) + 1, -1)
        result_by_key[keys] = results
        if ((result_by_key[keys] != results) & (keys >= 0)).any():
            return False
    frequencies = np.bincount(other.codes + 1)[result_by_key[:-1] + 1] / len(keys)
    return bool((key.people_counts - 1) @ -np.log(frequencies) >= _MIN_EVIDENCE)
