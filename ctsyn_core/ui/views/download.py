"""The result panel of the Download page."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import streamlit as st

from ctsyn_core.export import ExportRequest
from ctsyn_core.formatting import format_list
from ctsyn_core.ui.code_snippets import ExportSnippets
from ctsyn_core.ui.export_jobs import (
    ExportedFile,
    build_download_name,
    find_export,
    find_withheld_columns,
    start_export,
)
from ctsyn_core.ui.state import TrainingRun
from ctsyn_core.ui.views.job_status import render_if_pending
from ctsyn_core.ui.views.widgets import (
    build_grid_options,
    create_row,
    format_count,
    render_download_button,
    render_muted_text,
    render_notice,
    render_rows,
    render_title,
)
from ctsyn_core.ui.workspace import MODEL_FILE_NAME, Workspace

if TYPE_CHECKING:
    from ctsyn_core.synthesizer import Synthesizer

_IMPUTED_CELL_MARK, _IMPUTED_CELL_STYLE = "✎", "background-color: rgba(232, 137, 12, 0.25)"


def require_current_column_types(workspace: Workspace, model: Synthesizer) -> None:
    if names := find_withheld_columns(workspace, model):
        render_notice(
            f"This model would fill {format_list(names)}, which the card now leaves out or replaces. "
            "Train again before you download rows.",
            "fail",
        )
        st.stop()


def poll_export(
    workspace: Workspace, run: TrainingRun, model: Synthesizer, request: ExportRequest
) -> ExportedFile | None:
    """Return the file for `request`. If there is none, render the job's progress or the button that starts it."""
    # The workspace caches only the latest export of all tabs, so each tab keeps its own.
    own_key, own_job = st.session_state.get("export_job", (None, None))
    job = own_job if own_key == (run.id, request) else find_export(workspace, run, request)
    if job is not None and own_job is None:
        st.session_state.export_job = ((run.id, request), job)
    if job is not None and render_if_pending(job, cancellable=True):
        return None
    if job is not None and job.result is not None:
        return job.result
    with create_row():
        render_title(build_download_name(workspace, model, request), "It will be in the format of your upload.")
        is_clicked = st.button("Make the file", key="export", type="primary", icon=":material/play_arrow:")
    # Not a callback: the click may also commit a number input, whose value only this run's `request` contains.
    if is_clicked:
        workspace.discard_job(own_job)
        job = start_export(workspace, run, model, request)
        st.session_state.export_job = ((run.id, request), job)
        job.wait(1)
        st.rerun()
    if job is not None and job.error:
        render_notice(job.error, "fail")
    return None


def render_exported_file(file: ExportedFile) -> None:
    result, summary = file.result, file.summary
    with create_row():
        render_title(file.download_name, _describe_contents(file))
        render_download_button("Download the file", lambda: file.content, file.download_name, type="primary")
    for note in result.notes:
        render_notice(note, "warn")
    if count := summary.equal_row_count:
        render_notice(
            f"{count:,} of the new rows match a real row in every learned column. These columns allow few "
            "combinations, so unrelated rows match too. The report says whether that gives anyone away."
        )
    if summary.class_counts is not None:
        st.dataframe(summary.class_counts, **build_grid_options(len(summary.class_counts), 8))
    if summary.imputed_cells is None:
        render_rows(result.preview, max_visible_rows=6)
        st.caption("The first of the new rows.")
    else:
        _render_imputed_rows(result.preview, summary.imputed_cells.loc[result.preview.index])
        render_muted_text(_describe_blanks(summary.blank_counts))


def _describe_contents(file: ExportedFile) -> str:
    result, subject_count = file.result, file.summary.subject_count
    subjects = f" of {format_count(subject_count, 'subject')}" if subject_count else ""
    if result.imputed_cell_count:
        return f"Your {result.real_row_count:,} rows, with {result.imputed_cell_count:,} of their blanks filled."
    if result.real_row_count:
        return f"Your {result.real_row_count:,} real rows, then {result.synthetic_row_count:,} new ones{subjects}."
    return f"{result.synthetic_row_count:,} new rows{subjects}. Your table is not included."


def _render_imputed_rows(rows: pd.DataFrame, is_imputed: pd.DataFrame) -> None:
    styles = np.where(is_imputed, _IMPUTED_CELL_STYLE, "")
    styled_rows = rows.mask(is_imputed, f"{_IMPUTED_CELL_MARK} " + rows).style.apply(lambda _: styles, axis=None)
    st.dataframe(styled_rows, **build_grid_options(len(rows), 8))
    st.caption(f"The first of the changed rows. {_IMPUTED_CELL_MARK} marks a filled cell here, and is not in the file.")


def _describe_blanks(blank_counts: dict[str, int]) -> str:
    if not blank_counts:
        return "No blank remains."
    columns = format_list(f"{name} ({count:,})" for name, count in blank_counts.items())
    total = sum(blank_counts.values())
    return f"Blanks that remain: {total:,}, in {columns}. A rule explains them, or their column is not learned."


def render_snippets(workspace: Workspace, snippets: ExportSnippets, *, is_private: bool) -> None:
    snippets = snippets.for_saved_model() if is_private else snippets
    command_tab, python_tab = st.tabs(["Command line", "Python"])
    command_tab.code(snippets.format_command(), "bash", wrap_lines=True)
    python_tab.code(snippets.format_python(), "python", wrap_lines=True)
    if snippets.card_name:
        with create_row():
            render_muted_text(f"Both read {snippets.card_name}, the card that this model was trained with.")
            render_download_button("Download that card", snippets.run.card.to_json, snippets.card_name)
    if similar := snippets.run.similar:
        card_name = snippets.similar_card_name
        with create_row():
            render_muted_text(
                f"Both read the similar table as {snippets.similar_name}"
                + (f", and its descriptions and matches from {card_name}." if card_name else ".")
            )
            if card_name:
                render_download_button("Download its card", similar.card.to_json, card_name)
    if is_private:
        with create_row():
            render_muted_text(f"Both read {snippets.model_name}. Training again would spend the budget again.")
            path = workspace.get_run_path(snippets.run, MODEL_FILE_NAME)
            render_download_button("Download that model", lambda: path.read_bytes(), snippets.model_name)
