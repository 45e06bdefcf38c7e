"""The components of the Train page."""

from pathlib import Path
from typing import Any

import numpy as np
import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from ctsyn_core.formatting import format_list
from ctsyn_core.generators.settings import MAX_GUIDANCE, MAX_SEED, GeneratorSettings
from ctsyn_core.ui import tasks
from ctsyn_core.ui.job_queue import Job
from ctsyn_core.ui.uploaded_table import UploadedTable
from ctsyn_core.ui.views.job_status import format_duration, poll_job, render_progress
from ctsyn_core.ui.views.page_layout import render_stale_model_notice
from ctsyn_core.ui.views.privacy_form import read_epsilon
from ctsyn_core.ui.views.widgets import (
    create_row,
    format_count,
    render_chart,
    render_download_button,
    render_muted_text,
    render_notes,
    render_notice,
    render_select,
    render_title,
    render_uploader,
)
from ctsyn_core.ui.workspace import MODEL_FILE_NAME, Workspace

_MAX_STEPS = 100_000
_MIN_CURVE_POINTS, _MAX_CURVE_POINTS = 8, 120
"""Below the minimum, a loss curve shows only minibatch noise."""
_CURVE_STYLE = {"type": "scatter", "mode": "lines", "line": {"color": "#1B9A92", "width": 2}}
_CURVE_AXES = {"xaxis": {"visible": False}, "yaxis": {"tickformat": ".3~g"}}


def render_training_inputs(table: UploadedTable, *, is_private: bool) -> None:
    """Summarize the inputs, so that a mistake on the Describe page is visible before training."""
    learned_columns = table.learned_columns
    other_columns = format_list((name for name in table.column_types if name not in learned_columns), max_count=4)
    coverage = f"but not {other_columns}" if other_columns else "all that there are"
    source = f"of {format_count(len(table.rows_per_subject), 'subject')}" if table.card.subject else "to learn from"
    rules = table.card.rules if is_private or table.codec is None else table.codec.rules
    tiles = [
        (format_count(len(table.real_rows), "real row"), source),
        (f"{format_count(len(learned_columns), 'column')} learned", coverage),
        (format_count(len(rules), "rule"), "for new rows to obey"),
        (table.target or "No column", "to predict"),
    ]
    for container, (title, subtitle) in zip(st.columns(len(tiles)), tiles, strict=True):
        with container:
            render_title(title, subtitle)


def render_training_progress(job: Job) -> None:
    """Keep this cheap: it is polled, and competes with training for the GIL."""
    render_progress(job, cancellable=True)
    st.caption("You can use the other pages meanwhile, or close this tab and come back.")
    _render_loss_curves(job)


def render_train_button(workspace: Workspace, *, is_ready: bool) -> None:
    def start_training() -> None:
        # The settings are read here because the click may also commit a number input.
        if not workspace.active_training_job:
            tasks.start_training(workspace, _read_settings(workspace))

    run = workspace.state.run
    needs_training = run is None or workspace.state.is_model_stale or run.settings != _read_settings(workspace)
    st.button(
        "Train" if run is None else "Train again",
        type="primary" if needs_training else "secondary",
        icon=":material/play_arrow:",
        width=170,
        disabled=not is_ready or (workspace.last_edit_job is not None and workspace.last_edit_job.is_active),
        on_click=start_training,
    )


def render_device() -> None:
    job = tasks.load_libraries()
    if job.is_active:
        poll_job(job)
    elif job.result is None:
        render_notice(job.error, "fail")
    else:
        device_name, diagnostic = job.result
        render_muted_text(f"Runs on: {device_name}")
        if diagnostic:
            render_notice(diagnostic, "warn")


def render_training_result(workspace: Workspace) -> None:
    job, run = workspace.find_job("train"), workspace.state.run
    model_status = " The last model is still in place." if run else ""
    if workspace.edit_error:
        render_notice(f"Your last change to the card was not made. {workspace.edit_error}", "warn")
    if workspace.proposal:
        render_notice("Your last change to the card awaits your confirmation on the Describe page.", "warn")
    if job and job.status == "failed":
        render_notice(f"{job.error}{model_status}", "fail")
    if job and job.status == "cancelled":
        render_notice(f"Training was cancelled.{model_status}")
    if workspace.was_training_interrupted:
        render_notice(f"Training did not finish, because the server stopped.{model_status}", "warn")
    if run is None:
        return
    if workspace.state.is_model_stale:
        with create_row():
            render_stale_model_notice(workspace)
    elif not workspace.was_training_interrupted and (job is None or job.status == "succeeded"):
        origin = f"trained in {format_duration(run.duration_seconds)}" if run.settings else "uploaded"
        render_notice(f"The model is ready. It was {origin}.", "pass")
    render_notes(run.notes)
    if job and job.status == "succeeded":
        _render_loss_curves(job)


def render_settings(workspace: Workspace) -> None:
    settings, options = workspace.state.settings, _build_widget_options(workspace)
    labels = {"bundled": "Pre-trained", "none": "None"} | {path: Path(path).name for path in tasks.list_checkpoints()}
    selected = settings.checkpoint if settings.checkpoint in labels else "bundled" if settings.pretrained else "none"
    with st.container(horizontal=True):
        tooltip = "The weights that fine-tuning starts from."
        render_select("Checkpoint", labels, selected, help=tooltip, **options["checkpoint"])
        st.number_input("Steps", 1, _MAX_STEPS, settings.steps, 50, placeholder="Automatic", **options["steps"])
    with st.container(horizontal=True):
        tooltip = "Above 1, rows follow the descriptions more closely and vary less."
        st.number_input("Guidance", 0.0, MAX_GUIDANCE, settings.guidance, 0.25, help=tooltip, **options["guidance"])
        st.number_input("Seed", 0, MAX_SEED, settings.seed, **options["seed"])


def render_model_file_controls(workspace: Workspace) -> None:
    def import_model(file: UploadedFile) -> None:
        if not workspace.active_training_job:
            tasks.import_model(workspace, file.getvalue())

    def read_current_model() -> bytes:
        """Another tab may have replaced the model by the time of the click."""
        assert workspace.state.run is not None
        return workspace.get_run_path(workspace.state.run, MODEL_FILE_NAME).read_bytes()

    if workspace.state.run is not None:
        render_download_button("Download the model", read_current_model, f"{workspace.state.file_stem}.ctsyn")
        st.caption("It holds no real row, identifier or personal detail, but it does reflect your table's statistics.")
    is_training = workspace.active_training_job is not None
    render_uploader("Use a saved model of this table instead (.ctsyn)", "model", import_model, disabled=is_training)


def _build_widget_options(workspace: Workspace) -> dict[str, dict[str, Any]]:
    names = ("checkpoint", "steps", "guidance", "seed")
    return {name: {"key": f"{name}-{workspace.id}", "persist_state": "session"} for name in names}


def _read_settings(workspace: Workspace) -> GeneratorSettings:
    values = {name: st.session_state[options["key"]] for name, options in _build_widget_options(workspace).items()}
    selected = values.pop("checkpoint")
    checkpoint = selected if selected in tasks.list_checkpoints() else None
    return GeneratorSettings(
        pretrained=selected != "none", checkpoint=checkpoint, epsilon=read_epsilon(workspace), **values
    )


def _render_loss_curves(job: Job) -> None:
    # The worker thread appends to these collections concurrently, hence the copies.
    curves = [
        (stage, losses[:]) for stage, losses in job.losses_by_stage.copy().items() if len(losses) >= _MIN_CURVE_POINTS
    ]
    if not curves:
        return
    for container, (stage, losses) in zip(st.columns(max(len(curves), 2)), curves, strict=False):
        means = [float(window.mean()) for window in np.array_split(losses, min(len(losses), _MAX_CURVE_POINTS))]
        layout = {"height": 190, "margin": dict.fromkeys("lrtb", 5), **_CURVE_AXES}
        with container:
            render_title(stage, "Loss: lower is better")
            render_chart({"data": [{**_CURVE_STYLE, "y": means}], "layout": layout}, f"loss-{stage}", is_static=True)
