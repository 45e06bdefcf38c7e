import pandas as pd
import pytest

from ctsyn_core.errors import CTSynError


@pytest.mark.parametrize(
    "order",
    [
        ["Strongly disagree", "Disagree", "Neither agree nor disagree", "Agree", "Don't know"],
        ["LOW", "MEDIUM", "HIGH", "VERY_HIGH"],
        ["XS", "S", "M", "L", "XL"],
        ["<6 months", "6-12 months", "1-3 years", "10+ years"],
        ["Under 18", "18-24", "25 to 64", "65 and over"],
        ["$0-$9,999", "$10k-$50k", "$100k+"],
        ["1", "2", "3", "4+"],
        ["Mon", "Tue", "Fri"],
    ],
)
def test_order_is_inferred_from_known_scales_and_bands(fit_column, order, rng):
    (feature,) = fit_column(rng.permutation(order * 5).tolist()).features
    assert feature.ordered == (order[-1] != "Don't know")
    assert list(feature.levels) == order


def test_order_is_taken_from_card_or_dtype(fit_column):
    cells = ["oak", "ash", "elm"] * 3
    assert fit_column(cells, order=["oak", "fir", "elm", "ash"]).features[0].levels == ("oak", "elm", "ash")
    assert fit_column(pd.Categorical(cells, ["elm", "oak", "ash"], ordered=True)).card.order == [
        "elm",
        "oak",
        "ash",
    ]
    with pytest.raises(CTSynError, match='order leaves out "elm" in row 3'):
        fit_column(cells, order=["oak", "ash"])


def test_summary_lists_unranked_levels_after_the_ranking(fit_column):
    column_type = fit_column(["high", "n/a", "low", "medium", ""] * 3).codec.column_types["x"]
    assert column_type.summary == "4 levels: low < medium < high, n/a"
