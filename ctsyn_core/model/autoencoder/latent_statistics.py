"""The statistics of one table's latents, which are estimated without gradient descent."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import torch
from torch import Generator, Tensor

from ctsyn_core.model.autoencoder.latent_projection import LatentProjection
from ctsyn_core.model.autoencoder.vae import Encoder
from ctsyn_core.model.embedding.schema_embeddings import SchemaEmbeddings
from ctsyn_core.model.gaussian.covariance_prior import CovariancePrior
from ctsyn_core.model.gaussian.mixture import GaussianMixture
from ctsyn_core.model.gaussian.moments import SampleMoments, impute_missing_axes
from ctsyn_core.model.gaussian.relation_priors import RelationPriors, adjust_class_means, expand_relation_priors
from ctsyn_core.model.marginals.point_masses import PointMasses
from ctsyn_core.model.marginals.quantiles import NumericDomain
from ctsyn_core.serialization.tensor_record import TensorRecord, stored_tensor

MAX_CLASS_COUNT = 20
TOKENS_PER_BATCH = 2048  # small enough for a CPU's cache


@dataclass(frozen=True)
class TrainingTable:
    values: Tensor  # (rows, columns), float64: a number, a level's index, or NaN if missing
    schema: SchemaEmbeddings
    grids: dict[int, NumericDomain]  # one for each numeric column
    target: int | None = None
    relation_priors: RelationPriors = field(default_factory=dict)

    @property
    def class_column(self) -> int | None:
        """`target`, if it is a category without missing values and of at most `MAX_CLASS_COUNT` levels."""
        if self.target is None or self.values[:, self.target].isnan().any():
            return None
        return self.target if 1 < self.schema.level_counts[self.target] <= MAX_CLASS_COUNT else None


@dataclass(frozen=True, eq=False)
class EncodedRows(TensorRecord):
    cells: Tensor  # (rows, columns), with NaN in the class column
    classes: Tensor  # (rows,); -1 if missing
    points: Tensor  # (rows, axes)


@dataclass(frozen=True, eq=False)
class LatentStatistics(TensorRecord):
    schema: SchemaEmbeddings = stored_tensor("schema")
    is_class: Tensor = stored_tensor("is_class")  # (columns,): at most one, which is sampled first and has no axes
    projection: LatentProjection = stored_tensor("axes")
    gaussian: GaussianMixture = stored_tensor("gaussian")
    point_masses: PointMasses = stored_tensor("atoms")
    column_correlations: Tensor = stored_tensor("links")  # (queries, queries), absolute values
    row_count: Tensor = stored_tensor("rows")  # scalar

    @classmethod
    @torch.no_grad()
    def fit(
        cls, table: TrainingTable, cells: Tensor, encoder: Encoder, prior: CovariancePrior, generator: Generator
    ) -> tuple[Self, EncodedRows]:
        """Fit to one latent per column. Also return the encoded `cells`, with their missing axes sampled."""
        schema, is_class, class_count = table.schema, torch.zeros(cells.shape[1], dtype=torch.bool), 1
        if table.class_column is not None:
            is_class[table.class_column], class_count = True, int(schema.level_counts[table.class_column])
        cells, classes = _split_classes(cells, is_class)
        latents = _compute_latents(encoder, cells, schema)
        projection = LatentProjection.fit(latents, cells, schema.level_counts)
        columns, membership = projection.axis_columns, projection.column_membership
        points = projection.project(encoder.mask_missing(latents, cells))
        points = impute_missing_axes(points, classes, class_count, generator)
        moments = SampleMoments.from_points(points, classes, class_count)
        estimates = prior(moments, columns, expand_relation_priors({}, columns), None)
        gaussian = GaussianMixture.from_covariances(moments.class_probabilities, *estimates)
        masses = PointMasses.fit(points, cells, schema.level_counts, projection)
        correlations = (membership @ moments.pooled_covariance.square() @ membership.T).sqrt().clamp(max=1)
        statistics = cls(schema, is_class, projection, gaussian, masses, correlations, torch.tensor(float(len(cells))))
        return statistics, EncodedRows(cells, classes, points)

    @classmethod
    @torch.no_grad()
    def fit_pooled(cls, table: TrainingTable, cells: Tensor, encoder: Encoder, *_: object) -> tuple[Self, EncodedRows]:
        """Like `fit`, for pooled latents: one standard normal, with no classes, point masses or correlations."""
        schema, is_class = table.schema, torch.zeros(cells.shape[1], dtype=torch.bool)
        latents = _compute_latents(encoder, cells, schema)
        projection = LatentProjection.from_pooled_latents(latents)
        gaussian = GaussianMixture.create_standard_normal(len(projection.flat_indices))
        masses, correlations = PointMasses.create_empty(projection), torch.zeros(latents.shape[1], latents.shape[1])
        statistics = cls(schema, is_class, projection, gaussian, masses, correlations, torch.tensor(float(len(cells))))
        return statistics, EncodedRows(*_split_classes(cells, is_class), projection.project(latents))

    @torch.no_grad()
    def apply_priors(self, table: TrainingTable, rows: EncodedRows, prior: CovariancePrior) -> Self:
        """Return a copy whose Gaussians are estimated given `table.target` and `table.relation_priors`."""
        moments = SampleMoments.from_points(rows.points, rows.classes, len(self.gaussian.means))
        columns, relations = self.projection.axis_columns, table.relation_priors
        moments = replace(moments, means=adjust_class_means(moments, relations, columns, self.class_column))
        estimates = prior(moments, columns, expand_relation_priors(relations, columns), table.target)
        return replace(self, gaussian=GaussianMixture.from_covariances(moments.class_probabilities, *estimates))

    @torch.no_grad()
    def encode(self, cells: Tensor, encoder: Encoder) -> EncodedRows:
        """Encode `(rows, columns)` `cells`. The axes that belong to a missing cell are NaN."""
        cells, classes = _split_classes(cells, self.is_class)
        latents = encoder.mask_missing(_compute_latents(encoder, cells, self.schema), cells)
        return EncodedRows(cells, classes, self.projection.project(latents))

    @torch.no_grad()
    def encode_known_columns(self, cells: Tensor, encoder: Encoder) -> EncodedRows:
        """Like `encode`, for one latent per column, but attention skips the columns that are NaN in all rows.

        Conditions on a wide table leave most columns NaN. Their tokens would cost quadratic time and bias latents.
        """
        cells, classes = _split_classes(cells, self.is_class)
        latents = cells.new_full((len(cells), *self.projection.center.shape), torch.nan)
        if not cells.isnan().all():
            is_used = ~cells.isnan().all(0) | self.is_class
            latents[:, is_used] = _compute_latents(encoder, cells[:, is_used], self.schema.select_columns(is_used))
        return EncodedRows(cells, classes, self.projection.project(encoder.mask_missing(latents, cells)))

    @cached_property
    def class_column(self) -> int | None:
        return int(self.is_class.nonzero()) if self.is_class.any() else None

    @property
    def batch_size(self) -> int:
        return _get_batch_size(len(self.column_correlations))


def _get_batch_size(token_count: int) -> int:
    return max(TOKENS_PER_BATCH // token_count, 16)


def _split_classes(cells: Tensor, is_class: Tensor) -> tuple[Tensor, Tensor]:
    return cells.masked_fill(is_class, torch.nan), cells[:, is_class].sum(1).nan_to_num(-1).long()


def _compute_latents(encoder: Encoder, cells: Tensor, schema: SchemaEmbeddings) -> Tensor:
    return torch.cat([encoder(batch, schema)[0] for batch in cells.split(_get_batch_size(cells.shape[1]))])
