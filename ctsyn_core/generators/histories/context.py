"""What a child row is predicted from: its position, its predictors and a summary of its parent's earlier rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ctsyn_core.generators.histories.regression import encode_one_hot, select_predictors
from ctsyn_core.table.features import FloatArray
from ctsyn_core.table.people import IndexArray, People

MIN_GAIN = 4
"""The chi-squared value at which a predictor is selected."""
RELATIVE_POSITION = 0
"""The index of the predictor that rises linearly from a parent's first row to its last."""
MAX_DISTINCT_POSITION = 12
"""Each earlier position can have its own distribution, as the visits of a protocol do."""
LAST, SECOND_LAST, FIRST, MEAN, RECENCY_WEIGHTED_MEAN = STATISTICS = range(5)
"""Indices into a summary, which is `(rows, statistics, width)` and is all zeros before the first row."""


def update_summaries(summaries: FloatArray, values: FloatArray, position: int) -> FloatArray:
    """Return `summaries` after one more row of `(rows, width)` `values` at the zero-based `position`."""
    first = summaries[:, FIRST] if position else values
    mean = (position * summaries[:, MEAN] + values) / (position + 1)
    weighted_mean = (position * summaries[:, RECENCY_WEIGHTED_MEAN] + 2 * values) / (position + 2)
    return np.stack([values, summaries[:, LAST], first, mean, weighted_mean], axis=1)


def round_to_step(values: FloatArray, step: float) -> FloatArray:
    return np.rint(values / step) * step if step else values


@dataclass
class RowContext:
    """Rows that are being generated or fitted. Each modeled feature adds predictors for the next ones."""

    positions: IndexArray
    remaining_counts: IndexArray
    """The number of later rows of the same parent."""
    gap_scores: FloatArray
    """The normal score of the time since the previous row, or 0."""
    is_tie: NDArray[np.bool_]
    """Whether the row has the same time as the previous one."""
    occasions: IndexArray
    """The row's index in the schedule or, without a schedule, its position up to `MAX_DISTINCT_POSITION`."""
    categories: list[IndexArray]
    """The level indices of each category so far."""
    predictors: FloatArray
    is_parent_predictor: NDArray[np.bool_]

    @staticmethod
    def from_positions(parent_predictors: FloatArray, positions: IndexArray, row_counts: IndexArray) -> RowContext:
        """Return the context before any feature is known. Each argument has one row for each child."""
        remaining = row_counts - 1 - positions
        trends = [3 * (positions + 0.5) / row_counts, np.log1p(positions), remaining == 0, remaining == 1]
        predictors = np.column_stack([*trends, encode_one_hot(positions, MAX_DISTINCT_POSITION)])
        gap_scores, is_parent = np.zeros(len(positions)), np.zeros(predictors.shape[1], bool)
        occasions = np.minimum(positions, MAX_DISTINCT_POSITION)
        context = RowContext(positions, remaining, gap_scores, gap_scores != 0, occasions, [], predictors, is_parent)
        context.add_predictors(parent_predictors, is_parent=True)
        return context

    def add_predictors(self, predictors: FloatArray, *, is_parent: bool = False) -> None:
        self.predictors = np.concatenate([self.predictors, predictors], axis=1)
        self.is_parent_predictor = np.append(self.is_parent_predictor, np.full(predictors.shape[1], is_parent))

    def with_predictors(self, predictors: FloatArray) -> Self:
        """Return a copy with additional `predictors`."""
        (context := replace(self)).add_predictors(predictors)
        return context


@dataclass
class TrainingContext(RowContext):
    """The real rows, sorted by parent and time."""

    people: People

    @classmethod
    def from_parents(cls, parent_predictors: FloatArray, row_counts: IndexArray, min_people: int) -> Self:
        groups = np.repeat(np.arange(len(row_counts)), row_counts)
        positions = np.arange(len(groups)) - (row_counts.cumsum() - row_counts)[groups]
        context = cls.from_positions(parent_predictors[groups], positions, row_counts[groups])
        return cls(**vars(context), people=People(groups, min_people))

    def summarize_earlier_rows(self, values: FloatArray) -> FloatArray:
        """Return for each row of `(rows, width)` `values` the summary of its parent's earlier rows."""
        summaries = np.zeros((len(values), len(STATISTICS), values.shape[1]))
        rows, position = np.flatnonzero(self.positions == 0), 0
        while len(rows := rows[self.remaining_counts[rows] > 0]):
            summaries[rows + 1] = update_summaries(summaries[rows], values[rows], position)
            rows, position = rows + 1, position + 1
        return summaries

    def select_predictors(self, targets: FloatArray, rows: NDArray[np.bool_], min_gain: float = MIN_GAIN) -> list[int]:
        """Select the predictors of `targets`, which has one row for each of `rows`."""
        people = self.people.select_rows(rows)
        return select_predictors(self.predictors[rows], targets, people, self.is_parent_predictor, min_gain)

    def fill_forward(self, values: FloatArray) -> FloatArray:
        """Replace each NaN in `values` by its parent's previous value, if there is one."""
        is_source = ~np.isnan(values) | (self.positions == 0)
        return values[np.maximum.accumulate(np.where(is_source, np.arange(len(values)), 0))]
