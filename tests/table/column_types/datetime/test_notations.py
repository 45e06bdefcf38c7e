from datetime import UTC, date, datetime, timedelta, timezone

import pandas as pd
import pytest

DAYS = [date(1990, 1, 1) + timedelta(index * 7919 % 9000) for index in range(90)]
ZONES = [timezone(timedelta(minutes=minutes)) for minutes in (0, 330, -480)]


@pytest.mark.parametrize(
    "formats",
    [("%Y-%m-%d", "%Y-%m", "%Y"), ("%d.%m.%Y", "%m.%Y", "%Y"), ("%d %B %Y", "%B %Y"), ("%Y-%m", "%Y", "%Y", "%Y")],
)
def test_mixed_precision_round_trips(fit_column, formats):
    cells = [day.strftime(formats[index % len(formats)]) for index, day in enumerate(DAYS)]
    column = fit_column(cells)
    assert column.card.type == "datetime"
    assert column.round_trip() == cells


def test_years_do_not_make_full_dates_cluster_on_new_year(fit_copula):
    cells = [str(day) if index % 3 == 0 else str(1990 + index % 4) for index, day in enumerate(DAYS)]
    synthetic = fit_copula(pd.DataFrame({"published": cells})).sample(300).published
    assert synthetic[synthetic.str.len() == 10].str.endswith("-01-01").mean() < 0.05


def test_offsets_keep_local_working_hours(fit_copula):
    times = [
        datetime(day.year, day.month, day.day, 9 + index % 8, tzinfo=ZONES[index % 3]) for index, day in enumerate(DAYS)
    ]
    rows = pd.DataFrame({"at": [time.isoformat() for time in times], "pages": range(0, 900, 10)})
    synthetic = fit_copula(rows).sample(200)["at"].map(datetime.fromisoformat)
    assert {time.tzinfo for time in synthetic} == set(ZONES)
    assert {time.hour for time in synthetic} <= set(range(9, 17))


def test_timestamps_with_different_offsets_keep_their_order(fit_copula, rng):
    starts = [
        datetime(2024, 1, 1, tzinfo=UTC) + timedelta(minutes=int(minute)) for minute in rng.integers(0, 10**5, 90)
    ]
    times = {
        "departure": starts,
        "arrival": [start + timedelta(minutes=int(rng.integers(60, 400))) for start in starts],
    }
    rows = pd.DataFrame(
        {name: [time.astimezone(rng.choice(ZONES)).isoformat() for time in times[name]] for name in times}
    )
    synthetic = fit_copula(rows).sample(200).apply(pd.to_datetime, utc=True)
    assert (synthetic.arrival - synthetic.departure).between(timedelta(0), timedelta(hours=8)).all()


def test_year_day_month_is_a_date(fit_column):
    column = fit_column(cells := [f"{day:%Y/%d/%m}" for day in DAYS])
    assert column.values[:, 0].tolist() == [(day - date(1970, 1, 1)).days for day in DAYS]
    assert column.round_trip() == cells
    assert column.codec.encode_value("x", date(1970, 1, 2)) == column.codec.encode_value("x", "1970/02/01") == (0, 1)


def test_range_of_times_is_not_a_time_with_an_offset(fit_column):
    cells = [f"{8 + index % 4:02}:{index % 3 * 15:02}-{13 + index % 7}:00" for index in range(84)]
    assert [feature.scale for feature in fit_column(cells).features] == ["time", "time"]


@pytest.mark.parametrize(
    "formats",
    [
        ["%Y-%m-%d %H:%M JST", "%Y-%m-%d %H:%M CET", "%Y-%m-%d %H:%M MST"],
        ["%d/%b/%Y:%H:%M:%S +0530", "%d/%b/%Y:%H:%M:%S -0700", "%d/%b/%Y:%H:%M:%S +0000"],
        ["%Y-%m-%d", "%Y-%m-00", "%Y-00-00"],
        ["%Y年%m月"],
    ],
)
def test_each_row_keeps_its_notation(fit_column, formats):
    times = pd.date_range("1990-01-01 08:07", periods=60, freq="2999h")
    cells = [time.strftime(formats[index % len(formats)]) for index, time in enumerate(times)]
    column = fit_column(cells)
    assert column.card.type == "datetime"
    assert column.round_trip() == cells
