"""Marginal distributions within the levels of a category, for a number such as the result of one of several tests."""

from collections.abc import Callable
from typing import Self

import numpy as np
import pandas as pd

from ctsyn_core.generators.histories.context import RowContext, TrainingContext
from ctsyn_core.generators.histories.quantiles import QuantileCurve
from ctsyn_core.serialization.keys import StoredModel, stored_as
from ctsyn_core.table.features import FloatArray
from ctsyn_core.table.people import IndexArray

MIN_EXPLAINED_SHARE = 0.6
MIN_STRATUM_ROWS = 10
MAX_STRATA = 30


class StratifiedMarginal(StoredModel):
    """Stratum 0 has the pooled distribution. It holds the rows of all other levels, and all rows without `category`."""

    category: int | None = stored_as("category")
    """An index into `RowContext.categories`."""
    levels: list[int] = stored_as("levels")
    """The level of each stratum after the first."""
    curves: list[QuantileCurve] = stored_as("curves")

    @classmethod
    def fit(cls, context: TrainingContext, values: FloatArray) -> Self:
        """Stratify by the category that explains most of the variance of the ranks, if it explains enough."""
        people, pooled, is_known = context.people, QuantileCurve.fit(values, context.people), ~np.isnan(values)
        scores, best_share, best_index = pd.Series(pooled.compute_scores(values)), MIN_EXPLAINED_SHARE, None
        best_levels: list[int] = []
        for index, codes in enumerate(context.categories):
            counts, holder_counts = np.bincount(codes[is_known]), people.count_by_group(np.where(is_known, codes, -1))
            is_large = (counts >= MIN_STRATUM_ROWS) & (holder_counts >= people.min_people)
            levels = np.argsort(-counts * is_large, kind="stable")[: min(is_large.sum(), MAX_STRATA)]
            errors = scores - scores.groupby(np.where(np.isin(codes, levels), codes, -1)).transform("mean")
            if (share := 1 - errors.var() / (scores.var() + 1e-12)) > best_share and len(levels) > 1:
                best_share, best_index, best_levels = share, index, levels.tolist()
        marginal = cls(category=best_index, levels=best_levels, curves=[pooled])
        strata = marginal.assign_strata(context)
        for stratum in range(1, len(best_levels) + 1):
            marginal.curves.append(QuantileCurve.fit(np.where(strata == stratum, values, np.nan), people))
        return marginal

    def assign_strata(self, context: RowContext) -> IndexArray:
        if self.category is None:
            return np.zeros(len(context.positions), np.intp)
        return (context.categories[self.category][:, None] == self.levels) @ np.arange(1, len(self.levels) + 1)

    def transform(
        self, function: Callable[[QuantileCurve, FloatArray], FloatArray], values: FloatArray, strata: IndexArray
    ) -> FloatArray:
        """Apply `function` to the `values` of each stratum, with that stratum's curve."""
        results = np.empty(len(values))
        for stratum in np.unique(strata).tolist():
            results[strata == stratum] = function(self.curves[stratum], values[strata == stratum])
        return results
