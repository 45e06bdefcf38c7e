"""A cache directory of generated rows and their scores, shared by all benchmarks."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.referee.methods import GenerateFunction
from benchmarks.referee.protocol import BenchmarkCase, read_rows

PEER_SCORES_PATH = Path(__file__).with_name("peers.csv")
CASE_COLUMNS = ["table", "shots", "seed"]


def load_or_compute(path: Path, compute: Callable[[], Any]) -> Any:
    """Return the JSON at `path`, first writing the result of `compute` if it does not exist."""
    if not path.exists():
        _write_atomically(path, json.dumps(compute()))
    return json.loads(path.read_text(encoding="utf-8"))


def describe_trial(method: str, case: BenchmarkCase) -> dict[str, Any]:
    return {"method": method, "table": case.table, "shots": len(case.train), "seed": case.seed}


@dataclass(frozen=True)
class ResultStore:
    directory: Path

    def get_path(self, method: str, case: BenchmarkCase, suffix: str = ".csv") -> Path:
        return self.directory / method / f"{case.key}{suffix}"

    def generate_rows(self, method: str, generate_function: GenerateFunction, case: BenchmarkCase) -> None:
        if self.get_path(method, case).exists():
            return
        start = time.perf_counter()
        rows = generate_function(case)
        _write_atomically(self.get_path(method, case, ".seconds"), str(time.perf_counter() - start))
        _write_atomically(self.get_path(method, case), rows.to_csv(index=False, lineterminator="\n"))

    def load_rows(self, method: str, case: BenchmarkCase) -> pd.DataFrame:
        rows = read_rows(self.get_path(method, case), case.card)
        return rows.fillna(rows[case.numerical].median()).fillna("")

    def get_scores(self, method: str, case: BenchmarkCase) -> dict[str, Any]:
        def compute_scores() -> dict[str, Any]:
            from benchmarks.referee.scores import score_rows  # A peer's environment may lack the learners.

            seconds = float(self.get_path(method, case, ".seconds").read_text())
            return describe_trial(method, case) | {"seconds": seconds} | score_rows(case, self.load_rows(method, case))

        return load_or_compute(self.get_path(method, case, ".json"), compute_scores)

    def load_results(self) -> pd.DataFrame:
        """Return the cached scores, and the recorded peer scores for cases that the cache lacks."""
        records = [json.loads(path.read_text()) for path in sorted(self.directory.glob("*/*.json"))]
        return pd.concat([pd.DataFrame(records), pd.read_csv(PEER_SCORES_PATH)]).drop_duplicates(
            ["method", *CASE_COLUMNS]
        )


def _write_atomically(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f"{path.name}.part")
    temporary_path.write_text(text, encoding="utf-8")
    temporary_path.replace(path)
