"""Features that are modeled by their steps: times, counters and numbers that seldom change."""

from typing import Self

import numpy as np
import pandas as pd

from ctsyn_core.generators.histories.context import TrainingContext, round_to_step
from ctsyn_core.generators.histories.feature_model import MAX_STATE_VALUES
from ctsyn_core.generators.histories.quantiles import QuantileCurve
from ctsyn_core.generators.histories.regression import StoredArray
from ctsyn_core.serialization.keys import StoredModel, stored_as
from ctsyn_core.table.features import Feature, FloatArray
from ctsyn_core.table.intervals import Interval, Mask
from ctsyn_core.table.people import IndexArray, People

MIN_MONOTONIC_STEPS = 12
MIN_TIE_RATE = 0.05
"""Times tie within a parent only if at least this fraction of the real steps are 0."""
MIN_SCHEDULED_SHARE = 0.9
MAX_RAMP_COUNT = 20


class Accumulator(StoredModel):
    """Maps values to coordinates, which are the values themselves or indices into `schedule`.

    The parent holds the start, and each later coordinate is the previous one plus a step.
    """

    schedule: StoredArray | None = stored_as("schedule")
    is_relative: bool = stored_as("is_relative")
    """Whether `schedule` holds offsets from the start. The start is then a value, and otherwise a coordinate."""
    start_step: float = stored_as("start_step")
    bounds: Interval = stored_as("bounds")
    """The range of the coordinates."""
    step_bounds: Interval = stored_as("step_bounds")
    marginal: QuantileCurve = stored_as("marginal")

    @classmethod
    def fit(
        cls, context: TrainingContext, values: FloatArray, feature: Feature, bounds: Interval, *, is_time: bool
    ) -> Self | None:
        """Return None if `values` are better modeled directly."""
        steps, is_relative = compute_steps(context, context.fill_forward(values)), False
        signs = np.sign(steps[~np.isnan(steps) & ~np.isnan(values)])
        is_monotonic = abs(signs.sum()) == np.abs(signs).sum() >= MIN_MONOTONIC_STEPS
        if not (is_time or (not feature.levels and (is_monotonic or _is_persistent(context, values)))):
            return None
        schedule: FloatArray | None
        if feature.levels:
            schedule = _order_levels(values, context.people)
        else:
            schedule = _find_schedule(values, context.people) if is_time or is_monotonic else None
        if schedule is None and is_time:
            offsets = round_to_step(values - _find_first_values(context, values)[context.people.indices], feature.step)
            if (schedule := _find_schedule(offsets, context.people)) is not None and _is_protocol(offsets, schedule):
                values, is_relative = offsets, True
            else:
                schedule = None
        coordinates, resolution = _to_indices(values, schedule), feature.step if schedule is None else 1.0
        steps = compute_steps(context, coordinates)
        low, high = (
            -np.inf if (steps < 0).any() and not is_time else 0.0,
            np.inf if is_time or (steps > 0).any() else 0.0,
        )
        if low == 0 and (steps == 0).sum() <= MIN_TIE_RATE * is_time * (steps >= 0).sum():
            low = max(resolution, 1e-9)
        return cls(
            schedule=schedule,
            is_relative=is_relative,
            start_step=feature.step if is_relative else resolution,
            bounds=bounds if schedule is None else (0, len(schedule) - 1),
            step_bounds=(low, high),
            marginal=QuantileCurve.fit(coordinates, context.people, max_knots=MAX_RAMP_COUNT),
        )

    @property
    def resolution(self) -> float:
        """Coordinates are multiples of it, unless it is 0."""
        return self.start_step if self.schedule is None else 1.0

    def find_starts(self, context: TrainingContext, values: FloatArray) -> FloatArray:
        """Return each parent's start, or NaN if it has no value."""
        return _find_first_values(context, values if self.is_relative else _to_indices(values, self.schedule))

    def round_starts(self, starts: FloatArray) -> FloatArray:
        starts = round_to_step(starts, self.start_step)
        return starts if self.is_relative else starts.clip(*self.bounds)

    def get_first_coordinates(self, starts: FloatArray) -> FloatArray:
        return np.zeros(len(starts)) if self.is_relative else starts

    def to_coordinates(self, values: FloatArray, starts: FloatArray) -> FloatArray:
        return _to_indices(
            round_to_step(values - starts, self.start_step) if self.is_relative else values, self.schedule
        )

    def to_values(self, coordinates: FloatArray, starts: FloatArray) -> FloatArray:
        if self.schedule is None:
            return coordinates
        values = np.append(self.schedule, np.nan)[np.nan_to_num(coordinates, nan=-1).astype(int)]
        return starts + values if self.is_relative else values

    def is_in_range(self, coordinates: FloatArray) -> Mask:
        return (coordinates > self.bounds[0] - self.resolution / 2) & (
            coordinates < self.bounds[1] + self.resolution / 2
        )

    def count_possible_rows(self, starts: FloatArray) -> FloatArray:
        """Return the largest number of rows that fit between each of `starts` and the upper bound."""
        if self.step_bounds[0] <= 0:
            return np.full(len(starts), np.inf)
        return np.floor((self.bounds[1] - self.get_first_coordinates(starts)) / self.step_bounds[0] + 1e-6) + 1

    def compute_step_bounds(self, previous: FloatArray, remaining_counts: IndexArray) -> FloatArray:
        """Return the `(2, rows)` bounds of the next step, which leave room for `remaining_counts` later steps."""
        low, high = self.step_bounds
        room = self.bounds[1] - previous - max(low, 0) * remaining_counts
        return np.array([np.maximum(self.bounds[0] - previous, low), np.minimum(room, high).clip(min=low)])

    def build_step_predictors(self, previous: FloatArray, remaining_counts: IndexArray) -> FloatArray:
        """Return the `previous` coordinate, and the log of the mean step that would reach the largest real one."""
        low, high = self.marginal.values[[0, -1]]
        room = (high - previous).clip(min=0) / (high - low + 1e-9) / (remaining_counts + 2)
        return np.nan_to_num(np.column_stack([self.marginal.compute_scores(previous), np.log(room + 1e-3)]))

    def build_predictors(self, coordinates: FloatArray, *, is_time: bool) -> FloatArray:
        """Return the scaled `coordinates` and, for a time, a basis of piecewise-linear functions of them."""
        knots = np.unique(self.marginal.values)
        knots = knots[:: len(knots) // (MAX_RAMP_COUNT + 1) + 1] if is_time else knots[:1]
        ramps = ((coordinates[:, None] - knots[:-1]) / np.diff(knots)).clip(0, 1)
        scaled = self.scale_distances(coordinates - self.marginal.values[[0, -1]].mean())
        return np.nan_to_num(np.column_stack([scaled, self.marginal.compute_scores(coordinates), ramps]))

    def scale_distances(self, distances: FloatArray) -> FloatArray:
        """Divide `distances` by about the standard deviation of the coordinates."""
        return 3.5 * distances / (np.ptp(self.marginal.values) or 1)


def compute_steps(context: TrainingContext, values: FloatArray) -> FloatArray:
    """Return the difference from the previous row, or NaN in a parent's first row."""
    return np.where(context.positions > 0, values - np.roll(values, 1), np.nan)


def _find_first_values(context: TrainingContext, values: FloatArray) -> FloatArray:
    """Return each parent's value in its first row or, if those are mostly blank, its first known value."""
    first_values = values[context.positions == 0]
    return (
        first_values
        if np.isnan(first_values).mean() < 0.5
        else select_first_values(values[:, None], context.people)[:, 0]
    )


def select_first_values(values: FloatArray, people: People) -> FloatArray:
    """Return `(people, features)`: each person's first non-NaN value of each feature."""
    return pd.DataFrame(values).groupby(people.indices).first().to_numpy(float).reshape(people.count, -1)


def _to_indices(values: FloatArray, schedule: FloatArray | None) -> FloatArray:
    if schedule is None:
        return values
    order = np.argsort(schedule)
    indices = order[np.searchsorted(schedule, values, sorter=order).clip(max=len(schedule) - 1)]
    return np.where(schedule[indices] == values, indices, np.nan)


def _is_persistent(context: TrainingContext, values: FloatArray) -> bool:
    """Whether a number with many values usually keeps its value, and not only its most frequent one."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(distinct) <= MAX_STATE_VALUES:
        return False
    steps = compute_steps(context, values)[np.roll(values, 1) != distinct[counts.argmax()]]
    return bool((steps == 0).sum() >= max(0.5 * np.isfinite(steps).sum(), MIN_MONOTONIC_STEPS))


def _find_schedule(values: FloatArray, people: People) -> FloatArray | None:
    """Return the shared values, if nearly all rows have one and they are not many more than a person's rows."""
    people, values = people.select_rows(is_known := ~np.isnan(values)), values[is_known]
    if not len(values) or (is_shared := people.find_shared_rows(values)).mean() < MIN_SCHEDULED_SHARE:
        return None
    schedule = np.unique(values[is_shared])
    return schedule if len(schedule) <= 3 * np.bincount(people.indices).max() else None


def _is_protocol(offsets: FloatArray, schedule: FloatArray) -> bool:
    """Whether the rows after each parent's first are on `schedule` too."""
    return bool(np.isin(offsets[offsets > 0], schedule).sum() > MIN_SCHEDULED_SHARE * (offsets > 0).sum())


def _order_levels(levels: FloatArray, people: People) -> FloatArray:
    """Return the `levels` that occur, in the order that the sorted rows have them."""
    distinct = np.unique(levels[~np.isnan(levels)])
    return distinct[np.argsort(compute_level_ranks(levels, people)[distinct.astype(int)], kind="stable")]


def compute_level_ranks(levels: FloatArray, people: People) -> FloatArray:
    """Return a sort key for each level: how much more often than not it precedes other levels within a person."""
    rows = np.flatnonzero(~np.isnan(levels))
    rows = rows[np.argsort(people.indices[rows], kind="stable")]
    codes, level_count = levels[rows].astype(int), int(np.nanmax(levels, initial=0)) + 1
    is_pair, precedes = np.diff(people.indices[rows]) == 0, np.zeros((level_count, level_count))
    np.add.at(precedes, (codes[:-1][is_pair], codes[1:][is_pair]), 1)
    is_before = (precedes > precedes.T).astype(float)
    for _ in range(level_count.bit_length()):  # The transitive closure.
        is_before = np.minimum(is_before + is_before @ is_before, 1)
    return is_before.sum(axis=0) - is_before.sum(axis=1)
