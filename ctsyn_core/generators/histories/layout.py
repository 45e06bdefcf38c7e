"""The split of a table with several rows a subject into a parent table of subjects and a child table of rows."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from ctsyn_core.generators.histories.accumulation import compute_level_ranks, select_first_values
from ctsyn_core.generators.histories.children import FeatureTable
from ctsyn_core.serialization.keys import StoredModel, stored_as
from ctsyn_core.table.codec import TableCodec
from ctsyn_core.table.features import Feature, FloatArray
from ctsyn_core.table.people import IndexArray, People

MIN_ORDERED_SHARE = 0.95


class HistoryLayout(StoredModel):
    """Holds indices into `TableCodec.features`."""

    parent_indices: list[int] = stored_as("parent_indices")
    child_indices: list[int] = stored_as("child_indices")
    blank_levels: dict[int, int] = stored_as("blank_levels")
    """The constant or time categories that are blank in only some of a subject's rows.

    Their levels are modeled without blanks, and an additional child feature for each marks the blank rows.
    """

    @classmethod
    def fit(cls, codec: TableCodec, values: FloatArray, people: People) -> Self:
        constants, parent_indices, blank_levels = codec.card.subject_level_columns, [], {}
        for index, feature in enumerate(codec.features):
            is_blank = values[:, index] == (feature.levels.index("") if "" in feature.levels else np.nan)
            if feature.role == "status":
                is_blank = values[:, index] > 0
            is_partly_blank = (is_blank != is_blank[people.first_rows][people.indices]).any()
            if feature.column in constants and not (feature.role == "status" and is_partly_blank):
                parent_indices.append(index)
            if feature.role == "value" and is_partly_blank and feature.column in (*constants, codec.card.time):
                blank_levels[index] = feature.levels.index("")
        child_indices = [index for index in range(values.shape[1]) if index not in parent_indices]
        return cls(parent_indices=parent_indices, child_indices=child_indices, blank_levels=blank_levels)

    def split_values(
        self, features: Sequence[Feature], values: FloatArray, people: People
    ) -> tuple[FeatureTable, FeatureTable]:
        """Return the parent table, with each subject's first known values, and the child table."""
        indices = list(self.blank_levels)
        is_blank, values = values[:, indices] == list(self.blank_levels.values()), values.copy()
        values[:, indices] = np.where(is_blank, np.nan, values[:, indices])
        flags = [Feature(column=features[i].column, text=features[i].text, levels=("filled", "")) for i in indices]
        parents = select_first_values(values[:, self.parent_indices], people)
        children = np.hstack([values[:, self.child_indices], is_blank])
        return (
            FeatureTable([features[index] for index in self.parent_indices], parents),
            FeatureTable([*(features[index] for index in self.child_indices), *flags], children),
        )

    def join_values(self, parents: FloatArray, children: FloatArray) -> FloatArray:
        """The inverse of `split_values`. `parents` has the parent of each row of `children`."""
        values = np.empty((len(children), len(self.parent_indices) + len(self.child_indices)))
        values[:, self.parent_indices] = parents[:, : len(self.parent_indices)]
        values[:, self.child_indices], flags = np.hsplit(children, [len(self.child_indices)])
        for (index, blank_level), is_blank in zip(self.blank_levels.items(), flags.T, strict=True):
            values[is_blank > 0, index] = blank_level
        return values


def find_time_feature(codec: TableCodec) -> int | None:
    """Return the index in `codec.features` of the card's time, unless there is none or a rule derives it."""
    index = codec.feature_index.value_features.get(codec.card.time or "")
    return codec.modeled_indices.index(index) if index is not None and index in codec.modeled_indices else None


def sort_histories(codec: TableCodec, values: FloatArray, people: People) -> IndexArray:
    """Return the order of the modeled `values` by subject and time.

    A row without a time follows the one above it or, if the file lists the newest rows first, the one below it.
    """
    order = np.argsort(people.indices, kind="stable")
    if (index := find_time_feature(codec)) is None:
        return order
    feature, times = codec.features[index], values[:, index]
    times = np.where(times == (feature.levels.index("") if "" in feature.levels else np.nan), np.nan, times)
    if feature.levels and not feature.ordered:
        times = np.append(compute_level_ranks(times, people), np.nan)[np.nan_to_num(times, nan=-1).astype(int)]
    if find_direction(times, people) < 0:
        order = order[np.lexsort([-order, people.indices[order]])]
    times, subjects = times[order], people.indices[order]
    is_source = ~np.isnan(times) | (np.diff(subjects, prepend=-1) != 0)
    times = times[np.maximum.accumulate(np.where(is_source, np.arange(len(times)), 0))]
    return order[np.lexsort([np.nan_to_num(times, nan=-np.inf), subjects])]


def find_direction(times: FloatArray, people: People) -> int:
    """Return 1 if the known `times` ascend within subjects, -1 if they descend, and 0 if they are in no order."""
    rows = np.flatnonzero(~np.isnan(times))
    rows = rows[np.argsort(people.indices[rows], kind="stable")]
    steps = np.diff(times[rows])[np.diff(people.indices[rows]) == 0]
    required_count = MIN_ORDERED_SHARE * np.count_nonzero(steps)
    return 1 if (steps > 0).sum() >= required_count else -1 if (steps < 0).sum() >= required_count else 0
