"""Conditional sampling and imputation for one latent per column: known latents are fixed while the rest are sampled."""

import torch
from torch import Generator, Tensor

from ctsyn_core.model.autoencoder.latent_statistics import EncodedRows
from ctsyn_core.model.fitted import FittedModel
from ctsyn_core.model.marginals.calibration import MASKED_LOGIT

type ColumnIntervals = dict[int, list[tuple[float, float]]]  # closed intervals of allowed values or level indices

SHARED_CANDIDATES_PER_ROW = 4
CANDIDATES_PER_KNOWN_ROW = 16
IMPUTATION_SAMPLE_COUNT = 4  # two antithetic pairs, which are more accurate than seven independent samples


def sample_within_intervals(
    model: FittedModel, count: int, allowed: ColumnIntervals, known: Tensor | None, generator: Generator
) -> Tensor:
    """Sample `(count, columns)` values within `allowed`, given the non-NaN values of `(count, columns)` `known`.

    This is sampling-importance-resampling: constrained columns are proposed independently from their marginals, and
    the candidates are weighted by their joint density under the Gaussians.
    """
    statistics, class_column, gaussian = model.statistics, model.statistics.class_column, model.statistics.gaussian
    class_mask = torch.ones_like(gaussian.class_probabilities)
    if class_column in allowed:
        class_mask = _get_level_mask(len(class_mask), allowed[class_column]).float()
    columns = [column for column in allowed if column != class_column and _is_binding(model, column, allowed[column])]
    if known is None and not columns:
        if class_mask.all():
            return model.sample_unconditionally(count, generator)
        class_weights = class_mask * (gaussian.class_probabilities + 1e-9)
        return model.sample(model.sample_classes(count, generator, class_weights), generator)

    if known is None:  # all rows are resampled from one group of candidates
        known = torch.full((1, len(statistics.is_class)), torch.nan, dtype=torch.float64)
        group_size = max(SHARED_CANDIDATES_PER_ROW * count, 256)
    else:
        group_size = CANDIDATES_PER_KNOWN_ROW if columns else 1
    candidates = known.repeat_interleave(group_size, 0)
    for column in columns:
        proposals = _sample_marginal(model, column, allowed[column], len(candidates), generator)
        candidates[:, column] = torch.where(candidates[:, column].isnan(), proposals, candidates[:, column])
    encoded = model.encode(candidates)
    log_weights = _compute_class_logits(model, encoded, is_joint=bool(columns)) + (class_mask - 1) * -MASKED_LOGIT
    for column in columns:
        column_points = encoded.points.masked_fill(statistics.projection.axis_columns != column, torch.nan)
        log_weights -= gaussian.compute_log_joint(column_points).logsumexp(1, keepdim=True)
    weights = log_weights.reshape(len(known), -1).softmax(1)
    choices = weights.multinomial(count // len(known), replacement=True, generator=generator)
    rows = (choices // len(class_mask) + group_size * torch.arange(len(known))[:, None]).flatten()
    values = model.sample(choices.flatten() % len(class_mask), generator, encoded.points[rows])
    return torch.where(candidates[rows].isnan(), values, candidates[rows])


def impute_values(
    model: FittedModel, known: Tensor, excluded_levels: dict[int, list[int]], generator: Generator
) -> Tensor:
    """Replace the NaNs of `(rows, columns)` `known` with the median or most probable level of several samples."""
    statistics, encoded, shape = model.statistics, model.encode(known), (-1, IMPUTATION_SAMPLE_COUNT)
    class_logits = _compute_class_logits(model, encoded)
    if statistics.class_column in excluded_levels:
        unknown_rows = (encoded.classes < 0).nonzero()
        class_logits[unknown_rows, excluded_levels[statistics.class_column]] = -torch.inf
    classes = class_logits.softmax(1).multinomial(IMPUTATION_SAMPLE_COUNT // 2, replacement=True, generator=generator)
    known_points = encoded.points.repeat_interleave(IMPUTATION_SAMPLE_COUNT, 0)
    output = model.sample_decoder_output(classes.repeat_interleave(2), generator, known_points, antithetic=True)

    samples = model.calibration.sample(output, statistics.schema, generator).unflatten(0, shape)
    estimates = samples.quantile(0.5, dim=1)
    for column, logits in model.calibration.calibrate_logits(output, statistics.schema).items():
        if column in excluded_levels:
            logits[:, excluded_levels[column]] = MASKED_LOGIT
        estimates[:, column] = logits.softmax(1).unflatten(0, shape).sum(1).argmax(1)
    estimates[:, statistics.is_class] = class_logits.argmax(1, keepdim=True).double()
    return torch.where(known.isnan(), model.marginals.compute_quantiles(estimates), known)


def _compute_class_logits(model: FittedModel, rows: EncodedRows, *, is_joint: bool = False) -> Tensor:
    """Return `(rows, classes)` logits, with -inf for the classes that contradict a known class.

    If `is_joint`, they are the log joint density of every row, which makes rows comparable but costs more.
    """
    logits, classes = torch.zeros(len(rows.points), len(model.statistics.gaussian.means)), rows.classes[:, None]
    if (is_needed := (rows.classes < 0) | is_joint).any():
        logits[is_needed] = model.statistics.gaussian.compute_log_joint(rows.points[is_needed])
    is_contradicted = (classes >= 0) & (classes != torch.arange(logits.shape[1]))
    return logits.clamp(min=torch.finfo().min / 2).masked_fill(is_contradicted, -torch.inf)


def _get_level_mask(level_count: int, intervals: list[tuple[float, float]]) -> Tensor:
    (low, high), levels = torch.tensor(intervals).reshape(-1, 2).T, torch.arange(level_count)[:, None]
    return ((low <= levels) & (levels <= high)).any(1)


def _is_binding(model: FittedModel, column: int, intervals: list[tuple[float, float]]) -> bool:
    """Numeric `intervals` with a probability of 0.9 or more are left to the caller's rejection sampling."""
    if level_count := int(model.statistics.schema.level_counts[column]):
        return not _get_level_mask(level_count, intervals).all()
    return model.marginals.compute_interval_probability(column, torch.tensor(intervals, dtype=torch.float64)) < 0.9


def _sample_marginal(
    model: FittedModel, column: int, intervals: list[tuple[float, float]], count: int, generator: Generator
) -> Tensor:
    if (span := model.statistics.schema.label_slices.get(column)) is None:
        uniform = torch.rand(count, generator=generator)
        return model.marginals.sample_within_intervals(column, torch.tensor(intervals, dtype=torch.float64), uniform)
    probabilities = model.calibration.level_probabilities[span]
    weights = (probabilities + 1e-9) * _get_level_mask(len(probabilities), intervals)
    return weights.multinomial(count, replacement=True, generator=generator).double()
