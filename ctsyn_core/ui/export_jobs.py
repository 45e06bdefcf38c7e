"""The Download page's job: `run_export` into a file in the workspace."""

import re
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from ctsyn_core.errors import CTSynError
from ctsyn_core.export import ExportRequest, ExportResult, run_export
from ctsyn_core.progress import ProgressCallback, ProgressUpdate
from ctsyn_core.table.files import FileFormat
from ctsyn_core.ui.export_summary import ExportSummary
from ctsyn_core.ui.job_queue import Job
from ctsyn_core.ui.state import TrainingRun
from ctsyn_core.ui.workspace import Workspace

if TYPE_CHECKING:
    from ctsyn_core.synthesizer import Synthesizer

MAX_DOWNLOAD_ROWS = 100_000
"""Streamlit holds a download in memory."""
CONTROL_LABELS = {"where": "Only rows where…", "balance": "Column to balance"}
"""The labels on the Download page that replace these parameter names in the library's errors."""
_PARAMETER_PATTERN = re.compile(f"`({'|'.join(CONTROL_LABELS)})`")


@dataclass(frozen=True)
class ExportedFile:
    """It is held in memory, so that a tab's download button outlives other tabs' exports and trainings."""

    content: bytes
    download_name: str
    result: ExportResult
    summary: ExportSummary


def build_download_name(workspace: Workspace, model: Synthesizer, request: ExportRequest) -> str:
    """The suffix is the upload's or, without a table or with a private model, that of the model's training file."""
    table = None if model.is_private else workspace.table
    file_format = FileFormat.of(table.rows) if table else FileFormat.model_validate(model.file_format or {})
    content = "filled" if request.mode == "impute" else "augmented" if request.include_real_rows else "synthetic"
    purpose = "_for_training" if request.mode == "boost" else ""
    return f"{workspace.state.file_stem}_{content}{purpose}{file_format.suffix}"


def find_withheld_columns(workspace: Workspace, model: Synthesizer) -> list[str]:
    """Return the columns that `model` fills, although the user has since left them out or marked them sensitive."""
    trained_types, current_types = (
        model.codec.columns.column_types,
        workspace.table.column_types if workspace.table else {},
    )
    return [
        name
        for name, column in workspace.state.card.columns.items()
        if column.type
        and (current := current_types.get(name))
        and (trained := trained_types.get(name))
        and model.card.columns[name].type != "excluded"  # A private model fits it as a blank constant.
        and not (current.is_learned or current.stores_values)
        and (trained.is_learned or trained.stores_values or (trained.is_surrogate and not current.is_surrogate))
    ]


def find_export(workspace: Workspace, run: TrainingRun, request: ExportRequest) -> Job[ExportedFile] | None:
    """Return the latest export job if it has this `run` and `request`."""
    return workspace.find_job("export", (run.id, request))


def start_export(
    workspace: Workspace, run: TrainingRun, model: Synthesizer, request: ExportRequest
) -> Job[ExportedFile]:
    rows = workspace.table.rows if workspace.table and not model.is_private else None
    download_name = build_download_name(workspace, model, request)
    path = workspace.get_run_path(run, f"download-{secrets.token_hex(4)}{Path(download_name).suffix}")
    workspace.update_state(export_request=request)
    workspace.evict_job(workspace.find_job("export"))  # Another tab may be waiting for it.

    def write_file(progress: ProgressCallback) -> ExportedFile:
        progress(ProgressUpdate("Generating rows", 0.0))
        batches: list[pd.DataFrame] = []

        def collect_batch(batch: pd.DataFrame) -> None:
            batches.append(batch)
            if request.subject_count and sum(map(len, batches)) > MAX_DOWNLOAD_ROWS:
                raise CTSynError(
                    f"That many subjects have over {MAX_DOWNLOAD_ROWS:,} rows. Ask for fewer, or use the command line."
                )

        try:
            result = run_export(model, request, rows, path, progress=progress, on_batch=collect_batch)
        except CTSynError as error:
            message = _PARAMETER_PATTERN.sub(lambda match: f'"{CONTROL_LABELS[match[1]]}"', str(error))
            raise CTSynError(message) from error
        if request.mode == "impute" and not result.imputed_cell_count:
            raise CTSynError(
                "There is no blank to fill. Blanks that a rule explains, and those in columns that are not "
                "learned, stay blank."
            )
        if request.mode == "top_up" and not result.synthetic_row_count:
            raise CTSynError('The classes are level already. Choose "Equal shares" to get more rows of each.')
        summary = ExportSummary.from_rows(model.codec, request, rows, pd.concat(batches))
        return ExportedFile(path.read_bytes(), download_name, result, summary)

    return workspace.get_or_submit_job("export", (run.id, request), workspace.model_queue, write_file)
