import numpy as np
import pandas as pd
import pytest


@pytest.mark.parametrize("decimals", [0, 1])
def test_rounded_parts_sum_to_constant(fit_copula, rng, decimals):
    rows = pd.DataFrame(100 * rng.dirichlet([2, 3, 1, 1], 80), columns=list("abcd")).round(decimals)
    model = fit_copula(rows)
    synthetic = model.sample()
    assert model.rule_texts == ["a, b, c and d add up to 100"]
    assert np.allclose(synthetic.sum(axis=1), 100)
    assert (synthetic >= 0).all(axis=None)
    assert np.allclose(synthetic.median(), rows.median(), atol=3)
    incomplete = synthetic.mask(rng.random(synthetic.shape) < 0.3)
    assert np.allclose(model.impute(incomplete).sum(axis=1), 100)


def test_rescaling_preserves_point_mass_at_minimum(fit_copula, rng):
    weights = rng.random((200, 4)) * (rng.random((200, 4)) < 0.4) + np.eye(4)[rng.integers(0, 4, 200)]
    rows = pd.DataFrame(2 + 92 * weights / weights.sum(axis=1, keepdims=True), columns=list("abcd")).round(2)
    synthetic = fit_copula(rows).sample()
    assert np.allclose(synthetic.sum(axis=1), 100)
    assert (synthetic == 2).mean(axis=None) == pytest.approx((rows == 2).mean(axis=None), abs=0.08)
