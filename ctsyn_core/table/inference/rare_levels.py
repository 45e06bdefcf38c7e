"""Pooling of the levels that fewer than `min_people` people have, so that none is learned with its holder's values."""

from collections import defaultdict

import numpy as np

from ctsyn_core.table.cells import ColumnCells
from ctsyn_core.table.column_card import ColumnCard
from ctsyn_core.table.column_types.base import ColumnType
from ctsyn_core.table.column_types.categorical import CategoricalColumn, normalize_level
from ctsyn_core.table.column_types.excluded import ExcludedColumn
from ctsyn_core.table.column_types.text import find_remarks
from ctsyn_core.table.features import is_modeled_as_number
from ctsyn_core.table.inference.dependence import is_determinant
from ctsyn_core.table.people import factorize_rows


def pool_rare_levels(
    cells: dict[str, ColumnCells], cards: dict[str, ColumnCard], column_types: dict[str, ColumnType], target: str | None
) -> dict[str, ColumnType]:
    """Return new types for the categorical columns, except `target`, that have rare levels."""
    categories = {name: fitted for name, fitted in column_types.items() if isinstance(fitted, CategoricalColumn)}
    new_types: dict[str, ColumnType] = {}
    for name, fitted in categories.items():
        column, people = cells[name], cells[name].people
        levels = fitted.encode(column)[:, 0]
        exempt_labels = {"", *map(normalize_level, cards[name].named_levels)}
        people_counts = people.count_by_group(levels, len(fitted.levels))
        rare = [
            level
            for level in np.flatnonzero(people_counts < people.min_people).tolist()
            if normalize_level(fitted.levels[level]) not in exempt_labels
        ]
        # A long ordinal scale is learned as a number, and `blur_rare_quantities` pools its rare levels.
        if not rare or name == target or is_modeled_as_number(fitted.build_features(name, "", cards[name])[0]):
            continue
        dependents = [other for other in categories if other != name and is_determinant(column, cells[other])]
        aliases = [other for other in dependents if _is_alias(column, cells[other])]
        # Rare cities are pooled by country, so that every pair of city and country stays valid.
        strata = factorize_rows(
            [column.codes < 0, *(cells[other].codes for other in dependents if other not in aliases)]
        )
        remarks = set() if fitted.is_ordinal else find_remarks(column)
        is_poolable = np.isin(levels, rare) & ~column.find_rows(remarks) & (not fitted.is_ordinal)
        pool_sizes = people.count_by_group(np.where(is_poolable, strata, -1), len(strata))
        pooled_rows = np.flatnonzero(is_poolable & (pool_sizes[strata] >= people.min_people))
        row_by_level = dict(sorted(zip(levels[pooled_rows].astype(int).tolist(), pooled_rows.tolist(), strict=True)))
        pools = defaultdict(list)
        for level, row in row_by_level.items():
            pools[strata[row]].append(level)
        pooled = fitted.pool_levels(rare, list(pools.values()))
        if key := next((other for other in aliases if other in new_types), None):
            pairs = zip(cells[key].get_texts(list(row_by_level.values())), row_by_level, strict=True)
            labels = {text: fitted.levels[level] for text, level in pairs if text}
            pooled = pooled.model_copy(update={"alias_of": key, "labels_by_alias": labels})
        new_types[name] = pooled if any(pooled.levels) else ExcludedColumn(is_sparse=True)
    return new_types


def _is_alias(column: ColumnCells, dependent: ColumnCells) -> bool:
    """Return whether `dependent` spells the levels of `column` differently, wherever both are filled."""
    is_filled = (column.codes >= 0) & (dependent.codes >= 0)
    return len(np.unique(column.codes[is_filled])) == len(np.unique(dependent.codes[is_filled])) > 1
