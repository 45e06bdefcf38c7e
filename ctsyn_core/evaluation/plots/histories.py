"""Plotly figures of tables with several rows per subject."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from ctsyn_core.evaluation.comparison import Comparison
from ctsyn_core.evaluation.distances import subsample_subjects
from ctsyn_core.evaluation.plots import binning, figures, styles
from ctsyn_core.table.features import Feature, FloatArray

MAX_PLOTTED_SUBJECTS, MAX_POINTS_PER_SUBJECT = 30, 300
_ROW_NUMBER = Feature(column="Row of the subject", text="", step=1)


def plot_trajectories(comparison: Comparison, column: str) -> go.Figure:
    """Draw `column` over time for equally many real and synthetic subjects, one line each."""
    index, time_index, rng = comparison.get_main_feature_index(column), comparison.time_index, np.random.default_rng(0)
    subject_count = min(comparison.people.count, comparison.synthetic_people.count, MAX_PLOTTED_SUBJECTS)
    figure = styles.create_figure().set_subplots(cols=2, shared_xaxes="all", shared_yaxes=True, horizontal_spacing=0.04)
    x_feature, y_feature = (
        _ROW_NUMBER if time_index is None else comparison.features[time_index],
        comparison.features[index],
    )
    sources = zip(styles.SOURCE_STYLES, comparison.list_sources(), strict=True)
    for subplot, ((name, color, _), (values, people)) in enumerate(sources, start=1):
        order = comparison.sort_histories(values, people)
        rows = order[subsample_subjects(people.indices[order], subject_count, rng)]
        row_numbers = pd.Series(rows).groupby(people.indices[rows]).cumcount().to_numpy(float) + 1
        is_plotted = row_numbers <= MAX_POINTS_PER_SUBJECT
        rows, row_numbers = rows[is_plotted], row_numbers[is_plotted]
        x: np.ndarray = row_numbers if time_index is None else values[rows, time_index]
        y = values[rows, index]
        if y_feature.levels:  # Otherwise the lines of all subjects in one level coincide.
            y = y + rng.uniform(-0.15, 0.15, people.count)[people.indices[rows]]
        starts = np.flatnonzero(row_numbers == 1)[1:]
        x, y = _break_line(x_feature, x, starts), _break_line(y_feature, y, starts)
        style = {"line": {"color": color, "width": 1}, "marker_size": 3, "opacity": 0.7}
        figure.add_scatter(name=name, x=x, y=y, mode="lines+markers", row=1, col=subplot, **style)
    figure.update_xaxes(_create_axis(x_feature))
    figure.update_yaxes(_create_axis(y_feature) | {"title": None, "zeroline": False})
    return styles.add_title(figure, [column], 380)


def plot_rows_per_subject(comparison: Comparison) -> go.Figure:
    real, synthetic = (np.bincount(people.indices) for _, people in comparison.list_sources())
    return figures.plot_ranges(
        binning.compute_count_histogram(real, synthetic), "Rows per subject", "Share of subjects"
    )


def _break_line(feature: Feature, column: FloatArray, starts: np.ndarray) -> FloatArray:
    """Plotly interrupts a line at NaN, so that one trace can hold all subjects."""
    return np.insert(styles.to_axis_units(feature, column), starts, np.nan)


def _create_axis(feature: Feature) -> dict[str, object]:
    ticks = styles.create_ticks([level or binning.BLANK_LABEL for level in feature.levels]) if feature.levels else {}
    return styles.create_numeric_axis(feature) | ticks
