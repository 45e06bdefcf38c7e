"""One server and one Chromium per session, and one browser context per simulated user."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from ctsyn_core.resources import RESOURCE_DIRECTORY

TIMEOUT_MS = 180_000
CHROMIUM_ARGUMENTS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


class AppServer:
    def __init__(self, directory):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
        self.directory, self.home_directory, self.log_path = directory, directory / "home", directory / "server.log"
        self.url = f"http://127.0.0.1:{self.port}"

    def start(self):
        with self.log_path.open("ab") as log_file:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "streamlit", "run", RESOURCE_DIRECTORY / "app.py", f"--server.port={self.port}"],
                env=os.environ | {"CTSYN_HOME": str(self.home_directory)},
                cwd=self.directory,
                stdout=log_file,
                stderr=log_file,
            )
        for _ in range(1200):
            assert self.process.poll() is None, self.log_path.read_text()
            with socket.socket() as client:
                if client.connect_ex(("127.0.0.1", self.port)) == 0:
                    return
            time.sleep(0.1)
        raise TimeoutError(self.log_path.read_text())

    def terminate(self):
        self.process.terminate()
        self.process.wait(TIMEOUT_MS / 1000)

    def find_workspaces(self, file_name):
        paths = self.home_directory.rglob("workspace.json")
        return [path.parent for path in paths if file_name in path.read_text()]

    def kill(self):
        self.process.kill()
        self.process.wait()


class AppDriver:
    """A page object that locates elements by their visible text."""

    def __init__(self, context, base_url):
        self.context, self.base_url, self.requested_urls, self.page = context, base_url, [], None
        context.set_default_timeout(TIMEOUT_MS)
        context.on("request", lambda request: self.requested_urls.append(request.url))

    def open_url(self, path=""):
        """Replace the current browser tab with a new one."""
        if self.page:
            self.page.close()
        self.page = self.context.new_page()
        self.page.on("websocket", lambda websocket: self.requested_urls.append(websocket.url))
        self.page.goto(self.base_url + path)
        self.expect_text("CTSyn")
        self.wait_until_idle()
        return self

    def open_second_tab(self, path=""):
        """Return a driver of another tab in the same browser."""
        return AppDriver(self.context, self.base_url).open_url(path)

    def wait_until_idle(self):
        self.page.wait_for_timeout(250)
        self.page.wait_for_selector('[data-test-script-state="notRunning"]')
        expect(self.page.get_by_test_id("stException")).to_have_count(0)

    def locate_text(self, text):
        return self.page.get_by_text(text).filter(visible=True)

    def locate_button(self, label):
        return self.page.get_by_role("button").filter(has=self.page.get_by_text(label, exact=True)).first

    def expect_text(self, text):
        expect(self.locate_text(text).first).to_be_visible()

    def expect_no_text(self, text):
        expect(self.locate_text(text)).to_have_count(0)

    def expect_chart_count(self, count):
        expect(self.page.locator(".js-plotly-plot").filter(visible=True)).to_have_count(count)

    def expect_grid_rows(self, *expected_rows):
        """A grid is a canvas, whose accessible fallback is a table."""
        for cells in expected_rows:
            pattern = re.compile(f"^{''.join(map(re.escape, map(str, cells)))}$")
            expect(self.page.get_by_test_id("stDataFrame").locator("tr", has_text=pattern)).to_have_count(1)

    def navigate_to(self, page_name):
        self.page.locator(".st-key-header").get_by_text(page_name, exact=True).click()
        expect(self.page).to_have_title(f"{page_name} · CTSyn")
        self.wait_until_idle()

    def click_text(self, text):
        self.page.get_by_text(text, exact=True).filter(visible=True).last.click()
        self.wait_until_idle()

    def click_button(self, label):
        self.locate_button(label).click()
        self.wait_until_idle()

    def select_tab(self, label):
        self.page.get_by_role("tab", name=label, exact=True).click()
        self.wait_until_idle()

    def fill_input(self, label, value):
        field = self.page.get_by_label(label, exact=True)
        field.fill(str(value))
        field.press("Tab")
        self.wait_until_idle()

    def select_option(self, label, option):
        combobox = self.page.get_by_role("combobox", name=label)
        combobox.evaluate("element => element.scrollIntoView({block: 'center'})")
        self.wait_until_idle()  # A scroll event after the click would close the list.
        combobox.click()
        self.page.get_by_role("option", name=option, exact=True).click()
        self.page.locator("h1").click()  # Closes a multiselect's list.
        self.wait_until_idle()

    def open_cell_editor(self, x, y):
        grid = self.page.get_by_test_id("stDataFrame").first
        for action in (grid.hover, grid.click):  # The grid is a canvas, which selects the hovered cell.
            action(position={"x": x, "y": y})
            self.wait_until_idle()
        self.page.keyboard.press("Enter")

    def download_card(self):
        self.click_button("Card file")
        card = json.loads(self.download_file("Download the card")[1])
        self.page.keyboard.press("Escape")
        return card

    def upload_file(self, file_name, content):
        file = {"name": file_name, "mimeType": "application/octet-stream", "buffer": content}
        self.page.locator("input[type=file]").last.set_input_files(file)
        self.wait_until_idle()

    def upload_table(self, file_name, content):
        """Upload a table and continue to the Describe page."""
        self.upload_file(file_name, content)
        self.expect_text(file_name)
        self.click_button("Next: Describe")
        self.expect_text("Describe your table")

    def start_training(self, step_count):
        self.navigate_to("Train")
        self.click_text("Advanced settings")
        self.fill_input("Steps", step_count)
        self.locate_button("Train").or_(self.locate_button("Train again")).click()

    def train_model(self):
        self.start_training(10)
        result = self.locate_text("The model is ready").or_(self.page.get_by_role("alert"))
        assert "The model is ready" in result.first.inner_text()

    def download_file(self, button_label):
        with self.page.expect_download() as download:
            self.locate_button(button_label).click()
        return download.value.suggested_filename, download.value.path().read_bytes()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    server = AppServer(tmp_path_factory.mktemp("server"))
    try:
        server.start()
        yield server
    finally:
        server.kill()
    assert "Traceback" not in server.log_path.read_text()


@pytest.fixture(scope="module")
def browser():
    """Playwright runs an event loop until it stops, which would break `asyncio.run` in later modules."""
    executable_path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if executable_path is None:
        pytest.skip("Browser tests need Chromium on PATH.")
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable_path, args=CHROMIUM_ARGUMENTS)


@pytest.fixture
def open_app(browser, server):
    """A factory of drivers, each a new user. Teardown fails if a page requested any host but the server."""
    drivers = []

    def create_driver(path=""):
        drivers.append(AppDriver(browser.new_context(viewport={"width": 1366, "height": 900}), server.url))
        return drivers[-1].open_url(path)

    yield create_driver
    for driver in drivers:
        driver.context.close()
    urls = [urlsplit(url) for driver in drivers for url in driver.requested_urls]
    assert {url.netloc for url in urls if url.scheme not in ("blob", "data")} == {f"127.0.0.1:{server.port}"}
