"""The inputs of the in-context head. An axis is a numeric column or one level of a categorical column."""

from dataclasses import dataclass, fields
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from ctsyn_core.ctbert.vocabulary import TableVocabulary

BASIS_SIZE = 3


@dataclass(frozen=True, eq=False)
class AxisSchema:
    """Each field has one entry per axis."""

    columns: Tensor
    is_numeric: Tensor
    column_embeddings: Tensor
    level_embeddings: Tensor
    """Centered within the column, and zero for a number."""
    positions: Tensor
    """From -1 for a column's first level to 1 for its last, and 1 for a number."""

    @classmethod
    def from_vocabulary(cls, vocabulary: TableVocabulary) -> Self:
        """Describe the axes of `vocabulary.build_design_matrix`."""
        columns, column_count = vocabulary.axis_columns, len(vocabulary.column_embeddings)
        levels = normalize(vocabulary.level_embeddings.sum(1), dim=1)
        groups = levels.split(vocabulary.column_membership.sum(1).tolist())
        return cls(
            columns,
            vocabulary.is_numeric[columns],
            normalize(vocabulary.column_embeddings.sum(1), dim=1)[columns],
            pad(torch.cat([center_embeddings(group) for group in groups]), (0, 0, column_count, 0)),
            torch.cat([torch.ones(column_count), *(torch.linspace(-1, 1, len(group)) for group in groups)]),
        )

    def select(self, axes: Tensor) -> Self:
        return type(self)(*(getattr(self, member.name)[axes] for member in fields(self)))


@dataclass(frozen=True, eq=False)
class InContextTask:
    """Several support sets of one table, with the same classes in the same row order."""

    schema: AxisSchema
    support: Tensor
    """`(sets, rows, axes)`: untransformed numbers and one-hot levels, or NaN if unknown."""
    classes: Tensor
    """`(rows,)`. Every class index occurs."""
    target_embedding: Tensor
    class_embeddings: Tensor

    def expand_basis(self, design: Tensor) -> Tensor:
        """Return `(sets, rows, axes, BASIS_SIZE)` functions of `design`, centered on the support set, or 0 if unknown.

        A number has its normal score, its asinh-scaled distance from the median, and that distance squared.
        """
        support, is_numeric = self.support, self.schema.is_numeric
        design, support_size = torch.cat([support, design], dim=1), support.shape[1]
        counts = (~support.isnan()).sum(1, keepdim=True).clamp(min=1)
        ordered = support.nan_to_num(torch.inf).sort(1).values.mT.contiguous()
        queries = design.nan_to_num().mT.contiguous()
        ranks = (torch.searchsorted(ordered, queries) + torch.searchsorted(ordered, queries, right=True)).mT / 2
        deviations = design - support.nanmedian(1, keepdim=True).values
        spreads = deviations[:, :support_size].abs().nansum(1, keepdim=True) / counts
        scores = torch.where(is_numeric, torch.special.ndtri((ranks + 0.5) / (counts + 1)), 1.4 * design.float())
        distances = (deviations / spreads).float().clamp(-10, 10).asinh() * is_numeric
        basis = torch.stack([scores, distances, distances.square() / 2], dim=-1)
        basis = basis.masked_fill((design.isnan() | (spreads == 0))[..., None], torch.nan)
        return (basis[:, support_size:] - basis[:, :support_size].nanmean(1, keepdim=True)).nan_to_num()


def center_embeddings(embeddings: Tensor) -> Tensor:
    """Remove what the texts have in common, and restore unit norm. Equal texts give zeros."""
    return normalize(embeddings - embeddings.mean(0), dim=1, eps=1e-3)


def find_varying_axes(design: Tensor) -> Tensor:
    """Return the indices of the axes that have two different known values in `design` `(rows, axes)`."""
    return (design.nan_to_num(-torch.inf).amax(0) > design.nan_to_num(torch.inf).amin(0)).nonzero()[:, 0]
