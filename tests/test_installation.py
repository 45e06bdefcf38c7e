"""The wheel: built, installed in another environment, and run outside the checkout."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
import time
import urllib.request
import venv
import zipfile
from contextlib import contextmanager
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses signals and a POSIX environment's layout")


def run_command(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "leaked" not in result.stderr, "A native library complained during the interpreter's shutdown."
    return result.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("dist")
    run_command(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", output_directory, ROOT)
    return next(output_directory.glob("*.whl"))


@pytest.fixture(scope="module")
def environment_path(wheel, tmp_path_factory):
    """A virtual environment with only the wheel installed, which imports its dependencies from this one."""
    environment_path = tmp_path_factory.mktemp("environment_path")
    venv.create(environment_path, symlinks=True)
    python = environment_path / "bin/python"
    run_command(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", "--no-index", wheel)
    # A directory named in a .pth file is searched, but its own .pth files, the editable install's too, are not.
    (next(environment_path.glob("lib/*/site-packages")) / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return environment_path


@pytest.fixture(autouse=True)
def isolate_from_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)


@pytest.fixture
def resource_directory(environment_path):
    output = run_command(
        environment_path / "bin/python",
        "-c",
        "from ctsyn_core.resources import RESOURCE_DIRECTORY as path; print(path)",
    ).strip()
    assert Path(output).is_relative_to(environment_path.resolve())
    return Path(output)


@contextmanager
def start_process(*command, **environment):
    with subprocess.Popen(command, env=os.environ | environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition, process):
    deadline = time.monotonic() + 180
    while not condition():
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_wheel_contains_one_package_with_the_app_and_the_weights(wheel):
    names = set(zipfile.ZipFile(wheel).namelist())
    assert {name.split("/")[0] for name in names if ".dist-info/" not in name} == {"ctsyn_core"}
    expected_paths = [ROOT / "app.py", ROOT / ".streamlit/config.toml", *ROOT.glob("pages/*.py")]
    expected_paths += ROOT.glob("checkpoints/*.safetensors")
    assert {f"ctsyn_core/_app/{path.relative_to(ROOT).as_posix()}" for path in expected_paths} <= names
    assert "ctsyn_core/_app/checkpoints/compact.safetensors" in names


def test_augment_runs_on_the_example(environment_path, resource_directory):
    example = resource_directory / "examples/penguins.csv"
    card = example.with_suffix(".json")
    run_command(
        environment_path / "bin/ctsyn", "augment", example, "--card", card, "--rows", "500", "--out", "more.csv"
    )
    header, *real = example.read_text().splitlines()
    written = Path("more.csv").read_text().splitlines()
    assert written[: len(real) + 1] == [f"{header},is_synthetic", *(f"{row},False" for row in real)]
    new = {row.removesuffix(",True") for row in written[len(real) + 1 :]}
    assert len(written) == 1 + len(real) + 500
    assert len(new - set(real)) >= 495


def test_sigint_while_writing_keeps_the_previous_file(environment_path, resource_directory):
    Path("more.csv").write_text("previous content")
    arguments = ["--rows", "100000000", "--steps", "1", "--out", "more.csv"]
    with start_process(
        environment_path / "bin/ctsyn", "augment", resource_directory / "examples/penguins.csv", *arguments
    ) as process:
        wait_until(lambda: list(Path().glob(".ctsyn-*.part")), process)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=120)[1]
    assert process.returncode == 130
    assert [path.read_text() for path in Path().iterdir()] == ["previous content"]


def test_app_starts_on_loopback_and_opens_a_browser(environment_path, resource_directory, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    browser, url_file = tmp_path / "browser", tmp_path / "url_file"
    browser.write_text(f'#!/bin/sh\necho "$1" > "{url_file}"\n')
    browser.chmod(0o755)
    with start_process(
        *(environment_path / "bin/ctsyn", "app", "--port", str(port)),
        BROWSER=str(browser),
        XDG_DATA_HOME=str(tmp_path),
        STREAMLIT_SERVER_ADDRESS="127.0.0.2",  # The user's own setting must not move the app.
        STREAMLIT_SERVER_SCRIPT_HEALTH_CHECK_ENABLED="true",
    ) as process:
        wait_until(lambda: url_file.exists() and url_file.read_text(), process)
        url = url_file.read_text().strip()
        assert url == f"http://127.0.0.1:{port}"
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"{url}/_stcore/script-health-check", timeout=120) as response:
            assert response.read() == b"ok"
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=120)[1]
    assert process.returncode == 0


def test_make_refuses_an_unsupported_python_before_installing(tmp_path):
    for name in ("Makefile", ".python-version", "pyproject.toml", "requirements.txt"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.version_info = (3, 12, 0)")
    command = ["make", "--silent", "run", f"PYTHON={sys.executable}"]
    result = subprocess.run(command, env=os.environ | {"PYTHONPATH": str(tmp_path)}, capture_output=True, text=True)
    assert result.returncode != 0
    assert result.stderr.startswith(f"CTSyn needs Python 3.14 or newer, but {sys.executable} is 3.12")
    assert not (tmp_path / ".venv").exists()
