"""The linear map between the autoencoder's latents and the unit-variance axes that one table uses.

A numeric column has one axis, and a category of k levels has k - 1, at most the latent width. A row's coordinates on
all axes are a *point*. The diffusion model samples points.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from ctsyn_core.serialization.tensor_record import TensorRecord, stored_tensor


@dataclass(frozen=True, eq=False)
class LatentProjection(TensorRecord):
    center: Tensor = stored_tensor("centre")  # (queries, width)
    projection: Tensor = stored_tensor("reduce")  # (queries, width, width); an unused axis is zero
    reconstruction: Tensor = stored_tensor("expand")  # the pseudo-inverse of projection
    flat_indices: Tensor = stored_tensor("slots")  # (axes,): the index of each used axis among queries * width

    @classmethod
    def fit(cls, latents: Tensor, cells: Tensor, level_counts: Tensor) -> Self:
        """Fit to `(rows, columns, width)` `latents` and the `(rows, columns)` `cells` that they encode."""
        _, column_count, width = latents.shape
        center, projection = torch.zeros(column_count, width), torch.zeros(column_count, width, width)
        for column, level_count in enumerate(level_counts.tolist()):
            is_known = ~cells[:, column].isnan()
            vectors, values = latents[is_known, column], cells[is_known, column]
            center[column] = vectors.mean(0) if len(vectors) else latents[:, column].mean(0)
            if len(values) and values.min() < values.max():
                vectors = vectors - center[column]
                basis = (
                    _fit_level_basis(vectors, values) if level_count else vectors.T @ (values - values.mean())[:, None]
                )
                coordinates = vectors @ basis
                signs = torch.where(values @ coordinates < 0, -1, 1)
                projection[column, :, : basis.shape[1]] = basis * signs / coordinates.square().mean(0).sqrt()
        flat_indices = projection.any(dim=1).flatten().nonzero().flatten()
        return cls(center, projection, torch.linalg.pinv(projection.double(), rtol=1e-6).float(), flat_indices)

    @classmethod
    def from_pooled_latents(cls, latents: Tensor) -> Self:
        """Keep every axis: center `latents` and divide them by one common scale."""
        _, query_count, width = latents.shape
        center = latents.mean(0)
        scale = (latents - center).square().mean().sqrt().clamp(min=1e-6)
        identity = torch.eye(width).repeat(query_count, 1, 1)
        return cls(center, identity / scale, identity * scale, torch.arange(query_count * width))

    @cached_property
    def axis_columns(self) -> Tensor:
        """`(axes,)`: the column, or pooled query, of each axis."""
        return self.flat_indices // self.center.shape[1]

    @cached_property
    def column_membership(self) -> Tensor:
        """`(queries, axes)`: the one-hot form of `axis_columns`."""
        return (torch.arange(len(self.center), device=self.center.device)[:, None] == self.axis_columns).float()

    @cached_property
    def axis_counts(self) -> Tensor:
        return self.column_membership.sum(1)

    def project(self, latents: Tensor) -> Tensor:
        return self.gather(torch.einsum("nqw,qwa->nqa", latents - self.center, self.projection))

    def reconstruct(self, points: Tensor) -> Tensor:
        return torch.einsum("nqa,qaw->nqw", self.scatter(points), self.reconstruction) + self.center

    def gather(self, tokens: Tensor) -> Tensor:
        """Map `(..., queries, width)` to `(..., axes)`."""
        return tokens.flatten(-2).index_select(-1, self.flat_indices)

    def scatter(self, points: Tensor) -> Tensor:
        """Map `(..., axes)` to `(..., queries, width)`, with zeros on the unused axes."""
        flat = points.new_zeros(*points.shape[:-1], self.center.numel())
        return flat.index_copy_(-1, self.flat_indices, points).unflatten(-1, self.center.shape)


def _fit_level_basis(latents: Tensor, levels: Tensor) -> Tensor:
    """Return `(width, axes)`. Centroids are whitened first, so that the axes run from frequent contrasts to rare."""
    _, indices, counts = levels.unique(return_inverse=True, return_counts=True)
    centroids = torch.zeros(len(counts), latents.shape[1]).index_add_(0, indices, latents) / counts[:, None]
    _, singular_values, directions = torch.linalg.svd(centroids - centroids.mean(0), full_matrices=False)
    rank = min(len(counts) - 1, int((singular_values > 0.03 * singular_values[0]).sum()))
    whitening = directions[:rank].T / singular_values[:rank]
    return whitening @ torch.linalg.svd(centroids @ whitening * counts[:, None].sqrt(), full_matrices=False).Vh.T
