"""The controls of the Train page for differential privacy."""

from dataclasses import asdict, fields

import pandas as pd
import streamlit as st

from ctsyn_core.errors import CTSynError
from ctsyn_core.formatting import format_list
from ctsyn_core.generators.settings import MAX_EPSILON, MIN_EPSILON
from ctsyn_core.ui import public_domains
from ctsyn_core.ui.public_domains import DOMAIN_TYPES, DomainDraft
from ctsyn_core.ui.uploaded_table import UploadedTable
from ctsyn_core.ui.views.job_status import poll_result
from ctsyn_core.ui.views.widgets import (
    build_grid_options,
    create_row,
    format_count,
    render_muted_text,
    render_notice,
    render_title,
)
from ctsyn_core.ui.workspace import Workspace

_DEFAULT_EPSILON = 3.0
_PROMISE = (
    "**The promise.** Random noise makes the model and its rows almost the same with or without any one person, so "
    "they reveal little about that person, whatever else is known."
)
_COST = (
    "**The cost.** The rows are less faithful, and of little use below a few hundred people. Rules found in your rows, "
    "units and histories are lost, and you can download only new rows."
)
_EDITOR_COLUMNS = {
    "column": st.column_config.TextColumn("Column", disabled=True),
    "domain_type": st.column_config.SelectboxColumn("Values", options=DOMAIN_TYPES, required=True),
    "levels": st.column_config.TextColumn("Levels", help="Separated by commas. Any other value counts as blank."),
    "min": st.column_config.TextColumn("Min"),
    "max": st.column_config.TextColumn("Max"),
    "missing": st.column_config.TextColumn("Missing codes", help="Numbers or dates that mean no value, such as 999."),
}


def read_epsilon(workspace: Workspace) -> float | None:
    """Return what this tab's widgets show, which another tab may since have changed in the workspace."""
    stored = workspace.state.settings.epsilon
    if not st.session_state.get(f"private-{workspace.id}", stored is not None):
        return None
    return st.session_state.get(f"epsilon-{workspace.id}", stored or _DEFAULT_EPSILON)


def render_privacy_options(workspace: Workspace, table: UploadedTable) -> bool:
    """Return False while training has to wait for the user to confirm the public domains."""

    def store_epsilon() -> None:
        workspace.update_state(
            settings=workspace.state.settings.model_copy(update={"epsilon": read_epsilon(workspace)})
        )

    epsilon = read_epsilon(workspace)
    st.toggle("Differential privacy", epsilon is not None, key=f"private-{workspace.id}", on_change=store_epsilon)
    if epsilon is None:
        render_muted_text(
            "A mathematical limit on what the new rows reveal about any one person, at a cost in quality."
        )
        return True
    for container, text in zip(st.columns(2), (_PROMISE, _COST), strict=True):
        container.markdown(text)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        key = f"epsilon-{workspace.id}"
        st.number_input(
            "Privacy budget ε", MIN_EPSILON, MAX_EPSILON, epsilon, 1.0, "%g", key, on_change=store_epsilon, width=170
        )
        render_muted_text("Lower is more private and less faithful: 1 is strict, 3 is moderate and 10 is weak.")
    render_notice(_describe_budget(workspace.state.spent_epsilons, epsilon))
    drafts = poll_result(workspace, public_domains.load_drafts(workspace, table))
    return drafts is not None and _render_domain_editor(workspace, table, drafts)


def _describe_budget(spent_epsilons: tuple[float, ...], epsilon: float) -> str:
    total = sum(spent_epsilons)
    spent = f"ε = {total:g} in {format_count(len(spent_epsilons), 'training')}" if total else "nothing"
    return (
        f"Spent on this table so far: {spent}. Each training spends the budget again, so the next brings the total to "
        f"{total + epsilon:g}. Add whatever you spent on the same people in other uploads."
    )


def _render_domain_editor(workspace: Workspace, table: UploadedTable, drafts: list[DomainDraft]) -> bool:
    """Return whether the card holds exactly what the editor shows."""
    render_title(
        "What is public knowledge?",
        "No noise protects these values. Those that you did not state were drafted from your rows, so they are not "
        "public yet: replace any that an outsider could not know, such as a rare level or one person's extreme.",
    )
    edited_frame = st.data_editor(
        pd.DataFrame(map(asdict, drafts), columns=[field.name for field in fields(DomainDraft)]),
        column_config=_EDITOR_COLUMNS,
        key=f"domains-{workspace.id}-{hash(tuple(drafts))}",
        **build_grid_options(len(drafts), 10),
    )
    edited_drafts = [DomainDraft(*cells) for cells in edited_frame.fillna("").itertuples(index=False)]
    render_muted_text(_describe_roles(table))
    card = workspace.state.card
    try:
        public_domains.validate_drafts(edited_drafts, table)
        is_confirmed = public_domains.declare_domains(card, edited_drafts, table) == card
    except CTSynError as error:
        render_notice(str(error), "fail")
        return False
    if is_confirmed:
        render_notice("These values are in the card, and count as public.", "pass")
        return True
    with create_row():
        # Not a callback: the click may also commit a cell, whose value only this run's `edited_drafts` contain.
        if st.button("Confirm as public", type="primary", icon=":material/check:"):
            workspace.edit_card(lambda card: public_domains.declare_domains(card, edited_drafts, table))
            st.rerun()
        render_muted_text("This saves them in the card. Then you can train.")
    return False


def _describe_roles(table: UploadedTable) -> str:
    subject = (
        f"a person is identified by {format_list(table.card.subject_columns)}, and one random row of each is used"
        if table.card.subject
        else "each row is a different person"
    )
    target = f"{table.target} is the column to predict" if table.target else "there is no column to predict"
    return f"Also public: {subject}; {target}. If either is wrong, change it on the Describe page."
