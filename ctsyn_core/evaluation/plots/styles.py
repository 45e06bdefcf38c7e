"""Colors and layout shared by all plots. Backgrounds and text colors are left to the theme."""

from collections.abc import Iterable
from typing import Any

import plotly.graph_objects as go
from plotly.colors import hex_to_rgb

from ctsyn_core.evaluation.plots.labels import escape_label, shorten_labels, wrap_title
from ctsyn_core.table.features import Feature, FloatArray

REAL_COLOR, SYNTHETIC_COLOR = "#2B83C6", "#E8890C"
"""Distinguishable under the common color vision deficiencies, on light and dark backgrounds."""
NEGATIVE_COLOR, POSITIVE_COLOR = "#9A6BD0", "#1B9E77"
TITLE_LINE_HEIGHT = 18
SOURCE_STYLES = (("Real", REAL_COLOR, "circle"), ("New", SYNTHETIC_COLOR, "diamond"))


def create_figure(*traces: Any) -> go.Figure:
    return go.Figure(list(traces)).update_layout(
        height=420,
        margin={"l": 10, "r": 10, "t": 30, "b": 10},
        legend={"orientation": "h", "x": 1, "xanchor": "right", "y": 1, "yanchor": "bottom"},
        xaxis_automargin=True,
        yaxis_automargin=True,
    )


def add_title(figure: go.Figure, texts: Iterable[str], plot_height: int) -> go.Figure:
    """Write `texts` above the figure. An axis title would be clipped when long tick labels narrow the plot area."""
    text = "<br>".join(map(wrap_title, texts))
    title_height = TITLE_LINE_HEIGHT * (text.count("<br>") + 1)
    position = {"x": 0, "xanchor": "left", "y": 1, "yanchor": "top", "yref": "container", "pad": {"t": 20, "l": 4}}
    title = {"text": text, "font": {"size": 14, "weight": 600}} | position
    return figure.update_layout(title=title, margin_t=title_height + 36, height=plot_height + title_height)


def to_rgba(color: str, opacity: float) -> str:
    return "rgba({},{},{},{})".format(*hex_to_rgb(color), opacity)


def create_numeric_axis(feature: Feature, *, is_logarithmic: bool = False) -> dict[str, Any]:
    time_axis = {"type": "date", "tickformat": "%H:%M", "hoverformat": "%H:%M:%S"}
    number_axis = {"type": "log", "dtick": 1} if is_logarithmic else {}
    options = {"date": {"type": "date"}, "time": time_axis}.get(feature.scale, number_axis)
    return {"title": wrap_title(feature.column, 32), "zeroline": False, **options}


def create_ticks(labels: list[str], positions: Iterable[Any] | None = None) -> dict[str, Any]:
    tick_values = list(range(len(labels)) if positions is None else positions)
    texts = [*map(escape_label, shorten_labels(labels))]
    return {"tickvals": tick_values, "ticktext": texts, "ticklabeloverflow": "allow"}


def to_axis_units(feature: Feature, column: FloatArray) -> FloatArray:
    """Plotly's date axes take milliseconds."""
    return column * {"date": 86_400_000, "time": 1000}.get(feature.scale, 1)
