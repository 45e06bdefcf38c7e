"""The workspaces on disk: one private directory per browser, with one subdirectory per table."""

import hashlib
import os
import re
import secrets
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakValueDictionary

from platformdirs import user_data_path

from ctsyn_core.errors import CTSynError
from ctsyn_core.serialization.atomic_write import atomic_write
from ctsyn_core.ui.deletion import TOMBSTONE_FILE_NAME, mark_deleted, purge_directory
from ctsyn_core.ui.state import STATE_FILE_NAME, WorkspaceState
from ctsyn_core.ui.workspace import UPLOAD_FILE_NAME, Workspace

SECONDS_PER_DAY = 86_400
_IDLE_TIMEOUT_SECONDS = 30 * 60

_cached_workspaces: dict[Path, Workspace] = {}
_live_workspaces: WeakValueDictionary[Path, Workspace] = WeakValueDictionary()
"""Includes evicted workspaces that a job or tab still references, so that a directory never has two instances."""
_lock = threading.RLock()


def get_home_directory() -> Path:
    return Path(os.environ.get("CTSYN_HOME") or user_data_path("ctsyn", appauthor=False)).expanduser().resolve()


def get_retention_days() -> float | None:
    days = os.environ.get("CTSYN_KEEP_DAYS", "").strip()
    if days and not (re.fullmatch(r"[0-9]*\.?[0-9]+", days) and float(days) > 0):
        raise CTSynError(f'CTSYN_KEEP_DAYS is "{days}". Set it to a positive number of days, or unset it.')
    return float(days) if days else None


@dataclass(frozen=True)
class WorkspaceEntry:
    id: str
    last_used_timestamp: float
    state: WorkspaceState | None
    load_error: str = ""
    """Set if `state` is None."""


class WorkspaceStore:
    """One browser's workspaces."""

    def __init__(self, browser_id: str) -> None:
        # Hashed, so that a path in a log or screenshot does not reveal the cookie.
        self.directory = get_home_directory() / "workspaces" / hashlib.sha256(browser_id.encode()).hexdigest()[:32]

    def list_entries(self) -> list[WorkspaceEntry]:
        """Return the most recently used first."""
        with _lock:
            entries = [_load_entry(path.parent) for path in self.directory.glob(f"*/{STATE_FILE_NAME}")]
        return sorted(entries, key=lambda entry: entry.last_used_timestamp, reverse=True)

    def create_workspace(self, state: WorkspaceState, upload: bytes | None = None) -> Workspace:
        directory = self.directory / secrets.token_hex(8)
        try:
            for private_directory in (self.directory.parent, self.directory, directory):
                private_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise CTSynError(
                f"Cannot create {error.filename}: {error.strerror}. Set CTSYN_HOME to a writable directory."
            ) from error
        try:
            if upload is not None:
                with atomic_write(directory / UPLOAD_FILE_NAME) as file:
                    file.write(upload)
            state.save(directory)
        except CTSynError:
            purge_directory(directory)
            raise
        return self.open_workspace(directory.name)

    def has_workspace(self, workspace_id: str) -> bool:
        """`workspace_id` may come from a URL, so it is validated before it becomes part of a path."""
        is_well_formed = re.fullmatch(r"[0-9a-f]{1,32}", workspace_id) is not None
        return is_well_formed and (self.directory / workspace_id / STATE_FILE_NAME).exists()

    def open_workspace(self, workspace_id: str) -> Workspace:
        """The directory's modification time records the access."""
        directory = self.directory / workspace_id
        with _lock:
            workspace = _live_workspaces.get(directory) or Workspace(directory)
            _cached_workspaces[directory] = _live_workspaces[directory] = workspace
            os.utime(directory)
            return workspace

    def delete_workspace(self, workspace_id: str) -> None:
        _delete_workspace(self.directory / workspace_id)


def evict_expired_workspaces() -> None:
    """Evict idle workspaces from memory, delete those past the retention period, and retry failed deletions."""
    retention_days = get_retention_days()
    with _lock:
        busy_directories = {directory for directory, workspace in _live_workspaces.items() if workspace.is_busy}
        for directory in {*get_home_directory().glob("workspaces/*/*/"), *_cached_workspaces} - busy_directories:
            idle_seconds = time.time() - directory.stat().st_mtime if directory.exists() else float("inf")
            if idle_seconds > _IDLE_TIMEOUT_SECONDS:
                _cached_workspaces.pop(directory, None)
            is_expired = retention_days is not None and idle_seconds > retention_days * SECONDS_PER_DAY
            if is_expired or (directory / TOMBSTONE_FILE_NAME).exists():
                with suppress(CTSynError):  # Retried by the next call.
                    _delete_workspace(directory)


def _delete_workspace(directory: Path) -> None:
    with _lock:
        if workspace := _live_workspaces.get(directory):
            workspace.delete()
        else:
            mark_deleted(directory)
            purge_directory(directory)
        _cached_workspaces.pop(directory, None)


def _load_entry(directory: Path) -> WorkspaceEntry:
    timestamp, workspace = directory.stat().st_mtime, _live_workspaces.get(directory)
    try:
        state = workspace.state if workspace else WorkspaceState.load(directory)
    except CTSynError as error:
        return WorkspaceEntry(directory.name, timestamp, None, str(error))
    return WorkspaceEntry(directory.name, timestamp, state)
