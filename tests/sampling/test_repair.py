import numpy as np
import pandas as pd
import pytest

from ctsyn_core.sampling.repair import repair_samples
from ctsyn_core.table.codec import TableCodec


def make_bids(rng, pair_count):
    """Return pairs of ordered bids, which all follow one latent factor that "market" measures."""
    market = rng.normal(size=300)
    columns = {"market": market.round(2)}
    for pair in range(pair_count):
        low, high = np.sort(rng.normal(100 * (pair + 1) + 4 * market, 8, (2, 300)), axis=0).round(2)
        columns |= {f"low {'x' * (pair + 1)}": low, f"high {'x' * (pair + 1)}": high + 0.01}
    return pd.DataFrame(columns)


def test_many_rules_cost_few_extra_samples_and_keep_relations(fit_copula, rng):
    rows = make_bids(rng, 20)
    model = fit_copula(rows)
    assert sum(not rule.writes for rule in model.codec.rules) >= 15
    raw = model.codec.apply_rules(model.generator(400, {}))
    assert np.any(list(model.codec.find_invalid_rows(raw).values()), axis=0).mean() > 0.6

    model.generator.sample_count = 0
    synthetic = model.sample(400)
    assert model.generator.sample_count < 500
    assert not any(mask.any() for mask in model.codec.find_violations(synthetic).values())
    assert synthetic.corr().market.mean() == pytest.approx(rows.corr().market.mean(), abs=0.05)


def test_violations_of_a_single_rule_are_left_to_rejection(rng):
    codec = TableCodec.fit(rows := make_bids(rng, 1))
    samples = rng.permuted(codec.encode(rows), axis=0)
    assert any(mask.any() for mask in codec.find_invalid_rows(codec.apply_rules(samples)).values())
    np.testing.assert_array_equal(repair_samples(codec, samples), samples)
