import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def run_as_command(body):
    """Run the statements of `body` as the command of `run_process`, with buffered output."""
    statements = "\n    ".join(body.strip().splitlines())
    script = f"from ctsyn_core.cli.process import run_process\ndef run():\n    {statements}\nrun_process(run)"
    environment = os.environ | {"PYTHONUNBUFFERED": ""}
    return subprocess.run([sys.executable, "-c", script], cwd=ROOT, env=environment, capture_output=True, text=True)


def test_exit_waits_for_threads_and_handlers_and_flushes_the_output():
    result = run_as_command("""
import atexit, threading
atexit.register(print, "handler", end="")
threading.Timer(0.2, print, ["thread"]).start()
return 3""")
    assert (result.returncode, result.stdout, result.stderr) == (3, "thread\nhandler", "")


def test_unexpected_exception_keeps_its_traceback_and_status():
    result = run_as_command("import gc, torch._dynamo\ngc.collect()\nreturn 1 / 0")
    assert result.returncode == 1
    assert result.stderr.endswith("ZeroDivisionError: division by zero\n")


def test_imported_objects_are_frozen_and_later_cycles_are_collected():
    result = run_as_command("""
import gc, weakref, numpy
gc.collect()
class Node: pass
node = Node()
node.cycle, reference = node, weakref.ref(node)
gc.collect()
del node
gc.collect()
print(gc.get_freeze_count() > 10_000, reference())
return 0""")
    assert result.stdout == "True None\n"
