"""The generator for a table with several rows a subject: a table generator for subjects, then their children."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from ctsyn_core.generators.base import GeneratorContext, GeneratorState, TableGenerator
from ctsyn_core.generators.histories.children import ChildrenModel, FeatureTable
from ctsyn_core.generators.histories.imputer import HistoryImputer
from ctsyn_core.generators.histories.layout import HistoryLayout, find_time_feature, sort_histories
from ctsyn_core.generators.histories.scheduled_times import impute_scheduled_times
from ctsyn_core.generators.registry import fit_generator, load_generator
from ctsyn_core.progress import ProgressCallback, scale_progress
from ctsyn_core.sampling.histories import Histories, RowPenaltyFunction
from ctsyn_core.serialization.keys import StoredModel, stored_as
from ctsyn_core.table.blurring import blur_rare_quantities
from ctsyn_core.table.codec import TableCodec
from ctsyn_core.table.columns import ColumnCodec
from ctsyn_core.table.features import Feature, FeatureConditions, FloatArray
from ctsyn_core.table.intervals import UNBOUNDED, Mask
from ctsyn_core.table.people import IndexArray, People

MAX_TRAINING_ROWS = 30_000
MIN_TRAINING_SUBJECTS = 50


class GroupedHeader(StoredModel):
    layout: HistoryLayout = stored_as("layout")
    children: ChildrenModel = stored_as("children")
    imputer: HistoryImputer = stored_as("imputer")
    parent_features: list[Feature] = stored_as("parent_features")
    """The subject's constant features, followed by those that `children` adds."""
    fixed_values: dict[int, float] = stored_as("fixed_values")
    """The value of each of `parent_features` in which all subjects agree. The table generator models the others."""
    mean_row_count: float = stored_as("mean_row_count", ge=1)

    @property
    def free_indices(self) -> list[int]:
        return [index for index in range(len(self.parent_features)) if index not in self.fixed_values]


@dataclass(frozen=True)
class GroupedGenerator:
    """A `HistoryGenerator`. `parent_generator` is fitted on one row for each subject."""

    name: ClassVar[str] = "grouped"

    codec: TableCodec
    header: GroupedHeader
    parent_generator: TableGenerator

    @classmethod
    def fit(cls, context: GeneratorContext, values: FloatArray, people: People, progress: ProgressCallback) -> Self:
        """Fit to the full `values`, which have a column for each of `codec.columns.features`."""
        codec, values = context.codec, _to_modeled_without_gaps(context.codec, values)
        order = sort_histories(codec, values, people)
        order = order[_select_training_subjects(people, context.settings.seed)[people.indices[order]]]
        values, people = values[order], people.select_rows(order)
        layout, row_counts = HistoryLayout.fit(codec, values, people), np.bincount(people.indices)
        parents, children = layout.split_values(codec.features, values, people)
        time_index = find_time_feature(codec)
        full_indices = [codec.modeled_indices[index] for index in layout.child_indices]
        bounds = {
            child: codec.value_ranges.get(index, UNBOUNDED)
            for child, index in enumerate(full_indices)
            if children.features[child] == codec.columns.features[index]  # A rule's gap or ratio has no known range.
        }
        children_model, added = ChildrenModel.fit(
            parents,
            children,
            row_counts,
            time_index=None if time_index is None else layout.child_indices.index(time_index),
            bounds=bounds,
            min_people=people.min_people,
            progress=scale_progress(progress, 0, 0.3),
        )
        one_row_each = People.from_row_count(people.count, people.min_people)
        parents = FeatureTable([*parents.features, *added.features], np.hstack([parents.values, added.values]))
        parent_values = blur_rare_quantities(parents.values, parents.features, one_row_each)
        header = GroupedHeader(
            layout=layout,
            children=children_model,
            imputer=HistoryImputer.fit(codec.features, values, people, layout.parent_indices),
            parent_features=list(parents.features),
            fixed_values=_find_fixed_values(parents.values, parent_values, people.min_people),
            mean_row_count=row_counts.mean(),
        )
        parent_context, parent_progress = _create_parent_context(context, header), scale_progress(progress, 0.3, 1)
        parent_generator = fit_generator(parent_context, parent_values[:, header.free_indices], parent_progress)
        # The round trip gives the arrays the memory layout of a loaded model's, so both sample the same rows.
        return cls(codec, GroupedHeader.model_validate(header.model_dump(mode="json")), parent_generator)

    @property
    def mean_row_count(self) -> float:
        return self.header.mean_row_count

    @property
    def allows_time_ties(self) -> bool:
        return self.header.children.allows_time_ties

    def sample_histories(
        self,
        subject_count: int,
        allowed: FeatureConditions,
        compute_penalties: RowPenaltyFunction,
        *,
        restricts_rows: bool,
        max_row_count: float,
        rng: np.random.Generator,
    ) -> Histories:
        header, layout, free_indices = self.header, self.header.layout, self.header.free_indices
        parent_allowed = {
            free_indices.index(parent): allowed[index]
            for parent, index in enumerate(layout.parent_indices)
            if index in allowed and parent in free_indices and allowed[index] != [(layout.blank_levels.get(index),) * 2]
        }
        parents = np.empty((subject_count, len(header.parent_features)))
        parents[:, list(header.fixed_values)] = list(header.fixed_values.values())
        parents[:, free_indices] = self.parent_generator.sample(subject_count, parent_allowed, rng=rng)
        child_allowed = {child: allowed[index] for child, index in enumerate(layout.child_indices) if index in allowed}

        def compute_child_penalties(groups: IndexArray, rows: FloatArray, previous: FloatArray | None) -> FloatArray:
            join_values = partial(layout.join_values, parents[groups])
            return compute_penalties(join_values(rows), None if previous is None else join_values(previous))

        children, groups = header.children.sample(
            parents, child_allowed if restricts_rows else {}, compute_child_penalties, rng, max_position=max_row_count
        )
        return Histories(layout.join_values(parents[groups], children), groups)

    def impute_histories(self, known: FloatArray, people: People) -> FloatArray:
        """Replace the NaNs of `known`, whose rows belong to `people` and may be in any order, with point estimates."""
        estimates, index = self._apply_imputer(known, people), find_time_feature(self.codec)
        accumulator = next((column.accumulator for column in self.header.children.columns if column.is_time), None)
        if index is None or accumulator is None or accumulator.schedule is None or not np.isnan(known[:, index]).any():
            return estimates
        known, is_category = known.copy(), bool(self.codec.features[index].levels)
        known[:, index] = impute_scheduled_times(
            accumulator, known[:, index], estimates[:, index], people, is_category=is_category
        )
        return self._apply_imputer(known, people)  # The times decide which rows are neighbors.

    def _apply_imputer(self, known: FloatArray, people: People) -> FloatArray:
        order, result = sort_histories(self.codec, known, people), np.empty_like(known)
        result[order] = self.header.imputer.impute(self.codec.features, known[order], people.select_rows(order))
        return result

    def get_state(self) -> GeneratorState:
        parent_header, tensors = self.parent_generator.get_state()
        parent = {"name": self.parent_generator.name, "state": parent_header}
        return self.header.model_dump(mode="json") | {"parent_generator": parent}, tensors

    @classmethod
    def from_state(cls, context: GeneratorContext, state: GeneratorState) -> Self:
        fields: dict[str, Any] = dict(state[0])
        parent = fields.pop("parent_generator")
        header = GroupedHeader.model_validate(fields)
        parent_context = _create_parent_context(context, header)
        return cls(context.codec, header, load_generator(parent["name"], parent_context, (parent["state"], state[1])))


def _select_training_subjects(people: People, seed: int) -> Mask:
    """Return a mask of all subjects or, in a large table, of a random subset with about `MAX_TRAINING_ROWS` rows."""
    order = np.random.default_rng(seed).permutation(people.count)
    count = np.searchsorted(np.bincount(people.indices)[order].cumsum(), MAX_TRAINING_ROWS, side="right")
    return np.argsort(order) < max(int(count), MIN_TRAINING_SUBJECTS)


def _to_modeled_without_gaps(codec: TableCodec, values: FloatArray) -> FloatArray:
    """Keep the values that a conditional rule would write, because a history's later rows depend on them."""
    modeled, indices = codec.to_modeled(values), codec.modeled_indices
    is_unchanged = np.array(
        [codec.columns.features[i] == feature for i, feature in zip(indices, codec.features, strict=True)], bool
    )
    return np.where(np.isnan(modeled) & is_unchanged, values[:, indices], modeled)


def _find_fixed_values(values: FloatArray, blurred: FloatArray, min_people: int) -> dict[int, float]:
    """Map each feature with one `blurred` value to it or, if fewer than `min_people` have that value, to its mean."""
    fixed_values = {}
    for index, column in enumerate(blurred.T):
        if len(distinct := np.unique(column[~np.isnan(column)])) <= 1:
            is_shared = np.isin(values[:, index], distinct).sum() >= min_people
            fixed_values[index] = float(
                distinct.sum() if is_shared or not len(distinct) else np.nanmean(values[:, index])
            )
    return fixed_values


def _create_parent_context(context: GeneratorContext, header: GroupedHeader) -> GeneratorContext:
    """Return a context whose codec has only the parent generator's features, and no rules."""
    features = [header.parent_features[index] for index in header.free_indices]
    fields: dict[str, Any] = {name: getattr(context.codec.columns, name) for name in ColumnCodec.model_fields}
    fields["features"] = features
    columns = ColumnCodec.model_construct(**fields)
    return replace(context, codec=TableCodec(columns=columns, rules=[], rules_off=[], notes=[], value_ranges={}))
