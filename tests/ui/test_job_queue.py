import subprocess
import sys
import threading

from ctsyn_core.errors import CTSynError
from ctsyn_core.progress import ProgressUpdate
from ctsyn_core.ui.job_queue import JobQueue

TIMEOUT_SECONDS = 60


def start_blocking_job(queue):
    """Return a running job, and the event that lets it finish."""
    started, release = threading.Event(), threading.Event()

    def block_until_released(progress):
        started.set()
        while not release.wait(0.01):
            progress(ProgressUpdate("Blocking", 0.5))
        return "released"

    job = queue.submit(block_until_released)
    assert started.wait(TIMEOUT_SECONDS)
    return job, release


def test_jobs_run_serially_in_submission_order():
    queue, executed = JobQueue(), []
    first_job, release = start_blocking_job(queue)
    queued_jobs = [queue.submit(lambda _, index=index: executed.append(index)) for index in range(3)]
    assert [queue.count_jobs_before(job) for job in (first_job, *queued_jobs)] == [0, 1, 2, 3]
    assert executed == []
    release.set()
    assert queued_jobs[-1].wait(TIMEOUT_SECONDS)
    assert (first_job.result, executed, queue.is_busy) == ("released", [0, 1, 2], False)


def test_cancelled_queued_job_finishes_without_running():
    queue, executed, finished_jobs = JobQueue(), [], []
    _, release = start_blocking_job(queue)
    cancelled_job = queue.submit(lambda _: executed.append("cancelled"), finished_jobs.append)
    last_job = queue.submit(lambda _: executed.append("last"), finished_jobs.append)
    cancelled_job.cancel()
    assert (cancelled_job.status, cancelled_job.is_active, queue.count_jobs_before(last_job)) == ("cancelled", False, 1)
    release.set()
    assert last_job.wait(TIMEOUT_SECONDS)
    assert (executed, finished_jobs) == (["last"], [cancelled_job, last_job])


def test_cancelled_running_job_stops_at_next_progress_update(wait_for_result):
    queue = JobQueue()
    job, _ = start_blocking_job(queue)
    next_job = queue.submit(lambda _: 7)
    job.cancel()
    assert wait_for_result(next_job) == 7
    assert (job.status, job.result, job.error) == ("cancelled", None, "")


def test_running_job_unwinds_at_interpreter_exit():
    script = """
from ctsyn_core.progress import ProgressUpdate
from ctsyn_core.ui.job_queue import JobQueue

def run_forever(progress):
    try:
        while True:
            progress(ProgressUpdate("Running", 0.5))
    finally:
        print("unwound")

JobQueue().submit(run_forever)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True, timeout=TIMEOUT_SECONDS) == "unwound\n"


def test_failed_job_records_its_error(wait_for_error):
    def raise_user_error(progress):
        raise CTSynError("Too few rows.")

    queue = JobQueue()
    assert wait_for_error(queue.submit(raise_user_error)) == "Too few rows."
    assert "ZeroDivisionError" in wait_for_error(queue.submit(lambda _: 1 / 0))


def test_queue_throttles_only_while_higher_priority_queue_is_busy():
    high_priority_queue = JobQueue()
    queue = JobQueue(higher_priority_queue=high_priority_queue)
    assert queue.throttle_seconds == 0
    job, release = start_blocking_job(high_priority_queue)
    assert queue.throttle_seconds > 0
    release.set()
    assert job.wait(TIMEOUT_SECONDS)
    assert queue.throttle_seconds == 0
