"""The part of the Describe page that shows what was taken from each description, and undoes it."""

from itertools import groupby

import streamlit as st

from ctsyn_core.descriptions.findings import SETTING_LABELS, DescriptionFinding
from ctsyn_core.ui.card_edits import set_key_ignored
from ctsyn_core.ui.uploaded_table import UploadedTable
from ctsyn_core.ui.views.widgets import create_row, render_title
from ctsyn_core.ui.workspace import Workspace

_MAX_UNSCROLLED_COUNT = 8


def render_findings(workspace: Workspace, table: UploadedTable) -> None:
    def apply_edit(finding: DescriptionFinding, is_ignored: bool) -> None:
        workspace.edit_card(set_key_ignored(finding.column, finding.key, is_ignored))

    columns = table.card.columns
    ignored = [
        DescriptionFinding(name, key, f"{SETTING_LABELS[key]}: not used")
        for name in columns
        for key in columns[name].ignored
    ]
    positions = {name: index for index, name in enumerate(columns)}
    if not (findings := sorted([*table.findings, *ignored], key=lambda finding: positions[finding.column])):
        return
    st.subheader("Taken from your descriptions", anchor=False)
    with st.container(height=420 if len(findings) > _MAX_UNSCROLLED_COUNT else "content", border=False, key="findings"):
        for name, column_findings in groupby(findings, lambda finding: finding.column):
            description_panel, findings_panel = st.columns(2)
            with description_panel:
                render_title(name, columns[name].description or "")
            for finding in column_findings:
                with findings_panel, create_row():
                    is_used = finding not in ignored
                    st.text(finding.text, width="stretch")
                    key = f"finding-{positions[name]}-{finding.key}-{is_used}"
                    st.button(
                        "Undo" if is_used else "Use",
                        key=key,
                        size="small",
                        on_click=apply_edit,
                        args=(finding, is_used),
                    )
