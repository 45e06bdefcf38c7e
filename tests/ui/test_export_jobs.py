from ctsyn_core import read_table
from ctsyn_core.export import ExportRequest


def test_concurrent_exports_both_finish_and_leave_no_file(trained_workspace, start_trained_export, wait_for_result):
    jobs = [start_trained_export(ExportRequest(row_count=count, include_real_rows=False)) for count in (5, 7)]
    assert [len(read_table(wait_for_result(job).content)) for job in jobs] == [5, 7]
    assert list(trained_workspace.directory.glob("*download*")) == []


def test_unsatisfiable_condition_error_names_column(start_trained_export, wait_for_error):
    assert '"age"' in wait_for_error(start_trained_export(ExportRequest(where={"age": [("500", None)]})))


def test_conflicting_options_error_names_controls(start_trained_export, wait_for_error):
    request = ExportRequest(where={"outcome": ["well"]}, balance_column="outcome", shares={"relapse": 1})
    message = wait_for_error(start_trained_export(request))
    assert '"Column to balance"' in message
    assert '"Only rows where…"' in message
    assert "`" not in message
