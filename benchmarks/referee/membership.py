"""Membership inference from the synthetic rows and a reference sample of the same population."""

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import QuantileTransformer

COVARIANCE_RIDGE = 0.02
NEIGHBOR_COUNT = 3


def compute_distance_ratio(synthetic: np.ndarray, reference: np.ndarray, queries: np.ndarray) -> np.ndarray:
    to_synthetic, to_reference = (
        np.sort(cdist(queries, rows), 1)[:, :NEIGHBOR_COUNT].mean(1) + 1e-6 for rows in (synthetic, reference)
    )
    return np.log(to_reference / to_synthetic)


def compute_density_ratio(synthetic: np.ndarray, reference: np.ndarray, queries: np.ndarray) -> np.ndarray:
    ridge = COVARIANCE_RIDGE * np.eye(synthetic.shape[1])
    under_synthetic, under_reference = (
        multivariate_normal(rows.mean(0), np.cov(rows.T) + ridge).logpdf(queries) for rows in (synthetic, reference)
    )
    return under_synthetic - under_reference


def compute_forest_probability(synthetic: np.ndarray, reference: np.ndarray, queries: np.ndarray) -> np.ndarray:
    labels = np.r_[np.ones(len(synthetic)), np.zeros(len(reference))]
    forest = ExtraTreesClassifier(100, min_samples_leaf=2, random_state=0)
    return forest.fit(np.vstack([synthetic, reference]), labels).predict_proba(queries)[:, 1]


MEMBERSHIP_STATISTICS = compute_distance_ratio, compute_density_ratio, compute_forest_probability


def score_membership(
    synthetic: np.ndarray, train: np.ndarray, test: np.ndarray, numeric_count: int
) -> dict[str, float]:
    """Member: the AUC of the statistics' mean rank. Exposed: the fraction of `train` ranked above 99% of non-members.

    The first `numeric_count` columns are numeric. Half of `test` is the reference sample, and half the non-members.
    """
    reference, non_members = np.array_split(test, 2)
    matrices = [synthetic, reference, np.vstack([train, non_members])]
    if numeric_count:
        scaler = QuantileTransformer(n_quantiles=50, output_distribution="normal").fit(reference[:, :numeric_count])
        matrices = [
            np.hstack([scaler.transform(matrix[:, :numeric_count]).clip(-3, 3), matrix[:, numeric_count:]])
            for matrix in matrices
        ]
    statistics = np.column_stack([compute(*matrices) for compute in MEMBERSHIP_STATISTICS])
    ranks = pd.DataFrame(statistics).rank().mean(axis=1).to_numpy()
    is_member = np.arange(len(ranks)) < len(train)
    return {
        "member": float(roc_auc_score(is_member, ranks)),
        "exposed": float(np.mean(ranks[is_member] > np.quantile(ranks[~is_member], 0.99))),
    }
