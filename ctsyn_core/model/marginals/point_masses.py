"""Point masses in latent space: a category's levels, or a numeric column's frequent values.

Each column is modeled as a mixture of point masses and one continuous Gaussian component. The denoiser receives the
difference between the posterior means under this mixture and under the table's Gaussian.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from ctsyn_core.model.autoencoder.latent_projection import LatentProjection
from ctsyn_core.serialization.tensor_record import TensorRecord, stored_tensor

MAX_LATENT_POINT_MASSES = 13
POINT_MASS_VARIANCE = 1e-4


@dataclass(frozen=True, eq=False)
class PointMasses(TensorRecord):
    """Component 0 is the continuous one. The point masses follow in order of decreasing frequency."""

    probabilities: Tensor = stored_tensor("shares")  # (components, queries)
    locations: Tensor = stored_tensor("places")  # (components, axes)
    variances: Tensor = stored_tensor("variances")  # (components, queries)
    cells: Tensor = stored_tensor("cells")  # (components, queries); NaN for the continuous component

    @classmethod
    def create_empty(cls, projection: LatentProjection, component_count: int = 2) -> Self:
        weights = torch.eye(component_count)[:, :1].repeat(1, len(projection.center))
        locations = torch.zeros(component_count, len(projection.flat_indices))
        return cls(weights, locations, weights + POINT_MASS_VARIANCE, torch.full_like(weights, torch.nan))

    @classmethod
    def fit(cls, points: Tensor, cells: Tensor, level_counts: Tensor, projection: LatentProjection) -> Self:
        """Fit to `(rows, axes)` `points` and their `(rows, columns)` `cells`."""
        frequent_values = {
            column: _find_frequent_values(cells[:, column], 1 if level_counts[column] else max(3, 0.04 * len(cells)))
            for column in projection.axis_columns.unique().tolist()
        }
        masses = cls.create_empty(projection, 1 + max([1, *map(len, frequent_values.values())]))
        for column, values in frequent_values.items():
            axes, components = projection.axis_columns == column, slice(len(values) + 1)
            membership = cells[:, column, None] == values
            membership = torch.cat([~membership.any(1, keepdim=True), membership], dim=1).float()
            counts = membership.sum(0)
            masses.probabilities[components, column] = (counts + 1e-3) / len(cells)
            masses.cells[1 : len(values) + 1, column] = values
            counts[0] += 1  # a pseudo-observation keeps the continuous component from collapsing onto one real value
            masses.locations[components, axes] = membership.T @ points[:, axes] / counts[:, None]
            squared_error = membership[:, 0] @ (points[:, axes] - masses.locations[0, axes]).square().mean(1)
            masses.variances[0, column] = (squared_error + 1) / counts[0]
        return masses

    def compute_posterior(self, mean: Tensor, variance: Tensor, projection: LatentProjection) -> tuple[Tensor, Tensor]:
        """Replace each column's N(0, 1) prior by its mixture in a posterior with `mean` and `variance`.

        `mean` is `(rows, axes)` and `variance` `(rows, queries)`. Return the new mean and the component weights
        `(components, queries, rows)`. Rows are the last dimension so that every operation runs on long vectors.
        """
        columns, flat_indices = projection.axis_columns, projection.flat_indices
        variance = variance.T.contiguous().clamp(max=1)
        weighted_mean, precision = mean.T.contiguous() / variance[columns], (1 / variance - 1)[:, None]
        # One small matrix product for each column keeps the cost linear in the number of columns.
        tokens = mean.new_zeros(projection.center.numel(), len(mean)).index_copy_(0, flat_indices, weighted_mean)
        tokens = tokens.unflatten(0, projection.center.shape)  # (queries, width, rows)
        locations = projection.scatter(self.locations).transpose(0, 1)  # (queries, components, width)
        variances = self.variances.T.contiguous()[..., None]
        damping = (variances * precision).add_(1)
        logits = (2 * locations @ tokens).addcmul_(variances, tokens.square().sum(1, keepdim=True))
        logits.addcmul_(precision, locations.square().sum(2, keepdim=True), value=-1).div_(damping)
        logits.addcmul_(projection.axis_counts[:, None, None], damping.log(), value=-1)
        logits.div_(2).add_(self.probabilities.T[..., None].log())
        odds = logits.sub_(logits.amax(1, keepdim=True)).clamp_(min=-40).exp_()  # the clamp avoids subnormal numbers
        weights = odds.div_(odds.sum(1, keepdim=True))
        damped = weights / damping
        new_mean = (locations.mT @ damped).flatten(0, 1)[flat_indices]
        return new_mean.addcmul_(weighted_mean, (damped * variances).sum(1)[columns]).T, weights.transpose(0, 1)


def _find_frequent_values(cells: Tensor, min_count: float) -> Tensor:
    values, counts = cells[~cells.isnan()].unique(return_counts=True)
    order = counts.argsort(descending=True, stable=True)[:MAX_LATENT_POINT_MASSES]
    return values[order[counts[order] >= min_count]]
