"""Joint two-dimensional projections of real and synthetic rows."""

import io
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
import pandas as pd
from platformdirs import user_cache_path
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from threadpoolctl import threadpool_limits

from ctsyn_core.errors import CTSynError
from ctsyn_core.evaluation.comparison import Comparison
from ctsyn_core.evaluation.distances import subsample
from ctsyn_core.progress import ProgressCallback, ProgressUpdate, ignore_progress
from ctsyn_core.table.features import FloatArray

MAX_PROJECTED_ROWS = 600
"""Per source. More points would overlap, and slow down t-SNE."""
MAX_PCA_COMPONENTS = 50


def project_rows(comparison: Comparison, method: str, *, progress: ProgressCallback = ignore_progress) -> pd.DataFrame:
    """Return the columns `x`, `y` and `source` ("Real" or "New"), with equally many rows per source."""
    if method not in PROJECTION_METHODS:
        raise CTSynError(f"Unknown projection method {method!r}. Use one of {', '.join(PROJECTION_METHODS)}.")
    rng, sources = np.random.default_rng(0), (comparison.real_values, comparison.synthetic_values)
    count = min(*map(len, sources), MAX_PROJECTED_ROWS)
    points = comparison.encoder.encode(np.vstack([subsample(values, count, rng) for values in sources]))
    if count < 3 or not np.ptp(points, axis=0).any():
        raise CTSynError(f"There are too few distinct rows for {method}. Generate more rows first.")
    points = np.pad(points, ((0, 0), (0, 1)))  # Guarantees 2 components for a single numeric column.
    components = PCA(min(MAX_PCA_COMPONENTS, *points.shape), random_state=0).fit_transform(points)
    x, y = PROJECTION_METHODS[method](components, progress).T
    return pd.DataFrame({"x": x, "y": y, "source": np.repeat(["Real", "New"], count)})


def _run_tsne(components: FloatArray, progress: ProgressCallback) -> FloatArray:
    jitter = np.random.default_rng(0).normal(0, 0.01, (len(components), 2))
    initial = components[:, :2] / components[:, 0].std() + jitter
    tsne = TSNE(perplexity=min(30, (len(components) - 1) / 3), max_iter=500, init=initial * 1e-4, random_state=0)
    with threadpool_limits(1, "openmp"):
        return tsne.fit_transform(components)


def _run_umap(components: FloatArray, progress: ProgressCallback) -> FloatArray:
    """Use a subprocess: concurrent fits abort the interpreter, and Numba's compiler holds the GIL."""
    command, pipe = [sys.executable, "-P", str(Path(__file__).with_name("umap_worker.py"))], subprocess.PIPE
    environment = {"NUMBA_CACHE_DIR": str(user_cache_path("ctsyn") / "numba"), **os.environ}
    with TemporaryFile() as input_file:
        np.save(input_file, components)
        input_file.seek(0)
        with subprocess.Popen(command, stdin=input_file, stdout=pipe, stderr=pipe, env=environment) as process:
            try:
                stdout, stderr = _wait_for_output(process, progress)
            finally:
                process.kill()
    if process.returncode:
        cause = stderr.decode(errors="replace").strip().rpartition("\n")[2] or f"exit status {process.returncode}"
        raise CTSynError(f"UMAP failed ({cause}). Use PCA or t-SNE instead.")
    return np.load(io.BytesIO(stdout))


def _wait_for_output(process: subprocess.Popen[bytes], progress: ProgressCallback) -> tuple[bytes, bytes]:
    while True:
        try:
            return process.communicate(timeout=0.5)
        except subprocess.TimeoutExpired:
            progress(ProgressUpdate("Running UMAP", 0.0))


PROJECTION_METHODS: dict[str, Callable[[FloatArray, ProgressCallback], FloatArray]] = {
    "PCA": lambda components, _: components[:, :2],
    "t-SNE": _run_tsne,
    "UMAP": _run_umap,
}
