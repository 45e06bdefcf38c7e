"""One Gaussian per class, whose closed-form denoiser the networks correct.

With x = z + σε and covariance U diag(λ) Uᵀ, the posterior of z has mean g = μ + U diag(λ / (λ + σ²)) Uᵀ (x − μ) and
variances σ² λ / (λ + σ²) along U.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Generator, Tensor

from ctsyn_core.serialization.tensor_record import TensorRecord, stored_tensor

MIN_VARIANCE = 1e-4
MAX_MATRIX_ENTRIES = 2**23  # bounds the memory of a batch in which each row has its own matrix
MAX_ENTRIES_FOR_ALL_CLASSES = 8000  # below this, multiplying by every class's matrix is faster than sorting rows


@dataclass(frozen=True, eq=False)
class GaussianMixture(TensorRecord):
    class_probabilities: Tensor = stored_tensor("shares")  # (classes,)
    means: Tensor = stored_tensor("means")  # μ: (classes, axes)
    bases: Tensor = stored_tensor("bases")  # U: (classes, axes, axes)
    variances: Tensor = stored_tensor("variances")  # λ: (classes, axes)

    @classmethod
    def from_covariances(cls, class_probabilities: Tensor, means: Tensor, covariances: Tensor) -> Self:
        variances, bases = torch.linalg.eigh(covariances.double())
        return cls(class_probabilities, means, bases.float(), variances.float().clamp(min=MIN_VARIANCE))

    @classmethod
    def create_standard_normal(cls, axis_count: int) -> Self:
        return cls(torch.ones(1), torch.zeros(1, axis_count), torch.eye(axis_count)[None], torch.ones(1, axis_count))

    @cached_property
    def covariances(self) -> Tensor:
        return self.bases * self.variances[:, None] @ self.bases.mT

    def to_basis(self, vectors: Tensor, classes: Tensor) -> Tensor:
        """Return Uᵀ v for `(rows, axes)` `vectors`, each with the basis of its class."""
        return _multiply_by_class(vectors, self.bases, classes)

    def from_basis(self, vectors: Tensor, classes: Tensor) -> Tensor:
        return _multiply_by_class(vectors, self.bases.mT, classes)

    def compute_diagonal(self, variances: Tensor, classes: Tensor) -> Tensor:
        """Return the diagonal of U diag(`variances`) Uᵀ."""
        return _multiply_by_class(variances, self.bases.mT.square(), classes)

    def compute_posterior_variances(self, sigma: float) -> Tensor:
        """Return the `(classes, axes)` variances along U at the noise level `sigma`."""
        return 1 / (1 / self.variances + 1 / sigma**2)

    def condition_samples(self, points: Tensor, known: Tensor, variances: Tensor, classes: Tensor) -> Tensor:
        """Condition `points`, sampled with `(classes, axes)` `variances` along U, on the non-NaN entries of `known`."""
        is_known, residuals = ~known.isnan(), (known - points).nan_to_num()
        if not is_known.any():
            return points
        if is_known.all():
            return known
        # Matheron's rule. Its cost is cubic in the number of axes solved for, so solve for the smaller set.
        # Only the matrix rows of the `axes` that some row solves for are computed.
        if (~is_known).sum(1).max() < is_known.sum(1).max():
            axes = (~is_known).any(0)
            precisions = self.bases[:, axes] / variances[:, None] @ self.bases.mT
            weighted = _multiply_by_class(residuals, precisions.mT, classes)
            residuals[:, axes] -= _solve_masked(precisions[..., axes], classes, ~is_known[:, axes], weighted)
            return points + residuals
        axes = is_known.any(0)
        covariances = self.bases[:, axes] * variances[:, None] @ self.bases.mT
        coefficients = _solve_masked(covariances[..., axes], classes, is_known[:, axes], residuals[:, axes])
        return points + _multiply_by_class(coefficients, covariances, classes)

    def sample(self, classes: Tensor, generator: Generator) -> Tensor:
        variances = self.variances[classes]
        noise = torch.randn(variances.shape, generator=generator).to(variances.device)
        return self.means[classes] + self.from_basis(noise * variances.sqrt(), classes)

    def sample_missing(self, points: Tensor, classes: Tensor, generator: Generator) -> Tensor:
        """Replace the NaNs of `(rows, axes)` `points` with samples conditioned on the rest of each row."""
        rows = points.isnan().any(1)
        known, classes = points[rows], classes[rows]
        samples = self.condition_samples(self.sample(classes, generator), known, self.variances, classes)
        return points.index_put((rows,), torch.where(known.isnan(), samples, known))

    def compute_log_joint(self, known: Tensor) -> Tensor:
        """Return `(rows, classes)`: log p(class, non-NaN entries of `known`), up to a constant."""
        axes = (~known.isnan()).any(0)
        covariances, residuals = self.covariances[:, axes][:, :, axes], (known[:, None] - self.means)[..., axes]
        # The ridge prevents a single outlying cell from excluding a class.
        covariances = covariances + 0.02 * torch.eye(covariances.shape[-1], device=known.device)
        log_densities = []
        for rows in _split_rows(len(known), covariances.numel()):
            root = torch.linalg.cholesky(_mask_covariances(covariances, ~residuals[rows].isnan()))
            whitened = torch.linalg.solve_triangular(root, residuals[rows, ..., None].nan_to_num(), upper=False)
            log_densities.append(-whitened.square().sum((-2, -1)) / 2 - root.diagonal(dim1=-2, dim2=-1).log().sum(-1))
        return torch.cat(log_densities) + self.class_probabilities.log()


def _multiply_by_class(vectors: Tensor, matrices: Tensor, classes: Tensor) -> Tensor:
    """Multiply each of `vectors` by the matrix of its class, without gathering a matrix for each row."""
    if len(matrices) == 1:
        return vectors @ matrices[0]
    if matrices.numel() <= MAX_ENTRIES_FOR_ALL_CLASSES:
        return (vectors @ matrices)[classes, torch.arange(len(classes)).to(classes)]
    order = classes.argsort()
    groups = vectors.index_select(0, order).split(classes.bincount(minlength=len(matrices)).tolist())
    products = torch.cat([group @ matrix for group, matrix in zip(groups, matrices, strict=True)])
    return products.index_select(0, order.argsort())


def _solve_masked(matrices: Tensor, classes: Tensor, mask: Tensor, target: Tensor) -> Tensor:
    """For each row, find the v that is zero outside `mask`, and inside it has (its class's matrix) v = `target`."""
    is_used, axes = mask.float().topk(max(int(mask.sum(1).max()), 1))
    solution = target.gather(1, axes) * is_used
    for rows in _split_rows(len(mask), 2 * axes.shape[1] ** 2):
        offsets = (classes[rows, None] * mask.shape[1] + axes[rows]) * mask.shape[1]
        blocks = matrices.flatten()[offsets[:, :, None] + axes[rows, None]]
        solution[rows] = torch.linalg.solve(_mask_covariances(blocks, is_used[rows].bool()), solution[rows])
    return torch.zeros_like(target).scatter(1, axes, solution)


def _mask_covariances(covariances: Tensor, mask: Tensor) -> Tensor:
    """Keep `covariances` among the axes in `mask`, and use the identity elsewhere."""
    return covariances * (mask[..., None] & mask[..., None, :]) + torch.diag_embed((~mask).float())


def _split_rows(row_count: int, entries_per_row: int) -> list[slice]:
    size = max(MAX_MATRIX_ENTRIES // max(entries_per_row, 1), 1)
    return [slice(start, start + size) for start in range(0, row_count, size)]
