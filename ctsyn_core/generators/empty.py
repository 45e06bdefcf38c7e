"""The generator for a table without learned features, such as one of identifiers and constants."""

from typing import ClassVar, Self

import numpy as np

from ctsyn_core.generators.base import GeneratorState
from ctsyn_core.table.features import FloatArray


class EmptyGenerator:
    name: ClassVar[str] = "empty"

    @classmethod
    def fit(cls, *_: object, **__: object) -> Self:
        return cls()

    from_state = fit

    def sample(self, count: int, *_: object, **__: object) -> FloatArray:
        return np.empty((count, 0))

    def impute(self, known: FloatArray, **_: object) -> FloatArray:
        return known

    def get_state(self) -> GeneratorState:
        return {}, {}
