"""The operators and functions of the grammar, on float arrays.

Dates are days since 1970-01-01, times are seconds, and conditions are 0 or 1. NaN is unknown, and propagates.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from ctsyn_core.table.check_digits import CHECK_DIGIT_FUNCTIONS
from ctsyn_core.table.features import FloatArray

SECONDS_PER_DAY = 86400
BLANK_KEY = -1e30
"""Represents NaN among the keys of a lookup table."""
type Table = tuple[tuple[float, ...], ...]


class Operator(NamedTuple):
    compute: Callable[..., FloatArray]
    parameters: str
    """The operand types. "quantity" is a number, date or time; "same" is any one type; "..." repeats the last."""
    result: str = "number"


def _to_months(days: FloatArray) -> FloatArray:
    return np.floor(np.nan_to_num(days)).astype("datetime64[D]").astype("datetime64[M]").astype(float) + 0 * days


def _to_days(months: FloatArray) -> FloatArray:
    return np.nan_to_num(months).astype("datetime64[M]").astype("datetime64[D]").astype(float) + 0 * months


def _floor_to_months(month_count: int, days: FloatArray) -> FloatArray:
    return _to_days(_to_months(days) // month_count * month_count)


def _floor_to_week(days: FloatArray) -> FloatArray:
    return (days + 3) // 7 * 7 - 3


def _get_day_of_period(month_count: int, days: FloatArray) -> FloatArray:
    return np.floor(days) - _floor_to_months(month_count, days) + 1


def _count_months(start: FloatArray, end: FloatArray) -> FloatArray:
    return _to_months(end) - _to_months(start) - (_get_day_of_period(1, end) < _get_day_of_period(1, start))


def _add_months(days: FloatArray, month_count: FloatArray) -> FloatArray:
    """Keep the day of the month and the time, or use the last day of a shorter month, as EDATE does."""
    months = _to_months(days) + np.trunc(month_count)
    return np.minimum(_to_days(months) + _get_day_of_period(1, days), _to_days(months + 1)) - 1 + days % 1


def _check_date(year: FloatArray, month: FloatArray, day: FloatArray) -> FloatArray:
    months = (year - 1970) * 12 + month - 1
    return ((month >= 1) & (month <= 12) & (day >= 1) & (day <= _to_days(months + 1) - _to_days(months))) + 0 * (
        months + day
    )


def _compare(predicate: np.ufunc, left: FloatArray, right: FloatArray) -> FloatArray:
    """Compare within floating-point error, so that 0.1 + 0.2 equals 0.3."""
    differences = left - right
    return predicate(differences * (np.abs(differences) > 1e-14 * np.abs(right)), 0) + 0 * differences


def _average_finite(*operands: FloatArray) -> FloatArray:
    """Average the operands that are not infinite, which marks a blank."""
    is_counted = ~np.isinf(operands)
    return np.where(is_counted, operands, 0).sum(axis=0) / is_counted.sum(axis=0)


def _compute_check_digits(function: Callable[[str], int], numbers: FloatArray) -> FloatArray:
    return np.array([function(f"{number:.0f}") if 0 <= number < 1e15 else np.nan for number in np.abs(numbers)], float)


def pack_keys(*keys: FloatArray) -> np.ndarray:
    """Combine one or two key columns into complex numbers, which sort and compare as pairs."""
    first, *second = (np.nan_to_num(key, nan=BLANK_KEY) for key in keys)
    return first + 1j * sum(second)


def look_up(table: Table, *keys: FloatArray) -> FloatArray:
    """Return the last item of the row of the sorted `table` that starts with `keys`, or NaN."""
    *table_keys, results = np.array(table, float).reshape(-1, len(keys) + 1).T
    known, packed = np.append(pack_keys(*table_keys), np.inf), pack_keys(*keys)
    entries = np.searchsorted(known, packed)
    return np.where(known[entries] == packed, np.append(results, np.nan)[entries], np.nan)


def find_band(table: Table, keys: FloatArray) -> FloatArray:
    """Count the thresholds in `table[0]` that are at most `keys`."""
    return np.searchsorted(table[0], keys + 1e-14 * np.abs(keys), "right") + 0 * keys


TABLE_FUNCTIONS: dict[str, Callable[..., FloatArray]] = {"lookup": look_up, "band": find_band}
COMPARISONS = {"<": np.less, "≤": np.less_equal, ">": np.greater, "≥": np.greater_equal, "=": np.equal}
COMPARISONS |= {"≠": np.not_equal}
DATE_PARTS = {
    "year": Operator(lambda days: _to_months(days) // 12 + 1970, "date"),
    "quarter": Operator(lambda days: _to_months(days) % 12 // 3 + 1, "date"),
    "month": Operator(lambda days: _to_months(days) % 12 + 1, "date"),
    "week": Operator(lambda days: (_get_day_of_period(12, _floor_to_week(days) + 3) + 6) // 7, "date"),  # ISO 8601.
    "day": Operator(partial(_get_day_of_period, 1), "date"),
    "weekday": Operator(lambda days: np.floor(days + 3) % 7 + 1, "date"),
    "day_of_year": Operator(partial(_get_day_of_period, 12), "date"),
    "date": Operator(np.floor, "date", "date"),
    "week_start": Operator(_floor_to_week, "date", "date"),
    "month_start": Operator(partial(_floor_to_months, 1), "date", "date"),
    "month_end": Operator(lambda days: _to_days(_to_months(days) + 1) - 1, "date", "date"),
    "quarter_start": Operator(partial(_floor_to_months, 3), "date", "date"),
}
TIME_PARTS = {  # The evaluator converts a date operand to seconds.
    "hour": Operator(lambda seconds: seconds // 3600 % 24, "quantity"),
    "minute": Operator(lambda seconds: seconds // 60 % 60, "quantity"),
    "time": Operator(lambda seconds: seconds % SECONDS_PER_DAY, "quantity", "time"),
}
FUNCTIONS = {
    **DATE_PARTS,
    **TIME_PARTS,
    **{name: Operator(partial(_compute_check_digits, f), "number") for name, f in CHECK_DIGIT_FUNCTIONS.items()},
    "years": Operator(lambda start, end: _count_months(start, end) // 12, "date date"),
    "months": Operator(_count_months, "date date"),
    "add_months": Operator(_add_months, "date number", "date"),
    "is_date": Operator(_check_date, "number number number", "condition"),
    "min": Operator(lambda *operands: reduce(np.minimum, operands), "same same ...", "same"),
    "max": Operator(lambda *operands: reduce(np.maximum, operands), "same same ...", "same"),
    "mean": Operator(_average_finite, "number number ..."),
    "ln": Operator(np.log, "number"),
    "log10": Operator(np.log10, "number"),
    "abs": Operator(np.abs, "number"),
    "floor": Operator(lambda x: np.floor(np.round(x, 9)), "quantity"),
    "ceil": Operator(lambda x: np.ceil(np.round(x, 9)), "quantity"),
    "round": Operator(lambda x: np.sign(x) * np.floor(np.round(np.abs(x), 9) + 0.5), "quantity"),
    "mod": Operator(np.mod, "quantity number"),
    "if": Operator(lambda test, yes, no: np.where(test == 1, yes, no) + 0 * test, "condition same same", "same"),
}
OPERATORS = {
    **FUNCTIONS,
    **{name: Operator(partial(_compare, f), "same same", "condition") for name, f in COMPARISONS.items()},
    "+": Operator(lambda *terms: reduce(np.add, terms), "quantity ..."),
    "−": Operator(np.negative, "quantity"),
    "×": Operator(lambda *factors: reduce(np.multiply, factors), "quantity ..."),
    "/": Operator(lambda left, right: left / np.where(right == 0, np.inf, right), "quantity quantity"),  # x / 0 is 0.
    "^": Operator(np.power, "quantity number"),
    "not": Operator(lambda test: 1 - test, "condition", "condition"),
    "and": Operator(lambda *x: np.where(np.fmin.reduce(x) == 0, 0, np.min(x, axis=0)), "condition ...", "condition"),
    "or": Operator(lambda *x: np.where(np.fmax.reduce(x) == 1, 1, np.max(x, axis=0)), "condition ...", "condition"),
}
