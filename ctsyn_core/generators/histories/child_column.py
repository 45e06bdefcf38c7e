"""One column of the child table: how it is fitted and sampled, and what it tells the columns after it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ctsyn_core.generators.histories.accumulation import Accumulator, compute_steps
from ctsyn_core.generators.histories.context import LAST, RowContext, TrainingContext, round_to_step
from ctsyn_core.generators.histories.feature_model import FeatureModel
from ctsyn_core.serialization.keys import StoredModel, stored_as
from ctsyn_core.table.features import Feature, FloatArray
from ctsyn_core.table.intervals import Interval, Mask


@dataclass(frozen=True)
class ColumnHistory:
    """What is known of one column before a row is sampled. Each array has one row for each sampled row."""

    starts: FloatArray
    previous: FloatArray
    """The previous row's coordinates."""
    summaries: FloatArray


class ChildColumn(StoredModel):
    """Its coordinates are those of `accumulator`, or else its values."""

    index: int = stored_as("index")
    model: FeatureModel = stored_as("model")
    """The model of the values or, with an `accumulator`, of the steps."""
    accumulator: Accumulator | None = stored_as("accumulator")
    is_time: bool = stored_as("is_time")
    status_index: int | None = stored_as("status_index")
    """The child feature that marks this one's blanks."""

    @classmethod
    def fit(
        cls,
        context: TrainingContext,
        values: FloatArray,
        feature: Feature,
        bounds: Interval,
        *,
        index: int,
        is_time: bool,
        status_index: int | None,
    ) -> Self:
        """Fit to `values`, and add their predictors to `context`."""
        accumulator = Accumulator.fit(context, values, feature, bounds, is_time=is_time)
        own_context, coordinates, starts = context, values, values
        if accumulator:
            starts = accumulator.find_starts(context, values)[context.people.indices]
            coordinates = accumulator.to_coordinates(values, starts)
            feature = Feature(column=feature.column, text=feature.text, step=accumulator.resolution)
            values = round_to_step(compute_steps(context, coordinates), feature.step)
            values[values < accumulator.step_bounds[0] - feature.step / 2] = np.nan
            coordinates = context.fill_forward(coordinates)
            previous = np.where(context.positions > 0, np.roll(coordinates, 1), np.nan)
            own_context = context.with_predictors(accumulator.build_step_predictors(previous, context.remaining_counts))
        model = FeatureModel.fit(own_context, values, feature)
        column = cls(index=index, model=model, accumulator=accumulator, is_time=is_time, status_index=status_index)
        encodings = model.encode(context.fill_forward(values))
        history = ColumnHistory(starts, np.roll(coordinates, 1), context.summarize_earlier_rows(encodings))
        column._add_predictors(context, history, coordinates, encodings)
        return column

    def sample(
        self, context: RowContext, history: ColumnHistory, bounds: FloatArray, is_blank: Mask, rng: np.random.Generator
    ) -> tuple[FloatArray, FloatArray]:
        """Return the coordinates and states of rows at one position, and add their predictors to `context`.

        The `(2, rows)` `bounds` are best-effort. A coordinate is NaN if the row has no possible value.
        """
        accumulator, is_first = self.accumulator, context.positions[0] == 0
        if accumulator is None:
            coordinates, states = self.model.sample(context, history.summaries, bounds, rng)
        elif is_first:
            coordinates, states = accumulator.get_first_coordinates(history.starts), history.summaries[:, LAST]
        else:
            predictors = accumulator.build_step_predictors(history.previous, context.remaining_counts)
            bounds = accumulator.compute_step_bounds(history.previous, context.remaining_counts)
            steps, states = self.model.sample(context.with_predictors(predictors), history.summaries, bounds, rng)
            coordinates = np.where(accumulator.is_in_range(history.previous + steps), history.previous + steps, np.nan)
        if not is_first:  # As in training, a blank repeats the previous row's state.
            states = np.where(is_blank[:, None], history.summaries[:, LAST], states)
        self._add_predictors(context, history, coordinates, states)
        return coordinates, states

    def _add_predictors(
        self, context: RowContext, history: ColumnHistory, coordinates: FloatArray, encodings: FloatArray
    ) -> None:
        context.add_predictors(self.model.build_predictors(encodings, history.summaries))
        if self.model.marginal is None:
            context.categories.append(encodings[:, : self.model.choice_count].argmax(axis=1))
        if accumulator := self.accumulator:
            context.add_predictors(accumulator.build_predictors(coordinates, is_time=self.is_time))
        if accumulator and self.is_time:
            distances = coordinates - accumulator.get_first_coordinates(history.starts)
            elapsed = np.nan_to_num(accumulator.scale_distances(distances))[:, None]
            # Each group of parents has its own course over time.
            context.add_predictors(elapsed * context.predictors[:, context.is_parent_predictor], is_parent=True)
            context.add_predictors(elapsed)
            context.gap_scores = encodings[:, self.model.choice_count]
            context.is_tie = (context.positions > 0) & (coordinates == history.previous)
            if accumulator.schedule is not None:
                context.occasions = np.nan_to_num(coordinates).astype(np.intp)
