"""The `augment`, `impute`, `fit` and `sample` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ctsyn_core.cli import options
from ctsyn_core.cli.console import print_message, show_progress
from ctsyn_core.cli.input_loading import load_card, load_model, load_or_train_model, load_table, train_model
from ctsyn_core.cli.options import ConditionOptions, ModelOptions, TrainingOptions, declare_option
from ctsyn_core.cli.output_validation import validate_output_path
from ctsyn_core.cli.reporting import evaluate_model, write_report
from ctsyn_core.errors import CTSynError
from ctsyn_core.table.read_options import ReadOptions

if TYPE_CHECKING:
    from ctsyn_core.export import ExportRequest
    from ctsyn_core.table.codec import TableCodec

RowCountOption = Annotated[int | None, declare_option("Number of synthetic rows.", "--rows", min=1)]
SubjectCountOption = Annotated[
    int | None, declare_option("Instead of --rows: number of synthetic subjects.", "--subjects", min=1)
]


def augment_table(
    file: options.TableArgument,
    *,
    row_count: RowCountOption = None,
    subject_count: SubjectCountOption = None,
    output_path: options.OutputTableOption,
    seed: options.SeedOption = 0,
    synthetic_only: Annotated[bool, declare_option("Omit the real rows.", "--synthetic-only")] = False,
    no_flag: Annotated[bool, declare_option("Omit the is_synthetic column.", "--no-flag")] = False,
    boost: Annotated[bool, declare_option("Relabel the rows for training a predictor.", "--boost")] = False,
    top_up: Annotated[str | None, declare_option("Instead of --rows: equalize this column's class counts.")] = None,
    report_path: Annotated[Path | None, declare_option("Also write the app's HTML report.", "--report")] = None,
    device: options.DeviceOption = None,
    conditions: ConditionOptions,
    model_options: ModelOptions,
    read_options: ReadOptions,
) -> None:
    """Train on a table, and write its rows followed by synthetic ones."""
    if [row_count, top_up, subject_count].count(None) != 2:
        raise CTSynError("Specify either --rows or --top-up, or --subjects for a table with several rows a subject.")
    if boost and subject_count:
        raise CTSynError("--boost counts rows. Specify --rows instead of --subjects.")
    mode_count = boost + (top_up is not None) + bool(conditions.model_dump(exclude_defaults=True))
    if mode_count > 1:
        raise CTSynError("--boost, --top-up and conditions (--where, --balance, --share) are mutually exclusive.")
    if model_options.epsilon is not None and (boost or top_up is not None):
        raise CTSynError("--boost and --top-up read the real rows, so --epsilon cannot cover them. Use --balance.")
    input_paths = file, *model_options.input_paths
    validate_output_path(output_path, *input_paths)
    if report_path is not None:
        validate_output_path(report_path, output_path, *input_paths)

    from ctsyn_core.descriptions.roles import assign_roles
    from ctsyn_core.export import ExportRequest, run_export
    from ctsyn_core.table.codec import TableCodec
    from ctsyn_core.table.files import check_output_format, select_real_rows

    def build_request(codec: TableCodec) -> ExportRequest:
        if boost and not codec.card.target:
            raise CTSynError("--boost requires a column to predict. Specify it with --target.")
        fields = _parse_conditions(conditions, codec)
        fields.update(mode="boost" if boost else "sample", row_count=row_count or 1, subject_count=subject_count)
        if top_up is not None:
            fields = {"mode": "top_up", "balance_column": top_up}
        return ExportRequest(seed=seed, include_real_rows=not synthetic_only, add_flag_column=not no_flag, **fields)

    rows = select_real_rows(load_table(file, read_options))
    synthetic_row_count = row_count or 0
    if (mode_count or subject_count) and model_options.model is None and model_options.epsilon is None:
        # Reject an invalid request before training.
        codec = TableCodec.fit(rows, assign_roles(rows, load_card(model_options.card, model_options.target)))
        synthetic_row_count = build_request(codec).count_synthetic_rows(codec, rows)
    check_output_format(output_path, synthetic_row_count + (0 if synthetic_only else len(rows)))
    model = load_or_train_model(rows, model_options, seed, device)
    _print_conditions(model.codec, request := build_request(model.codec))
    with show_progress() as progress:
        result = run_export(model, request, rows, output_path, progress=progress)
    real_text = f"{result.real_row_count:,} real and " if result.real_row_count else ""
    print_message(*result.notes, f"Wrote {real_text}{result.synthetic_row_count:,} synthetic rows to {output_path}.")
    if report_path is not None:
        write_report(evaluate_model(model, rows, model_options), report_path)


def impute_table(
    file: options.TableArgument,
    *,
    output_path: options.OutputTableOption,
    seed: options.SeedOption = 0,
    device: options.DeviceOption = None,
    model_options: ModelOptions,
    read_options: ReadOptions,
) -> None:
    """Impute a table's blank cells, and leave all other cells unchanged."""
    if model_options.epsilon is not None:
        raise CTSynError("Imputation writes the real rows, so --epsilon cannot cover it.")
    validate_output_path(output_path, file, *model_options.input_paths)

    from ctsyn_core.export import ExportRequest, run_export
    from ctsyn_core.table.files import check_output_format

    check_output_format(output_path)
    rows = load_table(file, read_options)
    model = load_or_train_model(rows, model_options, seed, device)
    with show_progress() as progress:
        result = run_export(model, ExportRequest(mode="impute", seed=seed), rows, output_path, progress=progress)
    print_message(*result.notes, f"Imputed {result.imputed_cell_count:,} cells and wrote {output_path}.")
    if blank_count := result.blank_cell_count:
        print_message(f"{blank_count:,} cells stay blank, because of a rule or because their column is not learned.")


def fit_model(
    file: options.TableArgument,
    *,
    output_path: Annotated[Path, declare_option("The model file to write, such as patients.ctsyn.", "--out")],
    seed: options.SeedOption = 0,
    device: options.DeviceOption = None,
    training_options: TrainingOptions,
    read_options: ReadOptions,
) -> None:
    """Train on a table and save the model, which contains no real row."""
    validate_output_path(output_path, file, *training_options.input_paths)

    from ctsyn_core.table.files import FILE_TYPES_BY_SUFFIX

    if output_path.suffix.lower() in FILE_TYPES_BY_SUFFIX:
        raise CTSynError(f"A model is not a table. Name it {output_path.stem}.ctsyn, or use `ctsyn augment`.")
    train_model(load_table(file, read_options), training_options, seed, device).save(output_path)
    print_message(f"Saved the model to {output_path}.")


def sample_rows(
    model_path: Annotated[Path, typer.Argument(metavar="MODEL", help="A model from `ctsyn fit` or the app.")],
    *,
    row_count: RowCountOption = None,
    subject_count: SubjectCountOption = None,
    output_path: options.OutputTableOption,
    seed: options.SeedOption = 0,
    real_path: Annotated[Path | None, declare_option("The training table, for copy detection.", "--real")] = None,
    device: options.DeviceOption = None,
    conditions: ConditionOptions,
    read_options: ReadOptions,
) -> None:
    """Write synthetic rows from a saved model."""
    if (row_count is None) == (subject_count is None):
        raise CTSynError("Specify either --rows or --subjects.")
    validate_output_path(output_path, model_path, real_path)

    from ctsyn_core.export import ExportRequest, run_export

    model = load_model(model_path, None if real_path is None else load_table(real_path, read_options), device)
    fields = _parse_conditions(conditions, model.codec)
    request = ExportRequest(row_count=row_count or 1, subject_count=subject_count, seed=seed, **fields)
    _print_conditions(model.codec, request)
    with show_progress() as progress:
        result = run_export(model, request, None, output_path, progress=progress)
    print_message(*result.notes, f"Wrote {result.synthetic_row_count:,} synthetic rows to {output_path}.")


def _print_conditions(codec: TableCodec, request: ExportRequest) -> None:
    from ctsyn_core.sampling.request import describe_conditions

    print_message(*(f"Condition: {text}." for text in describe_conditions(codec, request.where)))


def _parse_conditions(conditions: ConditionOptions, codec: TableCodec) -> dict[str, Any]:
    """Convert `conditions` to fields of `ExportRequest`."""
    from ctsyn_core.sampling.request import parse_where

    if conditions.share and conditions.balance is None:
        raise CTSynError("--share requires --balance, which names its column.")
    shares = {}
    for text in conditions.share or []:
        try:
            value, share = text.rsplit("=", 1)
            shares[value] = float(share[:-1]) / 100 if share.endswith("%") else float(share)
        except ValueError as error:
            raise CTSynError(f'Cannot parse the share "{text}". Use the form yes=0.7.') from error
    if len(shares) == 1 and sum(shares.values()) > 1:
        raise CTSynError("A single --share cannot exceed 1. Use the form yes=0.7 or yes=70%.")
    return {"where": parse_where(conditions.where or [], codec), "balance_column": conditions.balance, "shares": shares}
