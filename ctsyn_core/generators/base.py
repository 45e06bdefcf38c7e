"""The interface between the table layer and a generative model. All values are `(rows, features)` arrays."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import torch
from torch import Tensor

from ctsyn_core.generators.settings import GeneratorSettings
from ctsyn_core.progress import ProgressCallback
from ctsyn_core.table.codec import TableCodec
from ctsyn_core.table.features import FeatureConditions, FloatArray

type GeneratorState = tuple[Mapping[str, Any], Mapping[str, Tensor]]  # a JSON object and tensors


@dataclass(frozen=True)
class GeneratorContext:
    codec: TableCodec
    settings: GeneratorSettings
    device: torch.device
    borrowed_values: FloatArray | None = None
    """Extra rows for `fit` that inform the relations between features, but not their marginals."""


class TableGenerator(Protocol):
    name: ClassVar[str]  # identifies the class in a model file

    @classmethod
    def fit(cls, context: GeneratorContext, values: FloatArray, progress: ProgressCallback) -> Self: ...

    def sample(
        self, count: int, allowed: FeatureConditions, known: FloatArray | None = None, *, rng: np.random.Generator
    ) -> FloatArray:
        """Sample `count` rows, each conditioned on the non-NaN values in its row of `known`.

        `allowed` is best-effort: the caller rejects the rows that violate it.
        """

    def impute(self, known: FloatArray, *, rng: np.random.Generator, progress: ProgressCallback) -> FloatArray:
        """Replace the NaNs of `known` with point estimates."""

    def get_state(self) -> GeneratorState: ...

    @classmethod
    def from_state(cls, context: GeneratorContext, state: GeneratorState) -> Self: ...
