import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp

from ctsyn_core import Synthesizer, TableCard


@pytest.fixture(scope="module")
def synthesizer():
    rng = np.random.default_rng(0)
    size = rng.normal(size=300)
    rows = pd.DataFrame(
        {
            "size": size,
            "cost": np.exp(size + rng.normal(0, 0.05, 300)),
            "score": np.where(size + rng.normal(size=300) > 0.5, np.nan, size + rng.normal(size=300)),
            "group": np.where(size + rng.normal(size=300) > 0, "high", "low"),
        }
    )
    return Synthesizer(steps=100).fit(rows.round(3), TableCard(target="group"))


@pytest.fixture(scope="module")
def small_batches(synthesizer):
    """Batches of this size are not stratified."""
    return pd.concat([synthesizer.sample(90, seed=seed) for seed in range(30)])


@pytest.mark.parametrize("seed", range(3))
def test_marginals_of_two_batches_differ_far_less_than_by_chance(synthesizer, seed):
    first, second = (synthesizer.sample(400, seed=seed + offset) for offset in (0, 100))
    assert not first.equals(second)
    for column in ("size", "cost"):  # Independent samples of 400 rows differ by 0.06 on average.
        assert ks_2samp(first[column], second[column], method="asymp").statistic < 0.02


def test_stratification_keeps_relations_and_the_marginal_of_a_column_with_blanks(synthesizer, small_batches):
    batches = pd.concat([synthesizer.sample(110, seed=seed) for seed in range(30)])
    residual_stds = [(np.log(rows.cost) - rows["size"]).std() for rows in (batches, small_batches)]
    assert residual_stds[0] < 1.2 * residual_stds[1]
    assert batches.score.mean() == pytest.approx(small_batches.score.mean(), abs=0.1)


@pytest.mark.parametrize("where", [{"group": "high"}, {"score": (0.5, None)}])
def test_conditional_samples_are_not_stratified(synthesizer, where):
    assert synthesizer.sample(400, where=where, seed=0)["size"].mean() > 0.15
