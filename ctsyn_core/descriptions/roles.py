"""Assignment of each described column's `role`, from its description and its values together."""

from collections import defaultdict

import pandas as pd

from ctsyn_core.descriptions.value_evidence import Interpretation, list_interpretations
from ctsyn_core.table.card import TableCard
from ctsyn_core.table.cells import extract_cells
from ctsyn_core.table.column_card import ColumnRole
from ctsyn_core.table.header_keywords import humanize_name


def assign_roles(rows: pd.DataFrame, card: TableCard | None) -> TableCard:
    """Return `card` with the `role` that each description implies. Without one to read, no language model loads."""
    card = card or TableCard()
    descriptions = {
        name: column.description
        for name, column in card.columns.items()
        if column.description and column.description != humanize_name(name)
        if column.role is None and "role" not in column.ignored
    }
    cells = extract_cells(rows) if descriptions else {}
    infers_time = card.time is None and card.subject != ""
    candidates = {
        name: interpretations
        for name in cells
        if name in descriptions
        if (interpretations := list_interpretations(cells[name], card.columns[name], card.subject is None, infers_time))
    }
    if not candidates:
        return card
    from ctsyn_core.descriptions.classifier import classify_descriptions

    meanings = classify_descriptions(tuple(descriptions[name] for name in candidates))
    columns = {
        name: card.columns[name].updated(role=_select_role(probabilities, interpretations))
        for (name, interpretations), probabilities in zip(candidates.items(), meanings, strict=True)
    }
    return card.updated(columns=card.columns | columns)


def _select_role(probabilities: dict[str, float], interpretations: dict[str, Interpretation]) -> ColumnRole | None:
    """Return the most probable role by Bayes' rule, given the `probabilities` of the description alone."""
    totals = defaultdict[ColumnRole | None, float](float)
    for meaning, (role, likelihood) in interpretations.items():
        totals[role] += likelihood * probabilities[meaning]
    return max(totals, key=totals.__getitem__)
