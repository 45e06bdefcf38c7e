"""The column type of amounts, counts and measurements."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np

from ctsyn_core.serialization.keys import stored_as
from ctsyn_core.table.cells import ColumnCells, mask_digits, normalize_cell
from ctsyn_core.table.column_card import ColumnCard
from ctsyn_core.table.column_types.numeric.code_detection import detect_missing_codes, has_category_codes
from ctsyn_core.table.column_types.numeric.decimal_mark import infer_decimal_mark
from ctsyn_core.table.column_types.numeric.heaping import HeapShares, fit_heap_shares, heap_values
from ctsyn_core.table.column_types.numeric.number_format import OPPOSITE_MARKS, NumberFormat, parse_number_shape
from ctsyn_core.table.column_types.numeric.precision import MAX_EXACT_INTEGER, NumericPrecision
from ctsyn_core.table.column_types.numeric.units import Unit, fit_units
from ctsyn_core.table.column_types.quantity import QuantityColumn, is_mostly_parsed, validate_mostly_parsed
from ctsyn_core.table.dtypes import cell_to_text
from ctsyn_core.table.features import FloatArray


class NumericColumn(QuantityColumn):
    type_name: ClassVar[str] = "numerical"
    display_name: ClassVar[str] = "Number"
    card_keys = QuantityColumn.card_keys | {"decimal", "mean", "sd"}

    number_format: NumberFormat = stored_as("style", NumberFormat())
    precision: NumericPrecision = stored_as("precision", NumericPrecision())
    units: tuple[Unit, ...] = stored_as("units", ())
    """If there are several, values are in the first, and the field "unit" selects the one that a cell shows."""
    heap_shares: HeapShares = stored_as("heap_shares", ())

    @classmethod
    def detect(cls, cells: ColumnCells, card: ColumnCard) -> Self | None:
        has_numbers = any(parse_number_shape(mask, ".") for mask in cells.digit_mask_counts)
        if not has_numbers or has_category_codes(cells, card):
            return None
        column, values = cls._fit_format(cells, card)
        if (~np.isnan(values)).sum() < 2 or not is_mostly_parsed(cells, ~np.isnan(values)):
            return None
        if len(column.unit) > 3 and column.unit.isalpha() and len(cells.value_counts) <= 4:
            return None  # Categories such as "36 months" and "60 months".
        return column._fit_values(cells, card, values)

    @classmethod
    def fit(cls, cells: ColumnCells, card: ColumnCard) -> Self:
        column, values = cls._fit_format(cells, card)
        validate_mostly_parsed(cells, ~np.isnan(values), "numbers")
        return column._fit_values(cells, card, values)

    @classmethod
    def _fit_format(cls, cells: ColumnCells, card: ColumnCard) -> tuple[Self, FloatArray]:
        """Return a column with only its format fitted, and the values of `cells.unique_texts`."""
        decimal_mark, ambiguity = (card.decimal, None) if card.decimal else infer_decimal_mark(cells)
        units = () if card.structure is False else fit_units(cells, decimal_mark)
        number_format = units[0].number_format if units else NumberFormat.fit(cells.unique_texts, decimal_mark)
        column = cls(number_format=number_format, units=units, ambiguity=ambiguity)
        return column, column.parse_texts(cells.unique_texts)

    def _fit_values(self, cells: ColumnCells, card: ColumnCard, values: FloatArray) -> Self:
        if card.missing is None:
            is_missing_code = np.isin(values, detect_missing_codes(values, cells.counts))
        else:
            is_missing_code = np.isin(values, self.parse_texts([normalize_cell(code) for code in card.missing]))
        is_parsed = ~np.isnan(values) & ~is_missing_code
        validate_mostly_parsed(cells, is_parsed | (is_missing_code & is_parsed.any()), "numbers")
        number_format = self.number_format
        if is_missing_code.any() and not self.units:
            parsed_texts = [cells.unique_texts[index] for index in np.flatnonzero(is_parsed)]
            number_format = NumberFormat.fit(parsed_texts, number_format.decimal_mark)
        shapes = (parse_number_shape(mask, number_format.decimal_mark) for mask in cells.digit_mask_counts)
        is_padded = number_format.min_decimals > 1 and not number_format.exponent_mask
        is_fixed = is_padded and all(shape.decimals <= number_format.min_decimals for shape in shapes if shape)
        precision = NumericPrecision.fit(values[is_parsed], has_fixed_decimals=is_fixed or bool(self.units))
        # Few significant digits, or a larger unit, explain round values. Frequent values are learned as point masses.
        is_explained = self.units or (precision.significant_digits or math.inf) < 7
        shares = () if is_explained else fit_heap_shares(values[is_parsed & (cells.counts < 3)], precision.step)
        column = self.model_copy(update={"number_format": number_format, "precision": precision, "heap_shares": shares})
        return column.fit_statuses_and_bounds(cells, card, is_parsed, is_missing_code)

    @property
    def scale(self) -> str:
        return "number"

    @property
    def unit(self) -> str:
        return self.number_format.unit

    @property
    def step(self) -> float:
        return self.precision.step

    @property
    def summary(self) -> str:
        if self.units:
            return f"Numbers in the units {', '.join(unit.label for unit in self.units)}"
        number_format, decimals = self.number_format, self.precision.decimals
        min_decimals = number_format.min_decimals
        phrases = ["Whole numbers" if decimals == 0 and not min_decimals else "Numbers"]
        if decimals is not None and not number_format.exponent_mask and (max_decimals := max(decimals, min_decimals)):
            limit = f"up to {max_decimals}" if max_decimals > min_decimals else max_decimals
            phrases.append(f"with {limit} decimal{'s' * (max_decimals > 1)}")
        if self.precision.stride > 1:
            phrases.append(f"in steps of {self.precision.stride / 10 ** (decimals or 0):g}")
        if number_format.unit or number_format.group_separator or number_format.decimal_mark == ",":
            example = ("1234" if number_format.group_separator else "12") + (".5" if decimals != 0 else "")
            phrases.append(f"written like {number_format.format_literal(example)}")
        return " ".join(phrases)

    @property
    def note(self) -> str:
        note = "Learned on one scale, and written in each row's unit. " * bool(self.units)
        return (note + super().note).strip()

    @property
    def field_labels(self) -> tuple[str, ...]:
        return ("unit",) * bool(self.units)

    def split_cell(self, text: str) -> dict[str, str]:
        shape = parse_number_shape("".join(mask_digits([text])), self.number_format.decimal_mark)
        matches = ({"unit": unit.label} for unit in self.units if shape and shape.unit == unit.number_format.unit)
        return next(matches, {})

    def convert_texts(self, texts: list[str], notation: str, rng: np.random.Generator) -> list[str]:
        unit, values = (
            next((unit for unit in self.units if unit.label == notation), self.units[0]),
            self.parse_texts(texts),
        )
        writer = NumericColumn(number_format=unit.number_format, precision=unit.precision)
        converted = writer.round_values(values / unit.factor)
        is_too_small = (converted == 0) & (values != 0)  # 30 g is not "0.0 kg".
        return np.where(is_too_small, texts, writer.format_values(converted, rng)).tolist()

    def get_card_settings(self) -> dict[str, Any]:
        return super().get_card_settings() | (self.get_format_hints() if self.number_format.decimal_mark == "," else {})

    def get_format_hints(self) -> dict[str, Any]:
        has_decimals = self.precision.decimals != 0 or self.number_format.min_decimals
        reveals_mark = has_decimals or self.number_format.group_separator in OPPOSITE_MARKS
        return {"decimal": self.number_format.decimal_mark} if reveals_mark else {}

    def parse_texts(self, texts: Sequence[str]) -> FloatArray:
        values = self.number_format.parse_texts(texts)
        for unit in self.units[1:]:
            values = np.where(
                np.isnan(values), np.round(unit.number_format.parse_texts(texts) * unit.factor, 6), values
            )
        return values

    def parse_user_value(self, cell: Any) -> float:
        return float(cell if isinstance(cell, Real) else self.parse_texts([normalize_cell(cell_to_text(cell))])[0])

    def round_values(self, values: FloatArray) -> FloatArray:
        return self.precision.round_values(values)

    def heap_samples(self, samples: FloatArray, rng: np.random.Generator) -> FloatArray:
        if not self.heap_shares:
            return samples
        # A sample that needs no rounding is a point mass or a requested value.
        rounded = np.round(samples, 9) if self.precision.decimals is None else self.round_values(samples)
        return np.where(rounded == samples, samples, heap_values(samples, self.heap_shares, rng))

    def format_values(self, values: FloatArray, rng: np.random.Generator) -> list[str]:
        return [self.number_format.format_literal(self._make_literal(value, rng)) for value in values.tolist()]

    def _make_literal(self, value: float, rng: np.random.Generator) -> str:
        if self.number_format.exponent_mask:
            return np.format_float_scientific(value)
        decimals, is_inexact = self.precision.decimals, abs(value) >= MAX_EXACT_INTEGER
        if is_inexact and decimals == 0 and self.precision.significant_digits is None:
            # Randomize the digits that a float64 has lost, or every value would be even.
            jitter = 1 + int(rng.random() * max(math.ulp(value) / 2, 2))
            return str(int(value) - (jitter if value > 0 else -jitter))
        return np.format_float_positional(value) if decimals is None or is_inexact else f"{value:.{decimals}f}"
