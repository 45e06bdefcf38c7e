"""Conversion of the `where` and `balance` arguments to conditions on features and row quotas."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ctsyn_core.errors import CTSynError
from ctsyn_core.formatting import format_list
from ctsyn_core.sampling.displayed_values import format_displayed_value, parse_displayed_value
from ctsyn_core.table.cells import extract_cells
from ctsyn_core.table.codec import TableCodec
from ctsyn_core.table.dtypes import cell_to_text
from ctsyn_core.table.features import FeatureConditions
from ctsyn_core.table.fields import split_condition
from ctsyn_core.table.intervals import add_condition, intersect_intervals, is_in_intervals, make_point_intervals
from ctsyn_core.table.rules.feature_index import FeatureIndex
from ctsyn_core.table.rules.ranges import parse_range, require_value_feature

type WhereSpec = Mapping[Any, Any]
"""For each column: a value, a `(low, high)` range with None for no bound, or a list or set of those."""
type BalanceSpec = Any
"""A column name, for equal shares, or `{column: {value: share or count}}`."""

_MIN_COMPLETE_SHARE = 0.98
"""Shares with a smaller sum leave the rest to the other classes. Three shares of 0.33 are complete."""


def parse_where(expressions: Iterable[str], codec: TableCodec) -> dict[str, list[Any]]:
    """Parse `sex=F`, `city=A|B`, `age=40..60`, `age=..18` and `income=` (blank). Those on one column are ORed.

    A column name or level of `codec` that contains `=`, `|` or `..` is matched literally. `\\|` never separates.
    """
    where: dict[str, list[Any]] = {}
    names = sorted(codec.columns.column_types, key=len, reverse=True)
    for text in expressions:
        column = next((name for name in names if text.startswith(f"{name}=")), text.partition("=")[0])
        value, column = text[len(column) + 1 :].strip(), column if column in names else column.strip()
        if "=" not in text or not column or (column[-1] in "<>!" and column not in names):
            raise CTSynError(f'Cannot parse the condition "{text}". Use the form sex=F, city=A|B or age=40..60.')
        features = (feature for feature in codec.columns.features if feature.column == column)
        levels = {level.strip() for feature in features for level in feature.levels}
        for term in _split_terms(value, levels):
            low, separator, high = map(str.strip, term.partition(".."))
            is_range = separator and term not in levels
            where.setdefault(column, []).append((low or None, high or None) if is_range else term)
    return where


def _split_terms(text: str, levels: set[str]) -> Iterator[str]:
    """Split `text` at each unescaped `|`, except inside the longest run of segments that is one of `levels`."""
    segments = [segment.replace("\\|", "|") for segment in re.split(r"(?<!\\)\|", text)]
    while segments:
        length = next((n for n in range(len(segments), 1, -1) if "|".join(segments[:n]).strip() in levels), 1)
        yield "|".join(segments[:length]).strip()
        del segments[:length]


def describe_conditions(codec: TableCodec, where: WhereSpec | None) -> list[str]:
    """Return how each column's condition was understood, such as "sent is from 1 March 2024 to 9 March 2024"."""
    index, phrases = codec.feature_index, dict[str, list[str]]()
    for feature, intervals in resolve_conditions(codec, where).items():
        format_value = partial(format_displayed_value, index, feature)
        is_status, texts = index.features[feature].role == "status", phrases.setdefault(index.get_name(feature), [])
        if index.features[feature].levels:
            texts += [
                format_value(level) for level in index.select_levels(feature, intervals) if level or not is_status
            ]
            continue
        for low, high in intervals:
            if math.isfinite(low) and math.isfinite(high):
                texts.append(format_value(low) if low == high else f"from {format_value(low)} to {format_value(high)}")
            else:
                bounds = [("from", low), ("up to", high)]
                texts.append(next((f"{word} {format_value(x)}" for word, x in bounds if math.isfinite(x)), "not blank"))
    return [f"{column} is {format_list(texts, 'or')}" for column, texts in phrases.items()]


def resolve_conditions(codec: TableCodec, where: WhereSpec | None) -> FeatureConditions:
    """Convert `where` to intervals on the features of `codec.columns`."""
    if where is not None and not isinstance(where, Mapping):
        raise CTSynError('`where` must map columns to values, such as {"sex": "F", "age": (40, 60)}.')
    conditions: FeatureConditions = {}
    for column, spec in (where or {}).items():
        for feature, intervals in _resolve_column_condition(codec, cell_to_text(column), spec).items():
            add_condition(conditions, feature, intervals)
    return conditions


def _resolve_column_condition(codec: TableCodec, column: str, spec: Any) -> FeatureConditions:
    terms = list(spec) if pd.api.types.is_list_like(spec) and not isinstance(spec, tuple) else [spec]
    if not terms:
        raise CTSynError(f'The condition on "{column}" allows no value. Specify at least one.')
    conditions: FeatureConditions = {}
    for name, field_terms in split_condition(codec.columns.column_types, column, terms).items():
        conditions |= _resolve_terms(codec, name, field_terms)
    return conditions


def _resolve_terms(codec: TableCodec, column: str, terms: list[Any]) -> FeatureConditions:
    index, column_type = codec.feature_index, codec.columns.column_types.get(column)
    if column not in index.value_features and column_type is not None and column_type.type_name == "constant":
        cells = extract_cells(pd.DataFrame({column: pd.Series(terms, dtype=object)}))[column]
        if column_type.find_invalid_cells(cells).all():
            raise CTSynError(f'No row can satisfy the condition on "{column}", which is a different constant.')
        return {}
    conditions: FeatureConditions = {}
    for term in terms:
        for feature, intervals in _resolve_term(index, column, term).items():
            conditions.setdefault(feature, []).extend(intervals)
    feature = index.value_features.get(column, -1)
    if feature in conditions and feature in codec.value_ranges:
        if not intersect_intervals(conditions[feature], [codec.value_ranges[feature]]):
            bounds = zip(("at least", "at most"), codec.value_ranges[feature], strict=True)
            limits = [f"{side} {index.format_value(feature, bound)}" for side, bound in bounds if math.isfinite(bound)]
            raise CTSynError(
                f'No row can satisfy the condition on "{column}": synthetic values are {" and ".join(limits)}, '
                "like the real ones. Specify a value in that range."
            )
        if feature in index.status_features:
            conditions.setdefault(index.status_features[feature], []).extend(make_point_intervals([0]))
    return conditions


def _resolve_term(index: FeatureIndex, column: str, term: Any) -> FeatureConditions:
    """Resolve one value or one `(low, high)` range."""
    if isinstance(term, tuple):
        if len(term) != 2:
            raise CTSynError(f'A range for "{column}" must have two bounds. For several values, pass a list.')
        feature, intervals = parse_range(index, column, *(parse_displayed_value(index, column, end) for end in term))
        if not intervals:
            raise CTSynError(
                f'The range from {term[0]} to {term[1]} contains no value of "{column}". '
                "Specify the lower bound first, or widen the range."
            )
        return {feature: intervals}
    feature, value = index.columns.encode_value(column, parse_displayed_value(index, column, term))
    if not index.features[feature].levels:
        if index.features[feature].scale == "date" and value % 1 == 0 and index.get_step(feature) < 1:
            return _resolve_term(index, column, (term, term))  # A date without a time matches the whole day.
        nearest = index.snap_values(np.array([value]), feature)
        if not is_in_intervals(nearest, make_point_intervals([value]))[0]:
            raise CTSynError(
                f'The column "{column}" cannot hold {index.format_value(feature, value)}. The nearest valid value '
                f"is {index.format_value(feature, nearest[0])}."
            )
    return {feature: make_point_intervals([value])}


def allocate_quotas(
    codec: TableCodec, balance: BalanceSpec, count: int, conditions: FeatureConditions
) -> list[tuple[FeatureConditions, int]]:
    """Split `count` among the classes by the largest remainder method. Return each one's conditions and row count."""
    if balance is None:
        return [(conditions, count)]
    if isinstance(balance, Mapping) and len(balance) == 1:
        ((column, shares),) = balance.items()
    elif not pd.api.types.is_list_like(balance):
        column, shares = balance, None
    else:
        raise CTSynError('`balance` must be one column, or its shares, such as {"outcome": {"yes": 0.7, "no": 0.3}}.')
    column = cell_to_text(column)
    if isinstance(shares, pd.Series):
        shares = shares.to_dict()
    elif shares is None:
        shares = dict.fromkeys(list_classes(codec, column, conditions), 1)
    weights = list(shares.values()) if isinstance(shares, Mapping) else []
    if not all(isinstance(weight, Real) and 0 <= float(weight) < math.inf for weight in weights) or not any(weights):
        raise CTSynError(f'The shares for "{column}" must map its values to numbers of 0 or more, not all 0.')
    classes = list(shares)
    if (total := sum(weights)) < _MIN_COMPLETE_SHARE and (
        others := _list_other_classes(codec, column, classes, conditions)
    ):
        classes, weights = [*classes, others], [*weights, 1 - total]
    exact_counts = count * np.array(weights, float) / np.array(weights, float).sum()
    counts = np.floor(exact_counts + 1e-9).astype(int)
    counts[np.argsort(counts - exact_counts, kind="stable")[: count - counts.sum()]] += 1
    quotas = []
    for value, class_count in zip(classes, counts.tolist(), strict=True):
        class_conditions = dict(conditions)
        for feature, intervals in _resolve_column_condition(codec, column, value).items():
            add_condition(class_conditions, feature, intervals)
        if class_count and not all(class_conditions.values()):
            raise CTSynError(f'`balance` asks for rows where "{column}" is {value}, which `where` rules out.')
        if class_count:
            quotas.append((class_conditions, class_count))
    return quotas


def _list_other_classes(
    codec: TableCodec, column: str, named_classes: list[Any], conditions: FeatureConditions
) -> list[str]:
    index = codec.feature_index
    feature = require_value_feature(index, column)
    if not (levels := index.features[feature].levels) and len(named_classes) > 1:
        return []
    intervals = [
        span for value in named_classes for span in _resolve_column_condition(codec, column, value).get(feature, [])
    ]
    named_levels = {levels[level] for level in index.select_levels(feature, intervals)}
    return [level for level in list_classes(codec, column, conditions) if level and level not in named_levels]


def list_classes(codec: TableCodec, column: str, conditions: FeatureConditions | None = None) -> list[str]:
    """Return the levels of `column` that `conditions` allow, except blanks and missing-value codes."""
    index, conditions = codec.feature_index, conditions or {}
    feature = require_value_feature(index, column)
    if not (levels := index.features[feature].levels):
        raise CTSynError(
            f'The column "{column}" is not categorical, so it has no classes to balance. Set its type to '
            '"categorical", or specify the share of each value.'
        )
    allowed = index.select_levels(feature, conditions[feature]) if feature in conditions else range(len(levels))
    return [levels[level] for level in allowed if level not in index.features[feature].blank_levels] or [""]


def compute_top_up_counts(codec: TableCodec, rows: pd.DataFrame, column: Any) -> dict[str, int]:
    """Return how many rows each class of `column` needs to equal the majority class. Blanks are not a class."""
    index = codec.feature_index
    classes = set(list_classes(codec, cell_to_text(column)))
    feature = index.value_features[cell_to_text(column)]
    codes, levels = codec.columns.encode(rows)[:, feature], index.features[feature].levels
    level_counts = np.bincount(codes[~np.isnan(codes)].astype(int), minlength=len(levels)).tolist()
    class_counts = {level: count for level, count in zip(levels, level_counts, strict=True) if level in classes}
    return {level: max(class_counts.values()) - count for level, count in class_counts.items()}
