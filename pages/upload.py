"""Step 1: upload a table, and inspect its inferred schema."""

import streamlit as st

from ctsyn_core.ui.views import page_layout, upload
from ctsyn_core.ui.views.widgets import create_row

workspace = page_layout.open_page("Upload")
page_layout.render_heading(
    "More rows for a small table",
    "Upload from 30 to a few thousand rows. CTSyn learns them, makes new ones that could have been among "
    "them, and tells you how far to trust those.",
)

uploader_panel, example_panel = st.columns([2, 1], gap="large", vertical_alignment="bottom")
with uploader_panel:
    upload.render_file_uploader()
with example_panel:
    upload.render_example_button()

if workspace is None:
    upload.render_introduction()
else:
    with st.container(border=True):
        with create_row():
            with st.container(gap="xsmall"):
                table = upload.poll_table(workspace)
            upload.render_read_options(workspace)
        if table is not None:
            upload.render_table(table)

upload.render_workspace_list(workspace)
upload.render_storage_details()
