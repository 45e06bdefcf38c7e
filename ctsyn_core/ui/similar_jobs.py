"""The jobs that store a similar table, describe it and match its columns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import pandas as pd

from ctsyn_core.descriptions.roles import assign_roles
from ctsyn_core.errors import CTSynError
from ctsyn_core.progress import ProgressCallback, ProgressUpdate
from ctsyn_core.serialization.atomic_write import atomic_write
from ctsyn_core.table.card import TableCard, infer_schema
from ctsyn_core.table.column_card import ColumnCard
from ctsyn_core.table.dictionary import apply_dictionary
from ctsyn_core.table.files import FileFormat, check_table_size, read_table, select_real_rows
from ctsyn_core.ui import tasks
from ctsyn_core.ui.job_queue import Job
from ctsyn_core.ui.state import SimilarUpload
from ctsyn_core.ui.uploaded_table import UploadedTable
from ctsyn_core.ui.workspace import Workspace

EDIT_JOB_NAME = "similar edit"


@dataclass(frozen=True)
class SimilarMatches:
    row_count: int
    learned_columns: list[str]
    """Of the similar table."""
    matches: dict[str, str]
    """Maps each matched column of the similar table to the user's column."""


def upload_table(workspace: Workspace, file_name: str, content: bytes) -> Job[None]:
    """Store `content` as the workspace's similar table, unless it is unreadable."""

    def store_table(progress: ProgressCallback) -> None:
        progress(ProgressUpdate("Reading the similar table", 0.0))
        rows = select_real_rows(read_table(content, name=file_name))
        check_table_size(rows)
        similar = SimilarUpload(file_name=file_name, card=_exclude_ambiguous_columns(rows, TableCard()))
        with atomic_write(workspace.get_similar_path(similar)) as file:
            file.write(content)
        workspace.update_state(similar=similar)

    return workspace.get_or_submit_job(EDIT_JOB_NAME, object(), workspace.plot_queue, store_table)


def remove_table(workspace: Workspace) -> Job[None]:
    """A job, because the workspace deletes its unused files when one finishes."""
    return workspace.get_or_submit_job(
        EDIT_JOB_NAME, object(), workspace.plot_queue, lambda _: workspace.update_state(similar=None)
    )


def import_descriptions(workspace: Workspace, file_name: str, content: bytes) -> Job[None]:
    """Replace the similar table's card with a card file, or apply a data dictionary to it. Corrections are kept."""

    def apply_file(rows: pd.DataFrame, card: TableCard) -> TableCard:
        if not file_name.lower().endswith(".json"):
            listed_card = card.updated(columns=dict.fromkeys(map(str, rows.columns), ColumnCard()) | card.columns)
            return apply_dictionary(content, listed_card, encoding=FileFormat.of(rows).encoding)[0]
        corrections = {name: column.match for name, column in card.columns.items() if column.match is not None}
        return _exclude_ambiguous_columns(rows, _state_matches(TableCard.load(content), corrections))

    return _edit_card(workspace, apply_file)


def correct_match(workspace: Workspace, current: SimilarMatches, own_column: str, column: str | None) -> Job[None]:
    """Match `own_column` to `column`, or to nothing. All other matches are fixed, so that none moves in response."""
    matches = {name: own for name, own in current.matches.items() if own != own_column}
    matches |= {column: own_column} if column else {}

    def apply_matches(rows: pd.DataFrame, card: TableCard) -> TableCard:
        assert workspace.table is not None
        card = _state_matches(card, dict.fromkeys(current.learned_columns, "") | matches)
        try:
            is_valid = not column or _match_columns(workspace.table, rows, card).matches == matches
        except CTSynError:
            is_valid = False
        if not is_valid:
            raise CTSynError(
                f'"{column}" cannot be matched to "{own_column}". Both must vary, and both must be numbers, dates or '
                "categories."
            )
        return card

    return _edit_card(workspace, apply_matches)


def reset_matches(workspace: Workspace) -> Job[None]:
    return _edit_card(workspace, lambda _, card: _state_matches(card, dict.fromkeys(card.columns)))


def load_matches(workspace: Workspace, table: UploadedTable, similar: SimilarUpload) -> Job[SimilarMatches]:
    def find_matches(progress: ProgressCallback) -> SimilarMatches:
        tasks.wait_for_libraries(progress)
        progress(ProgressUpdate("Matching the columns", 0.0))
        return _match_columns(table, workspace.read_similar_rows(similar), similar.card)

    return workspace.get_or_submit_job("matches", (similar, table.card), workspace.plot_queue, find_matches)


def _edit_card(workspace: Workspace, edit: Callable[[pd.DataFrame, TableCard], TableCard]) -> Job[None]:
    def apply_edit(progress: ProgressCallback) -> None:
        tasks.wait_for_libraries(progress)
        progress(ProgressUpdate("Applying your change", 0.0))
        if (similar := workspace.state.similar) is not None:
            card = edit(select_real_rows(workspace.read_similar_rows(similar)), similar.card)
            card = card.updated(columns={name: each for name, each in card.columns.items() if each != ColumnCard()})
            workspace.update_state(similar=similar.model_copy(update={"card": card}))

    return workspace.get_or_submit_job(EDIT_JOB_NAME, object(), workspace.plot_queue, apply_edit)


def _match_columns(table: UploadedTable, rows: pd.DataFrame, card: TableCard) -> SimilarMatches:
    from ctsyn_core.similar.borrowing import match_table

    assert table.codec is not None
    rows = select_real_rows(rows)
    card = assign_roles(rows, card)
    names = [name for name, column_type in infer_schema(rows, card).column_types.items() if column_type.is_learned]
    return SimilarMatches(len(rows), names, match_table(table.codec, table.real_rows, (rows, card)).matches)


def _state_matches(card: TableCard, matches: Mapping[str, str | None]) -> TableCard:
    columns = {name: card.columns.get(name, ColumnCard()).updated(match=match) for name, match in matches.items()}
    return card.updated(columns=card.columns | columns)


def _exclude_ambiguous_columns(rows: pd.DataFrame, card: TableCard) -> TableCard:
    """The app has no control that resolves an ambiguity in a similar table. Raises if `rows` contradict `card`."""
    for ambiguity in infer_schema(rows, card).ambiguities:
        card = card.with_column(ambiguity.column, type="excluded")
    return card
