"""The statistics of a support set that the in-context head reads. Constant factors bring each to order 1."""

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from ctsyn_core.ctbert.in_context.task import InContextTask, center_embeddings

AXIS_FEATURE_COUNT, EFFECT_FEATURE_COUNT = 16, 21


class SupportStatistics:
    """Tensors are indexed by support set first. An effect is that of one axis on one class."""

    def __init__(self, task: InContextTask) -> None:
        self.task, self.basis, columns = task, task.expand_basis(task.support), task.schema.columns
        self.scores, self.targets = self.basis[..., 0], one_hot(task.classes).float()
        self.class_sizes, self.variances = self.targets.sum(0), self.scores.square().mean(1)
        is_varying = (self.variances > 1e-6).float()
        is_sibling = (columns[:, None] == columns) * is_varying[:, None]
        self.level_counts = is_sibling.sum(2).clamp(min=1)
        self.column_averaging = is_sibling / self.level_counts[..., None]
        self.column_counts = (is_varying / self.level_counts).sum(1, keepdim=True).clamp(min=1)
        self.axis_weights = is_varying / self.level_counts / self.column_counts
        """Averages over the varying axes, with equal weight for each column."""
        self._unit_scores = self.scores / (len(task.classes) * self.variances[:, None] + 1e-3).sqrt()
        self._off_diagonal = 1 - torch.eye(len(columns))
        self.correlations = self._unit_scores.mT @ self._unit_scores * self._off_diagonal
        averaging = self.targets / self.class_sizes
        self._class_means = torch.einsum("srab,rc->sacb", self.basis, averaging)
        self.shifts = self._class_means[..., 0]
        self._class_variances = (self.scores.square().mT @ averaging - self.shifts.square()).clamp(min=0) + 0.05
        self._skews = self.basis[..., 1].pow(3).mean(1)
        self._column_embeddings = center_embeddings(task.schema.column_embeddings)
        self._target_similarities = 4 * self._column_embeddings @ task.target_embedding
        self._mean_class_size = self.class_sizes.reciprocal().mean().reciprocal()

    def propagate(self, values: Tensor) -> Tensor:
        """Multiply `values` `(sets, axes, any)` by the axes' correlation matrix."""
        return self._unit_scores.mT @ (self._unit_scores @ values) / self.column_counts[..., None].sqrt()

    def solve_ridge(self, prior_means: Tensor, prior_scales: Tensor) -> Tensor:
        """Return the `(sets, axes, classes)` posterior mean weights of regressing the classes on the scores."""
        inputs = self.scores * prior_scales[:, None]
        residuals = self.targets - self.targets.mean(0) - self.scores @ prior_means
        dual_weights = torch.linalg.solve(inputs @ inputs.mT + torch.eye(len(self.targets)), residuals)
        return prior_means + prior_scales[..., None] * (inputs.mT @ dual_weights)

    def compute_axis_features(self) -> Tensor:
        """Return `(sets, axes, AXIS_FEATURE_COUNT)`."""
        schema, support, (row_count, class_count) = self.task.schema, self.task.support, self.targets.shape
        features = [
            schema.is_numeric.float(),
            2 * self.variances - 1,
            self._skews / 2,
            self.basis[..., 2].square().mean(1).sqrt(),
            self._class_variances.log().mean(2) + 0.5,
            3 * self.shifts.square().mean(2).sqrt() - 1,
            self.level_counts.log(),
            2 * support.isnan().float().mean(1),
            2 * torch.where(schema.is_numeric, 0, support.nan_to_num()).float().mean(1),
            self._target_similarities,
            8 * (self.correlations.square() * self.axis_weights[:, None]).sum(2) - 8 / row_count,
            3 * self.correlations.abs().amax(2) - 2,
            3 * schema.positions * (self.correlations * (self.axis_weights * schema.positions)[:, None]).sum(2),
            (self.column_counts / 10).log(),
            (self._mean_class_size / 6).log(),
            torch.tensor(class_count / 2).log(),
        ]
        return torch.stack(torch.broadcast_tensors(*features), dim=-1)

    def compute_effect_features(self) -> Tensor:
        """Return `(sets, axes, classes, EFFECT_FEATURE_COUNT)`."""
        schema, shifts, log_variances = self.task.schema, self.shifts, self._class_variances.log()
        positions, class_positions = schema.positions[:, None], torch.linspace(-1, 1, len(self.class_sizes))
        class_embeddings, propagated = center_embeddings(self.task.class_embeddings), self.propagate(shifts)
        signed_weights = self.axis_weights[..., None] * positions
        features = [
            *(2 * self._class_means).unbind(-1),
            2 * shifts.abs(),
            shifts * (self.class_sizes / self._class_variances.mean(2, keepdim=True)).sqrt() / 3,
            2 * shifts * self._skews[..., None].tanh(),
            log_variances - log_variances.mean(2, keepdim=True),
            (self.class_sizes / self._mean_class_size).log(),
            # The shifts of related axes, which reduce the sampling noise.
            propagated,
            self.propagate(propagated) / 2,
            10 * self.solve_ridge(torch.zeros_like(shifts), torch.full_like(self.variances, 0.6)),
            4 * self._compute_text_kernel() @ shifts,
            3 * positions * (self.column_averaging @ (positions * shifts)),
            3 * positions * (signed_weights.mT @ shifts),
            3 * class_positions * (shifts * class_positions).mean(2, keepdim=True),
            # Evidence on the sign that needs no label: most relations in real tables are increasing.
            positions * class_positions,
            positions * class_positions * self._target_similarities[:, None],
            self.propagate(positions / self.level_counts[..., None]) * class_positions,
            2 * schema.level_embeddings @ class_embeddings.T,
            4 * self._column_embeddings @ class_embeddings.T,
            positions * (class_embeddings @ self.task.target_embedding) * 4,
        ]
        return torch.stack(torch.broadcast_tensors(*features), dim=-1)

    def _compute_text_kernel(self) -> Tensor:
        """Return `(axes, axes)` averaging weights for the other axes with a similar column text and level text."""
        is_numeric, levels = self.task.schema.is_numeric, self.task.schema.level_embeddings
        kernel = (self._column_embeddings @ self._column_embeddings.T).clamp(min=0) * self._off_diagonal
        kernel = kernel * torch.where(is_numeric[:, None] & is_numeric, 1, levels @ levels.T)
        return kernel / (1 + kernel.abs().sum(1, keepdim=True))
