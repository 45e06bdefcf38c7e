"""Rows at Hamming distance 0 or 1, in linear time. The hash of a row is the sum of its cell hashes."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ctsyn_core.table.features import FloatArray
from ctsyn_core.table.intervals import Mask

type HashArray = NDArray[np.uint64]


def hash_cells(values: FloatArray) -> HashArray:
    """Hash each cell of `values`, with a different salt for each column."""
    bits = (np.where(np.isnan(values), np.inf, values) + 0.0).view(np.uint64)
    salts = pd.util.hash_array(np.arange(1, values.shape[1] + 1))
    return pd.util.hash_array((bits ^ salts).ravel()).reshape(values.shape)


def hash_leave_one_out(cell_hashes: HashArray) -> HashArray:
    """Return `(rows, columns)`: the hash of each row without each of its cells."""
    salts = pd.util.hash_array(-np.arange(1, cell_hashes.shape[1] + 1))
    return cell_hashes.sum(axis=1, keepdims=True) - cell_hashes + salts


def has_hamming_neighbor(cell_hashes: HashArray) -> Mask:
    """Return the rows that differ from another row in one cell. The rows must be unique."""
    hashes = hash_leave_one_out(cell_hashes)
    return pd.Series(hashes.ravel()).duplicated(keep=False).to_numpy().reshape(hashes.shape).sum(axis=1) > 0


def is_in_sorted(hashes: HashArray, sorted_hashes: HashArray) -> Mask:
    if not len(sorted_hashes):
        return np.zeros(hashes.shape, bool)
    return sorted_hashes[np.searchsorted(sorted_hashes, hashes).clip(max=len(sorted_hashes) - 1)] == hashes
