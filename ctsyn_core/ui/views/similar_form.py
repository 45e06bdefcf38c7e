"""The controls of the Train page for a similar table."""

import streamlit as st

from ctsyn_core.table.files import MAX_FILE_BYTES
from ctsyn_core.ui import similar_jobs
from ctsyn_core.ui.similar_jobs import EDIT_JOB_NAME, SimilarMatches
from ctsyn_core.ui.state import SimilarUpload
from ctsyn_core.ui.uploaded_table import UploadedTable
from ctsyn_core.ui.views.job_status import render_if_pending
from ctsyn_core.ui.views.widgets import (
    create_row,
    format_count,
    render_muted_text,
    render_notice,
    render_title,
    render_uploader,
)
from ctsyn_core.ui.workspace import Workspace

_MAX_VISIBLE_MATCHES, _MATCH_LIST_PIXELS = 7, 380


def render_similar_options(workspace: Workspace, table: UploadedTable, *, is_private: bool) -> bool:
    """Return False while the workspace has a similar table that training cannot use."""
    conflict = "differential privacy" if is_private else "several rows a subject" if table.card.subject else ""
    if conflict and workspace.state.similar is None:
        return True
    is_expanded = workspace.state.similar is not None
    with st.expander("Learn from a similar table too", is_expanded):
        edit_job = workspace.find_job(EDIT_JOB_NAME)
        if edit_job is not None and render_if_pending(edit_job):
            return False
        if edit_job is not None and edit_job.error:
            render_notice(f"{edit_job.error} Nothing was changed.", "fail")
        if (similar := workspace.state.similar) is None:
            _render_table_uploader(workspace)
            return True
        with create_row():
            render_title(similar.file_name, "Only its relations are borrowed, and only as far as they fit your rows.")
            has_corrections = any(column.match is not None for column in similar.card.columns.values())
            if has_corrections and st.button("Reset the matches"):
                similar_jobs.reset_matches(workspace)
                st.rerun()
            if st.button("Remove"):
                similar_jobs.remove_table(workspace)
                st.rerun()
        if conflict:
            render_notice(f"A similar table cannot be combined with {conflict}. Remove it to train.", "warn")
            return False
        return _render_matches(workspace, table, similar)


def _render_table_uploader(workspace: Workspace) -> None:
    render_uploader(
        "Last year's study, or a public table on the same subject. Its column names, units and codes may differ.",
        "similar",
        lambda file: similar_jobs.upload_table(workspace, file.name, file.getvalue()),
        max_upload_size=MAX_FILE_BYTES // 10**6,
    )


def _render_matches(workspace: Workspace, table: UploadedTable, similar: SimilarUpload) -> bool:
    job = similar_jobs.load_matches(workspace, table, similar)
    if render_if_pending(job):
        return False
    if (result := job.result) is None:
        render_notice(f"{job.error} Reset the matches, or remove the similar table.", "fail")
    else:
        render_muted_text(
            f"{format_count(result.row_count, 'row')}, with a match for {len(result.matches)} of your columns. "
            + ("Correct or clear any that is wrong." if len(result.matches) > 1 else "A relation needs two matches.")
        )
        _render_match_selects(workspace, table, result)
    render_uploader(
        "Optional: its card (.json) or data dictionary, whose descriptions improve the matches",
        "similar-card",
        lambda file: similar_jobs.import_descriptions(workspace, file.name, file.getvalue()),
    )
    return result is not None


def _render_match_selects(workspace: Workspace, table: UploadedTable, result: SimilarMatches) -> None:
    def correct_match(own_column: str, key: str) -> None:
        st.session_state.match_edit_count = st.session_state.get("match_edit_count", 0) + 1
        similar_jobs.correct_match(workspace, result, own_column, st.session_state[key])

    options, columns_by_own = result.learned_columns, {own: name for name, own in result.matches.items()}
    is_long = len(table.learned_columns) > _MAX_VISIBLE_MATCHES
    with st.container(height=_MATCH_LIST_PIXELS if is_long else "content", border=False, gap="xsmall"):
        for number, own_column in enumerate(table.learned_columns, start=1):
            column = columns_by_own.get(own_column)
            # The edit count resets a widget whose change was rejected.
            key = f"match-{workspace.id}-{st.session_state.get('match_edit_count')}-{(own_column, column)!r}"
            name_panel, select_panel = st.columns(2, vertical_alignment="center")
            name_panel.text(own_column)
            select_panel.selectbox(
                f"Match of column {number}",
                [*options, ""],
                options.index(column) if column in options else len(options),
                lambda option: option or "No match",
                key,
                on_change=correct_match,
                args=(own_column, key),
                label_visibility="collapsed",
            )
