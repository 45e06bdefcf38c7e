"""Shrinkage of the correlations that sampling error explains. They are the largest sign of who was in a small table."""

import torch
from torch import Tensor

from ctsyn_core.model.gaussian.covariance_prior import compute_matrix_root
from ctsyn_core.model.gaussian.mixture import GaussianMixture

SHRINKAGE_SCALE = 3.5


def compute_shrinkage_weights(z_scores: Tensor) -> Tensor:
    """Return 0.25 for an estimate of one standard error, 0.68 for two and 0.92 for three."""
    return 1 - (-z_scores.square() / SHRINKAGE_SCALE).exp()


def shrink_correlations(gaussian: GaussianMixture, row_count: Tensor, is_exempt: Tensor) -> GaussianMixture:
    """Shrink each entry of the correlations' square root, except where `(axes, axes)` `is_exempt`.

    Unlike shrinking the correlations themselves, this keeps the matrix positive and tight relations tight.
    """
    std = gaussian.covariances.diagonal(dim1=1, dim2=2).sqrt()[..., None]
    root = compute_matrix_root(gaussian.covariances / std / std.mT)
    # A small correlation is twice its entry of the root, and has a standard error of 1 / sqrt(row_count).
    root = torch.where(is_exempt, root, root * compute_shrinkage_weights(2 * root * row_count.sqrt()))
    root = (root / root.norm(dim=2, keepdim=True) * std).double()
    return GaussianMixture.from_covariances(gaussian.class_probabilities, gaussian.means, root @ root.mT)
