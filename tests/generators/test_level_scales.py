import numpy as np
import pandas as pd
import pytest

from benchmarks.effects import compute_retained_share
from ctsyn_core import Synthesizer, TableCard

MEANS = pd.Series({"sodium": 140, "potassium": 4.3, "platelets": 400, "creatinine": 0.95, "acidity": 7.4})
STDS = pd.Series({"sodium": 3, "potassium": 0.3, "platelets": 40, "creatinine": 0.15, "acidity": 0.03})


def create_results(row_count, seed=0):
    rng = np.random.default_rng(seed)
    tests = rng.choice(MEANS.index, row_count)
    results = rng.normal(MEANS[tests], STDS[tests]).round(3)
    return pd.DataFrame({"test": tests, "result": results, "age": rng.integers(18, 90, row_count)})


def compute_z_scores(rows):
    return (rows.result - rows.test.map(MEANS)) / rows.test.map(STDS)


@pytest.fixture(scope="module", params=["age", "test"])
def synthesizer(request):
    card = TableCard(target=request.param)
    return Synthesizer.load(Synthesizer().fit(create_results(150), card).to_bytes())


def test_numbers_keep_the_location_and_spread_of_their_level(synthesizer):
    rows, real = synthesizer.sample(1000), create_results(150)
    z_scores = compute_z_scores(rows)
    assert z_scores.abs().max() < 4
    np.testing.assert_allclose(*(table.groupby("test").result.std() for table in (rows, real)), rtol=0.2)
    assert rows.result.between(real.result.min(), real.result.max()).all()


@pytest.mark.parametrize(
    ("where", "expected_tests"),
    [
        ({"result": (100, None)}, {"sodium", "platelets"}),
        ({"result": (7, 8)}, {"acidity"}),
        ({"result": 4.2}, {"potassium"}),
        ({"test": "sodium", "result": (142, None)}, {"sodium"}),
    ],
)
def test_condition_on_a_number_selects_the_levels_that_reach_it(synthesizer, where, expected_tests):
    rows = synthesizer.sample(60, where=where)
    assert set(rows.test) == expected_tests
    assert compute_z_scores(rows).abs().max() < 4


def test_number_and_level_are_imputed_from_each_other(synthesizer):
    expected = create_results(100, seed=1)
    assert (compute_z_scores(synthesizer.impute(expected.assign(result=np.nan))).abs() < 2).all()
    assert (
        synthesizer.impute(expected.assign(test=expected.test.mask(expected.index > 0))).test == expected.test
    ).mean() > 0.95


def test_switched_off_scale_is_not_applied():
    synthesizer = Synthesizer().fit(create_results(150), TableCard(target="", rules_off=["scale(result)"]))
    assert compute_z_scores(synthesizer.sample(300)).abs().max() > 10
    assert not synthesizer.codec.notes


def test_zeros_that_levels_share_keep_their_frequency(rng):
    real = create_results(200)
    real.loc[rng.random(200) < 0.1, "result"] = 0
    synthesizer = Synthesizer().fit(real, TableCard(target=""))
    assert synthesizer._state.generator.scales.calibrations
    rows = synthesizer.sample(1000)
    assert rows.result.eq(0).mean() == pytest.approx(real.result.eq(0).mean(), abs=0.03)


def test_level_of_fewer_than_min_people_has_no_stored_distribution():
    real = create_results(150)
    real.loc[:5, ["test", "result"]] = [["iron", 20 + index / 10] for index in range(6)]
    for min_people, expected in ((3, True), (7, False)):
        synthesizer = Synthesizer(steps=1).fit(real, TableCard(target="test", min_people=min_people))
        ((scale, calibration),) = synthesizer._state.generator.scales.calibrations
        level = synthesizer.codec.features[scale.category].levels.index("iron")
        assert (level in calibration.real.columns) == expected


@pytest.mark.parametrize("effect", ["interaction", "spread"])
def test_effect_that_differs_by_level_is_kept_from_120_rows(effect):
    assert 0.8 < compute_retained_share(effect, 1.5, range(10, 12), TableCard(target="outcome")) < 1.15


def test_number_has_a_scale_in_each_combination_of_two_categories():
    rng, rows = np.random.default_rng(0), create_results(300)
    rows["unit"] = rng.choice(["conventional", "SI"], len(rows))
    factors = pd.Series({"sodium": 0.02, "potassium": 50, "platelets": 0.05, "creatinine": 88, "acidity": 0.1})

    def compute_factors(table):
        return table.test.map(factors).where(table.unit == "SI", 1)

    def compute_converted_z_scores(table):
        return compute_z_scores(table.assign(result=table.result / compute_factors(table))).abs()

    rows["result"] = (rows.result * compute_factors(rows)).round(3)
    model = Synthesizer.load(Synthesizer().fit(rows, TableCard(target="")).to_bytes())
    assert compute_converted_z_scores(model.sample(500)).max() < 4
    selected = model.sample(40, where={"unit": "SI", "result": (60, 110)})
    assert set(zip(selected.test, selected.unit, strict=True)) == {("creatinine", "SI")}
    imputed = model.impute(rows.assign(unit=rows.unit.mask(rows.index >= 200)))
    assert imputed.test.equals(rows.test)
    assert (imputed.unit == rows.unit).all()


@pytest.mark.parametrize("seed", range(2))
def test_spreads_that_differ_by_level_do_not_loosen_a_tight_relation(seed):
    rng = np.random.default_rng(seed)
    fleets = rng.integers(4, size=400)
    distances = rng.lognormal(6.5 + 0.1 * fleets, 0.7).round()
    minutes = 20 + 0.12 * distances + rng.normal(0, 2 + 12 * (fleets % 2))
    real = pd.DataFrame({"fleet": np.array(list("abcd"))[fleets], "distance": distances, "minutes": minutes.round()})
    synthesizer = Synthesizer(steps=200).fit(real)
    synthetic = synthesizer.sample(1000)
    assert not synthesizer._state.generator.scales.calibrations
    assert synthetic.distance.corr(synthetic.minutes) > real.distance.corr(real.minutes) - 0.015
