"""One table's directory on the server, and the jobs that use it."""

import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from ctsyn_core.errors import CTSynError
from ctsyn_core.progress import ProgressCallback, ProgressUpdate
from ctsyn_core.table.files import FileFormat, read_table
from ctsyn_core.table.read_options import ReadOptions
from ctsyn_core.ui.card_changes import CardProposal
from ctsyn_core.ui.card_edits import CardEdit
from ctsyn_core.ui.deletion import mark_deleted, purge_directory
from ctsyn_core.ui.job_queue import Job, JobQueue, Task, is_shutting_down
from ctsyn_core.ui.state import SimilarUpload, TrainingRun, WorkspaceState
from ctsyn_core.ui.uploaded_table import UploadedTable

UPLOAD_FILE_NAME = "upload"
MODEL_FILE_NAME, PREVIEW_FILE_NAME, REPORT_FILE_NAME = "model.ctsyn", "rows.parquet", "report.json"
_RUN_FILE_NAMES = (MODEL_FILE_NAME, PREVIEW_FILE_NAME, REPORT_FILE_NAME)
_TRAINING_MARKER_NAME = "training"
_MAX_UNDO_COUNT = 20


class Workspace:
    """Shared by all tabs of one browser and by their jobs.

    Short jobs use the workspace's own queues, so they never wait for another user. Files are deleted only while no
    job is active, because a job may hold them open.
    """

    def __init__(self, directory: Path) -> None:
        self.directory, self.id = directory, directory.name
        self.state = WorkspaceState.load(directory)
        self.table: UploadedTable | None = None
        self.proposal: CardProposal | None = None
        """An edit that awaits the user's confirmation."""
        self.last_edit_job: Job[None] | None = None
        self.edit_error = self.edit_warning = ""
        self.widget_generation = 0
        """Part of the card widgets' keys. Incremented to reset them when their values differ from the card."""
        self.table_queue, self.plot_queue, self.model_queue = JobQueue(), JobQueue(), JobQueue()
        self._cached_jobs: dict[str, tuple[object, Job]] = {}
        self._active_jobs: set[Job] = set()
        self._is_deleted = False
        self._lock = threading.RLock()

    @property
    def is_busy(self) -> bool:
        return bool(self._active_jobs)

    @property
    def active_training_job(self) -> Job | None:
        job = self.find_job("train")
        return job if job and job.is_active else None

    @property
    def was_training_interrupted(self) -> bool:
        """Whether an earlier server process stopped before its training finished."""
        return self.find_job("train") is None and (self.directory / _TRAINING_MARKER_NAME).exists()

    def update_state(self, **changes: Any) -> None:
        """Save first, so that a failed write leaves `state` unchanged."""
        with self._lock:
            if self._is_deleted:
                raise CTSynError("This table was deleted. Upload it again.")
            state = self.state.model_copy(update=changes)
            if state != self.state:
                state.save(self.directory)
                self.state = state

    def get_or_submit_job[T](self, name: str, cache_key: object, queue: JobQueue, task: Task[T]) -> Job[T]:
        """Return the job cached under `name`. If its key is not `cache_key`, cancel it and submit `task` instead."""
        with self._lock:
            if job := self.find_job(name, cache_key):
                return job
            self.discard_job(self.find_job(name))
            job = self._submit_job(queue, task)
            self._cached_jobs[name] = (cache_key, job)
            return job

    def find_job(self, name: str, cache_key: object = None) -> Job | None:
        """Return the job cached under `name`, provided that `cache_key` is None or matches."""
        actual_key, job = self._cached_jobs.get(name, (None, None))
        return job if cache_key is None or cache_key == actual_key else None

    def discard_job(self, job: Job | None) -> None:
        """Cancel `job` and evict it from the cache."""
        if job is not None:
            job.cancel()
            self.evict_job(job)

    def evict_job(self, job: Job | None) -> None:
        """Remove `job` from the cache, and let it finish."""
        with self._lock:
            self._cached_jobs = {name: entry for name, entry in self._cached_jobs.items() if entry[1] is not job}

    def read_upload(self, options: ReadOptions) -> pd.DataFrame:
        return read_table(self.directory / UPLOAD_FILE_NAME, name=self.state.file_name, **dict(options))

    def get_similar_path(self, similar: SimilarUpload) -> Path:
        return self.directory / f"similar-{similar.id}"

    def read_similar_rows(self, similar: SimilarUpload) -> pd.DataFrame:
        return read_table(self.get_similar_path(similar), name=similar.file_name)

    def record_spent_epsilon(self, epsilon: float) -> None:
        with self._lock:
            self.update_state(spent_epsilons=(*self.state.spent_epsilons, epsilon))

    def load_table(self) -> Job[None]:
        """Return the job that sets `table` from the upload."""

        def read_and_infer(progress: ProgressCallback) -> None:
            progress(ProgressUpdate("Reading the file", 0.0))
            rows = self.read_upload(self.state.read_options)
            progress(ProgressUpdate("Inferring column types and rules", 0.4))
            table = UploadedTable.from_rows(rows, self.state.card)
            file_format = FileFormat.of(rows)
            self.update_state(
                column_names=tuple(map(str, table.real_rows.columns)),
                row_count=len(table.real_rows),
                sheet_name=file_format.sheet if len(file_format.sheets) > 1 else None,
            )
            self.table = table

        return self.get_or_submit_job("table", None, self.table_queue, read_and_infer)

    def load_upload(self) -> Job | None:
        """Return the job that loads the uploaded table, or that imports the uploaded model."""
        return self.load_table() if self.state.has_table else self.find_job("train")

    def edit_card(self, edit: CardEdit, *, is_import: bool = False) -> Job[None]:
        """Queue `edit` after all earlier edits. If the resulting card is invalid, set `edit_error` instead.

        An edit that exposes sensitive values, or an import that overwrites the user's keys, only sets `proposal`.
        """

        def apply_edit() -> None:
            assert self.table is not None
            proposal = CardProposal.from_cards(self.table, self.state.card, edit(self.state.card))
            if proposal.exposed_columns or (is_import and proposal.overwrites_user_keys):
                self.proposal = proposal
            else:
                self._commit_proposal(proposal)
            self.widget_generation += is_import or self.proposal is not None

        return self._submit_edit(apply_edit)

    def accept_proposal(self, proposal: CardProposal) -> Job[None]:
        """Commit `proposal`, unless another tab has edited the card since it was made."""
        is_current = proposal is self.proposal

        def commit() -> None:
            if not is_current:
                raise CTSynError("The card was edited in another tab meanwhile. Make the change again.")
            self._commit_proposal(proposal)
            self.widget_generation += 1

        return self._submit_edit(commit)

    def clear_proposal(self) -> None:
        self.proposal = None

    def undo_card_edit(self) -> Job[None]:
        def restore_card() -> None:
            if self.table is not None and (cards := self.state.undo_cards):
                table = UploadedTable.from_rows(self.table.rows, cards[-1])
                self.update_state(card=cards[-1], undo_cards=cards[:-1])
                self.table = table
                self.widget_generation += 1

        return self._submit_edit(restore_card)

    def submit_training(self, queue: JobQueue, task: Task[None]) -> Job[None]:
        """Submit the job that replaces the current run. Its marker file outlives it only if the server stops."""
        with self._lock:
            job = self.get_or_submit_job("train", object(), queue, task)
            with suppress(OSError):
                (self.directory / _TRAINING_MARKER_NAME).touch()
            return job

    def get_run_path(self, run: TrainingRun, file_name: str) -> Path:
        return self.directory / f"run-{run.id}-{file_name}"

    def set_current_run(self, run: TrainingRun) -> None:
        with self._lock:
            replaced_run = self.state.run
            has_report = replaced_run is not None and self.get_run_path(replaced_run, REPORT_FILE_NAME).exists()
            self.update_state(run=run, previous_run=replaced_run if has_report else None)

    def delete(self) -> None:
        """Cancel all jobs. The directory is removed once they have finished."""
        with self._lock:
            mark_deleted(self.directory)
            self._is_deleted = True
            for job in list(self._active_jobs):
                job.cancel()
            self._remove_unused_files()

    def _submit_edit(self, apply_edit: Callable[[], None]) -> Job[None]:
        def run_edit(progress: ProgressCallback) -> None:
            progress(ProgressUpdate("Applying your change", 0.0))
            self.clear_proposal()
            try:
                apply_edit()
            except CTSynError as error:
                self.edit_error = str(error)
                self.widget_generation += 1

        self.edit_error = self.edit_warning = ""
        self.last_edit_job = self._submit_job(self.table_queue, run_edit)
        return self.last_edit_job

    def _commit_proposal(self, proposal: CardProposal) -> None:
        if proposal.user_card != self.state.card:
            undo_cards = (*self.state.undo_cards, self.state.card)[-_MAX_UNDO_COUNT:]
            self.update_state(card=proposal.user_card, undo_cards=undo_cards)
        self.table = proposal.table

    def _submit_job[T](self, queue: JobQueue, task: Task[T]) -> Job[T]:
        with self._lock:
            job = queue.submit(task, self._release_job)
            self._active_jobs.add(job)
            return job

    def _release_job(self, job: Job) -> None:
        with self._lock:
            self._active_jobs.remove(job)
            if job is self.find_job("train") and not is_shutting_down():
                with suppress(OSError):
                    (self.directory / _TRAINING_MARKER_NAME).unlink()
            self._remove_unused_files()

    def _remove_unused_files(self) -> None:
        """A file that cannot be deleted is retried after the next job. The caller holds `_lock`."""
        if self.is_busy:
            return
        if self._is_deleted:
            purge_directory(self.directory)
            return
        similar_uploads = (self.state.similar, self.state.run.similar if self.state.run else None)
        used_paths = {self.get_similar_path(similar) for similar in similar_uploads if similar}
        if run := self.state.run:
            used_paths.update(self.get_run_path(run, name) for name in _RUN_FILE_NAMES)
        if previous_run := self.state.previous_run:
            used_paths.add(self.get_run_path(previous_run, REPORT_FILE_NAME))
        for path in {*self.directory.glob("run-*"), *self.directory.glob("similar-*")} - used_paths:
            with suppress(OSError):
                path.unlink()
