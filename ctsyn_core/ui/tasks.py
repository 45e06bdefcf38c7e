"""The jobs that train, load and evaluate models. torch and scikit-learn are imported only inside jobs."""

import importlib
import time
from functools import cache, partial
from typing import TYPE_CHECKING

import pandas as pd

import ctsyn_core
from ctsyn_core.errors import CTSynError
from ctsyn_core.generators.settings import GeneratorSettings
from ctsyn_core.progress import ProgressCallback, ProgressUpdate, scale_progress
from ctsyn_core.serialization.atomic_write import atomic_write
from ctsyn_core.table.card import TableCard
from ctsyn_core.ui.card_changes import remove_inferred_keys
from ctsyn_core.ui.job_queue import Job, JobQueue, Task
from ctsyn_core.ui.state import SimilarUpload, TrainingRun
from ctsyn_core.ui.workspace import MODEL_FILE_NAME, PREVIEW_FILE_NAME, REPORT_FILE_NAME, Workspace
from ctsyn_core.ui.workspace_store import get_home_directory

if TYPE_CHECKING:
    from ctsyn_core.evaluation.comparison import Comparison
    from ctsyn_core.evaluation.results import Report
    from ctsyn_core.synthesizer import Synthesizer

# These three queues are shared by all users.
_TRAINING_QUEUE = JobQueue()
_REPORT_QUEUE = JobQueue(higher_priority_queue=_TRAINING_QUEUE)
_UMAP_QUEUE = JobQueue()

_PRELOADED_MODULES = (
    "ctsyn_core.synthesizer",
    "ctsyn_core.evaluation.plots.figures",
    "ctsyn_core.evaluation.plots.projections",
    "ctsyn_core.evaluation.study",
    "transformers.models.bert.modeling_bert",
)


@cache
def load_libraries() -> Job[tuple[str, str | None]]:
    """Import the slow modules. The job's result is the device's description and any CUDA diagnostic.

    Other jobs wait for this one: two threads that import one package can each see it partially initialized.
    """

    def import_modules(progress: ProgressCallback) -> tuple[str, str | None]:
        progress(ProgressUpdate("Loading the libraries", 0.0))
        for module_name in _PRELOADED_MODULES:
            importlib.import_module(module_name)
        from ctsyn_core.model import device

        return device.describe_device(device.select_device()), device.diagnose_cuda()

    return JobQueue().submit(import_modules)


def list_checkpoints() -> list[str]:
    """Users select from these paths and cannot enter one, so they cannot read other files on the server."""
    return sorted(str(path) for path in get_home_directory().glob("checkpoints/*.safetensors"))


def start_training(workspace: Workspace, settings: GeneratorSettings) -> Job[None]:
    """The current run is replaced only after the new model has sampled its preview rows."""
    assert workspace.table is not None
    rows, card, similar = workspace.table.rows, workspace.state.card, workspace.state.similar
    workspace.update_state(settings=settings)

    def train_model(progress: ProgressCallback) -> None:
        start_time = time.monotonic()
        wait_for_libraries(progress)
        if settings.epsilon is not None:  # Before the fit, whose progress output already depends on the noisy counts.
            workspace.record_spent_epsilon(settings.epsilon)
        similar_tables = _read_similar_tables(workspace, similar)
        model = _create_model(settings).fit(
            rows, card, similar=similar_tables, progress=scale_progress(progress, 0.0, 0.9)
        )
        preview_rows = _sample_preview_rows(workspace, model, settings.seed, scale_progress(progress, 0.9, 1.0))
        duration = time.monotonic() - start_time
        run = TrainingRun(
            card=card, settings=settings, similar=similar, duration_seconds=duration, notes=tuple(model.notes)
        )
        _save_run(workspace, run, model, preview_rows)

    return workspace.submit_training(_TRAINING_QUEUE, train_model)


def import_model(workspace: Workspace, model_bytes: bytes) -> Job[None]:
    """Make an uploaded model the current run, unless its columns differ from the table's.

    The run has the model's own card. It replaces the workspace's card only if the user has set nothing there.
    """
    real_rows = workspace.table.real_rows if workspace.table else None

    def validate_and_save(progress: ProgressCallback) -> None:
        wait_for_libraries(progress)
        model = ctsyn_core.Synthesizer.load(model_bytes, real=real_rows)
        column_names = tuple(model.codec.columns.column_names)
        if real_rows is not None and column_names != workspace.state.column_names:
            raise CTSynError(
                "This model is of a table with other columns. To use it alone, open it on the Upload page."
            )
        preview_rows = _sample_preview_rows(workspace, model, 0, progress)
        workspace.update_state(column_names=column_names)
        # A private model's card describes its surrogate rows. With real rows, its `min_people` of 1 would be unsafe.
        card = workspace.state.card if model.is_private else _get_run_card(workspace, model.card)
        run = TrainingRun(card=card, notes=tuple(model.notes))
        _save_run(workspace, run, model, preview_rows)
        if workspace.state.is_model_stale and workspace.state.card == TableCard():
            workspace.edit_card(lambda _: run.card, is_import=True).wait()

    return workspace.submit_training(workspace.model_queue, validate_and_save)


def load_model(workspace: Workspace, run: TrainingRun) -> Job[Synthesizer]:
    """The model is not thread-safe: only jobs in `workspace.model_queue` may sample from it."""

    def read_model(progress: ProgressCallback) -> Synthesizer:
        wait_for_libraries(progress)
        return _read_model(workspace, run, workspace.table.real_rows if workspace.table else None)

    return workspace.get_or_submit_job("model", run.id, workspace.model_queue, read_model)


def load_preview_rows(workspace: Workspace, run: TrainingRun) -> Job[pd.DataFrame]:
    path = workspace.get_run_path(run, PREVIEW_FILE_NAME)
    return workspace.get_or_submit_job("preview", run.id, workspace.plot_queue, lambda _: pd.read_parquet(path))


def load_comparison(workspace: Workspace, run: TrainingRun, preview_rows: pd.DataFrame) -> Job[Comparison]:
    def create_comparison(progress: ProgressCallback) -> Comparison:
        wait_for_libraries(progress)
        from ctsyn_core.evaluation.comparison import Comparison

        assert workspace.table is not None
        return Comparison(workspace.table.real_rows, preview_rows, _read_model(workspace, run).codec.columns)

    return workspace.get_or_submit_job("comparison", run.id, workspace.plot_queue, create_comparison)


def compute_plot_data[T](workspace: Workspace, run: TrainingRun, plot_name: str, task: Task[T]) -> Job[T]:
    queue = _UMAP_QUEUE if plot_name == "UMAP" else workspace.plot_queue
    return workspace.get_or_submit_job(f"plot {plot_name}", run.id, queue, task)


def load_report(workspace: Workspace, run: TrainingRun) -> Job[Report]:
    """Read the stored report of `run`, or compute and store it."""
    path = workspace.get_run_path(run, REPORT_FILE_NAME)

    def read_or_compute_report(progress: ProgressCallback) -> Report:
        wait_for_libraries(progress)
        from ctsyn_core.evaluation import results

        if path.exists():
            return results.load_report(path.read_bytes())
        report = _compute_report(workspace, run, progress)
        progress(ProgressUpdate("Saving the report", 1.0))
        with atomic_write(path) as file:
            file.write(report.to_json().encode())
        return report

    job_name = "report" if run == workspace.state.run else "previous report"
    queue = workspace.plot_queue if path.exists() else _REPORT_QUEUE
    return workspace.get_or_submit_job(job_name, run.id, queue, read_or_compute_report)


def _get_run_card(workspace: Workspace, model_card: TableCard) -> TableCard:
    """Return `model_card` as user-set keys: the workspace's own, if they amount to the same settings."""
    if (table := workspace.table) is None:
        return workspace.state.card
    try:
        if TableCard.infer(table.real_rows, model_card) == table.card:
            return workspace.state.card
        return remove_inferred_keys(table.real_rows, model_card)
    except CTSynError:  # These rows contradict the card of the model's own table.
        return model_card


def _compute_report(workspace: Workspace, run: TrainingRun, progress: ProgressCallback) -> Report:
    from ctsyn_core.evaluation.study import cross_validate

    assert workspace.table is not None
    real_rows, preview_rows = workspace.table.real_rows, pd.read_parquet(workspace.get_run_path(run, PREVIEW_FILE_NAME))
    if run.settings is None:  # An uploaded model's training inputs are unknown, so it cannot be refitted per fold.
        model = _read_model(workspace, run)
        report = ctsyn_core.evaluate(real_rows, preview_rows, card=model.card, progress=progress)
        return report.model_copy(update={"is_model_private": model.is_private})
    create_model = partial(_create_model, run.settings)
    similar = _read_similar_tables(workspace, run.similar)
    return cross_validate(real_rows, preview_rows, run.card, make=create_model, progress=progress, similar=similar)


def _read_similar_tables(
    workspace: Workspace, similar: SimilarUpload | None
) -> list[tuple[pd.DataFrame, TableCard | None]]:
    return [(workspace.read_similar_rows(similar), similar.card)] if similar else []


def _save_run(workspace: Workspace, run: TrainingRun, model: Synthesizer, preview_rows: pd.DataFrame) -> None:
    model.save(workspace.get_run_path(run, MODEL_FILE_NAME))
    with atomic_write(workspace.get_run_path(run, PREVIEW_FILE_NAME)) as file:
        preview_rows.to_parquet(file)
    workspace.discard_job(workspace.find_job("report"))
    workspace.set_current_run(run)
    if workspace.table is not None:
        load_report(workspace, run)


def _sample_preview_rows(
    workspace: Workspace, model: Synthesizer, seed: int, progress: ProgressCallback
) -> pd.DataFrame:
    from ctsyn_core.evaluation.study import choose_sample_size

    row_count = choose_sample_size(workspace.state.row_count)
    rows = model.sample(row_count, seed=seed, progress=progress)
    progress(ProgressUpdate("Saving the model", 1.0))
    return rows.rename(columns=str)


def _create_model(settings: GeneratorSettings) -> Synthesizer:
    return ctsyn_core.Synthesizer(**settings.model_dump(exclude_defaults=True))


def _read_model(workspace: Workspace, run: TrainingRun, real_rows: pd.DataFrame | None = None) -> Synthesizer:
    return ctsyn_core.Synthesizer.load(workspace.get_run_path(run, MODEL_FILE_NAME), real=real_rows)


def wait_for_libraries(progress: ProgressCallback) -> None:
    while not load_libraries().wait(0.5):
        progress(load_libraries().progress)
