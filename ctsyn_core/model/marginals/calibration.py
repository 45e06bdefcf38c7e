"""Maps, fitted once on a large generated sample, that give each column its real marginal distribution."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Generator, Tensor
from torch.special import ndtr, ndtri

from ctsyn_core.model.autoencoder.vae import DecoderOutput
from ctsyn_core.model.embedding.schema_embeddings import SchemaEmbeddings
from ctsyn_core.serialization.tensor_record import TensorRecord, stored_tensor

SCORE_GRID = torch.linspace(-2.75, 2.75, 441, dtype=torch.float32)  # dense, since the CDF jumps at each point mass
MASKED_LOGIT = -1e4
ROWS_PER_STRATUM = 5
MIN_STRATIFIED_ROWS = 100  # the ranks of fewer rows are too coarse to preserve the relations between columns


@dataclass(frozen=True, eq=False)
class Calibration(TensorRecord):
    knots: Tensor = stored_tensor("knots")  # (columns, grid): the decoder output that maps to each normal score
    logit_shifts: Tensor = stored_tensor("shifts")  # one for each label of the schema
    level_probabilities: Tensor = stored_tensor("shares")  # one for each label of the schema
    score_moments: Tensor = stored_tensor("moments")  # (2, columns): mean and std of calibrated scores; NaN if unknown

    @classmethod
    def create_identity(cls, schema: SchemaEmbeddings) -> Self:
        knots = SCORE_GRID.repeat(len(schema.level_counts), 1)
        shifts, probabilities = torch.zeros(2, len(schema.labels))
        return cls(knots, shifts, probabilities, torch.full((2, len(knots)), torch.nan))

    @classmethod
    def fit(cls, output: DecoderOutput, cells: Tensor, first_axes: Tensor, schema: SchemaEmbeddings) -> Self:
        """Fit to generated `output`, the real `cells` and their imputed `(rows, columns)` `first_axes`.

        A numeric marginal describes only the rows in which the column is present, and those may differ from the rest.
        The grid is therefore shifted and scaled by the difference between these rows and all rows.
        """
        is_known = ~cells.isnan()
        observed = first_axes.masked_fill(~is_known, torch.nan)
        center = observed.nanmean(0).nan_to_num()
        scale = (observed - center).square().nanmean(0).sqrt().nan_to_num(1)
        std = first_axes.std(0, correction=0).clamp(min=1e-6)
        grids = (center - first_axes.mean(0) + SCORE_GRID[:, None] * scale) / std
        ordered = output.scores.sort(0).values.double().numpy()
        rank_scores = _get_rank_scores(len(ordered))
        knots = [_interpolate(grids[:, column], rank_scores, scores) for column, scores in enumerate(ordered.T)]

        shifts, probabilities = torch.zeros(2, len(schema.labels))
        for column, span in schema.label_slices.items():
            counts = cells[is_known[:, column], column].long().bincount(minlength=span.stop - span.start)
            if counts.any():
                probabilities[span] = counts / counts.sum()
                shifts[span] = _fit_logit_shifts(output.logits[column], probabilities[span])
        moments = torch.stack([first_axes.mean(0) - center, std]) / scale
        moments = moments.masked_fill((scale < 1e-3) | (std < 1e-3), torch.nan)  # a constant column
        return cls(torch.stack(knots).float(), shifts, probabilities, moments)

    def calibrate_logits(self, output: DecoderOutput, schema: SchemaEmbeddings) -> dict[int, Tensor]:
        return {column: output.logits[column] + self.logit_shifts[span] for column, span in schema.label_slices.items()}

    def sample(
        self, output: DecoderOutput, schema: SchemaEmbeddings, generator: Generator, *, stratify: bool = False
    ) -> Tensor:
        """Return `(rows, columns)`: a cumulative probability for a numeric column, and a level for a category.

        `stratify` removes the marginals' sampling error, which is right only if `output` is an unconditional sample.
        """
        columns = [_interpolate(raw, knots, SCORE_GRID) for raw, knots in zip(output.scores.T, self.knots, strict=True)]
        scores = torch.stack(columns, dim=1)
        if stratify and len(scores) >= MIN_STRATIFIED_ROWS:
            scores = _stratify_scores(scores, *self.score_moments)
        samples = ndtr(scores)
        for column, logits in self.calibrate_logits(output, schema).items():
            samples[:, column] = logits.softmax(1).multinomial(1, generator=generator).squeeze(1)
        return samples


def _stratify_scores(scores: Tensor, means: Tensor, stds: Tensor) -> Tensor:
    """Move the quantiles of each column of `scores` to those of its normal distribution, unless that is NaN.

    The map is linear between the means of blocks of ranks. Moving each rank by itself would loosen tight relations.
    """
    starts = np.arange(0, len(scores) - ROWS_PER_STRATUM + 1, ROWS_PER_STRATUM)
    sizes = np.diff(starts, append=len(scores))
    knots = np.add.reduceat(np.sort(scores.numpy().T), starts, axis=1) / sizes
    expected = np.add.reduceat(_get_rank_scores(len(scores)).numpy(), starts) / sizes
    shifts = np.nan_to_num(means.numpy()[:, None] + stds.numpy()[:, None] * expected - knots)
    return scores + torch.tensor(np.column_stack(list(map(np.interp, scores.T, knots, shifts, strict=True))))


def _get_rank_scores(count: int) -> Tensor:
    return ndtri((torch.arange(count) + 0.5) / count)


def _interpolate(x: Tensor, knots: Tensor, values: Tensor | np.ndarray) -> Tensor:
    """Interpolate linearly, and extrapolate with slope 1 so that no mass accumulates at the end knots."""
    return torch.from_numpy(np.interp(x, knots, values)) + (x - x.clamp(knots[0], knots[-1]))


def _fit_logit_shifts(logits: Tensor, expected: Tensor) -> Tensor:
    """Take damped Newton steps until the mean probability of each level matches `expected`."""
    shifts = torch.where(expected > 0, 0.0, MASKED_LOGIT)
    for _ in range(60):
        probabilities = (logits + shifts).softmax(1)
        errors = expected - probabilities.mean(0)
        if (errors.abs() <= 0.01 * expected.clamp(max=0.2)).all():
            break
        shifts += (0.5 * errors / (probabilities * (1 - probabilities)).mean(0).clamp(min=1e-9)).clamp(-1, 1)
    return shifts
