"""The `app` command, which serves the Streamlit app on the loopback interface only."""

import runpy
import signal
import socket
import sys
import threading
import time
import webbrowser
from importlib import import_module
from typing import Annotated

from ctsyn_core.cli.options import declare_option
from ctsyn_core.errors import CTSynError
from ctsyn_core.resources import RESOURCE_DIRECTORY

_HOST = "127.0.0.1"
_DEFAULT_PORTS = range(8501, 8601)


def serve_app(
    port: Annotated[int | None, declare_option("Default: the first free port from 8501.", min=1, max=65_535)] = None,
    no_browser: Annotated[bool, declare_option("Do not open a browser.", "--no-browser")] = False,
) -> None:
    """Open the app in your browser."""
    free_port = next(filter(_is_port_free, _DEFAULT_PORTS if port is None else [port]), None)
    if free_port is None:
        raise CTSynError(f"Port {port or _DEFAULT_PORTS[0]} is not free. Specify another with --port.")
    threading.Thread(target=_warm_up_server, args=(free_port, not no_browser), daemon=True).start()
    # Flags take precedence over the user's Streamlit configuration and environment.
    flags = [f"--server.address={_HOST}", f"--server.port={free_port}", "--browser.gatherUsageStats=false"]
    sys.argv = ["streamlit", "run", str(RESOURCE_DIRECTORY / "app.py"), *flags]
    # After its shutdown, uvicorn re-raises the signal, which Streamlit's command would report as a failure.
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: sys.exit(0))
    runpy.run_module("streamlit", run_name="__main__")


def _is_port_free(port: int) -> bool:
    try:
        socket.create_server((_HOST, port)).close()
    except OSError:
        return False
    return True


def _warm_up_server(port: int, open_browser: bool) -> None:
    """Wait until the server listens on `port`, then import pandas while the browser loads."""
    while True:
        with socket.socket() as probe:
            if probe.connect_ex((_HOST, port)) == 0:
                break
        time.sleep(0.1)
    threading.Thread(target=import_module, args=("pandas",), daemon=True).start()
    if open_browser:
        webbrowser.open(f"http://{_HOST}:{port}")  # With some browsers, this blocks until they close.
