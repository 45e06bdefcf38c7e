import numpy as np
import pandas as pd
import pytest

from ctsyn_core import Synthesizer
from ctsyn_core.table.column_types.numeric.heaping import fit_heap_shares, heap_values


@pytest.mark.parametrize(("base_step", "step", "share"), [(0.01, 100, 0.7), (1, 50, 0.4), (0, 0.001, 0.9)])
def test_share_of_round_values_is_recovered(base_step, step, share, rng):
    values = rng.uniform(100 * step, 5000 * step, 500)
    values = np.round(values, 2 if base_step < 1 else 0) if base_step else values
    values = np.where(rng.random(500) < share, np.rint(values / step) * step, values)
    assert dict(fit_heap_shares(values, base_step))[step] == pytest.approx(share, abs=0.07)


def test_uniformly_rounded_values_have_no_heaps(rng):
    samples = [np.unique(rng.lognormal(6, 1, count).round()) for count in (15, 40, 400) * 30]
    assert not any(fit_heap_shares(values, 1) for values in samples)


def test_heaping_keeps_the_range_small_values_and_blanks(rng):
    heaped = heap_values(np.array([20.3, 2400.1, 5600.7, 9700.2, np.nan]), ((1, 1), (1000, 1)), rng)
    np.testing.assert_array_equal(heaped, [20.3, 2000, 6000, 9700, np.nan])


def test_new_rows_are_as_round_as_real_ones_and_keep_formulas_point_masses_and_conditions(rng):
    pay = rng.uniform(20_000, 90_000, 200)
    pay = np.where(rng.random(200) < 0.7, pay.round(-2), pay.round(2))
    pay[:40], bonus = 31_234.56, rng.uniform(100, 9000, 200).round(2)
    model = Synthesizer(steps=20).fit(pd.DataFrame({"pay": pay, "bonus": bonus, "total": (pay + bonus).round(2)}))
    new = model.sample(500)
    assert (new.pay % 100 == 0).mean() == pytest.approx((pay % 100 == 0).mean(), abs=0.1)
    assert (new.pay == 31_234.56).mean() == pytest.approx(0.2, abs=0.1)
    np.testing.assert_allclose(new.pay + new.bonus, new.total)
    assert model.sample(20, where={"pay": 45_231.77}).pay.eq(45_231.77).all()
    assert model.sample(20, where={"pay": (45_210, 45_240)}).pay.between(45_210, 45_240).all()
