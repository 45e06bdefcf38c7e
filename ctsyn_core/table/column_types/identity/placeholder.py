"""Names of things that few rows share, such as film titles. New rows get numbered placeholders: "Movie 1"."""

import re
import string
from typing import Self

from ctsyn_core.table.cells import ColumnCells
from ctsyn_core.table.column_card import ColumnCard
from ctsyn_core.table.column_types.identity.code_pattern import CodePattern
from ctsyn_core.table.column_types.identity.identifier import CodeSequence, IdentifierColumn
from ctsyn_core.table.header_keywords import humanize_name


class PlaceholderColumn(IdentifierColumn):
    type_name = "placeholder"
    display_name = "Numbered placeholder"
    is_unique = False

    @classmethod
    def detect(cls, cells: ColumnCells, card: ColumnCard) -> Self | None:
        return None  # `retype_identifying_columns` selects it, once the column is known to have no fields.

    @classmethod
    def fit(cls, cells: ColumnCells, card: ColumnCard) -> Self:
        # Punctuation could be the separator of a composite cell, or start a spreadsheet formula.
        words = re.sub(r"[!-/:-@\[-`{-~]|\s", " ", humanize_name(cells.name)).split()[:4] or ["Item"]
        prefix = f"{words[0][0].upper()}{' '.join(words)[1:]} "
        return cls(
            pattern=CodePattern(masks=((*prefix, string.digits),), weights=(1,)),
            sequence=CodeSequence(prefix=prefix, suffix="", start=1, width=0),
            **cls.fit_shared_fields(cells),
        )

    @property
    def summary(self) -> str:
        return f"Placeholders like {self.pattern}"

    @property
    def note(self) -> str:
        return f"Not learned: new rows get placeholders like {self.pattern}. To keep the values, make it a category."
