"""A category in a history: a multinomial logistic regression, without the transitions that real rows never make."""

from typing import Self

import numpy as np
import scipy  # loads `scipy.optimize` on first use, which most commands never reach
from scipy.special import log_softmax

from ctsyn_core.generators.histories.context import (
    LAST,
    MEAN,
    SECOND_LAST,
    RowContext,
    TrainingContext,
)
from ctsyn_core.generators.histories.regression import StoredArray, add_intercept, encode_one_hot
from ctsyn_core.serialization.keys import StoredModel, stored_as
from ctsyn_core.table.features import FloatArray
from ctsyn_core.table.intervals import Mask
from ctsyn_core.table.people import IndexArray

MAX_STATE_COUNT = 13
"""A category with up to this many levels is a state, and makes only the transitions that occur in the real rows."""
MIN_EXPECTED_COUNT = 5
"""Elsewhere a combination is forbidden if it never occurs although this many occurrences are expected."""
PENALTY = 0.3
FORBIDDEN_LOGIT = -30.0


class DiscreteModel(StoredModel):
    """A row's state is the one-hot encoding of its level, so a summary's mean holds the parent's own shares."""

    columns: list[int] = stored_as("columns")
    weights: StoredArray = stored_as("weights")
    """`(1 + columns, levels)`."""
    history_weights: StoredArray = stored_as("history_weights")
    """The coefficients of `_build_history_terms`, which all levels share."""
    forbidden: list[list[tuple[int, int]]] = stored_as("forbidden")
    """For each of `_list_conditions`, the `(condition, level)` pairs that must not occur."""
    allows_repeats: bool = stored_as("allows_repeats")
    """False if no parent has a level twice, as for the products of an order."""

    @classmethod
    def fit(cls, context: TrainingContext, levels: FloatArray, level_count: int) -> Self:
        """Fit to the non-NaN `levels`."""
        rows = ~np.isnan(levels)
        summaries = context.summarize_earlier_rows(encode_one_hot(context.fill_forward(levels), level_count))
        targets, conditions = encode_one_hot(levels[rows], level_count), _list_conditions(context, summaries)
        forbidden = [
            _find_forbidden_pairs(codes[rows], targets, is_state=level_count <= MAX_STATE_COUNT and index < 3)
            for index, codes in enumerate(conditions)
        ]
        forbidden[1] += _find_impossible_ties(conditions[1][rows], level_count)
        was_seen = summaries[rows, MEAN] > 0
        allows_repeats = (was_seen * targets).any() or (was_seen @ targets.mean(axis=0)).sum() < MIN_EXPECTED_COUNT
        # Earlier rows mask a lasting effect, which they would not carry in new histories unless it is kept.
        columns = context.select_predictors(targets, rows)
        context = context.with_predictors(_build_transition_predictors(summaries))
        columns = sorted({*columns, *context.select_predictors(targets, rows)})
        design, terms = add_intercept(context.predictors[rows][:, columns]), _build_history_terms(context, summaries)
        offsets = np.where(_mask_levels(forbidden, conditions, level_count)[rows], FORBIDDEN_LOGIT, 0.0)
        weights, history_weights = _fit_logistic_regression(design, terms[rows], offsets, targets)
        return cls(
            columns=columns,
            weights=weights,
            history_weights=history_weights,
            forbidden=forbidden,
            allows_repeats=bool(allows_repeats),
        )

    def sample(
        self, context: RowContext, summaries: FloatArray, is_preferred: Mask, rng: np.random.Generator
    ) -> IndexArray:
        """Return a level for each row, if possible one in `(rows, levels)` `is_preferred`, or -1 if none is allowed."""
        predictors = context.with_predictors(_build_transition_predictors(summaries)).predictors[:, self.columns]
        logits = add_intercept(predictors) @ self.weights
        logits += _build_history_terms(context, summaries) @ self.history_weights
        conditions, level_count = _list_conditions(context, summaries), logits.shape[1]
        logits += FORBIDDEN_LOGIT * (_mask_levels(self.forbidden, conditions, level_count) + ~is_preferred / 2)
        is_allowed = ~_mask_levels(self.forbidden[:2], conditions[:2], level_count)
        if not self.allows_repeats:
            is_allowed &= summaries[:, MEAN] == 0
        levels = np.where(is_allowed, logits + rng.gumbel(size=logits.shape), -np.inf).argmax(axis=1)
        return np.where(is_allowed.any(axis=1), levels, -1)


def _list_conditions(context: RowContext, summaries: FloatArray) -> list[IndexArray]:
    """Return codes for each row: its previous level, that level at a tied time, being the last, and its occasion."""
    previous = (summaries[:, LAST] @ np.arange(1, summaries.shape[2] + 1)).astype(np.intp)
    is_last = (context.remaining_counts == 0).astype(np.intp)
    return [previous, 2 * previous + context.is_tie, is_last, context.occasions]


def _find_forbidden_pairs(codes: IndexArray, targets: FloatArray, *, is_state: bool) -> list[tuple[int, int]]:
    counts = np.zeros((codes.max() + 1, targets.shape[1]))
    np.add.at(counts, codes, targets)
    expected = np.outer(counts.sum(axis=1), targets.mean(axis=0))
    is_forbidden = (counts == 0) & (expected > (0 if is_state else MIN_EXPECTED_COUNT))
    return [(code, level) for code, level in np.argwhere(is_forbidden).tolist()]


def _find_impossible_ties(codes: IndexArray, level_count: int) -> list[tuple[int, int]]:
    """Forbid a tied time after a level that always ends an occasion, and a new time after one that never does."""
    counts = np.bincount(codes, minlength=2 * level_count + 2).reshape(-1, 2)[1:]
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / max(int(counts.sum()), 1)
    impossible = 2 + np.flatnonzero((counts == 0) & (expected > MIN_EXPECTED_COUNT))
    return [(code, level) for code in impossible.tolist() for level in range(level_count)]


def _mask_levels(forbidden: list[list[tuple[int, int]]], conditions: list[IndexArray], level_count: int) -> Mask:
    mask = np.zeros((len(conditions[0]), level_count), bool)
    for pairs, codes in zip(forbidden, conditions, strict=True):
        pair_codes, levels = np.array(pairs, int).reshape(-1, 2).T
        table = np.zeros((max(pair_codes.max(initial=0), codes.max()) + 1, level_count), bool)
        table[pair_codes, levels] = True
        mask |= table[codes]
    return mask


def _build_transition_predictors(summaries: FloatArray) -> FloatArray:
    return np.hstack([summaries[:, LAST], summaries[:, MEAN]])


def _build_history_terms(context: RowContext, summaries: FloatArray) -> FloatArray:
    """Return `(rows, levels, terms)`: how recently and how often the parent had each level."""
    positions, shares = context.positions[:, None], summaries[:, MEAN]
    terms = [summaries[:, LAST], summaries[:, SECOND_LAST], shares, np.log1p(shares * positions), shares > 0]
    gaps = [summaries[:, LAST] * context.gap_scores[:, None], summaries[:, LAST] * context.is_tie[:, None]]
    return np.stack([*terms, *gaps], axis=2)


def _fit_logistic_regression(
    design: FloatArray, terms: FloatArray, offsets: FloatArray, targets: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the penalized maximum-likelihood coefficients of `design`, by level, and of the shared `terms`."""
    shape, term_count = (design.shape[1], targets.shape[1]), terms.shape[2]
    penalties = np.full(shape[0] * shape[1] + term_count, PENALTY)
    penalties[: shape[1]] = 1e-3

    def compute_loss(parameters: FloatArray) -> tuple[float, FloatArray]:
        logits = design @ parameters[:-term_count].reshape(shape) + terms @ parameters[-term_count:] + offsets
        log_probabilities = log_softmax(logits, axis=1)
        errors = np.exp(log_probabilities) - targets
        gradient = np.append(design.T @ errors, errors.ravel() @ terms.reshape(-1, term_count))
        return penalties @ parameters**2 / 2 - (log_probabilities * targets).sum(), gradient + penalties * parameters

    initial = np.zeros(len(penalties))
    initial[: shape[1]] = np.log(targets.sum(axis=0) + 1e-3)
    parameters = scipy.optimize.minimize(compute_loss, initial, jac=True, method="L-BFGS-B", options={"maxiter": 80}).x
    return parameters[:-term_count].reshape(shape), parameters[-term_count:]
