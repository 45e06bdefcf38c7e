import numpy as np
import pytest

from ctsyn_core import CTSynError
from ctsyn_core.evaluation.comparison import Comparison
from ctsyn_core.evaluation.plots.figures import plot_projection
from ctsyn_core.evaluation.plots.projections import PROJECTION_METHODS, project_rows
from ctsyn_core.evaluation.plots.styles import REAL_COLOR, SYNTHETIC_COLOR


@pytest.mark.parametrize("method", PROJECTION_METHODS)
def test_projection_separates_shifted_rows(sample_fruit, card, method):
    real, synthetic = sample_fruit(40, 0), sample_fruit(60, 1)
    points = project_rows(Comparison(real, synthetic.assign(length=synthetic["length"] + 200), card), method)
    coordinates, sources = points[["x", "y"]].to_numpy(), points["source"].to_numpy()
    neighbors = np.linalg.norm(coordinates[:, None] - coordinates, axis=2).argsort(axis=1)[:, 1]
    assert (sources[neighbors] == sources).all()
    traces = plot_projection(points).data
    assert [(len(trace.x), trace.marker.color) for trace in traces] == [(40, REAL_COLOR), (40, SYNTHETIC_COLOR)]


def test_progress_callback_cancels_umap(real, held_out):
    def cancel(update):
        raise InterruptedError

    with pytest.raises(InterruptedError):
        project_rows(Comparison(real, held_out), "UMAP", progress=cancel)


def test_single_column_can_be_projected(sample_fruit):
    rows = sample_fruit(30, 0)[["farm"]]
    assert np.isfinite(project_rows(Comparison(rows, rows), "t-SNE")[["x", "y"]].to_numpy()).all()


def test_projection_of_two_rows_raises(real):
    with pytest.raises(CTSynError, match="too few distinct rows"):
        project_rows(Comparison(real, real[:2]), "UMAP")
