from itertools import product

import pandas as pd

from ctsyn_core import TableCard
from ctsyn_core.export import ExportRequest
from ctsyn_core.table.codec import TableCodec
from ctsyn_core.ui.export_summary import ExportSummary


def test_rows_that_match_real_rows_in_learned_columns_are_counted():
    rows = pd.DataFrame(list(product(["F", "M"], ["HR", "IT"]))[1:] * 10, columns=["sex", "dept"])
    rows["staff_id"] = [f"E{1000 + index}" for index in range(30)]
    synthetic_rows = pd.DataFrame({"sex": ["F", "F", "M"], "dept": ["HR", "IT", "IT"], "staff_id": ["E1", "E2", "E3"]})
    summary = ExportSummary.from_rows(TableCodec.fit(rows), ExportRequest(), rows, synthetic_rows)
    assert summary.equal_row_count == 2


def test_classes_of_constant_column_are_counted_in_rows_and_subjects():
    records = [(f"P{100 + i}", "ab"[i < 4], str(visit)) for i in range(12) for visit in (1, 2, 3)]
    rows = pd.DataFrame(records, columns=["patient", "arm", "visit"])
    codec = TableCodec.fit(rows, TableCard(subject="patient"))
    summary = ExportSummary.from_rows(codec, ExportRequest(balance_column="arm"), rows, rows[:5])
    assert summary.class_counts.to_numpy().tolist() == [["a", 24, 0, 24, 8, 0], ["b", 12, 5, 17, 4, 2]]
    assert summary.subject_count == 2


def test_imputed_cells_and_remaining_blanks_are_located():
    rows = pd.DataFrame({"age": ["", *map(str, range(20, 39))], "notes": [""] * 20})
    imputed_rows = rows.assign(age=rows.age.replace("", "30"))
    summary = ExportSummary.from_rows(TableCodec.fit(rows), ExportRequest(mode="impute"), rows, imputed_rows)
    assert (summary.imputed_cells.to_numpy().nonzero(), summary.blank_counts) == (([0], [0]), {"notes": 20})
