"""Times whole commands, each in a new process, with their peak memory; and tracks memory over 20 training runs.

OMP_NUM_THREADS=1 python -m benchmarks.timing_commands [example] [growth] [stream] [memory]

Linux only. Times are CPU seconds (wall seconds).
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

from benchmarks.timing_tools import format_seconds, generate_orders, print_times
from ctsyn_core.generators.settings import GeneratorSettings
from ctsyn_core.resources import RESOURCE_DIRECTORY
from ctsyn_core.ui import tasks
from ctsyn_core.ui.browser_cookie import resolve_browser_id
from ctsyn_core.ui.state import WorkspaceState
from ctsyn_core.ui.workspace_store import WorkspaceStore

EXAMPLE_PATH = RESOURCE_DIRECTORY / "examples" / "penguins.csv"
TRAINING_COUNT = 20


def time_command(*arguments: object) -> str:
    return time_python("-m", "ctsyn_core.cli", *arguments)


def time_python(*arguments: object) -> str:
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        command = [sys.executable, *map(str, arguments)]
        process = subprocess.Popen(command, stdout=log, stderr=log)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        if process.returncode:
            log.seek(0)
            sys.exit(log.read())
    duration = format_seconds(usage.ru_utime + usage.ru_stime, time.perf_counter() - start)
    return f"{duration}, {usage.ru_maxrss / 1024:,.0f} MiB"


def time_example() -> dict[str, str]:
    return {
        "import torch": time_python("-c", "import torch"),
        "inspect": time_command("inspect", EXAMPLE_PATH),
        "augment, 500 rows": time_command("augment", EXAMPLE_PATH, "--rows", 500, "--out", "more.csv"),
    }


def time_large_tables() -> dict[str, str]:
    """Double tables of 15 columns."""
    results = {}
    for count in (1_700, 17_000):
        generate_orders(count, 15).to_csv("real.csv", index=False)
        results[f"augment, {count:,} rows"] = time_command("augment", "real.csv", "--rows", count, "--out", "more.csv")
    return results


def time_streaming() -> dict[str, str]:
    time_command("fit", EXAMPLE_PATH, "--out", "model.ctsyn")
    return {
        f"sample, {count:,} rows": time_command("sample", "model.ctsyn", "--rows", count, "--out", "new.csv")
        for count in (100_000, 1_000_000)
    }


def measure_memory_growth() -> dict[str, str]:
    """Train repeatedly through the app's job queue, each time with a report."""
    os.environ["CTSYN_HOME"] = str(Path("home").resolve())
    workspace = WorkspaceStore(resolve_browser_id(None)).create_workspace(
        WorkspaceState(file_name="real.csv"), generate_orders(60, 8).to_csv(index=False).encode()
    )
    workspace.load_table().wait()
    results = {}
    for run_number in range(1, TRAINING_COUNT + 1):
        training = tasks.start_training(workspace, GeneratorSettings(seed=run_number))
        training.wait()
        assert workspace.state.run is not None, training.error
        tasks.load_report(workspace, workspace.state.run).wait()
        if run_number == 1 or run_number % 5 == 0:
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            results[f"after training {run_number}"] = f"{pages * os.sysconf('SC_PAGESIZE') / 2**20:,.0f} MiB"
    return results


def main() -> None:
    # "memory" runs last, because a child process inherits the peak RSS of its parent.
    benchmarks = {
        "example": time_example,
        "growth": time_large_tables,
        "stream": time_streaming,
        "memory": measure_memory_growth,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(benchmarks))
    selected = parser.parse_args().parts
    if unknown := set(selected) - set(benchmarks):
        parser.error(f"unknown benchmark: {min(unknown)}")
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        for name in filter(selected.__contains__, benchmarks):
            print_times(name, benchmarks[name]())


if __name__ == "__main__":
    main()
