"""Confirmation and undo of card edits."""

from typing import Any

import pandas as pd
import streamlit as st

from ctsyn_core.formatting import format_list
from ctsyn_core.table.column_types import COLUMN_TYPES_BY_NAME
from ctsyn_core.ui.card_changes import CardChange, CardProposal
from ctsyn_core.ui.views.widgets import build_grid_options, format_count, render_notice
from ctsyn_core.ui.workspace import Workspace


def render_undo_button(workspace: Workspace) -> None:
    def undo_edit() -> None:
        workspace.undo_card_edit()

    st.button("Undo", icon=":material/undo:", disabled=not workspace.state.undo_cards, on_click=undo_edit)


def render_proposal(workspace: Workspace, proposal: CardProposal) -> None:
    """A dialog, because the control that made the edit may be far from the top of the page."""

    @st.dialog("Confirm this change", width="medium", on_dismiss=workspace.clear_proposal)
    def render_dialog() -> None:
        if names := proposal.exposed_columns:
            render_notice(
                f"The values of {format_list(names)} look like names, identifiers or free text. As categories, real "
                "values are stored in the model and copied into new rows, where they can identify people.",
                "warn",
            )
        else:
            render_notice(f"This changes {format_count(len(proposal.changes), 'setting')}, some of which you had set.")
        _render_changes(proposal.changes)
        with st.container(horizontal=True):
            is_accepted = st.button("Copy real values" if names else "Replace my settings")
            is_rejected = st.button("Keep as it is", type="primary")
        if is_accepted:
            workspace.accept_proposal(proposal)
        if is_accepted or is_rejected:
            workspace.clear_proposal()
            st.rerun()

    render_dialog()


def format_changed_settings(changes: list[CardChange]) -> str:
    """Return a list such as "the target and the type of age"."""
    names = (f"the {key} of {column}" if column else f"the {key}" for column, key, _, _ in changes)
    return format_list(names, max_count=5)


def _render_changes(changes: list[CardChange]) -> None:
    records = [
        (column or "(table)", key, _format_value(key, old_value), _format_value(key, new_value))
        for column, key, old_value, new_value in changes
    ]
    frame = pd.DataFrame(records, columns=["Column", "Setting", "Now", "After"])
    frame = frame[frame["Now"] != frame["After"]]
    st.dataframe(frame, **build_grid_options(len(frame), 8))


def _format_value(key: str, value: Any) -> str:
    match value:
        case None | "" | []:
            return "(none)"
        case dict():
            return "; ".join(f"{code} = {label}" for code, label in value.items()) or "(none)"
        case list():
            return "; ".join(" ".join(item) if isinstance(item, tuple) else str(item) for item in value)
    return COLUMN_TYPES_BY_NAME[value].display_name if key == "type" else str(value)
