"""On Windows, deleting or renaming an open file raises `PermissionError`."""

import errno
import os
import threading
from pathlib import Path

import pytest

from ctsyn_core.errors import CTSynError
from ctsyn_core.ui.card_edits import set_table_keys
from ctsyn_core.ui.state import TrainingRun
from ctsyn_core.ui.workspace import MODEL_FILE_NAME
from ctsyn_core.ui.workspace_store import evict_expired_workspaces

TIMEOUT_SECONDS = 60


@pytest.fixture
def locked_file_names(monkeypatch):
    """A mutable set of file names for which `os.unlink` and `os.replace` fail as they do on Windows."""
    names = set()

    def wrap_operation(operation):
        def fail_if_locked(path, *args, **kwargs):
            if Path(path).name in names:
                raise PermissionError(errno.EACCES, "The file is in use", str(path))
            return operation(path, *args, **kwargs)

        return fail_if_locked

    monkeypatch.setattr(os, "unlink", wrap_operation(os.unlink))
    monkeypatch.setattr(os, "replace", wrap_operation(os.replace))
    return names


def add_run(workspace):
    """Make a new run current, and return the path of its placeholder model file."""
    run = TrainingRun(card=workspace.state.card)
    path = workspace.get_run_path(run, MODEL_FILE_NAME)
    path.write_bytes(b"model")
    workspace.set_current_run(run)
    return path


def start_reading(workspace, path):
    """Return a job that holds `path` open, and the event that lets it finish."""
    opened, release = threading.Event(), threading.Event()

    def read_file(progress):
        with path.open("rb") as file:
            opened.set()
            assert release.wait(TIMEOUT_SECONDS)
            return file.read()

    job = workspace.get_or_submit_job("reader", "key", workspace.model_queue, read_file)
    assert opened.wait(TIMEOUT_SECONDS)
    return job, release


def test_replaced_model_is_deleted_only_after_its_reader_finishes(workspace, wait_for_result):
    old_path = add_run(workspace)
    job, release = start_reading(workspace, old_path)
    workspace.discard_job(job)  # A cancelled job runs until its next progress update.
    new_path = add_run(workspace)
    wait_for_result(workspace.edit_card(set_table_keys(description="One visit")))
    assert old_path.exists()
    release.set()
    wait_for_result(job)
    assert (old_path.exists(), new_path.exists()) == (False, True)


def test_deleted_workspace_is_unlisted_immediately_and_purged_after_its_jobs(store, workspace, wait_for_result):
    path = add_run(workspace)
    job, release = start_reading(workspace, path)
    store.delete_workspace(workspace.id)
    evict_expired_workspaces()
    with pytest.raises(CTSynError, match="deleted"):
        workspace.update_state(row_count=1)
    assert (store.list_entries(), path.exists()) == ([], True)
    release.set()
    wait_for_result(job)
    assert not workspace.directory.exists()


def test_locked_unused_file_fails_no_job_and_is_deleted_later(workspace, locked_file_names, wait_for_result):
    old_path = add_run(workspace)
    locked_file_names.add(old_path.name)
    add_run(workspace)
    wait_for_result(workspace.edit_card(set_table_keys(description="One visit")))
    assert old_path.exists()
    locked_file_names.clear()
    wait_for_result(workspace.edit_card(set_table_keys(description="One patient")))
    assert not old_path.exists()


def test_locked_file_of_deleted_workspace_is_purged_by_cleanup(store, workspace, locked_file_names):
    model_path = add_run(workspace)
    locked_file_names.add("upload")
    store.delete_workspace(workspace.id)
    evict_expired_workspaces()
    assert (store.list_entries(), model_path.exists(), workspace.directory.exists()) == ([], False, True)
    locked_file_names.clear()
    evict_expired_workspaces()
    assert not workspace.directory.exists()


def test_locked_state_file_raises_and_leaves_workspace_intact(store, workspace, locked_file_names):
    expected_paths = set(workspace.directory.iterdir())
    locked_file_names.add("workspace.json")
    with pytest.raises(CTSynError, match="The file is in use"):
        store.delete_workspace(workspace.id)
    assert set(workspace.directory.iterdir()) == expected_paths
    assert [entry.id for entry in store.list_entries()] == [workspace.id]
