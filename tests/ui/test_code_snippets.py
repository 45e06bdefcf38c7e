import shlex
from itertools import pairwise
from pathlib import Path

import pytest

from ctsyn_core.cli import run_cli
from ctsyn_core.export import ExportRequest
from ctsyn_core.sampling.request import parse_where
from ctsyn_core.ui import tasks
from ctsyn_core.ui.code_snippets import ExportSnippets
from ctsyn_core.ui.export_jobs import start_export
from ctsyn_core.ui.state import WorkspaceState
from ctsyn_core.ui.workspace import MODEL_FILE_NAME

REQUESTS = {
    "conditions": ExportRequest(row_count=20, seed=1, where={"ward": ["South's", "North"], "age": [(None, "50")]}),
    "shares": ExportRequest(
        row_count=9, balance_column="outcome", shares={"relapse": 1, "well": 2}, add_flag_column=False
    ),
    "top_up": ExportRequest(mode="top_up", balance_column="outcome", include_real_rows=False),
    "boost": ExportRequest(mode="boost", row_count=20),
    "impute": ExportRequest(mode="impute", seed=3),
}


def assert_snippets_reproduce(snippets, exported_file):
    output_path, expected_bytes = Path(exported_file.download_name), exported_file.content
    exec(snippets.format_python(), {})
    assert output_path.read_bytes() == expected_bytes
    output_path.unlink()
    assert not run_cli(shlex.split(snippets.format_command())[1:])
    assert output_path.read_bytes() == expected_bytes


@pytest.fixture(autouse=True)
def _use_temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("export_request", REQUESTS.values(), ids=REQUESTS)
def test_snippets_reproduce_export(
    trained_workspace, start_trained_export, export_request, visits_csv, wait_for_result
):
    exported_file = wait_for_result(start_trained_export(export_request))
    state = trained_workspace.state
    snippets = ExportSnippets(state, state.run, export_request, exported_file.download_name)
    Path(state.file_name).write_bytes(visits_csv)
    state.run.card.save(snippets.card_name)
    assert_snippets_reproduce(snippets, exported_file)


def test_snippets_reproduce_export_of_model_without_table(trained_workspace, store, wait_for_result):
    model_bytes = trained_workspace.get_run_path(trained_workspace.state.run, MODEL_FILE_NAME).read_bytes()
    workspace = store.create_workspace(WorkspaceState(file_name="shared.ctsyn", has_table=False))
    wait_for_result(tasks.import_model(workspace, model_bytes))
    run, request = workspace.state.run, ExportRequest(row_count=8, balance_column="outcome", include_real_rows=False)
    model = wait_for_result(tasks.load_model(workspace, run))
    exported_file = wait_for_result(start_export(workspace, run, model, request))
    Path("shared.ctsyn").write_bytes(model_bytes)
    assert_snippets_reproduce(ExportSnippets(workspace.state, run, request, exported_file.download_name), exported_file)


def test_command_escapes_separator_and_requests_subjects(trained_workspace):
    state, request = trained_workspace.state, ExportRequest(subject_count=7, where={"ward": ["A|B", "C"]})
    arguments = shlex.split(ExportSnippets(state, state.run, request, "out.csv").format_command())
    expressions = [value for flag, value in pairwise(arguments) if flag == "--where"]
    assert parse_where(expressions, trained_workspace.table.codec) == request.where
    assert (arguments[arguments.index("--subjects") + 1], "--rows" in arguments) == ("7", False)
