"""Options that several commands share. A group of options is a pydantic model with one field for each."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import BaseModel, Field

from ctsyn_core.generators.settings import MAX_EPSILON, MAX_GUIDANCE, MAX_SEED, MIN_EPSILON
from ctsyn_core.table.read_options import ReadOptions


def declare_option(help_text: str | None, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=help_text, show_default=False, **settings)


_CARD_HELP = "A JSON card with descriptions, types and rules. See `ctsyn inspect`."
TableArgument = Annotated[Path, typer.Argument(help="A CSV, TSV, xlsx, Parquet, SPSS or Stata file.")]
OutputTableOption = Annotated[Path, declare_option("The output file. Its suffix selects the format.", "--out")]
CardOption = Annotated[Path | None, declare_option(_CARD_HELP, "--card")]
SeedOption = Annotated[int, declare_option("The random seed. Default: 0.", min=0, max=MAX_SEED)]
DeviceOption = Annotated[str | None, declare_option("cpu, cuda or mps. Default: the fastest available.")]


class TrainingOptions(BaseModel):
    card: Path | None = Field(None, description=_CARD_HELP)
    target: str | None = Field(None, description="The column to predict. Overrides the card.")
    similar: Path | None = Field(None, description="A table on the same subject, to borrow relations from.")
    similar_card: Path | None = Field(None, description="The card of the --similar table.")
    steps: int | None = Field(None, ge=1, description="Fine-tuning steps. The default grows with the row count.")
    guidance: float = Field(1.0, ge=0, le=MAX_GUIDANCE, description="Classifier-free guidance scale. Default: 1.")
    checkpoint: Path | None = Field(None, description="Weights from `ctsyn pretrain`.")
    no_pretrained: bool = Field(False, description="Start from random weights.")
    epsilon: float | None = Field(
        None, ge=MIN_EPSILON, le=MAX_EPSILON, description="Train with this differential privacy budget."
    )

    @property
    def input_paths(self) -> list[Path]:
        return [value for _, value in self if isinstance(value, Path)]


class ModelOptions(TrainingOptions):
    model: Path | None = Field(None, description="A model from `ctsyn fit`, to use instead of training.")
    fit_seed: int | None = Field(None, ge=0, le=MAX_SEED, description="The seed for training. Default: --seed.")


class ConditionOptions(BaseModel):
    where: list[str] | None = Field(None, description="sex=F, city=Paris|Lyon, age=40..60 or age=..18. Repeatable.")
    balance: str | None = Field(None, description="A column whose classes get equal shares.")
    share: list[str] | None = Field(None, description="With --balance, one class's share, such as yes=0.7.")


_HELP_PANELS: dict[type[BaseModel], str] = {
    ReadOptions: "Input format (detected by default)",
    TrainingOptions: "Training",
    ModelOptions: "Training",
    ConditionOptions: "Conditions",
}


def expand_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Replace each group in the signature of `command` with its fields, and rebuild the groups on each call."""
    declared = inspect.signature(command).parameters
    groups = {name: item.annotation for name, item in declared.items() if item.annotation in list(_HELP_PANELS)}
    parameters = [item.replace(kind=item.KEYWORD_ONLY) for name, item in declared.items() if name not in groups]
    for group in groups.values():
        parameters += [_create_parameter(group, name) for name in group.model_fields]

    @wraps(command)
    def call_with_groups(**arguments: Any) -> None:
        for name, group in groups.items():
            arguments[name] = group(**{field: arguments.pop(field) for field in group.model_fields})
        command(**arguments)

    call_with_groups.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    call_with_groups.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return call_with_groups


def _create_parameter(group: type[BaseModel], name: str) -> inspect.Parameter:
    field, panel, bounds = group.model_fields[name], _HELP_PANELS[group], {"min": "ge", "max": "le"}
    limits = {key: getattr(item, op) for item in field.metadata for key, op in bounds.items() if hasattr(item, op)}
    option = declare_option(field.description, f"--{name.replace('_', '-')}", rich_help_panel=panel, **limits)
    annotation = Annotated[field.annotation, option]  # type: ignore[name-defined]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=annotation)
