import numpy as np
import pytest

from ctsyn_core.generators.histories.quantiles import QuantileCurve
from ctsyn_core.generators.histories.regression import select_predictors
from ctsyn_core.table.people import People


@pytest.mark.parametrize("seed", range(10))
def test_curve_stores_a_value_only_if_enough_people_share_it(seed):
    rng = np.random.default_rng(seed)
    people = People(np.repeat(np.arange(40), rng.integers(1, 9, 40)))
    own_values = np.append(np.zeros(10), rng.lognormal(size=30))
    curve = QuantileCurve.fit(own_values[people.indices], people)
    assert set(curve.values) & set(own_values) == {0}
    assert curve.compute_cdf(np.zeros(1), inclusive=True) == pytest.approx(np.mean(people.indices < 10))


def test_predictor_that_singles_out_one_person_is_not_selected(rng):
    people = People(np.repeat(np.arange(30), 5))
    predictors = np.column_stack([people.indices == 0, rng.normal(size=150)])
    targets = predictors @ [[20.0], [1.0]] + rng.normal(0, 0.1, (150, 1))
    assert select_predictors(predictors, targets, people, np.zeros(2, bool), min_gain=4) == [1]
