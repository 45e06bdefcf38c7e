import pytest
import torch

from ctsyn_core.model.diffusion.samplers import sample_ddpm, sample_multistep
from ctsyn_core.model.gaussian.mixture import GaussianMixture

MEAN = torch.tensor([0.5, -0.3, 0.0])
COVARIANCE = torch.tensor([[1.0, 0.8, -0.3], [0.8, 1.0, 0.0], [-0.3, 0.0, 0.6]])
GAUSSIAN = GaussianMixture.from_covariances(torch.ones(1), MEAN[None], COVARIANCE[None])
ROW_COUNT = 20_000
CLASSES = torch.zeros(ROW_COUNT, dtype=torch.long)


def predict_zero(noisy, sigma, classes):
    return torch.zeros_like(noisy)


def predict_exact_correction(noisy, sigma, classes):
    """Return the F that turns the standard normal's denoiser into that of `GAUSSIAN`."""
    level = sigma[0]
    ideal = MEAN + (noisy - MEAN) @ torch.linalg.solve(COVARIANCE + level**2 * torch.eye(3), COVARIANCE)
    return (ideal - noisy / (1 + level**2)) * (1 + level**2).sqrt() / level


@pytest.mark.parametrize(
    ("gaussian", "denoise", "steps"),
    [(GAUSSIAN, predict_zero, 3), (GaussianMixture.create_standard_normal(3), predict_exact_correction, 100)],
)
@pytest.mark.parametrize("sampler", ["multistep", "ddpm"])
def test_sampler_recovers_gaussian(sampler, gaussian, denoise, steps, generator):
    if sampler == "multistep":
        points = sample_multistep(
            denoise, gaussian, torch.randn(ROW_COUNT, 3, generator=generator), CLASSES, min(steps, 10)
        )
    else:
        points = sample_ddpm(denoise, gaussian, torch.full((ROW_COUNT, 3), torch.nan), CLASSES, steps, generator)
    torch.testing.assert_close(points.mean(0), MEAN, atol=0.04, rtol=0)
    torch.testing.assert_close(points.T.cov(), COVARIANCE, atol=0.06, rtol=0)


@pytest.mark.parametrize("known_count", [1, 2])
def test_conditioning_gives_conditional_gaussian(known_count, generator):
    known = torch.tensor([2.0, 1.0, 0.0]).masked_fill(torch.arange(3) >= known_count, torch.nan)
    points = sample_ddpm(predict_zero, GAUSSIAN, known.repeat(ROW_COUNT, 1), CLASSES, 6, generator)
    slopes = torch.linalg.solve(COVARIANCE[:known_count, :known_count], COVARIANCE[:known_count])
    torch.testing.assert_close(points.mean(0), MEAN + (known - MEAN)[:known_count] @ slopes, atol=0.03, rtol=0)
    torch.testing.assert_close(points.T.cov(), COVARIANCE - COVARIANCE[:, :known_count] @ slopes, atol=0.03, rtol=0)


def test_each_antithetic_pair_has_the_conditional_mean_of_a_gaussian(generator):
    known = torch.tensor([2.0, torch.nan, torch.nan]).repeat(10, 1)
    points = sample_ddpm(predict_zero, GAUSSIAN, known, CLASSES[:10], 6, generator, antithetic=True)
    assert points[:, 1].std() > 0.2
    expected = MEAN + (2 - MEAN[0]) * COVARIANCE[0]
    torch.testing.assert_close(points.unflatten(0, (5, 2)).mean(1), expected.expand(5, 3), atol=1e-4, rtol=0)
