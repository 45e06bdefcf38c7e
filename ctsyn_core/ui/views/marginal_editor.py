"""The controls for a column's `shares`, `mean` and `sd` on the Describe page."""

import streamlit as st

from ctsyn_core.ui.card_edits import set_column_keys, set_shares
from ctsyn_core.ui.uploaded_table import UploadedTable
from ctsyn_core.ui.views.card_binding import bind_to_card
from ctsyn_core.ui.workspace import Workspace

_HELP = "If you know it for the population. New rows meet it, and related columns move with it."


def render_marginal_settings(workspace: Workspace, table: UploadedTable, name: str) -> None:
    card, card_keys = table.card.columns[name], table.column_types[name].card_keys

    def render_number_input(label: str, key: str) -> None:
        text = "" if (value := getattr(card, key)) is None else f"{value:.15g}"
        binding = bind_to_card(workspace, (name, key, text), lambda value: set_column_keys({name: {key: value}}))
        st.text_input(label, text, placeholder="As seen", help=_HELP, **binding)

    if "shares" in card_keys:
        lines = "\n".join(f"{level}: {100 * share:g}%" for level, share in (card.shares or {}).items())
        binding = bind_to_card(workspace, (name, "shares", lines), lambda text: set_shares(name, text))
        st.text_area("Shares in new rows, one a line", lines, height=68, placeholder="yes: 25%", help=_HELP, **binding)
    if "mean" in card_keys:
        with st.container(horizontal=True):
            render_number_input("Mean", "mean")
            render_number_input("Standard deviation", "sd")
