"""The components of the Upload page."""

import time
from typing import Any

import pandas as pd
import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from ctsyn_core.errors import CTSynError
from ctsyn_core.resources import RESOURCE_DIRECTORY
from ctsyn_core.table.card import TableCard
from ctsyn_core.table.files import (
    MAX_FILE_BYTES,
    MAX_TABLE_COLUMNS,
    MAX_TABLE_ROWS,
    MIN_TABLE_ROWS,
    FileFormat,
    check_table_size,
    list_sheet_names,
    select_real_rows,
)
from ctsyn_core.table.read_options import ReadOptions
from ctsyn_core.ui import tasks
from ctsyn_core.ui.state import WorkspaceState
from ctsyn_core.ui.uploaded_table import UploadedTable
from ctsyn_core.ui.views import session
from ctsyn_core.ui.views.job_status import render_if_pending
from ctsyn_core.ui.views.widgets import (
    build_grid_options,
    create_row,
    format_count,
    render_muted_text,
    render_notice,
    render_rows,
    render_select,
    render_title,
    render_uploader,
)
from ctsyn_core.ui.workspace import UPLOAD_FILE_NAME, Workspace
from ctsyn_core.ui.workspace_store import WorkspaceEntry, get_retention_days

_SEPARATOR_LABELS = {",": "comma", ";": "semicolon", "\t": "tab", "|": "bar", " ": "space"}
_ENCODINGS = ["utf-8", "utf-16", "cp1252", "cp1250", "cp1251", "mac_roman", "shift_jis", "gb18030"]
_INTRODUCTION = {
    "Rows that could exist": "Formats, blanks and rules carry over: totals add up and dates stay in order.",
    "Personal details replaced": "Names, e-mail addresses and identifiers are made up, and free text is left out.",
    "A straight answer": "A report says if the rows are valid, look real, give anyone away or help.",
}


def render_file_uploader() -> None:
    render_uploader(
        "A CSV, TSV, Excel (xlsx), Parquet, SPSS (sav) or Stata (dta) file, or a saved model (.ctsyn)",
        "upload",
        _import_upload,
        max_upload_size=MAX_FILE_BYTES // 10**6,
        help=f"From {MIN_TABLE_ROWS} to {MAX_TABLE_ROWS:,} rows, and up to {MAX_TABLE_COLUMNS} columns.",
    )
    if message := st.session_state.pop("store_error", None):
        render_notice(message, "fail")


def render_example_button() -> None:
    st.button("Try the penguins example", on_click=_import_example, icon=":material/science:")
    st.caption(
        "Palmer penguins, 344 rows. Collected by Kristen Gorman and the Palmer Station LTER; "
        "packaged by Horst, Hill and Gorman (CC0)."
    )


def render_introduction() -> None:
    st.space("small")
    for container, (title, text) in zip(
        st.columns(len(_INTRODUCTION), gap="large"), _INTRODUCTION.items(), strict=True
    ):
        container.subheader(title, anchor=False)
        container.write(text)
    st.space("small")


def poll_table(workspace: Workspace) -> UploadedTable | None:
    """Render the upload's progress, error or format, and return the table if it is loaded."""
    state, job = workspace.state, workspace.load_upload()
    if job is not None and render_if_pending(job):
        return None
    if job is not None and job.error:
        render_title(state.file_name)
        render_notice(job.error, "fail")
    elif workspace.table is not None:
        render_title(state.file_name, _describe_file_format(workspace.table))
    elif state.run is not None:
        render_title(state.file_name, "A model without its table. Preview and Download are open.")
    return workspace.table


def render_table(table: UploadedTable) -> None:
    for note in FileFormat.of(table.rows).notes:
        render_notice(note)
    rows_tab, schema_tab = st.tabs(["Rows", "What was understood"])
    with rows_tab:
        render_rows(table.rows, max_visible_rows=8)
    records = [(name, column.display_name, column.summary) for name, column in table.column_types.items()]
    schema = pd.DataFrame(records, columns=["Column", "Type", "Understood as"])
    schema_tab.dataframe(schema, **build_grid_options(len(schema), 10))


def render_read_options(workspace: Workspace) -> None:
    """Also rendered after a read error, which a wrongly detected option may have caused."""
    if not workspace.state.has_table or workspace.load_table().is_active:
        return
    if workspace.table is None:
        sheets = list_sheet_names((workspace.directory / UPLOAD_FILE_NAME).read_bytes())
    elif (file_format := FileFormat.of(workspace.table.rows)).file_type in ("csv", "xlsx"):
        sheets = list(file_format.sheets)
    else:
        return
    options = workspace.state.read_options
    values: dict[str, Any] = {}

    def render_option(name: str, labels: dict[str, str], **keywords: Any) -> None:
        value = getattr(options, name)
        labels = labels | {value: labels.get(value, value)} if value else labels
        values[name] = render_select(name.capitalize(), labels, value, placeholder="Detect", **keywords)

    key = f"read-{workspace.id}"
    with st.popover("Read it differently", icon=":material/tune:", key=f"{key}-popover"), st.form(key, border=False):
        if sheets:
            render_option("sheet", {sheet: sheet for sheet in sheets})
        else:
            render_option("separator", _SEPARATOR_LABELS, accept_new_options=True)
            render_option("encoding", {encoding: encoding for encoding in _ENCODINGS}, accept_new_options=True)
        header_line = st.number_input("Line of the header", 1, value=options.header_line, placeholder="Detect")
        if st.form_submit_button("Read again", type="primary"):
            try:
                with st.spinner("Reading the file"):
                    _reload_upload(workspace, ReadOptions(header_line=header_line, **values))
            except CTSynError as error:
                render_notice(f"{error} Nothing was changed.", "fail")
            else:
                st.rerun()


def render_workspace_list(current_workspace: Workspace | None) -> None:
    if entries := session.get_store().list_entries():
        st.subheader("Your tables", anchor=False)
    for entry in entries:
        with create_row(border=True):
            render_title(entry.state.display_name if entry.state else "Cannot be opened", _describe_entry(entry))
            if current_workspace is not None and entry.id == current_workspace.id:
                st.badge("Open now", color="gray")
            elif entry.state:
                st.button("Open", key=f"open-{entry.id}", on_click=_switch_workspace, args=(entry.id,))
            with st.popover("Delete", key=f"confirm-{entry.id}"):
                st.write("This removes the table, its card, its model and its results for good.")
                st.button("Delete for good", key=f"delete-{entry.id}", on_click=_delete_workspace, args=(entry.id,))


def render_storage_details() -> None:
    days = get_retention_days()
    expiry = f"it has not been opened for {days:g} day{'' if days == 1 else 's'}" if days else "you delete it"
    render_muted_text("Your rows stay on the machine that runs this app, and only this browser can open them.")
    with st.expander("Where is my work stored?", type="compact"):
        render_muted_text(f"Each table is kept, with its card, model and results, until {expiry}. The folder is:")
        st.code(str(session.get_store().directory), None, wrap_lines=True)


def _describe_file_format(table: UploadedTable) -> str:
    file_format = FileFormat.of(table.rows)
    details = [format_count(len(table.real_rows), "row"), format_count(len(table.real_rows.columns), "column")]
    if file_format.file_type == "csv":
        separator = _SEPARATOR_LABELS.get(file_format.separator, file_format.separator)
        details += [f"separated by {separator}", file_format.encoding]
    if len(file_format.sheets) > 1:
        details.append(f'sheet "{file_format.sheet}", one of {len(file_format.sheets)}')
    if file_format.header_line:
        details.append(f"header on line {file_format.header_line}")
    return " · ".join(details)


def _describe_entry(entry: WorkspaceEntry) -> str:
    if (state := entry.state) is None:
        return entry.load_error
    size = format_count(state.row_count, "row") if state.row_count else "not read" if state.has_table else "model alone"
    last_used = time.strftime("%d %b %Y, %H:%M", time.localtime(entry.last_used_timestamp)).lstrip("0")
    return f"{size}{' · trained' if state.run and state.has_table else ''} · last used {last_used}"


def _import_upload(file: UploadedFile) -> None:
    if not file.name.lower().endswith(".ctsyn"):
        _create_workspace(WorkspaceState(file_name=file.name), file.getvalue())
    elif workspace := _create_workspace(WorkspaceState(file_name=file.name, has_table=False), None):
        tasks.import_model(workspace, file.getvalue())


def _import_example() -> None:
    path = RESOURCE_DIRECTORY / "examples" / "penguins.csv"
    card = TableCard.load(path.with_suffix(".json"))
    _create_workspace(WorkspaceState(file_name=path.name, card=card), path.read_bytes())


def _reload_upload(workspace: Workspace, read_options: ReadOptions) -> None:
    """Create a new workspace, so that a card and a model always match their workspace's rows.

    Raise `CTSynError`, and keep `workspace`, if `read_options` do not give a usable table.
    """
    state = workspace.state
    if read_options == state.read_options and workspace.table is not None:
        return
    check_table_size(select_real_rows(workspace.read_upload(read_options)))
    new_state = WorkspaceState(
        file_name=state.file_name, read_options=read_options, spent_epsilons=state.spent_epsilons
    )
    new_workspace = _create_workspace(new_state, (workspace.directory / UPLOAD_FILE_NAME).read_bytes())
    if new_workspace and state.card == TableCard() and state.run is None and not workspace.is_busy:
        _delete_workspace(workspace.id)


def _create_workspace(state: WorkspaceState, upload: bytes | None) -> Workspace | None:
    try:
        workspace = session.get_store().create_workspace(state, upload)
    except CTSynError as error:
        st.session_state.store_error = str(error)
        return None
    _switch_workspace(workspace.id)
    return workspace


def _delete_workspace(workspace_id: str) -> None:
    try:
        session.get_store().delete_workspace(workspace_id)
    except CTSynError as error:
        st.session_state.store_error = str(error)


def _switch_workspace(workspace_id: str) -> None:
    """Also delete the current workspace if its upload was unreadable."""
    current = session.get_current_workspace()
    if current is not None and current.id != workspace_id and not current.state.column_names and not current.is_busy:
        _delete_workspace(current.id)
    st.session_state.workspace_id = workspace_id
