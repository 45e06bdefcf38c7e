"""The CT-BERT network: one token per cell, and a transformer without positional encoding.

A cell's token is `name + slope * value`. `name` and `slope` are projections of the column's text. `value` is a level's
embedding, or a normal score times one shared vector. An unknown cell is `name + mask`. The masked target cell, in
column 0, serves as the CLS token.
"""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

import torch
from pydantic import PositiveInt
from torch import Generator, Tensor, nn
from torch.nn.functional import embedding, pad

from ctsyn_core.ctbert.head import FewShotHead, PriorScales
from ctsyn_core.ctbert.vocabulary import Pooling, TableVocabulary, TokenPooler
from ctsyn_core.model.layers import Linear, TransformerBlock, apply_layer_norm, create_random_parameter
from ctsyn_core.serialization.archive import read_archive, write_archive
from ctsyn_core.serialization.atomic_write import atomic_write
from ctsyn_core.serialization.keys import StoredModel, stored_as
from ctsyn_core.serialization.stored_module import StoredModule

CTBERT_FORMAT, CTBERT_FORMAT_VERSION = "CT-BERT checkpoint", 1


class CTBertConfig(StoredModel):
    width: PositiveInt = stored_as("width", 64)
    layer_count: PositiveInt = stored_as("layers", 2)
    head_count: PositiveInt = stored_as("heads", 4)
    pooling: Pooling = stored_as("pooling", "average")


@dataclass(frozen=True, eq=False)
class EmbeddedVocabulary:
    """A vocabulary in the network's space. Each tensor is `(columns or levels, tokens per cell, width)`."""

    vocabulary: TableVocabulary
    names: Tensor
    numeric_slopes: Tensor
    levels: Tensor

    def embed_cells(self, cells: Tensor) -> Tensor:
        """Return `name + slope * value` as `(rows, columns, tokens, width)`, or just `name` for an unknown cell."""
        scores, levels = self.vocabulary.split_cells(cells)
        values = embedding(levels, pad(self.levels.flatten(1), (0, 0, 1, 0))).unflatten(-1, self.names.shape[1:])
        return self.names + torch.addcmul(values, scores[..., None, None], self.numeric_slopes)


class CTBert(StoredModule):
    stored_keys: ClassVar = {
        "pooler": "pool",
        "name_projection": "name",
        "slope_projection": "slope",
        "numeric_vector": "unit",
        "mask_vector": "mask",
        "blocks": "blocks",
        "output_projection": "answer",
        "head": "head",
    }

    def __init__(self, config: CTBertConfig, generator: Generator) -> None:
        super().__init__()
        self.config, width, head_count = config, config.width, config.head_count
        self.pooler = TokenPooler(config.pooling, width, generator)
        self.name_projection = Linear(width, width, generator)
        self.slope_projection = Linear(width, width, generator, gain=0.7)
        self.numeric_vector = create_random_parameter(width, generator=generator)
        self.mask_vector = create_random_parameter(width, generator=generator)
        self.blocks = nn.ModuleList(
            TransformerBlock(width, head_count, 2, generator) for _ in range(config.layer_count)
        )
        self.output_projection = Linear(width, width, generator)
        self.head = FewShotHead(width, generator)

    @property
    def device(self) -> torch.device:
        return self.mask_vector.device

    def embed_vocabulary(self, vocabulary: TableVocabulary) -> EmbeddedVocabulary:
        columns = apply_layer_norm(self.pooler(vocabulary.column_embeddings))
        slopes = 0.7 + self.slope_projection(columns)
        levels = _standardize_levels(self.pooler(vocabulary.level_embeddings), vocabulary)
        names, levels = self.name_projection(columns), slopes[vocabulary.level_columns] * levels
        return EmbeddedVocabulary(vocabulary, names, slopes * self.numeric_vector, levels)

    def forward(
        self, table: EmbeddedVocabulary, cells: Tensor, *, column_indices: Tensor | None = None, cls_only: bool = True
    ) -> Tensor:
        """Return the cell states `(rows, columns, width)`. Column 0 represents the row.

        `column_indices` `(rows, subset)` selects each row's columns. With `cls_only`, the last layer updates column 0
        only, which nearly halves the cost.
        """
        tokens = table.embed_cells(cells) + cells.isnan()[..., None, None] * self.mask_vector
        if column_indices is not None:
            tokens = tokens.take_along_dim(column_indices[..., None, None], dim=1)
        tokens_per_cell, tokens = tokens.shape[2], tokens.flatten(1, 2)
        *blocks, last_block = self.blocks
        for block in blocks:
            tokens = block(tokens)
        cls_tokens, context = tokens[:, :tokens_per_cell], tokens[:, tokens_per_cell:]
        tokens = torch.cat([last_block(cls_tokens, context), context], dim=1) if cls_only else last_block(tokens)
        return apply_layer_norm(tokens.unflatten(1, (-1, tokens_per_cell)).mean(2))

    def compute_head_inputs(self, table: EmbeddedVocabulary, cells: Tensor, scales: PriorScales) -> Tensor:
        design = table.vocabulary.build_design_matrix(cells) * scales.axes
        return torch.cat([design, self.head.project_states(self(table, cells), scales)], dim=1)

    def save(self, path: str | os.PathLike[str]) -> None:
        with atomic_write(path) as file:
            file.write(write_archive(CTBERT_FORMAT, CTBERT_FORMAT_VERSION, self.config.model_dump(), self.state_dict()))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        with read_archive(Path(path), CTBERT_FORMAT, CTBERT_FORMAT_VERSION) as archive:
            network = cls(CTBertConfig.model_validate(archive.header), Generator())
            network.load_state_dict(archive.tensors)
        return network


def _standardize_levels(levels: Tensor, vocabulary: TableVocabulary) -> Tensor:
    """Center and scale `levels` within each column: labels such as "1" and "2" have nearly equal embeddings."""
    is_observed = vocabulary.column_membership * (vocabulary.level_frequencies > 0)
    # Averaging the frequencies with uniform weights keeps rare levels from becoming outliers.
    uniform = is_observed / is_observed.sum(1, keepdim=True).clamp(min=1)
    weights = (is_observed * vocabulary.level_frequencies + uniform) / 2
    centered = levels - torch.einsum("cl,ltw->ctw", weights, levels)[vocabulary.level_columns]
    mean_squares = centered.square().mean((1, 2))
    variances = torch.maximum((weights @ mean_squares)[vocabulary.level_columns], mean_squares / 4)
    return centered * (variances + 1e-4).rsqrt()[:, None, None]
