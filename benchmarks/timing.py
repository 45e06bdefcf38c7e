"""Times each step of the library on generated tables, as CPU seconds (wall seconds).

OMP_NUM_THREADS=1 python -m benchmarks.timing [100x15 1000x60 5000x6x500 ...]

A third number is the level count of a category that replaces the last column, and adds the step "Balance".
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.timing_tools import TARGET_COLUMN, generate_orders, print_times, record_time
from ctsyn_core import Synthesizer, TableCard, evaluate, read_table, write_table
from ctsyn_core.table.codec import TableCodec
from ctsyn_core.table.column_card import ColumnCard

SIZES = ["100x15", "1000x15", "10000x15", "100000x15", "1000x6", "1000x30", "1000x60", "1000x300"]
SIZES += ["5000x6x50", "5000x6x500"]


def time_steps(directory: Path, row_count: int, column_count: int, level_count: int = 0) -> dict[str, str]:
    """Each step processes `row_count` rows."""
    times: dict[str, str] = {}
    table, card = generate_orders(row_count, column_count - bool(level_count)), TableCard(target=TARGET_COLUMN)
    if level_count:
        table["shop"] = np.char.add("shop ", (np.arange(row_count) % level_count).astype(str))
        card = TableCard(target=TARGET_COLUMN, subject="", columns={"shop": ColumnCard(type="categorical")})
    table.to_csv(directory / "real.csv", index=False)
    with record_time(times, "Read CSV"):
        rows = read_table(directory / "real.csv")
    with record_time(times, "Infer card and rules"):
        TableCodec.fit(rows, card)
    with record_time(times, "Fit"):
        model = Synthesizer().fit(rows, card)
    with record_time(times, "Sample"):
        synthetic = model.sample(row_count)
    with record_time(times, "Sample under conditions"):
        model.sample(row_count, where={"channel": "channel 1", "age": (40, 50)})
    if level_count:
        with record_time(times, "Balance"):
            model.sample(row_count, balance="shop")
    with record_time(times, "Boost"):
        model.boost(rows, row_count)
    masked_rows = rows.mask(np.random.default_rng(0).random(rows.shape) < 0.02, "")
    with record_time(times, "Impute"):
        model.impute(masked_rows)
    is_masked = np.arange(row_count)[:, None] % column_count == np.arange(column_count)
    with record_time(times, "Impute one cell a row"):
        model.impute(rows.mask(is_masked, ""))
    with record_time(times, "Report"):
        evaluate(rows, synthetic, card=card).render_html()
    for suffix in ("csv", "xlsx", "parquet"):
        with record_time(times, f"Write {suffix}"):
            write_table(synthetic, directory / f"new.{suffix}")
    for suffix in ("xlsx", "parquet"):
        with record_time(times, f"Read {suffix}"):
            read_table(directory / f"new.{suffix}")
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", default=SIZES, metavar="ROWSxCOLUMNS[xLEVELS]")
    sizes = parser.parse_args().sizes
    with tempfile.TemporaryDirectory() as directory:
        time_steps(Path(directory), 30, 15)  # Warm up imports and the language model.
        for size in sizes:
            print_times(size, time_steps(Path(directory), *map(int, size.split("x"))))


if __name__ == "__main__":
    main()
