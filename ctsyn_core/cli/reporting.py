"""The report of the `evaluate` and `augment` commands."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ctsyn_core.cli.console import print_message, show_progress
from ctsyn_core.cli.input_loading import load_card, load_similar_tables
from ctsyn_core.cli.options import ModelOptions

if TYPE_CHECKING:
    import pandas as pd

    from ctsyn_core.evaluation.results import Report
    from ctsyn_core.synthesizer import Synthesizer


def evaluate_model(model: Synthesizer, rows: pd.DataFrame, options: ModelOptions) -> Report:
    """Return the report that the app makes for `model`, which covers a sample without conditions."""
    from ctsyn_core.evaluation.report import evaluate
    from ctsyn_core.evaluation.study import choose_sample_size, cross_validate

    with show_progress() as progress:
        sample = model.sample(choose_sample_size(len(rows)), seed=model.settings.seed, progress=progress)
        if options.model is not None:  # A saved model's training inputs are unknown, so it cannot be refitted.
            report = evaluate(rows, sample, card=model.card, progress=progress)
            return report.model_copy(update={"is_model_private": model.is_private})
        create_model = partial(type(model), **dict(model.settings), device=model.device)
        card = load_card(options.card, options.target)
        return cross_validate(
            rows, sample, card, make=create_model, progress=progress, similar=load_similar_tables(options)
        )


def write_report(report: Report, path: Path) -> None:
    """Write `report` as HTML, and print its answers."""
    report.to_html(path)
    for question in report.questions:
        print_message(f"{question.title} {question.answer}", style="bold")
        print_message(f"  {question.summary}")
    print_message(f"Wrote the report to {path}. {report.sharing_note}")
