import pandas as pd


def test_date_determines_weekday_month_and_quarter(fit_copula, rng):
    def make_calendar_table(dates):
        parts = {
            "Day": dates.dt.day_name(),
            "Month": dates.dt.month,
            "Quarter": "Q" + dates.dt.quarter.astype(str),
        }
        return pd.DataFrame({"date": dates, "Year": dates.dt.year} | parts)

    rows = make_calendar_table(pd.Series(pd.Timestamp("2022-01-01") + pd.to_timedelta(rng.integers(0, 1000, 150), "D")))
    synthetic = fit_copula(rows.assign(kg=rng.normal(70, 9, 150).round(1))).sample(where={"Day": "Friday"})
    assert set(synthetic.Day) == {"Friday"}
    pd.testing.assert_frame_equal(synthetic.drop(columns="kg"), make_calendar_table(synthetic.date))
