import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import ks_2samp

from ctsyn_core.model.marginals.quantiles import Marginals, NumericDomain

UNIFORM_GRID = ((torch.arange(4000) + 0.5) / 4000)[:, None]


def fit_marginals(values, **domain):
    return Marginals.fit(torch.tensor(values, dtype=torch.float64)[:, None], {0: NumericDomain(**domain)})


def compute_quantiles(values, **domain):
    return fit_marginals(values, **domain).compute_quantiles(UNIFORM_GRID).numpy().ravel()


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.lists(st.integers(-3, 3) | st.integers(-(10**6), 10**6), min_size=2, max_size=80),
    st.sampled_from([0.0, 1.0]),
)
def test_quantiles_are_monotonic_and_round_into_observed_range(values, step):
    quantiles = compute_quantiles(values, step=step)
    assert (np.diff(quantiles) >= -1e-6).all()
    assert min(values) <= quantiles.round().min() <= quantiles.round().max() <= max(values)
    scores = fit_marginals(values, step=step).to_normal_scores(
        torch.tensor(sorted(values), dtype=torch.float64)[:, None]
    )
    assert scores.isfinite().all()
    assert (scores.diff(dim=0) >= -1e-6).all()


def test_skewed_distribution_is_preserved():
    values = np.random.default_rng(0).lognormal(0, 1, 500)
    assert ks_2samp(compute_quantiles(values), values).statistic < 0.035


def test_point_masses_keep_their_probabilities():
    values = np.random.default_rng(0).normal(50, 60, 300).clip(0, 100).round(1)
    quantiles = compute_quantiles(values, step=0.1)
    for point_mass in (0, 100):
        assert np.mean(quantiles == point_mass) == pytest.approx(np.mean(values == point_mass), abs=0.002)


def test_endpoints_have_no_mass_and_isolated_outlier_is_excluded():
    values = np.append(np.random.default_rng(0).normal(50, 5, 99), 400).round(2)
    quantiles = compute_quantiles(values, step=0.01).round(2)
    assert quantiles.max() < 75
    assert max(np.mean(quantiles == quantiles.min()), np.mean(quantiles == quantiles.max())) < 0.002


@pytest.mark.parametrize("count", [10, 30, 100, 1000])
def test_no_knot_equals_an_observed_value(count):
    values = np.random.default_rng(count).normal(size=count)
    knots = fit_marginals(values).values.numpy().ravel()
    assert len(knots) <= count / 2
    assert np.abs(knots[:, None] - values).min() > 1e-7


def test_stated_bounds_extend_the_range_without_being_exceeded():
    values = np.random.default_rng(0).uniform(2, 8, 20)
    quantiles = compute_quantiles(values, low=values.min() - 0.01, high=10)
    assert values.min() - 0.01 <= quantiles.min() < values.min()
    assert values.max() < quantiles.max() <= 10


def test_sampling_within_intervals_follows_the_density():
    marginals = fit_marginals(np.random.default_rng(0).exponential(1, 5000))
    quantiles = marginals.sample_within_intervals(
        0, torch.tensor([[0.0, 1.0], [2.0, torch.inf]]).double(), UNIFORM_GRID.ravel()
    )
    assert not ((quantiles > 1) & (quantiles < 2)).any()
    assert (quantiles >= 2).float().mean() == pytest.approx(np.exp(-2) / (1 - np.exp(-1) + np.exp(-2)), abs=0.02)


def test_clusters_and_gaps_are_preserved():
    rng = np.random.default_rng(0)
    values = rng.choice([20, 25, 33, 50, 100], 400) + rng.normal(0, 0.05, 400)
    quantiles = compute_quantiles(values)
    assert (np.abs(quantiles[:, None] - [20, 25, 33, 50, 100]).min(1) < 0.2).mean() > 0.85
    assert np.abs(fit_marginals(values).values.numpy().ravel()[:, None] - values).min() > 1e-9


@pytest.mark.parametrize("distribution", ["normal", "lognormal", "exponential"])
def test_shape_prior_reduces_cdf_error_for_small_samples(distribution, backbone):
    sample_values = getattr(np.random.default_rng(0), distribution)
    population, sample = sample_values(size=20_000), torch.tensor(sample_values(size=(30, 100)))
    errors = []
    for prior in (None, backbone.shape_prior):
        marginals = Marginals.fit(sample, dict.fromkeys(range(100), NumericDomain()), prior)
        quantiles = marginals.compute_quantiles(UNIFORM_GRID[::10].expand(-1, 100)).numpy()
        errors.append(
            np.abs(
                np.searchsorted(np.sort(population), quantiles) / len(population) - UNIFORM_GRID[::10].numpy()
            ).mean()
        )
        assert (sample.numpy().min(0) <= quantiles).all()
        assert (quantiles <= sample.numpy().max(0)).all()
    assert errors[1] < 0.97 * errors[0]
