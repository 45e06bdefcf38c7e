import numpy as np
import pandas as pd
import pytest

from ctsyn_core.evaluation.metrics.association import compute_association_matrix, compute_correlations


def test_correlations_match_pandas_with_missing_values_constants_and_large_offset(rng, create_features):
    values = rng.normal(size=(60, 4)) @ rng.normal(size=(4, 4)) + [1e9, 0, 0, 0]
    values[:, 3] = 0.1
    values[rng.random(values.shape) < 0.2] = np.nan
    expected = pd.DataFrame(values).corr().fillna(0).to_numpy()
    assert compute_correlations(create_features(0, 0, 0, 0), values)[0] == pytest.approx(expected, abs=1e-6)


def test_cramers_v_is_one_for_permuted_levels_and_near_zero_for_independent_columns(rng, create_features):
    codes, independent = rng.integers(4, size=(2, 200))
    values = np.column_stack([codes, (codes + 1) % 4, independent]).astype(float)
    matrix = compute_association_matrix(create_features(4, 4, 4), values, values)
    assert matrix[0, 1] == pytest.approx(1, abs=1e-4)
    assert matrix[0, 2] < 0.12
