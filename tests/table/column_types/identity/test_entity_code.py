import pytest


def test_generated_codes_are_unseen_and_keep_the_mean_frequency(fit_column, rng):
    real = [f"C{number}" for number in rng.choice(rng.integers(1000, 9999, 50), 200)]
    fitted = fit_column(real, "customer")
    generated = fitted.sample_cells(1000)
    assert set(generated).isdisjoint(real)
    assert len(generated) / len(set(generated)) == pytest.approx(len(real) / len(set(real)), rel=0.15)
    assert "new codes" in fitted.codec.notes["customer"]
