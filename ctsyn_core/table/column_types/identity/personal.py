"""Columns of personally identifiable information (PII), which is replaced by fakes in the same format."""

import re
from functools import partial
from typing import Any, Self

import numpy as np

from ctsyn_core.serialization.keys import stored_as
from ctsyn_core.table.cells import ColumnCells
from ctsyn_core.table.column_card import ColumnCard, PIIType
from ctsyn_core.table.column_types.base import BoolMask, ColumnType, DecodeContext
from ctsyn_core.table.column_types.composite.concatenation import ConcatenationLayout
from ctsyn_core.table.column_types.identity.code_pattern import CodePattern
from ctsyn_core.table.column_types.identity.emails import is_derived_from_names, iter_email_candidates
from ctsyn_core.table.column_types.identity.fake_values import FakeValueTemplates
from ctsyn_core.table.column_types.identity.name_sex import NameSexLink
from ctsyn_core.table.column_types.identity.pii_detection import detect_pii_type
from ctsyn_core.table.column_types.identity.surrogate import SurrogateColumn

_PLURAL_LABELS: dict[PIIType, str] = {
    "name": "names",
    "first_name": "first names",
    "last_name": "last names",
    "email": "e-mail addresses",
    "phone": "phone numbers",
    "address": "street addresses",
    "account": "account numbers",
    "ip": "IP addresses",
    "username": "user names",
}
_US_EXCHANGE_CODE_REGEX = re.compile(r"^((?:\+?1[-. ]?)?\(?[1-9]\d\d(?:\) ?|[-.]))\d{3}(?=[-.]\d{4}(?!\d))")


class PersonalColumn(SurrogateColumn):
    type_name = "personal"
    display_name = "Personal detail"
    card_keys = frozenset({"detail"})

    pii_type: PIIType = stored_as("detail")
    generator: CodePattern | FakeValueTemplates = stored_as("maker")
    name_columns: tuple[str, ...] = stored_as("named_after", ())
    """For email addresses and user names, the name columns from which they are derived."""
    link: ConcatenationLayout | NameSexLink | None = stored_as("link", None)
    """For names, the columns that they are built from, or the sex column that they agree with."""

    @classmethod
    def detect(cls, cells: ColumnCells, card: ColumnCard) -> Self | None:
        pii_type = cells.value_counts and (card.detail or detect_pii_type(cells))
        return cls._fit_pii_type(cells, card, pii_type) if pii_type else None

    @classmethod
    def fit(cls, cells: ColumnCells, card: ColumnCard) -> Self:
        has_digits = all(any(map(str.isdigit, text)) for text in cells.sample_values)
        return cls.detect(cells, card) or cls._fit_pii_type(cells, card, "account" if has_digits else "name")

    @classmethod
    def _fit_pii_type(cls, cells: ColumnCells, card: ColumnCard, pii_type: PIIType) -> Self:
        is_code = pii_type in ("phone", "account")
        generator = CodePattern.fit(cells, card) if is_code else FakeValueTemplates.fit(cells.sample_values, pii_type)
        return cls(pii_type=pii_type, generator=generator, **cls.fit_shared_fields(cells))

    @property
    def identifies_subject(self) -> bool:
        return not self.allows_collisions

    @property
    def holds_identities(self) -> bool:
        return self.pii_type in ("name", "email")

    @property
    def allows_collisions(self) -> bool:
        return self.pii_type in ("first_name", "last_name")

    @property
    def summary(self) -> str:
        label = _PLURAL_LABELS[self.pii_type]
        return label[0].upper() + label[1:]

    @property
    def note(self) -> str:
        note = f"Not learned: new rows get made-up {_PLURAL_LABELS[self.pii_type]}."
        return f"{note} {self.link}." if self.link else note

    def get_card_settings(self) -> dict[str, Any]:
        return {"detail": self.pii_type}

    def link_columns(self, column: str, cells: dict[str, ColumnCells], column_types: dict[str, ColumnType]) -> Self:
        frequency_counts = self.subject_frequency_counts
        is_individual = frequency_counts.get(1, 0) >= 0.9 * sum(frequency_counts.values())  # Apart from namesakes.
        if self.pii_type not in ("email", "username") or not is_individual:
            return self
        name_columns = tuple(
            name
            for pii_type in ("first_name", "name", "last_name")
            for name, column_type in column_types.items()
            if isinstance(column_type, PersonalColumn) and column_type.pii_type == pii_type
            if not isinstance(column_type.link, ConcatenationLayout)
            if is_derived_from_names(cells[column], cells[name])
        )
        return self.model_copy(update={"name_columns": name_columns})

    def get_linked_columns(self, column: str) -> list[str]:
        return list(self.link.source_columns if self.link else self.name_columns)

    def apply_links(self, context: DecodeContext) -> list[str]:
        """Apply `link`, or replace each address with one derived from its row's names, if one is available."""
        if self.link:
            accept_name = partial(
                context.allocator.accept_candidates,
                count=1,
                bloom_filter=self.bloom_filter,
                unique=not self.allows_collisions,
            )
            pairs = zip(context.texts, self.link.rewrite_names(context, accept_name), strict=True)
            return [old if old in self.statuses else new or old for old, new in pairs]
        if not self.name_columns or not isinstance(self.generator, FakeValueTemplates):
            return context.texts
        name_texts = [context.texts_by_column[name] for name in self.name_columns]
        templates, emails = self.generator.sample_templates(len(context.texts), context.rng), []
        for email, template, *names in zip(context.texts, templates, *name_texts, strict=True):
            candidates = iter_email_candidates(template, names, context.rng) if email not in self.statuses else ()
            emails += context.allocator.accept_candidates(candidates, 1, self.bloom_filter) or [email]
        return emails

    def sample_candidates(self, count: int, relaxation: int, rng: np.random.Generator) -> list[str]:
        texts = self.generator.sample_values(count, relaxation, rng)
        if self.pii_type == "phone":  # 555 is the exchange code for fictional numbers.
            return [_US_EXCHANGE_CODE_REGEX.sub(r"\g<1>555", text) for text in texts]
        return texts

    def find_invalid_cells(self, cells: ColumnCells) -> BoolMask:
        is_invalid = super().find_invalid_cells(cells)
        # People may share a name, a phone or an address, so only a blank can be invalid there.
        return is_invalid if self.pii_type in ("email", "account", "username") else is_invalid & (cells.codes < 0)
