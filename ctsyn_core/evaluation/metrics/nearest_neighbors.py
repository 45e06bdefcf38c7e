"""Distances from rows to their nearest real row, and exact matches."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ctsyn_core.evaluation.distances import DistanceEncoder
from ctsyn_core.table.column_types.base import BoolMask
from ctsyn_core.table.features import FloatArray
from ctsyn_core.table.people import IndexArray

MAX_QUERY_ROWS = 2000
NEAR_COPY_RATIO = 1 / 3
MIN_DIFFERING_CELLS = 3
"""If every row differs from its nearest neighbor in this many cells, an exact match is not attributed to chance."""


@dataclass(frozen=True)
class NearestNeighbors:
    """Per query: the index of its nearest real row, the distance to it, and that row's own neighbor distance."""

    indices: IndexArray
    distances: FloatArray
    neighbor_distances: FloatArray

    @property
    def is_authentic(self) -> BoolMask:
        return self.distances > self.neighbor_distances

    @property
    def is_near_copy(self) -> BoolMask:
        return self.distances < NEAR_COPY_RATIO * self.neighbor_distances


def find_nearest_neighbors(
    encoder: DistanceEncoder,
    queries: FloatArray,
    real: FloatArray,
    subject_ids: IndexArray,
    query_subject_ids: IndexArray | None = None,
    check_cancelled: Callable[[], None] = lambda: None,
) -> NearestNeighbors:
    """Search `real` for each query. With `query_subject_ids`, each query's own subject is left out of `real`."""
    excluded = [] if query_subject_ids is None else [query_subject_ids]
    distances, indices = encoder.find_nearest(queries, real, subject_ids, excluded, check_cancelled)
    excluded.append(subject_ids[indices])
    neighbor_distances, _ = encoder.find_nearest(real[indices], real, subject_ids, excluded, check_cancelled)
    return NearestNeighbors(indices, distances, neighbor_distances)


def compute_closer_to_training_rate(
    encoder: DistanceEncoder, synthetic: FloatArray, train: FloatArray, test: FloatArray
) -> float:
    """Return the fraction of `synthetic` rows that are nearer to `train` than to `test`. Ties count as 0.5."""
    if len(train) != len(test):
        raise ValueError(f"train and test must have equal lengths, got {len(train)} and {len(test)}.")
    to_train, to_test = (encoder.find_nearest(synthetic, rows)[0] for rows in (train, test))
    return float(np.mean((to_train < to_test) + 0.5 * (to_train == to_test)))


def are_well_separated(rows: FloatArray, neighbors: FloatArray) -> bool:
    differs = (rows != neighbors) & ~(np.isnan(rows) & np.isnan(neighbors))
    return bool(differs.sum(axis=1).min() >= MIN_DIFFERING_CELLS)


def group_duplicate_records(encoder: DistanceEncoder, real: FloatArray) -> IndexArray:
    """Return a record ID per row. Equal rows share one if a join or oversampling appears to have duplicated them.

    The signature is many rows with a few repeats each, and otherwise well-separated rows. Treated as chance matches,
    such duplicates would raise the reference copy rate and mask real copies.
    """
    record_ids = pd.factorize(hash_rows(real))[0]
    _, first_rows, counts = np.unique(record_ids, return_index=True, return_counts=True)
    if len(first_rows) <= 0.9 * len(real) and np.median(counts) < 5:
        records, ids = real[first_rows], np.arange(len(first_rows))
        _, indices = encoder.find_nearest(records[:500], records, ids, [ids[:500]])
        if are_well_separated(records[:500], records[indices]):
            return record_ids
    return np.arange(len(real))


def hash_rows(values: FloatArray) -> pd.Series:
    """Hash each row, with -0.0 equal to 0.0 and all NaNs equal."""
    return pd.util.hash_pandas_object(pd.DataFrame(np.nan_to_num(values + 0.0, nan=np.inf)), index=False)


def find_matches(keys: pd.Series, real_keys: pd.Series, subject_ids: IndexArray) -> tuple[BoolMask, BoolMask]:
    """Mark the `keys` that occur in `real_keys`, and the `real_keys` that several subjects share. NaN never matches."""
    subject_counts = pd.Series(subject_ids, real_keys.index).groupby(real_keys).transform("nunique")
    return keys.isin(real_keys.dropna()).to_numpy(bool), (subject_counts > 1).to_numpy(bool)
