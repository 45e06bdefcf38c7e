"""Numbers that one column writes in several units, such as "1.2 kg" beside "800 g"."""

from collections import defaultdict

from ctsyn_core.serialization.keys import StoredModel, stored_as
from ctsyn_core.table.cells import ColumnCells, mask_digits
from ctsyn_core.table.column_types.numeric.number_format import DecimalMark, NumberFormat, parse_number_shape
from ctsyn_core.table.column_types.numeric.precision import NumericPrecision

_MIN_UNIQUE_VALUES = 13  # Fewer are the levels of a scale, such as "1 day", "1 week" and "1 month".
_MAX_UNITS = 8
_CURRENCY_SYMBOLS = "$€£¥₹"
_DIMENSIONS: tuple[dict[float, str], ...] = (
    {1e-6: "mcg μg ug", 1e-3: "mg", 1: "g gr gram г", 1e3: "kg kilo кг", 1e6: "t", 28.35: "oz", 453.6: "lb lbs"},
    {1: "mm мм", 10: "cm см", 1e3: "m м", 1e6: "km км", 25.4: "in", 304.8: "ft", 914.4: "yd", 1_609_344: "mi mile"},
    {1: "ml мл", 10: "cl", 100: "dl", 1e3: "l ltr liter litre л", 3785: "gal"},
    {1e-3: "ms", 1: "s sec second", 60: "m min minute", 3600: "h hr hrs hour std", 86_400: "d day", 604_800: "wk week"},
    {1: "d day tage jour día", 7: "wk week wochen semaine semana", 30: "mo month monate", 365: "y yr yrs year jahre"},
    {1: "b byte", 1e3: "kb", 1e6: "mb", 1e9: "gb", 1e12: "tb", 2**10: "kib", 2**20: "mib", 2**30: "gib"},
    {1: "w wh hz", 1e3: "kw kwh khz", 1e6: "mw mwh mhz", 1e9: "gw gwh ghz"},
    {1: "1", 1e3: "k", 1e4: "万", 1e5: "lakh", 1e6: "m mn mio", 1e7: "cr crore", 1e8: "亿", 1e9: "b bn mrd"},
)
"""For each dimension, the spellings of each multiple. The first dimension that has all of a column's units applies."""


class Unit(StoredModel):
    number_format: NumberFormat = stored_as("format")
    precision: NumericPrecision = stored_as("precision")
    factor: float = stored_as("factor")
    """The size in the column's smallest unit. It is 1 for units without a fixed ratio, such as currencies."""

    @property
    def label(self) -> str:
        return self.number_format.unit or "1"


def fit_units(cells: ColumnCells, decimal_mark: DecimalMark) -> tuple[Unit, ...]:
    """Return the units that enough people use, the smallest first, or none unless there are several."""
    shapes = {mask: parse_number_shape(mask, decimal_mark) for mask in cells.digit_mask_counts}
    if len({shape.unit for shape in shapes.values() if shape}) < 2 or len(cells.value_counts) < _MIN_UNIQUE_VALUES:
        return ()
    units_by_text = {
        text: [shape.unit]
        for text, mask in zip(cells.unique_texts, mask_digits(cells.unique_texts), strict=True)
        if (shape := shapes[mask])
    }
    texts_by_unit = defaultdict(list)
    for text, (unit,) in units_by_text.items():
        texts_by_unit[unit].append(text)
    names = [unit for unit in cells.find_shared_keys(units_by_text) if len(texts_by_unit[unit]) > 1][:_MAX_UNITS]
    formats = {name: NumberFormat.fit(texts_by_unit[name], decimal_mark) for name in names}
    # A cell without a unit usually has the column's unit, and a letter without a space, as in "12B", makes a code.
    independent_units = {name: 1.0 for name in names if name and not formats[name].positive_affixes[1][:1].isalpha()}
    factors = _find_factors(names) or _find_factors(list(filter(None, names))) or independent_units
    if len(factors) < 2:
        return ()
    return tuple(
        Unit(
            number_format=formats[name],
            precision=NumericPrecision.fit(formats[name].parse_texts(texts_by_unit[name]), has_fixed_decimals=True),
            factor=factors[name] / min(factors.values()),
        )
        for name in sorted(factors, key=factors.__getitem__)
    )


def _find_factors(units: list[str]) -> dict[str, float]:
    """Return the size of each of `units`, or nothing if no dimension has them all. "$K" and "$M" are multiples."""
    has_one_currency = len({unit[:1] for unit in units}) == 1
    spellings = {unit: unit.lstrip(_CURRENCY_SYMBOLS * has_one_currency).rstrip(".") or "1" for unit in units}
    for dimension in _DIMENSIONS:
        factors = {spelling: factor for factor, names in dimension.items() for spelling in names.split()}
        if factors.keys() >= set(spellings.values()):
            return {unit: factors[spelling] for unit, spelling in spellings.items()}
    return {}
