import numpy as np

from ctsyn_core.table.blurring import blur_rare_quantities
from ctsyn_core.table.features import Feature
from ctsyn_core.table.people import People


def blur(column, people):
    return blur_rare_quantities(column[:, None], [Feature(column="x", text="x")], people)[:, 0]


def test_only_values_of_several_people_stay_tied(rng):
    column = np.repeat(np.r_[np.zeros(5), rng.uniform(1, 9, 25)], 4)
    blurred = blur(column, People(np.repeat(np.arange(30), 4)))
    assert set(blurred) & set(column) == {0}
    assert len(set(blurred)) == 101
    assert np.corrcoef(blurred, column)[0, 1] > 0.99


def test_one_persons_rows_do_not_form_a_tail(rng):
    column = np.r_[rng.uniform(40, 60, 90), rng.uniform(900, 1000, 10), np.nan]
    blurred = blur(column, People(np.arange(101) // 10))
    assert np.nanmax(blurred) <= 80
    assert np.isnan(blurred[-1])


def test_ordinary_independent_rows_are_unchanged(rng):
    column = rng.normal(50, 10, 200).round()
    assert (blur(column, People.from_row_count(200)) == column).all()


def test_rare_rank_of_a_scale_moves_to_a_row_of_the_nearest_common_rank():
    ranks, feature = np.r_[np.arange(90.0) % 3, 3], Feature(column="x", text="x", levels=tuple("abcd"), ordered=True)
    blurred = blur_rare_quantities(ranks[:, None], [feature], People.from_row_count(91))[:, 0]
    assert sorted(blurred) == sorted(ranks)
    assert (ranks[blurred == 3].tolist(), (blurred != ranks).sum()) == ([2], 2)


def test_values_of_few_people_do_not_collapse_to_a_real_value():
    for column in (np.array([10.3, 11.9, 17.2]), np.array([10.3, 10.3, 11.9, 17.2])):
        assert not np.isin(blur(column, People.from_row_count(len(column))), column).any()
