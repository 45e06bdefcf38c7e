"""Perturbation of the quantities that too few people share, so that no generator can store them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ctsyn_core.table.features import Feature, FloatArray, is_modeled_as_number
from ctsyn_core.table.people import People

_MIN_POINT_MASS_ROWS = 3


def blur_rare_quantities(
    values: FloatArray, features: Sequence[Feature], people: People, target: int | None = None
) -> FloatArray:
    """Return a copy of `values` in which every point mass and both tails rest on at least `min_people` people."""
    blurred, rng = values.copy(), np.random.default_rng(0)
    for index, feature in enumerate(features):
        is_known = ~np.isnan(values[:, index])
        holders = people.select_rows(is_known)
        if not feature.levels and holders.count >= holders.min_people:
            column = _jitter_rare_ties(values[is_known, index], holders, rng)
            blurred[is_known, index] = -_shrink_upper_tail(-_shrink_upper_tail(column, holders), holders) + 0.0
        elif feature.levels and index != target and is_modeled_as_number(feature):
            blurred[is_known, index] = _shuffle_rare_ranks(values[is_known, index], holders, rng)
    return blurred


def _shuffle_rare_ranks(ranks: FloatArray, people: People, rng: np.random.Generator) -> FloatArray:
    """Pool each rare rank of a scale with the nearest common one, and shuffle the ranks within each pool."""
    common = np.flatnonzero(people.count_by_group(ranks) >= people.min_people)
    pools = common[np.abs(ranks[:, None] - common).argmin(axis=1)] if len(common) else np.zeros(len(ranks))
    shuffled = np.empty_like(ranks)
    shuffled[np.argsort(pools, kind="stable")] = ranks[np.lexsort([rng.random(len(ranks)), pools])]
    return shuffled


def _jitter_rare_ties(column: FloatArray, people: People, rng: np.random.Generator) -> FloatArray:
    """Spread the rows of each value that many rows but few people have over the interval between its neighbors."""
    distinct, codes, row_counts = np.unique(column, return_inverse=True, return_counts=True)
    is_rare_tie = (row_counts >= _MIN_POINT_MASS_ROWS) & (people.count_by_group(codes) < people.min_people)
    neighbors = np.pad(distinct, 1, mode="edge")
    return np.where(is_rare_tie[codes], rng.uniform(neighbors[codes], neighbors[codes + 2]), column)


def _shrink_upper_tail(column: FloatArray, people: People) -> FloatArray:
    """Scale down what exceeds the `min_people`-th highest person, if it spans more than all other values do."""
    threshold = np.sort(pd.Series(column).groupby(people.indices).max())[-people.min_people]
    tail_width, body_width = column.max() - threshold, threshold - column.min()
    if tail_width <= body_width:
        return column
    if not body_width and people.count_in_rows(column == threshold) < people.min_people:
        return np.full_like(column, column.mean())  # Scaling by 0 would give every row one person's exact value.
    return np.where(column > threshold, threshold + (column - threshold) * (body_width / tail_width), column)
