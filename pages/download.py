"""Step 5: export a file in the upload's format."""

import streamlit as st

from ctsyn_core.ui import tasks
from ctsyn_core.ui.code_snippets import ExportSnippets
from ctsyn_core.ui.views import download, page_layout
from ctsyn_core.ui.views.export_form import ExportForm
from ctsyn_core.ui.views.job_status import poll_result
from ctsyn_core.ui.views.widgets import render_notes

workspace, run = page_layout.open_page_with_model("Download")
page_layout.render_heading(
    "Download your rows",
    "New rows add no statistical power: base p-values and confidence intervals on your real rows alone.",
)
page_layout.warn_if_model_is_stale(workspace)

model = poll_result(workspace, tasks.load_model(workspace, run))
if model is None:
    st.stop()

page_layout.warn_if_model_predates_people(model)
download.require_current_column_types(workspace, model)

form = ExportForm(workspace, model.codec, is_private=model.is_private)
sampling_panel, file_panel = st.columns([2, 3], gap="large")

with sampling_panel:
    request = form.render_sampling_options()
if request is None:
    st.stop()

with file_panel:
    request = form.render_content_options(request)
    with st.container(border=True):
        if file := download.poll_export(workspace, run, model, request):
            download.render_exported_file(file)
    render_notes(model.notes)
    if file:
        with st.expander("Repeat this without the app"):
            snippets = ExportSnippets(workspace.state, run, request, file.download_name)
            download.render_snippets(workspace, snippets, is_private=model.is_private)
