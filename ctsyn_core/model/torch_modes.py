"""Isolation from the caller's global torch modes."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_lock = threading.Lock()
_previous_dtypes: list[torch.dtype] = []


@contextmanager
def use_default_torch_modes() -> Iterator[None]:
    """Enable autograd, leave inference mode and make float32 the default dtype. Also usable as a decorator.

    The default dtype is process-wide, so all threads share one stack and the last to exit restores the caller's.
    """
    with _lock:
        _previous_dtypes.append(torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
    try:
        with torch.inference_mode(False), torch.enable_grad():
            yield
    finally:
        with _lock:
            torch.set_default_dtype(_previous_dtypes.pop())
