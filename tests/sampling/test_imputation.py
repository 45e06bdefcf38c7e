import numpy as np
import pandas as pd
import pytest

from ctsyn_core import Synthesizer


def test_imputation_satisfies_rules_and_changes_only_blanks(fit_copula, shop, rng):
    model = fit_copula(shop)
    incomplete = shop.astype(dict.fromkeys(shop.select_dtypes(int), "Int64")).mask(rng.random(shop.shape) < 0.15)
    incomplete.index = incomplete.index[::-1] * 2
    before = incomplete.copy()
    imputed = model.impute(incomplete)
    pd.testing.assert_frame_equal(incomplete, before)
    pd.testing.assert_frame_equal(imputed.mask(incomplete.isna()), incomplete)
    assert not any(mask.any() for mask in model.codec.find_violations(imputed).values())
    assert imputed.drop(columns="km").isna().mean(axis=None) < 0.002
    assert (imputed.km.isna() == (imputed.delivery == "pickup")).all()


@pytest.mark.parametrize("column", ["total", "price", "qty", "country", "group", "paid_cash"])
def test_cell_determined_by_a_rule_is_recovered_exactly(fit_copula, shop, column):
    incomplete = shop.copy()
    incomplete[column] = incomplete[column].mask(incomplete.index < 40)
    assert fit_copula(shop).impute(incomplete)[column].tolist() == shop[column].tolist()


def test_earlier_date_is_imputed_from_the_later_date(fit_copula, shop):
    incomplete = shop.assign(ordered=shop.ordered.mask(shop.index < 40))
    imputed = fit_copula(incomplete).impute(incomplete)
    assert (imputed.sent - imputed.ordered).dt.days.between(0, 8).all()


def test_text_format_is_kept_and_only_learned_columns_are_imputed(fit_copula, rng):
    rows = pd.DataFrame(
        {
            "id": [f"P-{1000 + index}" for index in range(60)],
            "email": [f"user{index}@example.com" for index in range(60)],
            "fee": [f"${fee:.2f}" for fee in rng.uniform(1, 90, 60)],
            "diet": rng.choice(["vegan", "None", "halal"], 60),
        }
    )
    rows.loc[:4, ["fee", "diet"]], rows.loc[3:6, ["id", "email"]] = "", ""
    rows.loc[5:8, "fee"], rows.loc[9, "diet"] = "n/a", " vegan "
    imputed = fit_copula(rows).impute(rows)
    pd.testing.assert_frame_equal(imputed[5:], rows[5:])
    assert (imputed[["id", "email"]][3:7] == "").all(axis=None)
    assert imputed.fee[:5].str.fullmatch(r"\$\d+\.\d\d").all()
    assert imputed.diet[:5].isin(["vegan", "None", "halal"]).all()


def test_blank_that_a_formula_treats_as_zero_stays_blank(fit_copula, rng):
    rows = pd.DataFrame(rng.uniform(1, 90, (80, 2)).round(2), columns=["price", "tip"])
    rows.loc[:30, "tip"] = np.nan
    rows["total"] = rows.sum(axis=1).round(2)
    pd.testing.assert_frame_equal(fit_copula(rows).impute(rows), rows)


def test_jointly_blank_columns_are_imputed_together(fit_copula, rng):
    rows = pd.DataFrame(rng.normal([120, 80, 70], 5, (80, 3)).round(), columns=["systolic", "diastolic", "kg"])
    rows.iloc[:15, :2] = np.nan
    model = fit_copula(rows)
    assert model.rule_texts == ["diastolic is blank exactly when systolic is blank"]
    assert model.impute(rows).notna().all(axis=None)


def test_categorical_dtype_is_preserved(fit_copula, shop):
    rows = shop[["city", "qty", "price"]].astype({"city": "category", "price": "float32"})
    rows.loc[:9, ["city", "price"]] = np.nan
    imputed = fit_copula(rows).impute(rows)
    assert imputed.dtypes.equals(rows.dtypes)
    assert imputed.notna().all(axis=None)


def test_two_blanks_are_solved_jointly_from_two_formulas(fit_copula, rng):
    rows = pd.DataFrame(rng.uniform([20, 1], [90, 9], (80, 2)).round(1), columns=["length", "width"])
    rows = rows.assign(area=rows.length * rows.width, perimeter=2 * (rows.length + rows.width)).round(2)
    incomplete = rows.copy()
    incomplete.loc[:19, ["length", "width"]] = np.nan
    pd.testing.assert_frame_equal(fit_copula(rows).impute(incomplete), rows)


def test_rare_constant_label_is_imputed_from_the_rows_of_its_subject(rng):
    towns = ["Lugo"] * 10 + ["Vigo"] * 10 + ["Tui", "Cea", "Foz", "Noia", "Rois", "Ames"]
    rows = pd.DataFrame({"patient_id": [f"P{100 + index}" for index in range(26)], "town": towns})
    rows = rows.merge(pd.DataFrame({"week": [0, 2, 4, 8]}), how="cross").assign(kg=rng.normal(70, 9, 104).round(1))
    imputed = Synthesizer(steps=1).fit(rows).impute(rows.assign(town=rows["town"].where(rows["week"] != 2)))
    assert imputed["town"].tolist() == rows["town"].tolist()
