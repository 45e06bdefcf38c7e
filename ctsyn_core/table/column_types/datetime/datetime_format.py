"""The text format and time zone of a datetime column."""

import re
from collections import Counter
from collections.abc import Sequence
from copy import replace
from statistics import mode
from typing import Literal

import numpy as np
import pandas as pd

from ctsyn_core.serialization.keys import StoredModel, stored_as
from ctsyn_core.table.cells import mask_digits
from ctsyn_core.table.column_types.datetime import parser
from ctsyn_core.table.column_types.datetime.names import WEEKDAY_NAMES, complete_month_names, match_case
from ctsyn_core.table.column_types.datetime.parser import DAY, MINUTE, NAT, SECOND, DateOrder, DatetimeTokens, TickArray

_PIVOT_YEARS = (1950, 1930, 1910)
_DST_ZONES = (
    *("Europe/London", "Europe/Berlin", "Europe/Athens", "America/Halifax", "America/New_York"),
    *("America/Chicago", "America/Denver", "America/Los_Angeles", "America/Anchorage", "America/Santiago"),
    *("Australia/Adelaide", "Australia/Sydney", "Pacific/Auckland", "Asia/Jerusalem"),
)
"""One time zone for each common daylight saving schedule."""
_SUB_HOUR_PATTERN = re.compile(r"[0-5]?\d:\d\d([.,]\d+)?")
_FIELD_SYMBOLS = {"year": "Y", "month": "M", "day": "D", "hour": "h", "minute": "m", "second": "s", "fraction": "f"}
_FIELD_LABELS = {"name": "Month", "weekday": "Weekday", "nth": "th", "quarter": "n", "offset": "±zone", "point": ".0"}


class DatetimeFormat(StoredModel):
    tokens: DatetimeTokens = stored_as("pieces")
    order: DateOrder = stored_as("order")
    pivot_year: int = stored_as("first_year")
    month_names: tuple[str, ...] = stored_as("months", ())
    utc_offset: int | None = stored_as("offset", None)
    """The most common offset, in ticks. Cells with another offset are converted to it, or to `time_zone`."""
    time_zone: str | None = stored_as("zone", None)
    sub_hour_format: Literal["", "m:ss", "mm:ss"] = stored_as("under_an_hour", "")
    """The format of durations that omit a zero hour, such as 59:12 beside 1:02:33."""

    @classmethod
    def fit(cls, texts: Sequence[str], order: DateOrder) -> DatetimeFormat | None:
        """Return the most common format among those `texts` that are dates or times, or None if none is."""
        base_format = cls._fit_modal_format(texts, order)
        if base_format is None or base_format.has_date:
            return base_format
        sub_hour_texts = list(filter(_SUB_HOUR_PATTERN.fullmatch, texts))
        if not sub_hour_texts or not any(text.count(":") == 2 for text in texts):
            return base_format
        duration_format = cls._fit_modal_format(list(map(_prepend_zero_hour, texts)), order)
        assert duration_format is not None
        duration_format = replace(duration_format, sub_hour_format="mm:ss" if min(sub_hour_texts)[0] == "0" else "m:ss")
        # Under the wrong format, the cells with one colon are far from those with two.
        results = [(candidate, candidate.parse_texts(texts)) for candidate in (duration_format, base_format)]
        return min(results, key=lambda result: ((result[1] == NAT).sum(), parser.compute_span(result[1])))[0]

    @classmethod
    def _fit_modal_format(cls, texts: Sequence[str], order: DateOrder) -> DatetimeFormat | None:
        mask_counts = Counter(mask_digits(texts)).most_common()
        token_counts = [(tokens, count) for mask, count in mask_counts if (tokens := parser.tokenize_mask(mask, order))]
        if not token_counts:
            return None
        variants = _select_layout_variants(token_counts)
        has_date = parser.has_date_fields(variants[0])
        years = _PIVOT_YEARS if any(("year", "99") in tokens for tokens, _ in token_counts) else _PIVOT_YEARS[:1]
        results = {year: parser.parse_datetimes(texts, order, year, has_date=has_date) for year in years}
        pivot_year = min(results, key=lambda year: parser.compute_span(results[year][0]))
        ticks, offsets = results[pivot_year]
        has_offset = (ticks != NAT) & (offsets != NAT)
        month_names = [text for tokens in variants for field, text in tokens if field == "name"]
        return cls(
            tokens=_infer_field_widths(variants, ticks[ticks != NAT] // DAY),
            order=order,
            pivot_year=pivot_year,
            month_names=complete_month_names(month_names) if month_names else (),
            utc_offset=mode(offsets[has_offset].tolist()) if has_offset.any() else None,
            time_zone=_infer_time_zone(ticks[has_offset], offsets[has_offset]) if has_date else None,
        )

    @property
    def has_date(self) -> bool:
        return parser.has_date_fields(self.tokens)

    @property
    def resolution(self) -> int:
        """The smallest difference that the format can represent, in ticks."""
        if "fraction" in (fields := dict(self.tokens)):
            return 10 ** max(6 - len(fields["fraction"]), 0)
        units = {"second": SECOND, "minute": MINUTE, "hour": parser.HOUR}
        return next((unit for field, unit in units.items() if field in fields), DAY)

    def __str__(self) -> str:
        return "".join(
            _FIELD_SYMBOLS.get(field, "") * len(text) or _FIELD_LABELS.get(field, text) for field, text in self.tokens
        )

    def parse_texts(self, texts: Sequence[str]) -> TickArray:
        """Return the local time of each text in the column's time zone. `texts` may be in any supported format."""
        if self.sub_hour_format:
            texts = list(map(_prepend_zero_hour, texts))
        ticks, offsets = parser.parse_datetimes(texts, self.order, self.pivot_year, has_date=self.has_date)
        if self.utc_offset is not None:
            has_offset = (ticks != NAT) & (offsets != NAT)
            utc = ticks[has_offset] - offsets[has_offset]
            ticks[has_offset] = _utc_to_local(utc, self.time_zone) if self.time_zone else utc + self.utc_offset
        return ticks

    def format_ticks(self, ticks: TickArray) -> list[str]:
        if not len(ticks):
            return []
        offsets = np.full_like(ticks, self.utc_offset or 0)
        if self.time_zone:
            naive_times, is_dst = pd.DatetimeIndex(ticks.astype("datetime64[us]")), np.ones(len(ticks), bool)
            aware_times = naive_times.tz_localize(self.time_zone, ambiguous=is_dst, nonexistent="shift_forward")
            ticks = _index_to_ticks(aware_times)
            offsets = ticks - _index_to_ticks(aware_times.tz_convert("UTC"))
        days, times = np.divmod(ticks, DAY) if self.has_date else (np.zeros_like(ticks), ticks)
        months, fields = parser.days_to_months(days), dict(self.tokens)
        hour, minute = np.divmod(times // MINUTE, 60)
        values_by_field = {
            "year": months // 12 + 1970,
            "quarter": months % 12 // 3 + 1,
            **dict.fromkeys(("month", "name"), months % 12 + 1),
            **dict.fromkeys(("day", "nth"), days - parser.months_to_days(months) + 1),
            "weekday": (days + parser.EPOCH_WEEKDAY) % 7,
            "hour": (hour + 11) % 12 + 1 if "half" in fields else hour,
            "half": hour // 12,
            "minute": minute if "hour" in fields else hour * 60 + minute,
            "second": times // SECOND % 60,
            "fraction": times % SECOND,
            "offset": offsets // MINUTE,
        }
        field_texts = []
        for field, template in self.tokens:
            unique_values, inverse = np.unique(values_by_field.get(field, np.zeros_like(ticks)), return_inverse=True)
            unique_texts = [self._format_field(field, template, value) for value in unique_values.tolist()]
            field_texts.append(np.array(unique_texts, dtype=object)[inverse])
        texts = list(map("".join, zip(*field_texts, strict=True)))
        if self.sub_hour_format:
            zero_hour_pattern = re.compile(r"^0+:0?" if self.sub_hour_format == "m:ss" else r"^0+:")
            return [zero_hour_pattern.sub("", text) for text in texts]
        return texts

    def _format_field(self, field: str, template: str, value: int) -> str:
        match field:
            case "":
                return template
            case "point":
                return ".0"
            case "name":
                return self.month_names[value - 1]
            case "weekday":
                return match_case(template, WEEKDAY_NAMES[value][: None if len(template) > 5 else 3])
            case "nth":
                return match_case(template, {1: "st", 2: "nd", 3: "rd"}.get(value % 30 % 20, "th"))
            case "half":
                return match_case(template[0], "p" if value else "a") + template[1:]
            case "fraction":
                return f"{value:06}000"[: len(template)]
            case "offset" if template in "Zz" and not value:
                return template
            case "offset":
                hour_mask, colon, _ = (template if len(template) > 1 else "+99:99")[1:].partition(":")
                minutes = f"{colon}{abs(value) % 60:02}" if colon or len(hour_mask) == 4 else ""
                return f"{'-' if value < 0 else '+'}{abs(value) // 60:0{min(len(hour_mask), 2)}}{minutes}"
            case _:
                return str(value % 100 if (field, template) == ("year", "99") else value).zfill(len(template))


def _prepend_zero_hour(text: str) -> str:
    return f"00:{'0' * (text[1] == ':')}{text}" if _SUB_HOUR_PATTERN.fullmatch(text) else text


def _select_layout_variants(token_counts: list[tuple[DatetimeTokens, int]]) -> list[DatetimeTokens]:
    """Return the tokenizations of the most detailed common layout. Variants of a layout differ only in field text."""
    layouts = {tokens: tuple(field or text for field, text in tokens) for tokens, _ in token_counts}
    layout_counts: Counter[tuple[str, ...]] = Counter()
    for tokens, count in token_counts:
        layout_counts[layouts[tokens]] += count
    candidates = [layout for layout, count in layout_counts.most_common() if 4 * count >= max(layout_counts.values())]
    best_layout = max(candidates, key=lambda layout: len((_FIELD_SYMBOLS.keys() - {"month"}) & set(layout)))
    return [tokens for tokens, layout in layouts.items() if layout == best_layout]


def _infer_field_widths(variants: list[DatetimeTokens], days: np.ndarray) -> DatetimeTokens:
    """Return `variants[0]` with inferred zero padding. A day or month that is never below 10 follows the other."""
    unpadded_fields = {field for tokens in variants for field, text in tokens if text == "9"} - {""}
    if unpadded_fields & {"month", "day"}:
        months = parser.days_to_months(days)
        indices_by_field = {"month": months % 12, "day": days - parser.months_to_days(months)}
        unpadded_fields |= {field for field, indices in indices_by_field.items() if (indices >= 9).all()}
    templates = {"hour": "99"} | dict.fromkeys(unpadded_fields, "9")
    templates["fraction"] = max((dict(tokens).get("fraction", "") for tokens in variants), key=len)
    return tuple((field, templates.get(field, text)) for field, text in variants[0])


def _infer_time_zone(ticks: TickArray, offsets: TickArray) -> str | None:
    """Return a time zone whose daylight saving time explains `offsets`, if they take two values."""
    if len(set(offsets.tolist())) != 2:
        return None
    return next((zone for zone in _DST_ZONES if (_utc_to_local(ticks - offsets, zone) == ticks).all()), None)


def _utc_to_local(ticks: TickArray, time_zone: str) -> TickArray:
    return _index_to_ticks(pd.DatetimeIndex(ticks.astype("datetime64[us]"), tz="UTC").tz_convert(time_zone))


def _index_to_ticks(times: pd.DatetimeIndex) -> TickArray:
    """Return the local time of each of the timezone-aware `times`."""
    return times.tz_localize(None).as_unit("us").to_numpy().astype(np.int64)
