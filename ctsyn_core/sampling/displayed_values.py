"""Conversion between the values of a condition as the source file displays them and as the table holds them."""

import datetime as dt
import re
from decimal import Decimal
from typing import Any

from ctsyn_core.errors import CTSynError
from ctsyn_core.table.dtypes import cell_to_text
from ctsyn_core.table.rules.feature_index import FeatureIndex

_SHORT_DATE_PATTERN = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)(\s.*)?")
_NUMBER_PATTERN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)")
_CURRENCY_PATTERN = re.compile(r"\s*[$¢-¥₠-₿]\s*")


def parse_displayed_value(index: FeatureIndex, column: str, value: Any) -> Any:
    """Return `value`, which may be a value label, a percentage or a date in the file's order, as a cell of `column`."""
    if column not in index.value_features or not isinstance(value, str):
        return value
    text, feature = value.strip(), index.value_features[column]
    if text in (levels := [level.strip() for level in index.features[feature].levels]):
        return value
    labels = index.columns.card.columns[column].labels
    if len(codes := [code for code, label in labels.items() if label.casefold() == text.casefold()]) == 1:
        return codes[0]
    if index.features[feature].scale == "date":
        return _order_date_fields(index, column, text)
    number_text = text.removesuffix("%").strip().replace(",", ".")
    if text.endswith("%") and column in index.columns.percent_scales and _NUMBER_PATTERN.fullmatch(number_text):
        value = float(Decimal(number_text) / index.columns.percent_scales[column])
    elif not levels and not index.columns.column_types[column].unit:
        return _CURRENCY_PATTERN.sub("", text) or text
    if _NUMBER_PATTERN.fullmatch(text := cell_to_text(value)):  # A number format may pad a code: 00012 is the level 12.
        return next(
            (level for level in levels if _NUMBER_PATTERN.fullmatch(level) and float(level) == float(text)), value
        )
    return value


def _order_date_fields(index: FeatureIndex, column: str, text: str) -> str:
    """Convert a date such as 03/01/2024 to ISO, if the column does not state which of day and month comes first."""
    match = _SHORT_DATE_PATTERN.fullmatch(text)
    if not match or index.columns.card.columns[column].day_first is not None:
        return text
    first, separator, second, year, time_text = match.groups("")
    if len(year) == 2 and len(first) == 2 and not index.columns.column_types[column].summary.count("YYYY"):
        return text  # The column itself may be written as YY/MM/DD.
    year = year if len(year) == 4 else f"{19 if int(year) >= 50 else 20}{year}"
    day_first, month_first = (f"{year}-{month:0>2}-{day:0>2}" for day, month in [(first, second), (second, first)])
    if int(second) > 12:
        return month_first + time_text
    if int(first) > 12 or separator == "." or day_first == month_first:
        return day_first + time_text
    raise CTSynError(
        f'"{text}" may have its day or its month first, and the column "{column}" does not show which. '
        f"Write {day_first} or {month_first}."
    )


def format_displayed_value(index: FeatureIndex, feature: int, value: float) -> str:
    """Format `value` unambiguously: a date with its month's name, and a code with its label."""
    definition, text = index.features[feature], index.format_value(feature, value)
    if definition.levels:
        label = index.columns.card.columns[definition.column].labels.get(definition.levels[int(value)].strip())
        return f"{text} ({label})" if label else text
    if definition.scale == "date":
        date = dt.date.fromisoformat(text[:10])
        return f"{date.day} {date:%B} {date.year}{text[10:]}"
    if scale := index.columns.percent_scales.get(definition.column):
        return f"{value * scale:.10g}%"
    return text + "%" * (index.columns.column_types[definition.column].unit == "%")
