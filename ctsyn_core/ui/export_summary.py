"""The facts about an export that the Download page states, measured on the rows that were written."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from ctsyn_core.export import ExportRequest
from ctsyn_core.sampling.request import list_classes
from ctsyn_core.table.codec import TableCodec
from ctsyn_core.table.files import select_real_rows


@dataclass(frozen=True)
class ExportSummary:
    subject_count: int | None = None
    equal_row_count: int = 0
    """The number of synthetic rows that equal a real row in every learned column."""
    class_counts: pd.DataFrame | None = None
    """One row for each class of the balanced column."""
    blank_counts: dict[str, int] = field(default_factory=dict)
    """For each column, the cells that are still blank after imputation."""
    imputed_cells: pd.DataFrame | None = None
    """A mask of the table's imputed cells."""

    @classmethod
    def from_rows(
        cls, codec: TableCodec, request: ExportRequest, rows: pd.DataFrame | None, generated_rows: pd.DataFrame
    ) -> Self:
        """`generated_rows` are the synthetic rows or, for the mode "impute", the imputed `rows`."""
        if rows is not None and request.mode == "impute":
            blank_counts = {str(name): int(count) for name, count in generated_rows.eq("").sum().items() if count}
            return cls(blank_counts=blank_counts, imputed_cells=generated_rows.ne(rows))
        real_rows = None if rows is None else select_real_rows(rows)
        column = request.balance_column
        return cls(
            subject_count=codec.card.find_people(generated_rows).count if codec.card.subject else None,
            equal_row_count=0 if real_rows is None else _count_equal_rows(codec, real_rows, generated_rows),
            class_counts=None if column is None else _tabulate_classes(codec, column, real_rows, generated_rows),
        )


def _count_equal_rows(codec: TableCodec, real_rows: pd.DataFrame, synthetic_rows: pd.DataFrame) -> int:
    columns = codec.columns
    names = [name for name in columns.column_names if columns.column_types[name].is_learned]
    if not names:
        return 0
    real_hashes, synthetic_hashes = (
        pd.util.hash_pandas_object(rows.rename(columns=str)[names].astype(str), index=False)
        for rows in (real_rows, synthetic_rows)
    )
    return int(synthetic_hashes.isin(real_hashes).sum())


def _tabulate_classes(
    codec: TableCodec, column: str, real_rows: pd.DataFrame | None, synthetic_rows: pd.DataFrame
) -> pd.DataFrame:
    """Count rows and, for a column that is constant within a subject, subjects too."""
    feature = codec.feature_index.value_features[column]
    levels = codec.columns.features[feature].levels
    row_counts, subject_counts = {}, {}
    for source, rows in {"Real": real_rows, "New": synthetic_rows}.items():
        if rows is not None:
            codes = codec.columns.encode(rows)[:, feature]
            row_counts[f"{source} rows"] = np.bincount(codes[~np.isnan(codes)].astype(int), minlength=len(levels))
            if column in codec.card.subject_level_columns:
                subject_counts[f"{source} subjects"] = codec.card.find_people(rows).count_by_group(codes, len(levels))
    if real_rows is not None:
        row_counts["Both"] = row_counts["Real rows"] + row_counts["New rows"]
    counts = pd.DataFrame(row_counts | subject_counts, index=pd.Index(levels, name="Class"))
    return counts.loc[list_classes(codec, column)].reset_index()
