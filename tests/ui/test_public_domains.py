import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from ctsyn_core import CTSynError, ExportRequest, TableCard
from ctsyn_core.differential_privacy.private_table import create_private_table
from ctsyn_core.generators.settings import GeneratorSettings
from ctsyn_core.ui import tasks
from ctsyn_core.ui.export_jobs import find_withheld_columns, start_export
from ctsyn_core.ui.public_domains import DomainDraft, declare_domains, draft_domains, validate_drafts
from ctsyn_core.ui.state import WorkspaceState
from ctsyn_core.ui.uploaded_table import UploadedTable


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "patient_id": [f"P{index // 3:03}" for index in range(90)],
            "ward": ["secret"] * 3 + list(rng.choice(["a, b", 'c "d"'], 87)),
            "dose": [f"{dose:.2f}".replace(".", ",") for dose in rng.uniform(12, 47, 90)],
            "seen": [f"{rng.integers(13, 28)}/0{rng.integers(1, 9)}/2023" for _ in range(90)],
            "email": [f"user{index // 3}@example.org" for index in range(90)],
            "clock": [f"{rng.integers(10, 20)}:{rng.integers(10, 59)}" for _ in range(90)],
            "country": "NL",
            "empty": "",
        }
    )
    return UploadedTable.from_rows(rows, TableCard())


def test_drafts_round_outward_and_omit_the_level_of_one_person(table):
    assert draft_domains(table, TableCard()) == [
        DomainDraft("ward", "Levels", '"a, b", "c ""d"""'),
        DomainDraft("dose", "Numbers like 1,5", min="10", max="50"),
        DomainDraft("seen", "Dates, day first", min="2023-01-01", max="2023-12-31"),
        DomainDraft("email", "Left out"),
        DomainDraft("clock", "Left out"),
        DomainDraft("country", "Levels", "NL"),
        DomainDraft("empty", "Left out"),
    ]


def test_confirmed_drafts_permit_a_private_fit_and_stay_confirmed(table):
    card = declare_domains(TableCard(), draft_domains(table, TableCard()), table)
    assert card.subject == "patient_id"
    assert set(create_private_table(table.rows, card, 100, seed=0)[0].ward) - {""} == {"a, b", 'c "d"'}
    confirmed_table = UploadedTable.from_rows(table.rows, card)
    assert declare_domains(card, draft_domains(confirmed_table, card), confirmed_table) == card


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"min": "60"}, '"dose" a "Min" below its "Max"'),
        ({"max": ""}, '"dose" a "Min" below its "Max"'),
        ({"domain_type": "Levels"}, '"dose" its "Levels"'),
        ({"domain_type": "Left out"}, "for 1 to 100 columns, not 0"),
    ],
)
def test_errors_name_the_controls(table, changes, message):
    with pytest.raises(CTSynError, match=message):
        validate_drafts([replace(DomainDraft("dose", "Numbers like 1,5", min="10", max="50"), **changes)], table)


def test_budget_of_an_unfinished_fit_is_stored(workspace, wait_for_error):
    for epsilon in (1, 0.5):
        wait_for_error(tasks.start_training(workspace, GeneratorSettings(epsilon=epsilon)))
    assert WorkspaceState.load(workspace.directory).spent_epsilons == (1, 0.5)


def test_private_model_with_left_out_columns_can_be_exported_and_evaluated(store, table, wait_for_result):
    card = declare_domains(TableCard(), draft_domains(table, TableCard()), table)
    content = table.rows.to_csv(index=False).encode()
    workspace = store.create_workspace(WorkspaceState(file_name="visits.csv", card=card), content)
    wait_for_result(workspace.load_table())
    wait_for_result(tasks.start_training(workspace, GeneratorSettings(epsilon=100, steps=2)))
    run = workspace.state.run
    model = wait_for_result(tasks.load_model(workspace, run))
    assert not find_withheld_columns(workspace, model)
    file = wait_for_result(start_export(workspace, run, model, ExportRequest(row_count=50, include_real_rows=False)))
    assert not re.search(rb"secret|example|P0\d\d", file.content + model.to_bytes()[:20_000])
    report = wait_for_result(tasks.load_report(workspace, run))
    assert report.is_model_private
    assert report.get_question("validity").verdict == "pass", report.get_question("validity").summary
