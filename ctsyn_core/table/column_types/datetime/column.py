"""The column type of dates, times of day, timestamps and durations in clock notation."""

import math
from collections.abc import Sequence
from copy import replace
from typing import Any, ClassVar, Self

import numpy as np

from ctsyn_core.serialization.keys import stored_as
from ctsyn_core.table.cells import ColumnCells, normalize_cell
from ctsyn_core.table.column_card import ColumnCard
from ctsyn_core.table.column_types.base import ColumnType, ParseAmbiguity
from ctsyn_core.table.column_types.datetime.date_order import parse_in_best_order
from ctsyn_core.table.column_types.datetime.datetime_format import DatetimeFormat
from ctsyn_core.table.column_types.datetime.day_counts import contains_day_counts, convert_day_counts, format_day_counts
from ctsyn_core.table.column_types.datetime.grid import DatetimeGrid
from ctsyn_core.table.column_types.datetime.notations import DatetimeNotations
from ctsyn_core.table.column_types.datetime.parser import DAY, MINUTE, NAT, SECOND, TickArray, tokenize_mask
from ctsyn_core.table.column_types.quantity import QuantityColumn, is_mostly_parsed, validate_mostly_parsed
from ctsyn_core.table.dtypes import cell_to_text
from ctsyn_core.table.features import FloatArray
from ctsyn_core.table.header_keywords import DATE_WORDS

_MEAN_YEAR = 365.25 * DAY
_SENTINEL_DATES = np.array(["1899-12-30", "1900-01-01", "1970-01-01", "2099-12-31"], "datetime64[us]").view(np.int64)
_DAYS_BY_PRECISION = {"year": 365, "month": 28}
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2

type _ParseResult = tuple[DatetimeFormat | None, TickArray, ParseAmbiguity | None, DatetimeNotations | None]


class DatetimeColumn(QuantityColumn):
    """Encodes a date as days since 1970-01-01 in the column's local time, and a time as seconds."""

    type_name: ClassVar[str] = "datetime"
    display_name: ClassVar[str] = "Date or time"
    card_keys = QuantityColumn.card_keys | {"day_first"}

    datetime_format: DatetimeFormat = stored_as("style")
    grid: DatetimeGrid = stored_as("timetable")
    is_duration: bool = stored_as("duration", False)
    """Whether a time may exceed 24 hours."""
    notations: DatetimeNotations | None = stored_as("notations", None)
    is_day_count: bool = stored_as("day_count", False)
    """Whether the cells are a spreadsheet's serial numbers. `datetime_format` is then ISO 8601."""

    @classmethod
    def detect(cls, cells: ColumnCells, card: ColumnCard) -> Self | None:
        if len(cells.unique_texts) < 2 or cells.dtype.categorical or card.order or contains_day_counts(cells):
            return None
        common_masks = [mask for mask, _ in cells.digit_mask_counts.most_common(5)]
        if not any(tokenize_mask(mask, "dmy") or tokenize_mask(mask, "ymd") for mask in common_masks):
            return None
        datetime_format, ticks, ambiguity, _ = result = _parse_cells(cells, card)
        if not datetime_format or not is_mostly_parsed(cells, ticks != NAT):
            return None
        if ambiguity and ambiguity.default is None and len(cells.unique_texts) <= 6 and cells.unique_ratio <= 0.25:
            return None  # Treating a few values as categories avoids asking the user for the order.
        return None if _may_be_codes(cells, datetime_format, ticks) else cls._fit_values(cells, card, result)

    @classmethod
    def fit(cls, cells: ColumnCells, card: ColumnCard) -> Self:
        _, ticks, _, _ = result = _parse_cells(cells, card)
        validate_mostly_parsed(cells, ticks != NAT, "dates or times")
        return cls._fit_values(cells, card, result)

    @classmethod
    def _fit_values(cls, cells: ColumnCells, card: ColumnCard, parse_result: _ParseResult) -> Self:
        datetime_format, ticks, ambiguity, notations = parse_result
        assert datetime_format is not None
        if card.missing is None:
            is_missing_code = _detect_sentinel_dates(ticks)
        else:
            missing_codes = datetime_format.parse_texts(convert_day_counts(list(map(normalize_cell, card.missing))))
            is_missing_code = np.isin(ticks, missing_codes) & (ticks != NAT)
        is_parsed = (ticks != NAT) & ~is_missing_code
        validate_mostly_parsed(cells, is_parsed | (is_missing_code & is_parsed.any()), "dates or times")
        grid = DatetimeGrid.fit(ticks[is_parsed], datetime_format)
        is_duration = not datetime_format.has_date and bool(ticks.max() >= DAY)
        column = cls(
            datetime_format=datetime_format,
            grid=grid,
            is_duration=is_duration,
            notations=notations,
            is_day_count=contains_day_counts(cells),
            ambiguity=ambiguity,
        )
        return column.fit_statuses_and_bounds(cells, card, is_parsed, is_missing_code)

    @property
    def _ticks_per_unit(self) -> int:
        return DAY if self.datetime_format.has_date else SECOND

    @property
    def scale(self) -> str:
        return "date" if self.datetime_format.has_date else "time"

    @property
    def step(self) -> float:
        return math.gcd(self.grid.stride, self.grid.offset) / self._ticks_per_unit

    @property
    def summary(self) -> str:
        noun = "Times" if not self.datetime_format.has_date else "Timestamps" if self.grid.stride < DAY else "Dates"
        phrases = [f"{noun} as {'day counts' if self.is_day_count else self.datetime_format}"]
        if max(self.datetime_format.resolution, MINUTE) < self.grid.stride < DAY:
            phrases.append(f"every {self.grid.stride / MINUTE:g} minutes")
        if self.grid.hour_range:
            phrases.append("from {}:00 to {}:00".format(*self.grid.hour_range))
        if self.grid.weekdays:
            phrases.append("weekdays only" if self.grid.weekdays == (0, 1, 2, 3, 4) else "on some days of the week")
        return ", ".join(phrases + [str(self.notations)] * bool(self.notations))

    @property
    def note(self) -> str:
        note = f"Each row's {self.notations.label} is learned as a field. " if self.notations else ""
        return (note + super().note).strip()

    @property
    def field_labels(self) -> tuple[str, ...]:
        return (self.notations.label,) if self.notations else ()

    def split_cell(self, text: str) -> dict[str, str]:
        return self.notations.split_text(text) if self.notations and text not in self.missing_codes else {}

    def encode(self, cells: ColumnCells) -> FloatArray:
        """Spread the rows that give only a year or a month over it, or full dates would cluster on its first day."""
        values = super().encode(cells)
        if self.notations and "day" in self.notations.formats:
            spans = [
                _DAYS_BY_PRECISION.get(self.split_cell(text).get("precision", ""), 0) for text in cells.unique_texts
            ]
            values[:, 0] += np.floor(np.arange(len(values)) * _GOLDEN_RATIO % 1 * cells.expand_to_rows(spans, 0))
        return values

    def link_columns(self, column: str, cells: dict[str, ColumnCells], column_types: dict[str, ColumnType]) -> Self:
        """Learn local times, and so working hours, unless other timestamps must stay comparable with these."""
        if not self.notations or self.notations.label != "offset":
            return self
        dates = [fitted for fitted in column_types.values() if isinstance(fitted, DatetimeColumn)]
        if sum(fitted.scale == "date" and fitted.step < 1 for fitted in dates) > 1:
            return self
        local_format = replace(self.datetime_format, utc_offset=None)
        ticks = local_format.parse_texts([text for text in cells[column].unique_texts if self.split_cell(text)])
        grid = DatetimeGrid.fit(ticks[ticks != NAT], local_format)
        changes = {"datetime_format": local_format, "grid": grid, "notations": self.notations.drop_offsets()}
        return self.model_copy(update=changes)

    def convert_texts(self, texts: list[str], notation: str, rng: np.random.Generator) -> list[str]:
        base = self.datetime_format
        target = self.notations.formats.get(notation, base) if self.notations else base
        return target.format_ticks(base.parse_texts(texts) + (target.utc_offset or 0) - (base.utc_offset or 0))

    def get_card_settings(self) -> dict[str, Any]:
        return super().get_card_settings() | self.get_format_hints()

    def get_format_hints(self) -> dict[str, Any]:
        fields = [field for field, _ in self.datetime_format.tokens if field in ("year", "month", "day")]
        return {"day_first": fields[0] == "day"} if fields[2:] == ["year"] else {}

    def parse_texts(self, texts: Sequence[str]) -> FloatArray:
        texts = convert_day_counts(texts) if self.is_day_count else texts
        ticks = self.datetime_format.parse_texts(self.notations.expand_texts(texts) if self.notations else texts)
        return np.where(ticks == NAT, np.nan, ticks / self._ticks_per_unit)

    def parse_user_value(self, cell: Any) -> float:
        if self.datetime_format.order == "ydm" and not isinstance(cell, str):  # Its text has the month first.
            return replace(self, datetime_format=replace(self.datetime_format, order="ymd")).parse_user_value(cell)
        return float(self.parse_texts([normalize_cell(cell_to_text(cell))])[0])

    def round_values(self, values: FloatArray) -> FloatArray:
        return self._round_to_ticks(values) / self._ticks_per_unit

    def format_values(self, values: FloatArray, rng: np.random.Generator) -> list[str]:
        ticks = self._round_to_ticks(values)
        return format_day_counts(ticks // DAY) if self.is_day_count else self.datetime_format.format_ticks(ticks)

    def _round_to_ticks(self, values: FloatArray) -> TickArray:
        whole_units, grid = np.floor(values), self.grid  # Scaled separately, to keep microsecond precision.
        fraction_ticks = np.rint((values - whole_units) * self._ticks_per_unit).astype(np.int64)
        ticks = grid.round_ticks(whole_units.astype(np.int64) * self._ticks_per_unit + fraction_ticks)
        if self.datetime_format.has_date:
            return ticks
        return np.clip(ticks, grid.offset, None if self.is_duration else DAY - grid.stride + grid.offset)


def _parse_cells(cells: ColumnCells, card: ColumnCard) -> _ParseResult:
    """Parse `cells.unique_texts`. The format of dates of mixed precision is that of the finest."""
    if contains_day_counts(cells) and (iso_format := DatetimeFormat.fit(["2000-01-02"], "ymd")):
        return iso_format, iso_format.parse_texts(convert_day_counts(cells.unique_texts)), None, None
    datetime_format, ticks, ambiguity = parse_in_best_order(cells, card.day_first)
    notations = (
        DatetimeNotations.fit(cells, datetime_format) if datetime_format and card.structure is not False else None
    )
    if notations and notations.label == "precision":
        datetime_format = next(iter(notations.formats.values()))
        ticks = datetime_format.parse_texts(notations.expand_texts(cells.unique_texts))
    return datetime_format, ticks, ambiguity, notations


def _may_be_codes(cells: ColumnCells, datetime_format: DatetimeFormat, ticks: TickArray) -> bool:
    """Return whether texts such as "202401", "12/24" or "1.2.10" lack evidence of being dates beyond parsing."""
    fields, has_date_header = dict(datetime_format.tokens), cells.header.contains_any(DATE_WORDS)
    if "offset" in fields and "second" not in fields and not datetime_format.has_date:
        return True  # "09:00-17:00" is a range of times.
    is_compact = "" not in fields and "name" not in fields
    is_year_month = "year" in fields and "month" in fields and "day" not in fields
    if not is_compact and not is_year_month:
        return cells.digit_mask_counts.most_common(1)[0][0] == "9.9.99" and not has_date_header
    ticks = ticks[ticks != NAT]
    if cells.header.denotes_code or len(ticks) < 0.95 * len(cells.value_counts):
        return True
    is_plausible = (ticks >= -70 * _MEAN_YEAR) & (ticks < 130 * _MEAN_YEAR)
    if is_compact and is_plausible.mean() < 0.9:  # A few years can be mistyped.
        return True
    return not has_date_header and (len(ticks) < 5 or (is_compact and is_year_month))


def _detect_sentinel_dates(ticks: TickArray) -> np.ndarray:
    """Return a mask of the conventional "no date" values in `ticks` that are far from all other dates."""
    is_sentinel = np.isin(ticks, _SENTINEL_DATES)
    if not len(other_ticks := ticks[~is_sentinel & (ticks != NAT)]):
        return np.zeros(len(ticks), bool)
    min_gap = max(np.ptp(other_ticks) / 3, 10 * _MEAN_YEAR)
    return is_sentinel & ((ticks < other_ticks.min() - min_gap) | (ticks > other_ticks.max() + min_gap))
