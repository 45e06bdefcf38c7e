"""Options, trial execution and paired differences shared by the benchmarks."""

import argparse
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.referee.methods import METHODS
from benchmarks.referee.protocol import BenchmarkCase, iterate_cases
from benchmarks.referee.store import CASE_COLUMNS, ResultStore
from benchmarks.variants import VARIANTS

Scorer = Callable[[ResultStore, str, BenchmarkCase], dict[str, Any]]


def create_parser(description: str | None, *, experiments: Sequence[str] = ()) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    if experiments:
        parser.add_argument("experiment", choices=experiments)
        parser.add_argument("--shots", nargs="+", type=int, help="training rows; the default depends on the experiment")
        parser.add_argument("--seeds", nargs="+", type=int)
    parser.add_argument("data", metavar="TABLES", type=Path, help="CSV files, each with its card as JSON")
    parser.add_argument("--tables", nargs="+", help="table names; by default all")
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"), help="cache directory")
    return parser


def run_trials(
    options: argparse.Namespace,
    methods: Sequence[str],
    *,
    shots: Sequence[int],
    seeds: Sequence[int],
    scorers: Sequence[Scorer] = (ResultStore.get_scores,),
) -> pd.DataFrame:
    """Return one row of scores per case and method. `options` overrides `shots` and `seeds`."""
    store, results = ResultStore(options.out), []
    with warnings.catch_warnings(action="ignore"):
        for case in iterate_cases(options.data, options.tables, options.shots or shots, options.seeds or seeds):
            for method in methods:
                store.generate_rows(method, (METHODS | VARIANTS)[method], case)
                results.append(
                    {name: value for scorer in scorers for name, value in scorer(store, method, case).items()}
                )
    return pd.DataFrame(results)


def compute_paired_differences(results: pd.DataFrame, method: str, baseline: str, scores: Sequence[str]) -> pd.Series:
    """Return the mean of `method` minus `baseline`, with its standard error.

    Cases of one table are not independent, so they are averaged first.
    """
    by_case = results.set_index(["method", *CASE_COLUMNS]).reindex(columns=scores)
    tables = (by_case.loc[method] - by_case.loc[baseline]).groupby("table").mean()
    return tables.mean().map("{:+.4f}".format) + tables.sem().map(" ± {:.4f}".format)


def print_table(title: str, table: pd.DataFrame, digits: int = 3) -> None:
    print(f"{title}\n{table.round(digits).to_string()}\n")
