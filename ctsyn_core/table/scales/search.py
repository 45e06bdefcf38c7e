"""The search for numbers whose location, spread or slopes differ between the levels of a category or clustering."""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from ctsyn_core.serialization.keys import StoredModel, stored_as
from ctsyn_core.table.features import Feature, FloatArray
from ctsyn_core.table.people import People
from ctsyn_core.table.scales import evidence
from ctsyn_core.table.scales.clusters import find_clusterings

MIN_HETEROGENEITY_GAIN = 0.04
"""In nats per row. Smaller differences in spread or slope are left to the networks, however significant."""
EVIDENCE_MARGIN = 2.5
"""Added to the log of the candidate count, so that about 1% of tables of independent columns get a scale."""
MIN_CLUSTER_GAIN = 0.15
"""In nats per row beyond the best category, which is preferred to clusters that repeat it."""
MIN_VALUE_COUNT = 20
MAX_MODE_SHARE = 0.2
MAX_UNLABELED_SHARE = 0.07
MAX_CROSSED_CATEGORIES = 5
MAX_REGRESSION_LEVELS = 12
MIN_REGRESSION_PEOPLE = 10
MAX_REGRESSION_ROWS = 2000
MAX_LOCATION_ROWS = 20_000

type Predictor = tuple[int, int | None]
"""A quantity, or a category with one of its levels as an indicator."""


class LevelScale(StoredModel):
    """The quantity `response` has its own distribution, and slopes on `predictors`, in each level of `category`."""

    response: int = stored_as("response", ge=0)
    category: int = stored_as("category", ge=0)
    subcategory: int | None = stored_as("subcategory", None, ge=0)
    """If given, a level is a combination of the levels of both categories."""
    predictors: tuple[Predictor, ...] = stored_as("predictors", ())
    is_decisive: bool = stored_as("is_decisive")
    """Whether the levels shape the overall distribution of `response`, rather than vary within it."""
    column: str = stored_as("column")
    text: str = stored_as("text")

    @property
    def id(self) -> str:
        return f"scale({self.column})"

    @property
    def keys(self) -> tuple[int, ...]:
        return (self.category,) if self.subcategory is None else (self.category, self.subcategory)

    def matches(self, entry: str) -> bool:
        """Whether `entry` of a card's `rules_off` refers to this scale."""
        return entry == self.id


def combine_levels(keys: Sequence[int], features: Sequence[Feature], values: FloatArray) -> FloatArray:
    """Return each row's row-major index among the combinations of the levels of `keys`, or NaN if one is unknown."""
    levels = np.zeros(len(values))
    for key in keys:
        levels = levels * len(features[key].levels) + values[:, key]
    return levels


class DiscoveredScales(NamedTuple):
    """`features` and `values` are the table's, followed by a category for each clustering that a scale uses."""

    scales: list[LevelScale]
    """Each scale precedes those that have its response as a predictor."""
    features: list[Feature]
    values: FloatArray


def discover_scales(
    features: Sequence[Feature],
    values: FloatArray,
    people: People,
    rules_off: Sequence[str] = (),
    target: int | None = None,
) -> DiscoveredScales:
    """Return at most one scale for each quantity in the `(rows, features)` `values`, except those in `rules_off`."""
    responses = [i for i, feature in enumerate(features) if not feature.levels and _is_continuous(values[:, i])]
    table_feature_count, features = len(features), list(features)
    if not responses:
        return DiscoveredScales([], features, values)
    for group, labels in find_clusterings(values, responses, people):
        name = f"the clusters of {' and '.join(features[i].column for i in group)}"
        levels = tuple(f"cluster {index}" for index in range(int(np.nanmax(labels)) + 1))
        features.append(Feature(column=name, text=name, levels=levels))
        values = np.column_stack([values, labels])
    scales = _ScaleSearch(features, values, people, responses, table_feature_count).find_scales(target)
    scales = [scale for scale in scales if not any(map(scale.matches, rules_off))]
    used_indices = sorted({*range(table_feature_count), *(scale.category for scale in scales)})
    scales = [scale.model_copy(update={"category": used_indices.index(scale.category)}) for scale in scales]
    return DiscoveredScales(scales, [features[i] for i in used_indices], values[:, used_indices])


def _is_continuous(column: FloatArray) -> bool:
    counts = np.unique(column[~np.isnan(column)], return_counts=True)[1]
    return bool(counts.sum() >= MIN_VALUE_COUNT and counts.max() <= MAX_MODE_SHARE * counts.sum())


class _Candidate(NamedTuple):
    gain: float  # per row
    position: int  # in the list of responses
    category: int
    is_shifted: bool  # whether the location gain alone suffices
    is_decisive: bool
    slope_gains: FloatArray | None  # for each predictor, or None if the category has too few or too many levels
    subcategory: int | None = None


class _ScaleSearch:
    """Screens all pairs of a response and a category at once, and verifies each response's best on held-out rows."""

    def __init__(
        self,
        features: list[Feature],
        values: FloatArray,
        people: People,
        responses: list[int],
        table_feature_count: int,
    ) -> None:
        from scipy.special import ndtri  # slow to import, and `inspect` needs it only with --explain

        self.features, self.responses, self.table_feature_count = features, responses, table_feature_count
        order = np.random.default_rng(0).permutation(len(values))[:MAX_LOCATION_ROWS]
        values, people = values[order], people.select_rows(order)
        ranks = pd.DataFrame(values).rank().to_numpy()
        scores = ndtri((ranks - 0.5) / np.maximum((~np.isnan(values)).sum(axis=0), 1))
        self.levels = {i: np.nan_to_num(values[:, i], nan=-1).astype(int) for i, f in enumerate(features) if f.levels}
        self.all_values = values
        self.all_scores, self.all_numbers = scores[:, responses], values[:, responses]
        self.rows = np.arange(min(len(values), MAX_REGRESSION_ROWS))
        self.people, self.scores = people.select_rows(self.rows), self.all_scores[self.rows]
        self.frequent_levels = {i: self._find_frequent_levels(i) for i in self.levels}
        self.predictors: list[Predictor] = [(i, None) for i in range(table_feature_count) if i not in self.levels]
        for i, levels in self.frequent_levels.items():
            if i < table_feature_count:  # One indicator suffices for two levels.
                self.predictors += [(i, level) for level in (levels[1:] if len(features[i].levels) == 2 else levels)]
        self.sources = np.array([i for i, _ in self.predictors])
        self.values, is_numeric = values[self.rows], [level is None for _, level in self.predictors]
        indicators = self.values[:, self.sources] == [-1 if level is None else level for _, level in self.predictors]
        self.raw_design = np.where(is_numeric, self.values[:, self.sources], indicators)
        design = np.nan_to_num(np.where(is_numeric, scores[self.rows][:, self.sources], indicators))
        self.design = design - design.mean(axis=0)

    def find_scales(self, target: int | None) -> list[LevelScale]:
        scales: list[LevelScale] = []
        for candidate in sorted(self._screen_candidates(target), key=lambda candidate: -candidate.gain):
            response, category = self.responses[candidate.position], candidate.category
            # Excluding the earlier responses keeps the dependencies acyclic.
            is_eligible = ~np.isin(self.sources, [response, category, *(scale.response for scale in scales)])
            verified = self._verify_heterogeneity(candidate, is_eligible)
            predictors, slope = verified or ([], None)
            is_supported = candidate.is_shifted or verified is not None
            if not candidate.is_decisive and (not is_supported or self._is_tied(candidate, predictors)):
                continue
            column, group = self.features[response].column, self.features[category].column
            if candidate.subcategory is not None:
                group += f" and {self.features[candidate.subcategory].column}"
            is_cluster = category >= self.table_feature_count
            text = f"{column} has its own scale in each {'of' if is_cluster else 'level of'} {group}"
            if slope is not None:
                text += f", and its own slope on {self.features[self.sources[slope]].column}"
            chosen = tuple(self.predictors[index] for index in predictors)
            scales.append(
                LevelScale(
                    response=response,
                    category=category,
                    subcategory=candidate.subcategory,
                    predictors=chosen,
                    is_decisive=candidate.is_decisive,
                    column=column,
                    text=text,
                )
            )
        return scales[::-1]

    def _is_tied(self, candidate: _Candidate, predictors: list[int]) -> bool:
        """Whether moving the response alone would loosen its relations, between values or between normal scores."""
        response, levels = self.responses[candidate.position], self.levels[candidate.category][self.rows]
        others = [i for i, (source, level) in enumerate(self.predictors) if level is None and source != response]
        others = [index for index in others if index not in predictors]
        spaces = (self.scores[:, candidate.position], self.design), (self.values[:, response], self.raw_design)
        return any(evidence.is_tied_to_others(y, x[:, predictors], x[:, others], levels) for y, x in spaces)

    def _find_frequent_levels(self, category: int) -> list[int]:
        counts = self.people.count_by_group(self.levels[category][self.rows])
        levels = np.flatnonzero(counts >= max(MIN_REGRESSION_PEOPLE, self.people.min_people)).tolist()
        return levels if 2 <= len(levels) <= MAX_REGRESSION_LEVELS else []

    def _screen_candidates(self, target: int | None) -> list[_Candidate]:
        residuals = np.column_stack(
            [
                evidence.select_predictors(scores, self.design, self.sources != response)[1]
                for response, scores in zip(self.responses, self.scores.T, strict=True)
            ]
        )
        best: dict[int, _Candidate] = {}
        location_gains = {i: evidence.compute_location_gains(self.all_scores, x) for i, x in self.levels.items()}
        table_gains = {i: gains for i, gains in location_gains.items() if i < self.table_feature_count}
        category_gains = np.max([np.zeros(len(self.responses)), *table_gains.values()], axis=0)
        for candidate in sorted(self._screen_category_pairs(table_gains, category_gains), key=lambda item: item.gain):
            best[candidate.position], category_gains[candidate.position] = candidate, candidate.gain
        for category, levels in self.levels.items():
            gains, slope_gains = location_gains[category], None
            is_decisive = evidence.find_separated_responses(gains, self.all_numbers, levels)
            if category < self.table_feature_count:
                is_shifted = gains >= evidence.MIN_LOCATION_GAIN
                # The generator fits each class of the target its own Gaussian, and shrinks it better than a scale.
                is_useful = is_decisive | (category != target)
            else:  # The clustering has already verified that they are separated.
                is_shifted = is_useful = gains >= category_gains + MIN_CLUSTER_GAIN
            # Rows without a level would vanish from the response's distribution, since every sampled row has one.
            is_useful = is_useful & (
                (~np.isnan(self.all_scores[levels < 0])).sum(axis=0) <= MAX_UNLABELED_SHARE * len(levels)
            )
            gains = gains * is_shifted
            if level_rows := [np.flatnonzero(levels[self.rows] == level) for level in self.frequent_levels[category]]:
                spread_gains, slope_gains = evidence.screen_heterogeneity(residuals, self.design, level_rows)
                slope_gains[np.equal.outer(self.responses, self.sources)] = 0
                gains += (spread_gains + slope_gains.max(axis=1)) / len(self.rows)
            for position, gain in enumerate((gains * is_useful).tolist()):
                if gain > (best[position].gain if position in best else MIN_HETEROGENEITY_GAIN / 2):
                    slopes = None if slope_gains is None else slope_gains[position]
                    best[position] = _Candidate(
                        gain, position, category, bool(is_shifted[position]), bool(is_decisive[position]), slopes
                    )
        return list(best.values())

    def _screen_category_pairs(self, gains: dict[int, FloatArray], max_gains: FloatArray) -> list[_Candidate]:
        """Cross the categories of highest `gains`. A pair must separate a response far better than any one does."""
        candidates = []
        for keys in combinations(sorted(sorted(gains, key=lambda i: -gains[i].max())[:MAX_CROSSED_CATEGORIES]), 2):
            levels = np.nan_to_num(combine_levels(keys, self.features, self.all_values), nan=-1).astype(int)
            is_sparse = len(levels) < evidence.MIN_GAP_LEVEL_ROWS * len(np.unique(levels))
            if is_sparse or (levels < 0).mean() > MAX_UNLABELED_SHARE:
                continue
            joint = evidence.compute_location_gains(self.all_scores, levels)
            is_separated = evidence.find_separated_responses(joint, self.all_numbers, levels)
            positions = np.flatnonzero(is_separated & (joint >= max_gains + evidence.MIN_LOCATION_GAIN)).tolist()
            candidates += [_Candidate(float(joint[i]), i, keys[0], True, True, None, keys[1]) for i in positions]
        return candidates

    def _verify_heterogeneity(
        self, candidate: _Candidate, is_eligible: np.ndarray
    ) -> tuple[list[int], int | None] | None:
        """If held-out rows support it, return the predictors, and the one whose slope differs by level, if any."""
        if candidate.slope_gains is None:
            return None
        scores, levels = self.scores[:, candidate.position], self.levels[candidate.category][self.rows]
        scores = np.where(np.isin(levels, self.frequent_levels[candidate.category]), scores, np.nan)
        if (people_count := self.people.count_in_rows(~np.isnan(scores))) < MIN_VALUE_COUNT:
            return None
        groups = pd.Series(scores).groupby(levels)  # Standardize, or the widest level would hide the others' slopes.
        standardized = ((scores - groups.transform("mean")) / (groups.transform("std") + 1e-9)).to_numpy()
        shared = evidence.select_predictors(standardized, self.design, is_eligible)[0]
        slope = int(np.where(is_eligible, candidate.slope_gains, -np.inf).argmax())
        best_excess, result = 0.0, None
        for varying in ([], [slope]) if is_eligible.any() else ([],):
            others = [index for index in shared if index not in varying]
            gain = evidence.compute_held_out_gain(scores, levels, self.design[:, others], self.design[:, varying])
            gain *= people_count / np.count_nonzero(~np.isnan(scores))  # One person's rows are not independent.
            candidate_count = len(self.responses) * len(self.levels) * (is_eligible.sum() if varying else 1)
            excess = gain - math.log(candidate_count) - EVIDENCE_MARGIN
            if excess > best_excess and gain >= MIN_HETEROGENEITY_GAIN * people_count:
                best_excess, result = excess, (varying + others, slope if varying else None)
        return result
