from ctsyn_core import TableCard
from ctsyn_core.ui.card_edits import add_user_rule, set_column_keys, set_table_keys
from ctsyn_core.ui.state import TrainingRun, WorkspaceState
from ctsyn_core.ui.workspace import REPORT_FILE_NAME, Workspace


def test_rejected_edit_preserves_other_edits(workspace, wait_for_result):
    workspace.edit_card(set_table_keys(description="One visit"))
    workspace.edit_card(set_column_keys({"age": {"description": "Age in years"}}))
    wait_for_result(workspace.edit_card(add_user_rule("height > 3")))
    assert "height" in workspace.edit_error
    wait_for_result(workspace.edit_card(add_user_rule("age >= 18")))
    assert workspace.edit_error == ""
    stored_card = WorkspaceState.load(workspace.directory).card
    assert (stored_card.description, stored_card.rules) == ("One visit", ["age >= 18"])
    assert workspace.table.card.columns["age"].description == "Age in years"


def test_card_edit_makes_model_stale_until_reverted(workspace, wait_for_result):
    workspace.set_current_run(TrainingRun(card=workspace.state.card))
    wait_for_result(workspace.edit_card(set_column_keys({"age": {"type": "excluded"}})))
    assert workspace.state.is_model_stale
    assert "age" not in workspace.table.learned_columns
    wait_for_result(workspace.edit_card(set_column_keys({"age": {"type": ""}})))
    assert not workspace.state.is_model_stale


def test_ambiguous_column_loads_and_is_resolved_by_edit(store, ambiguous_dates_csv, wait_for_result):
    workspace = store.create_workspace(WorkspaceState(file_name="dates.csv"), ambiguous_dates_csv)
    wait_for_result(workspace.load_table())
    (ambiguity,) = workspace.table.ambiguities
    wait_for_result(workspace.edit_card(set_column_keys({ambiguity.column: {ambiguity.card_key: True}})))
    assert workspace.table.ambiguities == []
    assert workspace.table.codec.card.columns["when"].day_first


def test_undo_restores_cards_in_reverse_order_after_restart(workspace, wait_for_result):
    for description in ("First", "Second", "Second"):
        wait_for_result(workspace.edit_card(set_table_keys(description=description)))
    restarted = Workspace(workspace.directory)
    wait_for_result(restarted.load_table())
    for expected_description in ("First", "", ""):
        wait_for_result(restarted.undo_card_edit())
        assert restarted.state.card.description == restarted.table.card.description == expected_description


def test_proposal_is_rejected_after_another_edit(workspace, wait_for_result):
    wait_for_result(workspace.edit_card(set_table_keys(description="Imported"), is_import=True))
    assert (workspace.proposal, workspace.state.card.description) == (None, "Imported")
    wait_for_result(workspace.edit_card(set_table_keys(description="Overwritten"), is_import=True))
    proposal = workspace.proposal
    assert proposal.changes == [(None, "description", "Imported", "Overwritten")]
    wait_for_result(workspace.edit_card(set_table_keys(target="age")))
    wait_for_result(workspace.accept_proposal(proposal))
    assert "another tab" in workspace.edit_error
    assert workspace.state.card == TableCard(description="Imported", target="age")


def test_names_need_confirmation_even_after_being_left_out(store, staff_csv, wait_for_result):
    workspace = store.create_workspace(WorkspaceState(file_name="staff.csv"), staff_csv)
    wait_for_result(workspace.load_table())
    wait_for_result(
        workspace.edit_card(set_column_keys({"name": {"type": "excluded"}, "age": {"type": "categorical"}}))
    )
    assert workspace.proposal is None
    wait_for_result(workspace.edit_card(set_column_keys({"name": {"type": "categorical"}})))
    assert (workspace.proposal.exposed_columns, workspace.state.card.columns["name"].type) == (["name"], "excluded")


def test_stored_card_that_rows_contradict_opens_as_ambiguity(store, staff_csv, wait_for_result):
    state = WorkspaceState(file_name="staff.csv", card=TableCard(columns={"hours": {"decimal": "."}}))
    workspace = store.create_workspace(state, staff_csv)
    wait_for_result(workspace.load_table())
    assert [list(ambiguity.choices.values()) for ambiguity in workspace.table.ambiguities] == [[","]]


def test_previous_run_is_never_older_than_replaced_run(workspace):
    runs = [TrainingRun(card=TableCard()) for _ in range(3)]
    workspace.get_run_path(runs[0], REPORT_FILE_NAME).write_text("{}")
    previous_runs = []
    for run in runs:
        workspace.set_current_run(run)
        previous_runs.append(workspace.state.previous_run)
    assert previous_runs == [None, runs[0], None]
