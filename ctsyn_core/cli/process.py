"""Settings of the whole process, which only the command line may change: signals, garbage collection and exit."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Callable
from types import FrameType
from typing import NoReturn

_GC_ALLOCATION_THRESHOLD = 100_000
_MIN_FROZEN_MODULE_COUNT = 50
"""With fewer imports since the last collection, the new objects are mostly the command's own, and may be garbage."""
_TERMINATION_SIGNALS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP", "SIGBREAK")]


def run_process(run_command: Callable[[], int]) -> NoReturn:
    """Call `run_command`, and exit with the status that it returns."""
    status: int | None = None

    def skip_teardown() -> None:
        """Destroying the modules of torch and transformers takes a second, and an exiting process gains nothing."""
        gc.unfreeze()  # If teardown does run, as after an exception, Triton reports frozen objects as leaks.
        if status is not None:
            for stream in filter(None, (sys.stdout, sys.stderr)):
                stream.flush()
            os._exit(status)

    atexit.register(skip_teardown)  # runs after threads are joined, and after every handler that is registered later
    _handle_termination_signals()
    _exclude_imports_from_garbage_collection()
    status = run_command()
    sys.exit(status)


def _handle_termination_signals() -> None:
    for signal_number in _TERMINATION_SIGNALS:
        if signal.getsignal(signal_number) == signal.SIG_DFL:  # `nohup` sets SIG_IGN, which must stay in effect.
            signal.signal(signal_number, _raise_keyboard_interrupt)


def _raise_keyboard_interrupt(signal_number: int, frame: FrameType | None) -> None:
    """Unwind the stack as Ctrl-C does, so that temporary files are deleted."""
    signal.signal(signal_number, signal.SIG_IGN)  # A closing terminal sends SIGHUP twice; cleanup must finish.
    raise KeyboardInterrupt


def _exclude_imports_from_garbage_collection() -> None:
    """Imports allocate about a million long-lived objects, which each collection would traverse in vain."""
    module_count = len(sys.modules)

    def freeze_after_imports(phase: str, info: dict[str, int]) -> None:
        nonlocal module_count
        if phase == "start":
            if len(sys.modules) - module_count >= _MIN_FROZEN_MODULE_COUNT:
                gc.freeze()
            module_count = len(sys.modules)

    gc.set_threshold(_GC_ALLOCATION_THRESHOLD)
    gc.callbacks.append(freeze_after_imports)
