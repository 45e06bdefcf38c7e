"""Scores CTSyn, SDV's PARSynthesizer and held-out real subjects on tables with several rows per subject.

python -m benchmarks.histories HISTORIES [--methods held_out ctsyn par] [--tables NAME ...] [--seeds 0 1]
"""

import argparse
import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from scipy.stats import ks_2samp

from benchmarks.referee.store import load_or_compute

MAX_TRAINING_SUBJECTS = 100
SYNTHETIC_SUBJECT_COUNT = 200


@dataclass(frozen=True)
class HistoryCase:
    """Half of a table's subjects are for training, and as many others are held out."""

    card: dict[str, Any]
    seed: int
    train: pd.DataFrame
    test: pd.DataFrame

    @classmethod
    def from_card(cls, card_path: Path, seed: int) -> Self:
        card = json.loads(card_path.read_text(encoding="utf-8"))
        categorical = [name for name, column in card["columns"].items() if column["type"] == "categorical"]
        rows = pd.read_csv(card_path.with_suffix(".csv"), dtype=dict.fromkeys([card["subject"], *categorical], object))
        subjects = rows[card["subject"]].drop_duplicates().sample(frac=1, random_state=seed)
        count = min(len(subjects) // 2, MAX_TRAINING_SUBJECTS)
        halves = (rows[rows[card["subject"]].isin(part)] for part in (subjects[:count], subjects[count : 2 * count]))
        return cls(card, seed, *(half.reset_index(drop=True) for half in halves))

    @property
    def subject(self) -> str:
        return self.card["subject"]

    @property
    def time(self) -> str | None:
        return self.card.get("time")

    @property
    def numerical_columns(self) -> list[str]:
        return [name for name, column in self.card["columns"].items() if column["type"] == "numerical"]

    @property
    def constant_columns(self) -> list[str]:
        value_counts = pd.concat([self.train, self.test]).groupby(self.subject).nunique().max()
        return list(value_counts.index[value_counts == 1])


def generate_with_ctsyn(case: HistoryCase) -> pd.DataFrame:
    from ctsyn_core import Synthesizer, TableCard

    row_count = SYNTHETIC_SUBJECT_COUNT * len(case.train) // case.train[case.subject].nunique()
    return Synthesizer(seed=case.seed).fit(case.train, TableCard(**case.card)).sample(row_count)


def generate_with_par(case: HistoryCase) -> pd.DataFrame:
    from sdv.metadata import Metadata
    from sdv.sequential import PARSynthesizer

    columns = {name: {"sdtype": column["type"]} for name, column in case.card["columns"].items()}
    table = {"columns": {case.subject: {"sdtype": "id"}} | columns, "sequence_key": case.subject}
    metadata = Metadata.load_from_dict(
        {"tables": {"rows": table | ({"sequence_index": case.time} if case.time else {})}}
    )
    model = PARSynthesizer(metadata, context_columns=case.constant_columns)
    model.fit({"rows": case.train})
    return model.sample_sequences(SYNTHETIC_SUBJECT_COUNT)["rows"]


METHODS: dict[str, Callable[[HistoryCase], pd.DataFrame]] = {
    "ctsyn": generate_with_ctsyn,
    "par": generate_with_par,
    "held_out": lambda case: case.test,
}


def encode_rows(case: HistoryCase, rows: pd.DataFrame) -> pd.DataFrame:
    """Encode numbers as training quantiles, and levels with a share of 0.1 or more as indicators."""
    encoded = {}
    for name in case.card["columns"]:
        real = case.train[name]
        if name in case.numerical_columns:
            encoded[name, ""] = np.interp(rows[name], real.sort_values(), real.rank(pct=True).sort_values())
            continue
        shares = real.value_counts(normalize=True)
        for level in shares.index[shares >= 0.1][: 1 if len(shares) == 2 else None]:
            encoded[name, level] = (rows[name] == level).to_numpy(float)
    return pd.DataFrame(encoded, index=rows[case.subject].to_numpy())


def compute_autocorrelations(case: HistoryCase, rows: pd.DataFrame) -> np.ndarray:
    """Return each changing column's lag-1 and first-to-last correlations, after removing a cubic trend in time."""
    encoded = encode_rows(case, rows)
    trend = np.vander(encoded[case.time, ""] if case.time else np.zeros(len(encoded)), 4)
    encoded = encoded.drop(columns=[*case.constant_columns, *filter(None, [case.time])], level=0)
    encoded -= trend @ np.linalg.lstsq(trend, encoded, rcond=None)[0]
    groups = encoded.groupby(level=0, sort=False)
    has_repeats = groups.size() > 1
    lag_one = groups.shift(-1).reset_index(drop=True).corrwith(encoded.reset_index(drop=True))
    return np.nan_to_num([lag_one, groups.first()[has_repeats].corrwith(groups.last()[has_repeats])])


def summarize_subjects(case: HistoryCase, rows: pd.DataFrame) -> np.ndarray:
    groups = encode_rows(case, rows).groupby(level=0, sort=False)
    lengths = groups.size() / case.train[case.subject].value_counts().max()
    return np.column_stack([groups.mean(), groups.first(), groups.last(), lengths])


def compute_ks_distance(real: pd.Series, synthetic: pd.Series) -> float:
    return ks_2samp(real, synthetic, method="asymp").statistic if len(synthetic) else 1.0


def run_trial(method: str, card_path: Path, seed: int) -> dict[str, float]:
    case, start = HistoryCase.from_card(card_path, seed), time.process_time()
    rows = METHODS[method](case)
    cpu_seconds = time.process_time() - start
    rows = rows.sort_values([case.subject, case.time], kind="stable") if case.time else rows
    real, synthetic = groups = [table.groupby(case.subject, sort=False) for table in (case.train, rows)]
    is_valid = (synthetic[case.constant_columns].nunique() == 1).all(axis=1)
    if case.time:
        is_valid &= synthetic[case.time].nunique() == synthetic.size()
    changing = [name for name in case.numerical_columns if name not in case.constant_columns]
    changes = [compute_ks_distance(*(group[name].diff().dropna().round(3) for group in groups)) for name in changing]
    summaries = summarize_subjects(case, rows)
    to_train, to_test = (
        cdist(summaries, summarize_subjects(case, table), "cityblock").min(axis=1) for table in (case.train, case.test)
    )
    return {
        "cpu_seconds": cpu_seconds,
        "valid": is_valid.mean(),
        "length": compute_ks_distance(real.size(), synthetic.size()),
        "change": np.mean(changes),
        "memory": np.abs(compute_autocorrelations(case, case.train) - compute_autocorrelations(case, rows)).mean(),
        "closer": np.nan if method == "held_out" else np.mean((to_train < to_test) + 0.5 * (to_train == to_test)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    arguments, records = parser.parse_args(), []
    tables = arguments.tables or sorted(path.stem for path in arguments.data.glob("*.json"))
    for method, table, seed in product(arguments.methods, tables, arguments.seeds):
        cache_path = arguments.out / "histories" / method / f"{table}-{seed}.json"
        scores = load_or_compute(cache_path, partial(run_trial, method, arguments.data / f"{table}.json", seed))
        records.append({"method": method, "table": table} | scores)
    results = pd.DataFrame(records)
    print(results.groupby(["method", "table"]).mean().round(3).to_string())
    print(results.drop(columns="table").groupby("method").mean().round(3).to_string())


if __name__ == "__main__":
    main()
