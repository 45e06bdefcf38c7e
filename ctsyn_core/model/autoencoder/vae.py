"""The cross-table β-VAE (paper section 3.2). A *cell* is a normal score, a level's index, or NaN if missing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import torch
from torch import Generator, Tensor, nn
from torch.nn.functional import cross_entropy, embedding, normalize

from ctsyn_core.model.embedding.schema_embeddings import SchemaEmbeddings
from ctsyn_core.model.embedding.text_encoder import TEXT_EMBEDDING_WIDTH
from ctsyn_core.model.layers import Linear, TransformerBlock, create_random_parameter
from ctsyn_core.model.presets import NetworkPreset
from ctsyn_core.serialization.stored_module import StoredModule, declare_keys

COSINE_LOGIT_SCALE = 12.0
STEPS_PER_EPOCH = 20  # episodes never repeat, so an epoch is a fixed number of steps


def _create_blocks(preset: NetworkPreset, generator: Generator) -> nn.ModuleList:
    width = preset.coder_width
    return nn.ModuleList(TransformerBlock(width, width // 16, 2, generator) for _ in range(preset.coder_layers))


class Encoder(StoredModule):
    """Self-attention over a row's cells, which gives one latent per column."""

    stored_keys: ClassVar = declare_keys("column label number blocks mean log_variance queries")

    def __init__(self, preset: NetworkPreset, generator: Generator) -> None:
        super().__init__()
        width = preset.coder_width
        self.column = Linear(TEXT_EMBEDDING_WIDTH, width, generator, gain=0.3)
        self.label = Linear(TEXT_EMBEDDING_WIDTH, width, generator)
        self.number = Linear(2, width, generator)
        self.blocks = _create_blocks(preset, generator)
        self.mean = Linear(width, preset.latent_width, generator)
        self.log_variance = Linear(width, preset.latent_width, generator, gain=0.1)

    def forward(self, cells: Tensor, schema: SchemaEmbeddings) -> tuple[Tensor, Tensor]:
        """Map `(rows, columns)` `cells` to the mean and log variance, each `(rows, queries, latent_width)`."""
        scores = cells.nan_to_num() * (schema.level_counts == 0)
        latents, context = self._get_queries_and_context(
            self.column(schema.columns)
            + embedding(schema.get_label_indices(cells), self.label(schema.labels))
            + self.number(torch.stack([scores, cells.isnan().float()], dim=-1))
        )
        for block in self.blocks:
            latents = block(latents, context)
        return self.mean(latents), self.log_variance(latents) - 4

    def mask_missing(self, latents: Tensor, cells: Tensor) -> Tensor:
        """Replace the `latents` that represent missing `cells` with NaN."""
        return latents.masked_fill(cells.isnan()[..., None], torch.nan)

    def _get_queries_and_context(self, tokens: Tensor) -> tuple[Tensor, Tensor | None]:
        return tokens, None


class PooledEncoder(Encoder):
    """The paper's Perceiver resampler: learned queries attend to the cells, so no latent represents a single cell."""

    def __init__(self, preset: NetworkPreset, generator: Generator) -> None:
        super().__init__(preset, generator)
        self.queries = create_random_parameter(preset.queries, preset.coder_width, generator=generator)

    def mask_missing(self, latents: Tensor, cells: Tensor) -> Tensor:
        return latents

    def _get_queries_and_context(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        return self.queries.expand(len(tokens), -1, -1), tokens


@dataclass(frozen=True)
class DecoderOutput:
    scores: Tensor  # (rows, columns); meaningful only for numeric columns
    logits: dict[int, Tensor]  # (rows, levels) for each categorical column

    @classmethod
    def concatenate(cls, batches: Sequence[Self]) -> Self:
        """Concatenate `batches` and move the result to the CPU."""
        logits = {column: torch.cat([batch.logits[column] for batch in batches]).cpu() for column in batches[0].logits}
        return cls(torch.cat([batch.scores for batch in batches]).cpu(), logits)

    def compute_loss(self, cells: Tensor) -> Tensor:
        """Average the squared error of numbers and the cross-entropy of categories over the non-NaN `cells`."""
        is_known, cells = ~cells.isnan(), cells.nan_to_num()
        losses = list((self.scores - cells).square().unbind(1))
        for column, logits in self.logits.items():
            losses[column] = cross_entropy(logits, cells[:, column].long(), reduction="none")
        return (torch.stack(losses, dim=1) * is_known).sum() / is_known.sum().clamp(min=1)


class Decoder(StoredModule):
    """Each query is a column's embedding plus its latent. The context is the table's embedding."""

    stored_keys: ClassVar = declare_keys("table column latent blocks number category label")

    def __init__(self, preset: NetworkPreset, generator: Generator) -> None:
        super().__init__()
        width = preset.coder_width
        self.table = Linear(TEXT_EMBEDDING_WIDTH, width, generator)
        self.column = Linear(TEXT_EMBEDDING_WIDTH, width, generator, gain=0.3)
        self.latent = Linear(preset.latent_width, width, generator)
        self.blocks = _create_blocks(preset, generator)
        self.number = Linear(width, 1, generator, gain=0.1)
        self.category = Linear(width, preset.latent_width, generator)
        self.label = Linear(TEXT_EMBEDDING_WIDTH, preset.latent_width, generator)

    def forward(self, latents: Tensor, schema: SchemaEmbeddings) -> DecoderOutput:
        """Decode `(rows, queries, latent_width)` `latents`."""
        columns = self.column(schema.columns).expand(len(latents), -1, -1)
        table = self.table(schema.table).expand(len(latents), 1, -1)
        tokens, context = self._get_queries_and_context(columns, table, self.latent(latents))
        for block in self.blocks:
            tokens = block(tokens, context)
        predictions = normalize(self.category(tokens), dim=-1).unbind(1)
        labels = normalize(self.label(schema.labels), dim=-1) * COSINE_LOGIT_SCALE
        logits = {column: predictions[column] @ labels[span].T for column, span in schema.label_slices.items()}
        return DecoderOutput(self.number(tokens).squeeze(-1), logits)

    def _get_queries_and_context(self, columns: Tensor, table: Tensor, latents: Tensor) -> tuple[Tensor, Tensor]:
        return columns + latents, table


class PooledDecoder(Decoder):
    """The paper's decoder, in which the latents are part of the context."""

    def _get_queries_and_context(self, columns: Tensor, table: Tensor, latents: Tensor) -> tuple[Tensor, Tensor]:
        return columns, torch.cat([table, latents], dim=1)


def compute_vae_losses(
    encoder: Encoder, decoder: Decoder, cells: Tensor, schema: SchemaEmbeddings, generator: Generator
) -> tuple[Tensor, Tensor]:
    """Return the reconstruction loss and the mean KL divergence of the latents from N(0, 1)."""
    mean, log_variance = encoder(cells, schema)
    noise = torch.randn(mean.shape, generator=generator).to(mean.device)
    reconstruction_loss = decoder(mean + noise * (log_variance / 2).exp(), schema).compute_loss(cells)
    return reconstruction_loss, (mean.square() + log_variance.exp() - log_variance - 1).mean() / 2


class BetaSchedule:
    """Multiplies β by 0.7, down to 1e-5, whenever the reconstruction loss has not improved for five epochs."""

    def __init__(self) -> None:
        # Stored in the state of a pre-training run under these keys.
        self.state: dict[str, Any] = {"beta": 1e-2, "best": 1e9, "stale": 0, "losses": []}

    @property
    def beta(self) -> float:
        return self.state["beta"]

    def record_loss(self, reconstruction_loss: float) -> None:
        state = self.state
        state["losses"].append(reconstruction_loss)
        if len(state["losses"]) == STEPS_PER_EPOCH:
            mean = sum(state["losses"]) / STEPS_PER_EPOCH
            state.update(losses=[], stale=0 if mean < state["best"] else state["stale"] + 1)
            state["best"] = min(state["best"], mean)
            if state["stale"] == 5:
                state.update(beta=max(self.beta * 0.7, 1e-5), stale=0)
