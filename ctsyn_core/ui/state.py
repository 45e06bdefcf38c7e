"""The schema of `workspace.json`."""

import json
import re
import secrets
from datetime import UTC, datetime
from pathlib import Path, PureWindowsPath
from typing import Self

from ctsyn_core.errors import CTSynError
from ctsyn_core.export import ExportRequest
from ctsyn_core.generators.settings import GeneratorSettings
from ctsyn_core.serialization.atomic_write import atomic_write
from ctsyn_core.serialization.keys import StoredModel, stored_as
from ctsyn_core.table.card import TableCard
from ctsyn_core.table.read_options import ReadOptions
from ctsyn_core.ui.migrations import MIGRATIONS

WORKSPACE_VERSION = 2
STATE_FILE_NAME = "workspace.json"


class SimilarUpload(StoredModel):
    """A similar table. The name of its file in the workspace contains `id`."""

    id: str = stored_as("id", default_factory=lambda: secrets.token_hex(8), pattern=r"^[0-9a-f]{16}$")
    file_name: str = stored_as("name")
    """Untrusted: never part of a path on the server."""
    card: TableCard = stored_as("card", TableCard())


class TrainingRun(StoredModel):
    """The provenance of a model. The names of its files in the workspace contain `id`."""

    id: str = stored_as("id", default_factory=lambda: secrets.token_hex(8), pattern=r"^[0-9a-f]{16}$")
    created_at: datetime = stored_as("made", default_factory=lambda: datetime.now(UTC))
    card: TableCard = stored_as("card")
    settings: GeneratorSettings | None = stored_as("settings", None)
    """None for an uploaded model."""
    similar: SimilarUpload | None = stored_as("similar", None)
    duration_seconds: float = stored_as("seconds", 0.0)
    notes: tuple[str, ...] = stored_as("notes", ())


class WorkspaceState(StoredModel):
    version: int = stored_as("version", WORKSPACE_VERSION)
    file_name: str = stored_as("name")
    """The upload's name. Untrusted: never part of a path on the server."""
    has_table: bool = stored_as("has_table", True)
    """False if the upload is a model."""
    read_options: ReadOptions = stored_as("reading", ReadOptions())
    sheet_name: str | None = stored_as("sheet_name", None)
    """The sheet that was read, if the workbook has several. Untrusted, like `file_name`."""
    column_names: tuple[str, ...] = stored_as("columns", ())
    row_count: int = stored_as("rows", 0)
    card: TableCard = stored_as("card", TableCard())
    """Only the keys that the user set, so that the others are inferred again after each edit."""
    undo_cards: tuple[TableCard, ...] = stored_as("undo_cards", ())
    """Earlier values of `card`, oldest first."""
    settings: GeneratorSettings = stored_as("settings", GeneratorSettings())
    similar: SimilarUpload | None = stored_as("similar", None)
    spent_epsilons: tuple[float, ...] = stored_as("spent_epsilons", ())
    """The budget of each private fit that has started, even if it did not finish."""
    run: TrainingRun | None = stored_as("run", None)
    previous_run: TrainingRun | None = stored_as("previous", None)
    """The run that `run` replaced, if it has a report."""
    export_request: ExportRequest = stored_as("export_request", ExportRequest())

    @property
    def is_model_stale(self) -> bool:
        return self.run is not None and (self.run.card != self.card or bool(self.changed_options))

    @property
    def changed_options(self) -> list[str]:
        """The user-facing names of the training inputs, besides the card, that differ from those of `run`."""
        if self.run is None or self.run.settings is None:
            return []
        is_changed = {
            "the choice of differential privacy": self.run.settings.epsilon != self.settings.epsilon,
            "the similar table": self.run.similar != self.similar,
        }
        return [name for name in is_changed if is_changed[name]]

    @property
    def display_name(self) -> str:
        return self.file_name if self.sheet_name is None else f'{self.file_name}, sheet "{self.sheet_name}"'

    @property
    def file_stem(self) -> str:
        """The prefix of downloads' names. It contains no path separator and does not parse as a command option."""
        stem = PureWindowsPath(self.file_name).stem.lstrip("-. ") or "table"
        return "_".join([stem, *re.findall(r"\w+", self.sheet_name or "")])

    @classmethod
    def load(cls, directory: Path) -> Self:
        try:
            document = json.loads((directory / STATE_FILE_NAME).read_bytes())
            for version in range(document["version"], WORKSPACE_VERSION):
                document = MIGRATIONS[version](document)
            if document["version"] == WORKSPACE_VERSION:
                return cls.model_validate(document)
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise CTSynError(f"The work saved in {directory} is damaged. Upload the table again.") from error
        raise CTSynError(f"The work saved in {directory} comes from a newer CTSyn. Upgrade CTSyn to open it.")

    def save(self, directory: Path) -> None:
        with atomic_write(directory / STATE_FILE_NAME) as file:
            file.write(self.model_dump_json(indent=2).encode())
