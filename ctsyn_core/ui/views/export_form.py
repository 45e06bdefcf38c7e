"""The form of the Download page, which builds an `ExportRequest`."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import streamlit as st

from ctsyn_core.export import ExportRequest
from ctsyn_core.generators.settings import MAX_SEED
from ctsyn_core.sampling.request import list_classes
from ctsyn_core.table.codec import TableCodec
from ctsyn_core.ui.export_jobs import CONTROL_LABELS, MAX_DOWNLOAD_ROWS
from ctsyn_core.ui.views.condition_form import ConditionForm
from ctsyn_core.ui.views.widgets import build_grid_options, render_notice
from ctsyn_core.ui.workspace import Workspace

_DEFAULT_SUBJECTS = 100

# Radio options, as value: (label, caption).
_PURPOSE_OPTIONS = {
    "sample": ("Rows like mine", "New rows that follow the same patterns."),
    "balance": ("Balance a class", "More rows of the rare values of one column."),
    "boost": ("Train a better model", "Rows labelled to teach a predictor."),
    "impute": ("Fill in blanks", "Your own rows, with likely values in their gaps."),
}
_BALANCE_OPTIONS = {
    "top_up": ("Top up the rare classes", "Until real and new rows together are level."),
    "equal": ("Equal shares", "Among the new rows."),
    "custom": ("Shares that I choose", "Among the new rows."),
}
_COUNT_UNIT_OPTIONS = {
    True: ("Subjects", "Each with a whole history."),
    False: ("Rows", "The last history is cut short."),
}
_CONTENT_OPTIONS = {
    True: ("Augmented", "Holds your real rows, followed by the new ones."),
    False: ("Synthetic only", "Holds only the new rows."),
}
_OPTIONS_REQUIRING_TABLE = {"boost", "impute", "top_up"}


class ExportForm:
    """The widgets' initial values are those of the workspace's last request."""

    def __init__(self, workspace: Workspace, codec: TableCodec, *, is_private: bool) -> None:
        self._last_request = workspace.state.export_request
        self._can_read_table = workspace.state.has_table and not is_private
        self._workspace_id, self._codec = workspace.id, codec
        self._target = codec.card.target if codec.feature_index.target is not None else None

    def render_sampling_options(self) -> ExportRequest | None:
        """Return None, after rendering the reason, if the selected options are not valid for this model."""
        last_request = self._last_request
        last_purpose = "balance" if last_request.balance_column else last_request.mode
        purpose = self._render_radio("What are the rows for?", _PURPOSE_OPTIONS, last_purpose)
        fields = self._render_balance_options() if purpose == "balance" else {"mode": purpose}
        if fields is None or (purpose == "boost" and not self._render_boost_notice()):
            return None
        counts_subjects = fields["mode"] == "sample" and self._render_count_unit(fields.get("balance_column"))
        with st.container(horizontal=True):
            if counts_subjects:
                last_count, options = last_request.subject_count or _DEFAULT_SUBJECTS, self._persist_widget("subjects")
                fields["subject_count"] = st.number_input(
                    "New subjects", 1, MAX_DOWNLOAD_ROWS, last_count, 10, **options
                )
            elif fields["mode"] in ("sample", "boost"):
                fields["row_count"] = st.number_input(
                    "New rows", 1, MAX_DOWNLOAD_ROWS, last_request.row_count, 100, **self._persist_widget("row_count")
                )
            tooltip = "The same seed gives the same rows."
            fields["seed"] = st.number_input(
                "Seed", 0, MAX_SEED, last_request.seed, help=tooltip, **self._persist_widget("seed")
            )
        if fields["mode"] == "sample":
            fields["where"] = ConditionForm(self._codec, self._persist_widget).render(last_request.where)
            if fields["where"] is None:
                return None
        return ExportRequest(**fields)

    def render_content_options(self, request: ExportRequest) -> ExportRequest:
        """Return `request` with `include_real_rows` and `add_flag_column` set."""
        if request.mode == "impute":
            return request
        last_request = self._last_request
        if not self._can_read_table or not self._render_radio(
            "What goes in the file?", _CONTENT_OPTIONS, last_request.include_real_rows, horizontal=True
        ):
            return request.model_copy(update={"include_real_rows": False})
        label = "Mark the new rows in a last column, `is_synthetic`"
        add_flag_column = st.checkbox(label, last_request.add_flag_column, **self._persist_widget("add_flag_column"))
        return request.model_copy(update={"add_flag_column": add_flag_column})

    def _render_count_unit(self, balance_column: str | None) -> bool:
        """Return whether the size is a number of subjects. The shares of a changing column can only count rows."""
        subject_columns = self._codec.card.subject_level_columns
        if not subject_columns or balance_column not in (None, *subject_columns):
            return False
        was_selected = self._last_request.subject_count is not None or self._last_request == ExportRequest()
        return bool(self._render_radio("Ask for a number of", _COUNT_UNIT_OPTIONS, was_selected, horizontal=True))

    def _render_balance_options(self) -> dict[str, Any] | None:
        index = self._codec.feature_index
        columns = [name for name, feature in index.value_features.items() if index.features[feature].levels]
        if not columns:
            render_notice("No column holds categories. On the Describe page you can give one that type.", "warn")
            return None
        last_request = self._last_request
        default = next(name for name in (last_request.balance_column, self._target, *columns) if name in columns)
        options = self._persist_widget("balance_column")
        column = st.selectbox(CONTROL_LABELS["balance"], columns, columns.index(default), **options)
        was_sampled = last_request.mode == "sample" and last_request.balance_column
        last_method = "custom" if last_request.shares else "equal" if was_sampled else "top_up"
        method = self._render_radio("How?", _BALANCE_OPTIONS, last_method)
        shares = self._render_share_editor(column) if method == "custom" else {}
        if method == "custom" and not any(shares.values()):
            render_notice('Give at least one value a "Share" above 0.', "warn")
            return None
        return {"mode": "top_up" if method == "top_up" else "sample", "balance_column": column, "shares": shares}

    def _render_share_editor(self, column: str) -> dict[str, float]:
        levels = list_classes(self._codec, column)
        last_shares = self._last_request.shares if column == self._last_request.balance_column else {}
        shares = [last_shares.get(level, 0.0 if last_shares else round(100 / len(levels), 1)) for level in levels]
        edited_frame = st.data_editor(
            pd.DataFrame({"Value": levels, "Share": shares}),
            disabled=["Value"],
            column_config={"Share": st.column_config.NumberColumn(min_value=0.0, required=True)},
            key=self._persist_widget(("shares", column, hash(tuple(levels))))["key"],
            **build_grid_options(len(levels), 6),
        )
        st.caption("Shares count in proportion: they need not add up to 100.")
        return dict(zip(levels, map(float, edited_frame["Share"].fillna(0)), strict=True))

    def _render_boost_notice(self) -> bool:
        """Return whether the model has a target."""
        render_notice(
            f"These rows are for training a predictor of {self._target}, and for nothing else. They are "
            "cleaner than life, so never use them to estimate anything or to test a model."
            if self._target
            else "This needs a column to predict. Choose one on the Describe page, and train again.",
            "warn",
        )
        return bool(self._target)

    def _render_radio(self, label: str, options: Mapping[Any, tuple[str, str]], selected: Any, **keywords: Any) -> Any:
        values = [value for value in options if self._can_read_table or value not in _OPTIONS_REQUIRING_TABLE]
        return st.radio(
            label,
            values,
            values.index(selected) if selected in values else 0,
            format_func=lambda value: options[value][0],
            captions=[options[value][1] for value in values],
            **self._persist_widget(label),
            **keywords,
        )

    def _persist_widget(self, widget_id: object) -> dict[str, Any]:
        """Return the keyword arguments with which a widget keeps its value across page switches."""
        return {"key": f"export-{self._workspace_id}-{widget_id!r}", "persist_state": "session"}
