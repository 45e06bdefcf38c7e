"""Classifier two-sample test with gradient-boosted trees."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from ctsyn_core.evaluation.distances import compute_squared_distances
from ctsyn_core.table.features import FloatArray
from ctsyn_core.table.people import IndexArray

DETECTION_FOLD_COUNT = 3


def compute_detection_auc(
    real: FloatArray,
    synthetic: FloatArray,
    rng: np.random.Generator,
    check_cancelled: Callable[[], None] = lambda: None,
) -> float | None:
    """Return the cross-validated AUC of real against synthetic points, or None if no fold contains both.

    Each fold is scored separately: pooled predictions would be biased by each fold's class balance.
    """
    points, labels = np.vstack([real, synthetic]), np.repeat([False, True], [len(real), len(synthetic)])
    folds = _assign_neighbor_folds(points, rng)
    aucs, test_sizes = [], []
    for is_test in (folds == fold for fold in range(DETECTION_FOLD_COUNT)):
        check_cancelled()
        if any(len(set(labels[mask])) < 2 for mask in (is_test, ~is_test)):
            continue
        classifier = HistGradientBoostingClassifier(
            max_iter=int(np.clip(len(points) // 10, 15, 50)),
            learning_rate=0.2,
            max_depth=4,
            min_samples_leaf=int(np.clip(len(points) // 40, 3, 20)),
            max_features=min(1.0, 100 / points.shape[1]),
            max_bins=63,
            random_state=0,
        )
        with threadpool_limits(1, "openmp"):
            logits = classifier.fit(points[~is_test], labels[~is_test]).decision_function(points[is_test])
        aucs.append(roc_auc_score(labels[is_test], logits))
        test_sizes.append(is_test.sum())
    return float(np.average(aucs, weights=test_sizes)) if aucs else None


def _assign_neighbor_folds(points: FloatArray, rng: np.random.Generator) -> IndexArray:
    """Assign each point to the same fold as its duplicates and its nearest neighbor, regardless of label.

    Otherwise they leak across folds: duplicates inflate the AUC, and copies of real rows push it far below 0.5.
    """
    unique_points, inverse = np.unique(points, axis=0, return_inverse=True)
    order = rng.permutation(len(unique_points))
    squared = compute_squared_distances(unique_points[order], unique_points[order])
    np.fill_diagonal(squared, np.inf)
    graph = coo_array((np.ones(len(order)), (order, order[squared.argmin(axis=1)])), shape=squared.shape)
    group_count, groups = connected_components(graph, directed=False)
    groups = groups[inverse.ravel()]
    folds, fold_sizes, group_sizes = np.zeros(group_count, np.intp), np.zeros(DETECTION_FOLD_COUNT), np.bincount(groups)
    for group in np.lexsort([rng.random(group_count), -group_sizes]):
        folds[group] = fold_sizes.argmin()
        fold_sizes[folds[group]] += group_sizes[group]
    return folds[groups]
