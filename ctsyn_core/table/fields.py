"""Fields: the parts of a column's cells. Each is a virtual column, such as "pressure[1]", with a type of its own."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ctsyn_core.errors import CTSynError
from ctsyn_core.table.cells import ColumnCells, normalize_cell
from ctsyn_core.table.column_types.base import ColumnType
from ctsyn_core.table.dtypes import cell_to_text


def extract_fields(cells: ColumnCells, column_type: ColumnType) -> dict[str, ColumnCells]:
    """Split `cells` into the fields of `column_type`, keyed by field name."""
    if not column_type.field_labels:
        return {}
    key = column_type.model_dump_json()  # Inference needs the fields of each column several times.
    if key not in cells.field_cache:
        records = [column_type.split_cell(text) for text in [*cells.unique_texts, ""]]
        cells.field_cache[key] = {}
        for label, name in column_type.get_field_names(cells.name).items():
            values = np.array([record.get(label) for record in records], object)[cells.codes]
            series = pd.Series(np.where(values, values, ""), dtype=object, name=name)
            cells.field_cache[key][name] = cells.replace_series(series, name=name, allows_blanks="" in values)
    return {
        name: field if field.people is cells.people else replace(field, people=cells.people)
        for name, field in cells.field_cache[key].items()
    }


def add_field_cells(cells: dict[str, ColumnCells], column_types: dict[str, ColumnType]) -> dict[str, ColumnCells]:
    """Return `cells` with each column followed by its fields, recursively."""
    result: dict[str, ColumnCells] = {}
    for name, column in cells.items():
        result |= {name: column} | add_field_cells(extract_fields(column, column_types[name]), column_types)
    return result


def split_condition(column_types: dict[str, ColumnType], column: str, terms: list[Any]) -> dict[str, list[Any]]:
    """Convert the allowed values or ranges, `terms`, of `column` to the terms of the columns that are learned."""
    conditions = _split_terms(column_types, column, terms)
    for parent, parent_type in reversed(column_types.items()):
        for label, name in parent_type.get_field_names(parent).items():
            if name == column:  # The parent's cell must have a format that shows the field.
                field_names, column = parent_type.get_field_names(parent), parent
                for other_label, texts in parent_type.get_field_requirements(label).items():
                    conditions.setdefault(field_names[other_label], list(texts))
    return conditions


def _split_terms(column_types: dict[str, ColumnType], column: str, terms: list[Any]) -> dict[str, list[Any]]:
    column_type = column_types.get(column)
    if column_type is None or not (field_names := column_type.get_field_names(column)):
        return {column: terms}
    texts = [None if isinstance(term, tuple) else normalize_cell(cell_to_text(term)) for term in terms]
    records = [{} if text is None else column_type.split_cell(text) for text in texts]
    if column_type.is_learned:
        shared_labels = [label for label in field_names if all(label in record for record in records)]
        return {column: terms} | {field_names[label]: [record[label] for record in records] for label in shared_labels}
    values = {label: sorted({record[label] for record in records if label in record}) for label in field_names}
    if not all(records) or sum(len(field_values) > 1 for field_values in values.values()) > 1:
        raise CTSynError(
            f'The condition on "{column}" must be one value in the column\'s format. '
            f"For other conditions, use its fields: {', '.join(field_names.values())}."
        )
    conditions: dict[str, list[Any]] = {}
    for label in filter(values.get, field_names):
        conditions |= _split_terms(column_types, field_names[label], values[label])
    return conditions
