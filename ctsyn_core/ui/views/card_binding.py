"""Binds widgets to the card."""

from collections.abc import Callable
from typing import Any

import streamlit as st

from ctsyn_core.ui.card_edits import CardEdit
from ctsyn_core.ui.workspace import Workspace


def bind_to_card(workspace: Workspace, widget_id: object, create_edit: Callable[[Any], CardEdit]) -> dict[str, Any]:
    """Return the keyword arguments with which a widget applies `create_edit(value)` at each change."""
    key = f"card-{workspace.id}-{workspace.widget_generation}-{widget_id!r}"
    return {"key": key, "on_change": lambda: workspace.edit_card(create_edit(st.session_state[key]))}
