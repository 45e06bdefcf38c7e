"""The Columns tab of the Describe page: a grid of all columns, and the settings of one."""

from collections.abc import Callable
from typing import Any, cast, get_args

import pandas as pd
import streamlit as st

from ctsyn_core.formatting import format_list
from ctsyn_core.table.column_card import PIIType
from ctsyn_core.table.column_types import COLUMN_TYPES
from ctsyn_core.table.column_types.categorical import CategoricalColumn
from ctsyn_core.ui.card_edits import CardEdit, set_column_keys, set_labels
from ctsyn_core.ui.uploaded_table import UploadedTable
from ctsyn_core.ui.views.card_binding import bind_to_card
from ctsyn_core.ui.views.marginal_editor import render_marginal_settings
from ctsyn_core.ui.views.widgets import build_grid_options, render_notes, render_select, render_title
from ctsyn_core.ui.workspace import Workspace

_TYPE_NAMES_BY_LABEL = {column_type.display_name: column_type.type_name for column_type in COLUMN_TYPES}


def render_grid(workspace: Workspace, table: UploadedTable) -> None:
    column_names, undescribed_columns = list(table.column_types), set(table.undescribed_columns)
    records = [
        (name, table.column_types[name].display_name, column.description, "" if name in undescribed_columns else "✓")
        for name, column in table.card.columns.items()
    ]

    def create_edit(editor_state: Any) -> CardEdit:
        values_by_column = {column_names[index]: dict(cells) for index, cells in editor_state["edited_rows"].items()}
        for values in values_by_column.values():
            if "type" in values:
                values["type"] = _TYPE_NAMES_BY_LABEL.get(values["type"])
        return set_column_keys(values_by_column)

    type_labels = sorted(_TYPE_NAMES_BY_LABEL)
    st.data_editor(
        pd.DataFrame(records, columns=["name", "type", "description", "is_described"]),
        disabled=["name", "is_described"],
        column_config={
            "name": st.column_config.TextColumn("Column", width=160),
            "type": st.column_config.SelectboxColumn("Type", options=type_labels, required=True, width=185),
            "description": st.column_config.TextColumn("Description", width=335),
            "is_described": st.column_config.TextColumn("", width=30, help="Ticked once it says more than the name."),
        },
        **build_grid_options(len(records), 12),
        **bind_to_card(workspace, "grid", create_edit),
    )
    st.caption('Double-click a type or a description to change it. A column that is "Left out" stays blank.')


def render_column_notes(table: UploadedTable) -> None:
    columns_by_note: dict[str, list[str]] = {}
    for name, column_type in table.column_types.items():
        columns_by_note.setdefault(column_type.note, []).append(name)
    render_notes(f"{format_list(names)}: {note}" for note, names in columns_by_note.items() if note)


def render_column_settings(workspace: Workspace, table: UploadedTable) -> None:
    name = st.selectbox("Settings of a column", list(table.column_types), key=f"column-{workspace.id}")
    column_type, card = table.column_types[name], table.card.columns[name]
    card_keys = column_type.card_keys
    render_title(column_type.display_name, column_type.summary)

    def bind_key(key: str, parse_value: Callable[[Any], Any] = lambda value: value) -> dict[str, Any]:
        widget_id = (name, key, getattr(card, key))
        return bind_to_card(workspace, widget_id, lambda value: set_column_keys({name: {key: parse_value(value)}}))

    if "labels" in card_keys:
        levels = cast(CategoricalColumn, column_type).filled_levels
        _render_label_editor(workspace, name, levels, card.labels)
        if "order" in card_keys:
            order = "\n".join(card.order or levels)
            st.text_area("Order: one value a line, lowest first", order, **bind_key("order", _split_lines))
    if "min" in card_keys:
        with st.container(horizontal=True):
            st.text_input("Lowest possible", _format_bound(card.min), placeholder="As seen", **bind_key("min"))
            st.text_input("Highest possible", _format_bound(card.max), placeholder="As seen", **bind_key("max"))
    render_marginal_settings(workspace, table, name)
    if "missing" in card_keys:
        codes = "\n".join(card.missing or [])
        st.text_area('Codes for "missing", one a line', codes, height=68, **bind_key("missing", _split_lines))
    if "decimal" in card_keys:
        decimal_labels = {".": "Point, as in 1,234.5", ",": "Comma, as in 1.234,5"}
        render_select("Decimal mark", decimal_labels, card.decimal, placeholder="Detected", **bind_key("decimal"))
    if "day_first" in card_keys and card.day_first is not None:
        order_labels = {True: "The day", False: "The month"}
        render_select("Dates start with", order_labels, card.day_first, **bind_key("day_first"))
    if "detail" in card_keys:
        pii_labels = {pii_type: pii_type.replace("_", " ") for pii_type in get_args(PIIType)}
        render_select("Replaced by a made-up", pii_labels, card.detail, **bind_key("detail"))
    if column_type.get_linked_columns(name) or card.structure is False:
        binding = bind_key("structure", lambda is_checked: None if is_checked else False)
        st.checkbox("Keep the structure that was found", card.structure is not False, **binding)


def _render_label_editor(workspace: Workspace, column: str, levels: list[str], labels: dict[str, str]) -> None:
    def create_edit(editor_state: Any) -> CardEdit:
        edited_labels = {levels[index]: cells["Meaning"] for index, cells in editor_state["edited_rows"].items()}
        return set_labels(column, edited_labels, labels)

    st.data_editor(
        pd.DataFrame({"Value": levels, "Meaning": [labels.get(level, "") for level in levels]}, dtype=str),
        disabled=["Value"],
        **build_grid_options(len(levels), 7),
        **bind_to_card(workspace, (column, "labels", hash(tuple(levels))), create_edit),
    )
    st.caption("Give coded values a meaning, such as *female* for 1.")


def _split_lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]


def _format_bound(bound: float | str | None) -> str:
    return "" if bound is None else bound if isinstance(bound, str) else f"{bound:.15g}"
