"""Euclidean encoding of rows, nearest-neighbor search and subsampling."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from ctsyn_core.table.features import Feature, FloatArray
from ctsyn_core.table.people import IndexArray

MAX_ONE_HOT_WIDTH = 24
"""A feature with more levels is encoded as nearly orthogonal random unit vectors of this width."""
MAX_Z_SCORE = 50.0
SEARCH_CHUNK_ROWS = 2048


class DistanceEncoder:
    """Standardize numeric features by `real_values` and one-hot encode categorical features.

    A differing category adds 2 to the squared distance, as a numeric feature does on average.
    A missing number is encoded as the mean: its status feature distinguishes it.
    """

    def __init__(self, features: Sequence[Feature], real_values: FloatArray) -> None:
        self._encoders = [
            _create_one_hot_encoder(len(feature.levels)) if feature.levels else _fit_standardizer(column)
            for feature, column in zip(features, real_values.T, strict=True)
        ]

    def encode(self, values: FloatArray, feature_indices: Sequence[int] | None = None) -> FloatArray:
        """Map `(rows, features)` to `(rows, dimensions)`, using only `feature_indices` if given."""
        indices = range(len(self._encoders)) if feature_indices is None else feature_indices
        return np.hstack([self._encoders[index](values[:, index]) for index in indices])

    def find_nearest(
        self,
        queries: FloatArray,
        candidates: FloatArray,
        subject_ids: IndexArray | None = None,
        excluded_ids: Sequence[IndexArray] = (),
        check_cancelled: Callable[[], None] = lambda: None,
    ) -> tuple[FloatArray, IndexArray]:
        """Return, for each query, the distance to its nearest candidate and that candidate's index.

        `subject_ids` labels the candidates. Each array in `excluded_ids` gives one subject to skip per query.
        """
        points = self.encode(queries)
        minima, indices = np.full(len(points), np.inf), np.zeros(len(points), np.intp)
        for start in range(0, len(candidates), SEARCH_CHUNK_ROWS):
            check_cancelled()
            chunk = slice(start, start + SEARCH_CHUNK_ROWS)
            squared = compute_squared_distances(points, self.encode(candidates[chunk]))
            if subject_ids is not None:
                for excluded in excluded_ids:
                    squared[excluded[:, None] == subject_ids[chunk]] = np.inf
            chunk_indices = squared.argmin(axis=1)
            chunk_minima = squared[np.arange(len(points)), chunk_indices]
            indices = np.where(chunk_minima < minima, start + chunk_indices, indices)
            minima = np.minimum(minima, chunk_minima)
        return to_distances(minima), indices


def compute_squared_distances(first: FloatArray, second: FloatArray) -> FloatArray:
    """Equivalent to scikit-learn's `euclidean_distances(squared=True)`, without its per-call overhead."""
    squared = (-2 * first) @ second.T
    squared += (first * first).sum(axis=1)[:, None]
    squared += (second * second).sum(axis=1)
    return squared


def to_distances(squared: FloatArray) -> FloatArray:
    """Take the square root of `squared`, rounded first so that floating-point error does not break ties."""
    return np.sqrt(np.maximum(squared.round(9), 0))


def subsample(values: np.ndarray, max_count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw at most `max_count` rows of `values` without replacement, in random order."""
    return values[rng.choice(len(values), min(len(values), max_count), replace=False)]


def subsample_subjects(subject_ids: IndexArray, max_count: int, rng: np.random.Generator) -> NDArray[np.bool_]:
    """Return a mask of all rows of at most `max_count` random subjects."""
    return np.isin(subject_ids, subsample(np.unique(subject_ids), max_count, rng))


def _create_one_hot_encoder(level_count: int) -> Callable[[FloatArray], FloatArray]:
    """The last unit vector encodes unknown levels (NaN)."""
    if level_count < MAX_ONE_HOT_WIDTH:
        vectors = np.eye(level_count + 1)
    else:
        vectors = np.random.default_rng(level_count).normal(size=(level_count + 1, MAX_ONE_HOT_WIDTH))
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return lambda column: vectors[np.nan_to_num(column, nan=level_count).astype(np.intp)]


def _fit_standardizer(real_column: FloatArray) -> Callable[[FloatArray], FloatArray]:
    observed = real_column[~np.isnan(real_column)]
    mean, std = (observed.mean(), observed.std() or 1.0) if len(observed) else (0.0, 1.0)
    return lambda column: np.nan_to_num((column - mean) / std).clip(-MAX_Z_SCORE, MAX_Z_SCORE)[:, None]
