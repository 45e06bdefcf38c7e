"""Row-level inspection of near copies. The output contains real rows, so no report includes it."""

import numpy as np
import pandas as pd

from ctsyn_core.evaluation.comparison import Comparison
from ctsyn_core.evaluation.metrics.nearest_neighbors import MAX_QUERY_ROWS, hash_rows


def closest_pairs(comparison: Comparison, count: int) -> pd.DataFrame:
    """Return the `count` synthetic rows nearest to distinct real rows, each followed by its real row."""
    real, synthetic = comparison.real_values, comparison.synthetic_values
    is_copy = hash_rows(synthetic).isin(hash_rows(real)).to_numpy()
    queries = np.argsort(~is_copy, kind="stable")[:MAX_QUERY_ROWS]
    distances, neighbors = comparison.encoder.find_nearest(synthetic[queries], real)
    closest = pd.Series(neighbors)[np.argsort(distances, kind="stable")].drop_duplicates().index[:count]
    rows = pd.concat([comparison.synthetic_rows.iloc[queries[closest]], comparison.real_rows.iloc[neighbors[closest]]])
    pairs = list(enumerate(distances[closest].round(2), start=1))
    keys = [(number, source, distance) for source in ("New", "Real") for number, distance in pairs]
    return rows.set_axis(pd.MultiIndex.from_tuples(keys, names=["pair", "source", "distance"])).sort_index()
