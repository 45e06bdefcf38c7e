"""The Rules and Relations tabs of the Describe page."""

from functools import partial

import streamlit as st

from ctsyn_core.table.card_checks import explain_ineffective_relation
from ctsyn_core.ui.card_edits import CardEdit, add_user_rule, remove_user_rule, set_relation, set_rule_enabled
from ctsyn_core.ui.uploaded_table import UploadedTable
from ctsyn_core.ui.views.card_binding import bind_to_card
from ctsyn_core.ui.views.widgets import create_row, render_select
from ctsyn_core.ui.workspace import Workspace

_DIRECTION_LABELS = {"rises": "rises with", "falls": "falls with", "unrelated": "is unrelated to"}


def render_discovered_rules(workspace: Workspace, table: UploadedTable) -> None:
    if table.codec is None:
        st.write("Rules are looked for once the question above is settled.")
        return
    disabled_ids = {*(rule.id for rule in table.codec.rules_off), *table.card.rules_off}
    enabled_rules = [rule for rule in table.codec.rules if not rule.is_user_defined]
    rules = {rule.id: rule for rule in enabled_rules + table.codec.rules_off + table.scales}
    st.caption("Every new row obeys those that are switched on." if rules else "None were found.")
    for rule in sorted(rules.values(), key=lambda rule: rule.text):
        with create_row():
            binding = bind_to_card(workspace, ("rule", rule.id), partial(set_rule_enabled, rule))
            st.toggle("Obey this rule", rule.id not in disabled_ids, label_visibility="collapsed", **binding)
            st.text(rule.text, width="stretch")


def render_user_rules(workspace: Workspace, table: UploadedTable) -> None:
    st.caption("Bounds, comparisons and formulas, such as `age >= 18`, `start < end` or `total = qty * price`.")
    for index, text in enumerate(table.card.rules):
        _render_removable_item(workspace, text, f"rule-{index}", remove_user_rule(text))
    # The key changes only when a rule is accepted, so a rejected rule stays in the input for correction.
    key = f"new-rule-{workspace.id}-{len(table.card.rules)}"

    def submit_rule() -> None:
        if text := st.session_state[key].strip():
            workspace.edit_card(add_user_rule(text))

    with st.form("rule", border=False), st.container(horizontal=True, vertical_alignment="bottom"):
        st.text_input("A new rule", key=key)
        st.form_submit_button("Add rule", on_click=submit_rule)


def render_relations(workspace: Workspace, table: UploadedTable) -> None:
    st.caption("What you know shapes the new rows when the real ones are few. Enough real rows overrule it.")
    for index, (left, direction, right) in enumerate(table.card.relations):
        text = f"{left} {_DIRECTION_LABELS[direction]} {right}"
        if table.codec and explain_ineffective_relation(
            (left, direction, right), table.codec.columns, table.codec.features
        ):
            text += " (no effect)"
        _render_removable_item(workspace, text, f"relation-{index}", set_relation(left, None, right))
    with st.container(horizontal=True, vertical_alignment="bottom"):
        first_column = st.selectbox("This column", table.learned_columns, None) or ""
        direction = render_select("Relation", _DIRECTION_LABELS, "rises", width=190)
        second_column = st.selectbox("That column", table.learned_columns, None) or ""
        is_valid = first_column and second_column and first_column != second_column
        edit = set_relation(first_column, direction, second_column)
        st.button("Add relation", disabled=not is_valid, on_click=_apply_edit, args=(workspace, edit))


def _apply_edit(workspace: Workspace, edit: CardEdit) -> None:
    workspace.edit_card(edit)


def _render_removable_item(workspace: Workspace, text: str, key: str, remove_edit: CardEdit) -> None:
    with create_row():
        st.text(text, width="stretch")
        st.button("Remove", key=f"remove-{key}", size="small", on_click=_apply_edit, args=(workspace, remove_edit))
