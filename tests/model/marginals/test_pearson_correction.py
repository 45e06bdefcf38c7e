import numpy as np
import pandas as pd
import pytest
import torch
from torch.special import ndtr

from ctsyn_core.model.marginals.pearson_correction import (
    CorrelationFeatures,
    CorrelationPrior,
    PearsonCorrection,
    compute_pairwise_correlations,
)
from ctsyn_core.model.marginals.quantiles import Marginals, NumericDomain


def sample_shared_tail(rows, rng):
    """Return two columns with a common heavy-tailed term, and an independent column."""
    common = rng.lognormal(size=rows)
    columns = [common + 0.7 * rng.normal(size=rows), common + 0.7 * rng.normal(size=rows), rng.normal(size=rows)]
    return torch.tensor(np.stack(columns, axis=1))


def fit_copula(values, rng):
    """Return the marginals of `values` and normal scores sampled from their Gaussian copula."""
    marginals = Marginals.fit(values, dict.fromkeys(range(values.shape[1]), NumericDomain()))
    correlations = compute_pairwise_correlations(marginals.to_normal_scores(values).double()).fill_diagonal_(1).numpy()
    return marginals, torch.tensor(rng.multivariate_normal(np.zeros(len(correlations)), correlations, 1500)).float()


def test_pairwise_correlations_match_pandas_with_missing_values():
    rng = np.random.default_rng(0)
    values = sample_shared_tail(80, rng).masked_fill(torch.tensor(rng.random((80, 3)) < 0.3), torch.nan) + 1e9
    np.testing.assert_allclose(compute_pairwise_correlations(values), pd.DataFrame(values.numpy()).corr(), atol=1e-5)


def test_prior_reduces_correlation_error_of_gaussian_copula(backbone):
    rng, errors = np.random.default_rng(0), torch.zeros(2)
    expected = compute_pairwise_correlations(sample_shared_tail(200_000, rng))[0, 1]
    for _ in range(20):
        values = sample_shared_tail(100, rng)
        marginals, scores = fit_copula(values, rng)
        features = CorrelationFeatures.from_samples(scores, values, marginals)
        errors += (
            torch.stack([features.generated_correlations, backbone.correlation_prior(features).detach()])[:, 0, 1]
            - expected
        ).abs()
    assert errors[1] < 0.7 * errors[0]


def test_prior_is_equivariant_to_column_scale_and_sign(backbone):
    rng, signs = np.random.default_rng(1), torch.tensor([1, -1, 1])
    values = sample_shared_tail(60, rng)
    marginals, scores = fit_copula(values, rng)
    transformed = values * signs * torch.tensor([1e-6, 1, 1e9]) + torch.tensor([0, 500, 0])
    original = backbone.correlation_prior(CorrelationFeatures.from_samples(scores, values, marginals))
    actual = backbone.correlation_prior(
        CorrelationFeatures.from_samples(scores * signs, transformed, fit_copula(transformed, rng)[0])
    )
    torch.testing.assert_close(actual, original * signs.outer(signs), atol=0.01, rtol=0)
    torch.testing.assert_close(original, original.T, atol=1e-5, rtol=0)


def test_untrained_prior_gives_identity_correction(generator):
    rng = np.random.default_rng(2)
    values = sample_shared_tail(60, rng)
    marginals, scores = fit_copula(values, rng)
    target = CorrelationPrior(generator)(CorrelationFeatures.from_samples(scores, values, marginals)).detach()
    torch.testing.assert_close(PearsonCorrection.fit(scores, target, marginals).shift_scores(scores, marginals), scores)


@pytest.mark.parametrize("seed", range(5))
def test_correction_generalizes_to_new_samples(seed):
    rng = np.random.default_rng(seed)
    values = sample_shared_tail(300, rng)
    (marginals, scores), new_scores, target = (
        fit_copula(values, rng),
        fit_copula(values, rng)[1],
        compute_pairwise_correlations(values),
    )
    errors = []
    for candidate in (new_scores, PearsonCorrection.fit(scores, target, marginals).shift_scores(new_scores, marginals)):
        ranks = (candidate.argsort(0).argsort(0) + 0.5) / len(candidate)
        errors.append((compute_pairwise_correlations(marginals.compute_quantiles(ranks)) - target)[0, 1].abs())
    assert errors[1] < 0.5 * errors[0]


def test_correction_preserves_tight_relation():
    rng = np.random.default_rng(4)
    values = sample_shared_tail(300, rng)
    values[:, 1] = values[:, 0] + torch.tensor(rng.normal(0, 0.01, 300))
    marginals, scores = fit_copula(values, rng)
    target = compute_pairwise_correlations(values) + torch.tensor([[0, 0, 0.2], [0, 0, -0.2], [0.2, -0.2, 0]])
    shifted = PearsonCorrection.fit(scores, target, marginals).shift_scores(scores, marginals)
    assert shifted.T.corrcoef()[0, 1] > 0.999


def test_constant_column_and_disjoint_pair_are_not_corrected(backbone):
    rng = np.random.default_rng(3)
    values = torch.tensor(np.stack([np.full(40, 0.1), *rng.normal(size=(2, 40))], axis=1))
    values[:20, 1] = values[20:, 2] = torch.nan
    marginals, scores = fit_copula(values, rng)
    target = backbone.correlation_prior(CorrelationFeatures.from_samples(scores, values, marginals)).detach()
    shifted = PearsonCorrection.fit(scores, target, marginals).shift_scores(scores, marginals)
    torch.testing.assert_close(
        marginals.compute_quantiles(ndtr(shifted)), marginals.compute_quantiles(ndtr(scores)), atol=1e-3, rtol=0
    )
