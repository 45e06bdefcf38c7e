"""The text embeddings of a table's column names and levels, and the pooling of their tokens."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal

import torch
from torch import Generator, Tensor
from torch.nn.utils.rnn import pad_sequence

from ctsyn_core.model.embedding.text_encoder import TEXT_EMBEDDING_WIDTH, embed_texts, embed_tokens
from ctsyn_core.model.layers import Linear
from ctsyn_core.serialization.stored_module import StoredModule
from ctsyn_core.serialization.tensor_record import TensorRecord

Pooling = Literal["average", "max", "attention", "none"]
MAX_TEXT_TOKENS = 24
UNPOOLED_TOKEN_COUNT = 4
"""Tokens per cell with `pooling="none"`. The cost of attention is quadratic in it."""


@dataclass(frozen=True, eq=False)
class TableVocabulary(TensorRecord):
    """Describes `cells` `(rows, columns)`, which hold a normal score, an index into the levels, or NaN if unknown."""

    column_embeddings: Tensor
    """`(columns, tokens, TEXT_EMBEDDING_WIDTH)`, zero-padded."""
    level_embeddings: Tensor
    """`(levels of all columns, tokens, TEXT_EMBEDDING_WIDTH)`; zero for a label that is not embedded."""
    level_columns: Tensor
    """`(levels,)`: the column index of each level."""
    level_frequencies: Tensor
    """`(levels,)`: relative to the column; 0 for a level that is absent from the training rows."""

    @cached_property
    def column_membership(self) -> Tensor:
        """`(columns, levels)` mask."""
        return self.level_columns == self.axis_columns[: len(self.column_embeddings), None]

    @cached_property
    def is_numeric(self) -> Tensor:
        return ~self.column_membership.any(1)

    @cached_property
    def axis_columns(self) -> Tensor:
        """`(axes,)`: the column index of each axis of the design matrix: one axis per column, then one per level."""
        columns = torch.arange(len(self.column_embeddings), device=self.level_columns.device)
        return torch.cat([columns, self.level_columns])

    def split_cells(self, cells: Tensor) -> tuple[Tensor, Tensor]:
        """Return the normal scores and the 1-based level indices of `cells`, each 0 where it does not apply."""
        return (cells * self.is_numeric).nan_to_num(), ((cells + 1) * ~self.is_numeric).nan_to_num().long()

    def build_design_matrix(self, cells: Tensor) -> Tensor:
        """Return `(rows, axes)`: normal scores and one-hot levels, with zeros for unknown cells."""
        scores, levels = self.split_cells(cells)
        one_hot = scores.new_zeros(len(cells), 1 + len(self.level_columns)).scatter(1, levels, 1.0)
        return torch.cat([scores, one_hot[:, 1:]], dim=1)


def embed_pooling_inputs(texts: Sequence[str], pooling: Pooling) -> list[Tensor]:
    """Return `(tokens, TEXT_EMBEDDING_WIDTH)` for each text, scaled so that the mean token has unit norm."""
    if pooling == "average":  # Averaging commutes with the network's projection, so it is done once, here.
        return list(embed_texts(texts)[:, None]) if texts else []
    return [tokens[1 : 1 + MAX_TEXT_TOKENS] / tokens.mean(0).norm() for tokens in embed_tokens(texts)]


def pad_embeddings(embeddings: Sequence[Tensor]) -> Tensor:
    """Return `(texts, tokens, TEXT_EMBEDDING_WIDTH)`. `embeddings` may be empty."""
    return pad_sequence([torch.zeros(1, TEXT_EMBEDDING_WIDTH), *embeddings], batch_first=True)[1:]


class TokenPooler(StoredModule):
    stored_keys: ClassVar = {"projection": "project", "attention": "attend"}

    def __init__(self, pooling: Pooling, width: int, generator: Generator) -> None:
        super().__init__()
        self.pooling = pooling
        self.projection = Linear(TEXT_EMBEDDING_WIDTH, width, generator)
        self.attention = Linear(width, 1, generator) if pooling == "attention" else None

    def forward(self, embeddings: Tensor) -> Tensor:
        """Map `(texts, tokens, TEXT_EMBEDDING_WIDTH)` to `(texts, 1 or UNPOOLED_TOKEN_COUNT, width)`."""
        is_token = embeddings.any(-1, keepdim=True)
        is_token[:, 0] = True
        tokens = self.projection(embeddings) * TEXT_EMBEDDING_WIDTH**0.5
        if self.attention is not None:
            weights = self.attention(tokens.tanh()).masked_fill(~is_token, -torch.inf).softmax(1)
            return (weights * tokens).sum(1, keepdim=True)
        if self.pooling == "max":
            return tokens.masked_fill(~is_token, -torch.inf).amax(1, keepdim=True)
        if self.pooling == "none":  # A shorter text repeats its tokens.
            indices = torch.arange(UNPOOLED_TOKEN_COUNT, device=tokens.device) % is_token.sum(1)
            return tokens.take_along_dim(indices[..., None], dim=1)
        return (tokens * is_token).sum(1, keepdim=True) / is_token.sum(1, keepdim=True)
