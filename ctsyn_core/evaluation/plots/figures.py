"""Plotly figures of real and synthetic rows."""

import math
import re
from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from ctsyn_core.evaluation.comparison import Comparison
from ctsyn_core.evaluation.distances import subsample
from ctsyn_core.evaluation.metrics.association import compute_association_matrix, get_measure_names
from ctsyn_core.evaluation.plots import binning, styles
from ctsyn_core.evaluation.plots.labels import escape_label
from ctsyn_core.evaluation.plots.styles import SOURCE_STYLES, create_figure, create_ticks, to_axis_units, to_rgba
from ctsyn_core.table.features import FloatArray

MAX_SCATTER_POINTS = 1000
MAX_PLOTTED_ROWS = 5000
MARGINAL_HEIGHT, LEVEL_HEIGHT = 220, 24
MAX_CELL_OPACITY = 0.65
"""Keeps the text on a heat map legible."""
AXIS_LENGTH = 36
"""The number of characters that fit below a narrow histogram."""


def plot_marginal(comparison: Comparison, column: str) -> go.Figure:
    """Plot histograms of `column`: overlaid for numeric ranges, and as horizontal bars for levels."""
    max_bins = int(np.clip(2 * len(comparison.real_values) ** 0.5, 10, 24))
    histogram = binning.compute_histogram(comparison, column, max_bins=max_bins)
    if not histogram.range_count:
        return _plot_levels(histogram, column)
    is_logarithmic = binning.bin_column(comparison, column, max_bins).is_logarithmic
    return plot_ranges(histogram, column + " (log scale)" * is_logarithmic, "Share of rows")


def plot_ranges(histogram: binning.Histogram, title: str, y_title: str) -> go.Figure:
    labels, range_count, color = histogram.labels, histogram.range_count, styles.SYNTHETIC_COLOR
    gap = range_count // 8 + 0.5  # Separates the status bins, and leaves room for their labels.
    positions = [index + gap * max(index - range_count + 1, 0) for index in range(len(labels))]
    options = {"x": positions, "customdata": [*map(escape_label, labels)], "hovertemplate": "%{customdata}: %{y:.1%}"}
    outline = {"color": to_rgba(color, 0.25), "line": {"color": color, "width": 2}}
    figure = create_figure(
        go.Bar(name="Real", y=histogram.real, marker_color=styles.REAL_COLOR, opacity=0.75, **options),
        go.Bar(name="New", y=histogram.synthetic, marker=outline, **options),
    )
    ticks = dict(zip(positions, labels, strict=True))
    if range_count > 1 and any(" to <" in label for label in labels[:range_count]):
        edge_texts = [label.split(" to <")[0].lstrip("≥") for label in labels[1:range_count]]
        edge_ticks = {index + 0.5: edge_texts[index] for index in _select_ticks(edge_texts)}
        ticks = edge_ticks | {position: label for position, label in ticks.items() if position > range_count}
    figure.update_xaxes(create_ticks(list(ticks.values()), ticks))
    figure.update_yaxes(title=y_title, tickformat="~%")
    return styles.add_title(figure.update_layout(barmode="overlay", bargap=0.06), [title], MARGINAL_HEIGHT)


def plot_pair(comparison: Comparison, first: str, second: str) -> go.Figure:
    """Draw a scatter plot for two numeric columns, box plots for one, and a joint histogram for none."""
    match [not comparison.features[comparison.get_main_feature_index(name)].levels for name in (first, second)]:
        case [True, True]:
            return _plot_scatter(comparison, first, second)
        case [True, False]:
            return _plot_boxes(comparison, second, first)
        case [False, True]:
            return _plot_boxes(comparison, first, second)
    return _plot_joint_histogram(comparison, first, second)


def plot_associations(comparison: Comparison) -> tuple[go.Figure, go.Figure, go.Figure]:
    """Return association heat maps of the real rows, the synthetic rows and their difference, all on [-1, 1]."""
    names = comparison.column_names
    indices = [comparison.get_main_feature_index(name) for name in names]
    features = [comparison.features[index] for index in indices]
    samples = [rows[:, indices] for rows in _subsample_sources(comparison, MAX_PLOTTED_ROWS)]
    real, synthetic = (compute_association_matrix(features, rows, samples[0]) for rows in samples)
    plot = partial(_plot_heat_map, names=names, measures=get_measure_names(features))
    return plot(real), plot(synthetic), plot(synthetic - real)


def plot_projection(points: pd.DataFrame) -> go.Figure:
    """Plot the output of `project_rows`."""
    sources = [points.loc[points["source"] == name, ["x", "y"]].to_numpy().T for name, _, _ in SOURCE_STYLES]
    hidden_axis = {"showticklabels": False, "zeroline": False, "showgrid": False}
    return _plot_points(sources, hoverinfo="name").update_xaxes(hidden_axis).update_yaxes(hidden_axis)


def _select_ticks(texts: list[str]) -> range:
    """Return evenly spaced indices of as many `texts` as fit the axis, preferring round numbers."""

    def count_digits(indices: range) -> float:
        digits = [re.sub(r"e.*|\D", "", texts[index]).strip("0") for index in indices]
        return sum(len(text) - 0.5 * (text == "1") for text in digits) / len(digits)

    min_stride = math.ceil(len(texts) * (max(map(len, texts)) + 2) / AXIS_LENGTH)
    strides = range(min_stride, max(min_stride, min(2 * min_stride, len(texts) // 3)) + 1)
    candidates = (range(start, len(texts), stride) for stride in strides for start in range(min(stride, len(texts))))
    return min(candidates, key=count_digits)


def _plot_levels(histogram: binning.Histogram, column: str) -> go.Figure:
    labels, figure = histogram.labels, create_figure()
    options = {"customdata": [*map(escape_label, labels)], "hovertemplate": "%{customdata}: %{x:.1%}"}
    for (name, color, _), shares in zip(SOURCE_STYLES, (histogram.real, histogram.synthetic), strict=True):
        figure.add_bar(name=name, x=shares, y=[*range(len(labels))], orientation="h", marker_color=color, **options)
    figure.update_xaxes(tickformat="~%").update_yaxes(create_ticks(labels), autorange="reversed", showgrid=False)
    return styles.add_title(figure, [column], max(MARGINAL_HEIGHT, 90 + LEVEL_HEIGHT * len(labels)))


def _create_value_axis(comparison: Comparison, index: int) -> dict[str, Any]:
    """The axis is logarithmic if the column's histogram is, all values are positive and they span two decades."""
    feature = comparison.features[index]
    values = pd.Series(np.concatenate([comparison.real_values[:, index], comparison.synthetic_values[:, index]]))
    is_skewed = (
        0 < 100 * values.min() < values.max() and binning.bin_column(comparison, feature.column, 20).is_logarithmic
    )
    return styles.create_numeric_axis(feature, is_logarithmic=bool(is_skewed))


def _plot_scatter(comparison: Comparison, x_column: str, y_column: str) -> go.Figure:
    """Both sources get the same number of points, so that neither occludes the other."""
    indices = [comparison.get_main_feature_index(column) for column in (x_column, y_column)]
    count = min(len(comparison.real_values), len(comparison.synthetic_values), MAX_SCATTER_POINTS)
    sources = [
        [to_axis_units(comparison.features[index], rows[:, index]) for index in indices]
        for rows in _subsample_sources(comparison, count)
    ]
    x_axis, y_axis = (_create_value_axis(comparison, index) for index in indices)
    return _plot_points(sources).update_xaxes(x_axis).update_yaxes(y_axis)


def _plot_boxes(comparison: Comparison, category_column: str, numeric_column: str) -> go.Figure:
    bins, index = binning.bin_column(comparison, category_column, 12), comparison.get_main_feature_index(numeric_column)
    figure, feature = create_figure(), comparison.features[index]
    sources = ((bins.real, comparison.real_values), (bins.synthetic, comparison.synthetic_values))
    for (name, color, _), (codes, values) in zip(SOURCE_STYLES, sources, strict=True):
        rows = subsample(np.arange(len(values)), MAX_PLOTTED_ROWS, np.random.default_rng(0))
        x = to_axis_units(feature, values[rows, index])
        figure.add_box(
            name=name, x=x, y=codes[rows], orientation="h", marker={"color": color, "size": 3}, hoverinfo="x"
        )
    figure.update_xaxes(_create_value_axis(comparison, index)).update_layout(boxmode="group")
    figure.update_yaxes(create_ticks(bins.labels), autorange="reversed", zeroline=False, showgrid=False)
    return styles.add_title(figure, [category_column], max(300, 100 + LEVEL_HEIGHT * len(bins.labels)))


def _plot_joint_histogram(comparison: Comparison, x_column: str, y_column: str) -> go.Figure:
    histogram = binning.compute_joint_histogram(comparison, y_column, x_column, max_bins=10)
    tables = [np.nan_to_num(np.array(table, float)) for table in (histogram.real, histogram.synthetic)]
    figure = make_subplots(
        rows=2, shared_xaxes=True, row_titles=["Real", "New"], vertical_spacing=0.04, figure=create_figure()
    )
    for subplot, ((name, color, _), table) in enumerate(zip(SOURCE_STYLES, tables, strict=True), start=1):
        cells = go.Heatmap(z=table, name=name, zmin=0, zmax=np.max(tables), xgap=2, ygap=2, showscale=False)
        cells.update(
            colorscale=[[0, to_rgba(color, 0.05)], [1, to_rgba(color, MAX_CELL_OPACITY)]], hovertemplate="%{z:.1%}"
        )
        figure.add_traces([cells, _annotate_cells(table, ".0%", *map(range, table.shape))], rows=subplot, cols=1)
    no_grid = {"showgrid": False, "zeroline": False}
    figure.update_xaxes(no_grid | create_ticks(histogram.x_labels))
    figure.update_yaxes(no_grid | create_ticks(histogram.y_labels), autorange="reversed")
    caption = f"Down: {y_column}", f"Across: {x_column}"
    return styles.add_title(figure.update_layout(margin_r=24), caption, 200 + 2 * LEVEL_HEIGHT * len(tables[0]))


def _plot_heat_map(matrix: FloatArray, names: list[str], measures: np.ndarray) -> go.Figure:
    labels, negative, positive = [*map(escape_label, names)], styles.NEGATIVE_COLOR, styles.POSITIVE_COLOR
    stops = (0, negative, MAX_CELL_OPACITY), (0.5, negative, 0), (0.5, positive, 0), (1, positive, MAX_CELL_OPACITY)
    colorscale = [[position, to_rgba(color, opacity)] for position, color, opacity in stops]
    cells = go.Heatmap(z=matrix.round(2) + 0.0, x=labels, y=labels, zmin=-1, zmax=1, colorscale=colorscale)
    cells.update(hovertemplate="%{y}<br>%{x}<br>%{text}: %{z:.2f}<extra></extra>", text=measures, xgap=2, ygap=2)
    has_annotations = len(names) <= 12
    cells.update(showscale=not has_annotations, colorbar={"thickness": 10})
    traces = [cells, _annotate_cells(matrix, "z.2f", labels, labels)] if has_annotations else [cells]
    axis: dict[str, Any] = {"type": "category", "showgrid": False, "tickfont_size": 9 if len(names) > 20 else 12}
    if len(names) <= 70:  # Wider tables use Plotly's automatic ticks, which adapt to the zoom level.
        axis |= create_ticks(names, labels)
    figure = create_figure(*traces).update_xaxes(axis, range=[-0.5, len(names) - 0.5])
    figure.update_yaxes(axis, range=[len(names) - 0.5, -0.5])
    return figure.update_layout(height=int(np.clip(220 + 12 * len(names), 380, 1000)))


def _annotate_cells(table: FloatArray, format_spec: str, y: Sequence[Any], x: Sequence[Any]) -> go.Scatter:
    """A separate text trace, because a heat map's own text assumes a white background in every theme."""
    y, x = zip(*product(y, x), strict=True)
    text = [format(cell, format_spec).replace("1.00", "1").replace("0.", ".") for cell in table.flat]
    size = 11 if table.shape[1] <= 6 else 9
    return go.Scatter(x=x, y=y, text=text, mode="text", hoverinfo="skip", showlegend=False, textfont_size=size)


def _plot_points(sources: Sequence[Any], **options: str) -> go.Figure:
    """`sources` holds the x and y coordinates of the real points, then of the synthetic points."""
    figure = create_figure()
    for (name, color, symbol), (x, y) in zip(SOURCE_STYLES, sources, strict=True):
        marker = {"color": color, "symbol": symbol, "size": 7 if len(x) < 300 else 5, "opacity": 0.65}
        figure.add_scatter(name=name, x=x, y=y, mode="markers", marker=marker, **options)
    return figure


def _subsample_sources(comparison: Comparison, max_count: int) -> list[FloatArray]:
    sources = comparison.real_values, comparison.synthetic_values
    return [subsample(values, max_count, np.random.default_rng(0)) for values in sources]
