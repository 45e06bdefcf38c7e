"""The default generator: one latent per column, class-conditional Gaussians, a row MLP and calibration."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ctsyn_core.generators.base import GeneratorContext, GeneratorState
from ctsyn_core.generators.diffusion import DiffusionGenerator, create_torch_generator, round_levels
from ctsyn_core.generators.level_scales import LevelScales
from ctsyn_core.model.diffusion.conditioning import IMPUTATION_SAMPLE_COUNT, impute_values, sample_within_intervals
from ctsyn_core.model.diffusion.row_mlp import RowMLPDenoiser, RowMLPShape
from ctsyn_core.model.fitted import FittedModel
from ctsyn_core.model.presets import NetworkPreset
from ctsyn_core.progress import ProgressCallback, ProgressUpdate, ignore_progress
from ctsyn_core.resources import RESOURCE_DIRECTORY
from ctsyn_core.serialization.keys import StoredModel, stored_as
from ctsyn_core.table.features import Feature, FeatureConditions, FloatArray
from ctsyn_core.table.intervals import make_point_intervals
from ctsyn_core.table.people import People
from ctsyn_core.table.scales.search import LevelScale, discover_scales
from ctsyn_core.training.finetune import estimation_stages, network_stages
from ctsyn_core.training.finetune.pipeline import FineTuningStage


class CompactHeader(StoredModel):
    preset: NetworkPreset = stored_as("preset")
    row_mlp_width: int = stored_as("row_mlp_width", ge=1, le=1024)
    row_mlp_frequencies: tuple[float, ...] = stored_as("row_mlp_frequencies", (), max_length=8)
    scales: list[LevelScale] = stored_as("scales", [])
    cluster_features: list[Feature] = stored_as("cluster_features", [])


@dataclass(frozen=True)
class CompactGenerator(DiffusionGenerator):
    """`features` are the codec's, followed by `cluster_features`, which callers never see."""

    scales: LevelScales
    cluster_features: list[Feature]

    name = "compact"
    default_checkpoint = str(RESOURCE_DIRECTORY / "checkpoints" / "compact.safetensors")

    @staticmethod
    def list_stages(row_count: int, column_count: int, steps: int | None, pretrained: bool) -> list[FineTuningStage]:
        # Longer training only memorizes the rows, and does so sooner for few rows or many columns.
        default_steps = 100 * (max(row_count - 25, 4) / 78) ** 1.2 * min(10 / column_count, 1) ** 0.5
        mlp_steps, transformer_steps = steps or min(math.ceil(default_steps), 3000), min(steps or 2, 2)
        stages = [
            FineTuningStage("marginals", estimation_stages.fit_marginals, 0),
            FineTuningStage("autoencoder", partial(network_stages.train_autoencoder, steps=200), 200),
            FineTuningStage("level_embeddings", estimation_stages.arrange_levels, 0),
            FineTuningStage("latents", partial(estimation_stages.fit_latents, create_denoiser=RowMLPDenoiser), 4),
            FineTuningStage("decoder", partial(network_stages.train_decoder, steps=3), 3),
            FineTuningStage("transformer", partial(network_stages.train_transformer, steps=transformer_steps), 4),
            FineTuningStage("distillation", partial(network_stages.distill_transformer, steps=30), 15),
            FineTuningStage("row_mlp", partial(network_stages.train_row_mlp, steps=mlp_steps), mlp_steps / 4),
            FineTuningStage("target_prior", estimation_stages.apply_target_prior, 0),
            FineTuningStage("shrinkage", estimation_stages.shrink_gaussians, 0),
            FineTuningStage("pearson_correction", estimation_stages.fit_pearson_correction, 15),
            FineTuningStage("calibration", estimation_stages.fit_calibration, 2),
        ]
        # A pre-trained encoder stays frozen, and an untrained transformer is useless as a teacher.
        return [stage for stage in stages if stage.name != ("autoencoder" if pretrained else "distillation")]

    @classmethod
    def fit(cls, context: GeneratorContext, values: FloatArray, progress: ProgressCallback) -> Self:
        codec = context.codec
        people = People.from_row_count(len(values), codec.card.min_people)  # a generator gets one row per person
        discovered = discover_scales(codec.features, values, people, codec.card.rules_off, codec.target_index)
        state = cls._fine_tune(context, discovered.features, discovered.values, progress)
        scales = LevelScales([], state.model.marginals)
        if discovered.scales:
            samples = estimation_stages.compute_sampled_values(state, ignore_progress)
            scales = LevelScales.fit(discovered, people, round_levels(samples, discovered.features), scales.marginals)
        return cls(discovered.features, state.model, scales, discovered.features[len(codec.features) :])

    def sample(
        self, count: int, allowed: FeatureConditions, known: FloatArray | None = None, *, rng: np.random.Generator
    ) -> FloatArray:
        known_values = None if known is None else self._append_clusters(known)
        values = sample_within_intervals(self.model, count, allowed, known_values, create_torch_generator(rng))
        return self._finish_values(values, allowed, known_values, rng)

    def impute(self, known: FloatArray, *, rng: np.random.Generator, progress: ProgressCallback) -> FloatArray:
        if not len(known):
            return known
        blank_levels = {index: levels for index, item in enumerate(self.features) if (levels := item.blank_levels)}
        known_values = self._append_clusters(known)
        batches, results = known_values.split(self.model.denoiser.batch_size // IMPUTATION_SAMPLE_COUNT), []
        for index, batch in enumerate(batches):
            progress(ProgressUpdate("Imputing missing values", index / len(batches)))
            results.append(impute_values(self.model, batch, blank_levels, create_torch_generator(rng)))
        allowed = {
            index: make_point_intervals(set(range(len(self.features[index].levels))) - set(levels))
            for index, levels in blank_levels.items()
        }
        return self._finish_values(torch.cat(results), allowed, known_values, None)

    def _append_clusters(self, known: FloatArray) -> Tensor:
        return torch.tensor(np.pad(known, ((0, 0), (0, len(self.cluster_features))), constant_values=np.nan))

    def _finish_values(
        self, values: Tensor, allowed: FeatureConditions, known: Tensor | None, rng: np.random.Generator | None
    ) -> FloatArray:
        """Round the levels, apply the scales within levels and drop the clusters."""
        rounded = round_levels(values, self.features)
        known_values = np.full_like(rounded, np.nan) if known is None else known.numpy()
        scaled = self.scales.apply(rounded, self.features, allowed, known_values, rng)
        return scaled[:, : len(self.features) - len(self.cluster_features)]

    def get_state(self) -> GeneratorState:
        assert isinstance(self.model.denoiser, RowMLPDenoiser)
        header = CompactHeader(
            preset=self.model.preset,
            row_mlp_width=self.model.denoiser.row_mlp.shape.width,
            row_mlp_frequencies=self.model.denoiser.row_mlp.shape.frequencies,
            scales=[scale for scale, _ in self.scales.calibrations],
            cluster_features=self.cluster_features,
        )
        return header.model_dump(mode="json"), self.model.to_tensors() | self.scales.to_tensors()

    @classmethod
    def from_state(cls, context: GeneratorContext, state: GeneratorState) -> Self:
        header, tensors = CompactHeader.model_validate(state[0]), state[1]
        create_denoiser = partial(RowMLPDenoiser, shape=RowMLPShape(header.row_mlp_width, header.row_mlp_frequencies))
        model = FittedModel.from_tensors(
            tensors, header.preset, create_denoiser, context.settings.guidance, context.device
        )
        scales = LevelScales.from_tensors(tensors, header.scales, model.marginals)
        return cls([*context.codec.features, *header.cluster_features], model, scales, header.cluster_features)
