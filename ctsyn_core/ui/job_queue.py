"""Background jobs. A worker thread never calls Streamlit: it updates its `Job`, which the pages poll."""

import atexit
import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Literal

from ctsyn_core.errors import CTSynError, translate_memory_errors
from ctsyn_core.progress import ProgressCallback, ProgressUpdate

type Task[T] = Callable[[ProgressCallback], T]
type JobStatus = Literal["queued", "running", "succeeded", "failed", "cancelled"]

_WORKER_THREAD_NAME = "ctsyn-job"
_logger = logging.getLogger(__name__)
_shutdown_requested = threading.Event()


@atexit.register
def stop_workers() -> None:
    """The interpreter aborts if it exits while a thread is inside torch, and would orphan the UMAP subprocess."""
    _shutdown_requested.set()
    for thread in threading.enumerate():
        if thread.name == _WORKER_THREAD_NAME:
            thread.join(5)


def is_shutting_down() -> bool:
    return _shutdown_requested.is_set()


class _JobCancelled(BaseException):
    """Raised by the progress callback. Not an `Exception`, so that a task's handlers do not catch it."""


class Job[T]:
    """The state of one task in `queue`. `on_finish` is called once, before `wait` returns True."""

    def __init__(self, queue: JobQueue, on_finish: Callable[[Job], None]) -> None:
        self.status: JobStatus = "queued"
        self.progress = ProgressUpdate("Starting", 0.0)
        self.losses_by_stage: dict[str, list[float]] = {}
        self.result: T | None = None
        self.error = ""
        self.queue = queue
        self._on_finish = on_finish
        self._timed_fractions: deque[tuple[float, float]] = deque(maxlen=40)
        self._cancel_requested = threading.Event()
        self._finished = threading.Event()

    @property
    def is_active(self) -> bool:
        return not self._finished.is_set()

    @property
    def is_cancelling(self) -> bool:
        return self.is_active and self._cancel_requested.is_set()

    def estimate_remaining_seconds(self) -> float | None:
        """Extrapolate the rate of about the last 20 seconds. Return None if there are too few samples."""
        if len(self._timed_fractions) < 4:
            return None
        (start_time, start_fraction), (end_time, fraction) = self._timed_fractions[0], self._timed_fractions[-1]
        if fraction <= start_fraction:
            return None
        return (1 - fraction) * (end_time - start_time) / (fraction - start_fraction)

    def wait(self, timeout: float | None = None) -> bool:
        """Block for at most `timeout` seconds, and return whether the job has finished."""
        return self._finished.wait(timeout)

    def cancel(self) -> None:
        """A queued job finishes immediately, a running job at its next progress update."""
        self._cancel_requested.set()
        if self.queue.remove_job(self):
            self._finish("cancelled")

    def run(self, task: Task[T]) -> None:
        self.status = "running"
        status: JobStatus = "failed"
        try:
            with translate_memory_errors():
                self.result = task(self._record_progress)
            status = "succeeded"
        except _JobCancelled:
            status = "cancelled"
        except CTSynError as error:
            self.error = str(error)
        except Exception as error:
            _logger.exception("A background job failed")
            self.error = f"Something went wrong ({type(error).__name__}: {error}). The server's log has more."
        finally:
            self._finish(status)

    def _finish(self, status: JobStatus) -> None:
        self.status = status
        try:
            self._on_finish(self)
        finally:
            self._on_finish = lambda job: None  # The callback's owner references this job: avoid a cycle.
            self._finished.set()

    def _record_progress(self, update: ProgressUpdate) -> None:
        self.progress = update
        if update.loss is not None:
            self.losses_by_stage.setdefault(update.stage, []).append(update.loss)
        now = time.monotonic()
        if update.fraction > 0 and (not self._timed_fractions or now - self._timed_fractions[-1][0] > 0.5):
            self._timed_fractions.append((now, update.fraction))
        if self._cancel_requested.wait(self.queue.throttle_seconds) or is_shutting_down():
            raise _JobCancelled


class JobQueue:
    """A FIFO queue with one worker thread, which exists only while there are jobs."""

    def __init__(self, *, higher_priority_queue: JobQueue | None = None) -> None:
        self._higher_priority_queue = higher_priority_queue
        self._queued_tasks: dict[Job, Task[object]] = {}
        self._running_job: Job | None = None
        self._has_worker = False
        self._lock = threading.Lock()

    @property
    def is_busy(self) -> bool:
        with self._lock:
            return bool(self._queued_tasks) or (self._running_job is not None and self._running_job.is_active)

    @property
    def throttle_seconds(self) -> float:
        """The delay at each progress update. Throttling, unlike suspension, can neither deadlock nor starve."""
        return 1.0 if self._higher_priority_queue and self._higher_priority_queue.is_busy else 0.0

    def submit[T](self, task: Task[T], on_finish: Callable[[Job], None] = lambda job: None) -> Job[T]:
        job = Job[T](self, on_finish)
        with self._lock:
            self._queued_tasks[job] = task
            if not self._has_worker:
                self._has_worker = True
                threading.Thread(target=self._run_worker, name=_WORKER_THREAD_NAME, daemon=True).start()
        return job

    def remove_job(self, job: Job) -> bool:
        """Return False if `job` has already left the queue."""
        with self._lock:
            return self._queued_tasks.pop(job, None) is not None

    def count_jobs_before(self, job: Job) -> int:
        with self._lock:
            if job not in self._queued_tasks:
                return 0
            return list(self._queued_tasks).index(job) + (self._running_job is not None)

    def _run_worker(self) -> None:
        while True:
            with self._lock:
                if not self._queued_tasks:
                    self._running_job, self._has_worker = None, False
                    return
                job = self._running_job = next(iter(self._queued_tasks))
                task = self._queued_tasks.pop(job)
            job.run(task)
