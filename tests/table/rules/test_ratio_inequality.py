import pandas as pd
import pytest


def test_ratio_preserves_ties_and_shared_zeros_with_little_rejection(fit_copula, rng):
    baskets = [rng.lognormal(3, 1, size).round(2) for size in rng.choice([0, 1, 1, 2, 4], 300)]
    rows = pd.DataFrame(
        [(values.min(), values.mean().round(2), values.max()) if len(values) else (0, 0, 0) for values in baskets],
        columns=["least price", "mean price", "top price"],
    )
    rows["age"], rows["km"] = rng.integers(18, 80, 300), rng.gamma(2, 9, 300).round(1)
    model = fit_copula(rows)
    synthetic = model.sample(1000)

    def compute_rates(table):
        minimum, mean, maximum = table.iloc[:, :3].T.to_numpy()
        return [(minimum <= mean).mean(), (mean <= maximum).mean(), (minimum == 0).mean(), (mean == maximum).mean()]

    assert compute_rates(synthetic) == pytest.approx(compute_rates(rows), abs=0.08)
    assert model.generator.sample_count < 1600
    assert (model.sample(20, where={"mean price": 12.5})["mean price"] == 12.5).all()
    assert {rule.id for rule in model.codec.rules if rule.kind == "portion"} >= {"order(mean price, top price)"}
