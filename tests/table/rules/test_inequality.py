import numpy as np
import pandas as pd
import pytest


def test_date_chain_with_blanks_is_transitively_reduced(fit_copula, rng):
    rows = pd.DataFrame({"born": pd.Timestamp("1950-01-01") + pd.to_timedelta(rng.integers(0, 9000, 120), "D")})
    rows["ordered"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, 120), "D")
    rows["sent"] = (rows.ordered + pd.to_timedelta(rng.integers(0, 4, 120), "D")).mask(rng.random(120) < 0.2)
    rows["arrived"] = (rows.sent + pd.to_timedelta(rng.integers(1, 9, 120), "D")).mask(rng.random(120) < 0.2)
    model = fit_copula(rows)
    synthetic = model.sample()
    assert sorted(model.rule_texts) == [
        "arrived is blank whenever sent is blank",
        "ordered is never after sent",
        "sent is before arrived",
    ]
    assert (synthetic.arrived - synthetic.sent).dt.days.dropna().between(1, 8).all()
    assert synthetic.arrived[synthetic.sent.isna()].isna().all()
    assert synthetic.arrived.isna().mean() == pytest.approx(rows.arrived.isna().mean(), abs=0.08)
    assert synthetic.arrived.max() <= rows.arrived.max()


def test_inequality_holds_between_times_of_day(fit_copula, rng):
    start = rng.integers(32, 64, 60) * 15
    minutes = {"opens": start, "closes": start + rng.integers(1, 8, 60) * 15}
    rows = pd.DataFrame(
        {name: [f"{minute // 60:02}:{minute % 60:02}" for minute in values] for name, values in minutes.items()}
    )
    synthetic = fit_copula(rows.assign(kg=rng.normal(70, 9, 60).round(1))).sample()
    assert (synthetic.opens < synthetic.closes).all()


def test_rejection_preserves_marginals(fit_copula, rng):
    pair = np.sort(rng.uniform(0, 100, (300, 2)).round(1))
    rows = pd.DataFrame({"low bid": pair[:, 0], "high bid": pair[:, 1]})
    rows["tight"] = np.where(pair[:, 1] - pair[:, 0] < rng.uniform(0, 40, 300), "yes", "no")
    model = fit_copula(rows)
    synthetic = model.sample(2000)
    assert model.rule_texts == ["low bid is less than high bid"]
    assert (synthetic["low bid"] < synthetic["high bid"]).all()
    assert (synthetic.tight == "yes").mean() == pytest.approx((rows.tight == "yes").mean(), abs=0.025)
    assert synthetic["low bid"].mean() == pytest.approx(rows["low bid"].mean(), abs=1.5)


def test_columns_with_same_unit_are_comparable_despite_different_steps(fit_copula, rng):
    lent = rng.integers(5, 300, 100) * 1000
    rows = pd.DataFrame({"lent": lent, "owed": (lent * rng.random(100)).astype(int)}).map("£{:,}".format)
    assert fit_copula(rows).rule_texts == ["owed is less than lent"]


@pytest.mark.parametrize("max_occupancy", [0.99, 1.08])
def test_column_with_sparse_support_is_not_derived(fit_copula, rng, max_occupancy):
    seats = rng.choice([150, 180, 189], 120)
    taken = np.minimum(seats, (seats * rng.uniform(0.8, max_occupancy, 120)).astype(int))
    model = fit_copula(pd.DataFrame({"seats": seats, "taken": taken, "fare": rng.gamma(2, 40, 120).round(2)}))
    (rule,) = model.codec.rules
    assert rule.columns == ("taken", "seats")
    assert 0 not in rule.writes


def test_incomparable_quantities_yield_no_inequality(fit_copula, rng):
    size = rng.uniform(1, 10, 200)
    rows = pd.DataFrame({"rooms": size.round(), "rent": (size * rng.uniform(3, 4, 200)).round(2)})
    assert fit_copula(rows).rule_texts == []


def test_measurement_series_yields_no_inequalities(fit_copula, rng):
    series = rng.normal(0.3, 0.2, (100, 15)).cumsum(axis=1) + rng.normal(50, 5, (100, 1))
    assert fit_copula(pd.DataFrame(series.round(2)).add_prefix("band ")).rule_texts == []


def test_tail_of_the_gap_distribution_is_no_exception(fit_copula, rng):
    before = rng.normal(70, 9, 400)
    rows = pd.DataFrame({"kg before": before, "kg after": before + rng.normal(4.6, 2, 400)}).round(1)
    assert 0 < (rows["kg after"] < rows["kg before"]).sum() <= 8
    assert fit_copula(rows).rule_texts == []


def test_due_date_includes_its_whole_day(fit_copula, rng):
    due = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, 100), "D")
    rows = pd.DataFrame({"sent": due + pd.to_timedelta(rng.integers(-86400, 86400, 100), "s"), "due": due})
    model = fit_copula(rows.assign(kg=rng.normal(70, 9, 100).round(1)))
    for where in ({}, {"due": "2024-05-05"}, {"sent": ("2024-03-01", "2024-03-09")}):
        synthetic = model.sample(60, where=where)
        assert set((synthetic.due - synthetic.sent.dt.normalize()).dt.days) == {0, 1}
