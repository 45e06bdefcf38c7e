"""Inference of the structure that involves several columns: fields within cells, and links between columns."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from itertools import chain, product

import numpy as np
import pandas as pd

from ctsyn_core.errors import CTSynError
from ctsyn_core.table import header_keywords as keywords
from ctsyn_core.table.cells import ColumnCells, extract_cells
from ctsyn_core.table.column_card import ColumnCard
from ctsyn_core.table.column_types.base import ColumnType
from ctsyn_core.table.column_types.composite.column import CompositeColumn
from ctsyn_core.table.column_types.composite.concatenation import ConcatenationLayout
from ctsyn_core.table.column_types.composite.json_layout import JsonLayout
from ctsyn_core.table.column_types.composite.layout import FORMAT_LABEL
from ctsyn_core.table.column_types.composite.options import OptionsLayout
from ctsyn_core.table.column_types.composite.template import TemplateLayout
from ctsyn_core.table.column_types.identity.name_sex import NameSexLink
from ctsyn_core.table.column_types.identity.name_spelling import CERTAIN_NAME_SCORE, contains_person_slugs
from ctsyn_core.table.column_types.identity.reference import ReferenceColumn
from ctsyn_core.table.fields import extract_fields
from ctsyn_core.table.inference.dependence import is_determinant

_MAX_DEPTH = 3
_WORD_SEPARATORS = ("punctuation", "connector", "comma")
_PREFIX_SEPARATORS = ("prefix4", "prefix3", "prefix2", "prefix1")
_SHORT_CODE_REGEX = re.compile(r"(?=.*\d)(?=.{3,30}$)\S+( \S+){0,3}")
_MEASUREMENT_REGEX = re.compile(r"(?:[A-Z]+ ?\(|PT(?=\d+[HM]\b|\d+H\d)|\W{0,2})\d(?:\D{0,5}\d)+\D{0,5}")
_UPPERCASE_KEY_REGEX = re.compile(r"(?=.*[A-Z])[A-Z\d]+(([-_/ ])[A-Z\d]+(\2[A-Z\d]+)*)?")
_ALPHANUMERIC_REGEX = re.compile(r"(?=.*\d)(?!.*(\b[^\W\d]+ ){3}).{3,40}")  # Three words in a row are prose.
_SPACED_NUMBERS_REGEX = re.compile(r".*\d \d.*")
_URL_REGEX = re.compile(r"\S*(?:://|\?\w+=)\S*")
_NAME_TYPES = ("name", "first_name", "last_name")

type FitFunction = Callable[[ColumnCells, ColumnCard], ColumnType]
type FittedColumn = tuple[ColumnCells, ColumnCard, ColumnType]


def infer_structure(
    columns: dict[str, FittedColumn],
    user_cards: dict[str, ColumnCard],
    whole_columns: Collection[str],
    fit: FitFunction,
) -> dict[str, FittedColumn]:
    """Return `columns` with their types and links, each followed by its fields. `whole_columns` are not split."""
    search = _StructureSearch(columns, fit)
    result: dict[str, FittedColumn] = {}
    for name, (cells, card, column_type) in columns.items():
        discovered = search.expand_column(cells, card, column_type, is_whole=name in whole_columns)
        result |= {name: discovered[name]} | search.apply_field_cards(name, discovered, user_cards)
    return result


class _StructureSearch:
    def __init__(self, columns: dict[str, FittedColumn], fit: FitFunction) -> None:
        self.columns, self.fit = columns, fit
        self.cells = {name: cells for name, (cells, _, _) in columns.items()}
        self.types = {name: column_type for name, (_, _, column_type) in columns.items()}
        self.dependencies: dict[str, set[str]] = {}
        """The table columns that each linked table column reads."""

    def _link_column(self, cells: ColumnCells, card: ColumnCard, column_type: ColumnType) -> ColumnType:
        """Return the type of a column or field, as a reference or with the link of a person's name."""
        name = cells.name
        if card.structure is False:
            return column_type
        if card.type in (None, ReferenceColumn.type_name):
            for key, key_cells in self._get_sources(name).items():
                if self.types[key].is_surrogate and (reference := ReferenceColumn.from_key(cells, key_cells, card)):
                    return self._register_links(name, reference)
        if (pii_type := _get_pii_type(column_type)) not in ("name", "first_name"):
            return column_type
        sources = self._get_sources(name)
        categories = {other: sources[other] for other in sources if self.types[other].task == "classification"}
        parts = {other: sources[other] for other in sources if _get_pii_type(self.types[other]) in _NAME_TYPES}
        link = ConcatenationLayout.fit(cells, parts | categories) if pii_type == "name" and parts else None
        return self._register_links(
            name, column_type.model_copy(update={"link": link or NameSexLink.fit(cells, categories)})
        )

    def expand_column(
        self, cells: ColumnCells, card: ColumnCard, column_type: ColumnType, depth: int = 0, *, is_whole: bool = False
    ) -> dict[str, FittedColumn]:
        """Return the column, as a composite if it is one, followed by its fields."""
        column_type = self._link_column(cells, card, column_type)
        is_free = card.type in (None, CompositeColumn.type_name) and card.structure is not False and not is_whole
        is_quantity_or_linked = column_type.scale or column_type.get_linked_columns(cells.name)
        if is_free and not is_quantity_or_linked and depth < _MAX_DEPTH and len(cells.value_counts) > 1:
            for composite, fields in self._iter_composites(cells, card, column_type, depth):
                if fields is not None and self.columns.keys().isdisjoint(fields):
                    self._register_links(cells.name, composite)
                    return {cells.name: (cells, card, composite)} | fields
        if not self.columns.keys().isdisjoint(column_type.get_field_names(cells.name).values()):
            column_type = self.fit(cells, card := card.updated(structure=False))
        return {cells.name: (cells, card, column_type)} | self.fit_fields(cells, column_type)

    def _iter_composites(
        self, cells: ColumnCells, card: ColumnCard, base_type: ColumnType, depth: int
    ) -> Iterator[tuple[CompositeColumn, dict[str, FittedColumn] | None]]:
        """Yield the composite types of `cells` by precedence, each with its fields, or None if these are unfit."""
        is_category, is_requested = base_type.stores_values, card.type is not None
        has_many_levels = len(cells.value_counts) >= 10 and (cells.unique_ratio > 0.2 or len(cells.value_counts) > 30)
        is_plain = is_category and not is_requested and (base_type.is_ordinal or not has_many_levels or card.labels)
        if not (is_requested or is_category or base_type.is_sensitive):
            return
        layout: JsonLayout | OptionsLayout | TemplateLayout | ConcatenationLayout | None
        if layout := JsonLayout.fit(cells):
            composite = CompositeColumn.from_layout(cells, layout)
            fields = self.fit_fields(cells, composite, depth)
            if not is_plain or any(field_type.is_sensitive for _, _, field_type in fields.values()):
                yield composite, fields
        if is_plain:
            return
        is_url = cells.get_match_ratio(_URL_REGEX) >= 0.9
        has_details = is_url and not contains_person_slugs(cells, CERTAIN_NAME_SCORE)
        if base_type.is_surrogate and not (base_type.is_unique or is_requested or has_details):
            return  # A personal detail or a person's code is replaced as a whole.
        if (layout := OptionsLayout.fit(cells)) and not self._has_sensitive_items(cells, layout):
            composite = CompositeColumn.from_layout(cells, layout)
            yield composite, self.fit_fields(cells, composite)
        is_code = cells.header.denotes_code or cells.header.refers_to_any(keywords.PERSON_WORDS | keywords.RECORD_WORDS)
        is_postcode = cells.header.contains_any(keywords.POSTCODE_WORDS)
        is_measurement = cells.get_match_ratio(_MEASUREMENT_REGEX) >= 0.9 and not is_code and not is_postcode
        if is_category and not (is_requested or is_measurement or cells.unique_ratio > (0.9 if is_code else 0.5)):
            return
        layout = None if depth else ConcatenationLayout.fit(cells, self._get_sources(cells.name))
        if layout and (not base_type.is_unique or any(self.types[name].is_unique for name in layout.source_columns)):
            composite = CompositeColumn.from_layout(cells, layout)
            yield composite, self.fit_fields(cells, composite)
        if not is_requested and self._embeds_personal_column(cells):
            return  # Its fields would store the real streets or numbers, which that column replaces.
        is_key = not is_url and (is_postcode or (is_code and (is_category or base_type.is_unique)))
        is_short = cells.get_match_ratio(_SHORT_CODE_REGEX) >= 0.9
        if is_key or (base_type.is_unique and not is_url):
            fine_separators = ("space", "letters", *_PREFIX_SEPARATORS * is_category) * is_short
            for composite in _iter_templates(cells, _WORD_SEPARATORS + fine_separators):
                yield composite, self._fit_key_fields(cells, composite, base_type)
        if not is_key and not (base_type.is_unique and cells.get_match_ratio(_UPPERCASE_KEY_REGEX) >= 0.9):
            has_tokens = (is_measurement or not is_category) and cells.get_match_ratio(_ALPHANUMERIC_REGEX) >= 0.9
            fallbacks = []
            for composite in _iter_templates(
                cells, _WORD_SEPARATORS + ("unit", "space") * is_short + ("token",) * has_tokens
            ):
                reviewed = self._review_fields(self.fit_fields(cells, composite, depth), base_type, is_url=is_url)
                shares_fields = len(composite.layout.labels) <= 1.5 * max(map(len, composite.layout.formats.values()))
                if (
                    reviewed
                    and shares_fields
                    and all(_is_single_value(field, fitted) for field, _, fitted in reviewed.values())
                ):
                    yield composite, reviewed
                else:
                    fallbacks.append((composite, reviewed))
            yield from fallbacks

    def fit_fields(self, cells: ColumnCells, parent: ColumnType, depth: int = _MAX_DEPTH) -> dict[str, FittedColumn]:
        fields: dict[str, FittedColumn] = {}
        for label, field in zip(parent.field_labels, extract_fields(cells, parent).values(), strict=True):
            card = parent.get_field_card(label)
            if card.type is None and not label.isdecimal() and not cells.header.contains_any(keywords.NON_PERSON_WORDS):
                # A key such as "uid" or "name" denotes a person on its own, but not after the column's name.
                bare_type = self.fit(replace(field, name=label), card)
                if bare_type.identifies_subject:
                    card = card.updated(type=bare_type.type_name, **bare_type.get_card_settings())
            fields |= self.expand_column(field, card, self.fit(field, card), depth + 1)
        return fields

    def _review_fields(
        self, fields: dict[str, FittedColumn], base_type: ColumnType, *, is_url: bool
    ) -> dict[str, FittedColumn] | None:
        """Return None if a field would be blank, or if the `fields` of a template keep less than `base_type` does."""
        leaves = [
            (cells, leaf_type)
            for name, (cells, _, leaf_type) in fields.items()
            if not leaf_type.is_structural and not name.endswith(f"[{FORMAT_LABEL}]")
        ]
        if base_type.is_unique and not is_url and (len(leaves) < 2 or any(_is_serial(*leaf) for leaf in leaves)):
            return None
        if base_type.is_learned:
            return fields if all(leaf_type.is_learned for _, leaf_type in leaves) else None
        texts = [cells for cells, leaf_type in leaves if not leaf_type.is_learned and not leaf_type.is_surrogate]
        if any(" " in text for cells in texts for text in cells.sample_values) or (
            len(texts) == len(leaves) > 0 and not is_url
        ):
            return None
        return fields | {cells.name: self._fit_as(cells, "identifier") for cells in texts}

    def _fit_key_fields(
        self, cells: ColumnCells, composite: CompositeColumn, base_type: ColumnType
    ) -> dict[str, FittedColumn] | None:
        """Return None unless a field repeats, or depends on, another column. A unique key keeps a unique field."""
        field_cells, sources = extract_fields(cells, composite), self._get_sources(cells.name)
        layouts = {name: ConcatenationLayout.fit(field, sources) for name, field in field_cells.items()}
        copies = {name: layout for name, layout in layouts.items() if layout and len(layout.parts) == 1}
        serial = None
        if base_type.is_unique and not any(self.types[copy.source_columns[0]].is_unique for copy in copies.values()):
            serial = max(field_cells.values(), key=lambda field: (field.name not in copies, len(field.value_counts)))
            copies.pop(serial.name, None)
        levels = [field for name, field in field_cells.items() if field is not serial and _has_shared_levels(field)]
        categories = [sources[other] for other in sources if self.types[other].task == "classification"]
        pairs = chain(product(levels, categories), product(categories, levels))
        is_dependent = copies or any(is_determinant(key, other, skips_blanks=True) for key, other in pairs)
        if not is_dependent or (serial and len(composite.layout.formats) > 1):
            return None
        fields: dict[str, FittedColumn] = {}
        for name, field in field_cells.items():
            if name in copies:
                fields[name] = field, ColumnCard(), self._register_links(name, CompositeColumn(layout=copies[name]))
            elif field in levels or base_type.is_learned:
                fields[name] = self._fit_as(field, "categorical")
            elif field is not serial and (field_type := self.fit(field, ColumnCard())).scale == "date":
                fields[name] = field, ColumnCard(), field_type
            else:
                fields[name] = self._fit_as(field, "identifier")
        return fields

    def _fit_as(self, cells: ColumnCells, type_name: str) -> FittedColumn:
        return cells, (card := ColumnCard(type=type_name)), self.fit(cells, card)

    def apply_field_cards(
        self, parent: str, discovered: dict[str, FittedColumn], user_cards: dict[str, ColumnCard]
    ) -> dict[str, FittedColumn]:
        """Return the fields of `parent` under `user_cards`. `discovered` ignores cards, so none undoes a split."""
        result: dict[str, FittedColumn] = {}
        for name in discovered[parent][2].get_field_names(parent).values():
            cells, card, field_type = discovered[name]
            if name in user_cards:
                default_type, card = card.type, card.updated(**user_cards[name].model_dump(exclude_defaults=True))
                keeps_type = card.type in (None, field_type.type_name) and card.structure is not False
                if not (field_type.is_structural and keeps_type):
                    try:
                        field_type = self.fit(cells, card)
                    except CTSynError:  # In a subset of the rows that the card describes, the field can be another.
                        field_type = self.fit(cells, card := card.updated(type=default_type))
                    discovered = discovered | self.fit_fields(cells, field_type)
                discovered = discovered | {name: (cells, card, field_type)}
            result |= {name: discovered[name]} | self.apply_field_cards(name, discovered, user_cards)
        return result

    def _has_sensitive_items(self, cells: ColumnCells, layout: OptionsLayout) -> bool:
        """Return whether the items of the lists are, for example, the names of people."""
        items = [item.strip("\"'") for text in cells.sample_values for item in layout.list_items(text)]
        return self.fit(extract_cells(pd.DataFrame({cells.name: items}))[cells.name], ColumnCard()).is_sensitive

    def _embeds_personal_column(self, cells: ColumnCells) -> bool:
        """Return whether most `cells` contain the words of a personal detail in their row. Names have links instead."""
        for name, column_type in self.types.items():
            if name != cells.name and _get_pii_type(column_type) not in (None, *_NAME_TYPES):
                rows = np.flatnonzero((cells.codes >= 0) & (self.cells[name].codes >= 0))[:50].tolist()
                words, details = (map(_split_words, column.get_texts(rows)) for column in (cells, self.cells[name]))
                pairs = zip(details, words, strict=True)
                if sum(len(detail & found) >= max(2, 0.7 * len(detail)) for detail, found in pairs) > len(rows) / 2:
                    return True
        return False

    def _get_sources(self, name: str) -> dict[str, ColumnCells]:
        """Return the table columns with output values that column `name` can read without a cycle."""
        readers = {column for column in self.columns if name == column or name.startswith(f"{column}[")}
        while indirect := {column for column, read in self.dependencies.items() if read & readers} - readers:
            readers |= indirect
        return {
            other: self.cells[other]
            for other, other_type in self.types.items()
            if other not in readers and (other_type.is_learned or other_type.is_surrogate)
        }

    def _register_links(self, name: str, column_type: ColumnType) -> ColumnType:
        for column in self.columns:
            if name == column or name.startswith(f"{column}["):
                self.dependencies.setdefault(column, set()).update(column_type.get_linked_columns(name))
        return column_type


def _iter_templates(cells: ColumnCells, separator_classes: tuple[str, ...]) -> Iterator[CompositeColumn]:
    layouts = (TemplateLayout.fit(cells, separator_class) for separator_class in separator_classes)
    return (CompositeColumn.from_layout(cells, layout) for layout in layouts if layout)


def _split_words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text.casefold()))


def _has_shared_levels(cells: ColumnCells) -> bool:
    return cells.unique_ratio <= 0.2 and bool(cells.find_rows(set(cells.rare_texts)).sum() <= 0.02 * cells.filled_count)


def _is_single_value(cells: ColumnCells, column_type: ColumnType) -> bool:
    """Return False if a field shows that its template split in the wrong place, as "3 6" does in "6-3 6-4"."""
    has_two_numbers = column_type.stores_values and cells.get_match_ratio(_SPACED_NUMBERS_REGEX) >= 0.9
    return column_type.reproduces_format(cells) and not has_two_numbers


def _is_serial(cells: ColumnCells, column_type: ColumnType) -> bool:
    """Return whether a field makes its cell a key: it holds codes, or integers that are distinct or zero-padded."""
    has_integers = all(map(str.isdecimal, cells.sample_values))
    is_padded = any(text[0] == "0" and len(text) > 2 for text in cells.sample_values)
    is_label = column_type.stores_values and max(map(len, cells.sample_values), default=0) > 2 * has_integers
    is_code = column_type.is_unique or (is_label and cells.unique_ratio > 0.5)
    return is_code or (has_integers and (is_padded or cells.unique_ratio == 1))


def _get_pii_type(column_type: ColumnType) -> str | None:
    return column_type.get_card_settings().get("detail")
