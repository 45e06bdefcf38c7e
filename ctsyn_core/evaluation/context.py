"""The inputs that all checks share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import wraps
from typing import Any

import numpy as np
import pandas as pd

from ctsyn_core.evaluation.comparison import Comparison
from ctsyn_core.table.codec import TableCodec
from ctsyn_core.table.features import FloatArray
from ctsyn_core.table.people import IndexArray


@dataclass(frozen=True)
class Split:
    """Encoded rows of one generator: its training rows, the real rows held out from it, and its output."""

    train: FloatArray
    test: FloatArray
    synthetic: FloatArray
    train_subject_ids: IndexArray
    test_subject_ids: IndexArray
    synthetic_subject_ids: IndexArray


@dataclass(frozen=True)
class EvaluationContext:
    comparison: Comparison
    """All real rows and the final synthetic rows."""
    codec: TableCodec
    splits: Sequence[Split]
    held_out: pd.DataFrame | None
    rng: np.random.Generator
    check_cancelled: Callable[[], None]
    """Long loops call this. It invokes the progress callback, which cancels the evaluation by raising."""
    cache: dict[Callable[..., Any], Any] = field(default_factory=dict)


def cache_in_context[T](compute: Callable[[EvaluationContext], T]) -> Callable[[EvaluationContext], T]:
    """Memoize `compute` in `context.cache`, for intermediate results that several metrics use."""

    @wraps(compute)
    def wrapper(context: EvaluationContext) -> T:
        if compute not in context.cache:
            context.cache[compute] = compute(context)
        return context.cache[compute]

    return wrapper
