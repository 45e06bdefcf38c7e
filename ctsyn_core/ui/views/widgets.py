"""Components shared by all pages.

Streamlit renders Markdown in nearly every label, and escaping does not disable all of it. User text is therefore
passed only to these functions, `st.text`, `st.code`, data grids and select boxes, which render it literally.
"""

from collections.abc import Callable, Iterable, Mapping
from html import escape
from typing import Any, Literal

import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator
from streamlit.runtime.uploaded_file_manager import UploadedFile

from ctsyn_core.ui.views.sortable_cells import make_sortable

_MAX_GRID_CELLS = 30_000
_GRID_HEADER_PIXELS, _GRID_ROW_PIXELS = 36, 30


def create_row(*, border: bool = False) -> DeltaGenerator:
    """Return a horizontal container that does not wrap."""
    return st.container(horizontal=True, vertical_alignment="center", wrap=False, border=border)


def render_notice(text: str, severity: Literal["pass", "warn", "fail", "neutral"] = "neutral") -> None:
    role = "alert" if severity == "fail" else "status"
    st.html(f'<div class="ct-notice ct-{severity}" role="{role}">{escape(text)}</div>')


def render_muted_text(text: str) -> None:
    st.html(f'<div class="ct-muted">{escape(text)}</div>')


def render_notes(notes: Iterable[str]) -> None:
    if items := "".join(f"<li>{escape(note)}</li>" for note in notes):
        st.html(f'<ul class="ct-notice ct-neutral ct-notes">{items}</ul>')


def render_title(title: str, subtitle: str = "") -> None:
    st.html(f'<div class="ct-strong">{escape(title)}</div><div class="ct-muted">{escape(subtitle)}</div>')


def render_select(label: str, option_labels: Mapping[Any, str], selected: Any, **keywords: Any) -> Any:
    options = list(option_labels)
    index = options.index(selected) if selected in options else None
    return st.selectbox(label, options, index, format_func=lambda option: option_labels.get(option, option), **keywords)


def render_uploader(label: str, name: str, on_upload: Callable[[UploadedFile], object], **keywords: Any) -> None:
    """Call `on_upload` once for each uploaded file, and then clear the widget by giving it a new key."""
    count_key = f"{name}-count"
    upload_count = st.session_state.setdefault(count_key, 0)
    key = f"{name}-{upload_count}"

    def consume_file() -> None:
        # A progress poll can resend the replaced widget's state, which calls this a second time.
        if st.session_state[count_key] == upload_count and (file := st.session_state[key]):
            st.session_state[count_key] += 1
            on_upload(file)

    st.file_uploader(label, key=key, on_change=consume_file, **keywords)


def render_download_button(label: str, data: Any, file_name: str, **keywords: Any) -> None:
    st.download_button(label, data, file_name, on_click="ignore", icon=":material/download:", **keywords)


def render_chart(figure: Any, key: str, *, is_static: bool = False) -> None:
    st.plotly_chart(figure, key=key, config={"displaylogo": False, "showSendToCloud": False, "staticPlot": is_static})


def render_rows(rows: pd.DataFrame, max_visible_rows: int) -> None:
    displayed_rows = rows.head(max(_MAX_GRID_CELLS // len(rows.columns), 50))
    st.dataframe(make_sortable(displayed_rows), **build_grid_options(len(displayed_rows), max_visible_rows))
    if len(displayed_rows) < len(rows):
        st.caption(f"The first {len(displayed_rows):,} of {len(rows):,} rows.")


def build_grid_options(row_count: int, max_visible_rows: int, *, hide_index: bool = True) -> dict[str, Any]:
    """Return keyword arguments for `st.dataframe` and `st.data_editor`."""
    height = _GRID_HEADER_PIXELS + _GRID_ROW_PIXELS * min(row_count, max_visible_rows)
    return {"hide_index": hide_index, "height": height, "row_height": _GRID_ROW_PIXELS}


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
