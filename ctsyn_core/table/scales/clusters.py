"""Clusters that one or two numeric columns form, such as coordinates around towns that no column names."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from ctsyn_core.table.features import FloatArray
from ctsyn_core.table.people import People

MAX_CLUSTER_COUNT = 20
MAX_CLUSTERED_ROWS = 400
MAX_CANDIDATE_COLUMNS = 5
MIN_CLUSTER_PEOPLE = 5
MIN_RUN_ROWS = 15
MIN_ROUGHNESS = 0.7
"""A smooth density has about 0.45: twice the variance of the logarithm of a sum of five exponential spacings."""
MIN_SEPARATION = 2.0
"""The distance from a row to the nearest other cluster, in RMS radii of its own."""
MIN_SEPARATED_SHARE = 0.93


def find_clusterings(values: FloatArray, columns: list[int], people: People) -> Iterator[tuple[list[int], FloatArray]]:
    """Yield disjoint pairs and single `columns`, each with the cluster index of every row, or NaN if it has none."""
    roughness = {column: _compute_roughness(values[:, column]) for column in columns}
    candidates = sorted(columns, key=lambda column: -roughness[column])[:MAX_CANDIDATE_COLUMNS]
    clustered: set[int] = set()
    for group in map(list, [*combinations(candidates, 2), *combinations(candidates, 1)]):
        if roughness[group[0]] < MIN_ROUGHNESS or clustered.intersection(group):
            continue
        is_known, labels = ~np.isnan(values[:, group]).any(axis=1), np.full(len(values), np.nan)
        if len(points := values[is_known][:, group]) < 4 * MIN_CLUSTER_PEOPLE:
            continue
        runs = max(map(_split_at_gaps, points.T), key=np.max)
        labels[is_known] = _assign_clusters(points) if len(group) > 1 else runs
        if np.nanmax(labels) < runs.max():
            continue  # One column alone has finer clusters, as when they differ by orders of magnitude.
        counts = people.count_by_group(labels)
        large_clusters = np.flatnonzero(counts >= max(MIN_CLUSTER_PEOPLE, people.min_people))
        if len(large_clusters) > 1:
            clustered.update(group)
            yield (
                sorted(group),
                np.where(np.isin(labels, large_clusters), np.searchsorted(large_clusters, labels), np.nan),
            )


def _compute_roughness(column: FloatArray) -> float:
    """Return the mean squared change of the log density between adjacent quantile bins. Gaps make it large."""
    distinct = np.unique(column[~np.isnan(column)])
    if len(distinct) < 30:
        return 0.0
    widths = np.diff(distinct[:: max(5, len(distinct) // 60)])
    return float(np.mean(np.diff(np.log(widths)) ** 2))


def _split_at_gaps(column: FloatArray) -> np.ndarray:
    """Label the runs between gaps that are over half as wide as either run, on a logarithmic scale if possible."""
    points = np.log(column) if column.min() > 0 else column
    ordered = np.sort(points)
    gaps = np.diff(ordered)
    widest = np.argsort(-gaps)[: min(MAX_CLUSTER_COUNT, len(points) // MIN_RUN_ROWS) - 1]
    for count in range(len(widest), 0, -1):
        cuts = np.sort(widest[:count])
        runs = np.split(ordered, cuts + 1)
        widths = np.array([np.ptp(run) for run in runs])
        if min(map(len, runs)) >= MIN_RUN_ROWS and (gaps[cuts] > np.maximum(widths[:-1], widths[1:]) / 2).all():
            return np.searchsorted(ordered[cuts], points)
    return np.zeros(len(points), int)


def _assign_clusters(points: FloatArray) -> np.ndarray:
    """Label `(rows, 2)` `points` by the finest cut of Ward's tree whose clusters are separated, or all with 0."""
    from scipy.cluster.hierarchy import fcluster, linkage  # slow to import, and most tables have no candidate
    from scipy.spatial import KDTree, distance

    low, high = np.quantile(points, [0.02, 0.98], axis=0)
    points = (points - low) / np.where(high > low, high - low, 1)
    sample = np.random.default_rng(0).permutation(points)[:MAX_CLUSTERED_ROWS]
    tree, distances = linkage(sample, "ward"), distance.cdist(sample, sample)
    for count in range(min(MAX_CLUSTER_COUNT, len(sample) // (2 * MIN_CLUSTER_PEOPLE)), 1, -1):
        labels = fcluster(tree, count, "maxclust") - 1
        sizes = np.bincount(labels)
        centers = np.column_stack([np.bincount(labels, axis) / sizes for axis in sample.T])
        radii = np.sqrt(np.bincount(labels, ((sample - centers[labels]) ** 2).sum(axis=1)) / sizes)
        margins = distances.min(axis=1, where=labels[:, None] != labels, initial=np.inf)
        # A small cluster's radius is underestimated, so the median radius is a lower bound.
        is_separated = margins > MIN_SEPARATION * np.maximum(radii[labels], np.median(radii[labels]))
        if np.mean(is_separated & (sizes[labels] >= MIN_CLUSTER_PEOPLE)) >= MIN_SEPARATED_SHARE:
            return labels[KDTree(sample).query(points)[1]]
    return np.zeros(len(points), int)
