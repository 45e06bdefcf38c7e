"""A stored function of one or two keys: city → country, (city, product) → price, mark → grade, weekday → day."""

import math
from typing import ClassVar

import numpy as np
import pandas as pd

from ctsyn_core.serialization.keys import stored_as
from ctsyn_core.table import intervals
from ctsyn_core.table.features import FeatureConditions, FloatArray
from ctsyn_core.table.intervals import Interval, Mask
from ctsyn_core.table.rules.base import Rule
from ctsyn_core.table.rules.discovery import RuleSearch
from ctsyn_core.table.rules.expression.operators import BLANK_KEY, pack_keys
from ctsyn_core.table.rules.expression.printer import format_expression, format_names
from ctsyn_core.table.rules.expression.tree import Expression, make_call
from ctsyn_core.table.rules.feature_index import FeatureIndex
from ctsyn_core.table.rules.terms import CALENDAR_PARTS

MAX_AVOIDED_RATE = 0.2
"""If more rows have a key without an entry, such keys are still generated, with a sampled result."""


class LookupRule(Rule):
    """Writes a "lookup" expression. For a key without an entry, the result is sampled unless it is dropped."""

    type_name: ClassVar[str] = "lookup"

    expression: Expression = stored_as("expression")
    keeps_blanks: bool = stored_as("keeps_blanks")
    """Whether the result is a category that is missing at random, so that its blanks are sampled."""
    avoids_rare_keys: bool = stored_as("avoids_rare_keys", False)
    """Whether the levels of the key that have no entry are generated only on request."""

    @property
    def id_type(self) -> str:
        operator = self.expression.operands[-1].operator
        return "calendar" if operator in CALENDAR_PARTS else "bands" if operator == "band" else "lookup"

    def find_violations(self, values: FloatArray, index: FeatureIndex) -> Mask:
        return np.abs(values[:, self.writes[0]] - self._compute_results(values, index)) > 0

    def find_structural_blanks(self, values: FloatArray, index: FeatureIndex) -> dict[int, Mask]:
        return {self.writes[0]: self._compute_results(values, index) == index.get_blank_level(self.writes[0])}

    def apply(self, values: FloatArray, index: FeatureIndex) -> None:
        results = self._compute_results(values, index)
        values[:, self.writes[0]] = np.where(np.isnan(results), values[:, self.writes[0]], results)

    def _compute_results(self, values: FloatArray, index: FeatureIndex) -> FloatArray:
        is_sampled = index.is_unknown(values, self.expression.features).any(axis=1)
        if self.keeps_blanks:
            is_sampled |= values[:, self.writes[0]] == index.get_blank_level(self.writes[0])
        return np.where(is_sampled, np.nan, self.expression.evaluate(values, index, np.nan))

    def propagate_conditions(self, conditions: FeatureConditions, index: FeatureIndex) -> None:
        result, table = self.writes[0], np.array(self.expression.table)
        if self.avoids_rare_keys and (key := self.reads[0]) not in conditions:
            blank = [] if (level := index.get_blank_level(key)) is None else [level]
            conditions[key] = intervals.make_point_intervals(sorted({*table[:, 0].tolist(), *blank}))
        if result not in conditions:
            return
        allowed = conditions.pop(result) if self.drops else conditions[result]
        if self.keeps_blanks and index.get_blank_level(result) in index.select_levels(result, allowed):
            return
        is_allowed = intervals.is_in_intervals(table[:, -1], allowed)
        for key_expression, keys in zip(self.expression.operands, table.T, strict=False):
            domain = _list_key_intervals(key_expression, keys, index)
            # Without an entry, a key can still give an allowed result if that is sampled.
            excluded = {*(domain if self.drops else keys.tolist())} - {*keys[is_allowed].tolist()}
            remaining = [interval for entry, interval in domain.items() if entry not in excluded]
            if domain and (self.drops or table.shape[1] == 2) and (remaining or not is_allowed.any()):
                intervals.add_condition(conditions, key_expression.features[0], remaining)


def _list_key_intervals(key: Expression, entries: FloatArray, index: FeatureIndex) -> dict[float, Interval]:
    """Map each value of `key` to the values of its feature that give it. Empty for a derived term."""
    feature = key.features[0]
    if key.operator == "band" and key.operands[0].feature == feature:
        highs = [intervals.get_adjacent_value(threshold, index.get_step(feature), -1) for threshold in key.table[0]]
        return dict(enumerate(zip([-math.inf, *key.table[0]], [*highs, math.inf], strict=True)))
    points = range(len(index.features[feature].levels)) or sorted({*entries.tolist()} - {BLANK_KEY})
    return {point: (float(point), float(point)) for point in points if key.operator == "cell"}


def fit_lookup(search: RuleSearch, keys: list[Expression], result: int) -> LookupRule | None:
    """Map each key that `min_people` people share to its most frequent result. Return None if there is no such key."""
    index, values, features = search.index, search.values, [i for key in keys for i in key.features]
    packed, results = pack_keys(*(key.evaluate(values, index, np.nan) for key in keys)), values[:, result]
    is_known = ~index.is_unknown(values, features).any(axis=1) & ~np.isnan(results)
    has_keys = ~index.has_blank(values, features)
    # Treat blanks as values if possible; otherwise exclude blank keys, and then blank results too.
    masks = [is_known, is_known & has_keys, is_known & has_keys & ~index.is_blank(values, result)]
    is_pooled = np.any([np.isin(values[:, i], index.features[i].pooled_levels) for i in features], axis=0)
    min_people = 1 if keys[0].operator in CALENDAR_PARTS else search.people.min_people  # A weekday is nobody's.
    fits = [_select_entries(search, packed, results, mask, is_pooled, min_people) for mask in masks]
    mode = min(range(len(masks)), key=lambda i: fits[i][1])
    if not len(rows := fits[mode][0]):
        return None
    table = np.column_stack([*[packed.real, packed.imag][: len(keys)], results])[rows]
    lacks_entry = ~np.isin(packed, packed[rows])
    rare_rate = (lacks_entry & masks[2]).sum() / max(int(masks[2].sum()), 1)
    is_avoided = 0 < rare_rate <= MAX_AVOIDED_RATE and index.target not in (result, *features)
    is_level_key = len(keys) == 1 and features[0] in index.categories
    is_complete = not rare_rate or (is_avoided and not is_level_key)
    return LookupRule(
        text=_format_sentence(index, keys, result),
        columns=index.get_names([*features, result]),
        reads=index.include_status(features),
        writes=(result,),
        drops=(result,) * bool(is_complete and mode < 2 and not (lacks_entry & ~has_keys).any()),
        expression=make_call("lookup", *keys, table=tuple(map(tuple, table.tolist()))),
        keeps_blanks=mode == 2,
        avoids_rare_keys=bool(is_avoided and is_level_key),
    )


def _select_entries(
    search: RuleSearch, keys: np.ndarray, results: FloatArray, mask: Mask, is_pooled: Mask, min_people: int
) -> tuple[np.ndarray, int]:
    """Return one row for each entry, sorted by key, and the number of rows in `mask` that contradict the entries."""
    rows = np.flatnonzero(mask)
    key_codes = np.unique(keys[rows], return_inverse=True)[1]
    codes = pd.factorize(pack_keys(key_codes.astype(float), results[rows]))[0]
    counts, key_counts = np.bincount(codes)[codes], np.bincount(key_codes)[key_codes]
    order = np.lexsort((-counts, key_codes))
    best = order[np.unique(key_codes[order], return_index=True)[1]]
    # A pool of rare levels is not one key, so its results need not agree.
    best = best[~is_pooled[rows[best]] | (counts == key_counts)[best]]
    is_shared = search.people.select_rows(rows).count_by_group(codes)[codes[best]] >= min_people
    return rows[best[is_shared]], int((key_counts - counts)[best].sum())


def _format_sentence(index: FeatureIndex, keys: list[Expression], result: int) -> str:
    features, key = [key.features[0] for key in keys], keys[-1]
    term = key.operands[0] if key.operator in ("band", *CALENDAR_PARTS) else key
    subject = format_expression(term, index) if term.operands else format_names(index, features)
    text = f"{subject} {'decide' if len(keys) > 1 else 'decides'} {index.get_name(result)}"
    if key.operator == "band" and (len(key.table[0]) <= 5 or len(keys) > 1):
        labels = [f"{x:.15g}" if term.operands else index.format_value(term.feature, x) for x in key.table[0]]
        return f"{text}, which changes at {', '.join(labels)}"
    return f"The {key.operator} of {text}" if key.operator in CALENDAR_PARTS else text
