import numpy as np
import pandas as pd
import pytest


@pytest.mark.parametrize("column_type", ["numerical", "categorical"])
def test_ranks_stay_a_permutation_under_conditions_and_imputation(fit_copula, rng, column_type):
    ranks = pd.DataFrame(rng.random((100, 8)).argsort() + 1).add_prefix("rank ")
    model = fit_copula(ranks, columns={name: {"type": column_type} for name in ranks})
    synthetic, imputed = model.sample(30, where={"rank 2": 1}), model.impute(ranks.mask(rng.random(ranks.shape) < 0.3))
    assert set(synthetic["rank 2"]) == {1}
    assert all((np.sort(table) == np.arange(1, 9)).all() for table in (synthetic, imputed))
