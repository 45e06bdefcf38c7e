"""The grid that a datetime column's values lie on: quarter hours, business hours, weekdays, the first of a month."""

import math
from typing import Self

import numpy as np

from ctsyn_core.serialization.keys import StoredModel, stored_as
from ctsyn_core.table.column_types.datetime import parser
from ctsyn_core.table.column_types.datetime.datetime_format import DatetimeFormat
from ctsyn_core.table.column_types.datetime.parser import DAY, HOUR, TickArray, days_to_months, months_to_days
from ctsyn_core.table.column_types.numeric.precision import find_common_stride, is_significant

_MEAN_DAYS_PER_MONTH = 365.2425 / 12


class DatetimeGrid(StoredModel):
    """Values are `offset + k * stride` ticks, restricted further by each field that is not None."""

    stride: int = stored_as("stride")
    offset: int = stored_as("offset", 0)
    hour_range: tuple[int, int] | None = stored_as("hours", None)
    """A half-open range of hours of the day."""
    weekdays: tuple[int, ...] | None = stored_as("weekdays", None)
    day_range: tuple[int, int] = stored_as("within", (0, 0))
    """The first and last day of the observed months, which bound any shift to one of `weekdays`."""
    monthly_schedule: tuple[int, int, int] | None = stored_as("monthly", None)
    """`(month stride, month offset, day index)`, where a day index of -1 is the last day of the month."""

    @classmethod
    def fit(cls, ticks: TickArray, datetime_format: DatetimeFormat) -> Self:
        resolution, fields = datetime_format.resolution, dict(datetime_format.tokens)
        ticks = np.unique(ticks // resolution) * resolution
        stride, offset = (resolution * count for count in find_common_stride(ticks // resolution))
        if datetime_format.has_date and not (ticks % DAY).any():
            stride, offset = DAY, 0
        stride = math.gcd(stride, DAY)
        if not datetime_format.has_date:
            return cls(stride=stride, offset=offset % stride)
        days, hours = np.unique(ticks // DAY), ticks % DAY // HOUR
        month_resolution = 3 if "quarter" in fields else int("day" not in fields)
        schedule = find_monthly_schedule(days, month_resolution) if stride == DAY else None
        hour_count = int(np.ptp(hours)) + 1
        restricts_hours = stride < DAY and hour_count <= 20 and is_significant(hour_count / 24, len(ticks))
        weekdays = np.unique((days + parser.EPOCH_WEEKDAY) % 7).tolist()
        sample_size = len(days) + (7 if max(weekdays) < 5 else 0)  # The prior favors Monday to Friday.
        restricts_weekdays = not schedule and len(days) >= 6 and is_significant(len(weekdays) / 7, sample_size)
        start_day, end_day = months_to_days(days_to_months(days[[0, -1]]) + np.arange(2)).tolist()
        return cls(
            stride=stride,
            offset=offset % stride,
            hour_range=(int(hours.min()), int(hours.max()) + 1) if restricts_hours else None,
            weekdays=tuple(weekdays) if restricts_weekdays else None,
            day_range=(start_day, end_day - 1),
            monthly_schedule=schedule,
        )

    def round_ticks(self, ticks: TickArray) -> TickArray:
        """Round `ticks` to the grid.

        A value outside `hour_range` or `weekdays` is spread over the allowed hours of its day or days of its week,
        since rounding to the nearest would create spikes at the boundaries, such as 9:00 and Friday.
        """
        if self.monthly_schedule:
            month_stride, month_offset, day_index = self.monthly_schedule
            exact_months = ((ticks - self.offset) / DAY - day_index) / _MEAN_DAYS_PER_MONTH - (day_index < 0)
            months = np.rint((exact_months - month_offset) / month_stride).astype(int) * month_stride + month_offset
            return (months_to_days(months + (day_index < 0)) + day_index) * DAY + self.offset
        stride_counts = (ticks - self.offset + self.stride // 2) // self.stride
        days, times = np.divmod(stride_counts * self.stride + self.offset, DAY)
        if self.hour_range:
            start, end = (hour * HOUR for hour in self.hour_range)
            first_slot = start + (self.offset - start) % self.stride
            slot_count = -((first_slot - end) // self.stride)
            gap_fractions = (times - end) % DAY / (DAY - (end - start))
            spread_times = first_slot + (gap_fractions * slot_count).astype(np.int64) * self.stride
            times = np.where((times < start) | (times >= end), spread_times, times)
        if self.weekdays:
            nearby_days = days[:, None] + np.arange(-3, 4)
            is_allowed = np.isin((nearby_days + parser.EPOCH_WEEKDAY) % 7, self.weekdays)
            is_preferred = is_allowed & (nearby_days >= self.day_range[0]) & (nearby_days <= self.day_range[1])
            ranks = np.where(is_preferred.any(axis=1, keepdims=True), is_preferred, is_allowed).cumsum(axis=1)
            # The low-order digits of `ticks` act as a pseudo-random draw, which keeps rounding deterministic.
            draws = ticks % 1009 % ranks[:, -1]
            days = np.where(is_allowed[:, 3], days, days - 3 + (ranks > draws[:, None]).argmax(axis=1))
        return days * DAY + times


def find_monthly_schedule(unique_days: np.ndarray, month_resolution: int = 0) -> tuple[int, int, int] | None:
    """Return the `DatetimeGrid.monthly_schedule` that the sorted `unique_days` follow, if any.

    `month_resolution` is 1 or 3 if the format has only a month or a quarter, and otherwise 0.
    """
    months = days_to_months(unique_days)
    day_indices = np.unique(unique_days - months_to_days(months))
    is_month_end = (unique_days == months_to_days(months + 1) - 1).all()
    has_fixed_day = is_month_end or (len(day_indices) == 1 and day_indices[0] < 28)
    if not has_fixed_day or (len(unique_days) < 3 and not month_resolution):
        return None
    month_stride = math.gcd(12, int(np.gcd.reduce(months - months[0])))
    if not is_significant(1 / month_stride, len(months) + 2):
        month_stride = max(month_resolution, 1)
    return month_stride, int(months[0] % month_stride), -1 if is_month_end else int(day_indices[0])
