"""Matches the columns and levels of a similar table to the user's, by their texts and their values."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from operator import eq

import numpy as np
from scipy.optimize import linear_sum_assignment

from ctsyn_core.model.embedding.text_encoder import embed_texts
from ctsyn_core.table.features import Feature, FloatArray
from ctsyn_core.table.ks_distance import compute_ks_distance

MIN_SIMILARITY, MAX_USUAL_SIMILARITY = 0.15, 0.5
TARGET_BONUS = 1.0
"""A study of the same subject usually has the same outcome, and its relations are the most useful."""
MAX_DISTANCE = 0.4
"""Clear texts outweigh this, since a unit can also shift the values, as degrees Fahrenheit do."""


@dataclass(frozen=True)
class ObservedColumn:
    feature: Feature
    values: FloatArray

    @property
    def is_numeric(self) -> bool:
        levels = self.feature.levels
        return not levels or (self.feature.ordered and len(levels) > 2 and "" not in levels)

    @cached_property
    def present_values(self) -> FloatArray:
        return self.values[~np.isnan(self.values)]

    @cached_property
    def relative_values(self) -> FloatArray:
        """The sorted `present_values`, divided by their mean magnitude."""
        return np.sort(self.present_values) / np.abs(self.present_values).mean()

    @property
    def level_shares(self) -> FloatArray:
        counts = np.bincount(self.present_values.astype(int), minlength=len(self.feature.levels))
        return counts / counts.sum()


def match_columns(
    columns: Sequence[ObservedColumn],
    own_columns: Sequence[ObservedColumn],
    fixed: Mapping[int, int | None],
    target: str | None,
) -> dict[int, int]:
    """Map indices of `columns` to those of `own_columns`, one to one. `fixed` has the matches that the user decided."""
    scores = _score_pairs(columns, own_columns) + [TARGET_BONUS * (own.feature.column == target) for own in own_columns]
    scores[list(fixed)] = scores[:, [index for index in fixed.values() if index is not None]] = 0
    gains = scores.clip(min=0)
    pairs = zip(*linear_sum_assignment(gains, maximize=True), strict=True)
    matches = {int(index): int(own_index) for index, own_index in pairs if gains[index, own_index]} | dict(fixed)
    return {index: own_index for index, own_index in sorted(matches.items()) if own_index is not None}


def recode_levels(column: ObservedColumn, own_column: ObservedColumn) -> FloatArray:
    """Return the values of `column` as level indices of `own_column`, with NaN for a level that has no match."""
    feature, own_feature = column.feature, own_column.feature
    scores = _compare_texts(feature.labels, own_feature.labels)
    scores += 0.3 * np.equal.outer(*(np.char.lower(each.levels) for each in (feature, own_feature)))
    scores -= 0.5 * np.abs(np.subtract.outer(column.level_shares, own_column.level_shares))
    indices, own_indices = linear_sum_assignment(scores, maximize=True)
    recoded = np.full(len(feature.levels) + 1, np.nan)
    recoded[indices] = own_indices
    return recoded[np.nan_to_num(column.values, nan=-1).astype(int)]


def _score_pairs(columns: Sequence[ObservedColumn], own_columns: Sequence[ObservedColumn]) -> FloatArray:
    """Return `(columns, own_columns)` scores, positive for likely matches. The weights are a logistic regression's."""
    texts, own_texts = ([column.feature.text for column in side] for side in (columns, own_columns))
    # Names are often opaque abbreviations, so the descriptions are also compared without them.
    descriptions = ([text.partition(": ")[2] or text for text in side] for side in (texts, own_texts))
    similarities = (_compare_texts(texts, own_texts) + _compare_texts(*descriptions)) / 2
    # All columns of one subject resemble each other, so only the excess over their usual similarity counts.
    usual = np.minimum((similarities.mean(0) + similarities.mean(1, keepdims=True)) / 2, MAX_USUAL_SIMILARITY)
    prefixes = np.array([[_compare_names(column, own) for own in own_columns] for column in columns])
    distances = np.array([[_measure_distance(column, own) for own in own_columns] for column in columns])
    is_plausible = (similarities > MIN_SIMILARITY) | (prefixes > 0.5)
    return np.where(is_plausible, 12.5 * (similarities - usual) + 3.5 * prefixes - 8.8 * distances + 0.8, -np.inf)


def _compare_texts(texts: Sequence[str], own_texts: Sequence[str]) -> FloatArray:
    embeddings = embed_texts([*texts, *own_texts]).double().numpy()
    return embeddings[: len(texts)] @ embeddings[len(texts) :].T


def _compare_names(column: ObservedColumn, own_column: ObservedColumn) -> float:
    """Return the common prefix's share of the shorter name. A name such as "V1" is no evidence."""
    names = [re.sub(r"[\W\d_]", "", each.feature.column.casefold()) for each in (column, own_column)]
    length = sum(takewhile(bool, map(eq, *names, strict=False)))
    return length / min(map(len, names)) if length > 1 else 0


def _measure_distance(column: ObservedColumn, own_column: ObservedColumn) -> float:
    """Return the Kolmogorov-Smirnov distance of the values relative to their mean, which ignores their unit."""
    if column.is_numeric != own_column.is_numeric or column.feature.scale != own_column.feature.scale:
        return np.inf
    if not column.is_numeric:
        return 0.25 + 0.2 * abs(np.log(len(column.feature.levels) / len(own_column.feature.levels)))
    return min(compute_ks_distance(column.relative_values, own_column.relative_values), MAX_DISTANCE)
