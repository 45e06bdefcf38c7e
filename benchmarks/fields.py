"""CPU time of type inference on cells with fields, and its recognition of names: `python -m benchmarks.fields`."""

import json
import time
from pathlib import Path

import numpy as np
import pandas as pd

from ctsyn_core import TableCard

_OPTIONS = np.array(["Email", "Chat", "Wiki", "Video", "Board", "Drive"])


def generate_table(row_count: int, column_count: int) -> pd.DataFrame:
    """Return groups of 10 columns, of which 5 have fields."""
    rng, columns = np.random.default_rng(0), {}
    for group in range(column_count // 10):
        numbers, kinds = rng.integers(100, 9999, (row_count, 10)).tolist(), rng.choice(_OPTIONS, row_count)
        cells = {
            "size": [f"{row[0]}x{row[1]}" for row in numbers],
            "event": [json.dumps({"ms": row[2], "ok": row[3] > 3000}) for row in numbers],
            "tools": [", ".join(_OPTIONS[rng.random(len(_OPTIONS)) < 0.4]) for _ in numbers],
            "weight": [f"{row[4]} g" if row[4] < 1000 else f"{row[4] / 1000:.1f} kg" for row in numbers],
            "key": [f"{kind.upper()}-{serial:06}" for serial, kind in enumerate(kinds)],
            "kind": list(kinds),
        } | {f"x{index}": [str(row[index]) for row in numbers] for index in range(6, 10)}
        columns |= {f"{name} {group}": values for name, values in cells.items()}
    return pd.DataFrame(columns)


def list_replaced_columns(label: str) -> list[bool]:
    """Return, for each column of words with `label`, whether its values are replaced under an unknown header."""
    lines = map(str.split, Path(__file__).with_name("word_columns.txt").read_text(encoding="utf-8").splitlines())
    tables = [pd.DataFrame({"xq": words * 6}) for first, *words in lines if first == label]
    return [TableCard.infer(rows).columns["xq"].type != "categorical" for rows in tables]


if __name__ == "__main__":
    for label in ("name", "other"):  # This also loads the name lists.
        is_replaced = list_replaced_columns(label)
        print(f"{label}: {sum(is_replaced)} of {len(is_replaced)} columns replaced")
    for shape in [(500, 20), (5000, 20), (5000, 200), (100_000, 10)]:
        rows, start = generate_table(*shape), time.process_time()
        card = TableCard.infer(rows)
        print(f"{shape}: {len(card.columns) - shape[1]} fields in {time.process_time() - start:.2f} s")
