"""Samplers that map noise to points. Both are exact for the Gaussian, so they discretize only the correction F."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Generator, Tensor

from ctsyn_core.model.diffusion.denoiser import get_noise_level
from ctsyn_core.model.gaussian.mixture import GaussianMixture

type Correction = Callable[[Tensor, Tensor, Tensor], Tensor]  # (noisy points, sigma, classes) -> F


def get_time_schedule(steps: int) -> Tensor:
    """Return `steps + 1` times that decrease to 0, densest at low noise, where levels and curves are resolved."""
    return 0.9 * torch.linspace(1, 0, steps + 1) ** 1.4


def sample_multistep(
    denoise: Correction, gaussian: GaussianMixture, noise: Tensor, classes: Tensor, steps: int
) -> Tensor:
    """Integrate the probability flow ODE from `(rows, axes)` standard normal `noise`, by a second-order method.

    The whitened point y = Uᵀ (x − μ) / √(λ + σ²) is constant under the Gaussian. With θ = arctan(σ / √λ) on each
    axis, the correction changes it by dy = −Uᵀ F dθ.
    """
    means, std = gaussian.means[classes], gaussian.variances[classes].sqrt()
    whitened, last_slope, last_time = gaussian.to_basis(noise, classes), None, 0.0
    angle = torch.full_like(noise, torch.pi / 2)
    for time, next_time in pairwise(get_time_schedule(steps)):
        sigma, next_sigma = get_noise_level(time).item(), get_noise_level(next_time).item() * bool(next_time)
        noisy = means + gaussian.from_basis(whitened * (std.square() + sigma**2).sqrt(), classes)
        slope = gaussian.to_basis(denoise(noisy, noise.new_full((len(noise),), sigma), classes), classes)
        step_ratio = float((time - next_time) / (last_time - time) / 2)
        midpoint_slope = slope if last_slope is None else slope + (slope - last_slope) * step_ratio
        next_angle = (next_sigma / std).atan()
        whitened = whitened + midpoint_slope * (angle - next_angle)
        angle, last_slope, last_time = next_angle, slope, float(time)
    return means + gaussian.from_basis(whitened * std, classes)


def sample_ddpm(
    denoise: Correction,
    gaussian: GaussianMixture,
    known: Tensor,
    classes: Tensor,
    steps: int,
    generator: Generator,
    *,
    antithetic: bool = False,
) -> Tensor:
    """Ancestral sampling, conditioned on the non-NaN entries of `(rows, axes)` `known`.

    Each step samples a clean point from the denoiser's posterior, conditions it on `known` and adds less noise back.
    If `antithetic`, each odd row gets the negated noise of the row before it, which cancels most of their mean's error.
    """

    def sample_noise() -> Tensor:
        noise = torch.randn(known.shape, generator=generator)
        if antithetic:
            noise[1::2] = -noise[::2]
        return noise.to(known.device)

    means = gaussian.means[classes]
    prior_sample = means + gaussian.from_basis(sample_noise() * gaussian.variances[classes].sqrt(), classes)
    clean = gaussian.condition_samples(prior_sample, known, gaussian.variances, classes)
    levels = get_noise_level(get_time_schedule(steps)).tolist()
    noisy = clean + levels[0] * sample_noise()
    for level, next_level in pairwise(levels):
        sigma = known.new_full((len(known),), level)
        variances = gaussian.compute_posterior_variances(level)
        std = variances.sqrt()[classes]
        rotated = gaussian.to_basis(noisy - means, classes) * (std / level).square()
        rotated += std * (gaussian.to_basis(denoise(noisy, sigma, classes), classes) + sample_noise())
        clean = gaussian.condition_samples(means + gaussian.from_basis(rotated, classes), known, variances, classes)
        variance_ratio = (next_level / level) ** 2
        noisy = clean + variance_ratio * (noisy - clean) + next_level * (1 - variance_ratio) ** 0.5 * sample_noise()
    return clean
