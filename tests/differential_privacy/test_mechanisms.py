import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import norm

from ctsyn_core.differential_privacy import mechanisms
from ctsyn_core.differential_privacy.mechanisms import FIXED_POINT_SCALE, PRIVACY_DELTA, PrivacyAccountant


@settings(derandomize=True, deadline=None)
@given(arrays(np.int64, st.tuples(st.integers(1, 8), st.just(3)), elements=st.integers(-5, 9)))
def test_one_row_changes_histograms_by_the_root_of_the_column_count(bin_indices):
    with_row, without_row = (mechanisms.compute_histograms(rows, [2, 4, 7]) for rows in (bin_indices, bin_indices[1:]))
    assert ((with_row - without_row) ** 2).sum() == 3


@settings(derandomize=True, deadline=None)
@given(arrays(float, st.tuples(st.integers(1, 8), st.just(6))), st.integers(1, 5))
def test_one_row_of_any_floats_changes_the_product_by_at_most_its_sensitivity(rows, split):
    with_row, without_row = (
        mechanisms.compute_clipped_product(part[:, :split], part[:, split:]) for part in (rows, rows[1:])
    )
    assert ((with_row - without_row) ** 2).sum() <= FIXED_POINT_SCALE**4


@pytest.mark.parametrize("epsilon", [0.01, 1, 3, 10, 100])
def test_budget_satisfies_the_exact_privacy_curve_of_gaussian_noise(epsilon):
    shift = (2 * mechanisms.convert_epsilon_to_rho(epsilon)) ** 0.5
    delta = norm.cdf(shift / 2 - epsilon / shift) - np.exp(epsilon + norm.logcdf(-shift / 2 - epsilon / shift))
    assert PRIVACY_DELTA / 30 < delta <= PRIVACY_DELTA


def test_noise_has_the_scale_that_its_share_of_the_budget_implies():
    accountant = PrivacyAccountant(1)
    (histogram,) = accountant.release_histograms(np.zeros((0, 1), np.int64), [4000], 0.25)
    product = accountant.release_product(np.zeros((1, 60)), np.zeros((1, 60)), 0.25)
    expected_scale = (2 * 0.25 * accountant.total_rho) ** -0.5
    assert [histogram.values.std(), product.values.std()] == pytest.approx([expected_scale] * 2, rel=0.08)
    assert accountant.spent_rho == pytest.approx(accountant.total_rho / 2)
    with pytest.raises(RuntimeError, match="more than 1"):
        accountant.release_product(np.zeros((1, 1)), np.zeros((1, 1)), 0.51)
