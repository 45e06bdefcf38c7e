"""An uploaded table with its inferred schema."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ctsyn_core.descriptions.findings import DescriptionFinding, list_findings
from ctsyn_core.descriptions.roles import assign_roles
from ctsyn_core.errors import CTSynError
from ctsyn_core.table.card import TableCard, infer_schema
from ctsyn_core.table.codec import TableCodec
from ctsyn_core.table.column_types.base import ColumnType, ParseAmbiguity
from ctsyn_core.table.files import check_table_size, select_real_rows
from ctsyn_core.table.header_keywords import humanize_name
from ctsyn_core.table.scales.listing import list_scales
from ctsyn_core.table.scales.search import LevelScale


@dataclass(frozen=True)
class UploadedTable:
    rows: pd.DataFrame
    """The result of `read_table`, including any rows flagged as synthetic."""
    real_rows: pd.DataFrame
    card: TableCard
    """The user's card, completed by inference."""
    column_types: dict[str, ColumnType]
    codec: TableCodec | None
    """None while `ambiguities` is not empty."""
    ambiguities: list[ParseAmbiguity]
    findings: list[DescriptionFinding]
    """The settings that were taken from descriptions."""

    @classmethod
    def from_rows(cls, rows: pd.DataFrame, user_card: TableCard) -> Self:
        real_rows = select_real_rows(rows)
        check_table_size(real_rows)
        card = assign_roles(real_rows, user_card)
        try:
            codec = TableCodec.fit(real_rows, card)
        except CTSynError:
            schema = infer_schema(real_rows, card)
            if not schema.ambiguities:
                raise
            findings = list_findings(real_rows, user_card, schema.card)
            return cls(rows, real_rows, schema.card, schema.column_types, None, schema.ambiguities, findings)
        findings = list_findings(real_rows, user_card, codec.card)
        return cls(rows, real_rows, codec.card, codec.columns.column_types, codec, [], findings)

    @property
    def learned_columns(self) -> list[str]:
        return [name for name, column_type in self.column_types.items() if column_type.is_learned]

    @property
    def target(self) -> str | None:
        """The card's target, unless it has no effect."""
        return self.card.target if self.card.target in self.learned_columns else None

    @cached_property
    def scales(self) -> list[LevelScale]:
        return list_scales(self.codec, self.real_rows) if self.codec else []

    @cached_property
    def rows_per_subject(self) -> NDArray[np.intp]:
        return np.bincount(self.card.find_people(self.real_rows).indices)

    @property
    def undescribed_columns(self) -> list[str]:
        """The columns, except excluded ones, whose description is empty or derived from the name."""
        return [
            name
            for name, column in self.card.columns.items()
            if column.description in (None, "", humanize_name(name)) and column.type != "excluded"
        ]


def describe_ambiguity(ambiguity: ParseAmbiguity) -> str:
    """Return the message without its advice about the card key, which the page's controls replace."""
    return ambiguity.message.partition(f'Set "{ambiguity.card_key}"')[0].strip()
