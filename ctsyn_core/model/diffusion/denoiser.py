"""The denoiser of one table, and its loss.

D(x, σ) = g + U diag(s) Uᵀ F, where g and s are the mean and standard deviations of the Gaussian's posterior and F is
the network's output. For the standard normal, F is the negative of the paper's v.
"""

import math
from typing import ClassVar

import torch
from torch import Generator, Tensor, nn

from ctsyn_core.model.autoencoder.latent_statistics import LatentStatistics
from ctsyn_core.model.device import copy_to_device
from ctsyn_core.model.diffusion.denoiser_inputs import DenoiserInputs
from ctsyn_core.model.diffusion.transformer import DiffusionTransformer, TableEmbeddings
from ctsyn_core.serialization.stored_module import StoredModule, declare_keys

CONDITION_DROPOUT = 0.1
TIME_EXPONENT = 1.3  # concentrates training on low noise, since the Gaussian alone is accurate at high noise


def get_noise_level(time: Tensor) -> Tensor:
    """The cosine schedule for x = z + σε: σ = tan(πt / 2)."""
    return (time.clamp(2e-3, 0.995) * math.pi / 2).tan()


def add_noise(
    statistics: LatentStatistics, points: Tensor, classes: Tensor, generator: Generator, exponent: float = TIME_EXPONENT
) -> tuple[DenoiserInputs, Tensor]:
    """Add noise of stratified levels to `points`, and return the network's inputs and its target F."""
    row_count, gaussian = len(points), statistics.gaussian
    time = (torch.randperm(row_count, generator=generator) + torch.rand(row_count, generator=generator)) / row_count
    sigma = copy_to_device(get_noise_level(time**exponent), points.device)
    noise = copy_to_device(torch.randn(points.shape, generator=generator), points.device)
    inputs = DenoiserInputs.from_noisy_points(statistics, points + sigma[:, None] * noise, sigma, classes)
    residuals = gaussian.to_basis(points - inputs.posterior_mean, classes)
    return inputs, gaussian.from_basis(residuals / inputs.posterior_std, classes)


def compute_diffusion_loss(output: Tensor, target: Tensor) -> Tensor:
    """Huber loss, which limits the influence of rows that are outliers under the Gaussian."""
    return 2 * nn.functional.huber_loss(output, target, delta=4.0)


class Denoiser(StoredModule):
    """Predicts F with the transformer."""

    stored_keys: ClassVar = declare_keys("transformer", table_embeddings="marks", row_mlp="branch")

    def __init__(self, statistics: LatentStatistics, transformer: DiffusionTransformer, generator: Generator) -> None:
        super().__init__()
        self.statistics, self.transformer = statistics, transformer
        self.table_embeddings = TableEmbeddings(statistics, transformer.width, generator)

    @property
    def batch_size(self) -> int:
        return self.statistics.batch_size

    def run_transformer(self, inputs: DenoiserInputs, *, use_text: bool = True) -> Tensor:
        return self.transformer(inputs, self.statistics, self.table_embeddings, torch.full_like(inputs.sigma, use_text))

    def forward(self, noisy: Tensor, sigma: Tensor, classes: Tensor, guidance: float = 1.0) -> Tensor:
        """Predict F for `(rows, axes)` `noisy` points at `(rows,)` noise levels, with classifier-free `guidance`."""
        inputs = DenoiserInputs.from_noisy_points(self.statistics, noisy, sigma, classes)
        output = self.run_transformer(inputs)
        return output if guidance == 1 else output + self._compute_guidance_term(inputs, output, guidance)

    def compute_loss(self, points: Tensor, classes: Tensor, generator: Generator) -> Tensor:
        """The transformer's loss, with the text embeddings dropped from `CONDITION_DROPOUT` of the rows."""
        with torch.autocast(points.device.type, enabled=False):  # low-variance axes need full precision
            inputs, target = add_noise(self.statistics, points, classes, generator)
        use_text = (torch.rand(len(points), generator=generator) > CONDITION_DROPOUT).float()
        text_mask = copy_to_device(use_text, points.device)
        output = self.transformer(inputs, self.statistics, self.table_embeddings, text_mask)
        return compute_diffusion_loss(output, target)

    def _compute_guidance_term(self, inputs: DenoiserInputs, conditional_output: Tensor, guidance: float) -> Tensor:
        return (guidance - 1) * (conditional_output - self.run_transformer(inputs, use_text=False))
