import numpy as np
import pandas as pd
import pytest

from ctsyn_core.errors import CTSynError
from ctsyn_core.sampling.request import compute_top_up_counts, parse_where


@pytest.mark.parametrize(
    ("where", "predicate"),
    [
        ({"city": "Graz", "age": (40, 42)}, lambda rows: (rows.city == "Graz") & rows.age.between(40, 42)),
        ({"age": "33", "qty": {5, 9}}, lambda rows: (rows.age == 33) & rows.qty.isin([5, 9])),
        ({"age": [(None, 12), (77, None)]}, lambda rows: ~rows.age.between(13, 76)),
        ({"country": "AT", "group": "young"}, lambda rows: (rows.city == "Graz") & (rows.age < 20)),
        ({"paid_voucher": 1}, lambda rows: (rows.paid_voucher == 1) & (rows.paid_card == 0)),
        ({"paid_card": 0}, lambda rows: rows.paid_card == 0),
        ({"km": None}, lambda rows: rows.km.isna() & (rows.delivery == "pickup")),
        ({"km": (10, 12)}, lambda rows: rows.km.between(10, 12)),
        ({"sent": ("2024-03-01", "2024-03-31")}, lambda rows: rows.sent.between("2024-03-01", "2024-03-31")),
        ({"sent": "2024-03-06"}, lambda rows: (rows.sent == "2024-03-06") & (rows.ordered > "2024-02-24")),
        (
            {"ordered": pd.Timestamp("2024-03-01"), "sent": "2024-03-06"},
            lambda rows: (rows.ordered == "2024-03-01") & (rows.sent == "2024-03-06"),
        ),
    ],
)
def test_conditions_hold_with_a_high_acceptance_rate(fit_copula, shop, where, predicate):
    model = fit_copula(shop)
    synthetic = model.sample(100, where=where)
    assert len(synthetic) == 100
    assert predicate(synthetic).all()
    assert not any(mask.any() for mask in model.codec.find_violations(synthetic).values())
    assert model.generator.sample_count < 180


def test_range_bounds_are_as_probable_as_interior_values(fit_copula, shop, rng):
    model = fit_copula(shop[["qty", "price", "km"]])
    model.generator = lambda count, conditions: np.column_stack(
        [rng.uniform(*conditions[0][0], count), rng.uniform(1, 50, (count, 2)), np.zeros(count)]
    )
    assert model.sample(900, where={"qty": (5, 7)}).qty.value_counts(normalize=True).min() > 0.29


def test_condition_on_a_derived_column_is_satisfied_by_rejection(fit_copula, shop):
    assert fit_copula(shop).sample(50, where={"total": (300, 400)}).total.between(300, 400).all()


def test_conditions_on_ordinal_datetime_and_constant_columns(fit_copula, rng):
    rows = pd.DataFrame({"size": rng.choice(["small", "medium", "large", ""], 90), "site": "North"})
    rows["seen"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 10**6, 90), "s")
    model = fit_copula(rows, columns={"size": {"type": "ordinal", "order": ["small", "medium", "large"]}})
    synthetic = model.sample(80, where={"size": ("medium", None), "seen": "2024-01-05", "site": "North"})
    assert set(synthetic["size"]) == {"medium", "large"}
    assert set(synthetic.seen.dt.day) == {5}
    assert synthetic.seen.dt.hour.max() > 12
    with pytest.raises(CTSynError, match="different constant"):
        model.sample(5, where={"site": "South"})


@pytest.mark.parametrize(
    ("where", "reason"),
    [
        ({"town": "Graz"}, "no column"),
        ({"order id": "SO-10001"}, "identifier"),
        ({"order id": ("SO-10001", None)}, "identifier"),
        ({"city": "Rome"}, "no value"),
        ({"city": ("Bonn", "Lyon")}, "no order"),
        ({"city": []}, "allows no value"),
        ({"age": (200, 300)}, "at least 10 and at most 80"),
        ({"age": (50, 40)}, "lower bound first"),
        ({"age": (1, 2, 3)}, "two bounds"),
        ({"age": 40.5}, "cannot hold"),
        ({"age": ""}, "no blanks"),
        ({"city": "Graz", "country": "FR"}, "city decides country"),
        ({"age": 15, "group": "senior"}, "age decides group"),
        ({"delivery": "pickup", "km": (5, 50)}, "km is blank exactly when"),
        ({"paid_cash": 1, "paid_card": 1}, "Exactly one of"),
        ({"ordered": "2024-03-05", "sent": "2024-03-01"}, "ordered is never after sent"),
        ({"qty": 1, "total": (500, None)}, 'violate the condition on "total"'),
        ("age=3", "must map columns"),
    ],
)
def test_unsatisfiable_condition_raises_with_reason(fit_copula, shop, where, reason):
    shop["order id"] = [f"SO-{10_000 + index}" for index in range(200)]
    with pytest.raises(CTSynError, match=reason):
        fit_copula(shop).sample(10, where=where)


def test_balance_is_exact_shuffled_and_combines_with_conditions(fit_copula, shop):
    model = fit_copula(shop)
    synthetic = model.sample(100, balance="delivery", where={"age": (30, 50)})
    assert sorted(synthetic.delivery.value_counts()) == [33, 33, 34]
    assert synthetic.age.between(30, 50).all()
    assert synthetic.delivery[:20].nunique() == 3
    synthetic = model.sample(11, balance={"country": {"AT": 0.5, "DE": 0.26, "FR": 0.24}})
    assert synthetic.country.value_counts().to_dict() == {"AT": 5, "DE": 3, "FR": 3}
    synthetic = model.sample(10, balance="city", where={"city": ["Bonn", "Graz"]})
    assert synthetic.city.value_counts().to_dict() == {"Bonn": 5, "Graz": 5}


@pytest.mark.parametrize(
    ("balance", "reason"),
    [
        ("price", "no classes"),
        (["city", "group"], "one column"),
        ({"city": {"Bonn": -1}}, "0 or more"),
        ({"city": {"Bonn": 0}}, "0 or more"),
        ({"delivery": {"pickup": 1}}, "rules out"),
    ],
)
def test_invalid_balance_raises_with_reason(fit_copula, shop, balance, reason):
    with pytest.raises(CTSynError, match=reason):
        fit_copula(shop).sample(10, balance=balance, where={"delivery": "post"})


def test_top_up_counts_equalize_the_classes(fit_copula, shop):
    model = fit_copula(shop)
    counts = compute_top_up_counts(model.codec, shop, "delivery")
    synthetic = model.sample(sum(counts.values()), balance={"delivery": counts})
    assert set(pd.concat([shop, synthetic]).delivery.value_counts()) == {shop.delivery.value_counts().max()}


def test_count_may_be_zero_or_one_but_not_negative(fit_copula, shop):
    model = fit_copula(shop)
    assert model.sample(0).shape == (0, shop.shape[1])
    assert len(model.sample(np.int64(1))) == 1
    with pytest.raises(CTSynError, match="non-negative integer"):
        model.sample(-1)


def test_parse_where_reads_values_ranges_and_literal_separators(fit_copula):
    expressions = ["sex=F", "age=40..60", "kg=..-1.5", "city=A|B", "city = C", "pay="]
    expected = {"sex": ["F"], "age": [("40", "60")], "kg": [(None, "-1.5")], "city": ["A", "B", "C"], "pay": [""]}
    codec = fit_copula(pd.DataFrame({"a=b": ["x|y", "1..2"] * 10})).codec
    assert parse_where(expressions, codec) == expected
    assert parse_where(["a=b=x|y", "a=b=1..2"], codec) == {"a=b": ["x|y", "1..2"]}
    for text in ("age", "=3", "age>=3"):
        with pytest.raises(CTSynError, match="Cannot parse"):
            parse_where([text], codec)
