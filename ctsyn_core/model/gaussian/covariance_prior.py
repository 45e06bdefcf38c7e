"""A learned estimator of the class means and covariances of a population from a small sample.

A network over pairs of axes rescales the entries of matrix square roots: that of the class covariance (A), and those
of the pooled sample and shrunk covariances (together B). The estimate is A Aᵀ + B Bᵀ plus a diagonal. At initialization
it interpolates between the class and the shrunk covariance by class size. Given a target, it also adjusts the means.
"""

from typing import ClassVar

import torch
from torch import Generator, Tensor, nn
from torch.nn.functional import silu

from ctsyn_core.model.gaussian.moments import SampleMoments
from ctsyn_core.model.gaussian.relation_priors import UNRELATED
from ctsyn_core.model.layers import Linear, apply_layer_norm
from ctsyn_core.serialization.stored_module import StoredModule, declare_keys

PAIR_WIDTH = 32
PAIR_FEATURE_COUNT = 30
MAX_EPISODE_ROWS = 600  # the largest sample in pre-training; the network's output decays to zero beyond it
MAX_AXIS_PAIRS = 400_000  # over all classes; larger tables use the interpolation alone


class PairBlock(StoredModule):
    """Updates each pair from itself, its transpose, and the row, column and global means."""

    stored_keys: ClassVar = declare_keys("pair", pooled="line", output="out")

    def __init__(self, generator: Generator) -> None:
        super().__init__()
        self.pair = Linear(PAIR_WIDTH, 2 * PAIR_WIDTH, generator, gain=0.7)
        self.pooled = Linear(2 * PAIR_WIDTH, 3 * PAIR_WIDTH, generator, gain=0.5)
        self.output = Linear(PAIR_WIDTH, PAIR_WIDTH, generator, gain=0.5)

    def forward(self, pairs: Tensor) -> Tensor:
        """Update `(classes, axes, axes, PAIR_WIDTH)` `pairs`."""
        normalized = apply_layer_norm(pairs)
        direct, transposed = self.pair(normalized).chunk(2, dim=-1)
        axis_features = torch.cat([normalized.mean(2), normalized.diagonal(dim1=1, dim2=2).mT], dim=-1)
        row, column, overall = self.pooled(axis_features).chunk(3, dim=-1)
        context = (row + overall.mean(1, keepdim=True))[:, :, None] + column[:, None]
        return pairs + self.output(silu(direct + transposed.transpose(1, 2) + context))


class CovariancePrior(StoredModule):
    stored_keys: ClassVar = declare_keys("embed blocks head")

    def __init__(self, generator: Generator) -> None:
        super().__init__()
        self.embed = Linear(PAIR_FEATURE_COUNT, PAIR_WIDTH, generator)
        self.blocks = nn.Sequential(*(PairBlock(generator) for _ in range(3)))
        self.head = Linear(PAIR_WIDTH, 7, generator, gain=0)

    def forward(
        self, moments: SampleMoments, axis_columns: Tensor, relations: Tensor, target: int | None
    ) -> tuple[Tensor, Tensor]:
        """Return the `(classes, axes)` means and the covariances. `relations` comes from `expand_relation_priors`."""
        std, counts = moments.pooled_covariance.diagonal().sqrt(), moments.class_counts
        scale, means = std[:, None] * std, moments.means / std
        pooled, by_class = moments.pooled_covariance / scale, moments.class_covariances / scale
        dof = ((counts - 1) * (counts > 2))[:, None, None]  # degrees of freedom
        class_weight = dof / (dof + 2 * len(std) + 10)
        if by_class.numel() > MAX_AXIS_PAIRS:
            return moments.means, torch.lerp(pooled, by_class, class_weight) * scale

        covariances = by_class, (by_class * dof).sum(0) / dof.sum().clamp(min=1), pooled
        class_root, sample_root, pooled_root = roots = tuple(map(compute_matrix_root, covariances))
        features = _build_pair_features(moments, covariances, roots, dof, axis_columns, relations)
        features += _build_target_features(means, counts, pooled, pooled_root.sign(), axis_columns, target)
        pairs = self.blocks(self.embed(torch.stack([feature.expand_as(by_class) for feature in features], dim=-1)))
        outputs = ((MAX_EPISODE_ROWS / counts.sum()).clamp(max=1) * self.head(pairs)).unbind(-1)
        class_gain, sample_gain, pooled_gain, relation_gain, log_ridge, root_mixing, correlation_mixing = outputs
        class_factor = class_root * class_weight.sqrt() * (1 + class_gain)
        pooled_factor = pooled_root * (1 - class_weight).sqrt() * (1 + pooled_gain) + sample_root * sample_gain
        pooled_factor = pooled_factor + 0.3 * relation_gain * relations.nan_to_num()
        ridge = torch.diag_embed((3 * log_ridge.diagonal(dim1=1, dim2=2) - 7).clamp(max=2).exp())
        estimates = (class_factor @ class_factor.mT + pooled_factor @ pooled_factor.mT + ridge) * scale
        if target is None:
            return moments.means, estimates

        mixing = correlation_mixing * pooled * pooled.abs() / pooled.square().sum(1, keepdim=True)
        shifts = 0.3 * ((root_mixing * pooled_root + mixing) * means[:, None]).sum(2) * std
        return moments.means + shifts - moments.class_probabilities @ shifts, estimates


def _build_pair_features(
    moments: SampleMoments,
    covariances: tuple[Tensor, ...],
    roots: tuple[Tensor, ...],
    dof: Tensor,
    axis_columns: Tensor,
    relations: Tensor,
) -> list[Tensor]:
    """Each feature broadcasts to `(classes, axes, axes)` and is invariant to the sign of an axis."""
    (by_class, sample, pooled), (class_root, sample_root, pooled_root) = covariances, roots
    row_count, identity, sign = moments.class_counts.sum(), torch.eye(len(pooled)), pooled_root.sign()
    variance, precision = moments.pooled_covariance.diagonal(), torch.linalg.inv(pooled + 1e-3 * identity)
    partial_correlations = -precision / (precision.diagonal()[:, None] * precision.diagonal()).sqrt()
    fourth_moments = moments.fourth_moments / (variance[:, None] * variance)
    standard_error = ((fourth_moments - sample.square()).clamp(min=0.02) / row_count).sqrt()
    between_classes = moments.means.T * moments.class_probabilities @ moments.means
    return [
        pooled * sign * 2,
        sample * sign * 2,
        (sample * sign / standard_error).asinh(),
        pooled_root.abs() * 3,
        sample_root * sign * 3,
        partial_correlations * sign * 3,
        (pooled @ pooled * sign).asinh(),
        (by_class * sign).asinh() * 2,
        (class_root * sign).asinh() * 2,
        (class_root.abs() + 0.03).log() / 2 + 1,
        between_classes * sign * 3,
        (fourth_moments + 0.02).log() / 2,
        identity * 2,
        (axis_columns[:, None] == axis_columns).float(),
        identity * precision.diagonal().log(),
        identity * variance.log(),
        relations.nan_to_num() * sign * 2,
        (relations == UNRELATED) * 2.0,
        (dof + 1).log() / 1.5 - 2,
        row_count.log() - 4.5,
        torch.tensor(float(len(pooled))).log() - 2.5,
    ]


def _build_target_features(
    means: Tensor, counts: Tensor, pooled: Tensor, sign: Tensor, axis_columns: Tensor, target: int | None
) -> list[Tensor]:
    """Mark the axes of `target` or, if it is the class, measure how significantly each axis separates each class."""
    row_count, is_target = counts.sum(), (axis_columns == (-1 if target is None else target)) * 2.0
    z_scores = means / (1 / counts.clamp(min=1) - 1 / row_count).clamp(min=1e-4).sqrt()[:, None]
    discriminants = means @ torch.linalg.inv(pooled + 0.05 * torch.eye(len(pooled)))
    return [
        torch.tensor(float(target is not None)),
        is_target,
        is_target[:, None],
        z_scores.abs().asinh()[:, None],
        z_scores.abs().asinh()[..., None],
        (z_scores[..., None] * z_scores[:, None] * sign).asinh(),
        z_scores.square().mean(0).asinh()[:, None],
        (discriminants * means).asinh()[..., None],
        (counts / row_count).clamp(min=0.01).log()[:, None, None] / 2,
    ]


def compute_matrix_root(matrices: Tensor) -> Tensor:
    eigenvalues, basis = torch.linalg.eigh(matrices.double())
    return (basis * eigenvalues.clamp(min=0).sqrt()[..., None, :] @ basis.mT).float()
