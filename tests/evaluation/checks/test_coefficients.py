import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ctsyn_core import TableCard, evaluate
from ctsyn_core.evaluation.metrics.regression import fit_regression

CARD = TableCard(target="y")


def sample_table(row_count, seed, dose_effect=0.5):
    rng = np.random.default_rng(seed)
    dose, arm = rng.normal(50, 10, row_count).round(1), rng.choice(["control", "drug"], row_count, p=[0.6, 0.4])
    y = dose_effect * dose - 4 * (arm == "drug") + rng.normal(0, 3, row_count)
    return pd.DataFrame({"dose": dose, "arm": arm, "y": y.round(2)})


def test_coefficients_are_in_column_units_and_extra_rows_do_not_narrow_intervals():
    report = evaluate(sample_table(150, 0), sample_table(1500, 1), card=CARD)
    assert report.get_question("utility").get_score("coefficients").verdict == "pass"
    assert [item.term for item in report.regression.coefficients] == ["per unit", "drug vs. control"]
    for item, expected in zip(report.regression.coefficients, [0.5, -4], strict=True):
        assert item.synthetic.low < expected < item.synthetic.high
        assert item.synthetic.high - item.synthetic.low == pytest.approx(item.real.high - item.real.low, rel=0.25)
    assert "drug vs. control" in report.render_html()


def test_weakened_effect_is_named():
    report = evaluate(sample_table(150, 0), sample_table(300, 1, dose_effect=0.25), card=CARD)
    assert [item.differs for item in report.regression.coefficients] == [True, False]
    assert "other coefficients for “dose”" in report.get_question("utility").summary


def test_columns_that_determine_the_target_are_not_all_used():
    real, synthetic = (sample_table(100, seed).eval("rest = y - dose").round(2) for seed in range(2))
    columns = {item.column for item in evaluate(real, synthetic, card=CARD).regression.coefficients}
    assert len(columns & {"dose", "rest"}) == 1


def test_linear_fit_matches_closed_form_and_clustering_widens_intervals(rng):
    x, noise = rng.normal(size=(2, 40))
    fit, expected = (
        fit_regression(x[:, None], x + noise, np.arange(40), is_logistic=False),
        stats.linregress(x, x + noise),
    )
    assert [*fit.coefficients, *fit.standard_errors] == pytest.approx([expected.slope, expected.stderr], rel=1e-4)
    rows = np.repeat(np.arange(40), 9)
    clustered = fit_regression(x[rows, None], (x + noise)[rows], rows, is_logistic=False)
    assert clustered.standard_errors[0] == pytest.approx(expected.stderr, rel=0.3)


def test_separable_classes_give_firths_log_odds_ratio():
    x = np.repeat([0.0, 1.0], 10)
    fit = fit_regression(x[:, None], x, np.arange(20), is_logistic=True)
    assert fit.coefficients[0] == pytest.approx(np.log((10.5 / 0.5) ** 2), rel=1e-3)
