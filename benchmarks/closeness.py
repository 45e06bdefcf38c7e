"""Simulates generators of known closeness, to set and check the report's thresholds.

python benchmarks/closeness.py TABLES [--seeds 4]
"""

import argparse
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from ctsyn_core import TableCard, evaluate
from ctsyn_core.evaluation.checks import privacy, utility
from ctsyn_core.evaluation.checks.verdicts import is_alarm
from ctsyn_core.evaluation.comparison import Comparison
from ctsyn_core.evaluation.context import EvaluationContext
from ctsyn_core.evaluation.metrics.nearest_neighbors import find_nearest_neighbors
from ctsyn_core.evaluation.report import create_single_split
from ctsyn_core.table.codec import TableCodec

SAMPLE_SIZES = (30, 100)
DISTANCE_RATIOS = (1 / 5, 1 / 3, 1 / 2)


def sample_noisy_copies(
    rows: pd.DataFrame, numeric_columns: list[str], rng: np.random.Generator, *, noise_std: float
) -> pd.DataFrame:
    """Resample `rows` and add noise of `noise_std` standard deviations to `numeric_columns`."""
    copies = rows.sample(frac=1, replace=True, random_state=rng)
    noise = rng.normal(0, noise_std, (len(rows), len(numeric_columns))) * rows[numeric_columns].std().to_numpy()
    return copies.assign(**(copies[numeric_columns] + noise))


def mix_in_copies(unseen: pd.DataFrame, copies: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([copies[: len(unseen) // 5], unseen[len(unseen) // 5 :]])


def iterate_splits(
    directory: Path, seeds: range
) -> Iterator[tuple[int, TableCard, list[pd.DataFrame], np.random.Generator]]:
    """Yield three disjoint samples of each table, to serve as training, synthetic and held-out rows."""
    for path in sorted(directory.glob("*.csv")):
        table, card = pd.read_csv(path), TableCard.load(path.with_suffix(".json"))
        for size, seed in product(SAMPLE_SIZES, seeds):
            rng = np.random.default_rng([size, seed])
            rows = table.sample(3 * size, random_state=rng)
            yield size, card, [rows[start : start + size] for start in range(0, len(rows), size)], rng


def create_context(codec: TableCodec, samples: list[pd.DataFrame], rng: np.random.Generator) -> EvaluationContext:
    """Build the context for running one check, which is faster than a whole report."""
    real, synthetic, held_out = samples
    comparison = Comparison(real, synthetic, codec.columns)
    return EvaluationContext(
        comparison, codec, [create_single_split(comparison, held_out)], held_out, rng, lambda: None
    )


def simulate_generators(card: TableCard, samples: list[pd.DataFrame], rng: np.random.Generator) -> Iterator[dict]:
    real, unseen, held_out = samples
    codec = TableCodec.fit(real, card)
    numeric_columns = [name for name, column in card.columns.items() if column.type == "numerical"]
    copies = partial(sample_noisy_copies, real, numeric_columns, rng)
    generators = {
        "unseen real rows": unseen,
        "a fifth copied, noise 0.02": mix_in_copies(unseen, copies(noise_std=0.02)),
    }
    generators |= {f"copies, noise {noise_std}": copies(noise_std=noise_std) for noise_std in (0.02, 0.1, 0.3, 1.0)}
    for name, synthetic in generators.items():
        context = create_context(codec, [real, synthetic, held_out], rng)
        comparison, verdict = context.comparison, privacy.check_privacy(context).verdict
        neighbors = find_nearest_neighbors(
            comparison.encoder, comparison.synthetic_values, comparison.real_values, comparison.subject_ids
        )
        near_copy_rates = {
            f"within {ratio:.2f}": np.mean(neighbors.distances < ratio * neighbors.neighbor_distances)
            for ratio in DISTANCE_RATIOS
        }
        yield {
            "generator": name,
            **near_copy_rates,
            **{candidate: verdict == candidate for candidate in privacy.CLOSENESS_ANSWERS},
        }


def find_false_alarms(card: TableCard, samples: list[pd.DataFrame], rng: np.random.Generator) -> dict:
    """Evaluate held-out real rows as synthetic ones; then check utility with shuffled labels."""
    questions = evaluate(*samples, card).questions
    shuffled = [rows.assign(**{card.target: rng.permutation(rows[card.target].to_numpy())}) for rows in samples]
    return {
        **{question.title: is_alarm(question.verdict) for question in questions},
        "any warning or failure": any(is_alarm(question.verdict) for question in questions),
        "any failure": any(question.verdict == "fail" for question in questions),
        "help on noise labels": utility.check_utility(
            create_context(TableCodec.fit(shuffled[0], card), shuffled, rng)
        ).verdict
        == "pass",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", type=Path)
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    verdicts, alarms = [], []
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    for size, card, samples, rng in iterate_splits(arguments.tables, seeds):
        verdicts += [{"rows": size, **record} for record in simulate_generators(card, samples, rng)]
        alarms.append({"rows": size, **find_false_alarms(card, samples, rng)})
    print(f"Shares of {len(alarms) // len(SAMPLE_SIZES)} runs at each size.\n")
    print(pd.DataFrame(verdicts).groupby(["rows", "generator"], sort=False).mean().round(3).to_string(), "\n")
    print(pd.DataFrame(alarms).groupby("rows").mean().T.round(3).to_string())


if __name__ == "__main__":
    main()
