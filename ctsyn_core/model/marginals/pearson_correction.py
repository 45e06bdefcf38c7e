"""Correction of the Pearson correlations between numeric columns.

The networks model normal scores, which discount heavy tails. Those tails dominate Pearson's correlation and are often
dependent. A pre-trained network estimates each correlation from the observed and the generated one, and each generated
score is then shifted by a function of the other columns' values to approach the estimate.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import torch
from torch import Generator, Tensor, nn
from torch.special import ndtr, ndtri

from ctsyn_core.model.gaussian.covariance_prior import MAX_EPISODE_ROWS
from ctsyn_core.model.gaussian.shrinkage import compute_shrinkage_weights
from ctsyn_core.model.layers import Linear, apply_layer_norm, create_feed_forward
from ctsyn_core.model.marginals.quantiles import Marginals
from ctsyn_core.serialization.stored_module import StoredModule, declare_keys
from ctsyn_core.serialization.tensor_record import TensorRecord, stored_tensor

CORRELATION_FEATURE_COUNT = 11
CORRECTION_ITERATIONS = 3
CORRECTION_DAMPING = 0.4
CORRECTION_RIDGE = 0.5  # suppresses shifts along directions of lower variance, which preserves tight relations
MIN_PAIR_COUNT = 10  # a pair of columns with fewer complete rows is not corrected


@dataclass(frozen=True)
class CorrelationFeatures:
    """Each field has one entry for each pair of numeric columns."""

    generated_correlations: Tensor
    observed_correlations: Tensor
    pair_counts: Tensor
    features: Tensor  # the last dimension is CORRELATION_FEATURE_COUNT; symmetric, and invariant to a column's sign

    @classmethod
    def from_samples(cls, scores: Tensor, values: Tensor, marginals: Marginals) -> Self:
        """Build from the generated `(samples, columns)` `scores` and the real `(rows, columns)` `values`."""
        columns, ranks, cells = marginals.columns, _compute_ranks(scores), marginals.to_normal_scores(values).double()
        synthetic = _standardize(marginals.compute_quantiles(ranks)[:, columns])
        # The round trip through the marginals removes isolated extremes, which the model never generates.
        real = _standardize(marginals.compute_quantiles(ndtr(cells))[:, columns])
        synthetic_scores, real_scores = ndtri(ranks[:, columns]), _standardize(cells[:, columns])

        is_known = (~values[:, columns].isnan()).double()
        counts = (is_known.T @ is_known).clamp(min=1)
        correlations = list(map(compute_pairwise_correlations, [synthetic, real, synthetic_scores, real_scores]))
        generated, observed = correlations[:2]
        sign, skewness = (generated + observed).sign(), synthetic.pow(3).mean(0).asinh()
        normality = (synthetic * synthetic_scores).mean(0).expand_as(generated)
        coskewness = real_scores.nan_to_num().square().T @ real_scores.nan_to_num() / counts * skewness
        squares = real.nan_to_num().square()
        features = [
            *((0.99 * correlation).atanh() * sign * 2 for correlation in correlations),
            (observed - generated) * sign * counts.clamp(max=MAX_EPISODE_ROWS).sqrt(),
            5 * normality.minimum(normality.T) - 4,
            5 * normality.maximum(normality.T) - 4,
            skewness[:, None] * skewness * sign / 2,
            coskewness + coskewness.T,
            (squares.T @ squares / counts + 0.02).log(),
            counts.clamp(max=MAX_EPISODE_ROWS).log() - 4.5,
        ]
        return cls(generated, observed, counts, torch.stack(features, dim=-1).clamp(-8, 8).float())

    def compute_shift_weights(self) -> Tensor:
        """Return weights from 0, where sampling error explains a generated correlation's error, to 1.

        A shift towards zero is halved: a few outliers lower Pearson's correlation without weakening the relation.
        """
        generated, errors = self.generated_correlations, self.observed_correlations - self.generated_correlations
        standard_errors = (1 - generated.square()).clamp(min=0.01) / self.pair_counts.sqrt()
        return compute_shrinkage_weights(errors / standard_errors) * torch.where(errors * generated < 0, 0.5, 1)


class CorrelationPrior(StoredModule):
    """Estimates the population's correlations. At initialization it returns the generated ones."""

    stored_keys: ClassVar = declare_keys("embed blocks head")

    def __init__(self, generator: Generator, width: int = 32) -> None:
        super().__init__()
        self.embed = Linear(CORRELATION_FEATURE_COUNT, width, generator)
        self.blocks = nn.ModuleList(create_feed_forward(width, generator) for _ in range(2))
        self.head = Linear(width, 2, generator, gain=0)

    def forward(self, inputs: CorrelationFeatures) -> Tensor:
        hidden = self.embed(inputs.features)
        for block in self.blocks:
            hidden = hidden + block(apply_layer_norm(hidden))
        observed_weight, amplification = self.head(hidden).tanh().unbind(-1)
        generated, counts = inputs.generated_correlations, inputs.pair_counts
        shift = observed_weight * (inputs.observed_correlations - generated)
        shift = shift + amplification * generated * (1 - generated.square()) * 5 / counts.sqrt()
        return (generated + shift * (counts >= MIN_PAIR_COUNT)).clamp(-1, 1)


@dataclass(frozen=True, eq=False)
class PearsonCorrection(TensorRecord):
    center: Tensor = stored_tensor("centre")  # (numeric columns,), float64
    scale: Tensor = stored_tensor("scale")
    weights: Tensor = stored_tensor("weights")  # the shift of each score per standard deviation of each column

    @classmethod
    def create_identity(cls, marginals: Marginals) -> Self:
        zeros = torch.zeros(len(marginals.columns)).double()
        return cls(zeros, zeros + 1, zeros.outer(zeros))

    @classmethod
    def fit(cls, scores: Tensor, target: Tensor, marginals: Marginals) -> Self:
        """Take damped steps that move the correlations of `(samples, columns)` `scores` towards `target`."""

        def compute_error(correction: PearsonCorrection) -> Tensor:
            calibrated = marginals.compute_quantiles(_compute_ranks(correction.shift_scores(scores, marginals)))
            return target - compute_pairwise_correlations(calibrated[:, marginals.columns])

        values = marginals.compute_quantiles(ndtr(scores))[:, marginals.columns]
        scale = torch.where(values.amin(0) < values.amax(0), values.std(0), 1)
        best = cls(values.mean(0), scale, torch.zeros_like(target))
        variances, basis = torch.linalg.eigh(compute_pairwise_correlations(values))
        copula = compute_pairwise_correlations(ndtri(_compute_ranks(scores)[:, marginals.columns]))
        shrinkage = torch.linalg.solve(copula + CORRECTION_RIDGE * torch.eye(len(copula)), copula)
        best_error, step_size = compute_error(best), 1.0
        for _ in range(CORRECTION_ITERATIONS):
            # The smallest linear map that would remove the error if the columns were jointly normal.
            denominators = variances[:, None] + variances + CORRECTION_DAMPING
            step = basis @ (basis.T @ best_error @ basis / denominators) @ basis.T
            candidate = replace(best, weights=best.weights + step_size * step @ shrinkage)
            if (error := compute_error(candidate)).norm() < best_error.norm():
                best, best_error = candidate, error
            else:
                step_size /= 3
        return best

    def shift_scores(self, scores: Tensor, marginals: Marginals) -> Tensor:
        """Shift `(rows, columns)` `scores`. Calibration restores the marginals afterwards."""
        values = (marginals.compute_quantiles(ndtr(scores))[:, marginals.columns] - self.center) / self.scale
        return scores.index_add(1, marginals.columns, (values @ self.weights).tanh().float())


def compute_pairwise_correlations(values: Tensor) -> Tensor:
    """Return the pairwise-complete Pearson correlations of `(rows, columns)` `values`; 0 for a constant column."""
    is_known, values = (~values.isnan()).double(), _standardize(values).nan_to_num()
    counts = (is_known.T @ is_known).clamp(min=1)
    means = values.T @ is_known / counts
    variances = (values.square().T @ is_known / counts - means.square()).clamp(min=1e-9)
    return ((values.T @ values / counts - means * means.T) / (variances * variances.T).sqrt()).clamp(-1, 1)


def _standardize(values: Tensor) -> Tensor:
    centered = values - values.nanmean(0)
    return centered / centered.square().nanmean(0).sqrt().clamp(min=1e-300)


def _compute_ranks(scores: Tensor) -> Tensor:
    """Return each entry's rank within its column, scaled to (0, 1)."""
    order = torch.from_numpy(scores.numpy().argsort(0))  # several times faster than torch.argsort
    ranks = (torch.arange(len(order)).double() + 0.5) / len(order)
    return torch.empty_like(scores).double().scatter_(0, order, ranks[:, None].expand_as(order))
