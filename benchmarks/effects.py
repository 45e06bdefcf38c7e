"""The share of an interaction, and of a difference in spread, that synthetic rows keep from 120 real rows."""

import argparse
from collections.abc import Callable
from itertools import product

import numpy as np
import pandas as pd

from ctsyn_core import Synthesizer, TableCard

ROW_COUNT, SAMPLE_COUNT = 120, 2000


def create_trial(seed: int, slope_difference: float = 0, spread_ratio: float = 1) -> pd.DataFrame:
    """Return a trial in which `arm` changes the slope of `outcome` on `dose`, or its residual spread."""
    rng = np.random.default_rng(seed)
    is_treated, (dose, age, weight, noise) = rng.random(ROW_COUNT) < 0.5, rng.normal(size=(4, ROW_COUNT))
    outcome = 0.5 * (is_treated + dose) + 0.3 * age + slope_difference * is_treated * dose
    columns = {
        "arm": np.where(is_treated, "treated", "control"),
        "site": rng.choice(["north", "south", "east"], ROW_COUNT),
        "dose": 50 + 10 * dose,
        "age": 45 + 9 * age,
        "weight": 75 + 12 * weight,
        "outcome": 100 + 10 * (outcome + noise * spread_ratio**is_treated),
    }
    return pd.DataFrame(columns).round(1)


def measure_effects(rows: pd.DataFrame) -> dict[str, float]:
    """Return the differences between the arms in the slope on `dose` and in the log of the residual spread."""
    estimates = []
    for _, arm in rows.groupby("arm"):
        design = np.column_stack([arm.dose, arm.age, np.ones(len(arm))])
        coefficients = np.linalg.lstsq(design, arm.outcome)[0]
        estimates.append([coefficients[0], np.log(np.std(arm.outcome - design @ coefficients))])
    return dict(zip(["interaction", "spread"], np.diff(estimates, axis=0)[0].tolist(), strict=True))


TRIALS: dict[str, Callable[[int, float], pd.DataFrame]] = {
    "interaction": lambda seed, size: create_trial(seed, slope_difference=size),
    "spread": lambda seed, size: create_trial(seed, spread_ratio=1 + size),
}


def compute_retained_share(effect: str, size: float, seeds: range, card: TableCard) -> float:
    """Return the total of `effect` in the synthetic tables over its total in the real ones."""
    real = {seed: TRIALS[effect](seed, size) for seed in seeds}
    synthetic = [Synthesizer(seed=seed).fit(rows, card).sample(SAMPLE_COUNT) for seed, rows in real.items()]
    retained, total = (sum(measure_effects(rows)[effect] for rows in tables) for tables in (synthetic, real.values()))
    return retained / total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed-count", type=int, default=6)
    parser.add_argument("--rules-off", nargs="*", default=[], help="for an ablation, such as 'scale(outcome)'")
    options = parser.parse_args()
    card = TableCard(target="outcome", rules_off=options.rules_off)
    for effect, size in product(TRIALS, (1, 2)):
        print(f"{effect} of size {size}: {compute_retained_share(effect, size, range(options.seed_count), card):.2f}")


if __name__ == "__main__":
    main()
