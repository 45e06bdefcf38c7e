"""The command-line interface. Commands import pandas and torch only when they run, which keeps `--help` fast."""

import sys
from collections.abc import Sequence

import typer

from ctsyn_core.cli.commands import evaluate, generate, inspect, pretrain, serve
from ctsyn_core.cli.console import print_message
from ctsyn_core.cli.options import expand_option_groups
from ctsyn_core.cli.process import run_process
from ctsyn_core.errors import CTSynError, translate_memory_errors

typer_app = typer.Typer(
    help="Synthetic rows for small tables. Your rows never leave this machine.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # Rich tracebacks can print local variables, which hold real rows.
)
typer_app.command("app")(serve.serve_app)
typer_app.command("inspect")(expand_option_groups(inspect.inspect_table))
typer_app.command("augment")(expand_option_groups(generate.augment_table))
typer_app.command("impute")(expand_option_groups(generate.impute_table))
typer_app.command("fit")(expand_option_groups(generate.fit_model))
typer_app.command("sample")(expand_option_groups(generate.sample_rows))
typer_app.command("evaluate")(expand_option_groups(evaluate.evaluate_tables))
typer_app.command("corpus")(pretrain.build_corpus)
typer_app.command("pretrain")(pretrain.pretrain_model)


def run_cli(arguments: Sequence[str]) -> int:
    """Run one command and return its exit status."""
    try:
        with translate_memory_errors():
            typer_app(list(arguments), prog_name="ctsyn")
    except SystemExit as system_exit:
        return int(system_exit.code or 0)
    except CTSynError as error:
        print_message(f"Error: {error}", style="red")
    return 1


def main() -> None:
    run_process(lambda: run_cli(sys.argv[1:]))
