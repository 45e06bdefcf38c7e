"""Times the app in Chromium, from the start of its server: CPU seconds (wall seconds).

OMP_NUM_THREADS=1 python -m benchmarks.timing_app

Linux only. It needs `chromium` on PATH and the `dev` extra.
"""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from playwright.sync_api import Page, expect, sync_playwright

from benchmarks.timing_tools import generate_orders, print_times, record_time

CHROMIUM_FLAGS = ["--disable-gpu", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


def time_workflow(page: Page, server: subprocess.Popen, port: int) -> None:
    server_times: dict[str, str] = {}
    total_times: dict[str, str] = {}

    @contextmanager
    def time_step(name: str) -> Iterator[None]:
        with (
            record_time(server_times, name, partial(get_process_tree_cpu_time, server.pid)),
            record_time(total_times, name, partial(get_process_tree_cpu_time, os.getpid())),
        ):
            yield

    def click_text(text: str) -> None:
        page.get_by_text(text, exact=True).filter(visible=True).first.click()

    def wait_for_text(text: str) -> None:
        page.get_by_text(text).filter(visible=True).first.wait_for()

    with time_step("Server listens"):
        while not is_listening(port):
            assert server.poll() is None, "The server stopped."
            time.sleep(0.02)
    with time_step("First page"):
        page.goto(f"http://127.0.0.1:{port}")
        wait_for_text("Try the penguins example")
    with time_step("Example is read"):
        click_text("Try the penguins example")
        wait_for_text("Next: Describe")
    with time_step("On to Train, libraries load"):
        click_text("Next: Describe")
        click_text("Next: Train")
        page.get_by_text("CPU").or_(page.get_by_text("(CUDA)")).first.wait_for()
    with time_step("Train to rows"):
        page.get_by_role("button").get_by_text("Train", exact=True).click()
        click_text("Next: Preview")
        page.get_by_test_id("stDataFrame").wait_for()
    with time_step("Report of three folds"):
        page.get_by_role("tab", name="Report").click()
        wait_for_text("Download the report")

    page.get_by_role("link", name="Upload").click()
    wait_for_text("Your tables")
    wide_upload = {
        "name": "wide.csv",
        "mimeType": "text/csv",
        "buffer": generate_orders(100, 60).to_csv(index=False).encode(),
    }
    with time_step("60 columns are read"):
        page.locator("input[type=file]").set_input_files(wide_upload)
        wait_for_text("wide.csv · 100 rows")
    page.get_by_role("link", name="Train").click()
    page.get_by_role("button").get_by_text("Train", exact=True).click()
    click_text("Next: Preview")
    page.get_by_test_id("stDataFrame").wait_for()
    with time_step("Their first nine plots"):
        page.get_by_role("tab", name="Columns").click()
        expect(page.locator(".js-plotly-plot")).to_have_count(9)
    print_times("The server", server_times)
    print_times("The server, the browser and its driver", total_times)


def is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def get_process_tree_cpu_time(pid: int) -> float:
    """Return the CPU seconds of process `pid` and its descendants."""
    try:
        ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
        children = [
            child for path in Path(f"/proc/{pid}").glob("task/*/children") for child in path.read_text().split()
        ]
    except FileNotFoundError, ProcessLookupError:  # It exited, so its time is added to its parent's.
        return 0
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + sum(
        get_process_tree_cpu_time(int(child)) for child in children
    )


def main() -> None:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [sys.executable, "-m", "ctsyn_core.cli", "app", "--no-browser", "--port", str(port)]
    with tempfile.TemporaryDirectory() as home, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS)
        page = browser.new_page(viewport={"width": 1366, "height": 900})
        page.set_default_timeout(120_000)
        expect.set_options(timeout=120_000)
        with subprocess.Popen(command, env=os.environ | {"CTSYN_HOME": home}, stdout=subprocess.DEVNULL) as server:
            try:
                time_workflow(page, server, port)
            finally:
                server.kill()


if __name__ == "__main__":
    main()
