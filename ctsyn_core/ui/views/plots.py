"""The plots of the Preview page. `evaluation` is imported inside functions, after a job has preloaded it."""

import math
from typing import TYPE_CHECKING

import pandas as pd
import streamlit as st

from ctsyn_core.progress import ProgressCallback, ProgressUpdate
from ctsyn_core.ui.state import TrainingRun
from ctsyn_core.ui.tasks import compute_plot_data
from ctsyn_core.ui.views.job_status import poll_result
from ctsyn_core.ui.views.widgets import create_row, render_chart, render_title
from ctsyn_core.ui.workspace import Workspace

if TYPE_CHECKING:
    from ctsyn_core.evaluation.comparison import Comparison

_PLOTS_PER_PAGE = 9
_MAX_HALF_WIDTH_HEAT_MAP_COLUMNS = 12
_HEAT_MAP_SUBTITLES = {
    "Real": "How strongly each pair goes together",
    "New": "The same, in the new rows",
    "Difference": "New less real: the fainter, the better",
}


def render_marginals(comparison: Comparison) -> None:
    from ctsyn_core.evaluation.plots.figures import plot_marginal

    names = comparison.column_names
    if len(names) > _PLOTS_PER_PAGE:
        with st.container(horizontal=True, vertical_alignment="center", horizontal_alignment="distribute"):
            selected_names = st.multiselect(
                "Columns", names, placeholder="Find columns", label_visibility="collapsed", width=480
            )
            names = selected_names or names
            page_number = st.pagination(math.ceil(len(names) / _PLOTS_PER_PAGE), width=380)
        names = names[(page_number - 1) * _PLOTS_PER_PAGE :][:_PLOTS_PER_PAGE]
    with st.grid(3, min_column_width=300):
        for index, name in enumerate(names):
            render_chart(plot_marginal(comparison, name), f"marginal-{index}")


def render_associations(workspace: Workspace, run: TrainingRun, comparison: Comparison) -> None:
    from ctsyn_core.evaluation.plots.figures import plot_associations, plot_pair

    job = compute_plot_data(workspace, run, "associations", lambda _: plot_associations(comparison))
    if (figures := poll_result(workspace, job)) is None:
        return
    heat_maps, names = dict(zip(_HEAT_MAP_SUBTITLES, figures, strict=True)), comparison.column_names
    if len(names) > _MAX_HALF_WIDTH_HEAT_MAP_COLUMNS:
        title = _render_segmented_control("Heat map", list(heat_maps), "Difference")
        heat_maps = {title: heat_maps[title]}
    st.caption(
        "Pearson's r for two numbers, Spearman's ρ where one or both are ordered answers, and Cramér's V (0 to 1) "
        "where one or both are other categories. Point at a cell for its measure."
    )
    with st.grid(min(len(heat_maps), 2), min_column_width=420):
        for title, figure in heat_maps.items():
            with st.container():
                render_title(title, _HEAT_MAP_SUBTITLES[title])
                render_chart(figure, f"associations-{title}")
        if len(names) > 1:
            with st.container():
                with st.container(horizontal=True):
                    first_column = st.selectbox("Look at one pair", names)
                    second_column = st.selectbox("Against", [name for name in names if name != first_column])
                render_chart(plot_pair(comparison, first_column, second_column), "pair")


def render_histories(comparison: Comparison) -> None:
    from ctsyn_core.evaluation.plots.histories import MAX_PLOTTED_SUBJECTS, plot_rows_per_subject, plot_trajectories

    if names := comparison.changing_columns:
        column = st.selectbox("Follow one column", names, width=360)
        st.caption(f"Each line is one subject. Each side shows up to {MAX_PLOTTED_SUBJECTS}, chosen at random.")
        render_chart(plot_trajectories(comparison, column), "trajectories")
    render_chart(plot_rows_per_subject(comparison), "rows-per-subject")


def render_projection(workspace: Workspace, run: TrainingRun, comparison: Comparison) -> None:
    from ctsyn_core.evaluation.plots.figures import plot_projection
    from ctsyn_core.evaluation.plots.projections import PROJECTION_METHODS, project_rows

    with create_row():
        method = _render_segmented_control("Method", list(PROJECTION_METHODS), "PCA")
        st.caption("Each point is a row, and alike rows lie close. The two colours should cover the same ground.")

    def compute_points(progress: ProgressCallback) -> pd.DataFrame:
        progress(ProgressUpdate(f"Running {method}", 0.0))
        return project_rows(comparison, method, progress=progress)

    job = compute_plot_data(workspace, run, method, compute_points)
    if (points := poll_result(workspace, job, cancellable=method == "UMAP")) is not None:
        render_chart(plot_projection(points), "projection")


def _render_segmented_control(label: str, options: list[str], default: str) -> str:
    return str(st.segmented_control(label, options, default=default, required=True, label_visibility="collapsed"))
