"""Step 4: compare the synthetic rows with the real rows."""

import streamlit as st

from ctsyn_core.ui import tasks
from ctsyn_core.ui.views import page_layout, plots
from ctsyn_core.ui.views.job_status import poll_result
from ctsyn_core.ui.views.report import render_details, render_verdicts
from ctsyn_core.ui.views.widgets import render_notice, render_rows

workspace, run = page_layout.open_page_with_model("Preview")
page_layout.render_heading(
    "Can you trust the new rows?", "They are held to the standard of real rows that the model never saw."
)
page_layout.warn_if_model_is_stale(workspace)

model = poll_result(workspace, tasks.load_model(workspace, run))
if model is None:
    st.stop()
page_layout.warn_if_model_predates_people(model)
preview_rows = poll_result(workspace, tasks.load_preview_rows(workspace, run))
if preview_rows is None:
    st.stop()
if not workspace.state.has_table:
    st.info("Without its table, this model's rows cannot be compared with real ones or checked for copies.")
    render_rows(preview_rows, max_visible_rows=14)
    st.stop()

if model.is_private:
    render_notice(
        "This page and its report read your real rows, so differential privacy does not cover them. "
        "Share only the model, or a file from the Download page.",
        "warn",
    )

comparison_job = tasks.load_comparison(workspace, run, preview_rows)
report = render_verdicts(workspace, run)

subject_labels = ["Subjects"] if model.card.subject else []
rows_tab, *subject_tabs, marginals_tab, associations_tab, projection_tab, report_tab = st.tabs(
    ["New rows", *subject_labels, "Columns", "Associations", "Map", "Report"], key="preview-tabs", on_change="rerun"
)

with rows_tab:
    render_rows(preview_rows, max_visible_rows=12)

for subject_tab in subject_tabs:
    with subject_tab:
        if subject_tab.open and (comparison := poll_result(workspace, comparison_job)):
            plots.render_histories(comparison)

with marginals_tab:
    if marginals_tab.open and (comparison := poll_result(workspace, comparison_job)):
        plots.render_marginals(comparison)

with associations_tab:
    if associations_tab.open and (comparison := poll_result(workspace, comparison_job)):
        plots.render_associations(workspace, run, comparison)

with projection_tab:
    if projection_tab.open and (comparison := poll_result(workspace, comparison_job)):
        plots.render_projection(workspace, run, comparison)

with report_tab:
    if report is None:
        st.write("The scores behind the four verdicts appear here when the report is ready.")
    elif report_tab.open and (comparison := poll_result(workspace, comparison_job)):
        render_details(workspace, run, report, comparison)
