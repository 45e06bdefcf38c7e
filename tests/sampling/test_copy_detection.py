import itertools

import pandas as pd
import pytest

from ctsyn_core.errors import CTSynError
from ctsyn_core.sampling.rejection import RejectionSampler
from ctsyn_core.table.codec import TableCodec


def compute_hamming_distances(synthetic, real):
    """Return the number of differing cells, with shape `(synthetic rows, real rows)`."""
    return (synthetic.to_numpy()[:, None] != real.to_numpy()).sum(axis=2)


def make_people(rng, count=60):
    return pd.DataFrame(
        {
            "age": rng.integers(20, 70, count),
            "cm": rng.integers(150, 200, count),
            "kg": rng.integers(50, 100, count),
            "pulse": rng.integers(50, 100, count),
        }
    )


def inject_copies(model, rows, rng, copy_rate, changed_count):
    """Make `copy_rate` of the samples copies of `rows`, except for their first `changed_count` cells."""
    base_generator, real = model.generator, model.codec.encode(rows)

    def generate(count, conditions):
        values, is_copy = base_generator(count, conditions), rng.random(count) < copy_rate
        values[is_copy, changed_count:] = real[rng.integers(len(real), size=is_copy.sum()), changed_count:]
        return values

    model.generator = generate
    return model


@pytest.mark.parametrize("changed_count", [0, 1])
@pytest.mark.parametrize("repeat_count", [1, 2])
def test_copies_and_near_copies_are_rejected_regardless_of_identifier(fit_copula, rng, changed_count, repeat_count):
    learned = pd.concat([make_people(rng)] * repeat_count, ignore_index=True)
    rows = learned.assign(id=[f"P-{1000 + index}" for index in range(len(learned))])
    synthetic = inject_copies(fit_copula(rows), rows, rng, 0.5, changed_count).sample(300)
    assert len(synthetic) == 300
    assert compute_hamming_distances(synthetic[learned.columns], learned).min() >= 2


def test_generator_that_only_copies_raises(fit_copula, rng):
    rows = make_people(rng)
    with pytest.raises(CTSynError, match="equal a real row"):
        inject_copies(fit_copula(rows), rows, rng, 1, 0).sample(50)


def test_near_copy_rate_is_at_most_that_of_the_real_rows(fit_copula, rng):
    rows = make_people(rng, 40)[["age", "cm", "kg"]].drop_duplicates()
    real_rate = (compute_hamming_distances(rows, rows) == 1).any(axis=1).mean()
    synthetic = inject_copies(fit_copula(rows), rows, rng, 0.5, 1).sample(500)
    nearest = compute_hamming_distances(synthetic, rows).min(axis=1)
    assert nearest.min() >= 1
    assert (nearest == 1).mean() <= real_rate


def test_copies_are_allowed_in_dense_tables_and_factorial_designs(fit_copula, rng):
    survey = pd.DataFrame(rng.choice(["yes", "no"], (100, 4)), columns=list("abcd"))
    design = pd.DataFrame(itertools.product("uvw", "xy", "pqr"), columns=list("abc"))
    for rows in (survey, design):
        model = fit_copula(rows)
        assert len(model.sample(200)) == 200
        assert model.generator.sample_count < 220


def test_copy_rejection_does_not_bias_level_proportions(fit_copula, rng):
    rows = pd.DataFrame({name: rng.choice(list("abcdefghi"), 150) for name in "uvw"})
    rows["skewed"] = rng.choice(["yes", "no"], 150, p=[0.8, 0.2])
    model = fit_copula(rows)
    synthetic = model.sample(3000)
    assert compute_hamming_distances(synthetic, rows).min() >= 1
    assert (synthetic.skewed == "no").mean() == pytest.approx((rows.skewed == "no").mean(), abs=0.02)


def test_mostly_memorized_minority_class_keeps_its_proportion(fit_copula, rng):
    rows = make_people(rng, 100).assign(ill=["yes"] * 8 + ["no"] * 92)
    model = fit_copula(rows)
    base_generator, real = model.generator, model.codec.encode(rows)

    def generate(count, conditions):
        values = base_generator(count, conditions)
        is_copy = (values[:, -1] == 1) & (rng.random(count) < 0.85)
        values[is_copy] = real[rng.integers(8, size=is_copy.sum())]
        return values

    model.generator = generate
    synthetic = model.sample(1000)
    assert compute_hamming_distances(synthetic, rows).min() >= 1
    assert (synthetic.ill == "yes").mean() == pytest.approx(0.08, abs=0.025)


def test_conditions_that_fix_all_but_one_cell_allow_near_copies(fit_copula, rng):
    rows = make_people(rng)
    synthetic = fit_copula(rows).sample(30, where=rows.iloc[0, :3].to_dict())
    assert len(synthetic) == 30
    assert compute_hamming_distances(synthetic, rows).min() == 1


def test_table_without_learned_columns_needs_no_generator(rng):
    rows = pd.DataFrame({"id": [f"P-{1000 + index}" for index in range(20)], "site": "North"})
    synthetic = RejectionSampler(TableCodec.fit(rows), rows).sample_rows(None, 30, rng)
    assert synthetic.id.nunique() == 30


def test_complete_grid_with_one_measurement_yields_rows(rng):
    shops = [first + second for first in "abcde" for second in "vwxyz"]
    rows = pd.DataFrame(itertools.product(shops, range(1, 6)), columns=["shop", "week"])
    rows["sales"] = rng.normal(700, 90, len(rows)).round(1)
    codec = TableCodec.fit(rows)
    values = codec.encode(rows)

    def generate(count, conditions):
        return rng.permuted(values[rng.integers(len(values), size=count)], axis=0)

    synthetic = RejectionSampler(codec, rows).sample_rows(generate, 150, rng)
    assert len(synthetic) == 150
    assert compute_hamming_distances(synthetic, rows).min() == 1
