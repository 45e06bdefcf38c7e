"""The public facade, which the app, the CLI and scripts all use."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
import pandas as pd
import torch

from ctsyn_core.errors import CTSynError, translate_memory_errors
from ctsyn_core.fitted_state import Booster, FittedState
from ctsyn_core.generators.base import GeneratorContext
from ctsyn_core.generators.grouped import GroupedGenerator
from ctsyn_core.generators.registry import load_generator
from ctsyn_core.generators.settings import GeneratorSettings
from ctsyn_core.model.device import select_device
from ctsyn_core.model.torch_modes import use_default_torch_modes
from ctsyn_core.progress import ProgressCallback, ProgressUpdate, ignore_progress, scale_progress
from ctsyn_core.sampling.histories import validate_subject_request
from ctsyn_core.sampling.request import BalanceSpec, WhereSpec, compute_top_up_counts
from ctsyn_core.serialization.archive import read_archive, write_archive
from ctsyn_core.serialization.atomic_write import atomic_write
from ctsyn_core.serialization.migrations.model import MODEL_FORMAT_VERSION, migrate_model
from ctsyn_core.table.card import TableCard
from ctsyn_core.table.codec import TableCodec
from ctsyn_core.table.files import select_real_rows

RETRAIN_NOTE = (
    "This model was trained by an earlier CTSyn, which counted rows instead of people. Its lookups, rare categories "
    "and repeated values may hold real people's details. Train it again before you share it or its rows."
)


class Synthesizer:
    """Fits a generative model to a table and samples synthetic rows.

    Each call returns new rows, and the same `seed` reproduces the whole sequence. If a call is given its own `seed`,
    its rows depend on that seed alone. `steps` is the length of fine-tuning, which by default grows with the row count.
    With `epsilon`, each `fit` is differentially private, and its noise does not come from `seed`.
    """

    def __init__(
        self,
        *,
        seed: int = 0,
        device: str | torch.device | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        preset: str = "compact",
        pretrained: bool = True,
        steps: int | None = None,
        guidance: float = 1.0,
        epsilon: float | None = None,
        disabled_stages: Iterable[str] = (),
    ) -> None:
        self.settings = GeneratorSettings.from_options(
            seed=seed,
            preset=preset,
            pretrained=pretrained,
            checkpoint=None if checkpoint is None else os.fspath(checkpoint),
            steps=steps,
            guidance=guidance,
            epsilon=epsilon,
            disabled_stages=disabled_stages,
        )
        self.device = select_device(device)
        self._state: FittedState | None = None

    @use_default_torch_modes()
    def fit(
        self,
        rows: pd.DataFrame,
        card: TableCard | None = None,
        *,
        similar: Sequence[tuple[pd.DataFrame, TableCard | None]] = (),
        progress: ProgressCallback = ignore_progress,
    ) -> Self:
        """Fit to `rows`, as text or typed. If the fit fails or is cancelled, the previous model is kept.

        `similar` has other tables on the same subject, each with its card or None, to borrow relations from.
        """
        progress(ProgressUpdate("Reading the table", 0))
        self._state = FittedState.fit(rows, card, similar, self.settings, self.device, progress)
        return self

    @use_default_torch_modes()
    def sample(
        self,
        count: int | None = None,
        *,
        subjects: int | None = None,
        where: WhereSpec | None = None,
        balance: BalanceSpec = None,
        seed: int | None = None,
        progress: ProgressCallback = ignore_progress,
    ) -> pd.DataFrame:
        """Return `count` synthetic rows, or the rows of `subjects` subjects, with the dtypes given to `fit`.

        `where` maps columns to a value, a list of values or a `(low, high)` range. `balance` names a column whose
        levels get equal proportions, or maps it to the proportions.
        """
        if (count is None) == (subjects is None):
            raise CTSynError("Specify either `count`, the number of rows, or `subjects`.")
        if subjects is not None:
            validate_subject_request(self.card, subjects, balance)
        options: dict[str, Any] = {"where": where, "balance": balance, "progress": progress}
        total = cast(int, subjects if count is None else count)
        return self._get_state(seed).sample_rows(total, counts_subjects=count is None, **options)

    def top_up(
        self, rows: pd.DataFrame, column: str, *, seed: int | None = None, progress: ProgressCallback = ignore_progress
    ) -> pd.DataFrame:
        """Return the synthetic rows that make each level of `column` in `rows` as frequent as the most frequent."""
        self._refuse_if_private("Topping up")
        counts = compute_top_up_counts(self.codec, select_real_rows(rows), column)
        total = sum(counts.values())
        return self.sample(total, balance={column: counts} if total else None, seed=seed, progress=progress)

    def boost(
        self, rows: pd.DataFrame, count: int, *, seed: int | None = None, progress: ProgressCallback = ignore_progress
    ) -> pd.DataFrame:
        """Return `count` rows for training a predictor of the card's target together with `rows`.

        An ensemble fitted on `rows` relabels them, so they are less noisy than real rows: never test on them.
        """
        booster = self.fit_booster(rows, seed=seed, progress=scale_progress(progress, 0, 0.5))
        return booster(count, scale_progress(progress, 0.5, 1))

    @use_default_torch_modes()
    def fit_booster(
        self, rows: pd.DataFrame, *, seed: int | None = None, progress: ProgressCallback = ignore_progress
    ) -> Booster:
        """Fit the ensemble of `boost` once, and return a function that samples any number of batches with it."""
        self._refuse_if_private("Boosting")
        return self._get_state(seed).fit_booster(select_real_rows(rows), progress)

    @use_default_torch_modes()
    def impute(
        self, rows: pd.DataFrame, *, seed: int | None = None, progress: ProgressCallback = ignore_progress
    ) -> pd.DataFrame:
        """Return a copy of `rows` with missing values imputed, except those that a rule explains."""
        self._refuse_if_private("Imputation")
        return self._get_state(seed).impute_rows(rows, progress)

    @property
    def is_private(self) -> bool:
        return self.settings.epsilon is not None

    @property
    def codec(self) -> TableCodec:
        return self._get_state().codec

    @property
    def card(self) -> TableCard:
        return self.codec.card

    @property
    def file_format(self) -> dict[str, Any] | None:
        return self._get_state().file_format

    @property
    def matches(self) -> list[dict[str, str]]:
        """For each similar table, maps its matched columns to those of the fitted table."""
        return self._get_state().matches

    @property
    def notes(self) -> list[str]:
        """Messages for the user about the synthetic rows."""
        notes = [f"{column}: {note}" for column, note in self.codec.columns.notes.items()] + self.codec.notes
        if self.card.subject is None:  # Only models of format 2 or older lack it.
            notes.insert(0, RETRAIN_NOTE)
        if self.is_private:
            notes.append(
                f"This model and its rows are differentially private, with ε = {self.settings.epsilon:g} and δ = 1e-6. "
                "Each training on the same people spends the budget again."
            )
        elif self._get_state().real_rows is None:
            notes.append(
                "This model was loaded without its real rows, so it cannot check whether a new row, identifier "
                "or name equals a real one by chance. Provide the real rows to enable that check."
            )
        return notes

    def to_bytes(self) -> bytes:
        """Serialize the model. The result contains no real row and needs neither checkpoint nor language model."""
        generator = self._get_state().generator
        generator_header, tensors = generator.get_state()
        header = {
            "settings": self.settings.model_dump(mode="json", exclude={"checkpoint"}),
            "codec": self.codec.model_dump(mode="json"),
            "generator": {"name": generator.name, "state": generator_header},
            "format": self.file_format,
            "matches": self.matches,
        }
        return write_archive("model", MODEL_FORMAT_VERSION, header, tensors)

    def save(self, path: str | os.PathLike[str]) -> None:
        with atomic_write(path) as file:
            file.write(self.to_bytes())

    @classmethod
    @use_default_torch_modes()
    def load(
        cls,
        source: str | os.PathLike[str] | bytes,
        *,
        real: pd.DataFrame | None = None,
        device: str | torch.device | None = None,
    ) -> Self:
        """Load a saved model. It detects chance copies only if it is given the `real` rows."""
        source = source if isinstance(source, bytes) else Path(source)
        with read_archive(source, "model", MODEL_FORMAT_VERSION) as archive, translate_memory_errors():
            header, tensors, _ = migrate_model(archive)
            model = cls(**dict(GeneratorSettings.model_validate(header["settings"])), device=device)
            codec, file_format = TableCodec.model_validate(header["codec"]), header["format"]
            context = GeneratorContext(codec, model.settings, model.device)
            name, state = header["generator"]["name"], (header["generator"]["state"], tensors)
            is_grouped = name == GroupedGenerator.name
            generator = (
                GroupedGenerator.from_state(context, state) if is_grouped else load_generator(name, context, state)
            )
            # A file with a valid checksum can still be inconsistent, which sampling a few rows reveals.
            trial = FittedState(codec, generator, None, None, np.random.default_rng(0))
            with suppress(CTSynError):  # a low acceptance rate is not damage, and `sample` reports it
                trial.sample_rows(10)
        real_rows = None if real is None or model.is_private else select_real_rows(real).copy()
        rng = np.random.default_rng(model.settings.seed)
        model._state = FittedState(codec, generator, file_format, real_rows, rng, header.get("matches", []))
        return model

    def _refuse_if_private(self, operation: str) -> None:
        if self.is_private:
            raise CTSynError(f"{operation} reads the real rows, so a differentially private model cannot do it.")

    def _get_state(self, seed: int | None = None) -> FittedState:
        """A `seed` restarts the random sequence and forgets the identifiers issued so far."""
        if self._state is None:
            raise CTSynError("This synthesizer is not fitted. Call fit first.")
        if seed is not None:
            self._state.rng = np.random.default_rng(GeneratorSettings.from_options(seed=seed).seed)
            self._state.sampler.reset_used_values()
        return self._state
