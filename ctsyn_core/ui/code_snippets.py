"""A shell command and a Python script that reproduce an export. All user text in them is quoted."""

import shlex
from dataclasses import dataclass, replace
from typing import Any, Self

from pydantic import BaseModel

from ctsyn_core.export import ExportRequest
from ctsyn_core.table.card import TableCard
from ctsyn_core.ui.state import TrainingRun, WorkspaceState

type _Options = list[tuple[str, Any]]


@dataclass(frozen=True)
class ExportSnippets:
    """The snippets retrain a model that the app trained, and load one that was uploaded."""

    state: WorkspaceState
    run: TrainingRun
    request: ExportRequest
    output_name: str

    def for_saved_model(self) -> Self:
        """Return snippets that read only the saved model. Retraining a private model would draw other noise."""
        run = self.run.model_copy(update={"settings": None})
        return replace(self, state=self.state.model_copy(update={"has_table": False}), run=run)

    @property
    def similar_name(self) -> str | None:
        """The similar table that the snippets read, if any. It differs from the name of the user's table."""
        if (similar := self.run.similar) is None:
            return None
        return f"similar_{similar.file_name}" if similar.file_name == self.state.file_name else similar.file_name

    @property
    def similar_card_name(self) -> str | None:
        reads_card = self.run.similar is not None and self.run.similar.card != TableCard()
        return f"{self.state.file_stem}_similar.json" if reads_card else None

    @property
    def card_name(self) -> str | None:
        """The card file that the snippets read, if any."""
        reads_card = self.run.settings is not None and self.run.card != TableCard()
        return f"{self.state.file_stem}.json" if reads_card else None

    @property
    def model_name(self) -> str:
        return f"{self.state.file_stem}.ctsyn"

    def format_command(self) -> str:
        """Return the command, quoted for a POSIX shell."""
        state, request = self.state, self.request
        options: _Options = [("out", self.output_name)]
        if state.has_table:
            input_path = f"./{state.file_name}" if state.file_name.startswith("-") else state.file_name
            arguments = ["impute" if request.mode == "impute" else "augment", input_path]
            options += [*_get_non_defaults(state.read_options).items(), *self._build_model_options()]
            options += [("synthetic_only", not request.include_real_rows), ("no_flag", not request.add_flag_column)]
        else:
            arguments = ["sample", self.model_name]
        for name, value in [*options, *_build_sampling_options(request), ("seed", request.seed)]:
            if value is not None and value is not False:
                flag = f"--{name.replace('_', '-')}"
                arguments += [flag] if value is True else [flag, str(value)]
        return shlex.join(["ctsyn", *arguments])

    def format_python(self) -> str:
        state, settings = self.state, self.run.settings
        names, lines = ["ExportRequest", "Synthesizer", "run_export"], []
        if state.has_table:
            names.append("read_table")
            lines.append(f"rows = read_table({_format_arguments(state.read_options, state.file_name)})")
        if settings is None:
            lines.append(f"model = Synthesizer.load({self.model_name!r}{', real=rows' if state.has_table else ''})")
        else:
            fit_arguments = ["rows"]
            if self.card_name or self.similar_card_name:
                names.append("TableCard")
            if self.card_name:
                lines.append(f"card = TableCard.load({self.card_name!r})")
                fit_arguments.append("card")
            if self.similar_name:
                similar_card = self.similar_card_name and f"TableCard.load({self.similar_card_name!r})"
                lines.append(f"similar = [(read_table({self.similar_name!r}), {similar_card})]")
                fit_arguments.append("similar=similar")
            lines.append(f"model = Synthesizer({_format_arguments(settings)}).fit({', '.join(fit_arguments)})")
        lines.append(f"request = ExportRequest({_format_arguments(self.request)})")
        lines.append(f"run_export(model, request, {'rows' if state.has_table else None}, {self.output_name!r})")
        return "\n".join([f"from ctsyn_core import {', '.join(sorted(names))}", "", *lines])

    def _build_model_options(self) -> _Options:
        settings = self.run.settings
        if settings is None:
            return [("model", self.model_name)]
        non_defaults = _get_non_defaults(settings)
        return [
            ("card", self.card_name),
            ("similar", self.similar_name),
            ("similar_card", self.similar_card_name),
            *((name, non_defaults.get(name)) for name in ("steps", "guidance", "checkpoint")),
            ("no_pretrained", not settings.pretrained),
            ("fit_seed", None if settings.seed == self.request.seed else settings.seed),
        ]


def _build_sampling_options(request: ExportRequest) -> _Options:
    if request.mode == "impute":
        return []
    if request.mode == "top_up":
        return [("top_up", request.balance_column)]
    return [
        ("subjects", request.subject_count) if request.subject_count else ("rows", request.row_count),
        ("boost", request.mode == "boost"),
        *(
            ("where", f"{column}={_format_choice(choice)}")
            for column in request.where
            for choice in request.where[column]
        ),
        ("balance", request.balance_column),
        *(("share", f"{level}={share:.15g}") for level, share in request.shares.items()),
    ]


def _format_choice(choice: str | tuple[str | None, str | None]) -> str:
    return choice.replace("|", "\\|") if isinstance(choice, str) else "..".join(bound or "" for bound in choice)


def _format_arguments(keywords: BaseModel, *positional: str) -> str:
    formatted_keywords = (f"{name}={value!r}" for name, value in _get_non_defaults(keywords).items())
    return ", ".join([*map(repr, positional), *formatted_keywords])


def _get_non_defaults(options: BaseModel) -> dict[str, Any]:
    return options.model_dump(exclude_defaults=True, by_alias=False)
