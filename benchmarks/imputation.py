"""Compares `Synthesizer.impute` with scikit-learn's imputers on randomly masked cells.

python benchmarks/imputation.py TABLES [--rows 100 500] [--seed 0]
"""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer

from ctsyn_core import Synthesizer, TableCard

MASK_PROBABILITY = 0.15


def impute_median_and_mode(masked: pd.DataFrame) -> pd.DataFrame:
    return masked.fillna(masked.median(numeric_only=True)).fillna(masked.mode().iloc[0])


def impute_with_scikit_learn(imputer: IterativeImputer | KNNImputer, masked: pd.DataFrame) -> pd.DataFrame:
    """Numbers are standardized and clipped to their range; categories are one-hot, decoded by argmax."""
    numbers = masked.select_dtypes("number")
    mean, std = numbers.mean(), numbers.std().replace(0, 1)
    indicators = {
        name: pd.get_dummies(masked[name], dtype=float).mask(masked[name].isna(), axis=0)
        for name in masked.columns.difference(numbers.columns)
    }
    blocks = pd.concat({"": (numbers - mean) / std} | indicators, axis=1)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        imputed = pd.DataFrame(imputer.fit_transform(blocks.to_numpy()), blocks.index, blocks.columns)
    restored = (imputed[""] * std + mean).clip(numbers.min(), numbers.max(), axis=1)
    return restored.assign(**{name: imputed[name].idxmax(axis=1) for name in indicators})


def score_imputation(expected: pd.DataFrame, mask: pd.DataFrame, imputed: pd.DataFrame) -> dict[str, float]:
    """Return means over columns. A cell left blank is counted, and scored as the median or mode."""
    blank_count = int(imputed.isna().sum().sum())
    imputed = imputed.fillna(impute_median_and_mode(expected.mask(mask)))
    numbers = expected.select_dtypes("number")
    errors = ((imputed[numbers.columns] - numbers) / numbers.std().replace(0, np.nan)).where(mask)
    categorical_columns = expected.columns.difference(numbers.columns)
    return {
        "absolute error": errors.abs().mean().mean(),
        "root square error": np.sqrt((errors**2).mean()).mean(),
        "accuracy": (imputed[categorical_columns] == expected[categorical_columns])
        .astype(float)
        .where(mask)
        .mean()
        .mean(),
        "left blank": blank_count / mask.sum().sum(),
    }


def run_trials(path: Path, row_count: int, seed: int) -> Iterator[dict[str, Any]]:
    card, rng = TableCard.load(path.with_suffix(".json")), np.random.default_rng([seed, row_count])
    dtypes = {name: object for name, column in card.columns.items() if column.type == "categorical"}
    table = pd.read_csv(path, dtype=dtypes, keep_default_na=False, na_values=[""]).dropna()
    expected = table.sample(min(row_count, len(table)), random_state=rng, ignore_index=True)
    mask = pd.DataFrame(rng.random(expected.shape) < MASK_PROBABILITY, columns=expected.columns)
    masked = expected.mask(mask)
    methods = {
        "median and mode": impute_median_and_mode(masked),
        "nearest neighbours": impute_with_scikit_learn(KNNImputer(), masked),
        "iterative": impute_with_scikit_learn(IterativeImputer(random_state=seed), masked),
        "CTSyn": Synthesizer(seed=seed).fit(masked, card).impute(masked),
    }
    for method, imputed in methods.items():
        yield {"table": path.stem, "rows": row_count, "method": method} | score_imputation(expected, mask, imputed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path)
    parser.add_argument("--rows", nargs="+", type=int, default=[100, 500])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    paths = sorted(options.tables.glob("*.csv"))
    results = pd.DataFrame(
        trial for path in paths for row_count in options.rows for trial in run_trials(path, row_count, options.seed)
    )
    by_table = results.pivot_table("absolute error", ["rows", "table"], "method")
    print(f"Absolute error, in standard deviations\n{by_table.round(3).to_string()}\n")
    print(results.groupby(["rows", "method"], sort=False).mean(numeric_only=True).round(3).to_string())


if __name__ == "__main__":
    main()
