"""The base of numeric and datetime columns, whose cells hold a value on a scale or a status such as "n/a"."""

import re
from abc import abstractmethod
from collections.abc import Sequence
from itertools import compress
from typing import Any, Self

import numpy as np

from ctsyn_core.errors import CTSynError
from ctsyn_core.serialization.keys import stored_as
from ctsyn_core.table.cells import ColumnCells, is_missing_marker, normalize_cell
from ctsyn_core.table.column_card import ColumnCard
from ctsyn_core.table.column_types.base import BoolMask, DecodeContext, StatusColumn
from ctsyn_core.table.dtypes import cell_to_text
from ctsyn_core.table.features import Feature, FloatArray

_MAX_STATUSES = 20
# Unparsable texts that are generic enough to store: "<0.5", "below detection limit" or 9999-12-31.
_STATUS_REGEX = re.compile(r"(?!.*(@|\d{6}))\S{1,16}( \S{1,16}){0,2}")
_PLACEHOLDER_DATE_REGEX = re.compile(r"(9999|2999|000[01])-\d\d-\d\d( [\d:]{5,8})?|\d\d[./]\d\d[./](9999|2999|0000)")


class QuantityColumn(StatusColumn):
    """Subclasses define `scale`, and how values are parsed, rounded and formatted."""

    card_keys = frozenset({"min", "max", "missing"})
    task = "regression"

    missing_codes: tuple[str, ...] = stored_as("missing", ())
    """Sentinel values such as -99, which are also in `statuses`."""
    unparsable_count: int = stored_as("remarks", 0)
    """The number of unparsable cells that are treated as blanks, because storing them could leak personal data."""
    lower_bound: float | None = stored_as("low", None)
    upper_bound: float | None = stored_as("high", None)

    @property
    @abstractmethod
    def step(self) -> float: ...

    @abstractmethod
    def parse_texts(self, texts: Sequence[str]) -> FloatArray:
        """Return the value of each text, or NaN if it is unparsable."""

    @abstractmethod
    def parse_user_value(self, cell: Any) -> float:
        """Parse `cell`, given in the column's format or a standard one. Return NaN if it is unparsable."""

    @abstractmethod
    def round_values(self, values: FloatArray) -> FloatArray:
        """Round `values` to the nearest that the column can represent."""

    @abstractmethod
    def format_values(self, values: FloatArray, rng: np.random.Generator) -> list[str]:
        """Format `values`, which are already rounded."""

    @abstractmethod
    def convert_texts(self, texts: list[str], notation: str, rng: np.random.Generator) -> list[str]:
        """Rewrite `texts`, which `format_values` wrote, in `notation`."""

    def fit_statuses_and_bounds(
        self, cells: ColumnCells, card: ColumnCard, is_parsed: BoolMask, is_missing_code: BoolMask
    ) -> Self:
        """Return a copy with the bounds of `card` and the statuses of `cells`. The masks cover `cells.unique_texts`."""
        missing_codes = tuple(sorted(cells.unique_texts[index] for index in np.flatnonzero(is_missing_code)))
        unparsed_indices = sorted(np.flatnonzero(~is_parsed), key=lambda index: -cells.counts[index])
        counts = {cells.unique_texts[index]: int(cells.counts[index]) for index in unparsed_indices}
        rare_texts = set(cells.rare_texts) if counts else set()
        status_texts = [text for text in counts if text in missing_codes or _is_status(text, text in rare_texts)]
        status_texts = sorted(status_texts[:_MAX_STATUSES])
        unparsable_count = sum(counts.values()) - sum(counts[text] for text in status_texts)
        status_texts = [""] * (cells.has_blanks or unparsable_count > 0) + status_texts
        statuses = tuple(cells.raw_text_by_text[text] for text in status_texts)
        lower, upper = self._parse_bound(cells.name, "min", card.min), self._parse_bound(cells.name, "max", card.max)
        if lower is not None and upper is not None and lower > upper:
            raise CTSynError(f'The card gives "{cells.name}" a min above its max. Swap them.')
        fields = {"statuses": statuses, "missing_codes": missing_codes, "unparsable_count": unparsable_count}
        return self.model_copy(update=fields | {"lower_bound": lower, "upper_bound": upper})

    def _parse_bound(self, column: str, card_key: str, value: float | str | None) -> float | None:
        if value is None:
            return None
        if np.isnan(bound := self.parse_user_value(value)):
            raise CTSynError(f'The card\'s {card_key} for "{column}", {value!r}, is not a {self.scale}.')
        return bound

    @property
    def note(self) -> str:
        notes = []
        if statuses := [f'"{status}"' for status in self.status_levels if status]:
            notes.append(f"Kept as written, and not learned as a {self.scale}: {', '.join(statuses)}.")
        if self.unparsable_count:
            notes.append(f"Cells that hold no {self.scale} and are treated as blanks: {self.unparsable_count}.")
        return " ".join(notes)

    def get_card_settings(self) -> dict[str, Any]:
        return {"missing": list(self.missing_codes)} if self.missing_codes else {}

    def build_features(self, column: str, text: str, card: ColumnCard) -> list[Feature]:
        value_feature = Feature(
            column=column, text=text, scale=self.scale, step=self.step, low=self.lower_bound, high=self.upper_bound
        )
        return [value_feature, *super().build_features(column, text, card)]

    def encode(self, cells: ColumnCells) -> FloatArray:
        values, status_levels = self.parse_texts(cells.unique_texts), self.status_levels
        if not status_levels:
            return cells.expand_to_rows(values, np.nan)[:, None]
        blank_level = status_levels.get("", np.nan)
        levels = np.array([status_levels.get(text, 0.0) for text in cells.unique_texts])
        values[levels > 0] = np.nan
        levels[(levels == 0) & np.isnan(values)] = blank_level if self.unparsable_count else np.nan
        return np.column_stack([cells.expand_to_rows(values, np.nan), cells.expand_to_rows(levels, blank_level)])

    def quantize(self, values: FloatArray) -> FloatArray:
        has_value = np.isfinite(values[:, 0])
        if self.statuses:
            has_value &= ~(values[:, 1] > 0)
        exact = values[has_value, 0]
        rounded = self.round_values(exact)
        for bound, sign in ((self.lower_bound, -1), (self.upper_bound, 1)):
            if bound is not None:  # Rounding must not move a value across a bound.
                has_crossed = (sign * exact <= sign * bound) & (sign * rounded > sign * bound)
                rounded[has_crossed] = self.round_values(rounded[has_crossed] - sign * self.step)
        quantized = values.copy()
        quantized[:, 0] = np.nan
        quantized[has_value, 0] = rounded
        return quantized

    def decode(self, values: FloatArray, context: DecodeContext) -> list[str]:
        quantized = self.quantize(values)
        texts, _ = self.decode_statuses(quantized)
        has_value = ~np.isnan(quantized[:, 0])
        texts[has_value] = self.format_values(quantized[has_value, 0], context.rng)
        return texts.tolist()

    def apply_links(self, context: DecodeContext) -> list[str]:
        """Rewrite each value in its row's notation, such as a unit or a UTC offset, which is the only field."""
        texts = np.array(context.texts, object)
        for name in self.get_field_names(context.column).values():
            notations = np.where(np.isin(texts, ["", *self.statuses]), "", context.texts_by_column[name])
            for notation in sorted(set(notations.tolist()) - {""}):
                rows = notations == notation
                texts[rows] = self.convert_texts(texts[rows].tolist(), notation, context.rng)
        return texts.tolist()

    def encode_value(self, cell: Any, column: str) -> tuple[int, float]:
        text = normalize_cell(cell_to_text(cell))
        if text in self.status_levels:
            return 1, self.status_levels[text]
        if not text:
            raise CTSynError(f'The column "{column}" has no blanks, so a blank cannot be requested.')
        if np.isnan(value := self.parse_user_value(cell)):
            raise CTSynError(f'"{text}" is not a {self.scale}, which the column "{column}" requires.')
        return 0, value

    def reproduces_format(self, cells: ColumnCells) -> bool:
        values = self.parse_texts(cells.sample_values)
        texts = set(self.format_values(self.round_values(values[~np.isnan(values)]), np.random.default_rng(0)))
        return bool(self.field_labels) or len(texts.intersection(cells.sample_values)) >= 0.9 * len(texts)

    def find_invalid_cells(self, cells: ColumnCells) -> BoolMask:
        encoded = self.encode(cells)
        has_value, is_invalid = ~np.isnan(encoded[:, 0]), np.isnan(encoded[:, -1])
        values = encoded[has_value, 0]
        is_off_grid = ~np.isclose(self.round_values(values), values, rtol=1e-12, atol=0)
        is_invalid[has_value] = is_off_grid | (values != np.clip(values, self.lower_bound, self.upper_bound))
        return is_invalid


def _is_status(text: str, is_rare: bool) -> bool:
    is_placeholder = is_missing_marker(text) or _PLACEHOLDER_DATE_REGEX.fullmatch(text)
    return bool(is_placeholder or (not is_rare and _STATUS_REGEX.fullmatch(text)))


def is_mostly_parsed(cells: ColumnCells, is_parsed: BoolMask) -> bool:
    """Return whether unparsed values are rare enough for `cells` to be quantities and not categories or text."""
    unparsed = [index for index in np.flatnonzero(~is_parsed) if cells.unique_texts[index] in cells.value_counts]
    parsed_count = int(is_parsed.sum())
    if not unparsed:
        return parsed_count > 0
    is_rare = int(cells.counts[unparsed].sum()) <= 0.05 * cells.filled_count
    return parsed_count >= max(7, 3 * len(unparsed)) or (is_rare and parsed_count >= max(3, 2 * len(unparsed)))


def validate_mostly_parsed(cells: ColumnCells, is_parsed: BoolMask, type_description: str) -> None:
    """Raise `CTSynError` if most unique values contradict the type that the card specifies."""
    unparsed_texts = list(compress(cells.unique_texts, ~is_parsed))
    unparsed_values = [text for text in unparsed_texts if text in cells.value_counts]
    if not is_parsed.any() or len(unparsed_values) > is_parsed.sum():
        raise CTSynError(
            f"The card says that this column holds {type_description}, but it has "
            f"{cells.describe_cell((unparsed_values or unparsed_texts)[0])}. "
            "Choose another type for the column, or correct its cells."
        )
