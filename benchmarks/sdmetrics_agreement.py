"""Compares CTSyn's shape and trend scores with those of SDMetrics.

    pip install sdmetrics
    python benchmarks/sdmetrics_agreement.py TABLES

TABLES holds CSV files, each with its card as JSON. Each table's rows are compared with other rows of it,
of which none, half or all have their columns shuffled and their numbers scaled.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sdmetrics.column_pairs import ContingencySimilarity, CorrelationSimilarity
from sdmetrics.reports import QualityReport
from sdmetrics.single_column import KSComplement, TVComplement

from ctsyn_core import TableCard
from ctsyn_core.evaluation.comparison import Comparison
from ctsyn_core.evaluation.metrics import fidelity
from ctsyn_core.evaluation.metrics.association import QUANTILE_BIN_COUNT

ROW_COUNT, COLUMN_COUNT = 280, 10


def corrupt_rows(
    rows: pd.DataFrame, numeric_columns: list[str], fraction: float, rng: np.random.Generator
) -> pd.DataFrame:
    count = int(fraction * len(rows))
    shuffled = pd.DataFrame(
        {name: rng.permutation(column[:count].to_numpy(copy=True)) for name, column in rows.items()}
    )
    return pd.concat([shuffled.assign(**(shuffled[numeric_columns] * 1.1).round(9)), rows[count:]], ignore_index=True)


def compare_metrics(comparison: Comparison, numeric_columns: list[str]) -> Iterator[tuple[str, float, float]]:
    """Yield both scores of each column and related pair. SDMetrics is given CTSyn's bins."""
    features, real, synthetic = comparison.features, comparison.real_rows, comparison.synthetic_rows
    names = [feature.column for feature in features]
    for name, ctsyn_score in zip(
        names, fidelity.compute_shape_scores(features, comparison.real_values, comparison.synthetic_values), strict=True
    ):
        metric = KSComplement if name in numeric_columns else TVComplement
        yield metric.__name__, ctsyn_score, metric.compute(real[name], synthetic[name])
    edges = {
        name: np.unique(np.sort(real[name])[np.arange(1, QUANTILE_BIN_COUNT) * len(real) // QUANTILE_BIN_COUNT])
        for name in numeric_columns
    }
    binned = [
        rows.assign(**{name: edges[name].searchsorted(rows[name]) for name in numeric_columns})
        for rows in (real, synthetic)
    ]
    trends = fidelity.compute_trend_scores(features, comparison.real_values, comparison.synthetic_values)
    for a, b, ctsyn_score in zip(*np.triu_indices(len(names), 1), trends, strict=True):
        pair = [names[a], names[b]]
        if np.isnan(ctsyn_score):
            continue
        if set(pair) <= set(numeric_columns) and abs(real[pair].corr().iloc[0, 1]) > 0.3:
            yield "CorrelationSimilarity", ctsyn_score, CorrelationSimilarity.compute(real[pair], synthetic[pair])
        else:
            yield "ContingencySimilarity", ctsyn_score, ContingencySimilarity.compute(binned[0][pair], binned[1][pair])


def compare_report_scores(comparison: Comparison, numeric_columns: list[str]) -> Iterator[tuple[str, float, float]]:
    """Yield both overall scores, with SDMetrics' default pair selection and bins."""
    metadata = {
        name: {"sdtype": "numerical" if name in numeric_columns else "categorical"} for name in comparison.column_names
    }
    report = QualityReport()
    real, synthetic = (
        rows[comparison.column_names].copy() for rows in (comparison.real_rows, comparison.synthetic_rows)
    )
    report.generate({"t": real}, {"t": synthetic}, {"tables": {"t": {"columns": metadata}}}, verbose=False)
    sdmetrics_scores = report.get_properties().set_index("Property")["Score"]
    for name, score in (
        ("Column Shapes", fidelity.compute_shape_scores),
        ("Column Pair Trends", fidelity.compute_trend_scores),
    ):
        yield (
            name,
            pd.Series(score(comparison.features, comparison.real_values, comparison.synthetic_values)).mean(),
            sdmetrics_scores[name],
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", type=Path)
    results, rng = [], np.random.default_rng(0)
    for path in sorted(parser.parse_args().tables.glob("*.csv")):
        rows = pd.read_csv(path).iloc[:, :COLUMN_COUNT].dropna().sample(2 * ROW_COUNT, random_state=rng)
        column_cards = TableCard.load(path.with_suffix(".json")).columns
        card = TableCard(columns={name: {"type": column_cards[name].type, "missing": []} for name in rows})
        numeric_columns = [name for name in rows if column_cards[name].type == "numerical"]
        for fraction in (0, 0.5, 1):
            comparison = Comparison(
                rows[:ROW_COUNT], corrupt_rows(rows[ROW_COUNT:], numeric_columns, fraction, rng), card
            )
            results += [
                *compare_metrics(comparison, numeric_columns),
                *compare_report_scores(comparison, numeric_columns),
            ]
    scores = pd.DataFrame(results, columns=["score", "ours", "theirs"]).dropna()
    for name, group in scores.groupby("score", sort=False):
        differences = (group["ours"] - group["theirs"]).abs()
        print(
            f"{name:22} {len(differences):4} scores   mean difference {differences.mean():.4f}   "
            f"maximum {differences.max():.4f}   correlation {group['ours'].corr(group['theirs']):.3f}"
        )


if __name__ == "__main__":
    main()
