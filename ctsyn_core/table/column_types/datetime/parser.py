"""Parsing of dates and times. Each digit mask is tokenized once, and its cells are then parsed as one array."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ctsyn_core.table.cells import mask_digits
from ctsyn_core.table.column_types.datetime.names import parse_month_name

type DateOrder = Literal["dmy", "mdy", "ymd", "ydm"]
type DatetimeTokens = tuple[tuple[str, str], ...]
"""The `(field, text)` pairs of a digit mask. A field is a group name of the patterns below, or "" for literal text.
Models store these names: "name" is a month name, "nth" an ordinal suffix, "half" AM or PM, and "point" a ".0"."""
type TickArray = NDArray[np.int64]
"""Microseconds since 1970-01-01 00:00, or `NAT`."""

SECOND = 10**6
MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86_400 * SECOND
NAT = np.iinfo(np.int64).min
EPOCH_WEEKDAY = 3  # 1970-01-01 was a Thursday, and Monday is 0.

_YEAR, _ANY_YEAR = "(?P<year>9999)", "(?P<year>9999|99)"
_MONTH, _DAY = "(?P<month>99?)", "(?P<day>99?)"
_MONTH_NAME = r"(?P<name>[^\W\d_]{3,10}\.?)"
_ORDINAL_DAY = rf"{_DAY}(?P<nth>st|nd|rd|th)?"
_FLOAT_SUFFIX = r"(?P<point>\.9$)?"  # pandas writes 20240131.0 in a column that has nulls.
_SEP, _WORD_SEP = r"(?:[-/]|\. ?)", r"(?:[-/]|[.,]? (?:de |of )?)?"
_DATE_PATTERNS = (
    rf"{_YEAR}(?:{_SEP}|年){_MONTH}(?:{_SEP}|月){_DAY}[.日]?",
    rf"{_ORDINAL_DAY}{_WORD_SEP}{_MONTH_NAME}{_WORD_SEP}{_ANY_YEAR}",
    rf"{_MONTH_NAME}[-/ ]{_ORDINAL_DAY}(?:[-/]|,? ){_ANY_YEAR}",
    rf"{_YEAR}[-/ ]{_MONTH_NAME}(?:[-/ ]{_DAY})?",
    rf"{_MONTH_NAME}(?:[-/]| ?'|,? (?=9999)){_ANY_YEAR}",
    rf"{_ORDINAL_DAY}(?:-|\.? ){_MONTH_NAME}",
    rf"{_MONTH_NAME} {_ORDINAL_DAY}",
    rf"{_YEAR}[-/M]{_MONTH}",
    rf"{_YEAR}年{_MONTH}月",
    rf"{_MONTH}[-/]{_YEAR}",
    r"(?P<month>99)/(?P<year>99)",
    rf"{_YEAR}(?P<month>99)",
    rf"{_YEAR}[-/ ]?Q(?P<quarter>9)",
    rf"Q(?P<quarter>9)[-/ ]{_ANY_YEAR}",
)
_DATE_PATTERNS_BY_ORDER = {
    "dmy": (rf"{_DAY}{_SEP}{_MONTH}{_SEP}{_ANY_YEAR}", rf"(?P<day>99)(?P<month>99){_YEAR}"),
    "mdy": (rf"{_MONTH}{_SEP}{_DAY}{_SEP}{_ANY_YEAR}", rf"(?P<month>99)(?P<day>99){_YEAR}"),
    "ymd": (rf"(?P<year>99){_SEP}{_MONTH}{_SEP}{_DAY}", rf"{_YEAR}(?P<month>99)(?P<day>99){_FLOAT_SUFFIX}"),
    "ydm": (rf"{_YEAR}{_SEP}{_DAY}{_SEP}{_MONTH}",),
}
_WEEKDAY = r"(?:(?P<weekday>(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6})\.?,? )?"
_SECONDS = r"(?P<second>99)(?:[.,](?P<fraction>9{1,9}))?"
_TIME_SUFFIX = (
    r"(?:\s?(?P<half>[ap]\.?m\.?))?"
    r"(?:\s?(?:UTC|GMT)?(?P<offset>Z|[-+]99(?::?99)?|(?<=[CT])[-+]9(?::99)?))?(?: (?:[A-Z]{2,4}T|UTC|Uhr|h))?"
)
_TIME_PATTERNS = (
    rf"(?P<hour>9{{1,3}})[:h](?P<minute>99)(?::{_SECONDS})?{_TIME_SUFFIX}",
    rf"(?P<hour>99?)(?:\.(?P<minute>99))?(?=\s?[ap]\.?m| Uhr){_TIME_SUFFIX}",
)
_DOTTED_TIME = r"(?P<hour>99?)\.(?P<minute>99)(?:\.(?P<second>99))?"
_MINUTES_AND_SECONDS = rf"(?P<minute>99?):(?=99[.,]){_SECONDS}"
_COMPACT_TIME = rf"(?<=9{{8}})[T_ ]?(?P<hour>99)(?P<minute>99){_SECONDS}{_TIME_SUFFIX}"
_PREFILTER = re.compile(r"[-/:年]|\..*\.|[^\W\d_]{3}|[ap]\.?m|Q9|9h9|^(9{6}|9{8}(\.9)?|9{8}[T_ ]?9{6}Z?)$", re.I)


@cache
def _compile_patterns(order: DateOrder) -> list[list[re.Pattern[str]]]:
    """Return the patterns of a date, of a time that follows a date, and of a standalone time."""
    dates = [rf"{_WEEKDAY}(?!9+\.9+/){date}" for date in (*_DATE_PATTERNS_BY_ORDER[order], *_DATE_PATTERNS)]
    trailing_times = [rf"(?:T|_|(?<=/9{{4}}):|,?\s+(?:at |- )?){time}" for time in (*_TIME_PATTERNS, _DOTTED_TIME)]
    groups = dates, [*trailing_times, _COMPACT_TIME], [*_TIME_PATTERNS, _MINUTES_AND_SECONDS]
    return [[re.compile(pattern, re.I) for pattern in patterns] for patterns in groups]


def _match_mask(digit_mask: str, order: DateOrder) -> list[re.Match[str]]:
    date_patterns, trailing_time_patterns, time_patterns = _compile_patterns(order)
    for date in filter(None, (pattern.match(digit_mask) for pattern in date_patterns)):
        if "name" in date.groupdict() and not parse_month_name(date["name"]):
            continue
        if date.end() == len(digit_mask):
            return [date]
        for pattern in trailing_time_patterns:
            if date.groupdict().get("day") and (time := pattern.fullmatch(digit_mask, date.end())):
                return [date, time]
    return list(filter(None, (pattern.fullmatch(digit_mask) for pattern in time_patterns)))[:1]


@lru_cache(maxsize=8192)
def tokenize_mask(digit_mask: str, order: DateOrder) -> DatetimeTokens:
    """Return the tokens of `digit_mask`, or an empty tuple if it is not a date or time."""
    if "9" not in digit_mask or len(digit_mask) > 60 or not _PREFILTER.search(digit_mask):
        return ()
    matches = _match_mask(digit_mask, order)
    spans = sorted((*match.span(field), field) for match in matches for field in match.groupdict() if match[field])
    tokens, offset = [], 0
    for start, end, field in spans:
        tokens += [("", digit_mask[offset:start]), (field, digit_mask[start:end])]
        offset = end
    return tuple((field, text) for field, text in [*tokens, ("", digit_mask[offset:])] if text) if spans else ()


def has_date_fields(tokens: DatetimeTokens) -> bool:
    return any(field in ("year", "day") for field, _ in tokens)


def parse_datetimes(texts: Sequence[str], order: DateOrder, pivot_year: int, *, has_date: bool) -> TickArray:
    """Return the local time and the UTC offset of each text, shaped `(2, texts)`, with `NAT` where there is none.

    Two-digit years fall in the century from `pivot_year`. `has_date` selects either dates or standalone times.
    """
    indices_by_mask = defaultdict(list)
    for index, mask in enumerate(mask_digits(texts)):
        indices_by_mask[mask].append(index)
    result = np.full((2, len(texts)), NAT)
    for mask, indices in indices_by_mask.items():
        if (tokens := tokenize_mask(mask, order)) and has_date_fields(tokens) == has_date:
            fields = _parse_fields([texts[index] for index in indices], tokens, pivot_year)
            result[0, indices], result[1, indices] = _fields_to_ticks(fields, has_date), fields.get("offset", NAT)
    return result


def _parse_fields(texts: list[str], tokens: DatetimeTokens, pivot_year: int) -> dict[str, NDArray[np.int64]]:
    """Return the values of each field in `texts`, which share one digit mask."""
    digits = np.array(texts).view(np.uint32).reshape(len(texts), -1).astype(np.int64) - ord("0")
    fields, start = {}, 0
    for field, text in tokens:
        digit_indices = [index for index, character in enumerate(text, start) if character == "9"]
        values = digits[:, digit_indices] @ 10 ** np.arange(len(digit_indices), dtype=np.int64)[::-1]
        start += len(text)
        if field == "name":
            field, values = "month", values + parse_month_name(text)
        elif field == "quarter":
            field, values = "month", 3 * values - 2
        elif field == "year" and len(text) == 2:
            values = pivot_year + (values - pivot_year) % 100
        elif field == "fraction":
            values = values * SECOND // 10 ** len(text)
        elif field == "half":
            values = values + (12 if text[0] in "pP" else 0)
        elif field == "offset":
            minutes = values // 100 * 60 + values % 100 if len(digit_indices) > 2 else values * 60
            values = minutes * (-MINUTE if text[0] == "-" else MINUTE)
        fields[field] = values
    return fields


def _fields_to_ticks(fields: dict[str, NDArray[np.int64]], has_date: bool) -> TickArray:
    zeros = np.zeros_like(next(iter(fields.values())))
    hour, minute, second = (fields.get(field, zeros) for field in ("hour", "minute", "second"))
    is_valid = ((minute < 60) | ("hour" not in fields)) & (second < 60) & (fields.get("point", zeros) == 0)
    if "half" in fields:
        is_valid &= hour <= 12
        hour = hour % 12 + fields["half"]
    ticks = hour * HOUR + minute * MINUTE + second * SECOND + fields.get("fraction", zeros)
    if has_date:
        # The default year is a leap year, so that 29 February is valid.
        year, month, day = fields.get("year", zeros + 2000), fields["month"], fields.get("day", zeros + 1)
        months = (year - 1970) * 12 + month - 1
        days = months_to_days(months) + day - 1
        is_valid &= (month >= 1) & (month <= 12) & (day >= 1) & (days < months_to_days(months + 1)) & (hour < 24)
        is_valid &= (year >= 1000) & (year < 2999)  # Excludes sentinels such as 9999-12-31 and 0001-01-01.
        ticks = ticks + days * DAY
    return np.where(is_valid, ticks, NAT)


def months_to_days(months: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return the first day of each of `months`. Both are counted from the epoch."""
    return months.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)


def days_to_months(days: NDArray[np.int64]) -> NDArray[np.int64]:
    return days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)


def compute_span(ticks: TickArray) -> int:
    """Return the difference between the largest and smallest of `ticks`, ignoring `NAT`."""
    return int(np.ptp(ticks[ticks != NAT])) if (ticks != NAT).any() else 0
