"""Detection of card settings that the rows contradict, or that can have no effect."""

from collections.abc import Iterator, Sequence

import numpy as np

from ctsyn_core.table.card import TableCard
from ctsyn_core.table.column_card import CardRelation, ColumnCard
from ctsyn_core.table.column_types import COLUMN_TYPES
from ctsyn_core.table.columns import ColumnCodec
from ctsyn_core.table.features import Feature, FloatArray, is_modeled_as_number

TYPE_SPECIFIC_KEYS = frozenset().union(*(column_type.card_keys for column_type in COLUMN_TYPES)) - {"labels"}
"""Column keys that only some types read. Labels also take part in type inference, so they always apply."""


def list_card_warnings(
    user_card: TableCard, columns: ColumnCodec, modeled_features: Sequence[Feature], values: FloatArray
) -> list[str]:
    """Return a message for each ineffective or contradicted setting. `values` are the encoded real rows."""
    warnings = [*_check_target(user_card, columns), *_check_column_keys(user_card, columns)]
    warnings += _check_bounds(columns, values)
    for relation in user_card.relations:
        if reason := explain_ineffective_relation(relation, columns, modeled_features):
            warnings.append(f'The relation between "{relation[0]}" and "{relation[2]}" has no effect: {reason}.')
    return warnings


def explain_ineffective_relation(
    relation: CardRelation, columns: ColumnCodec, modeled_features: Sequence[Feature]
) -> str | None:
    """Return why the generator cannot apply `relation`, or None if it can."""
    first, direction, second = relation
    if first == second:
        return "it names one column twice"
    features = {feature.column: feature for feature in modeled_features if feature.role == "value"}
    for name in (first, second):
        if name not in columns.column_types or not columns.column_types[name].is_learned:
            return f'"{name}" is not learned'
        if name not in features:
            return f'"{name}" is computed from other values'
        feature, is_target = features[name], name == columns.card.target
        if len(feature.levels) <= 2 or is_modeled_as_number(feature, target=is_target):
            continue
        if is_target:
            return f'"{name}" is a target of more than two classes'
        if direction != "unrelated":
            return f'the values of "{name}" ' + ("are learned as categories" if feature.ordered else "have no order")
    return None


def _check_target(user_card: TableCard, columns: ColumnCodec) -> Iterator[str]:
    if not (target := columns.card.target):
        return
    column_type = columns.column_types[target]
    if not column_type.is_learned:
        yield f'The target has no effect: "{target}" is not learned. Choose another target, or change its type.'
    elif user_card.task == "regression" != column_type.task and not column_type.is_ordinal:
        yield f'The task "regression" has no effect: the values of "{target}" have no order.'


def _check_column_keys(user_card: TableCard, columns: ColumnCodec) -> Iterator[str]:
    for name, column_type in columns.column_types.items():
        column_card = user_card.columns.get(name, ColumnCard())
        for key in sorted(TYPE_SPECIFIC_KEYS - column_type.card_keys):
            if column_type.is_learned and getattr(column_card, key) not in (None, [], {}):
                yield f'The setting "{key}" of "{name}" has no effect on a column of type "{column_type.type_name}".'


def _check_bounds(columns: ColumnCodec, values: FloatArray) -> Iterator[str]:
    for feature, column in zip(columns.features, values.T, strict=True):
        for key, bound, is_outside in (("min", feature.low, np.less), ("max", feature.high, np.greater)):
            if bound is not None and (count := int(is_outside(column, bound).sum())):
                yield (
                    f'The {key} of "{feature.column}" is broken by {count:,} of the {len(values):,} real rows. '
                    "They are kept as they are, and every new row obeys it."
                )
