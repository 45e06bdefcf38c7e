"""The CTSyn paper's Table 2 (fidelity), Figure 2 (utility), Table 3 (privacy) and Table 5 (pretraining).

python -m benchmarks.paper fidelity TABLES
"""

from argparse import Namespace

import pandas as pd

from benchmarks.experiment import compute_paired_differences, create_parser, print_table, run_trials
from benchmarks.measures import compute_report_metrics
from benchmarks.referee.store import ResultStore

BASELINES = ["real", "smote", "cart"]


def format_mean_and_std(results: pd.DataFrame, scores: list[str]) -> pd.DataFrame:
    """Format each score's mean with its standard deviation over tables."""
    tables = results.groupby(["shots", "method", "table"], sort=False)[scores].mean()
    groups = tables.groupby(["shots", "method"], sort=False)
    return groups.mean().map("{:.3f}".format) + groups.std().map(" ({:.3f})".format)


def run_fidelity(options: Namespace) -> None:
    results = run_trials(options, ["ctsyn", *BASELINES], shots=[500], seeds=[0, 1], scorers=[compute_report_metrics])
    print_table("Table 2", format_mean_and_std(results, ["Shape", "Trend", "Precision", "Recall"]))


def run_utility(options: Namespace) -> None:
    shots, scorers = [30, 50, 100, 200, 500], [ResultStore.get_scores, compute_report_metrics]
    results = run_trials(options, ["ctsyn", "real"], shots=shots, seeds=[0, 1], scorers=scorers)
    scores = [score for score in ("f1", "rmse", "AUC", "R2") if score in results]
    print_table("Figure 2", results.pivot_table(scores, "shots", "method")[scores].T)
    differences = {
        count: compute_paired_differences(group, "ctsyn", "real", scores) for count, group in results.groupby("shots")
    }
    print_table("CTSyn minus the real rows", pd.DataFrame(differences))


def run_privacy(options: Namespace) -> None:
    results = run_trials(options, ["ctsyn", *BASELINES], shots=[500], seeds=[0, 1], scorers=[compute_report_metrics])
    print_table("Table 3", format_mean_and_std(results, ["PCT", "Authenticity", "Authenticity of unseen rows"]))


def run_pretraining(options: Namespace) -> None:
    methods, scores = ["ctsyn", "not_pretrained"], ["Shape", "Trend", "f1", "rmse", "PCT"]
    results = run_trials(
        options, methods, shots=[500], seeds=[0], scorers=[ResultStore.get_scores, compute_report_metrics]
    )
    print_table("Table 5", results.groupby("method").mean(numeric_only=True).reindex(columns=scores))
    print_table("Gain from pre-training", compute_paired_differences(results, *methods, scores).to_frame("").T)


def main() -> None:
    experiments = {
        "fidelity": run_fidelity,
        "utility": run_utility,
        "privacy": run_privacy,
        "pretraining": run_pretraining,
    }
    options = create_parser(__doc__, experiments=list(experiments)).parse_args()
    experiments[options.experiment](options)


if __name__ == "__main__":
    main()
