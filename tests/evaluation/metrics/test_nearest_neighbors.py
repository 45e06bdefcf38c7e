import numpy as np
import pytest
from scipy.spatial.distance import cdist

from ctsyn_core.evaluation.distances import SEARCH_CHUNK_ROWS, DistanceEncoder
from ctsyn_core.evaluation.metrics.nearest_neighbors import compute_closer_to_training_rate, find_nearest_neighbors


def test_chunked_search_matches_brute_force(rng, create_features):
    real, queries = rng.normal(size=(SEARCH_CHUNK_ROWS + 500, 3)), rng.normal(size=(40, 3))
    encoder = DistanceEncoder(create_features(0, 0, 0), real)
    neighbors = find_nearest_neighbors(encoder, queries, real, np.arange(len(real)))
    distances = cdist(encoder.encode(queries), encoder.encode(real))
    neighbor_distances = cdist(encoder.encode(real[neighbors.indices]), encoder.encode(real))
    assert neighbors.indices.tolist() == distances.argmin(axis=1).tolist()
    assert neighbors.distances == pytest.approx(distances.min(axis=1), abs=1e-6)
    assert neighbors.neighbor_distances == pytest.approx(np.sort(neighbor_distances, axis=1)[:, 1], abs=1e-6)


def test_query_subject_is_excluded_from_both_searches(create_features):
    real, subject_ids = np.array([[0.0], [0.1], [5.0], [7.0]]), np.array([0, 0, 1, 2])
    neighbors = find_nearest_neighbors(DistanceEncoder(create_features(0), real), real, real, subject_ids, subject_ids)
    assert neighbors.indices.tolist() == [2, 2, 3, 2]
    assert (neighbors.neighbor_distances * real.std()).round(3).tolist() == [2, 2, 6.9, 4.9]


def test_closer_to_training_rate_counts_ties_as_half(rng, create_features):
    rows = rng.integers(40, size=(30, 2)).astype(float)
    encoder = DistanceEncoder(create_features(40, 40), rows)
    assert compute_closer_to_training_rate(encoder, rows, rows, rows[::-1]) == 0.5
