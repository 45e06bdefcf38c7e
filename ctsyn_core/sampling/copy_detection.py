"""Detection of synthetic rows that are exact or near copies (one cell differs) of a real row or person."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ctsyn_core.table.codec import TableCodec
from ctsyn_core.table.features import FeatureConditions, FloatArray
from ctsyn_core.table.hashing import HashArray, has_hamming_neighbor, hash_cells, hash_leave_one_out, is_in_sorted
from ctsyn_core.table.intervals import Mask, check_conditions
from ctsyn_core.table.people import People, factorize_rows

MIN_NATURAL_DUPLICATE_RATE = 0.25
"""If at least this fraction of the real rows equals another person's, duplicates may be inherent in the data."""
# Below these limits, new people equal real ones by chance, and the gaps left by rejection would reveal the real ones.
_MIN_VALUES_PER_PERSON = 10
_MIN_UNIQUE_RATE = 0.8
_MIN_CHANCE_NEAR_COPY_RATE = 0.75
"""If this fraction of rows with shuffled columns are near copies, as in a grid with one measurement, that is chance."""


class CopyDetector:
    """Compares the learned columns by hashing, in time and memory linear in the row count."""

    def __init__(self, codec: TableCodec, real_rows: pd.DataFrame) -> None:
        self._feature_index = codec.feature_index
        values = codec.columns.quantize(codec.columns.encode(real_rows))
        cell_hashes = self._hash_columns(values)
        row_hashes = cell_hashes.sum(axis=1, dtype=np.uint64)
        row_hashes, unique_indices, groups = np.unique(row_hashes, return_index=True, return_inverse=True)
        people = codec.card.find_people(real_rows)
        counts = people.count_by_group(groups)
        self._private_details = dict(self._iter_private_details(values, codec.card.subject_level_columns, people))
        self._unique_rows = values[unique_indices]
        self._has_neighbor = has_hamming_neighbor(cell_hashes[unique_indices])
        self._leave_one_out_hashes = np.sort(hash_leave_one_out(cell_hashes[unique_indices]), axis=None)
        self._row_hashes = self._protected_hashes = row_hashes
        self.is_dense = False
        """Whether the real rows cover the value space so densely that a copy identifies nobody."""
        if np.mean(counts[groups] > 1) >= MIN_NATURAL_DUPLICATE_RATE:
            # Records that were entered twice are duplicates too, but have no neighbors at Hamming distance 1.
            modeled_hashes = hash_cells(codec.to_modeled(self._unique_rows))
            self.is_dense = not modeled_hashes.size or bool(has_hamming_neighbor(modeled_hashes).mean() >= 0.5)
            self._protected_hashes = row_hashes[counts < max(people.min_people + 2, 0.02 * people.count)]
        self._chance_near_copy_rate = 0.0
        if cell_hashes.shape[1] > 1 and not self.is_dense:
            # A full factorial design has no duplicates, yet contains every possible row.
            permuted_hashes = np.random.default_rng(0).permuted(cell_hashes, axis=0)
            self.is_dense = bool(is_in_sorted(permuted_hashes.sum(axis=1, dtype=np.uint64), row_hashes).mean() >= 0.9)
            is_near = is_in_sorted(hash_leave_one_out(permuted_hashes[:1000]), self._leave_one_out_hashes).any(axis=1)
            if cell_hashes.shape[1] > 2 and is_near.mean() >= _MIN_CHANCE_NEAR_COPY_RATE:
                self._chance_near_copy_rate = float(is_near.mean())

    def find_copies(self, values: FloatArray) -> tuple[Mask, Mask]:
        """Return the masks of the exact copies and of the near copies among the rows of `values`."""
        if self.is_dense:
            return self.find_reused_details(values), np.zeros(len(values), bool)
        cell_hashes = self._hash_columns(values)
        row_hashes = cell_hashes.sum(axis=1, dtype=np.uint64)
        is_near = is_in_sorted(hash_leave_one_out(cell_hashes), self._leave_one_out_hashes).any(axis=1)
        is_copy = is_in_sorted(row_hashes, self._protected_hashes) | self.find_reused_details(values)
        return is_copy, is_near & ~is_in_sorted(row_hashes, self._row_hashes)

    def find_reused_details(self, values: FloatArray) -> Mask:
        """Return the rows of `values` whose subject-level columns identify a real person. Others may be NaN."""
        is_reused = np.zeros(len(values), bool)
        for features, private_hashes in self._private_details.items():
            is_reused |= is_in_sorted(hash_cells(values[:, features]).sum(axis=1, dtype=np.uint64), private_hashes)
        return is_reused

    def _iter_private_details(
        self, values: FloatArray, columns: list[str], people: People
    ) -> Iterator[tuple[tuple[int, ...], HashArray]]:
        """Yield each set of features that singles people out, and the sorted hashes that too few people share.

        They are all `columns` together, and each quantity as precise as a birth date or a coordinate.
        """
        index, person_values = self._feature_index, values[people.first_rows]
        features = tuple(index.value_features[name] for name in columns if name in index.value_features)
        candidates: list[tuple[int, ...]] = []
        for feature in set(features).intersection(index.quantities):
            known = values[~np.isnan(values[:, feature]), feature]
            if len(known) and np.ptp(known) >= _MIN_VALUES_PER_PERSON * people.count * index.get_step(feature):
                candidates.append((feature,))
        if len(features) > 1:
            person_groups = factorize_rows(list(person_values[:, features].T))
            candidates += [features] * bool(np.mean(np.bincount(person_groups)[person_groups] == 1) >= _MIN_UNIQUE_RATE)
        for candidate in candidates:
            details = values[:, candidate]
            is_private = ~people.find_shared_rows(*details.T) & ~np.isnan(details).all(axis=1)
            yield candidate, np.unique(hash_cells(details[is_private]).sum(axis=1, dtype=np.uint64))

    def compute_near_copy_rate(self, conditions: FeatureConditions) -> float:
        """Return the near-copy rate of the unique real rows, restricted to `conditions` if 20 or more match."""
        matches = check_conditions(self._unique_rows, conditions)
        rate = float(self._has_neighbor[matches if matches.sum() >= 20 else slice(None)].mean())
        return max(rate, self._chance_near_copy_rate)

    def _hash_columns(self, values: FloatArray) -> HashArray:
        """Return one hash of each cell's value and status, with shape `(rows, learned columns)`."""
        hashes = hash_cells(self._feature_index.columns.mask_absent_fields(values))
        for value_feature, status_feature in self._feature_index.status_features.items():
            hashes[:, value_feature] += hashes[:, status_feature]
        return hashes[:, list(self._feature_index.value_features.values())]
