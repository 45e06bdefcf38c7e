"""An inequality between two columns, such as admission <= discharge. The gap is `upper - lower`."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from ctsyn_core.serialization.keys import stored_as
from ctsyn_core.table.features import Feature, FeatureConditions, FloatArray
from ctsyn_core.table.header_keywords import humanize_name
from ctsyn_core.table.intervals import Mask, add_condition, find_roundest_number, get_adjacent_value, get_hull
from ctsyn_core.table.rules.base import Rule
from ctsyn_core.table.rules.discovery import MIN_ROWS_PER_EXCEPTION, RuleSearch, compute_evidence_threshold
from ctsyn_core.table.rules.feature_index import FeatureIndex

type _Edge = tuple[int, int]
_LAST_SECOND = 1 - 1 / 86400
_GAP_UNITS = {"number": "amount", "date": "days", "time": "seconds"}


class InequalityRule(Rule):
    """If it writes one of the two features, the generator models the gap instead, and the other is the anchor."""

    type_name: ClassVar[str] = "order"

    lower: int = stored_as("lower")
    upper: int = stored_as("upper")
    is_strict: bool = stored_as("strict")
    max_gap: float = stored_as("widest", math.inf)
    clipped_feature: int | None = stored_as("gives_way", None)
    """If the training rows have ties, the feature that is set to the other one where a sample violates the rule."""
    compares_days: bool = stored_as("compares_days", False)
    """Whether `lower` is a timestamp and `upper` a date, which includes its whole day."""

    @property
    def unbounded_features(self) -> tuple[int, ...]:
        return self.writes

    @property
    def offset_anchors(self) -> dict[int, int]:
        return dict.fromkeys(self.writes, self.reads[0])

    @property
    def _gap_sign(self) -> int:
        return -1 if self.lower in self.writes else 1

    def get_bounding_features(self, feature: int) -> tuple[int, ...]:
        return {self.lower: (self.upper,), self.upper: (self.lower,)}.get(feature, ())

    def get_reparameterized_features(self, index: FeatureIndex) -> dict[int, Feature]:
        lower, upper = index.features[self.lower], index.features[self.upper]
        text = f"{_GAP_UNITS[upper.scale]} from {humanize_name(lower.column)} to {humanize_name(upper.column)}"
        step = upper.step if self.compares_days else min(lower.step, upper.step)
        return {i: Feature(column=index.get_name(i), text=text, step=step) for i in self.writes}

    def _compute_gaps(self, values: FloatArray, index: FeatureIndex) -> FloatArray:
        return index.get_visible_numbers(values, self.upper) - self._truncate(
            index.get_visible_numbers(values, self.lower)
        )

    def _truncate(self, lows: FloatArray) -> FloatArray:
        return np.floor(lows) if self.compares_days else lows

    def find_violations(self, values: FloatArray, index: FeatureIndex) -> Mask:
        gaps = self._compute_gaps(values, index)
        return gaps <= 0 if self.is_strict else gaps < 0

    def encode(self, values: FloatArray, modeled: FloatArray, index: FeatureIndex) -> None:
        for feature in self.writes:
            gaps, step = self._compute_gaps(values, index), self.get_reparameterized_features(index)[feature].step
            gaps = np.rint(gaps / step) * step if step else gaps  # Remove floating-point noise between equal gaps.
            modeled[:, feature] = np.where(self.find_violations(values, index), np.nan, gaps)

    def apply(self, values: FloatArray, index: FeatureIndex) -> None:
        for feature, anchor in self.offset_anchors.items():
            values[:, feature] = index.snap_values(
                self._truncate(values[:, anchor]) + self._gap_sign * values[:, feature], feature
            )

    def repair_rows(self, values: FloatArray, index: FeatureIndex) -> None:
        if (feature := self.clipped_feature) is not None:
            rows, (bound,) = self.find_violations(values, index), self.get_bounding_features(feature)
            values[rows, feature] = index.snap_values(values[rows, bound], feature)

    def solve_unknowns(self, values: FloatArray, samples: FloatArray, index: FeatureIndex) -> None:
        for feature, anchor in self.offset_anchors.items():
            rows = index.is_unknown(values, [anchor])[:, 0]
            anchors = values[rows, feature] - self._gap_sign * samples[rows, feature]
            times = samples[rows, anchor] % 1 if self.compares_days else 0
            values[rows, anchor] = index.snap_values(anchors + times, anchor)
        super().solve_unknowns(values, samples, index)

    def propagate_conditions(self, conditions: FeatureConditions, index: FeatureIndex) -> None:
        if self.lower in index.level_numbers or self.upper in index.level_numbers:
            return
        hulls = {
            i: get_hull(conditions[i])
            for i in conditions.keys() & {self.lower, self.upper}
            if i not in index.status_features or conditions.get(index.status_features[i]) == [(0, 0)]  # Never blank.
        }
        if self.compares_days:
            hulls = {
                i: (float(np.floor(low)), high + (i == self.upper) * _LAST_SECOND) for i, (low, high) in hulls.items()
            }
        super().propagate_conditions(conditions, index)
        for source, target, direction in ((self.lower, self.upper, 1), (self.upper, self.lower, -1)):
            if source in hulls and target not in self.writes:
                start, end = hulls[source][::direction]
                if self.is_strict and math.isfinite(start):
                    start = get_adjacent_value(start, index.get_step(target), direction)
                end += direction * self.max_gap
                add_condition(conditions, target, [(start, end) if direction > 0 else (end, start)])
        if self.writes and len(hulls) == 2:
            (lower_min, lower_max), (upper_min, upper_max) = hulls[self.lower], hulls[self.upper]
            conditions[self.writes[0]] = [(max(upper_min - lower_max, 0), upper_max - lower_min)]


def discover_inequalities(search: RuleSearch) -> None:
    index, edges = search.index, set(_screen_edges(search))

    def compute_gaps(edge: _Edge) -> FloatArray:
        gaps = np.diff(_get_endpoints(index, search.values, edge), axis=0)[0]
        return np.where(gaps < 0, np.nan, gaps)

    # Only the transitive reduction is verified on all rows. It changes when an edge is removed.
    while violated := {edge for edge in _reduce_transitively(search, edges) if not _is_obeyed(search, edge)}:
        edges -= violated
    retained_edges = [edge for edge in _reduce_transitively(search, edges) if not _is_implied(search, *edge)]
    numeric = [edge for edge in retained_edges if index.features[edge[0]].scale == "number"]
    if len(numeric) > len({feature for edge in numeric for feature in edge}):
        # A dense graph suggests a series of measurements. Keep only the edges whose gaps have mass near 0.
        spurious = {edge for edge in numeric if np.nanmean(compute_gaps(edge)) > 2 * np.nanstd(compute_gaps(edge))}
        retained_edges = [edge for edge in retained_edges if edge not in spurious]
    for lower, upper in sorted(retained_edges, key=lambda edge: np.nanstd(compute_gaps(edge))):
        is_strict = not (compute_gaps((lower, upper)) == 0).any()
        verbs = ("at most", "less than") if index.features[lower].scale == "number" else ("never after", "before")
        text = f"{index.get_name(lower)} is {verbs[is_strict]} {index.get_name(upper)}"
        search.add_rule(_choose_enforcement(search, create_inequality(index, lower, upper, is_strict, text)))


def model_user_gaps(search: RuleSearch) -> None:
    """Let the user's inequalities write the columns that no discovered rule has claimed."""
    for rule in [rule for rule in search.rules if isinstance(rule, InequalityRule) and rule.is_user_defined]:
        search.replace_rule(rule, _choose_enforcement(search, rule))


def _compares_days(index: FeatureIndex, lower: int, upper: int) -> bool:
    return index.features[lower].scale == "date" and index.get_step(lower) < 1 == index.get_step(upper)


def _get_endpoints(index: FeatureIndex, values: FloatArray, edge: _Edge) -> FloatArray:
    lows, highs = (index.get_numbers(values, feature) for feature in edge)
    return np.array([np.floor(lows) if _compares_days(index, *edge) else lows, highs])


def _is_obeyed(search: RuleSearch, edge: _Edge) -> bool:
    """Whether any negative gaps are few, and too isolated to be the tail of the gaps' distribution."""
    gaps = np.diff(_get_endpoints(search.index, search.values, edge), axis=0)[0]
    if not len(exceptions := gaps[gaps < 0]):
        return True
    nearby_count = min(((gaps >= 0) & (gaps < -np.median(exceptions))).sum(), (gaps > 0).sum())
    if min(search.unique_counts[feature] for feature in edge) <= 12:
        return False  # Between discrete scales, most gaps are ties, so no exception is evidently an error.
    return len(exceptions) <= min(search.count_allowed_exceptions(), nearby_count / MIN_ROWS_PER_EXCEPTION)


def _screen_edges(search: RuleSearch) -> Iterator[_Edge]:
    """Yield the significant `(lower, upper)` pairs that hold in `search.sample`."""
    index, features = search.index, search.index.numeric_features
    if len(features) < 2:
        return
    numbers = np.array([index.get_numbers(search.sample, feature) for feature in features])
    scales = np.array([index.features[feature].scale for feature in features])
    minima, maxima = np.fmin.reduce(numbers, axis=1), np.fmax.reduce(numbers, axis=1)
    for i, lower in enumerate(features):
        # Columns with disjoint ranges need no rule.
        candidates = np.flatnonzero((scales == scales[i]) & (minima < maxima[i]) & (minima[i] < maxima))
        lows = np.floor(numbers[i]) if scales[i] == "date" else numbers[i]
        for size, limit in ((30, 3), (len(lows), search.count_allowed_exceptions())):
            candidates = candidates[(lows[:size] > numbers[candidates, :size]).sum(axis=1) <= limit]
        min_evidence = compute_evidence_threshold((scales == scales[i]).sum() ** 2)
        for edge in ((lower, features[j]) for j in candidates.tolist() if j != i):
            lows, highs = _get_endpoints(index, search.select_independent_rows(edge).sample, edge)
            if (lows > highs).any() and not _is_obeyed(search, edge):
                continue
            penalty = (lows > highs).sum() * math.log(len(lows))
            if _is_significant(index, edge, lows[lows <= highs], highs[lows <= highs], min_evidence + penalty):
                yield edge


def _reduce_transitively(search: RuleSearch, edges: set[_Edge]) -> list[_Edge]:
    """Drop the `edges` that have an intermediate feature which is filled wherever both endpoints are."""
    above, below = defaultdict(set), defaultdict(set)
    for lower, upper in edges:
        above[lower].add(upper)
        below[upper].add(lower)
    blanks = {feature: search.index.is_blank(search.values, feature) for feature in [*above, *below]}
    return [
        (lower, upper)
        for lower, upper in sorted(edges)
        if all((blanks[middle] > (blanks[lower] | blanks[upper])).any() for middle in above[lower] & below[upper])
    ]


def _is_implied(search: RuleSearch, lower: int, upper: int) -> bool:
    """Whether existing rules derive one feature from the other, or both from a single feature."""
    lower_ancestors, upper_ancestors = search.find_ancestors(lower), search.find_ancestors(upper)
    dropped = {feature for rule in search.rules for feature in rule.drops}
    is_derived = (lower in dropped and upper in lower_ancestors) or (upper in dropped and lower in upper_ancestors)
    return is_derived or len((lower_ancestors | upper_ancestors) - dropped) <= 1


def _is_significant(index: FeatureIndex, edge: _Edge, lows: FloatArray, highs: FloatArray, min_evidence: float) -> bool:
    """Whether the features are comparable, and a random pairing of `lows` and `highs` would rarely be ordered."""
    is_informative = np.abs(lows) + np.abs(highs) > 0  # Rows with two zeros satisfy any inequality.
    (lower, upper), lows, highs = edge, lows[is_informative], highs[is_informative]
    ranks, valid_counts = np.arange(len(lows)), np.searchsorted(np.sort(lows), np.sort(highs), "right")
    if not (lows < highs).any() or -np.log((valid_counts - ranks) / (len(lows) - ranks)).sum() < min_evidence:
        return False
    if index.features[lower].scale != "number":
        return True
    inversion_rate, tie_rate = 1 - valid_counts.mean() / len(lows), (lows == highs).mean()
    if index.name_tokens[lower] & index.name_tokens[upper] or tie_rate >= 0.05:
        return bool(inversion_rate >= 0.02)
    lower_unit, upper_unit = (index.columns.column_types[name].unit for name in index.get_names(edge))
    is_comparable = index.get_step(lower) == index.get_step(upper) or lower_unit == upper_unit != ""
    return bool(is_comparable and inversion_rate >= 0.1)


def create_inequality(index: FeatureIndex, lower: int, upper: int, is_strict: bool, text: str) -> InequalityRule:
    """Return a rule that is enforced by rejection."""
    return InequalityRule(
        text=text,
        columns=index.get_names([lower, upper]),
        reads=(lower, upper),
        lower=lower,
        upper=upper,
        is_strict=is_strict,
        compares_days=_compares_days(index, lower, upper),
    )


def _choose_enforcement(search: RuleSearch, rule: InequalityRule) -> InequalityRule:
    """Return `rule` with a modeled gap or clipping, if rejection sampling would distort the distribution."""
    index, values, lower, upper = search.index, search.values, rule.lower, rule.upper
    lows, highs = _get_endpoints(index, values, (lower, upper))
    gaps = highs - lows
    is_valid = ~np.isnan(gaps) & ~rule.find_violations(values, index)
    if lower in index.level_numbers or upper in index.level_numbers or not is_valid.any():
        return rule
    if has_ties := not rule.compares_days and compute_tie_rate(lows, highs) >= 0.02:
        # Clip the feature of higher cardinality, so that the other one keeps its set of values.
        clipped = max({lower, upper} - {index.target}, key=lambda i: (search.unique_counts[i], i))
        rule = rule.model_copy(update={"clipped_feature": clipped})
    if not _should_model_gap(lows[is_valid], highs[is_valid], index.features[upper].scale):
        return rule
    for anchor, feature in [(lower, upper), (upper, lower)][: 1 if rule.compares_days else 2]:
        has_anchor = is_valid.sum() >= 0.8 * (~np.isnan(values[:, feature])).sum()
        is_discrete = is_coarser(search, feature, anchor) if has_ties else _has_sparse_support(search, feature)
        if has_anchor and not is_discrete and feature != index.target and search.can_write(feature, anchor):
            max_gap = find_roundest_number(gaps[is_valid].max(), 1.2 * gaps[is_valid].max())
            changes = {"reads": (anchor,), "writes": (feature,), "max_gap": max_gap, "clipped_feature": None}
            return rule.model_copy(update=changes)
    return rule


def compute_tie_rate(lows: FloatArray, highs: FloatArray) -> float:
    """Return the fraction of rows in which `lows` and `highs` are equal and nonzero."""
    return float(((lows == highs) & (highs != 0)).mean())


def is_coarser(search: RuleSearch, feature: int, anchor: int) -> bool:
    """Whether `feature` has a small set of values that deriving it from `anchor` would not preserve."""
    has_fewer_values = search.unique_counts[feature] < 0.5 * search.unique_counts[anchor]
    return (has_fewer_values and search.index.get_step(feature) < 1) or _has_sparse_support(search, feature)


def _has_sparse_support(search: RuleSearch, feature: int) -> bool:
    """Whether `feature` repeats a few values that are several steps apart, as capacities do."""
    column, count = search.values[:, feature], search.unique_counts[feature]
    spacing = (np.nanmax(column) - np.nanmin(column)) / max(count - 1, 1)
    return bool(count <= min(12, (~np.isnan(column)).sum() / 6) and spacing > 3 * search.index.get_step(feature))


def _should_model_gap(lows: FloatArray, highs: FloatArray, scale: str) -> bool:
    """Whether the gap is often 0, has a small relative spread, or is often negative under a Gaussian copula."""
    max_spread_ratio = 0.15 if scale == "number" else 0.7
    if compute_tie_rate(lows, highs) >= 0.1 or (highs - lows).std() <= max_spread_ratio * highs.std():
        return True
    correlation = np.corrcoef(lows.argsort().argsort(), highs.argsort().argsort())[0, 1]
    low_scores, noise = np.random.default_rng(0).normal(size=(2, 1000))
    high_scores = correlation * low_scores + math.sqrt(1 - correlation**2) * noise
    low_ranks, high_ranks = np.argsort([low_scores, high_scores]).argsort() * len(lows) // 1000
    return bool((np.sort(lows)[low_ranks] > np.sort(highs)[high_ranks]).mean() > 0.15)
