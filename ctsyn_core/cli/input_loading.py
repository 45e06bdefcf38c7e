"""Loading of a command's tables, card and model. Each function imports its slow dependencies when it is called."""

from pathlib import Path
from typing import TYPE_CHECKING

from ctsyn_core.cli.console import print_message, show_progress
from ctsyn_core.cli.options import ModelOptions, TrainingOptions
from ctsyn_core.errors import CTSynError
from ctsyn_core.table.read_options import ReadOptions

if TYPE_CHECKING:
    import pandas as pd

    from ctsyn_core.synthesizer import Synthesizer
    from ctsyn_core.table.card import TableCard


def load_table(path: Path, options: ReadOptions) -> pd.DataFrame:
    """Call `read_table`, and prefix its notes and errors with the file name."""
    from ctsyn_core.table.files import FileFormat, read_table

    try:
        rows = read_table(path, **dict(options))
    except CTSynError as error:
        raise CTSynError(str(error) if str(path) in str(error) else f"{path.name}: {error}") from error
    print_message(*(f"{path.name}: {note}" for note in FileFormat.of(rows).notes))
    return rows


def load_card(path: Path | None, target: str | None = None) -> TableCard | None:
    from ctsyn_core.table.card import TableCard

    card = None if path is None else TableCard.load(path)
    return card if target is None else (card or TableCard()).updated(target=target)


def load_similar_tables(options: TrainingOptions) -> list[tuple[pd.DataFrame, TableCard | None]]:
    if options.similar is None and options.similar_card is not None:
        raise CTSynError("--similar-card requires --similar, which names its table.")
    return [(load_table(options.similar, ReadOptions()), load_card(options.similar_card))] if options.similar else []


def train_model(rows: pd.DataFrame, options: TrainingOptions, seed: int, device: str | None) -> Synthesizer:
    from ctsyn_core.model.device import diagnose_cuda
    from ctsyn_core.synthesizer import Synthesizer

    if options.checkpoint and options.no_pretrained:
        raise CTSynError("--checkpoint and --no-pretrained are mutually exclusive.")
    if device is None and (advice := diagnose_cuda()):
        print_message(advice)
    settings = options.model_dump(include={"checkpoint", "steps", "guidance", "epsilon"})
    model = Synthesizer(seed=seed, device=device, pretrained=not options.no_pretrained, **settings)
    card, similar = load_card(options.card, options.target), load_similar_tables(options)
    with show_progress() as progress:
        model.fit(rows, card, similar=similar, progress=progress)
    print_message(*model.notes)
    return model


def load_model(path: Path, real_rows: pd.DataFrame | None, device: str | None) -> Synthesizer:
    from ctsyn_core.synthesizer import Synthesizer

    model = Synthesizer.load(path, real=real_rows, device=device)
    print_message(*model.notes)
    return model


def load_or_train_model(rows: pd.DataFrame, options: ModelOptions, seed: int, device: str | None) -> Synthesizer:
    if options.model is None:
        return train_model(rows, options, seed if options.fit_seed is None else options.fit_seed, device)
    if options.model_dump(exclude_defaults=True).keys() != {"model"}:
        raise CTSynError("A saved model is already trained, so --model accepts no card, target or training option.")
    return load_model(options.model, rows, device)
