"""Measures the report's verdicts on tables with several rows per subject, for synthetic rows with known defects.

python benchmarks/history_report.py HISTORIES [--seeds 5]
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from ctsyn_core import TableCard, evaluate

MAX_SUBJECTS = 50
DETAIL_COLUMNS = ["birth_date", "postcode"]


def split_subjects(rows: pd.DataFrame, subject: str, rng: np.random.Generator) -> list[pd.DataFrame]:
    """Invent details for each subject, and return three disjoint sets of subjects."""
    codes, subjects = pd.factorize(rows[subject])
    birth_dates = (np.datetime64("1940-01-01") + rng.integers(20_000, size=len(subjects))).astype(str)
    postcodes = np.char.add("AB", rng.integers(1000, 4000, len(subjects)).astype(str))
    rows = rows.assign(birth_date=birth_dates[codes], postcode=postcodes[codes])
    groups = rng.permutation(len(subjects))[codes] // min(len(subjects) // 3, MAX_SUBJECTS)
    return [rows[groups == index].reset_index(drop=True) for index in range(3)]


def simulate_generators(path: Path, seed: int) -> Iterator[dict]:
    card, rng = TableCard.load(path.with_suffix(".json")), np.random.default_rng(seed)
    subject = card.subject_columns[0]
    real, others, held_out = split_subjects(pd.read_csv(path), subject, rng)
    details = real.drop_duplicates(subject)[DETAIL_COLUMNS].iloc[pd.factorize(others[subject])[0]]
    generators = {
        "other subjects": others,
        "real details, fresh identifiers": others.assign(**details.reset_index(drop=True)),
        "independent rows": others.assign(**{subject: rng.permutation(others[subject])}),
    }
    for name, synthetic in generators.items():
        for question in evaluate(real, synthetic, held_out, card).questions[:3]:
            yield {"generator": name, "question": question.id, "verdict": question.verdict}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    paths, seeds = (
        sorted(arguments.tables.glob("*.csv")),
        range(arguments.first_seed, arguments.first_seed + arguments.seeds),
    )
    runs = pd.DataFrame([record for path in paths for seed in seeds for record in simulate_generators(path, seed)])
    print(pd.crosstab([runs["generator"], runs["question"]], runs["verdict"]).to_string())


if __name__ == "__main__":
    main()
