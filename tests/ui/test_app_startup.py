import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing, suppress
from http.client import HTTPConnection

import pytest

from ctsyn_core.resources import RESOURCE_DIRECTORY

SCRIPT = """
import sys
from streamlit.testing.v1 import AppTest

import ctsyn_core.ui.browser_cookie

app = AppTest.from_string(sys.argv[1], default_timeout=120).run()
assert not app.exception, app.exception
print(app.title[0].value, sorted({"torch", "sklearn", "transformers"} & set(sys.modules)))
"""


def test_first_page_imports_no_slow_library(store):
    # `AppTest` cannot run an ASGI app, so this runs the page alone, without links to the others.
    page_source = "import streamlit as st; st.page_link = lambda *args, **kwargs: None\n"
    page_source += (RESOURCE_DIRECTORY / "pages/upload.py").read_text()
    command = [sys.executable, "-c", SCRIPT, page_source]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    assert process.stdout.strip() == "More rows for a small table []", process.stderr


@pytest.mark.skipif(os.name != "posix", reason="Needs POSIX signals.")
def test_app_command_exits_cleanly_on_interrupt(store):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [sys.executable, "-m", "ctsyn_core.cli", "app", "--no-browser", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None:
            with suppress(OSError), closing(HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
                connection.request("GET", "/_stcore/health")
                connection.getresponse().read()
                break
            time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        assert "Aborted" not in process.communicate(timeout=120)[1]
    assert process.returncode == 0
