"""Children given a parent: a sequence of rows for each row of a parent table.

The model knows nothing of subjects or cards. Its caller generates the parents, including the columns that `fit` adds.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ctsyn_core.generators.histories.child_column import ChildColumn, ColumnHistory
from ctsyn_core.generators.histories.context import STATISTICS, RowContext, TrainingContext, update_summaries
from ctsyn_core.generators.histories.quantiles import QuantileCurve
from ctsyn_core.generators.histories.regression import encode_one_hot
from ctsyn_core.progress import ProgressCallback, ProgressUpdate
from ctsyn_core.serialization.keys import StoredModel, stored_as
from ctsyn_core.table.features import Feature, FeatureConditions, FloatArray
from ctsyn_core.table.intervals import UNBOUNDED, Interval
from ctsyn_core.table.people import IndexArray, People

type PenaltyFunction = Callable[[IndexArray, FloatArray, FloatArray | None], FloatArray]
"""Maps parent indices, candidate rows and the previous rows to penalties: 0 to accept a row, infinity to refuse it."""

CANDIDATE_COUNTS = (1, 6, 40)
"""A parent whose row has a penalty gets the next number of candidates. If all are refused, its sequence ends."""


@dataclass(frozen=True)
class FeatureTable:
    features: Sequence[Feature]
    values: FloatArray


@dataclass(frozen=True)
class _SamplingState:
    """Each array has one row for each parent. `previous` holds the coordinates of its last child."""

    parent_predictors: FloatArray
    row_counts: IndexArray
    starts: FloatArray
    previous: FloatArray
    summaries: FloatArray


class ChildrenModel(StoredModel):
    """Generates all parents' first rows, then their second rows, and so on, one feature at a time.

    The last columns of a parent are its number of rows and the start of each accumulated feature.
    """

    parent_encodings: list[QuantileCurve | int] = stored_as("parent_encodings")
    """For each of the parent's own features, its marginal distribution or its number of levels."""
    columns: list[ChildColumn] = stored_as("columns")
    """In the order of generation: the time, categories, then numbers."""

    @classmethod
    def fit(
        cls,
        parents: FeatureTable,
        children: FeatureTable,
        row_counts: IndexArray,
        *,
        time_index: int | None,
        bounds: Mapping[int, Interval],
        min_people: int,
        progress: ProgressCallback,
    ) -> tuple[Self, FeatureTable]:
        """Return the model, and the columns to add to `parents`. `children` are sorted by parent and by time."""
        one_row_each, features = People.from_row_count(len(row_counts), min_people), children.features
        encodings: list[QuantileCurve | int] = [
            len(feature.levels) or QuantileCurve.fit(values, one_row_each, max_knots=8)
            for feature, values in zip(parents.features, parents.values.T, strict=True)
        ]
        model = cls(parent_encodings=encodings, columns=[])
        context = TrainingContext.from_parents(
            model._encode_parents(parents.values, row_counts), row_counts, min_people
        )
        added_features, added_values = [Feature(column="", text="number of rows", step=1)], [row_counts * 1.0]
        statuses = {feature.column: index for index, feature in enumerate(features) if feature.role == "status"}
        for index in sorted(range(len(features)), key=lambda i: (i != time_index, not features[i].levels)):
            progress(ProgressUpdate("Learning the histories", len(model.columns) / len(features)))
            feature, values, is_time = features[index], children.values[:, index], index == time_index
            status_index = None if feature.levels or is_time else statuses.get(feature.column)
            column_bounds = bounds.get(index, UNBOUNDED)
            column = ChildColumn.fit(
                context, values, feature, column_bounds, index=index, is_time=is_time, status_index=status_index
            )
            model.columns.append(column)
            if accumulator := column.accumulator:
                added_features.append(Feature(column="", text=f"first {feature.text}", step=accumulator.start_step))
                added_values.append(accumulator.find_starts(context, values))
        return model, FeatureTable(added_features, np.column_stack(added_values))

    @property
    def allows_time_ties(self) -> bool:
        times = [column.accumulator for column in self.columns if column.is_time and column.accumulator]
        return all(accumulator.step_bounds[0] <= 0 for accumulator in times)

    def sample(
        self,
        parents: FloatArray,
        allowed: FeatureConditions,
        compute_penalties: PenaltyFunction,
        rng: np.random.Generator,
        *,
        max_position: float = np.inf,
    ) -> tuple[FloatArray, IndexArray]:
        """Return the children of `parents`, sorted by parent and time, and the parent index of each.

        `allowed` is best-effort. Rows from `max_position` on are not generated.
        """
        state = self._create_state(parents)
        blocks, groups = [state.previous[:0]], [np.empty(0, np.intp)]
        active, position = np.flatnonzero(state.row_counts > 0), 0
        while len(active) and position < max_position:
            pending, accepted = active, []
            for candidate_count in CANDIDATE_COUNTS:
                candidates = np.repeat(pending, candidate_count)
                coordinates, row_states = self._sample_candidates(state, candidates, position, allowed, rng)
                values = self._to_values(coordinates, state.starts[candidates])
                previous = self._to_values(state.previous[candidates], state.starts[candidates]) if position else None
                penalties = np.where(
                    np.isnan(values).any(axis=1), np.inf, compute_penalties(candidates, values, previous)
                )
                best = penalties.reshape(-1, candidate_count).argmin(axis=1) + np.arange(len(pending)) * candidate_count
                is_done = penalties[best] < np.inf if candidate_count == CANDIDATE_COUNTS[-1] else penalties[best] == 0
                best, done, pending = best[is_done], pending[is_done], pending[~is_done]
                state.previous[done] = coordinates[best]
                state.summaries[done] = update_summaries(state.summaries[done], row_states[best], position)
                blocks.append(values[best])
                accepted.append(done)
                if not len(pending):
                    break
            groups += accepted
            active, position = np.concatenate(accepted), position + 1
            active = active[state.row_counts[active] > position]
        order = np.argsort(indices := np.concatenate(groups), kind="stable")
        return np.vstack(blocks)[order], indices[order]

    def _create_state(self, parents: FloatArray) -> _SamplingState:
        parent_values, added = np.hsplit(parents, [len(self.parent_encodings)])
        row_counts, starts = np.rint(added[:, 0]), np.zeros((len(parents), len(self.columns)))
        accumulators = {column.index: column.accumulator for column in self.columns if column.accumulator}
        for (index, accumulator), values in zip(accumulators.items(), added.T[1:], strict=True):
            starts[:, index] = accumulator.round_starts(values)
            row_counts = np.minimum(row_counts, accumulator.count_possible_rows(starts[:, index]))
        summaries = np.zeros((len(parents), len(STATISTICS), sum(column.model.state_width for column in self.columns)))
        counts = row_counts.astype(np.intp)
        return _SamplingState(
            self._encode_parents(parent_values, counts), counts, starts, np.zeros_like(starts), summaries
        )

    def _sample_candidates(
        self,
        state: _SamplingState,
        groups: IndexArray,
        position: int,
        allowed: FeatureConditions,
        rng: np.random.Generator,
    ) -> tuple[FloatArray, FloatArray]:
        """Return the coordinates and the states of one new row for each parent in `groups`."""
        positions, summaries = np.full(len(groups), position), state.summaries[groups]
        context = RowContext.from_positions(state.parent_predictors[groups], positions, state.row_counts[groups])
        rows, states, stop = np.empty((len(groups), len(self.columns))), np.empty_like(summaries[:, 0]), 0
        for column in self.columns:
            index, span = column.index, slice(stop, stop := stop + column.model.state_width)
            history = ColumnHistory(state.starts[groups, index], state.previous[groups, index], summaries[..., span])
            intervals = np.array(allowed.get(index) or [UNBOUNDED])
            bounds = intervals[rng.integers(len(intervals), size=len(groups))].T
            is_blank = np.zeros(len(groups), bool) if column.status_index is None else rows[:, column.status_index] > 0
            rows[:, index], states[:, span] = column.sample(context, history, bounds, is_blank, rng)
        return rows, states

    def _to_values(self, coordinates: FloatArray, starts: FloatArray) -> FloatArray:
        values = coordinates.copy()
        for column in self.columns:
            if column.accumulator:
                values[:, column.index] = column.accumulator.to_values(values[:, column.index], starts[:, column.index])
        return values

    def _encode_parents(self, parents: FloatArray, row_counts: IndexArray) -> FloatArray:
        blocks = [
            encode_one_hot(values, encoding) if isinstance(encoding, int) else encoding.compute_scores(values)
            for encoding, values in zip(self.parent_encodings, parents.T, strict=True)
        ]
        return np.nan_to_num(np.column_stack([np.log(np.maximum(row_counts, 1)), *blocks]))
