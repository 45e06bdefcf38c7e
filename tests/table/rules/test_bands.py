import numpy as np
import pandas as pd


def test_quantity_and_flag_follow_thresholds(fit_copula, rng):
    rows = pd.DataFrame({"basket": rng.uniform(5, 120, 150).round(2), "pulse": rng.integers(40, 130, 150)})
    rows["postage"] = np.where(rows.basket >= 50, 0, 4.95)
    rows["alarm"] = (rows.pulse < 60) | (rows.pulse > 100)
    synthetic = fit_copula(rows).sample()
    assert (synthetic.postage == np.where(synthetic.basket >= 50, 0, 4.95)).all()
    assert (synthetic.alarm == ((synthetic.pulse < 60) | (synthetic.pulse > 100))).all()
