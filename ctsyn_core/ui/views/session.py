"""The browser's identity, and the workspace that its current tab has open."""

import logging
import threading
import time

import streamlit as st

from ctsyn_core.errors import CTSynError
from ctsyn_core.ui.browser_cookie import COOKIE_NAME, resolve_browser_id
from ctsyn_core.ui.views.navigation import WORKSPACE_PARAMETER
from ctsyn_core.ui.workspace import Workspace
from ctsyn_core.ui.workspace_store import WorkspaceStore, evict_expired_workspaces

_CLEANUP_INTERVAL_SECONDS = 600


def get_store() -> WorkspaceStore:
    return WorkspaceStore(_get_browser_id())


def get_current_workspace() -> Workspace | None:
    """A new session starts with the workspace in its URL, or else with the browser's most recently used."""
    store = get_store()
    if "workspace_id" not in st.session_state:
        recent_ids = (entry.id for entry in store.list_entries() if entry.state)
        st.session_state.workspace_id = st.query_params.get(WORKSPACE_PARAMETER) or next(recent_ids, None)
    workspace_id = st.session_state.workspace_id
    if not workspace_id or not store.has_workspace(workspace_id):
        return None
    if st.query_params.get(WORKSPACE_PARAMETER) != workspace_id:
        st.query_params[WORKSPACE_PARAMETER] = workspace_id
    return store.open_workspace(workspace_id)


@st.cache_resource(show_spinner=False)
def start_cleanup_thread() -> None:
    evict_expired_workspaces()
    threading.Thread(target=_run_cleanup_loop, name="ctsyn-cleanup", daemon=True).start()


def _run_cleanup_loop() -> None:
    while True:
        time.sleep(_CLEANUP_INTERVAL_SECONDS)
        try:
            evict_expired_workspaces()
        except OSError, CTSynError:
            logging.getLogger(__name__).exception("Workspace cleanup failed")


def _get_browser_id() -> str:
    if "browser_id" not in st.session_state:
        st.session_state.browser_id = resolve_browser_id(st.context.cookies.get(COOKIE_NAME))
    return st.session_state.browser_id
