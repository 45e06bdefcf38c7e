"""The table-level components of the Describe page, and card import and export."""

from functools import partial

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from ctsyn_core.errors import CTSynError
from ctsyn_core.formatting import format_list
from ctsyn_core.table.card import TableCard
from ctsyn_core.table.column_types.base import ParseAmbiguity
from ctsyn_core.ui.card_changes import remove_inferred_keys
from ctsyn_core.ui.card_edits import CardEdit, import_dictionary, set_column_keys, set_table_keys
from ctsyn_core.ui.uploaded_table import UploadedTable, describe_ambiguity
from ctsyn_core.ui.views import session
from ctsyn_core.ui.views.card_binding import bind_to_card
from ctsyn_core.ui.views.card_review import render_proposal
from ctsyn_core.ui.views.widgets import (
    create_row,
    render_download_button,
    render_muted_text,
    render_notice,
    render_select,
    render_uploader,
)
from ctsyn_core.ui.workspace import Workspace


def render_messages(workspace: Workspace, table: UploadedTable) -> None:
    """The container exists even when empty, so that later elements keep their index and frontend state."""
    with st.container(key="messages"):
        if workspace.edit_error:
            render_notice(f"That change was not made. {workspace.edit_error}", "fail")
        elif workspace.last_edit_job and workspace.last_edit_job.error:
            render_notice(workspace.last_edit_job.error, "fail")
        if workspace.edit_warning:
            render_notice(workspace.edit_warning, "warn")
        for note in table.codec.notes if table.codec else ():
            render_notice(note, "warn")
        if proposal := workspace.proposal:
            render_proposal(workspace, proposal)
        for ambiguity in table.ambiguities:
            render_notice(describe_ambiguity(ambiguity), "warn")
            option_labels = {value: label for label, value in ambiguity.choices.items()}
            binding = bind_to_card(workspace, ("ambiguity", ambiguity.column), partial(_resolve_ambiguity, ambiguity))
            render_select("How should it be read?", option_labels, None, width=420, **binding)
        if workspace.state.card == TableCard():
            _suggest_existing_card(workspace)


def render_description_input(workspace: Workspace, table: UploadedTable) -> None:
    st.text_input(
        "What is one row?",
        table.card.description,
        placeholder="For example: one patient at a liver clinic, with blood tests and the diagnosis",
        **bind_to_card(workspace, "description", lambda text: set_table_keys(description=text)),
    )


def render_target_select(workspace: Workspace, table: UploadedTable) -> None:
    target = table.target or ""
    render_select(
        "Column to predict, if any",
        {"": "None"} | {name: name for name in table.learned_columns},
        target,
        help="With one, the report tests whether new rows help a model, and you can ask for such rows.",
        **bind_to_card(workspace, ("target", target), lambda name: set_table_keys(target=name, task=None)),
    )


def render_description_coverage(table: UploadedTable) -> None:
    if names := table.undescribed_columns:
        ratio = f"{len(names)} of {len(table.column_types)}"
        render_muted_text(f"{ratio} columns still lack a description: {format_list(names, max_count=6)}")
    else:
        render_muted_text("Every column has a description.")


def render_dictionary_form(workspace: Workspace, table: UploadedTable) -> None:
    key = f"dictionary-{workspace.widget_generation}"

    def apply_dictionary() -> None:
        file, text = st.session_state[f"{key}-file"], st.session_state[f"{key}-text"]
        try:
            edit, unmatched_names = import_dictionary([file.getvalue(), text] if file else [text], table)
        except CTSynError as error:
            workspace.edit_error = str(error)
            return
        workspace.edit_card(edit, is_import=True)
        if unmatched_names:
            workspace.edit_warning = f"These names in the dictionary match no column: {format_list(unmatched_names)}."

    with (
        st.popover("Data dictionary", icon=":material/content_paste:", key=f"{key}-popover"),
        st.form(key, border=False, width=480),
    ):
        st.text_area(
            "Paste one column a line: its name, its description and any value labels",
            placeholder="age: Age in years\nsex: Sex of the patient (1 = female; 2 = male)",
            height=170,
            key=f"{key}-text",
        )
        st.file_uploader("And/or upload it (CSV, text or xlsx)", max_upload_size=5, key=f"{key}-file")
        st.form_submit_button("Apply", type="primary", on_click=apply_dictionary)


def render_card_file_controls(workspace: Workspace, table: UploadedTable) -> None:
    key = f"card-file-{workspace.widget_generation}"

    def import_card(file: UploadedFile) -> None:
        content = file.getvalue()
        workspace.edit_card(lambda _: remove_inferred_keys(table.real_rows, TableCard.load(content)), is_import=True)

    with st.popover("Card file", icon=":material/description:", key=f"{key}-popover"), st.container(width=400):
        st.write("The card holds everything on this page. The command line and the library read it too.")
        render_download_button("Download the card", table.card.to_json, f"{workspace.state.file_stem}.json")
        render_uploader("Replace it with another", "card-upload", import_card, max_upload_size=5)


def _resolve_ambiguity(ambiguity: ParseAmbiguity, value: object) -> CardEdit:
    return set_column_keys({ambiguity.column: {ambiguity.card_key: value}})


def _suggest_existing_card(workspace: Workspace) -> None:
    """Offer the card of another workspace with the same columns, such as an earlier version of the file."""
    for entry in session.get_store().list_entries():
        state = entry.state
        if state and state.column_names == workspace.state.column_names and state.card != TableCard():
            with create_row():
                render_notice(f"You have described these columns before, in {state.display_name}.")
                st.button("Use that card", on_click=_replace_card, args=(workspace, state.card))
            return


def _replace_card(workspace: Workspace, card: TableCard) -> None:
    workspace.edit_card(lambda _: card, is_import=True)
