from ctsyn_core import Synthesizer, TableCard, read_table
from ctsyn_core.generators.settings import GeneratorSettings
from ctsyn_core.ui import tasks
from ctsyn_core.ui.browser_cookie import resolve_browser_id
from ctsyn_core.ui.card_edits import set_column_keys
from ctsyn_core.ui.export_jobs import find_withheld_columns
from ctsyn_core.ui.state import WorkspaceState
from ctsyn_core.ui.workspace import MODEL_FILE_NAME, Workspace
from ctsyn_core.ui.workspace_store import WorkspaceStore


def read_model_bytes(workspace):
    return workspace.get_run_path(workspace.state.run, MODEL_FILE_NAME).read_bytes()


def test_failed_training_keeps_current_run(trained_workspace, tmp_path, wait_for_error):
    directory = trained_workspace.directory
    expected = (trained_workspace.state.run, set(directory.iterdir()))
    settings = GeneratorSettings(checkpoint=str(tmp_path / "missing.safetensors"))
    assert "missing.safetensors" in wait_for_error(tasks.start_training(trained_workspace, settings))
    assert (Workspace(directory).state.run, set(directory.iterdir())) == expected


def test_import_model_rejects_different_columns(trained_workspace, store, visits_csv, wait_for_result, wait_for_error):
    workspace = store.create_workspace(WorkspaceState(file_name="other.csv"), visits_csv.replace(b"weight", b"mass"))
    wait_for_result(workspace.load_table())
    assert "other columns" in wait_for_error(tasks.import_model(workspace, read_model_bytes(trained_workspace)))
    assert workspace.state.run is None


def test_new_run_keeps_only_report_of_previous_run(trained_workspace, workspace, wait_for_result):
    model_bytes = read_model_bytes(trained_workspace)
    wait_for_result(tasks.import_model(workspace, model_bytes))
    first_run = workspace.state.run
    first_report = wait_for_result(tasks.load_report(workspace, first_run))
    wait_for_result(tasks.import_model(workspace, model_bytes))
    wait_for_result(tasks.load_report(workspace, workspace.state.run))
    assert [path.name for path in workspace.directory.glob(f"*{first_run.id}*")] == [f"run-{first_run.id}-report.json"]

    reloaded_workspace = Workspace(workspace.directory)
    assert reloaded_workspace.state.previous_run == first_run != reloaded_workspace.state.run
    assert wait_for_result(tasks.load_report(reloaded_workspace, first_run)) == first_report


def test_concurrent_users_each_get_rows_of_their_seed(store, visits_csv, wait_for_result):
    state = WorkspaceState(file_name="visits.csv")
    workspaces = [WorkspaceStore(resolve_browser_id(None)).create_workspace(state, visits_csv) for _ in range(3)]
    for workspace in workspaces:
        wait_for_result(workspace.load_table())
    jobs = [
        tasks.start_training(workspace, GeneratorSettings(steps=2, seed=seed))
        for seed, workspace in enumerate(workspaces)
    ]
    assert jobs[-1].status == "queued"
    for job, workspace in zip(jobs, workspaces, strict=True):
        wait_for_result(job)
        workspace.find_job("report").cancel()
    for seed, workspace in enumerate(workspaces):
        actual = wait_for_result(tasks.load_preview_rows(workspace, workspace.state.run))
        expected = Synthesizer(steps=2, seed=seed).fit(read_table(visits_csv)).sample(len(actual))
        assert actual.to_dict("list") == expected.to_dict("list")


def test_imported_model_keeps_its_own_card(trained_workspace, workspace, wait_for_result):
    model_bytes = read_model_bytes(trained_workspace)
    wait_for_result(tasks.import_model(workspace, model_bytes))
    assert not workspace.state.is_model_stale

    wait_for_result(workspace.edit_card(set_column_keys({"ward": {"type": "excluded"}})))
    wait_for_result(tasks.import_model(workspace, model_bytes))
    workspace.find_job("report").cancel()
    model = wait_for_result(tasks.load_model(workspace, workspace.state.run))
    assert workspace.state.is_model_stale
    assert (workspace.state.run.card, find_withheld_columns(workspace, model)) == (TableCard(), ["ward"])


def test_unedited_workspace_adopts_card_of_imported_model(workspace, wait_for_result):
    card = TableCard(description="One visit", columns={"ward": {"type": "excluded"}})
    wait_for_result(tasks.import_model(workspace, Synthesizer(steps=1).fit(workspace.table.rows, card).to_bytes()))
    workspace.find_job("report").cancel()
    assert (workspace.state.card, workspace.state.is_model_stale) == (card, False)
