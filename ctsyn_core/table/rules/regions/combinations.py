"""Combinations of discrete values that never occur: equal levels, unobserved pairs and nonexistent dates."""

from itertools import combinations

import numpy as np

from ctsyn_core.table.rules.constraint import ConstraintRule, build_constraint
from ctsyn_core.table.rules.discovery import RuleSearch, compute_evidence_threshold
from ctsyn_core.table.rules.expression.parser import build_level_comparison
from ctsyn_core.table.rules.expression.printer import format_expression, format_names
from ctsyn_core.table.rules.expression.tree import make_call, make_cell, make_column
from ctsyn_core.table.rules.feature_index import map_levels

MIN_SHARED_LEVELS = 4  # Columns that share fewer levels, such as yes and no, can have unrelated domains.
MAX_LEVELS = 40


def discover_distinct_values(search: RuleSearch) -> None:
    index = search.index
    levels = {i: set(index.features[i].levels) for i in index.categories if i not in index.level_numbers}
    pairs = [(a, b) for a, b in combinations(levels, 2) if len(levels[a] & levels[b]) >= MIN_SHARED_LEVELS]
    codes = {text: code for code, text in enumerate(set().union(*levels.values()) - {""})}
    tables = {i: np.array([codes.get(text, np.nan) for text in index.features[i].levels]) for i in levels}
    cells = {i: map_levels(table, search.values[:, i]) for i, table in tables.items()}
    allowed = search.count_allowed_exceptions()
    for first, second in (pair for pair in pairs if (cells[pair[0]] == cells[pair[1]]).sum() <= allowed):
        if search.are_related(first, second):
            continue
        text = f"{index.get_name(first)} is never the same as {index.get_name(second)}"
        rule = build_constraint(index, "unequal", build_level_comparison(index, first, "≠", second), text)
        search.add_if_significant(rule, compute_evidence_threshold(len(pairs)))


def discover_unobserved_pairs(search: RuleSearch) -> None:
    """Find pairs of categories whose contingency table has many empty cells, and hardly any nearly empty ones."""
    index, sample = search.index, search.sample
    features = [i for i in index.categories if 1 < len(index.features[i].levels) <= MAX_LEVELS]
    if len(features) < 2:
        return
    sizes = [len(index.features[i].levels) for i in features]
    one_hot = np.hstack([sample[:, [i]] == np.arange(size) for i, size in zip(features, sizes, strict=True)])
    counts, starts = (one_hot.T.astype(np.float32) @ one_hot.astype(np.float32)), np.cumsum([0, *sizes[:-1]])
    expected = np.outer(counts.diagonal(), counts.diagonal()) / len(sample)
    empty_mass = np.add.reduceat(np.add.reduceat(expected * (counts < expected / 4), starts), starts, axis=1)
    min_evidence = 2 * compute_evidence_threshold(len(features) ** 2)
    for i, j in sorted(np.argwhere(np.triu(empty_mass, 1) >= min_evidence).tolist(), key=lambda ij: -empty_mass[*ij]):
        if not search.are_related(features[i], features[j]):
            rule, is_sharp = fit_observed_pairs(search, features[i], features[j])
            if is_sharp:
                is_target = index.target in (features[i], features[j])
                search.add_if_significant(rule, min_evidence * (1 + is_target), max_exceptions=len(search.values) // 20)


def fit_observed_pairs(search: RuleSearch, first: int, second: int) -> tuple[ConstraintRule, bool]:
    """Return the rule that excludes the pairs of common levels that fewer than `min_people` people have.

    The flag tells whether few pairs are nearly empty. By the Good-Turing estimate, unseen ones are then rare.
    """
    index, min_people, (firsts, seconds) = search.index, search.people.min_people, search.values[:, [first, second]].T
    shape = len(index.features[first].levels), len(index.features[second].levels)
    counts = search.people.count_by_group(firsts * shape[1] + seconds, shape[0] * shape[1]).reshape(shape)
    is_common = counts >= min_people
    is_excluded = ~is_common & is_common.any(axis=0) & is_common.any(axis=1, keepdims=True)
    for feature, rows in ((first, is_excluded), (second, is_excluded.T)):
        blank = index.get_blank_level(feature)
        rows[[*index.features[feature].pooled_levels, *([] if blank is None else [blank])]] = False
    table = tuple((float(i), float(j), 0.0) for i, j in np.argwhere(is_excluded))
    expression = make_call("lookup", make_cell(first), make_cell(second), table=table)
    text = f"{format_names(index, [first, second])} occur only in known combinations"
    # Under a mere correlation, the counts fall gradually towards the empty cells.
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / max(int(counts.sum()), 1)
    is_depleted = (counts > 0) & (is_excluded | (counts < expected / 4))
    max_depleted = 0 if index.target in (first, second) else max(0.15 * is_excluded.sum(), 1)
    is_sharp = is_depleted.sum() <= max_depleted and (counts[is_excluded] == 1).sum() <= 0.02 * len(firsts)
    return build_constraint(index, "combinations", expression, text), bool(is_sharp)


def discover_split_dates(search: RuleSearch) -> None:
    """Find adjacent year, month and day columns. Too few invalid dates are expected to count, so ranges decide."""
    index, features = search.index, search.index.numeric_features
    parts = [_classify_date_part(search, feature) for feature in features]
    for position in (i for i, part in enumerate(parts) if part == "day"):
        nearby = {parts[i]: features[i] for i in position + np.array([2, -2, 1, -1]) if 0 <= i < len(parts)}
        if "month" in nearby:
            year = make_column(nearby["year"]) if "year" in nearby else 2000  # A leap year allows 29 February.
            expression = make_call("is_date", year, make_column(nearby["month"]), make_column(features[position]))
            rule = build_constraint(index, "date", expression, format_expression(expression, index))
            search.add_if_valid(rule, search.count_allowed_exceptions() // 3)


def _classify_date_part(search: RuleSearch, feature: int) -> str:
    numbers = search.index.get_numbers(search.sample, feature)
    if len(numbers := numbers[~np.isnan(numbers)]) < 25 or (numbers % 1).any() or numbers.min() < 1:
        return ""
    if numbers.min() >= 1800 and numbers.max() <= 2200:
        return "year"
    if numbers.max() <= 12 and numbers.max() >= 10 and numbers.mean() >= 4.5:
        return "month"
    return "day" if 29 <= numbers.max() <= 31 and numbers.min() <= 4 and abs(numbers.mean() - 15.7) <= 4 else ""
