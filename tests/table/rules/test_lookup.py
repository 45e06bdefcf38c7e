import numpy as np
import pandas as pd
import pytest


def test_lookup_result_is_operand_of_formula(fit_copula, rng):
    prices = {f"item {letter}": round(rng.uniform(1, 90), 2) for letter in "abcdefghijkl"}
    rows = pd.DataFrame({"item": rng.choice(list(prices), 80), "qty": rng.integers(1, 40, 80)})
    rows = rows.assign(price=rows.item.map(prices), total=lambda df: (df.qty * df.price).round(2))
    synthetic = fit_copula(rows.assign(kg=rng.normal(70, 9, 80).round(1))).sample()
    assert (synthetic.price == synthetic.item.map(prices)).all()
    assert np.allclose(synthetic.total, synthetic.qty * synthetic.price)


def test_lookup_holds_with_values_missing_at_random(fit_copula, shop, rng):
    rows = shop[["city", "country", "price"]].mask(rng.random((200, 3)) < [0.1, 0.1, 0])
    synthetic = fit_copula(rows).sample()
    assert synthetic.dropna().groupby("city").country.nunique().max() == 1
    assert synthetic.country.isna().mean() == pytest.approx(rows.country.isna().mean(), abs=0.05)


def test_lookup_stores_only_entries_that_enough_people_share(fit_copula, rng):
    rows = pd.DataFrame({"job": [f"job {i}" for i in [*range(50), *[0, 1, 2, 3, 4] * 6]]})
    rows["pay"] = rows.job.map(dict(zip(rows.job, rng.integers(20_000, 90_000, 80), strict=True)))
    rows["kg"] = rng.normal(70, 9, 80).round(1)
    (rule,) = fit_copula(rows, columns={"job": {"type": "categorical"}}).codec.rules
    assert {pay for _, pay in rule.expression.table} == set(rows.pay[:5])


def test_constants_of_one_person_yield_no_lookup(fit_copula, rng):
    people = pd.DataFrame({"patient": [f"P{i:03}" for i in range(40)], "area": [f"area {i}" for i in range(40)]})
    people["born"] = pd.Timestamp("1950-01-01") + pd.to_timedelta(rng.integers(0, 15000, 40), "D")
    people["sex"] = rng.choice(["F", "M"], 40)
    rows = people.loc[people.index.repeat(5)].assign(kg=rng.normal(70, 9, 200).round(1))
    card = {"subject": "patient", "columns": {"area": {"type": "categorical", "levels": list(people.area)}}}
    assert fit_copula(rows, **card).rule_texts == []


def test_rare_key_has_no_entry_and_is_generated_only_on_request(fit_copula, rng):
    rows = pd.DataFrame({"job": ["director"] * 2 + [*rng.choice(["clerk", "cook", "nurse"], 98)]})
    rows["pay"] = rows.job.map({"director": 98765, "clerk": 31000, "cook": 28000, "nurse": 35500})
    rows["kg"], rows["cm"] = rng.normal(70, 9, 100).round(1), rng.normal(170, 9, 100).round(1)
    model = fit_copula(rows, columns={"job": {"labels": {"director": "Director"}}})
    assert "98765" not in model.codec.model_dump_json()
    assert set(model.sample().job) == {"clerk", "cook", "nurse"}
    assert set(model.sample(5, where={"job": "director"}).job) == {"director"}


def test_two_key_lookup_passes_through_conditions_and_imputation(fit_copula, rng):
    rows = pd.DataFrame({"size": rng.choice(list("SML"), 150), "zone": rng.choice(list("abcd"), 150)})
    fees = dict(zip(sorted(set(rows["size"] + rows.zone)), np.arange(12) * 1.25 + 3, strict=True))
    rows["fee"] = (rows["size"] + rows.zone).map(fees)
    model = fit_copula(rows := rows.assign(kg=rng.normal(70, 9, 150).round(2), cm=rng.normal(70, 9, 150).round(2)))
    synthetic = model.sample(20, where={"fee": fees["Mc"]})
    assert set(synthetic["size"] + synthetic.zone) == {"Mc"}
    for name in ("fee", "zone"):
        pd.testing.assert_frame_equal(model.impute(rows.assign(**{name: rows[name].mask(rows.index < 20)})), rows)
