from ctsyn_core.ui import similar_jobs
from ctsyn_core.ui.state import WorkspaceState


def test_only_the_current_similar_table_is_stored(workspace, visits_csv, ambiguous_dates_csv, wait_for_result):
    for content in (visits_csv, ambiguous_dates_csv):
        wait_for_result(similar_jobs.upload_table(workspace, "other.csv", content))
    assert [path.read_bytes() for path in workspace.directory.glob("similar-*")] == [ambiguous_dates_csv]
    assert WorkspaceState.load(workspace.directory).similar.card.columns["when"].type == "excluded"
    wait_for_result(similar_jobs.remove_table(workspace))
    assert not list(workspace.directory.glob("similar-*"))


def test_corrections_survive_a_card_upload_until_reset(workspace, visits_csv, wait_for_result):
    def load_matches():
        return wait_for_result(similar_jobs.load_matches(workspace, workspace.table, workspace.state.similar))

    wait_for_result(similar_jobs.upload_table(workspace, "other.csv", visits_csv))
    original = load_matches()
    wait_for_result(similar_jobs.correct_match(workspace, original, "age", "weight"))
    wait_for_result(similar_jobs.import_descriptions(workspace, "card.json", b'{"description": "Last year"}'))
    assert load_matches().matches == {"weight": "age", "ward": "ward", "outcome": "outcome"}
    wait_for_result(similar_jobs.reset_matches(workspace))
    assert load_matches() == original
