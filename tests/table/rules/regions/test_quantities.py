import numpy as np
import pandas as pd


def test_negative_correlation_and_heavy_tails_yield_no_empty_region(fit_copula, rng):
    for _ in range(10):
        rows = pd.DataFrame(rng.multivariate_normal([100, 100], [[100, -85], [-85, 100]], 200), columns=["a", "b"])
        rows["c"], rows["d"] = 100 * rng.pareto(1, 200), rng.lognormal(5, 2.5, 200)
        assert fit_copula(rows.round()).rule_texts == []


def test_gap_below_outliers_of_too_few_people_does_not_locate_them(fit_copula, rng):
    rows = pd.DataFrame({"kg": np.append(rng.normal(70, 5, 200), [7130, 7140]).round(1), "cm": rng.normal(170, 9, 202)})
    (rule,) = fit_copula(rows).codec.rules
    ((low, high),) = rule.expression.intervals
    assert low == -np.inf
    assert high < 100
