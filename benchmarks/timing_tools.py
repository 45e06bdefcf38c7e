"""Generated tables and timers shared by the timing benchmarks."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import pandas as pd

TARGET_COLUMN = "outcome"


def generate_orders(row_count: int, column_count: int, seed: int = 0) -> pd.DataFrame:
    """Generate orders with an identifier, ordered dates, a total, a lookup and blanks.

    They are truncated to `column_count`, or padded with columns that depend on five latent factors.
    """
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=(row_count, 5))

    def sample_correlated() -> np.ndarray:
        return (factors @ rng.normal(0, 0.4, 5) + rng.normal(0, 0.6, row_count)).clip(-5, 5)

    def sample_category(prefix: str, level_count: int) -> np.ndarray:
        return np.char.add(
            prefix, np.digitize(sample_correlated(), np.linspace(-1.5, 1.5, level_count - 1)).astype(str)
        )

    quantity, price = 1 + rng.poisson(np.exp(1 + sample_correlated() / 2)), np.exp(3 + sample_correlated() / 2).round(2)
    ordered = np.datetime64("2022-01-01") + rng.integers(0, 1000, row_count)
    town = rng.integers(0, 12, row_count)
    table = {
        TARGET_COLUMN: np.where(sample_correlated() > 0.5, "returned", "kept"),
        "age": (45 + 9 * sample_correlated()).clip(18).astype(int),
        "price": price,
        "channel": sample_category("channel ", 4),
        "rating": np.where(rng.random(row_count) < 0.1, np.nan, (5 + sample_correlated()).round(1)),
        "order_id": np.char.add("A-", (1_000_000 + np.arange(row_count)).astype(str)),
        "quantity": quantity,
        "total": (quantity * price).round(2),
        "ordered": ordered,
        "delivered": ordered + 1 + rng.poisson(4, row_count),
        "town": np.char.add("town ", town.astype(str)),
        "region": np.char.add("region ", (town // 4).astype(str)),
    }
    padding = {
        "measure": lambda: (50 + 10 * sample_correlated()).round(2),
        "count": lambda: rng.poisson(np.exp(1 + sample_correlated() / 2)),
        "group": lambda: sample_category("group ", 5),
    }
    for index in range(column_count - len(table)):
        prefix, sample_column = list(padding.items())[index % len(padding)]
        table[f"{prefix}_{index}"] = sample_column()
    return pd.DataFrame(table).iloc[:, :column_count]


@contextmanager
def record_time(
    times: dict[str, str], name: str, get_cpu_time: Callable[[], float] = time.process_time
) -> Iterator[None]:
    """Store the block's CPU and wall seconds in `times[name]`."""
    cpu_start, wall_start = get_cpu_time(), time.perf_counter()
    yield
    times[name] = format_seconds(get_cpu_time() - cpu_start, time.perf_counter() - wall_start)


def format_seconds(cpu: float, wall: float) -> str:
    digits = 2 if cpu < 1 else 1 if cpu < 100 else 0
    return f"{cpu:.{digits}f} ({wall:.{digits}f})"


def print_times(title: str, times: dict[str, str]) -> None:
    print(title, *(f"  {name:<28}{value}" for name, value in times.items()), sep="\n", flush=True)
