import numpy as np
import pandas as pd
import pytest

from ctsyn_core.progress import ignore_progress
from ctsyn_core.sampling.quotas import fill_quotas


@pytest.mark.parametrize("exponent", [0, 1], ids=["equal frequencies", "Zipf"])
def test_many_classes_get_exact_counts_in_few_calls(exponent, rng):
    weights, calls = np.arange(1.0, 501) ** -exponent, []

    def sample_values(conditions, count, progress):
        assert conditions[0] == [(5, 9)]
        calls.append(count)
        levels = np.array([low for low, _ in conditions[1]])
        return np.column_stack(
            [rng.random(count), rng.choice(levels, count, p=weights[levels] / weights[levels].sum())]
        )

    expected = np.append(rng.integers(1, 8, 499), 300)
    quotas = [({0: [(5, 9)], 1: [(level, level)]}, count) for level, count in enumerate(expected)]
    rows = np.vstack(list(fill_quotas(sample_values, quotas, rng, ignore_progress)))
    np.testing.assert_array_equal(np.bincount(rows[:, 1].astype(int)), expected)
    assert len(set(rows[:, 0])) == len(rows)
    assert len(calls) < 20
    assert sum(calls) < 3 * expected.sum()


def test_balance_of_many_levels_keeps_each_level_with_its_own_values(fit_copula, rng):
    rank = rng.integers(12, size=400)
    real = pd.DataFrame({"grade": [f"grade {chr(97 + index)}" for index in rank], "pay": rank + rng.normal(size=400)})
    rows = fit_copula(real).sample(120, balance="grade")
    assert rows.grade.value_counts().tolist() == [10] * 12
    assert rows.pay.corr(rows.grade.rank()) > 0.8
