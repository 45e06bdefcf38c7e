"""The state of a fitted `Synthesizer`, which dispatches between independent rows and histories."""

from collections.abc import Callable, Sequence
from copy import replace
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from ctsyn_core.descriptions.roles import assign_roles
from ctsyn_core.errors import CTSynError
from ctsyn_core.generators.base import GeneratorContext, TableGenerator
from ctsyn_core.generators.grouped import GroupedGenerator
from ctsyn_core.generators.registry import fit_generator
from ctsyn_core.generators.settings import GeneratorSettings
from ctsyn_core.model.torch_modes import use_default_torch_modes
from ctsyn_core.progress import ProgressCallback, ProgressUpdate
from ctsyn_core.sampling.histories import HistorySampler
from ctsyn_core.sampling.imputation import impute_missing_values
from ctsyn_core.sampling.population import wrap_history_generator, wrap_sample_function
from ctsyn_core.sampling.rejection import RejectionSampler, SampleFunction
from ctsyn_core.table.blurring import blur_rare_quantities
from ctsyn_core.table.card import TableCard
from ctsyn_core.table.codec import TableCodec
from ctsyn_core.table.files import select_real_rows
from ctsyn_core.table.files.source_file import attach_column_metadata
from ctsyn_core.table.inference.file_metadata import extract_output_metadata

PRIVATE_STEP_COUNT = 100
"""A private estimate is close to Gaussian, so longer fine-tuning gains nothing."""

type Booster = Callable[[int, ProgressCallback], pd.DataFrame]


@dataclass
class FittedState:
    codec: TableCodec
    generator: TableGenerator | GroupedGenerator
    file_format: dict[str, Any] | None
    real_rows: pd.DataFrame | None  # used only for copy detection, and never saved
    rng: np.random.Generator
    matches: list[dict[str, str]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.sampler = RejectionSampler(self.codec, self.real_rows)

    @classmethod
    def fit(
        cls,
        rows: pd.DataFrame,
        card: TableCard | None,
        similar: Sequence[tuple[pd.DataFrame, TableCard | None]],
        settings: GeneratorSettings,
        device: torch.device,
        progress: ProgressCallback,
    ) -> Self:
        rows = select_real_rows(rows).copy()
        card = assign_roles(rows, card)
        if settings.epsilon is not None:  # From here on, `rows` and `card` hold nothing but private estimates.
            from ctsyn_core.differential_privacy.private_table import create_private_table

            if similar:
                raise CTSynError("Differential privacy cannot cover a similar table. Leave it out.")
            rows, card = create_private_table(rows, card, settings.epsilon, settings.seed)
            settings = replace(settings, steps=settings.steps or PRIVATE_STEP_COUNT)
        codec = TableCodec.fit(rows, card)
        context, matches = GeneratorContext(codec, settings, device), []
        values, people = codec.columns.encode(rows), codec.card.find_people(rows)
        generator: TableGenerator | GroupedGenerator
        if people.has_repeats:
            if similar:
                raise CTSynError("A table with several rows for each subject cannot borrow from a similar table.")
            generator = GroupedGenerator.fit(context, values, people, progress)
        else:
            values = blur_rare_quantities(codec.to_modeled(values), codec.features, people, codec.target_index)
            if similar:
                from ctsyn_core.similar.borrowing import borrow_rows

                borrowed = borrow_rows(codec, rows, values, similar, settings.seed)
                context, matches = replace(context, borrowed_values=borrowed.values), borrowed.matches
                codec.notes.extend(borrowed.notes)
            generator = fit_generator(context, values, progress)
        progress(ProgressUpdate("Trained", 1))
        rng = np.random.default_rng(settings.seed)
        real_rows = rows if settings.epsilon is None else None
        return cls(codec, generator, rows.attrs.get("format"), real_rows, rng, matches)

    def sample_rows(self, count: int, *, counts_subjects: bool = False, **options: Any) -> pd.DataFrame:
        if isinstance(source := self._create_row_source(), HistorySampler):
            return self._attach_metadata(source.sample_rows(count, counts_subjects=counts_subjects, **options))
        return self._attach_metadata(self.sampler.sample_rows(source, count, self.rng, **options))

    def fit_booster(self, rows: pd.DataFrame, progress: ProgressCallback) -> Booster:
        from ctsyn_core.boost.history_relabeling import create_relabeling_history_sampler
        from ctsyn_core.boost.relabeling import create_relabeling_sampler

        sample_rows: Callable[..., pd.DataFrame]
        if isinstance(source := self._create_row_source(), HistorySampler):
            sample_rows = create_relabeling_history_sampler(source, rows, progress).sample_rows
        else:
            relabeled = create_relabeling_sampler(self.codec, rows, source, self.rng, progress)
            sample_rows = partial(self.sampler.sample_rows, relabeled, rng=self.rng)

        @use_default_torch_modes()
        def sample_boosted_rows(count: int, progress: ProgressCallback) -> pd.DataFrame:
            return self._attach_metadata(sample_rows(count, progress=progress))

        return sample_boosted_rows

    def impute_rows(self, rows: pd.DataFrame, progress: ProgressCallback) -> pd.DataFrame:
        if isinstance(self.generator, GroupedGenerator):
            impute = partial(self.generator.impute_histories, people=self.codec.card.find_people(rows))
            return impute_missing_values(self.codec, impute, rows, uses_all_rows=True)
        return impute_missing_values(self.codec, partial(self.generator.impute, rng=self.rng, progress=progress), rows)

    def _create_row_source(self) -> HistorySampler | SampleFunction:
        """Wrap the generator, so that it samples from the population that the card states."""
        if isinstance(self.generator, GroupedGenerator):
            return HistorySampler(wrap_history_generator(self.codec, self.generator), self.sampler, self.rng)
        return wrap_sample_function(self.codec, partial(self.generator.sample, rng=self.rng), self.rng)

    def _attach_metadata(self, rows: pd.DataFrame) -> pd.DataFrame:
        if self.file_format is not None:
            rows.attrs["format"] = self.file_format
        attach_column_metadata(rows, extract_output_metadata(self.codec.card.columns))
        return rows
