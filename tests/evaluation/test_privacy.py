import pandas as pd

from ctsyn_core.evaluation.comparison import Comparison
from ctsyn_core.evaluation.privacy import closest_pairs


def test_closest_pairs_lists_copy_first_followed_by_its_real_row(sample_fruit, card):
    real = sample_fruit(60, 0)
    pairs = closest_pairs(Comparison(real, pd.concat([sample_fruit(2500, 1), real[7:8]]), card), 3)
    assert len(pairs) == 6
    assert pairs.index[:2].tolist() == [(1, "New", 0), (1, "Real", 0)]
    assert pairs["mass"].tolist()[:2] == [real["mass"][7]] * 2
    assert pairs.index.get_level_values("distance").is_monotonic_increasing
