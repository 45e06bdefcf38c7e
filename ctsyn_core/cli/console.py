"""Messages and progress bars. Both go to stderr, so that stdout can be piped."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from ctsyn_core.progress import ProgressCallback, ProgressUpdate

_console = Console(stderr=True, markup=False, emoji=False, highlight=False)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def print_message(*lines: str, style: str | None = None) -> None:
    """Print `lines` with control characters escaped, because quoted cells could contain terminal escape sequences."""
    for line in lines:
        _console.print(_CONTROL_CHARACTER.sub(lambda match: repr(match[0])[1:-1], line), style=style, soft_wrap=True)


@contextmanager
def show_progress() -> Iterator[ProgressCallback]:
    """Yield a callback that draws a bar on a terminal, and otherwise prints one line for each stage."""
    printed_stages: set[str] = set()
    stage_column, loss_column = TextColumn("{task.description}", markup=False), TextColumn("{task.fields[loss]}")
    columns = stage_column, BarColumn(), TaskProgressColumn(), TimeRemainingColumn(), loss_column
    with Progress(*columns, console=_console, transient=True, disable=not _console.is_terminal) as bar:
        task = bar.add_task("Starting", total=1, loss="")

        def display_update(update: ProgressUpdate) -> None:
            loss = "" if update.loss is None else f"loss {update.loss:.3f}"
            bar.update(task, description=update.stage, completed=update.fraction, loss=loss)
            stage = update.stage.partition(":")[0]  # A changing counter may follow the colon.
            if not _console.is_terminal and stage not in printed_stages:
                printed_stages.add(stage)
                print_message(stage)

        yield display_update
