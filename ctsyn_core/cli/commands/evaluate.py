"""The `evaluate` command."""

from pathlib import Path
from typing import Annotated

import typer

from ctsyn_core.cli.console import show_progress
from ctsyn_core.cli.input_loading import load_card, load_table
from ctsyn_core.cli.options import CardOption, TableArgument, declare_option
from ctsyn_core.cli.output_validation import validate_output_path
from ctsyn_core.cli.reporting import write_report
from ctsyn_core.serialization.atomic_write import atomic_write
from ctsyn_core.table.read_options import ReadOptions

FAILED_QUESTION_EXIT_STATUS = 3


def evaluate_tables(
    real: TableArgument,
    synthetic: Annotated[Path, typer.Argument(help="Synthetic rows, or an augmented file.")],
    *,
    output_path: Annotated[Path, declare_option("The HTML report to write.", "--out")],
    held_out: Annotated[Path | None, declare_option("Real rows that the generator was not trained on.")] = None,
    card_path: CardOption = None,
    target: Annotated[str | None, declare_option("The column to predict. Overrides the card.")] = None,
    strict: Annotated[bool, declare_option("Exit with status 3 if any question fails.", "--strict")] = False,
    json_path: Annotated[Path | None, declare_option("Also write the scores to this JSON file.", "--json")] = None,
    read_options: ReadOptions,
) -> None:
    """Compare synthetic rows from any generator with real ones. --sheet and --header-line apply to REAL only."""
    validate_output_path(output_path, real, synthetic, held_out, card_path)
    if json_path is not None:
        validate_output_path(json_path, real, synthetic, held_out, card_path, output_path)

    from ctsyn_core.evaluation.report import evaluate

    shared_options = ReadOptions(separator=read_options.separator, encoding=read_options.encoding)
    real_rows, synthetic_rows = load_table(real, read_options), load_table(synthetic, shared_options)
    held_out_rows = None if held_out is None else load_table(held_out, shared_options)
    with show_progress() as progress:
        report = evaluate(real_rows, synthetic_rows, held_out_rows, load_card(card_path, target), progress=progress)
    write_report(report, output_path)
    if json_path is not None:
        with atomic_write(json_path) as file:
            file.write(report.to_json().encode())
    if strict and any(question.verdict == "fail" for question in report.questions):
        raise typer.Exit(FAILED_QUESTION_EXIT_STATUS)
