"""The terms of the grammar that discovery enumerates. Regression, matching, lookups and branches all draw on them."""

from collections.abc import Iterable, Iterator
from itertools import compress

import numpy as np

from ctsyn_core.table.check_digits import CHECK_DIGIT_FUNCTIONS
from ctsyn_core.table.features import FloatArray
from ctsyn_core.table.rules.expression.operators import DATE_PARTS, TIME_PARTS
from ctsyn_core.table.rules.expression.tree import Expression, make_call, make_column, make_difference, make_test
from ctsyn_core.table.rules.feature_index import FeatureIndex

CALENDAR_PARTS = ("weekday", "month", "hour")
_PAIR_BUDGET = 130
_MIN_PAIR_DISTANCE = 3
_MAX_RUN_LENGTH = 12
_DAYS_PER_MONTH = 30.437


def list_pairs(
    index: FeatureIndex, rows: FloatArray, features: Iterable[int], scale: str
) -> Iterator[tuple[Expression, Expression]]:
    """Yield pairs of the `features` of `scale`, the lower first. Among many, only nearby columns are paired."""
    members = [feature for feature in features if index.features[feature].scale == scale]
    max_distance = max(_PAIR_BUDGET // max(len(members), 1), _MIN_PAIR_DISTANCE)
    for position, first in enumerate(members):
        for second in members[position + 1 : position + 1 + max_distance]:
            is_ordered = np.nansum(index.get_numbers(rows, second) - index.get_numbers(rows, first)) >= 0
            low, high = (first, second) if is_ordered or scale == "time" else (second, first)
            yield make_column(low), make_column(high)


def list_differences(index: FeatureIndex, rows: FloatArray, features: Iterable[int], *scales: str) -> list[Expression]:
    """Return the differences within each of `scales`, modulo 24 hours for times that cross midnight."""
    terms, features = [], list(features)
    for scale in scales:
        for start, end in list_pairs(index, rows, features, scale):
            signs = np.sign(make_difference(end, start).evaluate(rows, index)) if scale == "time" else np.ones(1)
            term = make_difference(end, start) if (signs > 0).any() else make_difference(start, end)
            terms.append(make_call("time", term) if (signs > 0).any() and (signs < 0).any() else term)
    return terms


def list_rate_factors(rate: Expression, column: FloatArray) -> list[Expression]:
    """Interpret `column` as a surcharge and as a discount, either a fraction or a percentage."""
    if (maximum := np.nanmax(np.abs(column))) > 100:
        return []
    fraction = rate if maximum <= 1 else make_call("/", rate, 100)
    return [make_call("+", 1, fraction), make_difference(1, fraction)]


def list_indicators(index: FeatureIndex) -> list[Expression]:
    """Return a test for each yes/no category, which counts as 1 or 0 in a sum."""
    flags = index.true_levels.items()
    return [make_test("is", i, [(level, level)]) for i, level in flags if i not in index.level_numbers]


def list_calendar_parts(index: FeatureIndex, features: Iterable[int]) -> list[Expression]:
    dates = [feature for feature in features if index.features[feature].scale == "date"]
    return [make_call(part, make_column(date)) for date in dates for part in CALENDAR_PARTS]


def list_remainders(index: FeatureIndex, rows: FloatArray, results: Iterable[int]) -> list[Expression]:
    """Return `mod(column, k)` where k divides most differences of `column` between rows with an equal result."""
    integers = [i for i in index.quantities if index.features[i].scale == "number" and index.get_step(i) == 1]
    table, divisors = np.nan_to_num(rows[:500, integers]).clip(-1e15, 1e15).astype(np.int64), set[tuple[int, int]]()
    spans = np.ptp(table, axis=0) if len(table) else 0
    for result in results if integers else ():
        order = np.argsort(column := rows[:500, result], kind="stable")
        if len(ties := np.flatnonzero(np.diff(column[order]) == 0)) >= 20:
            ties = ties[:: len(ties) // 20][:20]
            moduli = np.sort(np.gcd.reduce((table[order[ties + 1]] - table[order[ties]]).reshape(4, 5, -1)), axis=0)
            # Three of five groups must agree, which allows for exceptions and for chance common factors.
            is_found = ((moduli == moduli[2]).sum(axis=0) >= 3) & (moduli[2] > 1) & (moduli[2] < spans)
            divisors |= {(integers[i], int(moduli[2, i])) for i in np.flatnonzero(is_found)}
    return [make_call("mod", make_column(feature), modulus) for feature, modulus in sorted(divisors)]


def _list_ranges(index: FeatureIndex, rows: FloatArray, results: list[int]) -> Iterator[Expression]:
    """Yield max − min of each run of adjacent numbers for which it equals one of `results` in most `rows`."""
    features = [i for i in index.numeric_features if index.features[i].scale == "number"]
    table = np.array([index.get_numbers(rows, feature) for feature in features]).clip(-1e99, 1e99)
    for start in range(len(features) - 2):
        run = table[start : start + _MAX_RUN_LENGTH]
        ranges = np.fmax.accumulate(run)[2:] - np.fmin.accumulate(run)[2:]
        is_match = (np.abs(ranges[:, :, None] - rows[:, results]) < 1e-6).mean(axis=1) > 0.7
        for size in np.flatnonzero(is_match.any(axis=1)) + 3:
            members = run[:size]
            extremes = np.stack([np.fmax.reduce(members), np.fmin.reduce(members)])
            if (members == extremes[:, None]).mean(axis=2).max() > 0.9:
                continue  # One column is nearly always the extreme, so a plain difference fits at least as well.
            columns = list(map(make_column, features[start : start + size]))
            yield make_difference(make_call("max", *columns), make_call("min", *columns))


def _list_month_shifts(index: FeatureIndex, rows: FloatArray, start: Expression, end: Expression) -> list[Expression]:
    """Return `start` plus a constant or a column of months or years, if that is about `end` in most `rows`."""
    month_counts = np.rint(make_difference(end, start).evaluate(rows, index) / _DAYS_PER_MONTH)
    rows, month_counts = rows[month_counts > 0], month_counts[month_counts > 0]
    if not len(rows):
        return []
    table = np.column_stack([index.get_numbers(rows, feature) for feature in index.numeric_features])
    shifts: list[Expression | float] = [float(np.median(month_counts))]
    if (month_counts != shifts[0]).mean() > 0.1:
        matches = ((table == month_counts[:, None] / unit).mean(axis=0) > 0.7 for unit in (1, 12))
        months, years = (map(make_column, compress(index.numeric_features, mask)) for mask in matches)
        shifts = [*months, *(make_call("×", 12, column) for column in years)]
    return [make_call("add_months", start, shift) for shift in shifts]


def list_calls(index: FeatureIndex, rows: FloatArray) -> Iterator[Expression]:
    """Yield the functions that suit the type of one quantity, of two dates, or of a run of numbers."""
    yield from list_remainders(index, rows, index.quantities)
    yield from _list_ranges(index, rows[:20], index.quantities)
    for feature in index.quantities:
        definition, column, names = index.features[feature], make_column(feature), []
        minimum, maximum = np.fmin.reduce(rows[:, feature]), np.fmax.reduce(rows[:, feature])
        if definition.scale == "date":
            names = [*DATE_PARTS, *TIME_PARTS] if definition.step < 1 else [n for n in DATE_PARTS if n != "date"]
        elif definition.scale == "time":
            names = ["hour", "minute"]
        elif definition.step == 1 and minimum >= 10_000:
            names = list(CHECK_DIGIT_FUNCTIONS)
        yield from (make_call(name, column) for name in names)
        if definition.scale == "number" and 0 <= 5 * minimum < maximum:
            operands = [column] * bool(minimum) + [make_call("+", column, 1)]
            yield from (make_call(name, operand) for operand in operands for name in ("ln", "log10"))
    for start, end in list_pairs(index, rows, index.quantities, "date"):
        yield from _list_month_shifts(index, rows[:60], start, end)
        yield from (make_call(name, start, end) for name in ("years", "months"))
        has_time = min(index.get_step(start.feature), index.get_step(end.feature)) < 1
        for name in ["year", *["date"] * has_time]:
            yield make_difference(make_call(name, end), make_call(name, start))
