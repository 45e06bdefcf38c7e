import pytest
import torch

from ctsyn_core.model.gaussian.mixture import GaussianMixture


@pytest.mark.parametrize("known_share", [0, 0.15, 0.5, 0.85, 1])
def test_conditioning_matches_the_closed_form(known_share, generator):
    factors = torch.randn(3, 12, 30, generator=generator)
    covariances = factors @ factors.mT / 30
    mixture = GaussianMixture.from_covariances(torch.ones(3) / 3, torch.zeros(3, 12), covariances)
    points, values = torch.randn(2, 5, 12, generator=generator)
    is_known, classes = torch.rand(5, 12, generator=generator) < known_share, torch.arange(5) % 3

    actual = mixture.condition_samples(points, values.masked_fill(~is_known, torch.nan), mixture.variances, classes)
    for row, (mask, covariance) in enumerate(zip(is_known, covariances[classes], strict=True)):
        coefficients = torch.linalg.solve(covariance[mask][:, mask], (values - points)[row, mask])
        torch.testing.assert_close(actual[row], points[row] + covariance[:, mask] @ coefficients, atol=1e-4, rtol=0)
