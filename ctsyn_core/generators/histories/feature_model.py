"""The distribution of one feature of a child row, given the parent, the earlier rows and the earlier features."""

from typing import Self

import numpy as np

from ctsyn_core.generators.histories.context import LAST, MEAN, RowContext, TrainingContext, round_to_step
from ctsyn_core.generators.histories.continuous import ContinuousModel
from ctsyn_core.generators.histories.discrete import DiscreteModel
from ctsyn_core.generators.histories.quantiles import QuantileCurve
from ctsyn_core.generators.histories.regression import StoredArray, encode_one_hot
from ctsyn_core.serialization.keys import StoredModel, stored_as
from ctsyn_core.table.features import Feature, FloatArray

MAX_DISCRETE_VALUES = 6
MAX_STATE_VALUES = 12
"""The limit for a number whose steps are often equal, as those of a dose or a counter are."""
MIN_POINT_MASS_SHARE = 0.25


class FeatureModel(StoredModel):
    """Chooses one of `masses` or else a continuous value. A category has only masses; most numbers have none.

    A row's state is the encoding of its value, followed by the state of `continuous`.
    """

    masses: StoredArray = stored_as("masses")
    choice: DiscreteModel | None = stored_as("choice")
    continuous: ContinuousModel | None = stored_as("continuous")
    marginal: QuantileCurve | None = stored_as("marginal")
    """Only for a number, whose normal score is part of its encoding."""
    step: float = stored_as("step")

    @classmethod
    def fit(cls, context: TrainingContext, values: FloatArray, feature: Feature) -> Self:
        masses = np.arange(float(len(feature.levels))) if feature.levels else _find_point_masses(context, values)
        choices = np.where(np.isnan(values), np.nan, _find_choices(values, masses))
        remainder = np.where(choices == len(masses), values, np.nan)
        if has_remainder := not np.isnan(remainder).all():
            choice_count = len(masses) + 1
        else:
            choice_count = len(masses := masses if len(masses) else np.zeros(1))
        has_choice = choice_count > 1 and not np.isnan(values).all()
        return cls(
            masses=masses,
            choice=DiscreteModel.fit(context, choices, choice_count) if has_choice else None,
            continuous=ContinuousModel.fit(context, remainder) if has_remainder else None,
            marginal=None if feature.levels else QuantileCurve.fit(values, context.people, max_knots=20),
            step=feature.step,
        )

    @property
    def choice_count(self) -> int:
        return len(self.masses) + (self.continuous is not None)

    @property
    def encoding_width(self) -> int:
        return self.choice_count + 2 * (self.marginal is not None)

    @property
    def state_width(self) -> int:
        return self.encoding_width + (self.continuous.state_width if self.continuous else 0)

    def encode(self, values: FloatArray) -> FloatArray:
        """Return the one-hot choice of each of `values`, then a number's normal score and its absolute value."""
        one_hot = encode_one_hot(np.where(np.isnan(values), -1, _find_choices(values, self.masses)), self.choice_count)
        if self.marginal is None:
            return one_hot
        scores = np.nan_to_num(self.marginal.compute_scores(values))
        return np.column_stack([one_hot, scores, np.abs(scores)])

    def build_predictors(self, encodings: FloatArray, summaries: FloatArray) -> FloatArray:
        """Return what later features are predicted from: this row's `encodings`, the last row's, and their mean."""
        columns = slice(0 if self.choice else self.choice_count, self.encoding_width)
        return np.hstack([encodings[:, columns], summaries[:, LAST, columns], summaries[:, MEAN, columns]])

    def sample(
        self, context: RowContext, summaries: FloatArray, bounds: FloatArray, rng: np.random.Generator
    ) -> tuple[FloatArray, FloatArray]:
        """Return the rows' values, within the `(2, rows)` `bounds` where possible, and their states."""
        is_preferred = (bounds[0, :, None] <= self.masses) & (self.masses <= bounds[1, :, None])
        values, own_summaries = np.full(len(is_preferred), np.nan), summaries[..., self.encoding_width :]
        continuous_states, choices = own_summaries[:, LAST], np.zeros(len(values), np.intp)
        if self.continuous:
            values, continuous_states = self.continuous.sample(context, own_summaries, bounds, rng)
            values = round_to_step(values, self.step)
            is_preferred = np.column_stack([is_preferred, np.ones(len(values), bool)])
        if self.choice:
            choices = self.choice.sample(context, summaries[..., : self.choice_count], is_preferred, rng)
        is_continuous = choices == len(self.masses)
        values = np.where(is_continuous, values, np.append(self.masses, np.nan)[choices])
        if context.positions[0]:  # As in training, a mass repeats the previous row's continuous state.
            continuous_states = np.where(is_continuous[:, None], continuous_states, own_summaries[:, LAST])
        return values, np.hstack([self.encode(values), continuous_states])


def _find_choices(values: FloatArray, masses: FloatArray) -> FloatArray:
    """Return the index of each of `values` in the sorted `masses`, or `len(masses)` if it is none of them."""
    indices = np.searchsorted(masses, values - 1e-9 * np.abs(values))
    is_mass = np.abs(np.append(masses, np.inf)[indices] - values) <= 1e-9 * np.abs(values)
    return np.where(is_mass, indices, len(masses)).astype(float)


def _find_point_masses(context: TrainingContext, values: FloatArray) -> FloatArray:
    """Return the shared values of a number that has only a few, otherwise those that are very frequent."""
    steps = np.diff(values)[context.positions[1:] > 0]
    step_counts = np.unique(steps[~np.isnan(steps)], return_counts=True)[1]
    max_count = MAX_STATE_VALUES if step_counts.max(initial=0) >= 0.4 * step_counts.sum() else MAX_DISCRETE_VALUES
    people, values = context.people.select_rows(is_known := ~np.isnan(values)), values[is_known]
    distinct, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    is_shared = people.count_by_group(codes, len(distinct)) >= people.min_people
    is_discrete = is_shared.sum() <= max_count and counts[is_shared].sum() >= 0.9 * len(values)
    return distinct[is_shared & (is_discrete | (counts >= MIN_POINT_MASS_SHARE * len(values)))]
