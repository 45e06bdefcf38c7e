"""α-precision and β-recall of points `(rows, dimensions)` from a `DistanceEncoder`.

Follows Alaa et al., "How Faithful is your Synthetic Data?" (2022), with balls around the mean instead of a learned
embedding.
"""

import numpy as np

from ctsyn_core.evaluation.distances import compute_squared_distances, to_distances
from ctsyn_core.table.features import FloatArray

MASS_LEVELS = np.linspace(0, 1, 30)
RECALL_NEIGHBOR_COUNT = 3
MIN_RECALL_CLASS_ROWS = 5


def compute_alpha_precision(real: FloatArray, synthetic: FloatArray) -> float:
    """Return 1 if every ball that contains a fraction α of `real` also contains α of `synthetic`."""
    is_inside = _compute_radii(synthetic, real)[:, None] <= np.quantile(_compute_radii(real, real), MASS_LEVELS)
    return _score_curve(is_inside.mean(axis=0))


def compute_beta_recall(real: FloatArray, synthetic: FloatArray) -> float:
    """Return about 0.5 for equal-size samples of one distribution, and about 1 for copies.

    A real point is recalled at β if its nearest synthetic point is no farther than its nearest real point, and is in
    the most central fraction β of those synthetic points.
    """
    distances = to_distances(compute_squared_distances(real, synthetic))
    radii = _compute_radii(synthetic, synthetic)[distances.argmin(axis=1)]
    is_covered = distances.min(axis=1) <= _compute_knn_distances(real, 1)
    return _score_curve((is_covered[:, None] & (radii[:, None] <= np.quantile(radii, MASS_LEVELS))).mean(axis=0))


def compute_class_recalls(real: FloatArray, synthetic: FloatArray, labels: FloatArray, class_count: int) -> FloatArray:
    """Return, per class, the fraction of `real` with a synthetic point among its nearest neighbors (NaN if rare).

    This detects the loss of a minority class, which barely changes β-recall.
    """
    distances = to_distances(compute_squared_distances(real, synthetic).min(axis=1))
    is_covered, is_labeled = distances <= _compute_knn_distances(real, RECALL_NEIGHBOR_COUNT), ~np.isnan(labels)
    codes = labels[is_labeled].astype(np.intp)
    sizes, covered_counts = (np.bincount(codes, weights, class_count) for weights in (None, is_covered[is_labeled]))
    return np.where(sizes >= MIN_RECALL_CLASS_ROWS, covered_counts / np.maximum(sizes, 1), np.nan)


def _compute_radii(points: FloatArray, reference: FloatArray) -> FloatArray:
    return to_distances(((points - reference.mean(axis=0)) ** 2).sum(axis=1))


def _compute_knn_distances(points: FloatArray, k: int) -> FloatArray:
    return to_distances(np.partition(compute_squared_distances(points, points), k, axis=1)[:, k])


def _score_curve(curve: FloatArray) -> float:
    """Return 1 - the normalized area between `curve` and the diagonal."""
    return float(max(0, 1 - np.abs(curve - MASS_LEVELS).sum() / MASS_LEVELS.sum()))
