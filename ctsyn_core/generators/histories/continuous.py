"""A number in a history: a regression in normal scores, whose residuals follow the parent's own level and trend."""

from functools import partial
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from ctsyn_core.generators.histories.context import LAST, MEAN, RELATIVE_POSITION, RowContext, TrainingContext
from ctsyn_core.generators.histories.quantiles import QuantileCurve
from ctsyn_core.generators.histories.regression import RidgeRegression, ScaleRegression, encode_one_hot
from ctsyn_core.generators.histories.strata import StratifiedMarginal
from ctsyn_core.serialization.keys import StoredModel, stored_as
from ctsyn_core.table.features import FloatArray
from ctsyn_core.table.intervals import Mask

RESIDUAL, EXPECTED_SCORE, INNOVATION_SIZE = STATE_COLUMNS = range(3)
"""The first columns of a row's state. With strata, the latest residual of each stratum follows."""
MIN_SCALE_GAIN = 7
MAX_RESIDUAL = 5.0
MIN_AUTOREGRESSION_ROWS = 5


class ContinuousModel(StoredModel):
    """score = mean + scale · residual, and residual = autoregression + innovation scale · innovation.

    A parent's first residual is standard normal. The innovations have their real distribution, heavy tails included.
    """

    marginal: StratifiedMarginal = stored_as("marginal")
    mean: RidgeRegression = stored_as("mean")
    scale: ScaleRegression = stored_as("scale")
    autoregression: RidgeRegression = stored_as("autoregression")
    innovation_scale: ScaleRegression = stored_as("innovation_scale")
    innovations: QuantileCurve = stored_as("innovations")
    mean_innovation_size: float = stored_as("mean_innovation_size", gt=0)

    @classmethod
    def fit(cls, context: TrainingContext, values: FloatArray) -> Self:
        """Fit to the non-NaN `values`, of which there must be at least one."""
        marginal, rows = StratifiedMarginal.fit(context, values), ~np.isnan(values)
        strata = marginal.assign_strata(context)
        scores, predictors = marginal.transform(QuantileCurve.compute_scores, values, strata), context.predictors[rows]
        mean = RidgeRegression.fit(predictors, scores[rows], context.select_predictors(scores[rows, None], rows))
        errors = scores - (means := mean.predict(context.predictors))
        columns = sorted({RELATIVE_POSITION, *_select_scale_predictors(context, errors, rows)})
        scale = ScaleRegression.fit(predictors, errors[rows], columns)
        residuals = errors / (scales := scale.predict(context.predictors))

        filled = context.fill_forward(residuals)
        if (
            is_later := rows & (context.positions > 0) & ~np.isnan(np.roll(filled, 1))
        ).sum() >= MIN_AUTOREGRESSION_ROWS:
            rows = is_later
        in_stratum = encode_one_hot(strata - 1, len(marginal.levels)) > 0
        latest = [context.fill_forward(np.where(mask, residuals, np.nan)) for mask in in_stratum.T]
        states = np.nan_to_num(np.column_stack([filled, means, np.zeros(len(values)), *latest]))
        lags = _build_lags(context, context.summarize_earlier_rows(states), means, scales, in_stratum)
        own_columns = list(range(context.predictors.shape[1], lags.shape[1]))
        innovations = residuals - RidgeRegression.fit(lags[rows], residuals[rows], own_columns).predict(lags)
        # An effect that is negligible beside the differences between parents can still dominate a step.
        columns = own_columns + context.select_predictors(innovations[rows, None], rows)
        autoregression = RidgeRegression.fit(lags[rows], residuals[rows], columns)
        innovations = np.where(rows, residuals - autoregression.predict(lags), np.nan)

        mean_size = np.abs(innovations[rows]).mean() + 1e-9
        states[:, INNOVATION_SIZE] = np.nan_to_num(np.abs(innovations), nan=mean_size)
        summaries = context.summarize_earlier_rows(states)
        predictors = _build_volatility_predictors(context, summaries, scales, in_stratum, mean_size)
        own_columns = list(range(context.predictors.shape[1], predictors.shape[1]))
        scaled = innovations / ScaleRegression.fit(predictors[rows], innovations[rows], own_columns).predict(predictors)
        columns = own_columns + _select_scale_predictors(context, scaled, rows)
        innovation_scale = ScaleRegression.fit(predictors[rows], innovations[rows], columns)
        return cls(
            marginal=marginal,
            mean=mean,
            scale=scale,
            autoregression=autoregression,
            innovation_scale=innovation_scale,
            innovations=QuantileCurve.fit(innovations / innovation_scale.predict(predictors), context.people),
            mean_innovation_size=mean_size,
        )

    @property
    def state_width(self) -> int:
        return len(STATE_COLUMNS) + len(self.marginal.levels)

    def sample(
        self, context: RowContext, summaries: FloatArray, bounds: FloatArray, rng: np.random.Generator
    ) -> tuple[FloatArray, FloatArray]:
        """Return values within the `(2, rows)` `bounds`, and the rows' states. The rows must share one position."""
        means, scales = self.mean.predict(context.predictors), self.scale.predict(context.predictors)
        strata = self.marginal.assign_strata(context)
        in_stratum = encode_one_hot(strata - 1, len(self.marginal.levels)) > 0
        low = self.marginal.transform(partial(QuantileCurve.compute_cdf, inclusive=False), bounds[0], strata)
        high = self.marginal.transform(partial(QuantileCurve.compute_cdf, inclusive=True), bounds[1], strata)
        limits, uniform = (ndtri([low, high]) - means) / scales, rng.random(len(means))
        if context.positions[0] == 0:
            low, high = ndtr(limits)
            residuals, sizes = ndtri(low + uniform * (high - low)), np.full(len(means), self.mean_innovation_size)
        else:
            expected = self.autoregression.predict(_build_lags(context, summaries, means, scales, in_stratum))
            predictors = _build_volatility_predictors(context, summaries, scales, in_stratum, self.mean_innovation_size)
            spreads = self.innovation_scale.predict(predictors)
            low, high = self.innovations.compute_cdf((limits - expected) / spreads, inclusive=True)
            innovations = spreads * self.innovations.compute_quantiles(low + uniform * (high - low))
            residuals, sizes = expected + innovations, np.abs(innovations)
        residuals = residuals.clip(-MAX_RESIDUAL, MAX_RESIDUAL)
        values = self.marginal.transform(QuantileCurve.compute_quantiles, ndtr(means + scales * residuals), strata)
        latest = np.where(in_stratum, residuals[:, None], summaries[:, LAST, len(STATE_COLUMNS) :])
        return values.clip(*bounds), np.column_stack([residuals, means, sizes, latest])


def _build_lags(
    context: RowContext, summaries: FloatArray, means: FloatArray, scales: FloatArray, in_stratum: Mask
) -> FloatArray:
    """Return the statistics of earlier residuals, weighted by their number and by the time since the last one.

    Changes of the mean are included, because a predictor may explain differences between parents but not within one.
    """
    statistics, decay = summaries[:, :, RESIDUAL], 1 / np.maximum(context.positions, 1)
    level, deviation = statistics[:, MEAN], statistics[:, LAST] - statistics[:, MEAN]
    mean_changes = (means[:, None] - summaries[:, [LAST, MEAN], EXPECTED_SCORE]) / scales[:, None]
    is_outlier = deviation - deviation.clip(-1, 1)
    stratum_lags = (summaries[:, [LAST, MEAN], len(STATE_COLUMNS) :] * in_stratum[:, None]).sum(axis=2)
    interactions = [stratum_lags, level * (decay == 1), deviation * context.gap_scores, is_outlier]
    return np.column_stack([context.predictors, statistics, statistics * decay[:, None], mean_changes, *interactions])


def _build_volatility_predictors(
    context: RowContext, summaries: FloatArray, scales: FloatArray, in_stratum: Mask, mean_size: float
) -> FloatArray:
    positions, sizes = np.maximum(context.positions, 1), summaries[:, :, INNOVATION_SIZE] / mean_size
    volatility = (sizes[:, MEAN] * positions + 2) / (positions + 2)
    is_new = (in_stratum & (summaries[:, LAST, len(STATE_COLUMNS) :] == 0)).any(axis=1)
    last_residual = summaries[:, LAST, RESIDUAL]
    last_score = summaries[:, LAST, EXPECTED_SCORE] + scales * last_residual
    history = [
        3 * np.log(volatility),
        np.log(sizes[:, LAST] + 0.5),
        last_score,
        np.abs(last_score),
        np.abs(last_residual),
    ]
    return np.column_stack(
        [context.predictors, is_new, positions == 1, 1 / positions, context.gap_scores, 2 * np.log(scales), *history]
    )


def _select_scale_predictors(context: TrainingContext, errors: FloatArray, rows: Mask) -> list[int]:
    log_errors = np.log(np.abs(errors[rows, None]) + 0.1 * errors[rows].std() + 1e-9)
    return context.select_predictors(log_errors, rows, min_gain=MIN_SCALE_GAIN)
