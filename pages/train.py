"""Step 3: fine-tune the model on the table."""

import streamlit as st

from ctsyn_core.ui.views import page_layout, privacy_form, similar_form, train
from ctsyn_core.ui.views.job_status import poll_job
from ctsyn_core.ui.views.widgets import create_row

workspace, table = page_layout.open_page_with_table("Train")
if table.ambiguities:
    page_layout.stop_with_link("A column can be read in two ways, and only you know which.", "Describe")
page_layout.render_heading(
    "Train the model",
    "CTSyn has already seen about a thousand tables. Training fits it to yours, on this machine.",
)

training_panel, settings_panel = st.columns([2, 1], gap="large")

with settings_panel:
    with st.expander("Advanced settings"):
        train.render_settings(workspace)
    with st.expander("Save or load a model"):
        train.render_model_file_controls(workspace)

with training_panel, st.container(border=True):
    is_private = privacy_form.read_epsilon(workspace) is not None
    train.render_training_inputs(table, is_private=is_private)
    st.space("xsmall")
    if job := workspace.active_training_job:
        poll_job(job, train.render_training_progress)
    else:
        is_privacy_ready = privacy_form.render_privacy_options(workspace, table)
        is_similar_ready = similar_form.render_similar_options(workspace, table, is_private=is_private)
        with create_row():
            train.render_train_button(workspace, is_ready=is_privacy_ready and is_similar_ready)
            train.render_device()
        train.render_training_result(workspace)
