"""Conversion of a table's features and values to CT-BERT's inputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from ctsyn_core.ctbert.vocabulary import TableVocabulary, pad_embeddings
from ctsyn_core.model.embedding.text_encoder import TEXT_EMBEDDING_WIDTH
from ctsyn_core.model.marginals.quantiles import Marginals
from ctsyn_core.table.features import Feature, FloatArray
from ctsyn_core.training.corpus.corpus import MAX_CORPUS_LEVELS
from ctsyn_core.training.model_inputs import collect_schema_texts, get_numeric_domains

type TokenEmbedder = Callable[[Sequence[str]], list[Tensor]]
"""Maps each text to `(tokens, TEXT_EMBEDDING_WIDTH)`."""


@dataclass(frozen=True, eq=False)
class CTBertEncoding:
    vocabulary: TableVocabulary
    marginals: Marginals

    @classmethod
    def fit(cls, features: Sequence[Feature], values: FloatArray, embed_tokens: TokenEmbedder) -> Self:
        _, column_texts, *label_groups = collect_schema_texts("", features)
        table, level_counts = torch.tensor(values), torch.tensor([len(group) for group in label_groups])
        # The labels of a high-cardinality column are usually codes: slow to embed, and uninformative.
        is_embedded = (level_counts <= MAX_CORPUS_LEVELS).repeat_interleave(level_counts).tolist()
        labels = [label for group in label_groups if len(group) <= MAX_CORPUS_LEVELS for label in group]
        embeddings, zero_embedding = iter(embed_tokens(column_texts + labels)), torch.zeros(1, TEXT_EMBEDDING_WIDTH)
        columns = zip(table.T, level_counts.tolist(), strict=True)
        frequencies = [_compute_level_frequencies(column, count) for column, count in columns if count]
        vocabulary = TableVocabulary(
            pad_embeddings([next(embeddings) for _ in column_texts]),
            pad_embeddings([next(embeddings) if has_text else zero_embedding for has_text in is_embedded]),
            torch.repeat_interleave(level_counts),
            torch.cat([torch.empty(0), *frequencies]),
        )
        return cls(vocabulary, Marginals.fit(table, get_numeric_domains(features, level_counts)))

    def encode(self, values: FloatArray) -> Tensor:
        """Return the `(rows, features)` cells that `vocabulary` describes."""
        return self._offset_levels(self.marginals.to_normal_scores(torch.tensor(values)))

    def build_raw_design(self, values: FloatArray) -> Tensor:
        """Return the float64 design matrix with untransformed numbers, and NaN for unknown cells."""
        cells, vocabulary = self._offset_levels(torch.tensor(values)), self.vocabulary
        return vocabulary.build_design_matrix(cells).masked_fill(cells.isnan()[:, vocabulary.axis_columns], torch.nan)

    def _offset_levels(self, cells: Tensor) -> Tensor:
        level_counts = self.vocabulary.column_membership.sum(1)
        return cells + (level_counts.cumsum(0) - level_counts) * (level_counts > 0)


def _compute_level_frequencies(column: Tensor, level_count: int) -> Tensor:
    counts = column[~column.isnan()].long().bincount(minlength=level_count)
    return counts / counts.sum().clamp(min=1)
