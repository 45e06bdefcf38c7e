import numpy as np
import pandas as pd
import pytest


def test_zero_follows_two_conditions(fit_copula, rng):
    rows = pd.DataFrame({"plan": rng.choice(["free", "pro", "team"], 400), "logins": rng.poisson(1.2, 400)})
    rows["fee"] = (5 + rng.gamma(2, 9, 400).round(2)) * (rows.plan != "free") * (rows.logins > 0)
    rows["age"], rows["km"] = rng.integers(18, 80, 400), rng.gamma(2, 9, 400).round(1)
    model = fit_copula(rows)
    synthetic = model.sample(1000)
    assert ((synthetic.fee == 0) == ((synthetic.plan == "free") | (synthetic.logins == 0))).all()
    assert model.generator.sample_count < 1100


def test_blanks_zeros_and_not_applicable_levels_follow_their_conditions(fit_copula, rng):
    row_count = 300
    rows = pd.DataFrame({"age": rng.integers(5, 70, row_count), "smokes": rng.choice(["yes", "no"], row_count)})
    rows["job"] = pd.Series(rng.choice(["clerk", "cook", "nurse"], row_count)).mask(rows.age < 20)
    rows["cigarettes"] = rng.integers(1, 40, row_count) * (rows.smokes == "yes")
    rows["line"] = rng.choice(["fibre", "copper", "offline"], row_count)
    rows["backup"] = np.where(rows.line == "offline", "No service", rng.choice(["Yes", "No"], row_count))
    rows["speed"] = rng.uniform(5, 900, row_count).round().astype(float)
    rows.loc[(rows.line == "offline") | (rng.random(row_count) < 0.1), "speed"] = np.nan
    rows["order id"] = [f"SO-{n}" for n in rng.permutation(row_count) + 10_000]
    rows.loc[rows.smokes == "no", "order id"] = None
    model = fit_copula(rows)
    synthetic = model.sample(800)
    assert (synthetic.job.isna() == (synthetic.age < 20)).all()
    assert ((synthetic.cigarettes == 0) == (synthetic.smokes == "no")).all()
    assert ((synthetic.backup == "No service") == (synthetic.line == "offline")).all()
    assert (synthetic["order id"].isna() == (synthetic.smokes == "no")).all()
    assert synthetic.speed[synthetic.line == "offline"].isna().all()
    assert synthetic.speed.isna().mean() == pytest.approx(rows.speed.isna().mean(), abs=0.05)
    assert 'speed is blank whenever line is "offline"' in model.rule_texts


def test_blank_follows_two_conditions(fit_copula, rng):
    rows = pd.DataFrame({"sex": rng.choice(["F", "M"], 300), "age": rng.integers(1, 50, 300)})
    rows["births"] = pd.Series(rng.integers(0, 9, 300)).mask((rows.sex == "M") | (rows.age < 15))
    synthetic = fit_copula(rows.assign(kg=rng.normal(70, 9, 300).round(1))).sample()
    assert synthetic.births[(synthetic.sex == "M") | (synthetic.age < 15)].isna().all()


def test_flag_stays_unset_in_group_where_it_never_occurs(fit_copula, rng):
    rows = pd.DataFrame({"sex": rng.choice(["F", "M"], 300), "kg": rng.normal(70, 9, 300).round(2)})
    rows["pregnant"] = np.where((rows.sex == "F") & (rng.random(300) < 0.3), "yes", "no")
    synthetic = fit_copula(rows).sample(1000)
    assert set(synthetic.pregnant[synthetic.sex == "M"]) == {"no"}
    assert (synthetic.pregnant == "yes").mean() == pytest.approx((rows.pregnant == "yes").mean(), abs=0.04)


@pytest.mark.parametrize("target", ["", "event"])
def test_censoring_occurs_only_at_the_last_week(fit_copula, rng, target):
    weeks = np.ceil(rng.exponential(90, 300)).astype(int)
    rows = pd.DataFrame({"week": np.minimum(weeks, 52), "event": (weeks <= 52).astype(int)})
    rows.loc[:5, ["week", "event"]] = 52, 1
    rows["age"], rows["kg"] = rng.integers(18, 80, 300), rng.normal(70, 9, 300).round(1)
    synthetic = fit_copula(rows, target=target).sample()
    assert set(synthetic.week[synthetic.event == 0]) == {52}


def test_saturated_values_are_enforced_but_not_masked(fit_copula, rng):
    rows = pd.DataFrame({"area": rng.uniform(0, 1000, 500).round(1)})
    rows["signal"] = np.minimum(rows.area * rng.uniform(1, 1.15, 500) / 7, 100).round(2)
    model = fit_copula(rows)
    (rule,) = [rule for rule in model.codec.rules if rule.kind == "when"]
    assert rule.text.startswith("signal is 100 whenever area is at least")
    assert not np.isnan(model.codec.encode(rows)).any()
    assert not model.codec.find_violations(model.sample())[rule.text].any()


def test_trend_yields_no_implication(fit_copula, rng):
    rows = pd.DataFrame({"age": rng.integers(10, 80, 400)})
    rows["credit"] = rng.integers(1, 900, 400) * (rng.random(400) < 1 / (1 + np.exp((50 - rows.age) / 8)))
    assert fit_copula(rows).rule_texts == []


def test_exception_is_reported_in_a_note(fit_copula, shop):
    shop.loc[shop.delivery.eq("pickup").idxmax(), "km"] = 12.5
    (note,) = fit_copula(shop).codec.notes
    assert note.startswith('The rule "km is blank exactly when delivery is "pickup"" is broken by 1 of the 200')


def test_category_that_shifts_a_measurement_is_not_derived_from_it(fit_copula, rng):
    rows = pd.DataFrame({"smoker": rng.choice(["no", "yes"], 300, p=[0.7, 0.3])})
    rows["charges"] = (rng.uniform(0, 30, 300) + 20 * (rows.smoker == "yes")).round(2)
    assert fit_copula(rows).rule_texts == []
