"""The part of a `TableGenerator` that the compact and the paper's latent diffusion models share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
import torch
from torch import Generator, Tensor

from ctsyn_core.generators.base import GeneratorContext
from ctsyn_core.model.autoencoder.latent_statistics import TrainingTable
from ctsyn_core.model.backbone import Backbone
from ctsyn_core.model.embedding.text_encoder import embed_texts
from ctsyn_core.model.fitted import FittedModel
from ctsyn_core.model.gaussian.relation_priors import FALLS, RISES, UNRELATED
from ctsyn_core.model.presets import PRESETS
from ctsyn_core.progress import ProgressCallback, scale_progress
from ctsyn_core.table.codec import TableCodec
from ctsyn_core.table.features import Feature, FloatArray
from ctsyn_core.training.finetune.pipeline import FineTuningStage, FineTuningState, run_stages
from ctsyn_core.training.model_inputs import collect_schema_texts, embed_schema, get_numeric_domains

RELATION_SIGNS = {"rises": RISES, "falls": FALLS, "unrelated": UNRELATED}


@dataclass(frozen=True)
class DiffusionGenerator(ABC):
    name: ClassVar[str]
    default_checkpoint: ClassVar[str | None] = None

    features: Sequence[Feature]
    model: FittedModel

    @staticmethod
    @abstractmethod
    def list_stages(row_count: int, column_count: int, steps: int | None, pretrained: bool) -> list[FineTuningStage]:
        """Return the fine-tuning stages in order. `steps` overrides the length of the main one."""

    @classmethod
    def _fine_tune(
        cls, context: GeneratorContext, features: Sequence[Feature], values: FloatArray, progress: ProgressCallback
    ) -> FineTuningState:
        """`features` start with those of `context.codec`."""
        settings = context.settings
        generator = create_torch_generator(np.random.default_rng([settings.seed, 1]))
        checkpoint = (settings.checkpoint or cls.default_checkpoint) if settings.pretrained else None
        backbone = Backbone.load(checkpoint) if checkpoint else Backbone(PRESETS[cls.name], generator)
        table = _build_training_table(context.codec, features, values, scale_progress(progress, 0, 0.05))
        stages = cls.list_stages(len(values), values.shape[1], settings.steps, checkpoint is not None)
        stages = [stage for stage in stages if stage.name not in settings.disabled_stages]
        state = FineTuningState(backbone, table, settings.guidance, context.device, generator)
        if (borrowed := context.borrowed_values) is not None:
            padding = (0, 0), (0, len(features) - borrowed.shape[1])
            state.borrowed_values = torch.tensor(np.pad(borrowed, padding, constant_values=np.nan))
        run_stages(stages, state, scale_progress(progress, 0.05, 1))
        return state


def round_levels(values: Tensor, features: Sequence[Feature]) -> FloatArray:
    """Round the ordinal features that are modeled as numbers to valid level indices."""
    rounded = values.numpy().copy()
    for index, feature in enumerate(features):
        if feature.levels:
            rounded[:, index] = rounded[:, index].round().clip(0, len(feature.levels) - 1)
    return rounded


def create_torch_generator(rng: np.random.Generator) -> Generator:
    return Generator().manual_seed(int(rng.integers(2**62)))


def _build_training_table(
    codec: TableCodec, features: Sequence[Feature], values: FloatArray, progress: ProgressCallback
) -> TrainingTable:
    texts = collect_schema_texts(codec.card.description, features, codec.target_index)
    schema = embed_schema(texts, partial(embed_texts, progress=progress))
    indices = {feature.column: index for index, feature in enumerate(features) if feature.role == "value"}
    relations = {
        (indices[first], indices[second]): RELATION_SIGNS[relation]
        for first, relation, second in codec.card.relations
        if first in indices and second in indices
    }
    domains = get_numeric_domains(features, schema.level_counts)
    return TrainingTable(torch.tensor(values), schema, domains, codec.target_index, relations)
