"""Thresholds on a key between which a label is constant. Lookups and branches both select by them."""

import numpy as np

from ctsyn_core.table.features import FloatArray
from ctsyn_core.table.intervals import find_roundest_number, find_threshold
from ctsyn_core.table.people import factorize_rows
from ctsyn_core.table.rules.expression.tree import Expression
from ctsyn_core.table.rules.feature_index import FeatureIndex


def sort_by_key(keys: FloatArray, labels: FloatArray) -> FloatArray:
    """Return `(2, rows)`: the sorted `keys` and their `labels`, without NaN and without isolated exceptions."""
    pairs = np.column_stack([keys, labels])[~np.isnan(keys + labels)]
    keys, labels = pairs[np.argsort(pairs[:, 0], kind="stable")].T
    # A row is an exception if it contradicts most rows of its key, or is too deep in a band to be an overlap.
    codes, key_codes = factorize_rows([keys, labels]), factorize_rows([keys])
    is_regular = 2 * np.bincount(codes)[codes] >= np.bincount(key_codes)[key_codes]
    if len(keys) > 2 * (depth := 3 if len(np.unique(labels)) > 2 else 10):
        neighbors = np.delete(np.lib.stride_tricks.sliding_window_view(labels, 2 * depth + 1), depth, axis=1)
        is_regular[depth:-depth] &= (np.ptp(neighbors, axis=1) > 0) | (labels[depth:-depth] == neighbors[:, 0])
    return np.array([keys, labels])[:, is_regular]


def fit_thresholds(index: FeatureIndex, key: Expression, keys: FloatArray, labels: FloatArray) -> list[float]:
    """Return the values of `key` at which the `labels` from `sort_by_key` change, or [] if equal keys disagree."""
    changes = np.flatnonzero(np.diff(labels)).tolist()
    if any(keys[i + 1] - keys[i] <= 1e-13 * abs(keys[i]) + 1e-9 * (key.feature < 0) for i in changes):
        return []
    if key.feature >= 0:
        return [find_threshold(keys, i + 1, index.get_step(key.feature)) for i in changes]
    # A computed key has floating-point noise, so its thresholds avoid the observed values.
    return [find_roundest_number(*np.quantile(keys[i : i + 2], [0.01, 0.99]).tolist()) for i in changes]


def has_wide_gaps(keys: FloatArray, labels: FloatArray) -> bool:
    """Whether most changes of the `labels` from `sort_by_key` lie in gaps, so that the label causes the number."""
    changes = np.flatnonzero(np.diff(labels))
    widths = keys[[*changes, -1]] - keys[[0, *(changes + 1)]]
    is_clustered = np.diff(keys)[changes] > 0.5 * np.minimum(widths[:-1], widths[1:])
    return bool(len(np.unique(keys)) > 20 and is_clustered.mean() > 0.5)
