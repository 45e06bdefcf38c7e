"""The controls of the Describe page that say who a row is about."""

import streamlit as st

from ctsyn_core.ui.card_edits import set_subject, set_table_keys
from ctsyn_core.ui.uploaded_table import UploadedTable
from ctsyn_core.ui.views.card_binding import bind_to_card
from ctsyn_core.ui.views.widgets import format_count, render_muted_text, render_select
from ctsyn_core.ui.workspace import Workspace


def render_subject_settings(workspace: Workspace, table: UploadedTable) -> None:
    card, names = table.card, [str(name) for name in table.real_rows.columns]
    subject_panel, time_panel, min_people_panel = st.columns(3, gap="medium")
    subject_panel.multiselect(
        "Subject: who a row is about",
        names,
        card.subject_columns,
        placeholder="Each row is someone else",
        select_all=False,
        help="If a person has several rows: the identifier, or the columns that identify them together.",
        **bind_to_card(workspace, ("subject", card.subject), set_subject),
    )
    with time_panel:
        time_options = [name for name in names if name not in card.subject_level_columns]
        render_select(
            "Time or sequence column",
            {"": "None"} | {name: name for name in time_options},
            card.time or "",
            disabled=not card.subject,
            help="It orders the rows of a subject.",
            **bind_to_card(workspace, ("time", card.time), lambda name: set_table_keys(time=name)),
        )
    min_people_panel.number_input(
        "Fewest people who must share a value",
        min_value=1,
        value=card.min_people,
        help="A value that fewer people have is not stored or copied in a way that ties it to them.",
        **bind_to_card(workspace, ("min_people", card.min_people), lambda count: set_table_keys(min_people=count)),
    )
    if card.subject:
        st.multiselect(
            "Constant within a subject",
            [name for name in table.card.columns if name not in (*card.subject_columns, card.time)],
            card.constants,
            placeholder="None",
            select_all=False,
            **bind_to_card(workspace, ("constants", card.constants), lambda names: set_table_keys(constants=names)),
        )
        render_muted_text(_describe_subjects(table))


def _describe_subjects(table: UploadedTable) -> str:
    row_counts = table.rows_per_subject
    low, high = int(row_counts.min()), int(row_counts.max())
    size = format_count(high, "row") if low == high else f"{low:,} to {high:,} rows"
    return f"{format_count(len(row_counts), 'subject')}, with {size} each."
