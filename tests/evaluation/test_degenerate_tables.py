"""Tiny, sparse and badly scaled tables must still produce a report and plots."""

import numpy as np
import pandas as pd
import pytest

from ctsyn_core import TableCard, evaluate
from ctsyn_core.evaluation.comparison import Comparison
from ctsyn_core.evaluation.plots import figures
from ctsyn_core.evaluation.plots.projections import project_rows
from ctsyn_core.evaluation.privacy import closest_pairs
from ctsyn_core.evaluation.results import load_report

COLUMN_SAMPLERS = [
    lambda rng, size: rng.normal(size=size) * 10.0 ** rng.choice([-20, 0, 20]),
    lambda rng, size: np.where(rng.random(size) < 0.6, np.nan, rng.integers(100, size=size)),
    lambda rng, size: np.where(rng.random(size) < 0.9, 0, rng.lognormal(5, 3, size)),
    lambda rng, size: rng.random(size) < 0.1,
    lambda rng, size: rng.choice([f"k{level}" for level in range(40)] + [""], size),
    lambda rng, size: pd.to_datetime(rng.integers(10 ** rng.integers(2, 10), size=size), unit="s", origin="1950-01-01"),
    lambda rng, size: [f"ID-{number}" if number % 3 else "" for number in rng.permutation(9000)[:size] + 1000],
    lambda rng, size: np.full(size, 7),
]


@pytest.mark.parametrize("seed", range(15))
def test_degenerate_table_produces_report_and_plots(seed, sum_bars):
    rng = np.random.default_rng(seed)
    sizes = rng.choice([10, 17, 60]), rng.choice([3, 12, 80]), rng.choice([1, 8, 40])
    samplers = [COLUMN_SAMPLERS[0], *rng.choice(COLUMN_SAMPLERS, rng.integers(5))]
    rows = pd.DataFrame({index: sample(rng, sum(sizes)) for index, sample in enumerate(samplers)})
    real, synthetic, held_out = rows[: sizes[0]], rows[sizes[0] : -sizes[2]], rows[-sizes[2] :]
    card = TableCard(target=str(len(samplers) - 1))

    report = evaluate(real, synthetic, held_out, card)
    html = report.render_html()
    assert load_report(report.to_json()) == report
    assert all(question.summary and question.title in html for question in report.questions)

    comparison = Comparison(real, synthetic, card)
    for name in comparison.column_names:
        assert sum_bars(figures.plot_marginal(comparison, name))[1] == pytest.approx(1, abs=0.002)
        assert figures.plot_pair(comparison, name, comparison.column_names[-1]).data
    assert np.isfinite(figures.plot_associations(comparison)[2].data[0].z).all()
    assert np.isfinite(project_rows(comparison, "PCA")[["x", "y"]].to_numpy()).all()
    assert len(closest_pairs(comparison, 1)) == 2
