"""The generator's pre-training stages: the autoencoder, the priors, then the diffusion transformer."""

import math
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache, partial
from pathlib import Path

import torch
from torch import Generator, Tensor, nn

from ctsyn_core.model.autoencoder.latent_statistics import EncodedRows, LatentStatistics
from ctsyn_core.model.autoencoder.vae import BetaSchedule, Encoder, compute_vae_losses
from ctsyn_core.model.backbone import Backbone, get_architecture
from ctsyn_core.model.device import autocast_bfloat16
from ctsyn_core.model.diffusion.denoiser import Denoiser
from ctsyn_core.model.gaussian.covariance_prior import CovariancePrior
from ctsyn_core.model.gaussian.moments import SampleMoments
from ctsyn_core.model.gaussian.relation_priors import expand_relation_priors
from ctsyn_core.model.marginals.pearson_correction import CorrelationFeatures, compute_pairwise_correlations
from ctsyn_core.model.marginals.quantiles import Marginals
from ctsyn_core.model.marginals.shape_prior import compute_shape_loss
from ctsyn_core.model.presets import NetworkPreset
from ctsyn_core.training.corpus.corpus import Corpus
from ctsyn_core.training.pretrain.episodes import Episode, sample_episode, sample_shape_batch
from ctsyn_core.training.pretrain.losses import compute_correlation_prior_loss, compute_covariance_prior_loss
from ctsyn_core.training.trainer import (
    PretrainingRun,
    TrainingStage,
    create_accelerator,
    create_generator,
    run_training,
)

type _LossFunctions = tuple[Callable[[int, Generator], Tensor], Callable[[], float]]

DIFFUSION_STEP_COUNT = 44_000
EPISODE_POOL_SIZE = 256
"""Encoding an episode costs more than a step, so batches sample from a sliding window of cached episodes."""
VALIDATION_EPISODE_COUNT = 96
ROWS_PER_EPISODE = 48
CORRELATION_SAMPLE_COUNT = 1500


@dataclass(frozen=True)
class _EncodedEpisode:
    statistics: LatentStatistics
    moments: SampleMoments
    query: EncodedRows
    relation_priors: Tensor
    target: int | None


def pretrain_backbone(
    corpus: Corpus, preset: NetworkPreset, step_count: int | None, output_path: Path, run: PretrainingRun
) -> bool:
    """Write a checkpoint to `output_path`, or return False if `run.timeout_minutes` expires first.

    `step_count` is that of the diffusion stage. The other stages scale in proportion.
    """
    accelerator, step_count = create_accelerator(run), step_count or DIFFUSION_STEP_COUNT
    backbone = Backbone(preset, create_generator(run.seed)).to(accelerator.device)
    for prior in (backbone.shape_prior, backbone.covariance_prior, backbone.correlation_prior):
        prior.cpu()  # They use float64, which MPS lacks.
    stages = [
        replace(stage, step_count=math.ceil(stage.step_count * step_count / DIFFUSION_STEP_COUNT))
        for stage in _StageFactory(corpus, backbone, accelerator.device, run.seed).create_stages()
    ]
    return run_training(backbone, stages, run, accelerator, lambda: backbone.save(output_path))


class _StageFactory:
    def __init__(self, corpus: Corpus, backbone: Backbone, device: torch.device, seed: int) -> None:
        self.corpus, self.backbone, self.device, self.seed = corpus, backbone, device, seed
        self.training_tables, self.validation_tables = corpus.split_tables()
        self.architecture, self.learning_rate = get_architecture(backbone.preset), 0.2 / backbone.preset.width
        # The networks are too narrow for bfloat16 to be faster on a CPU.
        self.autocast = partial(autocast_bfloat16, device, enabled=device.type == "cuda")

    def create_stages(self) -> list[TrainingStage]:
        stages = [self._create_autoencoder_stage()]
        if self.architecture.uses_priors:
            stages += self._create_shape_stage(), *self._create_covariance_stages(), self._create_correlation_stage()
        return [*stages, self._create_diffusion_stage()]

    def _create_autoencoder_stage(self) -> TrainingStage:
        encoder, decoder, schedule = self.backbone.encoder, self.backbone.decoder, BetaSchedule()

        def compute_losses(episode: Episode, generator: Generator) -> Tensor:
            cells = episode.query_cells
            cells = cells[torch.randint(len(cells), (ROWS_PER_EPISODE,), generator=generator)]
            is_masked = torch.rand(cells.shape, generator=generator) < 0.5 * torch.rand((), generator=generator) ** 3
            cells, schema = cells.masked_fill(is_masked, torch.nan).to(self.device), episode.support.schema
            with self.autocast():
                return torch.stack(compute_vae_losses(encoder, decoder, cells, schema.to(self.device), generator))

        compute_batch_losses, validate = self._average_losses(0, lambda episode, _: episode, compute_losses, 3)

        def compute_loss(batch_index: int, generator: Generator) -> Tensor:
            reconstruction, divergence = compute_batch_losses(batch_index, generator)
            schedule.record_loss(reconstruction.item())
            return reconstruction + schedule.beta * divergence

        name, module, losses = "Training the autoencoder", nn.ModuleList([encoder, decoder]), (compute_loss, validate)
        return TrainingStage("Autoencoder", name, module, 5_000, self.learning_rate, *losses, schedule.state)

    def _create_shape_stage(self) -> TrainingStage:
        prior = self.backbone.shape_prior

        def compute_loss(features: Tensor, cdfs: Tensor) -> Tensor:
            return compute_shape_loss(prior(features), features, cdfs)

        @cache
        def get_validation_batch() -> tuple[Tensor, Tensor]:
            return sample_shape_batch(self.validation_tables, 20 * VALIDATION_EPISODE_COUNT, create_generator(0))

        losses: _LossFunctions = (
            lambda _, generator: compute_loss(*sample_shape_batch(self.training_tables, 64, generator)),
            lambda: float(compute_loss(*get_validation_batch())),
        )
        return TrainingStage("Shapes", "Training the shape prior", prior, 4_000, 2e-3, *losses)

    def _create_covariance_stages(self) -> list[TrainingStage]:
        """The target losses get a second stage: used from the start, their noise masks the relation priors."""
        prior, encode = self.backbone.covariance_prior, partial(self._encode_episode, CovariancePrior(Generator()))

        def compute_loss(target_probability: float, episode: _EncodedEpisode, generator: Generator) -> Tensor:
            moments, axis_columns = episode.moments, episode.statistics.projection.axis_columns
            target = episode.target if torch.rand((), generator=generator) < target_probability else None
            means, covariances = prior(moments, axis_columns, episode.relation_priors, target)
            class_prior = moments.class_probabilities
            return compute_covariance_prior_loss(means, covariances, class_prior, axis_columns, target, episode.query)

        unsupervised = self._average_losses(1, encode, partial(compute_loss, 0), 3, max_columns=48)
        # Fine-tuning calls the prior both with and without the target.
        supervised = self._average_losses(4, encode, partial(compute_loss, 0.7), 4, max_columns=48)
        return [
            TrainingStage("Prior", "Training the covariance prior", prior, 12_000, 4e-3, *unsupervised),
            TrainingStage("Target", "Training the covariance prior on targets", prior, 4_000, 1e-3, *supervised),
        ]

    def _create_correlation_stage(self) -> TrainingStage:
        """The Gaussian mixture substitutes for a fine-tuned model. Synthetic tables' tails would be unrealistic."""
        prior = self.backbone.correlation_prior

        def encode(episode: Episode, generator: Generator) -> tuple[CorrelationFeatures, Tensor]:
            statistics = self._encode_episode(self.backbone.covariance_prior, episode, generator).statistics
            support, mixture = episode.support, statistics.gaussian
            classes = mixture.class_probabilities.multinomial(CORRELATION_SAMPLE_COUNT, True, generator=generator)
            samples = statistics.projection.scatter(mixture.sample(classes, generator))[..., 0]
            marginals = Marginals.fit(support.values, support.grids, self.backbone.shape_prior)
            expected = compute_pairwise_correlations(episode.query_values[:, marginals.columns])
            return CorrelationFeatures.from_samples(samples, support.values, marginals), expected

        def compute_loss(example: tuple[CorrelationFeatures, Tensor], _: Generator) -> Tensor:
            return compute_correlation_prior_loss(prior(example[0]), example[1])

        losses = self._average_losses(3, encode, compute_loss, 8, synthetic_probability=0)
        return TrainingStage("Coupling", "Training the correlation prior", prior, 5_000, 2e-3, *losses)

    def _create_diffusion_stage(self) -> TrainingStage:
        name, transformer = "Training the diffusion model", self.backbone.transformer

        def compute_loss(episode: _EncodedEpisode, generator: Generator) -> Tensor:
            rows = torch.randint(len(episode.query.points), (ROWS_PER_EPISODE,), generator=generator)
            denoiser = Denoiser(episode.statistics.to(self.device), transformer, generator).to(self.device)
            points, classes = episode.query.points[rows].to(self.device), episode.query.classes[rows].to(self.device)
            with self.autocast():
                return denoiser.compute_loss(points, classes, generator)

        losses = self._average_losses(2, partial(self._encode_episode, self.backbone.covariance_prior), compute_loss, 4)
        return TrainingStage("Diffusion", name, transformer, DIFFUSION_STEP_COUNT, self.learning_rate, *losses)

    @cached_property
    def _cpu_encoder(self) -> Encoder:
        """Copied on first use, which is after the autoencoder stage."""
        return deepcopy(self.backbone.encoder).cpu()

    def _encode_episode(self, prior: CovariancePrior, episode: Episode, generator: Generator) -> _EncodedEpisode:
        table, encoder = episode.support, self._cpu_encoder
        statistics, support = self.architecture.fit_statistics(table, episode.support_cells, encoder, prior, generator)
        query, mixture = statistics.encode(episode.query_cells, encoder), statistics.gaussian
        query = replace(query, points=mixture.sample_missing(query.points, query.classes, generator))
        moments = SampleMoments.from_points(support.points, support.classes, len(mixture.class_probabilities))
        relation_priors = expand_relation_priors(table.relation_priors, statistics.projection.axis_columns)
        return _EncodedEpisode(statistics, moments, query, relation_priors, table.target)

    def _average_losses[T](
        self,
        stage_seed: int,
        encode: Callable[[Episode, Generator], T],
        compute_loss: Callable[[T, Generator], Tensor],
        batch_size: int,
        *,
        max_columns: int = 24,
        synthetic_probability: float = 0.25,
    ) -> _LossFunctions:
        """Return the mean of `compute_loss` over `batch_size` training episodes, and over the validation episodes."""

        @lru_cache(maxsize=4 * EPISODE_POOL_SIZE)
        def get_training_episode(index: int) -> T:
            generator = create_generator(self.seed, stage_seed, index, 1)
            episode = sample_episode(self.corpus, self.training_tables, generator, synthetic_probability, max_columns)
            return encode(episode, generator)

        @cache
        def get_validation_episode(index: int) -> T:
            generator = create_generator(index)
            return encode(sample_episode(self.corpus, self.validation_tables, generator, 0, max_columns), generator)

        def compute_batch_loss(batch_index: int, generator: Generator) -> Tensor:
            newest = batch_index // 2 + batch_size
            ages = torch.randint(min(newest, EPISODE_POOL_SIZE), (batch_size,), generator=generator).tolist()
            return torch.stack([compute_loss(get_training_episode(newest - age), generator) for age in ages]).mean(0)

        def compute_validation_loss() -> float:
            indices = range(VALIDATION_EPISODE_COUNT)
            losses = [compute_loss(get_validation_episode(index), create_generator(index)) for index in indices]
            return float(torch.stack(losses).mean(0).flatten()[0])

        return compute_batch_loss, compute_validation_loss
