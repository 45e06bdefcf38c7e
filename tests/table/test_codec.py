import numpy as np
import pandas as pd
import pytest


def test_combined_rules_hold_without_rejection(fit_copula, shop):
    model = fit_copula(shop)
    synthetic = model.sample(600)
    assert model.rule_texts == [
        "Exactly one of paid_card, paid_cash and paid_voucher is set",
        "city decides country",
        "total = qty × price",
        "age decides group, which changes at 20, 60",
        'km is blank exactly when delivery is "pickup"',
        "ordered is never after sent",
    ]
    assert (synthetic.filter(like="paid").sum(axis=1) == 1).all()
    assert synthetic.groupby("city").country.nunique().max() == 1
    assert np.allclose(synthetic.total, synthetic.qty * synthetic.price)
    assert ((synthetic.group == "young") == (synthetic.age < 20)).all()
    assert (synthetic.km.isna() == (synthetic.delivery == "pickup")).all()
    assert (synthetic.sent - synthetic.ordered).dt.days.between(0, 8).all()
    assert (synthetic.sent == synthetic.ordered).mean() == pytest.approx((shop.sent == shop.ordered).mean(), abs=0.05)
    assert synthetic.dtypes.equals(shop.dtypes)
    assert model.generator.sample_count < 650


def test_apply_rules_inverts_encode(fit_copula, shop):
    codec = fit_copula(shop).codec
    decoded = codec.apply_rules(np.nan_to_num(codec.encode(shop), nan=1))
    assert np.allclose(decoded, codec.columns.encode(shop), equal_nan=True)


def test_find_violations_returns_violating_rows_of_each_rule(fit_copula, shop):
    codec = fit_copula(shop).codec
    shop.loc[0, "total"] += 1
    shop.loc[1, "sent"] -= pd.to_timedelta(50, "D")
    shop.loc[2, "city"] = "Unseen"
    violations = {
        text: np.flatnonzero(mask).tolist() for text, mask in codec.find_violations(shop).items() if mask.any()
    }
    assert violations == {"total = qty × price": [0], "ordered is never after sent": [1]}


def test_categorical_target_is_modeled_even_if_a_rule_derives_it(fit_copula, shop):
    model = fit_copula(shop, target="group")
    synthetic = model.sample(300, balance="group")
    assert model.codec.features[model.codec.target_index].column == "group"
    assert ((synthetic.group == "young") == (synthetic.age < 20)).all()
    assert set(synthetic.group.value_counts()) == {100}


def test_value_ranges_do_not_disclose_isolated_outlier(fit_copula, shop):
    shop.loc[0, ["qty", "price", "total"]] = 1, 77_777, 77_777
    codec = fit_copula(shop[["qty", "price", "total", "age"]]).codec
    assert not [bound for interval in codec.value_ranges.values() for bound in interval if 2000 < bound < np.inf]


def make_dependent_table(rng):
    row_count = int(rng.choice([10, 25, 60, 150]))
    numbers = [pd.Series(rng.integers(-3, rng.choice([2, 6, 500]), row_count) / rng.choice([1, 100])) for _ in "ab"]
    categories = [pd.Series(rng.choice(list("abcde")[: rng.integers(1, 6)], row_count))]
    date = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 400, row_count), "D"))
    for _ in range(rng.integers(1, 8)):
        a, b = (numbers[i] for i in rng.integers(len(numbers), size=2))
        key = categories[rng.integers(len(categories))]
        is_first = key == key[0]
        derived = [
            a + b,
            (a * b).round(2),
            (a / b.where(b != 0)).round(1),
            a.abs() + b,
            a.where(is_first, 0),
            a.where(is_first),
            a.mask(rng.random(row_count) < 0.2),
            a.groupby(key).transform("first"),
            is_first * 1,
            1 - is_first,
            (a > a.median()).map({True: "high", False: "low"}),
            key.where(a > a.median()),
            date + pd.to_timedelta(a.abs().round() % 9, "D"),
            date.dt.day_name(),
        ][rng.integers(14)]
        (numbers if derived.dtype.kind in "if" else categories).append(derived)
    rows = pd.concat([*numbers, *categories, date], axis=1, ignore_index=True).add_prefix("x")
    return rows.sample(frac=rng.choice([0.7, 1]), axis=1, random_state=rng)


@pytest.mark.parametrize("seed", range(30))
def test_real_synthetic_and_imputed_rows_satisfy_discovered_rules(fit_copula, seed):
    rng = np.random.default_rng(seed)
    rows = make_dependent_table(rng)
    model = fit_copula(rows, target=rng.choice(["", *rows.columns[rows.dtypes != rows.iloc[:, 0].dtype][:1]]))
    synthetic, imputed = model.sample(60), model.impute(rows)
    assert len(synthetic) == 60
    assert synthetic.dtypes.equals(rows.dtypes)
    assert not (synthetic.isna().any() & rows.notna().all()).any()
    pd.testing.assert_frame_equal(imputed.where(rows.notna()), rows.where(rows.notna()))
    for table in (rows, synthetic, imputed):
        assert not [text for text, mask in model.codec.find_violations(table).items() if mask.any()]
