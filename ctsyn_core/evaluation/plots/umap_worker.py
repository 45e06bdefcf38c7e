"""Subprocess script: read points from stdin and write their UMAP embedding to stdout, both in `.npy` format."""

import importlib
import io
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np


def import_umap() -> ModuleType:
    """Import UMAP so that Numba compiles only the layout's inner loop, in seconds.

    A plain import compiles every function that declares a signature, which takes minutes. The other steps are fast
    enough in Python for the few points of a plot.
    """
    numba: Any = importlib.import_module("numba")
    compile_eagerly = numba.njit

    def compile_on_first_call(*arguments: Any, **options: Any) -> Callable[..., Any]:
        return compile_eagerly(*filter(callable, arguments), **options)

    numba.config.DISABLE_JIT = True
    umap = importlib.import_module("umap")
    numba.config.DISABLE_JIT, numba.njit = False, compile_on_first_call
    importlib.reload(umap.utils)
    importlib.reload(umap.layouts)
    numba.njit = compile_eagerly
    return umap


if __name__ == "__main__":
    points, output = np.load(io.BytesIO(sys.stdin.buffer.read())), io.BytesIO()
    options = {"n_neighbors": min(15, len(points) - 1), "compatibility_layout": True, "random_state": 0, "n_jobs": 1}
    np.save(output, import_umap().UMAP(**options).fit_transform(points))
    sys.stdout.buffer.write(output.getvalue())
