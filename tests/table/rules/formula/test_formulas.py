import numpy as np
import pandas as pd
import pytest


def round_to_cents(values):
    return np.floor(values * 100 + 0.5 + 1e-9) / 100


def make_operands(rng, row_count):
    return pd.DataFrame(
        {
            "qty": rng.integers(1, 30, row_count),
            "price": round_to_cents(rng.lognormal(3, 0.7, row_count)),
            "fee": round_to_cents(rng.uniform(0, 30, row_count)),
            "refund": round_to_cents(rng.uniform(0, 1, row_count) * (rng.random(row_count) < 0.4)),
            "off": rng.choice([0, 5, 10, 25], row_count),
            "kg": rng.normal(75, 14, row_count).round(1),
            "cm": rng.normal(170, 9, row_count).round(),
        }
    )


FORMULAS = {
    "qty × price": lambda df: df.qty * df.price,
    "price + fee − refund": lambda df: df.price + df.fee - df.refund,
    "0.0825 × price": lambda df: 0.0825 * df.price,
    "0.01 × price × off": lambda df: df.price * df.off / 100,
    "qty × price × (1 − off / 100)": lambda df: df.qty * df.price * (1 - df.off / 100),
    "qty × price + fee": lambda df: df.qty * df.price + df.fee,
    "price / qty": lambda df: df.price / df.qty,
    "10000 × kg / cm²": lambda df: df.kg / (df.cm / 100) ** 2,
    "1.8 × kg + 32": lambda df: 1.8 * df.kg + 32,
    "price / 3 + fee / 3 + kg / 3": lambda df: (df.price + df.fee + df.kg) / 3,
}


@pytest.mark.parametrize("row_count", [30, 200])
@pytest.mark.parametrize(("text", "formula"), FORMULAS.items(), ids=range(len(FORMULAS)))
def test_formula_is_discovered_and_holds_within_rounding(fit_copula, rng, text, formula, row_count):
    rows = make_operands(rng, row_count).assign(result=lambda df: round_to_cents(formula(df)))
    model = fit_copula(rows)
    synthetic = model.sample()
    assert f"result = {text}" in model.rule_texts
    assert np.abs(synthetic.result - formula(synthetic)).max() <= 0.00501
    assert rows.result.min() <= synthetic.result.min() <= synthetic.result.max() <= rows.result.max()


def test_chained_formulas_avoid_double_rounding(fit_copula, rng):
    rows = make_operands(rng, 150)[["qty", "price", "fee"]].assign(
        subtotal=lambda df: round_to_cents(df.qty * df.price),
        discount=lambda df: round_to_cents(df.subtotal / 10),
        net=lambda df: round_to_cents(df.subtotal - df.discount),
        tax=lambda df: round_to_cents(df.net * 0.19),
        total=lambda df: round_to_cents(df.net + df.tax + df.fee),
    )
    model = fit_copula(rows[rows.columns[::-1]])
    synthetic = model.sample()
    assert {feature.column for feature in model.codec.features} == {"qty", "price", "fee"}
    assert np.allclose(synthetic.subtotal, synthetic.qty * synthetic.price)
    assert np.allclose(synthetic.discount, round_to_cents(synthetic.subtotal / 10))
    assert np.allclose(synthetic.net, synthetic.subtotal - synthetic.discount)
    assert np.allclose(synthetic.total, synthetic.net + synthetic.tax + synthetic.fee)


def test_sum_holds_with_more_columns_than_rows(fit_copula, rng):
    items = pd.DataFrame(rng.integers(0, 5, (30, 40))).add_prefix("item ")
    synthetic = fit_copula(items.assign(score=items.sum(axis=1))).sample(100)
    assert (synthetic.score == synthetic[items.columns].sum(axis=1)).all()


def test_sum_holds_over_noncontiguous_columns(fit_copula, rng):
    items = pd.DataFrame(rng.integers(0, 50, (120, 20))).add_prefix("item ")
    synthetic = fit_copula(items.assign(score=items.iloc[:, ::2].sum(axis=1))).sample(100)
    assert (synthetic.score == synthetic[items.columns[::2]].sum(axis=1)).all()


def test_difference_of_exclusive_columns_preserves_blank_rates(fit_copula, rng):
    amount = pd.Series(rng.lognormal(3, 1, 200) * rng.choice([-1, 10], 200, p=[0.8, 0.2])).round(2)
    rows = pd.DataFrame({"debit": -amount.where(amount < 0), "credit": amount.where(amount > 0), "amount": amount})
    synthetic = fit_copula(rows.assign(day=rng.integers(1, 29, 200), km=rng.gamma(2, 9, 200).round(1))).sample()
    assert np.allclose(synthetic.amount, synthetic.credit.fillna(0) - synthetic.debit.fillna(0))
    assert synthetic.credit.notna().mean() == pytest.approx(rows.credit.notna().mean(), abs=0.07)


def test_sum_holds_over_numeric_categories(fit_copula, rng):
    rows = pd.DataFrame(rng.integers(1, 6, (60, 3)), columns=list("abc")).assign(
        total=lambda df: df.a + df.b + df.c, kg=rng.normal(70, 9, 60).round(1)
    )
    synthetic = fit_copula(rows, columns={name: {"type": "categorical"} for name in "abc"}).sample()
    assert (synthetic.total == synthetic.a + synthetic.b + synthetic.c).all()


def test_date_plus_duration_holds(fit_copula, rng):
    rows = pd.DataFrame({"nights": rng.integers(1, 15, 60), "minutes": rng.integers(5, 300, 60)})
    rows["arrival"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, 60), "D")
    rows["departure"] = rows.arrival + pd.to_timedelta(rows.nights, "D")
    rows["due"] = rows.arrival + pd.Timedelta(days=30)
    rows["start"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 10**7, 60), "s")
    rows["end"] = rows.start + pd.to_timedelta(rows.minutes, "min")
    rows["day"] = rows.start.dt.normalize()
    model = fit_copula(rows)
    synthetic = model.sample()
    assert ((synthetic.departure - synthetic.arrival).dt.days == synthetic.nights).all()
    assert ((synthetic.due - synthetic.arrival).dt.days == 30).all()
    assert ((synthetic.end - synthetic.start).dt.total_seconds() == 60 * synthetic.minutes).all()
    assert (synthetic.day == synthetic.start.dt.normalize()).all()
    assert "day = date(start)" in model.rule_texts


def test_blank_operand_counts_as_zero_if_it_does_in_training_rows(fit_copula, rng):
    rows = make_operands(rng, 100)[["price", "fee", "kg"]]
    rows.loc[rng.random(100) < 0.5, "fee"] = np.nan
    synthetic = fit_copula(rows.assign(total=round_to_cents(rows.price + rows.fee.fillna(0)))).sample()
    assert np.allclose(synthetic.total, synthetic.price + synthetic.fee.fillna(0))
    assert synthetic.fee.isna().mean() == pytest.approx(rows.fee.isna().mean(), abs=0.08)


def test_blank_operand_propagates_if_it_does_in_training_rows(fit_copula, rng):
    rows = make_operands(rng, 100)[["qty", "price", "kg"]].mask(rng.random((100, 3)) < 0.1)
    synthetic = fit_copula(rows.assign(total=round_to_cents(rows.qty * rows.price))).sample()
    assert np.allclose(synthetic.total, synthetic.qty * synthetic.price, equal_nan=True)


def test_low_variance_ratio_is_modeled_and_keeps_its_variance(fit_copula, rng):
    rows = pd.DataFrame({"sent": rng.lognormal(9, 1, 150).round()})
    rows["delivered"] = (rows.sent * rng.uniform(0.9, 0.99, 150)).round()
    rows["rate"] = (100 * rows.delivered / rows.sent).round(1)
    model = fit_copula(rows)
    synthetic = model.sample()
    assert np.abs(synthetic.rate - 100 * synthetic.delivered / synthetic.sent).max() <= 0.0501
    assert synthetic.rate.std() == pytest.approx(rows.rate.std(), rel=0.15)
    assert model.generator.sample_count < 450


def test_target_is_derived_only_if_no_other_column_can_be(fit_copula, rng):
    rows = make_operands(rng, 80)[["qty", "price", "kg"]]
    assert fit_copula(rows.assign(y=round_to_cents(rows.kg + rows.price)), target="y").codec.target_index is not None
    assert fit_copula(rows.assign(y=round_to_cents(rows.qty * rows.price)), target="y").codec.target_index is None


def test_dates_at_most_one_day_apart_yield_inequality_not_formula(fit_copula, rng):
    rows = pd.DataFrame({"in": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, 80), "D")})
    rows["out"] = rows["in"] + pd.to_timedelta(rng.integers(0, 2, 80), "D")
    assert fit_copula(rows).rule_texts == ["in is never after out"]


def test_condition_on_maximum_bounds_its_operands(fit_copula, rng):
    rows = pd.DataFrame(rng.normal(5.5, 0.5, (150, 3)).round(2), columns=list("abc"))
    model = fit_copula(rows.assign(best=rows.max(axis=1)))
    synthetic = model.sample(20, where={"best": 5.3})
    assert set(synthetic[list("abc")].max(axis=1)) == {5.3}
