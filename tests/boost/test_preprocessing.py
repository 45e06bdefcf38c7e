import numpy as np

from ctsyn_core.boost.preprocessing import MAX_DESIGN_WIDTH, DesignEncoder
from ctsyn_core.table.features import Feature


def test_wide_table_retains_predictive_features():
    rng = np.random.default_rng(7)
    values = np.column_stack([rng.normal(size=(200, 300)), np.full(200, np.nan), rng.integers(2, size=200)])
    features = [Feature(column="x", text="x")] * 301 + [Feature(column="k", text="k", levels=("a", "b"))]
    matrices = DesignEncoder(features, values, values[:, [250]] + 2 * values[:, [301]]).transform(values)
    assert matrices["log"].shape == (200, MAX_DESIGN_WIDTH)
    for index in (250, 301):
        assert np.corrcoef(values[:, index], matrices["linear"].T)[0, 1:].max() > 0.99
