import torch

from ctsyn_core.model.gaussian.mixture import GaussianMixture
from ctsyn_core.model.gaussian.shrinkage import shrink_correlations

CORRELATIONS = torch.block_diag(*(torch.tensor([[1, r], [r, 1]]) for r in (0.995, 0.6, 0.12)))
STD = torch.arange(1.0, 7)


def compute_shrunk_correlations(row_count, is_exempt=False):
    gaussian = GaussianMixture.from_covariances(torch.ones(1), torch.zeros(1, 6), (CORRELATIONS * STD.outer(STD))[None])
    shrunk = shrink_correlations(gaussian, torch.tensor(row_count), torch.full((6, 6), is_exempt))
    return shrunk.covariances[0] / STD.outer(STD)


def test_only_insignificant_correlations_shrink_and_variances_are_kept():
    actual = compute_shrunk_correlations(30)
    assert 0 < actual[4, 5] < 0.03
    torch.testing.assert_close(actual[:2, :2], CORRELATIONS[:2, :2], atol=1e-4, rtol=0)
    torch.testing.assert_close(actual[2:4, 2:4], CORRELATIONS[2:4, 2:4], atol=0.025, rtol=0)
    torch.testing.assert_close(actual.diagonal(), torch.ones(6))


def test_correlations_are_kept_with_many_rows_or_a_stated_relation():
    for actual in (compute_shrunk_correlations(5000), compute_shrunk_correlations(30, is_exempt=True)):
        torch.testing.assert_close(actual, CORRELATIONS, atol=1e-3, rtol=0)
