"""The paper's metrics, as the product's report computes them."""

from typing import Any

import numpy as np
import pandas as pd

from benchmarks.referee.protocol import SYNTHETIC_ROW_COUNT, BenchmarkCase
from benchmarks.referee.store import ResultStore, describe_trial, load_or_compute
from ctsyn_core import TableCard
from ctsyn_core.evaluation.comparison import Comparison
from ctsyn_core.evaluation.metrics import downstream, fidelity, nearest_neighbors, precision_recall


def compute_report_metrics(store: ResultStore, method: str, case: BenchmarkCase) -> dict[str, Any]:
    def compute_metrics() -> dict[str, float]:
        rows, card = store.load_rows(method, case), TableCard.load(case.card_path)
        held_out_comparison, comparison = Comparison(case.test, rows, card), Comparison(case.train, rows, card)
        return (
            compute_fidelity(held_out_comparison)
            | compute_utility(held_out_comparison)
            | compute_privacy(comparison, case.test)
        )

    return describe_trial(method, case) | load_or_compute(store.get_path(method, case, ".measures"), compute_metrics)


def compute_fidelity(comparison: Comparison) -> dict[str, float]:
    """Recall grows with the ratio of synthetic to real rows, so both are truncated to the same count."""
    size = min(len(comparison.real_values), len(comparison.synthetic_values), SYNTHETIC_ROW_COUNT)
    real, synthetic = (
        comparison.encoder.encode(values[:size]) for values in (comparison.real_values, comparison.synthetic_values)
    )
    return {
        "Shape": float(
            np.nanmean(
                fidelity.compute_shape_scores(comparison.features, comparison.real_values, comparison.synthetic_values)
            )
        ),
        "Trend": float(
            np.nanmean(
                fidelity.compute_trend_scores(comparison.features, comparison.real_values, comparison.synthetic_values)
            )
        ),
        "Precision": precision_recall.compute_alpha_precision(real, synthetic),
        "Recall": precision_recall.compute_beta_recall(real, synthetic),
    }


def compute_utility(comparison: Comparison) -> dict[str, float]:
    """Score the report's two learners, trained on the synthetic rows, on the held-out rows."""
    target = comparison.target_index
    input_indices = [index for index in range(len(comparison.features)) if index != target]
    synthetic, y_test = (
        comparison.synthetic_values[~np.isnan(comparison.synthetic_values[:, target])],
        comparison.real_values[:, target],
    )
    x, x_test = (comparison.encoder.encode(values, input_indices) for values in (synthetic, comparison.real_values))
    class_count = len(comparison.features[target].levels)
    predictions = downstream.fit_and_predict(x, synthetic[:, target], x_test, class_count)
    if class_count:
        return {"AUC": downstream.compute_auc(y_test, predictions, np.unique(y_test).astype(np.intp)).value}
    return {"R2": downstream.compute_r_squared(y_test, predictions).value}


def compute_privacy(comparison: Comparison, held_out: pd.DataFrame) -> dict[str, float]:
    held_out_values = comparison.columns.encode(held_out)
    size = min(len(comparison.real_values), len(held_out_values))
    synthetic, real = (
        nearest_neighbors.find_nearest_neighbors(
            comparison.encoder, rows, comparison.real_values, comparison.subject_ids
        )
        for rows in (comparison.synthetic_values, held_out_values)
    )
    closer_rate = nearest_neighbors.compute_closer_to_training_rate(
        comparison.encoder, comparison.synthetic_values, comparison.real_values[:size], held_out_values[:size]
    )
    return {
        "PCT": 1 - closer_rate,
        "Authenticity": float(synthetic.is_authentic.mean()),
        "Authenticity of unseen rows": float(real.is_authentic.mean()),
    }
