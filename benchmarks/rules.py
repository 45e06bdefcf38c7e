"""CPU time of rule discovery: `python -m benchmarks.rules`."""

import time

import numpy as np
import pandas as pd

from ctsyn_core.table.columns import ColumnCodec
from ctsyn_core.table.rules.feature_index import FeatureIndex
from ctsyn_core.table.rules.registry import discover_rules


def generate_table(row_count: int, column_count: int) -> pd.DataFrame:
    """Return groups of 10 columns, in which 4 rules hold."""
    rng, groups = np.random.default_rng(0), []
    for group in range(column_count // 10):
        rows = pd.DataFrame({"qty": rng.integers(1, 30, row_count), "price": rng.lognormal(3, 0.7, row_count).round(2)})
        rows["city"], rows["plan"] = rng.choice(list("abcdefgh"), row_count), rng.choice(["free", "pro"], row_count)
        rows["start"] = pd.Timestamp("2022-01-01") + pd.to_timedelta(rng.integers(0, 900, row_count), "D")
        rows["score"] = rng.normal(50, 9, row_count).round(1)
        rows["end"] = rows.start + pd.to_timedelta(rng.integers(0, 40, row_count), "D")
        rows["total"] = (rows.qty * rows.price).round(2)
        rows["country"] = np.where(rows.city < "d", "FR", "DE")
        rows["fee"] = (rows.score * np.where(rows.plan == "pro", 1.2, 0.5)).round(2)
        groups.append(rows.add_suffix(f" {group}"))
    return pd.concat(groups, axis=1)


if __name__ == "__main__":
    for shape in [(500, 20), (5000, 20), (5000, 200)]:
        columns = ColumnCodec.fit(rows := generate_table(*shape))
        values, people, start = columns.encode(rows), columns.card.find_people(rows), time.process_time()
        rules, _ = discover_rules(FeatureIndex(columns), values, people)
        print(f"{shape}: {len(rules)} of {shape[1] * 4 // 10} rules in {time.process_time() - start:.2f} s")
