"""A map that gives a generated number, within each level of a category, its real marginal and its real slopes.

A value becomes a normal score by its rank among the generated values of its level, and then a residual of the level's
generated regression. The real regression and the real quantile function undo both steps. The map is therefore close to
the identity where the networks are already right.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import torch
from scipy.special import ndtr, ndtri
from torch import Tensor

from ctsyn_core.model.marginals.quantiles import Marginals, NumericDomain, extract_point_masses
from ctsyn_core.model.marginals.shape_prior import get_chebyshev_probabilities
from ctsyn_core.serialization.tensor_record import TensorRecord, stored_tensor

MIN_OWN_SHAPE_PEOPLE = 40  # a smaller level has its own mean and spread, but the shape that all levels share
MIN_PEOPLE_PER_COEFFICIENT = 5
HUBER_THRESHOLD = 3.0  # in median absolute errors: two standard deviations
MIN_SHARED_MASS = 0.02  # a smaller point mass may be a chance tie between neighboring levels
MAX_OWN_LEVEL_SHARE = 0.75  # a point mass with a larger share of its rows in one level belongs to that level
SOURCE_PROBABILITIES = get_chebyshev_probabilities(65)
SHAPE_PROBABILITIES = (np.arange(48) + 0.5) / 48


class LevelSample(NamedTuple):
    """The rows of one level."""

    values: np.ndarray  # (rows,)
    predictors: np.ndarray  # (rows, predictors); 0 for a predictor that must not be used
    people_count: int


@dataclass(frozen=True, eq=False)
class LevelCalibration(TensorRecord):
    """The `columns` of both marginals are the calibrated levels. Other levels are left unchanged."""

    generated: Marginals = stored_tensor("generated")
    real: Marginals = stored_tensor("real")
    generated_regression: Tensor = stored_tensor("generated_regression")  # (levels, slopes + intercept + residual std)
    real_regression: Tensor = stored_tensor("real_regression")
    exempt_values: Tensor = stored_tensor("exempt_values")  # point masses that several levels share, such as 0
    combined: Marginals = stored_tensor("combined")  # the distribution of the calibrated values over all levels

    @classmethod
    def fit(
        cls,
        real: dict[int, LevelSample],
        generated: dict[int, LevelSample],
        exempt_values: np.ndarray,
        domain: NumericDomain,
    ) -> Self:
        """Fit to samples by level, without `exempt_values`. No calibrated value leaves the bounds of `domain`."""
        levels, samples = list(real), list(real.values())
        marginals = Marginals.from_samples(_pool_shapes(samples, domain), dict.fromkeys(levels, domain))
        source = _fit_empirical({level: generated[level].values for level in levels})
        regressions = torch.tensor(np.array([_fit_regressions(generated[k], real[k]) for k in levels]))
        return cls(source, marginals, regressions[:, 0], regressions[:, 1], torch.tensor(exempt_values), source)

    def compute_residuals(
        self, values: np.ndarray, levels: np.ndarray, predictors: np.ndarray, uniform: np.ndarray
    ) -> np.ndarray:
        """Return standardized residuals of generated `values`, or NaN to keep a value. `uniform` breaks ties."""
        residuals = np.full(len(values), np.nan)
        for index, rows in self._group_rows(levels, ~np.isin(values, self.exempt_values)):
            *slopes, intercept, std = self.generated_regression[index].tolist()
            scores = ndtri(_compute_ranks(self.generated, index, values[rows], uniform[rows]))
            residuals[rows] = (scores - predictors[rows] @ slopes - intercept) / std
        return residuals

    def compute_values(self, residuals: np.ndarray, levels: np.ndarray, predictors: np.ndarray) -> np.ndarray:
        """Return the calibrated values for `residuals`, or NaN to keep a value."""
        values = np.full(len(residuals), np.nan)
        for index, rows in self._group_rows(levels, ~np.isnan(residuals)):
            *slopes, intercept, std = self.real_regression[index].tolist()
            scores = predictors[rows] @ slopes + intercept + std * residuals[rows]
            values[rows] = self.real.invert_cdf(index, ndtr(scores))
        return values

    def fit_combined(self, values: np.ndarray) -> Self:
        return replace(self, combined=_fit_empirical({0: values}))

    def compute_combined_ranks(self, values: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        return _compute_ranks(self.combined, 0, values, uniform)

    def get_ranges(self, level_count: int) -> np.ndarray:
        """Return the `(2, level_count)` lowest and highest values, which are NaN for an uncalibrated level."""
        ranges = np.full((2, level_count), np.nan)
        ranges[:, self.real.columns.numpy()] = self.real.values[:, [0, -1]].T.numpy()
        return ranges

    def _group_rows(self, levels: np.ndarray, mask: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        indices = {level: index for index, level in enumerate(self.real.columns.tolist())}
        return ((indices[level], rows) for level, rows in group_rows(levels, mask).items() if level in indices)


def group_rows(levels: np.ndarray, mask: np.ndarray) -> dict[int, np.ndarray]:
    """Return the indices of the rows in `mask` for each level that is not NaN."""
    rows = np.flatnonzero(mask & ~np.isnan(levels))
    rows = rows[np.argsort(levels[rows], kind="stable")]
    distinct, starts = np.unique(levels[rows], return_index=True)
    return dict(zip(distinct.astype(int).tolist(), np.split(rows, starts)[1:], strict=True))


def find_shared_point_masses(values: np.ndarray, levels: np.ndarray, step: float) -> np.ndarray:
    masses, shares, _ = extract_point_masses(np.sort(known := values[~np.isnan(values)]), step)
    masses = masses[shares >= max(MIN_SHARED_MASS, 5 / len(known))]
    level_counts = [np.unique(levels[values == mass], return_counts=True)[1] for mass in masses]
    return masses[
        np.array([counts.max(initial=0) < MAX_OWN_LEVEL_SHARE * counts.sum() for counts in level_counts], bool)
    ]


def _fit_empirical(samples: dict[int, np.ndarray]) -> Marginals:
    """An empty sample is a point mass, in which every value gets a random rank."""
    knots = np.array(
        [np.quantile(s if len(s) else 0.0, SOURCE_PROBABILITIES, method="weibull") for s in samples.values()]
    )
    probabilities = torch.tensor(SOURCE_PROBABILITIES).repeat(len(samples), 1)
    return Marginals(torch.tensor(list(samples)), probabilities, torch.tensor(knots), torch.zeros(len(samples)))


def _compute_ranks(marginals: Marginals, index: int, values: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """Return cumulative probabilities. `uniform` spreads ties, and the values beyond either end, evenly."""
    lower, upper = marginals.compute_cdf_limits(index, values.clip(*marginals.values[index, [0, -1]].tolist()))
    return (lower + uniform * (upper - lower)).clip(1e-4, 1 - 1e-4)


def _pool_shapes(samples: list[LevelSample], domain: NumericDomain) -> list[np.ndarray]:
    """Return the values of each large level, and for each small one the pooled residuals at its mean and spread."""
    means, stds = np.array([(sample.values.mean(), sample.values.std()) for sample in samples]).T
    is_varying = np.array([np.ptp(sample.values) > 0 for sample in samples])
    shape, stds = np.zeros(len(SHAPE_PROBABILITIES)), stds * is_varying
    if is_varying.any():
        counts = np.array([len(sample.values) for sample in samples])[is_varying]
        # Empirical Bayes: log spreads move towards their mean unless they differ by more than their sampling errors.
        errors = 0.5 / (counts - 1)
        logs = np.log(stds[is_varying]) + 2 * errors
        variance = max(logs.var() - errors.mean(), 0.01)
        stds[is_varying] = np.exp(logs + (logs.mean() - logs) * errors / (errors + variance))
        residuals = [(s.values - mean) / std for s, mean, std in zip(samples, means, stds, strict=True) if std]
        shape = np.quantile(np.concatenate(residuals), SHAPE_PROBABILITIES)
        shape = (shape - shape.mean()) / (shape.std() or 1)
    results = []
    for sample, mean, std in zip(samples, means, stds, strict=True):
        pooled = mean + std * shape if std else sample.values
        results.append(sample.values if sample.people_count >= MIN_OWN_SHAPE_PEOPLE else _fold_into(pooled, domain))
    return results


def _fold_into(values: np.ndarray, domain: NumericDomain) -> np.ndarray:
    """Reflect `values` at the bounds, since clipping would create point masses."""
    return np.clip(2 * np.clip(values, domain.low, domain.high) - values, domain.low, domain.high)


def _fit_regressions(generated: LevelSample, real: LevelSample) -> list[np.ndarray]:
    """Regress the normal scores of each sample on as many leading predictors as the real people support."""
    count = real.predictors.shape[1]
    is_used = (np.ptp(real.predictors, axis=0) > 0) & (generated.predictors != generated.predictors[:1]).any(axis=0)
    is_used &= MIN_PEOPLE_PER_COEFFICIENT * (is_used.cumsum() + 1) <= min(real.people_count, len(generated.values))
    regressions = []
    for values, predictors, _ in (generated, real):
        regression = np.append(np.zeros(count + 1), 1)
        if is_used.any() and np.ptp(real.values) > 0:
            ordered = np.sort(values)
            scores = ndtri((ordered.searchsorted(values) + ordered.searchsorted(values, "right")) / (2 * len(values)))
            scores = (scores - scores.mean()) / (scores.std() or 1)
            regression = _fit_huber_regression(np.column_stack([predictors * is_used, np.ones(len(values))]), scores)
        regressions.append(regression)
    return regressions


def _fit_huber_regression(design: np.ndarray, response: np.ndarray) -> np.ndarray:
    """Return the coefficients, then the residuals' spread. A few outliers would otherwise loosen a tight relation."""
    weights = np.ones(len(response))
    for _ in range(4):
        coefficients = np.linalg.lstsq(design * weights[:, None] ** 0.5, response * weights**0.5)[0]
        errors = np.abs(response - design @ coefficients)
        limit = HUBER_THRESHOLD * np.median(errors) + 1e-3
        weights = limit / np.maximum(errors, limit)
    return np.append(coefficients, np.sqrt(np.mean((errors * weights) ** 2)) + 1e-3)
