"""A pre-trained prior over the histograms of numeric columns, which turns noisy counts into a plausible shape."""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np
import torch

from ctsyn_core.differential_privacy.mechanisms import IntArray
from ctsyn_core.errors import CTSynError
from ctsyn_core.resources import RESOURCE_DIRECTORY
from ctsyn_core.serialization.archive import read_archive, write_archive
from ctsyn_core.serialization.atomic_write import atomic_write
from ctsyn_core.table.features import FloatArray
from ctsyn_core.training.corpus.corpus import Corpus

PRIOR_FORMAT, PRIOR_FORMAT_VERSION = "histogram prior", 1
BIN_EDGES = np.concatenate([[0, 0], np.geomspace(2e-4, 0.08, 14), np.linspace(0.08, 1, 21)[1:], [1]])
"""On a column's range scaled to [0, 1]. Each bound has a bin of its own, and narrow bins resolve long right tails."""
BIN_COUNT = len(BIN_EDGES) - 1
_COMPONENT_COUNT, _VARIANTS_PER_COLUMN, _VARIANCE_FLOOR = 400, 6, 1e-6


def assign_bins(scaled_values: FloatArray) -> IntArray:
    return np.searchsorted(BIN_EDGES[1:-1], scaled_values.clip(0, 1)) + (scaled_values >= 1)


@dataclass(frozen=True)
class HistogramPrior:
    """A mixture of Gaussians with diagonal covariances. `means` and `variances` are `(components, BIN_COUNT)`."""

    weights: FloatArray
    means: FloatArray
    variances: FloatArray

    @classmethod
    def fit(cls, corpus: Corpus, seed: int) -> Self:
        """Cluster the histograms of the numeric columns, under exact bounds and the looser ones that users declare."""
        from sklearn.cluster import KMeans

        columns = [
            column
            for table in corpus.tables
            for feature, column in zip(table.features, table.values.T, strict=True)
            if not feature.levels
        ]
        if not columns:
            raise CTSynError("The corpus has no numeric column.")
        rng, histograms = np.random.default_rng(seed), []
        for column in columns:
            low, high = np.nanmin(column), np.nanmax(column)
            paddings = rng.lognormal(-1.5, 1.3, (_VARIANTS_PER_COLUMN, 2)) * (high - low)
            for below, above in paddings * (rng.random(paddings.shape) < (0.25, 0.5)):
                scaled = (column[~np.isnan(column)] - (low - below)) / ((high + above) - (low - below))
                histograms.append(np.bincount(assign_bins(scaled), minlength=BIN_COUNT) / len(scaled))
        shares = np.array(histograms)
        cluster_count = min(_COMPONENT_COUNT, len(columns))
        labels = KMeans(cluster_count, max_iter=30, random_state=seed).fit_predict(np.sqrt(shares))
        clusters = [shares[labels == label] for label in np.unique(labels)]
        return cls(
            np.array([len(cluster) / len(shares) for cluster in clusters]),
            np.array([cluster.mean(0) for cluster in clusters]),
            np.array([cluster.var(0) + _VARIANCE_FLOOR for cluster in clusters]),
        )

    def denoise(self, noisy_shares: FloatArray, noise_scale: float) -> FloatArray:
        """Return the posterior mean of the bins' shares, without the tail mass that noise alone explains."""
        variances, residuals = self.variances + noise_scale**2, noisy_shares - self.means
        log_weights = np.log(self.weights) - (residuals**2 / variances + np.log(variances)).sum(1) / 2
        weights = np.exp(log_weights - log_weights.max())
        shares = (weights / weights.sum()) @ (self.means + residuals * self.variances / variances).clip(min=0)
        # Noise leaves a little mass far out in a long right tail, where it would dominate every mean and correlation.
        cumulative = (shares - 0.08 * noise_scale).clip(min=1e-12).cumsum()
        cumulative = (cumulative / cumulative[-1]).clip(max=1 - min(noise_scale, 0.1))
        return np.diff(cumulative, prepend=0) / cumulative[-1]

    def save(self, path: str | os.PathLike[str]) -> None:
        arrays = {"weights": self.weights, "means": self.means, "variances": self.variances}
        tensors = {key: torch.from_numpy(array).float() for key, array in arrays.items()}
        with atomic_write(path) as file:
            file.write(write_archive(PRIOR_FORMAT, PRIOR_FORMAT_VERSION, {}, tensors))


@cache
def load_histogram_prior(path: Path = RESOURCE_DIRECTORY / "checkpoints" / "histograms.safetensors") -> HistogramPrior:
    with read_archive(path, PRIOR_FORMAT, PRIOR_FORMAT_VERSION) as archive:
        return HistogramPrior(*(archive.tensors[key].double().numpy() for key in ("weights", "means", "variances")))
