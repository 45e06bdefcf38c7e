from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import pytest

from ctsyn_core.generators.settings import GeneratorSettings
from ctsyn_core.table.read_options import ReadOptions
from ctsyn_core.ui import tasks
from ctsyn_core.ui.browser_cookie import resolve_browser_id
from ctsyn_core.ui.card_edits import set_table_keys
from ctsyn_core.ui.export_jobs import start_export
from ctsyn_core.ui.state import WorkspaceState
from ctsyn_core.ui.workspace_store import WorkspaceStore

JOB_TIMEOUT_SECONDS = 600
SITES = ["Bonn", "Lyon", "Wien"]


@pytest.fixture(scope="session")
def visits_csv():
    """A table with a minority class, missing values, fixed decimals and a level that looks like a formula."""
    rng = np.random.default_rng(0)
    age = rng.integers(20, 80, 48)
    rows = pd.DataFrame(
        {
            "age": age,
            "weight": [
                f"{weight:.2f}" if index % 9 else "" for index, weight in enumerate(rng.normal(50 + age / 2, 6))
            ],
            "ward": rng.choice(["North", "South's", "=East"], 48),
            "outcome": ["relapse" if index % 8 == 0 else "well" for index in range(48)],
        }
    )
    return rows.to_csv(index=False, sep=";", lineterminator="\n").encode()


@pytest.fixture(scope="session")
def staff_csv():
    """A table with names, decimal commas and an unordered category."""
    rng = np.random.default_rng(0)
    names = product(["Olivia", "Rosa", "Tom", "Helen", "James", "Emma"], ["Jones", "Hall", "Brown", "Marsh", "Smith"])
    lines = [
        f"{first} {last};{rng.integers(20, 65)};{rng.integers(20, 45)},{rng.integers(1, 10)};{rng.choice(SITES)}"
        for first, last in names
    ]
    return "\n".join(["name;age;hours;site", *lines]).encode()


@pytest.fixture(scope="session")
def ambiguous_dates_csv():
    lines = [f"{day:02}/{month:02}/2024,{day * month}" for day in range(1, 13) for month in range(1, 13, 2)]
    return "\n".join(["when,n", *lines]).encode()


@pytest.fixture(scope="session")
def wait_for_result():
    def get_result(job):
        assert job.wait(JOB_TIMEOUT_SECONDS)
        assert job.status == "succeeded", job.error
        return job.result

    return get_result


@pytest.fixture(scope="session")
def wait_for_error():
    def get_error(job):
        assert job.wait(JOB_TIMEOUT_SECONDS)
        assert job.status == "failed"
        return job.error

    return get_error


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("CTSYN_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("CTSYN_KEEP_DAYS", raising=False)
    return WorkspaceStore(resolve_browser_id(None))


@pytest.fixture
def workspace(store, visits_csv, wait_for_result):
    workspace = store.create_workspace(WorkspaceState(file_name="visits.csv"), visits_csv)
    wait_for_result(workspace.load_table())
    return workspace


@pytest.fixture(scope="session")
def trained_workspace(tmp_path_factory, visits_csv, wait_for_result):
    """A workspace with a model and a report, whose file name needs shell quoting."""
    state = WorkspaceState(file_name="it's $(my) visits.csv", read_options=ReadOptions(separator=";"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CTSYN_HOME", str(tmp_path_factory.mktemp("home")))
        workspace = WorkspaceStore(resolve_browser_id(None)).create_workspace(state, visits_csv)
    wait_for_result(workspace.load_table())
    wait_for_result(workspace.edit_card(set_table_keys(target="outcome")))
    wait_for_result(tasks.start_training(workspace, GeneratorSettings(steps=5, seed=3)))
    wait_for_result(tasks.load_report(workspace, workspace.state.run))
    return workspace


@pytest.fixture
def start_trained_export(trained_workspace, wait_for_result):
    run = trained_workspace.state.run
    model = wait_for_result(tasks.load_model(trained_workspace, run))
    return partial(start_export, trained_workspace, run, model)
