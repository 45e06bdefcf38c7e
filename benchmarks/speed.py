"""Times fitting and sampling beside CTGAN and ARF, each at its defaults, in one process.

python -m benchmarks.speed TABLES --threads 1
"""

import os
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from unittest.mock import patch

import arfpy.arf  # noqa: F401
import pandas as pd
import sdv.single_table  # noqa: F401
import torch
from threadpoolctl import threadpool_limits

from benchmarks.experiment import create_parser, print_table
from benchmarks.referee.methods import METHODS
from benchmarks.referee.protocol import BenchmarkCase, iterate_cases
from benchmarks.referee.store import CASE_COLUMNS, describe_trial, load_or_compute
from ctsyn_core import Synthesizer, TableCard

PEERS = ["ctgan", "arf"]
SHOTS = [100, 500]
LARGE_SAMPLE_ROWS = 10_000
LARGE_SAMPLE_COLUMNS = 15


def time_call(function: Callable[[], object]) -> dict[str, float]:
    """Under CPU contention, only single-threaded CPU time is meaningful."""
    wall, cpu = time.perf_counter(), time.process_time()
    function()
    return {"cpu": time.process_time() - cpu, "wall": time.perf_counter() - wall}


def time_methods(case: BenchmarkCase, peers: list[str], warm_up: Callable[[], None]) -> list[dict]:
    warm_up()
    return [describe_trial(name, case) | time_call(partial(METHODS[name], case)) for name in ["ctsyn", *peers]]


def time_large_sample(case: BenchmarkCase) -> dict[str, float]:
    """Time sampling only, on the last `LARGE_SAMPLE_COLUMNS` columns of `case`."""
    card, rows = TableCard.load(case.card_path), case.train.iloc[:, -LARGE_SAMPLE_COLUMNS:]
    card = card.updated(
        columns={name: card.columns[name] for name in rows}, target=card.target if card.target in rows else ""
    )
    return time_call(partial(Synthesizer().fit(rows, card).sample, LARGE_SAMPLE_ROWS))


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    parser.add_argument("--float32", action="store_true", help="as on a processor without bfloat16")
    options = parser.parse_args()
    cases = list(iterate_cases(options.data, options.tables, SHOTS, [0]))
    directory = options.out / "-".join(["speed", str(options.threads), *options.peers, *["float32"] * options.float32])
    if options.float32:
        patch("torch.cpu.get_capabilities", dict).start()

    @cache
    def warm_up() -> None:
        """Exclude imports and loading the language model, which happen once per process."""
        METHODS["ctsyn"](replace(cases[0], train=cases[0].train[:20]))

    os.environ["LOKY_MAX_CPU_COUNT"] = str(options.threads)  # CTGAN spawns workers from 500 rows.
    torch.set_num_threads(options.threads)
    with threadpool_limits(options.threads), warnings.catch_warnings(action="ignore"):
        case_records = [
            load_or_compute(directory / f"{case.key}.times", partial(time_methods, case, options.peers, warm_up))
            for case in cases
        ]
        large_sample_times = {
            case.table: load_or_compute(directory / f"{case.key}.many", partial(time_large_sample, case))
            for case in cases
            if case.train.shape[1] >= LARGE_SAMPLE_COLUMNS and len(case.train) == max(SHOTS)
        }
    results = pd.DataFrame(record for records in case_records for record in records)
    for clock in ("cpu", "wall"):
        seconds = results.pivot_table(clock, CASE_COLUMNS, "method")
        ratios = {f"ctsyn / {peer}": seconds["ctsyn"] / seconds[peer] for peer in options.peers}
        print_table(f"{clock} seconds", seconds.assign(**ratios), digits=2)
        print_table("Medians", seconds.assign(**ratios).groupby("shots").median(), digits=2)
    print_table(
        f"Seconds to sample {LARGE_SAMPLE_ROWS:,} rows of {LARGE_SAMPLE_COLUMNS} columns",
        pd.DataFrame(large_sample_times).T,
        digits=2,
    )


if __name__ == "__main__":
    main()
