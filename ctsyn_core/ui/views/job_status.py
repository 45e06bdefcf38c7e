"""Components that poll a background job."""

import math
from collections.abc import Callable

import streamlit as st

from ctsyn_core.ui.job_queue import Job
from ctsyn_core.ui.views.widgets import create_row, format_count, render_muted_text, render_notice
from ctsyn_core.ui.workspace import Workspace

JOB_WAIT_TIMEOUT_SECONDS = 0.6
"""A page blocks this long before it shows a progress bar, so that short jobs do not make one flicker."""


@st.fragment(run_every=0.8)
def poll_job(job: Job, render_status: Callable[[Job], None] | None = None) -> None:
    """Call `render_status` periodically, and rerun the page when `job` finishes."""
    if not job.is_active:
        st.rerun()
    if render_status is not None:
        render_status(job)


def render_if_pending(job: Job, *, cancellable: bool = False) -> bool:
    """Render the progress of `job` and return True, unless it has finished."""
    if job.wait(0 if cancellable else JOB_WAIT_TIMEOUT_SECONDS):
        return False
    poll_job(job, lambda job: render_progress(job, cancellable=cancellable))
    return True


def poll_result[T](workspace: Workspace, job: Job[T], *, cancellable: bool = False) -> T | None:
    """Return the result of `job`. If there is none, render its progress or its error and return None."""
    if render_if_pending(job, cancellable=cancellable):
        return None
    if job.status != "succeeded":
        render_notice(job.error or "Stopped.", "fail" if job.error else "neutral")
        st.button("Try again", key=f"retry-{id(job)}", on_click=workspace.discard_job, args=(job,))
    return job.result


def render_progress(job: Job, *, cancellable: bool) -> None:
    with create_row():
        with st.container(gap="xxsmall"):
            render_muted_text(format_job_status(job))
            st.progress(min(max(job.progress.fraction, 0.0), 1.0))
        if cancellable and st.button("Cancel", key=f"cancel-{id(job)}"):
            job.cancel()
            job.wait(2)
            st.rerun()


def format_job_status(job: Job) -> str:
    if job.is_cancelling:
        return "Cancelling"
    if job.status == "queued":
        job_count = job.queue.count_jobs_before(job)
        return f"In the queue, behind {format_count(job_count, 'other job')}" if job_count else "Starting"
    seconds = job.estimate_remaining_seconds()
    return job.progress.stage + ("" if seconds is None else f" · about {format_duration(seconds)} left")


def format_duration(seconds: float) -> str:
    return format_count(math.ceil(seconds), "second") if seconds < 90 else format_count(round(seconds / 60), "minute")
