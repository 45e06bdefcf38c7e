"""The schema-conditioned diffusion transformer (paper section 3.3), whose weights are shared by all tables."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import torch
from torch import Generator, Tensor, nn
from torch.nn.functional import silu

from ctsyn_core.model.autoencoder.latent_statistics import LatentStatistics
from ctsyn_core.model.diffusion.denoiser_inputs import MAX_INPUT_MAGNITUDE, DenoiserInputs
from ctsyn_core.model.embedding.text_encoder import TEXT_EMBEDDING_WIDTH
from ctsyn_core.model.layers import (
    NOISE_EMBEDDING_WIDTH,
    Linear,
    TransformerBlock,
    apply_layer_norm,
    create_random_parameter,
    embed_noise_level,
)
from ctsyn_core.model.presets import NetworkPreset
from ctsyn_core.serialization.stored_module import StoredModule, declare_keys

CHANNEL_COUNT = 5
GATED_CHANNEL_COUNT = 3  # the last input channels have the output's units, and also reach it by gated skip connections


class TableEmbeddings(StoredModule):
    """A vector for each column, point mass and class: random in pre-training, and learned in fine-tuning."""

    stored_keys: ClassVar = declare_keys("columns classes", point_masses="atoms")

    def __init__(self, statistics: LatentStatistics, width: int, generator: Generator) -> None:
        super().__init__()
        component_count, query_count = statistics.point_masses.probabilities.shape
        self.columns = create_random_parameter(query_count, width, generator=generator, scale=0.2)
        self.point_masses = create_random_parameter(component_count, query_count, width, generator=generator, scale=0.1)
        self.classes = create_random_parameter(len(statistics.gaussian.means), width, generator=generator, scale=0.1)


class SchemaConditioning(NamedTuple):
    token_offsets: Tensor  # broadcasts to (rows, queries, width)
    row_offsets: Tensor  # broadcasts to (rows, 1, width)
    context: Tensor | None
    attention_biases: Sequence[Tensor | None]  # one for each layer


class DiffusionTransformer(StoredModule, ABC):
    stored_keys: ClassVar = declare_keys(
        "table column label positions embed time modulate blocks head", summary="facts", bias_weights="link_weights"
    )

    def __init__(self, preset: NetworkPreset, generator: Generator, column_gain: float) -> None:
        super().__init__()
        self.width = width = preset.width
        latent_width, layers, heads = preset.latent_width, preset.layers, preset.heads
        self.table = Linear(TEXT_EMBEDDING_WIDTH, width, generator, gain=0.1)
        self.column = Linear(TEXT_EMBEDDING_WIDTH, width, generator, gain=column_gain)
        self.label = Linear(TEXT_EMBEDDING_WIDTH, width, generator, gain=0.1)
        self.summary = Linear(6, width, generator, gain=0.5)
        self.embed = Linear(CHANNEL_COUNT * latent_width + 3, width, generator, gain=latent_width**0.5 / 2)
        self.time = Linear(NOISE_EMBEDDING_WIDTH + 2, width, generator)
        self.modulate = Linear(width, (2 * layers + 1) * width, generator, gain=0.2)
        self.blocks = nn.ModuleList(TransformerBlock(width, heads, preset.expansion, generator) for _ in range(layers))
        self.head = Linear(width, latent_width + GATED_CHANNEL_COUNT, generator, gain=0)

    def forward(
        self, inputs: DenoiserInputs, statistics: LatentStatistics, embeddings: TableEmbeddings, text_mask: Tensor
    ) -> Tensor:
        """Return F, `(rows, axes)`. `text_mask` `(rows,)` is 0 where the text embeddings are dropped, otherwise 1."""
        projection, row_count, text_mask = statistics.projection, statistics.row_count, text_mask[:, None, None]
        channels, log_variance = _stack_channels(inputs, statistics), inputs.posterior_variance.log()
        relative_std = log_variance / 2 - inputs.sigma.log().clamp(max=0)[:, None]
        uncertainty = torch.stack([log_variance / 4, relative_std, inputs.point_mass_weights[1:].amax(0).T], dim=-1)
        tokens = self.embed(torch.cat([*projection.scatter(channels).unbind(1), uncertainty.clamp(-4, 4)], dim=-1))
        tokens = tokens + self.summary(_summarize_columns(statistics)) + embeddings.columns

        row_embedding = embeddings.classes[inputs.classes, None] + self.table(statistics.schema.table) * text_mask
        conditioning = self._condition_on_schema(inputs, statistics, embeddings, text_mask)
        class_sizes = statistics.gaussian.class_probabilities[inputs.classes] * row_count
        sizes = torch.stack([row_count.expand(len(tokens)), class_sizes], 1)
        time = silu(self.time(torch.cat([embed_noise_level(inputs.sigma), sizes.log1p() / 2 - 2], dim=1)))
        *modulations, time_embedding = self.modulate(time)[:, None].split(2 * self.width, dim=-1)
        tokens = tokens + conditioning.token_offsets + (row_embedding + conditioning.row_offsets + time_embedding)
        for block, bias, modulation in zip(self.blocks, conditioning.attention_biases, modulations, strict=True):
            tokens = block(tokens, conditioning.context, bias, modulation)

        output = self.head(apply_layer_norm(tokens))
        offsets, gates = output.split([output.shape[-1] - GATED_CHANNEL_COUNT, GATED_CHANNEL_COUNT], dim=-1)
        gated = gates.mT[:, :, projection.axis_columns] * channels[:, -GATED_CHANNEL_COUNT:]
        return projection.gather(offsets) + gated.sum(1)

    @abstractmethod
    def _condition_on_schema(
        self, inputs: DenoiserInputs, statistics: LatentStatistics, embeddings: TableEmbeddings, text_mask: Tensor
    ) -> SchemaConditioning: ...


class PerColumnTransformer(DiffusionTransformer):
    """One token per column, to which its text embeddings are added. Correlations bias the attention."""

    def __init__(self, preset: NetworkPreset, generator: Generator) -> None:
        super().__init__(preset, generator, column_gain=0.1)
        self.bias_weights = nn.Parameter(torch.linspace(0, 1, preset.heads).repeat(preset.layers, 1))

    def _condition_on_schema(
        self, inputs: DenoiserInputs, statistics: LatentStatistics, embeddings: TableEmbeddings, text_mask: Tensor
    ) -> SchemaConditioning:
        schema = statistics.schema
        labels, class_labels = self.label(schema.labels), text_mask.new_zeros(())
        if statistics.class_column is not None:
            class_labels = labels[schema.label_slices[statistics.class_column]][inputs.classes, None] * text_mask
        texts = labels[schema.get_label_indices(statistics.point_masses.cells)] + self.column(schema.columns)
        weights = torch.cat([inputs.point_mass_weights, inputs.point_mass_weights * text_mask.flatten()])
        token_offsets = torch.einsum("kqn,kqw->nqw", weights, torch.cat([embeddings.point_masses, texts]))
        biases = 5 * self.bias_weights[:, None, :, None, None] * statistics.column_correlations
        return SchemaConditioning(token_offsets, class_labels, None, biases.unbind())


class PooledTransformer(DiffusionTransformer):
    """The paper's transformer: one token per learned query, with cross-attention to the column embeddings."""

    def __init__(self, preset: NetworkPreset, generator: Generator) -> None:
        super().__init__(preset, generator, column_gain=1)
        self.positions = create_random_parameter(preset.queries, preset.width, generator=generator)
        self.bias_weights = nn.Parameter(torch.zeros(preset.layers, preset.heads))  # unused, but part of the formats

    def _condition_on_schema(
        self, inputs: DenoiserInputs, statistics: LatentStatistics, embeddings: TableEmbeddings, text_mask: Tensor
    ) -> SchemaConditioning:
        context = self.column(statistics.schema.columns) * text_mask
        return SchemaConditioning(self.positions, text_mask.new_zeros(()), context, [None] * len(self.blocks))


def _stack_channels(inputs: DenoiserInputs, statistics: LatentStatistics) -> Tensor:
    """Return `(rows, CHANNEL_COUNT, axes)`. The last channel is the point-mass shift propagated to correlated axes."""
    gaussian, shift, classes = statistics.gaussian, inputs.point_mass_shift, inputs.classes
    rotated_shift = gaussian.to_basis(shift / inputs.axis_std, classes) * inputs.posterior_std
    scaled = inputs.noisy / (1 + inputs.sigma[:, None].square()).sqrt()
    channels = [scaled, inputs.posterior_mean, inputs.whitened, shift, gaussian.from_basis(rotated_shift, classes)]
    return torch.stack(channels, dim=1).clamp(-MAX_INPUT_MAGNITUDE, MAX_INPUT_MAGNITUDE)


def _summarize_columns(statistics: LatentStatistics) -> Tensor:
    """Return `(queries, 6)`: each column's axis count, and the probability and location of two mixture components."""
    counts, masses = statistics.projection.axis_counts, statistics.point_masses
    locations = statistics.projection.scatter(masses.locations[:2])[..., 0].clamp(-3, 3)
    return torch.stack([counts.log1p(), (counts == 0).float(), *(2 * masses.probabilities[:2]), *locations], 1)
