"""Imputation of blank times on a schedule, as an assignment of a subject's rows to the occasions that it lacks."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy  # loads `scipy.optimize` on first use

from ctsyn_core.generators.histories.accumulation import Accumulator
from ctsyn_core.generators.histories.layout import find_direction
from ctsyn_core.table.features import FloatArray
from ctsyn_core.table.people import People

_FORBIDDEN_COST = 1e6
_ESTIMATE_WEIGHT = 0.5
"""Below the cost of 1 for extending a history by an occasion, so that the estimates only break ties."""


def impute_scheduled_times(
    accumulator: Accumulator, times: FloatArray, estimates: FloatArray, people: People, *, is_category: bool
) -> FloatArray:
    """Replace the NaNs of `times`, which are in the file's order, with occasions. NaN remains where none is free."""
    assert accumulator.schedule is not None
    schedule, result = accumulator.schedule, times.copy()
    if is_category:
        times, estimates = (accumulator.to_coordinates(values, values) for values in (times, estimates))
        schedule, estimates = np.arange(len(schedule), dtype=float), np.nan_to_num(estimates)
    direction = find_direction(times, people)
    has_common_start = accumulator.is_relative or people.count_in_rows(times == schedule[0]) > people.count / 2
    solver = _OccasionSolver(schedule, direction != 0, has_common_start, accumulator.step_bounds[0] <= 0)
    rows_by_subject = np.split(np.argsort(people.indices, kind="stable"), np.bincount(people.indices).cumsum())
    for subject in np.unique(people.indices[np.isnan(result)]):
        rows = rows_by_subject[subject][:: direction or 1]
        origins = solver.list_origins(times[rows]) if accumulator.is_relative else [0.0]
        solutions = [(*solver.assign(times[rows] - origin, estimates[rows] - origin), origin) for origin in origins]
        if solutions:
            _, coordinates, origin = min(solutions, key=lambda solution: solution[0])
            imputed = accumulator.to_values(coordinates, np.array(origin))
            result[rows] = np.where(np.isnan(result[rows]), imputed, result[rows])
    return result


@dataclass(frozen=True)
class _OccasionSolver:
    """A *coordinate* is an index into the ascending `schedule`, and fractional for a time between two occasions."""

    schedule: FloatArray
    is_chronological: bool
    """Whether the order of a subject's rows is that of their times."""
    has_common_start: bool
    allows_ties: bool

    def list_origins(self, times: FloatArray) -> list[float]:
        """Return the starts of a relative schedule that put the most of the known `times` on an occasion."""
        if not len(known := times[~np.isnan(times)]):
            return []
        origins = known.min() - self.schedule
        counts = np.isin((known - origins[:, None]).round(6), self.schedule.round(6)).sum(axis=1)
        return origins[counts == counts.max()].tolist()

    def assign(self, times: FloatArray, estimates: FloatArray) -> tuple[float, FloatArray]:
        """Return the cost and the coordinates of one subject's rows. The shortest history is the cheapest."""
        occasions, is_blank = np.arange(len(self.schedule)), np.isnan(times)
        coordinates, estimates = (np.interp(values, self.schedule, occasions).round(6) for values in (times, estimates))
        coordinates[is_blank] = np.nan  # A schedule of one occasion interpolates NaN too.
        anchors = estimates if is_blank.all() else coordinates[~is_blank]
        first = 0.0 if self.has_common_start else anchors.min()
        last = first if is_blank.all() else anchors.max()
        extensions = np.maximum(first - occasions, occasions - last).clip(min=0)
        extensions[0] -= self.has_common_start and 0 not in coordinates
        costs = extensions + _ESTIMATE_WEIGHT * np.abs(occasions - estimates[is_blank, None]) / len(occasions)
        if self.is_chronological:
            known = pd.Series(coordinates)
            low, high = (bounds.to_numpy()[is_blank, None] for bounds in (known.ffill(), known.bfill()))
            costs[(occasions < low) | (occasions > high)] = _FORBIDDEN_COST
        if self.allows_ties:
            rows, choices = np.arange(len(costs)), costs.argmin(axis=1)
        else:
            costs[:, np.isin(occasions, coordinates)] = _FORBIDDEN_COST
            rows, choices = scipy.optimize.linear_sum_assignment(costs)
        is_allowed = costs[rows, choices] < _FORBIDDEN_COST
        rows, choices = np.flatnonzero(is_blank)[rows[is_allowed]], choices[is_allowed]
        coordinates[rows] = np.sort(choices) if self.is_chronological else choices
        violation_count = np.isnan(coordinates).sum() + (self.has_common_start and 0 not in coordinates)
        return _FORBIDDEN_COST * violation_count + np.nanmax(coordinates, initial=0), coordinates
