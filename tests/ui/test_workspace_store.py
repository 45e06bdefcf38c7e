import os
import stat
import time
import weakref

import pytest

from ctsyn_core.errors import CTSynError
from ctsyn_core.ui.browser_cookie import resolve_browser_id
from ctsyn_core.ui.state import WorkspaceState
from ctsyn_core.ui.workspace_store import SECONDS_PER_DAY, WorkspaceStore, evict_expired_workspaces


def set_idle_days(workspace, days):
    timestamp = time.time() - days * SECONDS_PER_DAY
    os.utime(workspace.directory, (timestamp, timestamp))


def list_file_names(store):
    return [entry.state.file_name for entry in store.list_entries()]


@pytest.mark.parametrize(
    ("content", "expected_error"),
    [
        ('{"version": 3, "other": 1}', "newer CTSyn"),
        ('{"version": 1, "na', "damaged"),
        ('{"version": 1}', "damaged"),
        ('{"version": 0}', "damaged"),
        ("[]", "damaged"),
    ],
)
def test_unreadable_workspace_is_listed_with_error_and_kept_until_deleted(store, content, expected_error):
    path = store.directory / "0123" / "workspace.json"
    path.parent.mkdir(parents=True)
    path.write_text(content)
    evict_expired_workspaces()
    (entry,) = store.list_entries()
    assert entry.state is None
    assert expected_error in entry.load_error
    assert path.read_text() == content
    store.delete_workspace(entry.id)
    assert not path.parent.exists()


@pytest.mark.parametrize("cookie", [None, "", "../../other", "a" * 63, "a" * 64 + "\n", "A" * 64, 7])
def test_malformed_cookie_is_replaced_with_random_id(cookie):
    browser_id = resolve_browser_id(cookie)
    assert browser_id not in (cookie, resolve_browser_id(cookie))
    assert resolve_browser_id(browser_id) == browser_id


def test_browsers_have_separate_private_directories(store, workspace):
    other_browser_id = resolve_browser_id(None)
    other_store = WorkspaceStore(other_browser_id)
    assert (list_file_names(store), list_file_names(other_store)) == (["visits.csv"], [])
    assert not other_store.has_workspace(workspace.id)
    assert not store.has_workspace(f"../{store.directory.name}/{workspace.id}")
    assert other_browser_id not in str(other_store.directory)
    if os.name == "posix":
        assert {stat.S_IMODE(path.stat().st_mode) for path in (store.directory, workspace.directory)} == {0o700}


def test_delete_removes_only_given_workspace(store, workspace, visits_csv):
    other_workspace = store.create_workspace(WorkspaceState(file_name="../other.csv"), visits_csv)
    store.delete_workspace(workspace.id)
    assert list(store.directory.iterdir()) == [other_workspace.directory]


def test_workspaces_expire_only_with_retention_period(store, workspace, visits_csv, monkeypatch):
    set_idle_days(workspace, 1000)
    set_idle_days(store.create_workspace(WorkspaceState(file_name="recent.csv"), visits_csv), 29)
    evict_expired_workspaces()
    assert list_file_names(store) == ["recent.csv", "visits.csv"]
    monkeypatch.setenv("CTSYN_KEEP_DAYS", "30")
    evict_expired_workspaces()
    assert list_file_names(store) == ["recent.csv"]


def test_idle_workspace_is_freed_unless_referenced(store, workspace, visits_csv):
    reference = weakref.ref(store.create_workspace(WorkspaceState(file_name="other.csv"), visits_csv))
    set_idle_days(workspace, 1)
    set_idle_days(reference(), 1)
    evict_expired_workspaces()
    assert reference() is None
    assert store.open_workspace(workspace.id) is workspace


@pytest.mark.parametrize("days", ["0", "-1", "a week", "nan"])
def test_invalid_retention_period_raises_and_deletes_nothing(store, workspace, monkeypatch, days):
    set_idle_days(workspace, 1000)
    monkeypatch.setenv("CTSYN_KEEP_DAYS", days)
    with pytest.raises(CTSynError, match="CTSYN_KEEP_DAYS"):
        evict_expired_workspaces()
    assert list_file_names(store) == ["visits.csv"]
