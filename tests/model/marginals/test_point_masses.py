import torch

from ctsyn_core.model.autoencoder.latent_projection import LatentProjection
from ctsyn_core.model.marginals.point_masses import PointMasses


def test_posterior_mean_of_binary_column_matches_closed_form():
    cells = (torch.arange(1000) % 2).float()[:, None]
    projection = LatentProjection.from_pooled_latents((2 * cells - 1)[..., None])
    masses = PointMasses.fit(2 * cells - 1, cells, torch.tensor([2]), projection)
    noisy, noise_variance = torch.linspace(-2, 2, 9)[:, None], 0.5
    posterior_variance = torch.full_like(noisy, noise_variance / (1 + noise_variance))
    actual, _ = masses.compute_posterior(noisy / (1 + noise_variance), posterior_variance, projection)
    torch.testing.assert_close(actual, (noisy / noise_variance).tanh(), atol=2e-3, rtol=0)
