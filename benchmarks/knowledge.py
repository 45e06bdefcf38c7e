"""Ablations of pre-training, stages, descriptions and relations, as paired differences of the referee's scores.

python -m benchmarks.knowledge pretraining TABLES

"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from benchmarks.experiment import compute_paired_differences, create_parser, print_table, run_trials
from benchmarks.referee.protocol import BenchmarkCase
from benchmarks.referee.store import ResultStore

SCORE_NAMES = ["f1", "auc", "rmse", "shape", "trend", "detect", "closer", "member", "ranks", "pearson"]


@dataclass(frozen=True)
class Contrast:
    baseline: str
    methods: list[str]
    shots: list[int]
    seeds: list[int]


CONTRASTS = {
    "pretraining": Contrast("not_pretrained", ["ctsyn"], [30, 100], [0, 1]),
    "stages": Contrast("ctsyn", ["no_transformer", "no_row_mlp", "no_decoder"], [30, 100], [0, 1]),
    "stratification": Contrast("unstratified", ["ctsyn"], [30, 100, 500], [0, 1]),
    "descriptions": Contrast("no_words", ["ctsyn", "wrong_words", "joking_words"], [30, 100], [0]),
    "hints": Contrast("ctsyn", ["true_hints", "wrong_hints"], [30], [0, 1]),
}


def compute_correlation_errors(store: ResultStore, method: str, case: BenchmarkCase) -> dict[str, float]:
    """Return the mean absolute correlation error over all numeric pairs."""
    tables, errors = (store.load_rows(method, case), case.test), {}
    for name, correlation_method in {"ranks": "spearman", "pearson": "pearson"}.items():
        actual, expected = (rows[case.numerical].corr(correlation_method).fillna(0) for rows in tables)
        errors[name] = float((actual - expected).abs().to_numpy()[np.triu_indices(len(actual), 1)].mean())
    return errors


def main() -> None:
    options = create_parser(__doc__, experiments=list(CONTRASTS)).parse_args()
    contrast = CONTRASTS[options.experiment]
    methods = [contrast.baseline, *contrast.methods]
    results = run_trials(
        options,
        methods,
        shots=contrast.shots,
        seeds=contrast.seeds,
        scorers=[ResultStore.get_scores, compute_correlation_errors],
    )
    print_table("Means", results.groupby(["shots", "method"]).mean(numeric_only=True).reindex(columns=SCORE_NAMES))
    groups = {str(shots): group for shots, group in results.groupby("shots")}
    if len(groups) > 1:
        groups["all"] = results
    gains = {
        (method, shots): compute_paired_differences(group, method, contrast.baseline, SCORE_NAMES)
        for method in contrast.methods
        for shots, group in groups.items()
    }
    print_table(f"Minus {contrast.baseline}, with standard errors over tables", pd.DataFrame(gains).T)


if __name__ == "__main__":
    main()
