"""The features of a noisy point that the denoising networks receive."""

from dataclasses import dataclass
from typing import Self

from torch import Tensor

from ctsyn_core.model.autoencoder.latent_statistics import LatentStatistics

MAX_INPUT_MAGNITUDE = 12.0


@dataclass(frozen=True)
class DenoiserInputs:
    """Noisy points and their posterior under the table's Gaussian. The default shape is `(rows, axes)`."""

    noisy: Tensor
    sigma: Tensor  # (rows,)
    classes: Tensor  # (rows,)
    posterior_mean: Tensor  # g
    posterior_std: Tensor  # along the eigenvectors U
    axis_std: Tensor  # along the coordinate axes
    whitened: Tensor
    point_mass_shift: Tensor  # the change of the posterior mean due to the point masses, in units of axis_std
    posterior_variance: Tensor  # (rows, queries): the mean over each column's axes
    point_mass_weights: Tensor  # (components, queries, rows): the posterior probability of each point mass

    @classmethod
    def from_noisy_points(cls, statistics: LatentStatistics, noisy: Tensor, sigma: Tensor, classes: Tensor) -> Self:
        gaussian, projection, limit = statistics.gaussian, statistics.projection, MAX_INPUT_MAGNITUDE
        means, variances = gaussian.means[classes], gaussian.variances[classes]
        total_variances = variances + sigma[:, None].square()
        rotated = gaussian.to_basis(noisy - means, classes)
        mean = means + gaussian.from_basis(rotated * variances / total_variances, classes)
        whitened = gaussian.from_basis(rotated / total_variances.sqrt(), classes).clamp(-limit, limit)

        basis_variances = variances * sigma[:, None].square() / total_variances
        axis_variances = gaussian.compute_diagonal(basis_variances, classes)
        column_sums = axis_variances @ projection.column_membership.T
        variance = (column_sums / projection.axis_counts.clamp(min=1)).clamp(min=1e-6)
        mixture_mean, weights = statistics.point_masses.compute_posterior(mean, variance, projection)
        axis_std = axis_variances.sqrt()
        shift = ((mixture_mean - mean) / axis_std).clamp(-limit / 2, limit / 2)
        return cls(noisy, sigma, classes, mean, basis_variances.sqrt(), axis_std, whitened, shift, variance, weights)
