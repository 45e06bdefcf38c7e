"""The conditions of the Download page's form."""

import datetime as dt
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import streamlit as st

from ctsyn_core.errors import CTSynError
from ctsyn_core.formatting import format_list
from ctsyn_core.sampling.request import describe_conditions
from ctsyn_core.table.codec import TableCodec
from ctsyn_core.ui.export_jobs import CONTROL_LABELS
from ctsyn_core.ui.views.widgets import render_muted_text, render_notice

type Where = dict[str, list[Any]]

_EPOCH = dt.date(1970, 1, 1)
_MAX_DAYS_FROM_EPOCH = 150_000
"""Bounds a date picker whose column has no finite range."""


class ConditionForm:
    """`persist_widget` returns the keyword arguments that identify a widget."""

    def __init__(self, codec: TableCodec, persist_widget: Callable[[object], dict[str, Any]]) -> None:
        self._codec, self._persist_widget = codec, persist_widget

    def render(self, last_where: Where) -> Where | None:
        """Echo how the conditions are understood. Return None, after rendering the reason, if one is invalid."""
        index = self._codec.feature_index
        options = list(index.value_features)
        last_columns = [name for name in last_where if name in options]
        columns = st.multiselect(
            CONTROL_LABELS["where"], options, last_columns, placeholder="No conditions", **self._persist_widget("where")
        )
        where = {}
        for column in columns:
            has_levels = bool(index.features[index.value_features[column]].levels)
            render_condition = self._render_level_select if has_levels else self._render_range
            with st.container(gap="xxsmall"):
                if choices := render_condition(column, last_where.get(column, [])):
                    where[column] = choices
        try:
            if descriptions := describe_conditions(self._codec, where):
                render_notice(f"In every new row, {format_list(descriptions, max_count=len(descriptions))}.")
        except CTSynError as error:
            render_notice(str(error), "fail")
            return None
        return where

    def _render_level_select(self, column: str, last_choices: list[Any]) -> list[Any]:
        render_muted_text(f"{column} is one of")
        index, labels = self._codec.feature_index, self._codec.card.columns[column].labels
        levels = index.features[index.value_features[column]].levels
        return st.multiselect(
            "Values",
            levels,
            [choice for choice in last_choices if choice in levels],
            format_func=lambda level: f"{level} ({labels[level]})" if level in labels else level or "(blank)",
            placeholder="Any value",
            label_visibility="collapsed",
            **self._persist_widget(("levels", column)),
        )

    def _render_range(self, column: str, last_choices: list[Any]) -> list[Any]:
        render_muted_text(f"{column} lies between")
        last_bounds = next((choice for choice in last_choices if isinstance(choice, tuple)), (None, None))
        is_date = self._codec.columns.column_types[column].scale == "date"
        render_bound = self._render_date_bound if is_date else self._render_text_bound
        with st.container(horizontal=True):
            bounds = render_bound(column, "From", last_bounds[0]), render_bound(column, "To", last_bounds[1])
        return [bounds] if any(bounds) else []

    def _render_text_bound(self, column: str, label: str, last_bound: str | None) -> str | None:
        options = self._persist_widget((label, column))
        text = st.text_input(label, last_bound, placeholder=label, label_visibility="collapsed", **options)
        return (text or "").strip() or None

    def _render_date_bound(self, column: str, label: str, last_bound: str | None) -> str | None:
        """Return an ISO date, which no column can misread. The picker spans the whole years of the column's range."""
        day_range = self._codec.value_ranges[self._codec.feature_index.value_features[column]]
        low, high = (
            _EPOCH + dt.timedelta(days) for days in np.clip(day_range, -_MAX_DAYS_FROM_EPOCH, _MAX_DAYS_FROM_EPOCH)
        )
        low, high, last_date = dt.date(low.year, 1, 1), dt.date(high.year, 12, 31), None
        with suppress(ValueError):
            last_date = min(max(dt.date.fromisoformat(last_bound or ""), low), high)
        options = self._persist_widget(("date", label, column, low, high))
        date = st.date_input(label, last_date, low, high, format="YYYY-MM-DD", label_visibility="collapsed", **options)
        return date.isoformat() if date else None
