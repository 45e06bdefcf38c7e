"""Discovery of `LookupRule`s on a category, two discrete columns, a term, or the bands of a term."""

import math
from collections.abc import Iterator
from itertools import compress

import numpy as np

from ctsyn_core.table.features import FloatArray
from ctsyn_core.table.people import factorize_rows
from ctsyn_core.table.rules import partitions, terms
from ctsyn_core.table.rules.discovery import RuleSearch, compute_evidence_threshold
from ctsyn_core.table.rules.expression.tree import Expression, make_call, make_cell, make_column
from ctsyn_core.table.rules.lookup import MAX_AVOIDED_RATE, fit_lookup

MAX_BANDS = 15
MAX_PAIRED_KEY_VALUES = 30
_MAX_COMPARISON_BANDS = 5
_MAX_GROUP_LEVELS = 6
_SCREENING_ROW_COUNT = 500


def discover_lookups(search: RuleSearch) -> None:
    """Find the lookups on one category."""
    index, results = search.index, list(search.index.value_features.values())
    sample = _mask_sample(search, results)
    pairs = [
        (key, results[i])
        for key in index.categories
        for i in _screen_results(sample[:, results.index(key)], sample)
        if results[i] != key
    ]

    # Prefer exact and complete lookups. Then prefer keys of low cardinality, so that a currency depends on the
    # country rather than on the city.
    def rank_pair(pair: tuple[int, int]) -> tuple[int, ...]:
        keys, values = (sample[:, results.index(feature)] for feature in pair)
        has_exceptions = bool((np.abs(np.subtract(*values[_pair_rows(keys)])) > 0).any())
        is_partial = bool(np.isnan(keys).mean() > MAX_AVOIDED_RATE)
        return pair[1] == index.target, has_exceptions, is_partial, search.unique_counts[pair[0]]

    for key, result in sorted(pairs, key=rank_pair):
        _try_lookup(search, [make_cell(key)], result, len(index.categories) * len(results))


def discover_derived_key_lookups(search: RuleSearch) -> None:
    """Find the lookups on a date part, on a remainder, on two keys and on bands, which rank below formulas."""
    index, counts, features = search.index, search.unique_counts, list(search.index.value_features.values())
    results, parts = [i for i in features if counts[i] <= 24], terms.list_calendar_parts(index, index.quantities)
    parts += terms.list_remainders(index, search.sample, results)
    sample = _mask_sample(search, results)
    for key in parts:
        for i in _screen_results(key.evaluate(search.sample, index), sample):
            _try_lookup(search, [key], results[i], len(parts) * len(results))
    candidates = sorted(_screen_key_pairs(search, features), key=lambda triple: counts[triple[0]] * counts[triple[1]])
    for *keys, result in candidates:
        _try_lookup(search, list(map(make_cell, keys)), result, len(features) ** 3)
    _discover_bands(search, list(map(make_column, sorted(index.quantities, key=counts.__getitem__))), MAX_BANDS, 0.4)


def discover_comparisons(search: RuleSearch) -> None:
    """Find the lookups on the bands of a difference, such as whether a payment was late."""
    keys = terms.list_differences(search.index, search.sample, search.index.quantities, "number", "date", "time")
    _discover_bands(search, [key for key in keys if key.operator != "time"], _MAX_COMPARISON_BANDS, 0.12)


def _mask_sample(search: RuleSearch, features: list[int]) -> FloatArray:
    """Return `search.sample[:, features]` with NaN for blank and pooled levels."""
    sample = search.sample[:, features]
    for column, feature in zip(sample.T, features, strict=True):
        for level in (search.index.get_blank_level(feature), *search.index.features[feature].pooled_levels):
            column[column == level] = np.nan
    return sample


def _pair_rows(keys: FloatArray, max_lag: int = 1) -> np.ndarray:
    """Return the `(2, pairs)` indices of rows with equal `keys` that are at most `max_lag` apart once sorted."""
    order = np.argsort(keys, kind="stable")
    pairs = np.hstack([[order[:-lag], order[lag:]] for lag in range(1, max_lag + 1)])
    return pairs[:, keys[pairs[0]] == keys[pairs[1]]]


def _screen_results(keys: FloatArray, results: FloatArray) -> list[int]:
    """Return the indices of the columns of `results` that differ far less between rows with equal `keys`."""
    pairs = _pair_rows(keys)
    first, second = pairs[:, :: pairs.shape[1] // _SCREENING_ROW_COUNT + 1]
    counts, chance_counts = (
        (np.abs(results[first] - results[rows]) > 0).sum(axis=0) for rows in (second, second[::-1])
    )
    return np.flatnonzero(4 * counts < chance_counts).tolist()


def _screen_key_pairs(search: RuleSearch, features: list[int]) -> Iterator[tuple[int, int, int]]:
    """Yield `(key, key, result)` if rows that agree in both keys rarely differ in the result, unlike in one key."""
    counts = np.array(search.unique_counts)[features]
    sample = _mask_sample(search, features)[:_SCREENING_ROW_COUNT]
    keys = np.flatnonzero((counts > 1) & (counts <= MAX_PAIRED_KEY_VALUES))
    for position, first in enumerate(keys[:-1]):
        differences = np.abs(np.subtract(*sample[_pair_rows(sample[:, first], max_lag=4)]))
        agrees, differs = (differences[:, keys[position + 1 :]] == 0), (differences > 0).astype(np.float32)
        expected = np.outer(agrees.sum(axis=0), differs.sum(axis=0) / max(len(differs), 1))
        for i, result in np.argwhere((agrees.T.astype(np.float32) @ differs <= 0.1 * expected) & (expected >= 15)):
            if result != (second := keys[position + 1 + i]) and counts[result] <= counts[first] * counts[second]:
                yield features[first], features[second], features[result]


def _try_lookup(search: RuleSearch, keys: list[Expression], result: int, candidate_count: float) -> None:
    index, values, features = search.index, search.values, [i for key in keys for i in key.features]
    if not search.can_write(result, *features) or not (rule := fit_lookup(search, keys, result)):
        return
    is_covered = ~np.isnan(rule.expression.evaluate(values, index))
    if len(np.unique(values[is_covered, result])) < 2 or (len(keys) > 1 and is_covered.mean() < 1 - MAX_AVOIDED_RATE):
        return
    # An exception that recurs is a valid combination, not an error.
    exceptions = values[rule.find_violations(values, index)]
    if np.bincount(factorize_rows(list(exceptions[:, [*features, result]].T))).max(initial=0) > 1 + len(values) // 400:
        return
    # Require more evidence where a trend separates the results by chance, and would understate their overlap.
    is_band = keys[-1].operator == "band"
    is_separation = is_band and (result == index.target or len(keys[-1].features) > 1)
    min_evidence = compute_evidence_threshold(candidate_count) * (1 + is_separation)
    # `candidate_count` already includes the choice of thresholds, which leaves only the repeated results to pay for.
    results = [entry[-1] for entry in rule.expression.table]
    parameter_count = len(results) - (len(set(results)) - 1) * is_band
    # Each of two keys must add to what the other one tells.
    key_evidence = compute_evidence_threshold(len(index.features) ** 3) * (1 + is_separation)
    if len(keys) == 1 or all(search.compute_evidence(rule, 0, [i])[0] >= key_evidence for i in features):
        search.add_if_significant(rule, min_evidence, parameter_count=parameter_count)


def _discover_bands(search: RuleSearch, keys: list[Expression], max_band_count: int, max_change_rate: float) -> None:
    index, counts = search.index, np.array(search.unique_counts)
    results = [i for i in index.value_features.values() if 1 < counts[i] <= max_band_count and search.can_write(i)]
    sample = _mask_sample(search, results)
    allowed = np.array([search.count_allowed_exceptions(i) for i in results]) * len(sample) / len(search.values)
    # Sorting by the key must leave at most `max_change_rate` of the changes in random order.
    chance_counts = (np.abs(np.diff(sample, axis=0)) > 0).sum(axis=0)
    max_changes = np.minimum(counts[results] + 2 * np.ceil(allowed), chance_counts * max_change_rate)
    groups = [i for i in index.categories if 1 < counts[i] <= _MAX_GROUP_LEVELS]
    for key in keys if results else ():
        column = key.evaluate(search.sample, index)
        order = np.argsort(column)[: (~np.isnan(column)).sum()]
        change_counts = (np.abs(np.diff(sample[order], axis=0)) > 0).sum(axis=0)
        is_discrete = key.feature >= 0 and counts[key.feature] <= MAX_BANDS
        positions = _screen_results(column, sample) if is_discrete else np.flatnonzero(change_counts <= max_changes)
        candidates: list[tuple[int, int | None]] = [(results[i], None) for i in positions]
        # A result that the key only partly sorts can have other thresholds in each level of a category.
        for i in np.flatnonzero(change_counts < 0.7 * chance_counts) if key.feature >= 0 and groups else ():
            labels = sample[order[np.argsort(search.sample[:, groups][order].T, kind="stable")], i]
            grouped_counts = (np.abs(np.diff(labels)) > 0).sum(axis=1)
            limits = np.minimum(max_changes[i] + (counts[groups] - 1) * counts[results[i]], 0.6 * change_counts[i])
            candidates += [(results[i], group) for group in compress(groups, grouped_counts <= limits)]
        for result, group in candidates:
            cells = [] if group is None else [make_cell(group)]
            is_writable = search.can_write(result, *key.features, *(cell.feature for cell in cells))
            bands = fit_bands(search, key, result, group) if is_writable else None
            if bands and len(thresholds := bands.table[0]) < max_band_count:
                # Each threshold is chosen among the key's values.
                choice_count = math.comb(len(np.unique(column)) - 1, len(thresholds)) * len(groups) ** len(cells)
                _try_lookup(search, [*cells, bands], result, len(keys) * len(results) * choice_count)


def fit_bands(search: RuleSearch, key: Expression, result: int, group: int | None = None) -> Expression | None:
    """Return the bands of `key` in which `result` is constant within each level of `group`, but for exceptions."""
    index, values = search.index, search.select_independent_rows([*key.features, result]).values
    values, thresholds = values[~index.has_blank(values, [*key.features, result])], set[float]()
    levels = np.zeros(len(values)) if group is None else values[:, group]
    for rows in (values[levels == level] for level in np.unique(levels[~np.isnan(levels)])):
        keys, labels = partitions.sort_by_key(key.evaluate(rows, index), rows[:, result])
        fitted = partitions.fit_thresholds(index, key, keys, labels)
        if fitted and result in index.categories and partitions.has_wide_gaps(keys, labels):
            return None
        thresholds.update(fitted)
    return make_call("band", key, table=(tuple(sorted(thresholds)),)) if thresholds else None
