"""The text embeddings of a table: the paper's e_m, E_c and category embeddings (section 3.1)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Self

import torch
from torch import Tensor

from ctsyn_core.model.embedding.text_encoder import TEXT_EMBEDDING_WIDTH
from ctsyn_core.serialization.tensor_record import TensorRecord, stored_tensor


@dataclass(frozen=True, eq=False)
class SchemaEmbeddings(TensorRecord):
    table: Tensor = stored_tensor("table")  # (width,)
    columns: Tensor = stored_tensor("columns")  # (columns, width)
    labels: Tensor = stored_tensor("labels")  # (1 + levels of all columns, width); row 0 is zero, for "no label"
    level_counts: Tensor = stored_tensor("sizes")  # (columns,); 0 for a numeric column

    @classmethod
    def from_embeddings(cls, table: Tensor, columns: Tensor, labels: Sequence[Tensor]) -> Self:
        """Build from unit vectors. `labels` has one `(levels, width)` tensor for each column."""
        gain = TEXT_EMBEDDING_WIDTH**0.5
        whitened = [torch.zeros(1, TEXT_EMBEDDING_WIDTH), *map(whiten_label_embeddings, filter(len, labels))]
        return cls(table * gain, columns * gain, torch.cat(whitened) * gain, torch.tensor(list(map(len, labels))))

    @cached_property
    def label_slices(self) -> dict[int, slice]:
        """The rows of `labels` for each categorical column."""
        counts = self.level_counts.tolist()
        offsets = list(accumulate(counts, initial=1))
        return {column: slice(offsets[column], offsets[column + 1]) for column, count in enumerate(counts) if count}

    def select_columns(self, mask: Tensor) -> Self:
        labels = torch.cat([self.labels[:1], self.labels[1:][mask.repeat_interleave(self.level_counts)]])
        return replace(self, columns=self.columns[mask], labels=labels, level_counts=self.level_counts[mask])

    def get_label_indices(self, cells: Tensor) -> Tensor:
        """Map `(..., columns)` `cells` to rows of `labels`; numeric and missing cells map to 0."""
        offsets = 1 + self.level_counts.cumsum(0) - self.level_counts
        return torch.where((self.level_counts > 0) & ~cells.isnan(), offsets + cells.nan_to_num().long(), 0)


def whiten_label_embeddings(labels: Tensor) -> Tensor:
    """Center and whiten one column's `labels`, since those of "1", "2" and "3" are almost equal.

    A fixed jitter separates labels with identical embeddings, such as "a" and "A".
    """
    labels = labels + torch.randn(labels.shape, generator=torch.Generator().manual_seed(0)) * 1e-3
    left, _, right = torch.linalg.svd(labels - labels.mean(0), full_matrices=False)
    rank = max(len(labels) - 1, 1)
    return torch.nn.functional.normalize(left[:, :rank] @ right[:rank], dim=1)
