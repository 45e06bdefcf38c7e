import numpy as np
import pandas as pd

from ctsyn_core import Synthesizer, TableCard
from ctsyn_core.table.codec import TableCodec
from ctsyn_core.table.scales.listing import list_scales


def test_listed_scales_are_those_of_the_fit_and_include_disabled_ones(rng):
    machine = rng.choice(["new", "old"], 100)
    rows = pd.DataFrame({"machine": machine, "length": rng.normal(50, np.where(machine == "old", 5, 1)).round(2)})
    (scale,) = list_scales(TableCodec.fit(rows), rows)
    assert scale.text == "length has its own scale in each level of machine"
    assert [fitted for fitted, _ in Synthesizer(steps=1).fit(rows)._state.generator.scales.calibrations] == [scale]
    codec = TableCodec.fit(rows, TableCard(rules_off=[scale.id]))
    assert (list_scales(codec, rows), codec.notes) == ([scale], [])
