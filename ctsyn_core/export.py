"""Generate rows with a fitted model and write them to a file. The CLI and the app both export through here."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Literal

import pandas as pd

from ctsyn_core.errors import CTSynError
from ctsyn_core.progress import ProgressCallback, ignore_progress, scale_progress
from ctsyn_core.sampling.histories import validate_subject_request
from ctsyn_core.sampling.request import BalanceSpec, allocate_quotas, compute_top_up_counts, resolve_conditions
from ctsyn_core.serialization.keys import StoredModel, stored_as
from ctsyn_core.table.codec import TableCodec
from ctsyn_core.table.files import SYNTHETIC_FLAG_COLUMN, augmented, check_output_format, select_real_rows, write_table

if TYPE_CHECKING:
    from ctsyn_core.synthesizer import Synthesizer

type ExportMode = Literal["sample", "top_up", "boost", "impute"]

EXPORT_BATCH_SIZE = 100_000
EXPORT_BATCH_SUBJECTS = 10_000
PREVIEW_ROW_COUNT = 200


class ExportRequest(StoredModel):
    """The contents of an output file. `mode` names the `Synthesizer` method that generates them."""

    mode: ExportMode = stored_as("mode", "sample")
    row_count: int = stored_as("row_count", 500, ge=1)
    """Number of synthetic rows, for `sample` and `boost`."""
    subject_count: int | None = stored_as("subject_count", None, ge=1)
    """Number of synthetic subjects, for `sample`. It takes precedence over `row_count`."""
    seed: int = stored_as("seed", 0)
    include_real_rows: bool = stored_as("include_real_rows", True)
    add_flag_column: bool = stored_as("add_flag_column", True)
    where: dict[str, list[str | tuple[str | None, str | None]]] = stored_as("where", {})
    """For each column, the allowed values and `(low, high)` ranges."""
    balance_column: str | None = stored_as("balance_column", None)
    """The column that `top_up` balances, or whose classes `sample` draws in equal or given `shares`."""
    shares: dict[str, float] = stored_as("shares", {})

    @property
    def balance(self) -> BalanceSpec:
        return {self.balance_column: self.shares} if self.shares else self.balance_column

    def count_synthetic_rows(self, codec: TableCodec, rows: pd.DataFrame | None) -> int:
        """Return the number of rows to generate, or raise if the request is invalid. Needs no trained model.

        With `subject_count` the result is an estimate from `rows`, or a lower bound without them.
        """
        if self.subject_count is not None and self.mode != "sample":
            raise CTSynError(f"The mode {self.mode!r} counts rows. Use the mode 'sample' for a number of subjects.")
        if self.balance_column is None and (self.shares or self.mode == "top_up"):
            raise CTSynError("`shares` and the mode 'top_up' require `balance_column`.")
        if self.mode == "sample":
            allocate_quotas(codec, self.balance, self.row_count, resolve_conditions(codec, self.where))
            if self.subject_count is None:
                return self.row_count
            validate_subject_request(codec.card, self.subject_count, self.balance)
            return round(self.subject_count * (1 if rows is None else len(rows) / codec.card.find_people(rows).count))
        if rows is None:
            raise CTSynError(f"The mode {self.mode!r} requires the real rows, but `rows` is None.")
        if self.where or self.shares or (self.balance_column is not None and self.mode != "top_up"):
            raise CTSynError(f"The mode {self.mode!r} supports no conditions. Use the mode 'sample' for those.")
        if self.mode == "top_up":
            return sum(compute_top_up_counts(codec, select_real_rows(rows), self.balance_column).values())
        return self.row_count if self.mode == "boost" else 0


@dataclass(frozen=True)
class ExportResult:
    real_row_count: int
    synthetic_row_count: int
    notes: list[str]
    preview: pd.DataFrame
    """The first `PREVIEW_ROW_COUNT` synthetic or imputed rows."""
    imputed_cell_count: int = 0
    blank_cell_count: int = 0
    """Cells that are still blank after imputation."""


def run_export(
    model: Synthesizer,
    request: ExportRequest,
    rows: pd.DataFrame | None,
    output_path: str | os.PathLike[str],
    *,
    progress: ProgressCallback = ignore_progress,
    on_batch: Callable[[pd.DataFrame], None] = lambda batch: None,
) -> ExportResult:
    """Write `output_path` in the file format of `rows`. If `rows` is None, write synthetic rows in the model's.

    `on_batch` receives each batch of synthetic rows, or the imputed table, before it is written.
    A differentially private model writes only synthetic rows, in its own format.
    """
    if model.is_private and request.mode == "sample":
        rows = None
    synthetic_row_count = request.count_synthetic_rows(model.codec, rows)
    if rows is not None and request.mode == "impute":
        imputed = model.impute(rows, seed=request.seed, progress=progress)
        on_batch(imputed)
        before, after = (table.astype("string").fillna("").to_numpy() for table in (rows, imputed))
        is_imputed = before != after
        preview = imputed[is_imputed.any(axis=1)].head(PREVIEW_ROW_COUNT)
        notes = write_table(imputed, output_path, like=rows)
        return ExportResult(len(rows), 0, notes, preview, int(is_imputed.sum()), int((after == "").sum()))

    real_rows = select_real_rows(rows) if rows is not None and request.include_real_rows else None
    real_row_count = 0 if real_rows is None else len(real_rows)
    check_output_format(output_path, real_row_count + synthetic_row_count)
    batch_sizes: list[int] = []
    batches = _observe_batches(_generate_batches(model, request, rows, progress), on_batch)
    batches = _observe_batches(batches, lambda batch: batch_sizes.append(len(batch)))
    first_batch = next(batches)
    preview = first_batch.head(PREVIEW_ROW_COUNT).copy()
    if real_rows is not None:
        first_batch = augmented(real_rows, first_batch, flag=request.add_flag_column)
        if request.add_flag_column:
            batches = (batch.assign(**{SYNTHETIC_FLAG_COLUMN: True}) for batch in batches)
    notes = write_table(chain([first_batch], batches), output_path, like=rows)
    return ExportResult(real_row_count, sum(batch_sizes), notes, preview)


def _observe_batches(
    batches: Iterator[pd.DataFrame], on_batch: Callable[[pd.DataFrame], None]
) -> Iterator[pd.DataFrame]:
    for batch in batches:
        on_batch(batch)
        yield batch


def _generate_batches(
    model: Synthesizer, request: ExportRequest, rows: pd.DataFrame | None, progress: ProgressCallback
) -> Iterator[pd.DataFrame]:
    if rows is not None and request.mode == "top_up":
        yield model.top_up(rows, str(request.balance_column), seed=request.seed, progress=progress)
    elif rows is not None and request.mode == "boost":
        booster = model.fit_booster(rows, seed=request.seed, progress=scale_progress(progress, 0, 0.5))
        yield from _sample_batches(model, request, booster, scale_progress(progress, 0.5, 1))
    else:
        seeds = iter([request.seed])  # Reseeding would repeat the rows and identifiers of the first batch.

        def sample_batch(count: int, progress: ProgressCallback) -> pd.DataFrame:
            return model.sample(
                count if request.subject_count is None else None,
                subjects=None if request.subject_count is None else count,
                where=request.where,
                balance=request.balance,
                seed=next(seeds, None),
                progress=progress,
            )

        yield from _sample_batches(model, request, sample_batch, progress)


def _sample_batches(
    model: Synthesizer,
    request: ExportRequest,
    sample_batch: Callable[[int, ProgressCallback], pd.DataFrame],
    progress: ProgressCallback,
) -> Iterator[pd.DataFrame]:
    """Yield batches of rows or of subjects. No subject is cut short, except the last one of the last batch."""
    counts_subjects, total, start = request.subject_count is not None, request.subject_count or request.row_count, 0
    while start < total:
        stop = min(total, start + (EXPORT_BATCH_SUBJECTS if counts_subjects else EXPORT_BATCH_SIZE))
        batch = sample_batch(stop - start, scale_progress(progress, start / total, stop / total))
        if model.card.subject and not counts_subjects and stop < total:
            subjects = model.card.find_people(batch).indices
            batch = batch[subjects != subjects[-1]] if subjects.any() else batch
            stop = start + len(batch)
        yield batch
        start = stop
