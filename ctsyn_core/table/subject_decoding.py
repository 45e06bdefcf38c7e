"""Decoding of subject-level columns, which draws each identifier, personal detail and label once for a subject."""

from dataclasses import replace

import numpy as np

from ctsyn_core.table.card import TableCard
from ctsyn_core.table.column_types.base import ColumnType, DecodeContext
from ctsyn_core.table.features import FloatArray
from ctsyn_core.table.people import IndexArray, factorize_rows


class SubjectColumnDecoder:
    """Has the `decode` and `apply_links` of `column_type`, applied to one row for each subject and status."""

    def __init__(self, column_type: ColumnType, values: FloatArray, subjects: IndexArray, *, is_key: bool) -> None:
        self._column_type = column_type.to_subject_level(is_key=is_key)
        self._groups = factorize_rows([subjects, *values.T])
        self._first_rows = np.unique(self._groups, return_index=True)[1]

    def decode(self, values: FloatArray, context: DecodeContext) -> list[str]:
        return self._expand(self._column_type.decode(values[self._first_rows], context))

    def apply_links(self, context: DecodeContext) -> list[str]:
        rows = self._first_rows.tolist()
        first_texts = {name: [texts[row] for row in rows] for name, texts in context.texts_by_column.items()}
        return self._expand(self._column_type.apply_links(replace(context, texts_by_column=first_texts)))

    def _expand(self, texts: list[str]) -> list[str]:
        return [texts[group] for group in self._groups.tolist()]


def select_decoder(
    name: str, column_type: ColumnType, values: FloatArray, card: TableCard, subjects: IndexArray, times: FloatArray
) -> ColumnType | SubjectColumnDecoder:
    """Return the decoder of column `name`, for rows with `subjects` and the `(rows, time features)` `times`."""
    if name in card.subject_level_columns:
        return SubjectColumnDecoder(column_type, values, subjects, is_key=name in card.subject_columns)
    if (frequency := column_type.nested_frequency) is None or not len(subjects):
        return column_type
    # A code that subjects never share, such as an order's, covers rows, occasions or subjects: whichever fits best.
    groupings = [np.arange(len(subjects)), factorize_rows([subjects, *times.T]), subjects]
    groups = min(groupings, key=lambda groups: abs(np.log(len(groups) / (groups.max() + 1) / frequency)))
    return SubjectColumnDecoder(column_type, values, groups, is_key=True)
