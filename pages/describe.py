"""Step 2: edit the table's card."""

import streamlit as st

from ctsyn_core.ui.views import card_review, column_editor, describe, page_layout, rule_editor, subject_editor
from ctsyn_core.ui.views.description_findings import render_findings
from ctsyn_core.ui.views.widgets import create_row

workspace, table = page_layout.open_page_with_table("Describe")
with create_row():
    page_layout.render_heading(
        "Describe your table",
        "Check the type of each column. All else is optional, and every change is saved as you make it.",
    )
    card_review.render_undo_button(workspace)
describe.render_messages(workspace, table)

description_panel, target_panel = st.columns([2, 1], gap="medium")
with description_panel:
    describe.render_description_input(workspace, table)
with target_panel:
    describe.render_target_select(workspace, table)
subject_editor.render_subject_settings(workspace, table)

columns_tab, rules_tab, relations_tab = st.tabs(["Columns", "Rules", "Relations"], key="describe-tabs")

with columns_tab:
    grid_panel, settings_panel = st.columns([2, 1], gap="medium")
    with grid_panel:
        with create_row():
            describe.render_description_coverage(table)
            describe.render_dictionary_form(workspace, table)
            describe.render_card_file_controls(workspace, table)
        column_editor.render_grid(workspace, table)
        render_findings(workspace, table)
        column_editor.render_column_notes(table)
    with settings_panel, st.container(border=True):
        column_editor.render_column_settings(workspace, table)

with rules_tab:
    discovered_rules_panel, user_rules_panel = st.columns(2, gap="large")
    with discovered_rules_panel:
        st.subheader("Rules that your rows obey", anchor=False)
        rule_editor.render_discovered_rules(workspace, table)
    with user_rules_panel:
        st.subheader("Your own rules", anchor=False)
        rule_editor.render_user_rules(workspace, table)

with relations_tab, st.container(width=860):
    st.subheader("What goes with what", anchor=False)
    rule_editor.render_relations(workspace, table)
