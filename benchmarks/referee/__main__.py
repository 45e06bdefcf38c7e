"""Generate, score and tabulate. `docs/benchmarks.md` explains the cases and the scores.

python -m benchmarks.referee all --data TABLES --out runs/benchmarks --methods ctsyn --seeds 0 1
"""

import argparse
import sys
import warnings
from itertools import product
from pathlib import Path

import pandas as pd

from benchmarks.referee.methods import METHODS
from benchmarks.referee.protocol import BenchmarkCase, iterate_cases
from benchmarks.referee.store import CASE_COLUMNS, ResultStore

SCORE_COLUMNS = ["f1", "auc", "rmse", "shape", "trend", "detect", "closer", "copies", "member", "exposed", "seconds"]


def generate_cases(store: ResultStore, methods: list[str], cases: list[BenchmarkCase]) -> None:
    for method, case in product(methods, cases):
        try:
            store.generate_rows(method, METHODS[method], case)
        except Exception as error:  # A peer's failure appears as a lower case count.
            print(f"{method} failed on {case.key}: {error!r}"[:300], file=sys.stderr)


def score_cases(store: ResultStore, methods: list[str], cases: list[BenchmarkCase]) -> None:
    for method, case in product(methods, cases):
        if store.get_path(method, case).exists():
            store.get_scores(method, case)


def print_summary(store: ResultStore, cases: list[BenchmarkCase]) -> None:
    requested = pd.DataFrame([(case.table, len(case.train), case.seed) for case in cases], columns=CASE_COLUMNS)
    rows = store.load_results().merge(requested)
    groups = rows.reindex(columns=["shots", "method", *SCORE_COLUMNS]).groupby(["shots", "method"])
    print(groups.mean().assign(seconds=groups["seconds"].median(), cases=groups.size()).round(3).to_string())


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.referee", description=__doc__)
    parser.add_argument("step", choices=["generate", "score", "table", "all"])
    parser.add_argument("--data", type=Path, required=True, help="CSV files, each with its card as JSON")
    parser.add_argument("--out", type=Path, required=True, help="cache directory")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=["ctsyn"])
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--shots", nargs="+", type=int, default=[30, 100, 500])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    store, cases = (
        ResultStore(options.out),
        list(iterate_cases(options.data, options.tables, options.shots, options.seeds)),
    )
    if options.step in ("generate", "all"):
        generate_cases(store, options.methods, cases)
    if options.step in ("score", "all"):
        score_cases(store, options.methods, cases)
    if options.step in ("table", "all"):
        print_summary(store, cases)


if __name__ == "__main__":
    main()
