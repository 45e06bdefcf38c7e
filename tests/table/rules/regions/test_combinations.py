import numpy as np
import pandas as pd
import pytest


def test_origin_never_equals_destination(fit_copula, rng):
    towns = ["Bath", "Hull", "York", "Leeds", "Derby", "Luton"]
    rows = pd.DataFrame([rng.choice(towns, 2, replace=False) for _ in range(120)], columns=["from", "to"])
    rows["home"], rows["fare"] = rng.choice(towns, 120), rng.gamma(2, 9, 120).round(2)
    model = fit_copula(rows)
    synthetic = model.sample()
    assert model.rule_texts == ["from is never the same as to"]
    assert (synthetic["from"] != synthetic.to).all()


def test_date_in_three_columns_exists(fit_copula, rng):
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 1500, 100), "D")
    rows = pd.DataFrame({"d": days.day, "m": days.month, "y": days.year, "kg": rng.normal(70, 9, 100).round(2)})
    model = fit_copula(rows)
    assert model.sample(200, where={"m": 2, "y": 2021}).d.max() == 28
    assert fit_copula(rows, rules=model.rule_texts).codec.rules[0].expression == model.codec.rules[0].expression


@pytest.mark.parametrize(("row_count", "level_count", "names"), [(300, 7, "uv"), (1000, 5, "uvwxy")])
def test_correlated_categories_yield_no_excluded_combinations(fit_copula, rng, row_count, level_count, names):
    scores = rng.normal(size=(row_count, 1)) + rng.normal(0, 0.4, (row_count, len(names)))
    levels = np.array(list("abcdefg"))[np.digitize(scores, np.linspace(-1.5, 1.5, level_count - 1))]
    assert fit_copula(pd.DataFrame(levels, columns=list(names))).rule_texts == []
