"""The header, footer and preconditions of every page, which starts by calling one of the `open_page*` functions."""

from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import streamlit as st

from ctsyn_core.errors import CTSynError
from ctsyn_core.ui import tasks
from ctsyn_core.ui.card_changes import list_changes
from ctsyn_core.ui.state import TrainingRun
from ctsyn_core.ui.uploaded_table import UploadedTable
from ctsyn_core.ui.views import session
from ctsyn_core.ui.views.card_review import format_changed_settings
from ctsyn_core.ui.views.job_status import JOB_WAIT_TIMEOUT_SECONDS, format_job_status, poll_job, render_if_pending
from ctsyn_core.ui.views.navigation import PAGE_NAMES, render_page_button, render_page_link, switch_page
from ctsyn_core.ui.views.widgets import create_row, format_count, render_muted_text, render_notice
from ctsyn_core.ui.workspace import Workspace

if TYPE_CHECKING:
    from ctsyn_core.synthesizer import Synthesizer

_FAVICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 32 32">'
    '<circle cx="11" cy="16" r="10" fill="#2b83c6"/><circle cx="21" cy="16" r="10" fill="#e8890c"/></svg>'
)


def open_page(page_name: str) -> Workspace | None:
    st.set_page_config(page_title=f"{page_name} · CTSyn", page_icon=_FAVICON, layout="wide")
    st.html(Path(__file__).with_name("style.css"))
    try:
        session.start_cleanup_thread()
        workspace = session.get_current_workspace()
    except CTSynError as error:
        render_notice(str(error), "fail")
        st.stop()
    if workspace is not None:
        job = workspace.last_edit_job or workspace.load_upload()
        if job is not None and not job.wait(JOB_WAIT_TIMEOUT_SECONDS):
            with st.bottom:
                poll_job(job)
    _render_header(page_name, workspace)
    if workspace is not None:
        _render_footer(page_name, workspace)
    return workspace


def open_page_with_table(page_name: str) -> tuple[Workspace, UploadedTable]:
    workspace = open_page(page_name) or stop_with_link("There is no table yet.", "Upload")
    if not workspace.state.has_table:
        stop_with_link("You opened a model alone, and this step needs a table.", "Upload")
    return workspace, _require_table(workspace)


def open_page_with_model(page_name: str) -> tuple[Workspace, TrainingRun]:
    workspace = open_page(page_name) or stop_with_link("There is no table yet.", "Upload")
    if workspace.state.has_table:
        _require_table(workspace)
    if workspace.state.run is None:
        if workspace.active_training_job:
            stop_with_link("The model is still in training.", "Train")
        stop_with_link("There is no model yet.", "Train" if workspace.state.has_table else "Upload")
    return workspace, workspace.state.run


def render_heading(title: str, subtitle: str) -> None:
    with st.container(gap=None):
        st.title(title, anchor=False)
        st.markdown(subtitle)


def warn_if_model_is_stale(workspace: Workspace) -> None:
    if workspace.state.is_model_stale:
        with create_row():
            render_stale_model_notice(workspace)
            render_page_button("Train again", "Train", "secondary")


def warn_if_model_predates_people(model: Synthesizer) -> None:
    from ctsyn_core.synthesizer import RETRAIN_NOTE

    if RETRAIN_NOTE in model.notes:
        render_notice(RETRAIN_NOTE, "warn")


def render_stale_model_notice(workspace: Workspace) -> None:
    run = workspace.state.run
    assert run is not None
    if options := workspace.state.changed_options:
        render_notice(
            f"The model is out of date: you have changed {' and '.join(options)} since it was trained.", "warn"
        )
        return
    settings = format_changed_settings(list_changes(run.card, workspace.state.card))
    if run.settings is not None:
        render_notice(f"The model is out of date: the card has changed since it was trained, in {settings}.", "warn")
        return
    render_notice(f"The uploaded model follows its own card, which differs from yours in {settings}.", "warn")
    if st.button("Use the model's card"):
        workspace.edit_card(lambda _: run.card, is_import=True)
        switch_page("Describe")


def stop_with_link(message: str, page_name: str) -> NoReturn:
    st.space("large")
    with st.container(horizontal_alignment="center"):
        st.header(message, anchor=False, text_alignment="center")
        render_page_button(f"Go to {page_name}", page_name, "primary")
    st.stop()


def _require_table(workspace: Workspace) -> UploadedTable:
    if render_if_pending(workspace.load_table()):
        st.stop()
    if workspace.table is None:
        stop_with_link("The file could not be read.", "Upload")
    tasks.load_libraries()
    return workspace.table


def _get_reachable_pages(workspace: Workspace | None) -> set[str]:
    pages = {"Upload"}
    if workspace is not None and workspace.state.column_names:
        pages |= {"Describe"} if workspace.table and workspace.table.ambiguities else {"Describe", "Train"}
        if workspace.state.run is not None:
            pages |= {"Preview", "Download"}
    return pages


def _render_header(current_page: str, workspace: Workspace | None) -> None:
    reachable_pages = _get_reachable_pages(workspace)
    with st.container(key="header", horizontal=True, vertical_alignment="center", gap="xsmall"):
        st.html('<div class="ct-brand"><i></i><i></i>CTSyn</div>', width=150)
        for number, page_name in enumerate(PAGE_NAMES, start=1):
            status = "reachable" if page_name in reachable_pages else "unreachable"
            with st.container(
                key="page-current" if page_name == current_page else f"page-{status}-{number}", width="content"
            ):
                render_page_link(page_name, f":material/counter_{number}:")


def _render_footer(current_page: str, workspace: Workspace) -> None:
    state = workspace.state
    counts = {"row": state.row_count, "column": len(state.column_names)}
    details = [state.display_name, *(format_count(count, noun) for noun, count in counts.items() if count)]
    if workspace.was_training_interrupted:
        details.append("training interrupted")
    elif state.run is not None:
        details.append("model out of date" if state.is_model_stale else "model ready")
    next_index = max(PAGE_NAMES.index(current_page) + 1, 0 if state.has_table else PAGE_NAMES.index("Preview"))
    with st.bottom, create_row():
        if (job := workspace.active_training_job) and current_page != "Train":
            poll_job(job, lambda job: render_muted_text(f"{state.display_name} · {format_job_status(job)}"))
        else:
            render_muted_text(" · ".join(details))
        if next_index < len(PAGE_NAMES) and (next_page := PAGE_NAMES[next_index]) in _get_reachable_pages(workspace):
            should_retrain = current_page == "Train" and state.is_model_stale
            render_page_button(f"Next: {next_page}", next_page, "secondary" if should_retrain else "primary")
