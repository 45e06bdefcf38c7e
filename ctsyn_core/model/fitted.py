"""The diffusion model fitted to one table. It stores no rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import torch
from torch import Generator, Tensor, nn
from torch.special import ndtri

from ctsyn_core.model.autoencoder.latent_statistics import EncodedRows, LatentStatistics
from ctsyn_core.model.autoencoder.vae import Decoder, DecoderOutput, Encoder
from ctsyn_core.model.backbone import get_architecture
from ctsyn_core.model.diffusion.denoiser import Denoiser
from ctsyn_core.model.diffusion.samplers import sample_ddpm, sample_multistep
from ctsyn_core.model.diffusion.transformer import DiffusionTransformer
from ctsyn_core.model.marginals.calibration import Calibration
from ctsyn_core.model.marginals.pearson_correction import PearsonCorrection
from ctsyn_core.model.marginals.quantiles import Marginals
from ctsyn_core.model.presets import NetworkPreset

type DenoiserFactory = Callable[[LatentStatistics, DiffusionTransformer, Generator], Denoiser]

MIN_DDPM_STEPS = 10  # DDPM is a first-order method, so it needs more steps than the multistep sampler


@dataclass
class FittedModel:
    """`decoder` and `denoiser` are on the device. The other fields, arguments and results are on the CPU."""

    preset: NetworkPreset
    statistics: LatentStatistics
    marginals: Marginals
    pearson_correction: PearsonCorrection
    calibration: Calibration
    encoder: Encoder
    decoder: Decoder
    denoiser: Denoiser
    guidance: float

    def sample(self, classes: Tensor, generator: Generator, known_points: Tensor | None = None) -> Tensor:
        """Sample `(rows, columns)` values given `(rows,)` `classes` and the non-NaN `(rows, axes)` `known_points`."""
        return self.compute_values(self.sample_decoder_output(classes, generator, known_points), classes, generator)

    def sample_unconditionally(self, count: int, generator: Generator) -> Tensor:
        """Sample `(count, columns)` values whose marginals have almost no sampling error."""
        classes = self.sample_classes(count, generator)
        return self.compute_values(self.sample_decoder_output(classes, generator), classes, generator, stratify=True)

    def compute_values(
        self, output: DecoderOutput, classes: Tensor, generator: Generator, *, stratify: bool = False
    ) -> Tensor:
        """Calibrate `output`, sample its levels and map its scores to values."""
        probabilities = self.calibration.sample(output, self.statistics.schema, generator, stratify=stratify)
        values = self.marginals.compute_quantiles(probabilities)
        values[:, self.statistics.is_class] = classes[:, None].double()
        return values

    def sample_classes(self, count: int, generator: Generator, weights: Tensor | None = None) -> Tensor:
        """Sample `count` classes systematically, in proportion to `weights` or by default the class probabilities."""
        edges = (self.statistics.gaussian.class_probabilities if weights is None else weights).double().cumsum(0)
        uniform = (torch.randperm(count, generator=generator) + torch.rand((), generator=generator).double()) / count
        return torch.searchsorted(edges, uniform * edges[-1], right=True)

    def encode(self, values: Tensor) -> EncodedRows:
        return self.statistics.encode_known_columns(self.marginals.to_normal_scores(values), self.encoder)

    @torch.inference_mode()
    def sample_decoder_output(
        self, classes: Tensor, generator: Generator, known_points: Tensor | None = None, *, antithetic: bool = False
    ) -> DecoderOutput:
        """Sample and decode points, with the Pearson correction but without calibration.

        `antithetic` is as in `sample_ddpm`, and needs `known_points`.
        """
        statistics, steps = self.denoiser.statistics, self.preset.sampler_steps
        gaussian, projection, device = statistics.gaussian, statistics.projection, statistics.row_count.device
        denoise = partial(self.denoiser, guidance=self.guidance)
        noise = _sample_stratified_noise(classes, len(projection.flat_indices), generator)
        outputs = []
        for rows in torch.arange(len(classes)).split(self.denoiser.batch_size):
            if known_points is None and self.preset.sampler == "multistep":
                points = sample_multistep(denoise, gaussian, noise[rows].to(device), classes[rows].to(device), steps)
            else:
                known = torch.full_like(noise[rows], torch.nan) if known_points is None else known_points[rows]
                known, ddpm_steps = known.to(device), max(steps, MIN_DDPM_STEPS)
                points = sample_ddpm(
                    denoise, gaussian, known, classes[rows].to(device), ddpm_steps, generator, antithetic=antithetic
                )
            for batch in points.split(statistics.batch_size):
                outputs.append(self.decoder(projection.reconstruct(batch), statistics.schema))
        return self.correct_correlations(DecoderOutput.concatenate(outputs))

    def correct_correlations(self, output: DecoderOutput) -> DecoderOutput:
        return replace(output, scores=self.pearson_correction.shift_scores(output.scores, self.marginals))

    def to_tensors(self) -> dict[str, Tensor]:
        return (
            self.statistics.to_tensors("space")
            | self.marginals.to_tensors("marginals")
            | self.pearson_correction.to_tensors("coupling")
            | self.calibration.to_tensors("calibration")
            | _group_networks(self.encoder, self.decoder, self.denoiser).state_dict(prefix="networks.")
        )

    @classmethod
    def from_tensors(
        cls,
        tensors: Mapping[str, Tensor],
        preset: NetworkPreset,
        create_denoiser: DenoiserFactory,
        guidance: float,
        device: torch.device,
    ) -> Self:
        statistics = LatentStatistics.from_tensors(tensors, "space")
        architecture, generator = get_architecture(preset), Generator()
        encoder, decoder = architecture.encoder(preset, generator), architecture.decoder(preset, generator)
        denoiser = create_denoiser(statistics.to(device), architecture.transformer(preset, generator), generator)
        networks = _group_networks(encoder, decoder, denoiser)
        networks.load_state_dict({key: tensors[f"networks.{key}"] for key in networks.state_dict()})
        marginals = Marginals.from_tensors(tensors, "marginals")
        correction = PearsonCorrection.from_tensors(tensors, "coupling")
        calibration = Calibration.from_tensors(tensors, "calibration")
        decoder, denoiser = decoder.to(device), denoiser.to(device).eval()
        return cls(preset, statistics, marginals, correction, calibration, encoder, decoder, denoiser, guidance)


def _group_networks(encoder: Encoder, decoder: Decoder, denoiser: Denoiser) -> nn.Module:
    return nn.ModuleDict({"encoder": encoder, "decoder": decoder, "denoiser": denoiser})


def _sample_stratified_noise(classes: Tensor, axis_count: int, generator: Generator) -> Tensor:
    """Sample standard normal noise from a Latin hypercube, and whiten it within each class that has enough rows."""
    ranks = torch.rand(len(classes), axis_count, generator=generator).argsort(0)
    uniform = (ranks + torch.rand(ranks.shape, generator=generator).double()) / len(classes)
    noise = ndtri(uniform.clamp(min=1e-9)).float()
    for in_class in classes == classes.unique()[:, None]:
        if (row_count := int(in_class.sum())) > max(2 * axis_count, 20):
            left, _, right = torch.linalg.svd(noise[in_class] - noise[in_class].mean(0), full_matrices=False)
            noise[in_class] = left @ right * row_count**0.5
    return noise
