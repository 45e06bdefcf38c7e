import numpy as np
import pandas as pd
import pytest

from ctsyn_core import evaluate
from ctsyn_core.evaluation.comparison import Comparison
from ctsyn_core.evaluation.plots.figures import plot_associations, plot_marginal, plot_pair

MARKUP = '<a href="x">$a$</a>'


@pytest.fixture(scope="module")
def comparison(sample_fruit, card):
    return Comparison(sample_fruit(60, 0), sample_fruit(90, 1), card)


def test_marginal_includes_all_rows_and_missing_values(comparison, sum_bars):
    for column in comparison.column_names:
        assert sum_bars(plot_marginal(comparison, column)) == pytest.approx([1, 1], abs=0.002)
    real_trace = plot_marginal(comparison, "sugar").data[0]
    assert real_trace.customdata[-1] == "(blank)"
    assert real_trace.y[-1] == pytest.approx(comparison.real_rows["sugar"].isna().mean(), abs=1e-4)


@pytest.mark.parametrize(
    ("columns", "trace_types", "x_title"),
    [
        (("length", "mass"), ["scatter"], "length"),
        (("length", "farm"), ["box"], "length"),
        (("farm", "length"), ["box"], "length"),
        (("farm", "variety"), ["heatmap", "scatter"], None),
    ],
)
def test_pair_plot_type_follows_column_types(comparison, columns, trace_types, x_title):
    figure = plot_pair(comparison, *columns)
    assert [trace.type for trace in figure.data] == trace_types * 2
    assert figure.layout.xaxis.title.text == x_title


def test_heat_maps_show_lost_categorical_association(sample_fruit, card):
    real = sample_fruit(300, 0)
    comparison = Comparison(real, real.assign(farm=real["farm"].to_numpy()[::-1]), card)
    real_matrix, synthetic_matrix, difference = (np.array(figure.data[0].z) for figure in plot_associations(comparison))
    cell = tuple(real.columns.get_indexer(["farm", "variety"]))
    assert real_matrix[cell] > 0.6 > 0.15 > synthetic_matrix[cell]
    assert difference == pytest.approx(synthetic_matrix - real_matrix, abs=0.011)
    assert real_matrix[0, 1] == pytest.approx(real["length"].corr(real["width"]), abs=0.006)


@pytest.mark.parametrize("extra_levels", [[], ["Don't know", ""]])
def test_ordered_answers_use_rank_correlation(rng, extra_levels):
    levels = np.array(["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"])
    codes = np.digitize(rng.multivariate_normal([0, 0], [[1, -0.62], [-0.62, 1]], 150), [-1.2, -0.4, 0.4, 1.2])
    rows = pd.DataFrame([*levels[codes], *([level, "Agree"] for level in extra_levels * 4)], columns=["a", "b"])
    cells = plot_associations(Comparison(rows, rows))[0].data[0]
    assert cells.z[0][1] == pytest.approx(pd.DataFrame(codes).corr("spearman")[0][1], abs=0.02)
    assert cells.text[0][1] == "Spearman's ρ"
    assert [finding.measure for finding in evaluate(rows, rows).worst_pairs] == ["Spearman's ρ"]


def test_markup_in_column_names_and_levels_is_escaped(sample_fruit):
    rows = sample_fruit(60, 0).replace("hill", MARKUP).rename(columns={"farm": MARKUP, "mass": MARKUP + "2"})
    comparison, pairs = Comparison(rows, rows), [(MARKUP, "variety"), (MARKUP, "length"), (MARKUP + "2", "length")]
    figures = [plot_marginal(comparison, MARKUP), *plot_associations(comparison)]
    for figure in figures + [plot_pair(comparison, *pair) for pair in pairs]:
        text = repr(figure.to_dict())
        assert "&lt;a href" in text
        assert "<a " not in text
        assert "$a$" not in text
