"""The exception type for errors that users can correct."""

from collections.abc import Iterator
from contextlib import contextmanager


class CTSynError(ValueError):
    """States what is wrong, where, and how to fix it. The app and the CLI display the message verbatim."""


@contextmanager
def translate_memory_errors() -> Iterator[None]:
    """Re-raise allocation failures as `CTSynError`. On the CPU and MPS, torch raises a plain `RuntimeError`."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        message = str(error)
        if isinstance(error, MemoryError) or "DefaultCPUAllocator" in message:
            raise CTSynError("Out of memory. Use fewer rows or columns.") from error
        is_mps = "MPS backend out of memory" in message or "Invalid buffer size" in message
        if not is_mps and "out of memory" not in message and "CUBLAS_STATUS_ALLOC_FAILED" not in message:
            raise
        programs = "programs (an Apple GPU shares the system's memory)" if is_mps else "programs that use it"
        app_advice = "" if is_mps else ", or start the app with CUDA_VISIBLE_DEVICES=-1"
        raise CTSynError(
            f"The GPU ran out of memory. Close other {programs} and retry, or use fewer columns. To use the CPU "
            f"instead, pass --device cpu to a command{app_advice}."
        ) from error
