import datetime as dt
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctsyn_core.errors import CTSynError
from ctsyn_core.table.card import TableCard
from ctsyn_core.table.columns import ColumnCodec
from ctsyn_core.table.files import read_table

FORMATS = [
    *("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y%m%d", "%d-%b-%y", "%B %d, %Y", "%m/%y", "%Y-%m"),
    *("%A %d %B %Y", "%Y-%m-%dT%H:%M:%S+05:30", "%Y-%m-%d %H:%M:%S.%fZ", "%m/%d/%Y %I:%M %p", "%Y%m%d%H%M%S"),
    *("%Y%m%d.0", "%H:%M", "%I:%M:%S %p"),
]
UNAMBIGUOUS_TIMES = [
    dt.datetime(2021, 3, 25, 1, 2, 3, 45),
    dt.datetime(2022, 11, 14, 23, 59),
    dt.datetime(2020, 2, 29, 12),
]


def sample_timestamps(rng, count=80, days=700):
    return pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, days * 86_400, count), "s")


@pytest.mark.parametrize("date_format", FORMATS)
@settings(max_examples=8, derandomize=True, deadline=None)
@given(st.lists(st.datetimes(dt.datetime(1990, 1, 1), dt.datetime(2035, 1, 1)), min_size=3, max_size=30))
def test_formats_round_trip(fit_column, date_format, times):
    cells = [time.strftime(date_format) for time in UNAMBIGUOUS_TIMES + times]
    column = fit_column(cells, "date")
    assert column.round_trip() == cells
    assert all(
        dt.datetime.strptime(cell, date_format).strftime(date_format) == cell for cell in column.sample_cells(10)
    )
    parsed_times = [dt.datetime.strptime(cell, date_format) for cell in cells]
    if column.features[0].scale == "date":
        expected = [(time - dt.datetime(1970, 1, 1)) / dt.timedelta(days=1) for time in parsed_times]
    else:
        expected = [(time - dt.datetime(1900, 1, 1)).seconds for time in parsed_times]
    np.testing.assert_allclose(column.values[:, 0], expected, rtol=1e-14)


@pytest.mark.parametrize(
    ("cells", "day", "expected_text"),
    [
        (["1/25/2024", "11/3/2024", "12/14/2024"], "2024-07-04", "7/4/2024"),
        (["10/25/2024", "11/3/2024", "12/14/2024"], "2024-07-04", "7/4/2024"),
        (["3. März 2024", "14. Mai 2024", "2. Juni 2024"], "2024-12-04", "4. Dezember 2024"),
        (["03JAN2024", "14FEB2024", "02MAR2024"], "2024-12-04", "04DEC2024"),
        (["May 1st, 2024", "June 12th, 2024", "July 23rd, 2024"], "2024-08-22", "August 22nd, 2024"),
        (["Q1 2023", "Q3 2023", "Q2 2024"], "2024-10-09", "Q4 2024"),
        (["2024-01-31", "2024-02-29", "2024-04-30"], "2024-03-20", "2024-03-31"),
        (["01/02/2022", "01/07/2023", "01/03/2024"], "2023-04-05", "01/04/2023"),
    ],
)
def test_new_date_uses_column_format(fit_column, cells, day, expected_text):
    column = fit_column(cells)
    assert column.decode([column.codec.encode_value("x", dt.date.fromisoformat(day))[1]]) == [expected_text]


def test_two_digit_birth_years_keep_their_order(fit_column):
    assert (np.diff(fit_column(["14/03/35", "15/03/62", "16/03/99", "17/03/04"]).values[:, 0]) > 0).all()


def test_daylight_saving_offsets_are_preserved(fit_column, rng):
    cells = [time.isoformat() for time in sample_timestamps(rng).tz_localize("UTC").tz_convert("Europe/Berlin")]
    column = fit_column(cells)
    assert column.round_trip() == cells
    assert all(pd.Timestamp(cell).tz_convert("Europe/Berlin").isoformat() == cell for cell in column.sample_cells(50))


def test_mixed_utc_offsets_preserve_instants(fit_column, rng):
    zones = ["+09:00", "+09:00", "-03:00", "+00:00"] * 20
    cells = [time.isoformat() + zone for time, zone in zip(sample_timestamps(rng), zones, strict=True)]
    assert list(map(pd.Timestamp, fit_column(cells).round_trip())) == list(map(pd.Timestamp, cells))


def test_business_hours_are_preserved_without_boundary_spikes(fit_column, rng):
    times = sample_timestamps(rng, 600).floor("15min")
    times = times[(times.day_of_week < 5) & (times.hour >= 9) & (times.hour < 17)]
    generated = pd.to_datetime(fit_column(times.strftime("%Y-%m-%d %H:%M").tolist()).sample_cells(3000))
    assert set(generated.minute) == {0, 15, 30, 45}
    for counts, expected in ((Counter(generated.day_of_week), range(5)), (Counter(generated.hour), range(9, 17))):
        assert set(counts) == set(expected)
        assert max(counts.values()) < 1.35 * min(counts.values())


def test_only_durations_exceed_24_hours(fit_column):
    assert fit_column(["26:30:00", "3:10:05", "11:00:41"]).decode([30 * 3600]) == ["30:00:00"]
    assert fit_column(["23:59", "03:10", "11:01"]).decode([86_399]) == ["23:59"]


def test_sentinel_dates_become_statuses(fit_column, rng):
    column = fit_column([*sample_timestamps(rng).strftime("%Y-%m-%d"), "9999-12-31", "1900-01-01", "TBC"])
    assert column.features[1].levels == ("filled", "1900-01-01", "9999-12-31", "TBC")


AMBIGUOUS_CSV_TEMPLATE = "a,b\n01/02/2024,{}\n05/11/2024,{}\n09/04/2024,{}\n"


@pytest.mark.parametrize(("other_date", "day_first"), [("25/03/2024", True), ("03/25/2024", False)])
def test_another_column_resolves_date_order(other_date, day_first):
    rows = read_table(AMBIGUOUS_CSV_TEMPLATE.format(other_date, "01/01/2024", "02/01/2024").encode(), name="table.csv")
    assert ColumnCodec.fit(rows).card.columns["a"].day_first is day_first


def test_few_ambiguous_dates_are_categorical(fit_column):
    assert fit_column(["01/02/2024", "05/11/2024", "09/04/2024"] * 10).card.type == "categorical"


def test_ambiguous_date_order_raises_until_card_sets_it():
    rows = read_table(AMBIGUOUS_CSV_TEMPLATE.format("x", "y", "z").encode(), name="table.csv")
    card = TableCard.infer(rows)
    with pytest.raises(CTSynError, match=r'"01/02/2024" in line 2, column "a".*"day_first"'):
        ColumnCodec.fit(rows, card)
    codec = ColumnCodec.fit(rows, card.with_column("a", day_first=False))
    assert codec.encode(rows)[0, 0] == codec.encode_value("a", "2024-01-02")[1]


def test_sub_hour_durations_omit_zero_hour(fit_column):
    times = ["59:12", "1:02:33", "9:05", "48:00", "1:15:09", "2:00:00"]
    column = fit_column(times)
    assert column.values[:3, 0].tolist() == [3552, 3753, 545]
    assert column.round_trip() == times
    assert fit_column(["09:30", "10:15:30", "11:00", "09:45:10", "12:10"]).values[0, 0] == 34_200


@pytest.mark.parametrize("zone", ["GMT+1", "GMT-10", "UTC+5:30", "+0530"])
def test_utc_offset_format_round_trips(fit_column, zone):
    cells = [f"2024/05/{day:02} {day % 12 + 1}:34:{day + 10} PM {zone}" for day in range(1, 20)]
    column = fit_column(cells)
    assert column.card.type == "datetime"
    assert column.round_trip() == cells


def test_dates_in_conflicting_orders_raise_ambiguity_error():
    rows = pd.DataFrame({"date": ["13/01/2024", "14/01/2024", "01/15/2024", "01/16/2024"]})
    with pytest.raises(CTSynError, match='"day_first"'):
        ColumnCodec.fit(rows, TableCard(columns={"date": {"type": "datetime"}}))
