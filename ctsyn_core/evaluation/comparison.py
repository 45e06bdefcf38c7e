"""Real and synthetic rows encoded with one codec: the input of every check and plot."""

from functools import cached_property

import numpy as np
import pandas as pd

from ctsyn_core.errors import CTSynError
from ctsyn_core.evaluation.cell_codes import CellCodes
from ctsyn_core.evaluation.distances import DistanceEncoder
from ctsyn_core.evaluation.metrics.nearest_neighbors import group_duplicate_records
from ctsyn_core.formatting import format_list
from ctsyn_core.table.card import TableCard
from ctsyn_core.table.cells import normalize_cell, unescape_formula
from ctsyn_core.table.column_types.base import BoolMask
from ctsyn_core.table.columns import ColumnCodec
from ctsyn_core.table.dtypes import cell_to_text
from ctsyn_core.table.features import FloatArray
from ctsyn_core.table.files import check_table_size, select_real_rows
from ctsyn_core.table.files.synthetic_flag import find_flag_column, get_synthetic_mask
from ctsyn_core.table.people import IndexArray, People, factorize_rows

MIN_DISCLOSED_PEOPLE = 5


class Comparison:
    """Encode `real` and `synthetic`, each filtered by its `is_synthetic` column if it has one.

    `card` may be a fitted `ColumnCodec`, which skips type inference.
    """

    def __init__(
        self, real: pd.DataFrame, synthetic: pd.DataFrame, card: TableCard | ColumnCodec | None = None
    ) -> None:
        real = select_real_rows(real)
        check_table_size(real)
        self.columns = card if isinstance(card, ColumnCodec) else ColumnCodec.fit(real, card)
        self.card = self.columns.card
        self.features = [
            feature.model_copy(update={"ordered": self.columns.column_types[feature.column].is_ordinal})
            for feature in self.columns.features
        ]
        """Unlike in the codec, a scale with a "don't know" level counts as ordered."""
        if not self.features:
            raise CTSynError("The real table has no number, date or category to compare. Check the types in its card.")
        if (flag_column := find_flag_column(synthetic)) is not None:
            synthetic = synthetic[get_synthetic_mask(synthetic, flag_column)]
        self.real_rows = self.align_columns(real, "real")
        self.synthetic_rows = self.align_columns(synthetic, "synthetic")
        self.real_values = self.encode(self.real_rows)
        self.synthetic_values = self.encode(self.synthetic_rows)
        self.column_names = list(dict.fromkeys(feature.column for feature in self.features))
        """The columns that have a feature."""
        self.target_index = self.find_feature(self.card.target)
        self.time_index = self.find_feature(self.card.time)
        self._cell_codes: dict[str, CellCodes] = {}
        self.encoder = DistanceEncoder(self.features, self.real_values)
        self.min_disclosed_people = max(MIN_DISCLOSED_PEOPLE, self.card.min_people)
        """A report shows a level, bin or joint cell only if this many people share it."""

    def encode(self, rows: pd.DataFrame) -> FloatArray:
        """Encode `rows` with one level for all rare and unseen labels, so that unseen real rows match the others."""
        values = self.columns.encode(rows)
        for feature, column in zip(self.features, values.T, strict=True):
            if feature.pooled_levels:
                column[np.isnan(column) | np.isin(column, feature.pooled_levels)] = feature.pooled_levels[0]
        return values

    @cached_property
    def has_histories(self) -> bool:
        """Whether the card names a subject, and some subject has several real rows."""
        return self.card.find_people(self.real_rows).has_repeats

    @cached_property
    def people(self) -> People:
        """The people of the real rows: by the card's subject if it repeats, else by duplicated records."""
        if self.has_histories:
            return self.card.find_people(self.real_rows)
        return People(group_duplicate_records(self.encoder, self.real_values), self.card.min_people)

    @property
    def subject_ids(self) -> IndexArray:
        return self.people.indices

    @cached_property
    def synthetic_people(self) -> People:
        return self.card.find_people(self.synthetic_rows)

    @cached_property
    def synthetic_clusters(self) -> People:
        return self.find_clusters(self.synthetic_rows)

    def find_clusters(self, rows: pd.DataFrame) -> People:
        """Return the independent units of synthetic `rows`: subjects, split where one outgrows every real subject.

        Otherwise a generator that gives all rows one identifier would never raise a significant alarm.
        """
        ids = self.card.find_people(rows).indices
        parts = pd.Series(ids).groupby(ids).cumcount().to_numpy() // np.bincount(self.subject_ids).max()
        return People(factorize_rows([ids, parts]))

    @property
    def changing_columns(self) -> list[str]:
        """The learned columns that change within real people, except the time."""
        excluded = {*self.card.subject_level_columns, self.card.time}
        return [name for name in self.column_names if name not in excluded and self.find_feature(name) is not None]

    def list_sources(self) -> list[tuple[FloatArray, People]]:
        return [(self.real_values, self.people), (self.synthetic_values, self.synthetic_people)]

    def sort_histories(self, values: FloatArray, people: People) -> IndexArray:
        """Return the indices that sort `values` by subject, then by time, then by row."""
        return np.lexsort([people.indices] if self.time_index is None else [values[:, self.time_index], people.indices])

    def get_cell_codes(self, column: str) -> CellCodes:
        """Encode a quantity by its values, and any other column by its text."""
        if column not in self._cell_codes:
            if (index := self.find_feature(column)) is None or self.features[index].levels:
                self._cell_codes[column] = self.get_text_codes(column)
            else:
                cells = (pd.Series(values[:, index]) for values in (self.real_values, self.synthetic_values))
                self._cell_codes[column] = CellCodes.from_cells(*cells)
        return self._cell_codes[column]

    def get_text_codes(self, column: str) -> CellCodes:
        sources = self.real_rows, self.synthetic_rows
        return CellCodes.from_cells(*(self.get_normalized_cells(rows, column) for rows in sources))

    def find_labeled_rows(self, values: FloatArray) -> BoolMask:
        """Return a mask of the rows of `values` whose target is not blank."""
        assert self.target_index is not None
        column, levels = values[:, self.target_index], self.features[self.target_index].levels
        return ~np.isnan(column) & (column != levels.index("") if "" in levels else True)

    def find_feature(self, column: str | None, role: str = "value") -> int | None:
        matches = (index for index, item in enumerate(self.features) if (item.column, item.role) == (column, role))
        return next(matches, None)

    def get_main_feature_index(self, column: str) -> int:
        """Return the index of the value feature of `column`, or else of its status feature."""
        for role in ("value", "status"):
            if (index := self.find_feature(column, role)) is not None:
                return index
        raise CTSynError(f"Cannot plot column {column!r}: it is not a number, date or category.")

    def get_normalized_cells(self, rows: pd.DataFrame, column: str) -> pd.Series:
        """Return the case-folded text of `column`, with None for blanks, missing markers and status levels."""
        cells = self.columns.extract_cells(rows, [column])[column]
        index = self.find_feature(column, "status")
        statuses = () if index is None else [normalize_cell(level) for level in self.features[index].levels[1:]]
        values = cells.value_counts.keys() - statuses
        texts = [text.casefold() if text in values else None for text in cells.unique_texts]
        return pd.Series(np.array([*texts, None], object)[cells.codes], dtype=object)

    def align_columns(self, rows: pd.DataFrame, label: str) -> pd.DataFrame:
        """Select the real table's columns from `rows`, in order. `label` names `rows` in error messages."""
        expected = self.columns.column_names
        rows = rows.rename(columns=cell_to_text)
        unmatched = {unescape_formula(name): name for name in expected if name not in rows.columns}
        rows = rows.rename(columns=lambda name: unmatched.get(unescape_formula(name), name))
        if missing := [name for name in expected if name not in rows.columns]:
            names = format_list(map(repr, missing), max_count=6)
            raise CTSynError(f"The {label} rows lack {names}. Provide every column of the real table.")
        if rows.empty:
            raise CTSynError(f"There are no {label} rows to compare with the real rows. Provide at least 1 row.")
        return rows[expected].reset_index(drop=True)
