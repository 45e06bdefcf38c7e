"""A full disk, a killed process or exhausted memory leaves a workspace unchanged."""

import shutil
import signal
import subprocess
import sys

import pytest
import torch

from ctsyn_core import CTSynError, Synthesizer
from ctsyn_core.export import ExportRequest
from ctsyn_core.generators.settings import GeneratorSettings
from ctsyn_core.ui import tasks
from ctsyn_core.ui.card_edits import set_table_keys
from ctsyn_core.ui.export_jobs import start_export
from ctsyn_core.ui.workspace import Workspace

pytest.importorskip("resource")

MAX_FILE_BYTES = 200


def read_files(directory):
    return {path: path.read_bytes() for path in directory.iterdir()}


def test_full_disk_fails_jobs_and_preserves_workspace(
    trained_workspace, tmp_path, wait_for_result, wait_for_error, limit_file_size
):
    workspace = Workspace(shutil.copytree(trained_workspace.directory, tmp_path / "copy"))
    run, request = workspace.state.run, ExportRequest(row_count=20)
    workspace.update_state(settings=run.settings)
    wait_for_result(workspace.load_table())
    model = wait_for_result(tasks.load_model(workspace, run))
    wait_for_result(start_export(workspace, run, model, request))
    expected = (read_files(workspace.directory), workspace.state)
    with limit_file_size(MAX_FILE_BYTES):
        wait_for_result(workspace.edit_card(set_table_keys(description="One patient")))
        errors = [
            workspace.edit_error,
            wait_for_error(tasks.start_training(workspace, run.settings)),
            wait_for_error(start_export(workspace, run, model, request)),
        ]
        with pytest.raises(CTSynError, match="File too large"):
            workspace.update_state(export_request=ExportRequest(row_count=21))
    assert [error for error in errors if "File too large" not in error] == []
    assert (read_files(workspace.directory), workspace.state) == expected


def test_process_killed_during_save_preserves_state_file(workspace):
    # With the default handler, SIGXFSZ terminates the process in mid-write, without any cleanup.
    script = f"""
import pathlib, resource, signal, sys
from ctsyn_core.ui.workspace import Workspace
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, ({MAX_FILE_BYTES}, {MAX_FILE_BYTES}))
Workspace(pathlib.Path(sys.argv[1])).update_state(file_name="other.csv")
"""
    process = subprocess.run(
        [sys.executable, "-B", "-c", script, workspace.directory], capture_output=True, check=False
    )
    assert process.returncode == -signal.SIGXFSZ, process.stderr
    assert Workspace(workspace.directory).state == workspace.state


def test_out_of_memory_in_training_is_reported(workspace, monkeypatch, wait_for_error):
    monkeypatch.setattr(Synthesizer, "fit", lambda *args, **kwargs: torch.empty(2**60, dtype=torch.uint8))
    expected_files = read_files(workspace.directory)
    error = wait_for_error(tasks.start_training(workspace, GeneratorSettings()))
    assert "memory" in error.lower()
    assert "RuntimeError" not in error
    assert read_files(workspace.directory) == expected_files
