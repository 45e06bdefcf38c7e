"""The two-sample Kolmogorov-Smirnov distance, shared by the report and the matching of similar tables."""

import numpy as np

from ctsyn_core.table.features import FloatArray


def compute_ks_distance(first: FloatArray, second: FloatArray) -> float:
    """Both samples must be sorted and non-empty. Several times faster than `scipy.stats.ks_2samp`, with its p-value."""
    pooled = np.concatenate([first, second])
    first_cdf, second_cdf = (sample.searchsorted(pooled, "right") / len(sample) for sample in (first, second))
    return float(np.abs(first_cdf - second_cdf).max())
