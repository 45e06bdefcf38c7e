"""Workspaces written by a release open with all their contents."""

import copy
import json
import shutil
from pathlib import Path

import pytest

from ctsyn_core import read_table
from ctsyn_core.export import ExportRequest
from ctsyn_core.generators.settings import GeneratorSettings
from ctsyn_core.table.read_options import ReadOptions
from ctsyn_core.ui import tasks
from ctsyn_core.ui.card_edits import set_rule_enabled
from ctsyn_core.ui.export_jobs import start_export
from ctsyn_core.ui.migrations import MIGRATIONS
from ctsyn_core.ui.state import WorkspaceState
from ctsyn_core.ui.workspace import REPORT_FILE_NAME, Workspace

FORMATS_DIRECTORY = Path(__file__).parents[1] / "formats"


@pytest.fixture
def open_released_workspace(tmp_path, wait_for_result):
    def open_copy(name):
        workspace = Workspace(shutil.copytree(FORMATS_DIRECTORY / name, tmp_path / name))
        wait_for_result(workspace.load_table())
        return workspace

    return open_copy


@pytest.mark.parametrize(
    ("order_changes", "expected_fields"),
    [
        ({"purpose": "alike", "flag": False, "seed": 7}, {"add_flag_column": False, "seed": 7}),
        ({"purpose": "boost", "augmented": False}, {"mode": "boost", "include_real_rows": False}),
        ({"purpose": "fill"}, {"mode": "impute"}),
        ({"purpose": "balance", "column": "bed"}, {"mode": "top_up", "balance_column": "bed"}),
        ({"purpose": "balance", "column": "bed", "balance": "equal"}, {"balance_column": "bed"}),
    ],
)
def test_v1_migration_converts_order_without_mutating_its_input(order_changes, expected_fields):
    document = json.loads((FORMATS_DIRECTORY / "workspace_v1" / "workspace.json").read_bytes())
    document["order"] |= {"among": {}, "between": {}, **order_changes}
    original_document = copy.deepcopy(document)
    state = WorkspaceState.model_validate(MIGRATIONS[1](document))
    assert state.export_request == ExportRequest(row_count=40, **expected_fields)
    assert document == original_document


def test_untrained_v1_workspace_opens(open_released_workspace):
    workspace = open_released_workspace("workspace_v1")
    state = workspace.state
    assert (state.file_name, state.read_options, state.settings.steps) == ("plants.csv", ReadOptions(separator=";"), 50)
    assert state.export_request == ExportRequest(row_count=40, where={"bed": ["shade"], "height": [("10", None)]})
    assert workspace.table.card.columns["height"].description == "Height in cm"
    assert workspace.table.real_rows.shape == (12, 2)


def test_trained_v1_workspace_opens_with_model_report_and_request(open_released_workspace, wait_for_result):
    workspace = open_released_workspace("workspace_v1_trained")
    run = workspace.state.run
    assert (run.settings, workspace.state.is_model_stale) == (GeneratorSettings(seed=3, steps=20), False)

    stored_questions = json.loads(workspace.get_run_path(run, REPORT_FILE_NAME).read_bytes())["questions"]
    report = wait_for_result(tasks.load_report(workspace, run))
    assert [[score.value for score in question.scores] for question in report.questions] == [
        [score["value"] for score in question["scores"]] for question in stored_questions
    ]
    preview_rows = wait_for_result(tasks.load_preview_rows(workspace, run))
    assert "total" in wait_for_result(tasks.load_comparison(workspace, run, preview_rows)).column_names

    model = wait_for_result(tasks.load_model(workspace, run))
    exported_file = wait_for_result(start_export(workspace, run, model, workspace.state.export_request))
    synthetic_rows = read_table(exported_file.content)[60:]
    assert synthetic_rows["returned"].value_counts().to_dict() == {"yes": 28, "no": 12}
    assert set(synthetic_rows["city"]) <= {"Lyon", "Bonn"}
    assert synthetic_rows["age"].astype(int).min() >= 20

    workspace.update_state(file_name="renamed.csv")
    assert WorkspaceState.load(workspace.directory) == workspace.state


def test_rule_disabled_by_released_text_toggles_by_identifier(open_released_workspace, wait_for_result):
    workspace = open_released_workspace("workspace_v1_trained")
    (rule,) = workspace.table.codec.rules_off
    wait_for_result(workspace.edit_card(set_rule_enabled(rule, True)))
    assert workspace.state.card.rules_off == []
    assert rule.id in {enabled_rule.id for enabled_rule in workspace.table.codec.rules}
    wait_for_result(workspace.edit_card(set_rule_enabled(rule, False)))
    assert WorkspaceState.load(workspace.directory).card.rules_off == [rule.id]
    assert [disabled_rule.id for disabled_rule in workspace.table.codec.rules_off] == [rule.id]
