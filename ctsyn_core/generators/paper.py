"""The paper's generator: pooled latents, sampled by the transformer. It cannot condition on individual columns."""

import math
from functools import partial
from typing import NoReturn, Self

import numpy as np

from ctsyn_core.errors import CTSynError
from ctsyn_core.generators.base import GeneratorContext, GeneratorState
from ctsyn_core.generators.diffusion import DiffusionGenerator, create_torch_generator, round_levels
from ctsyn_core.model.diffusion.denoiser import Denoiser
from ctsyn_core.model.fitted import FittedModel
from ctsyn_core.model.presets import NetworkPreset
from ctsyn_core.progress import ProgressCallback
from ctsyn_core.table.features import FeatureConditions, FloatArray
from ctsyn_core.training.finetune import estimation_stages, network_stages
from ctsyn_core.training.finetune.pipeline import FineTuningStage


class PaperGenerator(DiffusionGenerator):
    name = "paper"

    @staticmethod
    def list_stages(row_count: int, column_count: int, steps: int | None, pretrained: bool) -> list[FineTuningStage]:
        steps = steps or 10_000
        vae_steps = min(100 * math.ceil(row_count / network_stages.FINE_TUNING_BATCH_SIZE), steps)
        stages = [
            FineTuningStage("marginals", estimation_stages.fit_marginals, 0),
            FineTuningStage("autoencoder", partial(network_stages.train_autoencoder, steps=3 * vae_steps), vae_steps),
            FineTuningStage("latents", partial(estimation_stages.fit_latents, create_denoiser=Denoiser), 4),
            FineTuningStage("decoder", partial(network_stages.train_decoder, steps=vae_steps), vae_steps / 2),
            FineTuningStage("transformer", partial(network_stages.train_transformer, steps=steps), steps),
        ]
        return [stage for stage in stages if not (pretrained and stage.name == "autoencoder")]

    @classmethod
    def fit(cls, context: GeneratorContext, values: FloatArray, progress: ProgressCallback) -> Self:
        features = context.codec.features
        return cls(features, cls._fine_tune(context, features, values, progress).model)

    def sample(
        self, count: int, allowed: FeatureConditions, known: FloatArray | None = None, *, rng: np.random.Generator
    ) -> FloatArray:
        if known is not None:
            _reject_known_values()
        generator = create_torch_generator(rng)
        return round_levels(self.model.sample(self.model.sample_classes(count, generator), generator), self.features)

    def impute(self, known: FloatArray, **_: object) -> FloatArray:
        return _reject_known_values() if len(known) else known

    def get_state(self) -> GeneratorState:
        return {"preset": self.model.preset.model_dump()}, self.model.to_tensors()

    @classmethod
    def from_state(cls, context: GeneratorContext, state: GeneratorState) -> Self:
        preset, tensors = NetworkPreset.model_validate(state[0]["preset"]), state[1]
        model = FittedModel.from_tensors(tensors, preset, Denoiser, context.settings.guidance, context.device)
        return cls(context.codec.features, model)


def _reject_known_values() -> NoReturn:
    raise CTSynError("The paper preset cannot impute or condition on a row's known values. Use the compact preset.")
