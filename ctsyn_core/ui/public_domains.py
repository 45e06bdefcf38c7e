"""The public domains that differential privacy needs: drafted from the rows, and stored in the card once confirmed."""

import csv
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ctsyn_core.errors import CTSynError
from ctsyn_core.progress import ProgressCallback
from ctsyn_core.table.card import TableCard
from ctsyn_core.table.cells import ColumnCells, extract_cells
from ctsyn_core.table.column_card import ColumnCard
from ctsyn_core.table.column_types import COLUMN_TYPES_BY_NAME
from ctsyn_core.table.column_types.base import ColumnType
from ctsyn_core.table.column_types.categorical import get_natural_sort_key, normalize_level
from ctsyn_core.table.dtypes import cell_to_text
from ctsyn_core.ui import tasks
from ctsyn_core.ui.job_queue import Job
from ctsyn_core.ui.uploaded_table import UploadedTable
from ctsyn_core.ui.workspace import Workspace

LEVELS, SERIAL_NUMBERS, LEFT_OUT = "Levels", "Serial numbers", "Left out"
RANGE_KEYS_BY_DOMAIN_TYPE: dict[str, dict[str, Any]] = {
    "Numbers like 1.5": {"type": "numerical", "decimal": "."},
    "Numbers like 1,5": {"type": "numerical", "decimal": ","},
    "Dates, day first": {"type": "datetime", "day_first": True},
    "Dates, month first": {"type": "datetime", "day_first": False},
}
DOMAIN_TYPES = [LEVELS, *RANGE_KEYS_BY_DOMAIN_TYPE, SERIAL_NUMBERS, LEFT_OUT]
_UNLEARNED_TYPES_BY_DOMAIN_TYPE = {
    SERIAL_NUMBERS: ("identifier", "person_code"),
    LEFT_OUT: ("excluded", "personal", "placeholder", "text"),
}


@dataclass(frozen=True)
class DomainDraft:
    """One row of the Train page's editor. `levels` and `missing` are lists in CSV syntax."""

    column: str
    domain_type: str
    levels: str = ""
    min: str = ""
    max: str = ""
    missing: str = ""


def load_drafts(workspace: Workspace, table: UploadedTable) -> Job[list[DomainDraft]]:
    user_card = workspace.state.card

    def draft_after_imports(progress: ProgressCallback) -> list[DomainDraft]:
        tasks.wait_for_libraries(progress)
        return draft_domains(table, user_card)

    return workspace.get_or_submit_job("domains", (table.card, user_card), workspace.plot_queue, draft_after_imports)


def draft_domains(table: UploadedTable, user_card: TableCard) -> list[DomainDraft]:
    """Return the domain of each column but the subject's. What `user_card` does not state comes from the real rows."""
    people = table.card.find_people(table.real_rows)
    return [
        _draft_domain(replace(cells, people=people), table, user_card.columns.get(name, ColumnCard()))
        for name, cells in extract_cells(table.real_rows).items()
        if name not in table.card.subject_columns
    ]


def declare_domains(card: TableCard, drafts: Sequence[DomainDraft], table: UploadedTable) -> TableCard:
    """Return `card` with `drafts`, and with the subject and the target of `table`, which may have been inferred."""
    columns = {
        draft.column: _declare_domain(card.columns.get(draft.column, ColumnCard()), draft, table) for draft in drafts
    }
    return card.updated(
        subject=table.card.subject or "", target=table.card.target or "", columns=card.columns | columns
    )


def validate_drafts(drafts: Sequence[DomainDraft], table: UploadedTable) -> None:
    """Raise an error that names the editor's controls if `drafts` do not permit a private fit. Imports torch."""
    from ctsyn_core.differential_privacy.domain import create_domain
    from ctsyn_core.differential_privacy.private_table import MAX_PRIVATE_COLUMNS

    learned_drafts = [draft for draft in drafts if draft.domain_type not in _UNLEARNED_TYPES_BY_DOMAIN_TYPE]
    for draft in learned_drafts:
        try:
            domain = create_domain(draft.column, _declare_domain(ColumnCard(), draft, table))
        except CTSynError:
            domain = None
        if domain is None:
            bounds = '"Min" below its "Max", written like 2.5 or 2024-01-31'
            raise CTSynError(
                f'Give "{draft.column}" {'its "Levels"' if draft.domain_type == LEVELS else f"a {bounds}"}, '
                f'or set its "Values" to "{LEFT_OUT}".'
            )
    if not 1 <= len(learned_drafts) <= MAX_PRIVATE_COLUMNS:
        raise CTSynError(
            f'"Values" must be levels, numbers or dates for 1 to {MAX_PRIVATE_COLUMNS} columns, '
            f"not {len(learned_drafts)}."
        )


def _draft_domain(cells: ColumnCells, table: UploadedTable, stated: ColumnCard) -> DomainDraft:
    from ctsyn_core.differential_privacy.domain import create_domain

    name, column_type, card = cells.name, table.column_types[cells.name], table.card.columns[cells.name]
    for domain_type, type_names in _UNLEARNED_TYPES_BY_DOMAIN_TYPE.items():
        if column_type.type_name in type_names and (stated.type or not stated.levels):
            return DomainDraft(name, domain_type)
    if stated.levels:
        return DomainDraft(name, LEVELS, _format_list(stated.levels))
    has_bounds = stated.min is not None and stated.max is not None
    if has_bounds or column_type.scale in ("number", "date"):
        defaults = ("", "") if has_bounds else _round_bounds(column_type, cells)
        low, high = (cell_to_text(bound) or text for bound, text in zip((card.min, card.max), defaults, strict=True))
        keys = {"type": "numerical", "decimal": card.decimal or "."}
        date_keys = {"type": "datetime", "day_first": bool(card.day_first)}
        is_date = "datetime" in (card.type, stated.type)
        domain_type = next(
            domain_type
            for domain_type, each in RANGE_KEYS_BY_DOMAIN_TYPE.items()
            if each == (date_keys if is_date else keys)
        )
        draft = DomainDraft(name, domain_type, "", low, high, _format_list(card.missing or ()))
    else:
        texts = [] if column_type.is_sensitive else set(cells.unique_texts).difference(cells.rare_texts)
        levels = sorted(set(map(normalize_level, texts)), key=get_natural_sort_key)
        draft = DomainDraft(name, LEVELS, _format_list(levels))
    if has_bounds:
        return draft
    try:
        domain = create_domain(name, _declare_domain(ColumnCard(), draft, table))
    except CTSynError:
        domain = None
    # For example, rare labels only, or a date format that the per-cell parser does not support.
    is_useful = domain is not None and np.isfinite(domain.encode(cells.series)).sum() >= 0.2 * cells.filled_count
    return draft if is_useful else DomainDraft(name, LEFT_OUT)


def _round_bounds(column_type: ColumnType, cells: ColumnCells) -> tuple[str, str]:
    """Round outward to whole years, or to the leading digit of the range."""
    values = column_type.encode(cells)[:, 0]
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    if column_type.scale == "date":
        first_year, last_year = (np.datetime64(math.floor(days), "D").astype("M8[Y]") for days in (low, high))
        return f"{first_year}-01-01", f"{last_year}-12-31"
    step = 10.0 ** math.floor(math.log10(high - low or 1))
    rounded_low, rounded_high = (math.ceil(low / step) - 1) * step, (math.floor(high / step) + 1) * step
    return f"{max(rounded_low, 0) if low >= 0 else rounded_low:.12g}", f"{rounded_high:.12g}"


def _declare_domain(card: ColumnCard, draft: DomainDraft, table: UploadedTable) -> ColumnCard:
    if type_names := _UNLEARNED_TYPES_BY_DOMAIN_TYPE.get(draft.domain_type):
        # The report expects values in a personal column, so a column that stays blank must become "excluded".
        type_name = table.column_types[draft.column].type_name if draft.domain_type == SERIAL_NUMBERS else None
        return card.updated(type=next(name for name in (card.type, type_name, *type_names) if name in type_names))
    if draft.domain_type == LEVELS:
        has_level_type = card.type is not None and "labels" in COLUMN_TYPES_BY_NAME[card.type].card_keys
        levels = _parse_list(draft.levels)
        return card.updated(type=card.type if has_level_type else None, levels=levels, min=None, max=None)
    bounds = {"min": _parse_bound(draft.min), "max": _parse_bound(draft.max)}
    missing = _parse_list(draft.missing) or ([] if table.card.columns[draft.column].missing else card.missing)
    return card.updated(levels=None, missing=missing, **bounds, **RANGE_KEYS_BY_DOMAIN_TYPE[draft.domain_type])


def _parse_bound(text: str) -> float | str | None:
    number = float(pd.to_numeric(text.strip(), errors="coerce"))
    return number if math.isfinite(number) else text.strip() or None


def _format_list(texts: Sequence[str]) -> str:
    return ", ".join(f'"{text.replace('"', '""')}"' if {",", '"'} & set(text) else text for text in texts)


def _parse_list(text: str) -> list[str] | None:
    (cells,) = csv.reader([" ".join(text.splitlines())], skipinitialspace=True)
    return list(dict.fromkeys(filter(None, map(str.strip, cells)))) or None
