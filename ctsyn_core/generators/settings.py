"""The settings of a generator, shared by the library, the CLI and the app. Imports neither torch nor NumPy."""

from typing import Any, Literal, Self

from pydantic import ValidationError, ValidationInfo, field_validator

from ctsyn_core.errors import CTSynError
from ctsyn_core.serialization.keys import StoredModel, stored_as

MAX_GUIDANCE = 10.0
MIN_EPSILON, MAX_EPSILON = 0.01, 100.0
MAX_SEED = 2**32 - 1
"""The limit of the CLI and the app, which also pass the seed to scikit-learn. A generator accepts larger seeds."""

type OptionalStage = Literal[
    "decoder",
    "transformer",
    "distillation",
    "row_mlp",
    "target_prior",
    "shrinkage",
    "pearson_correction",
    "calibration",
]


class GeneratorSettings(StoredModel):
    """The field names are the keyword parameters of `Synthesizer`."""

    seed: int = stored_as("seed", 0, ge=0)
    preset: Literal["compact", "paper"] = stored_as("preset", "compact")
    pretrained: bool = stored_as("pretrained", True)
    checkpoint: str | None = stored_as("checkpoint", None)
    """Path of pre-trained weights, which take precedence over `preset`. Model files omit it."""
    steps: int | None = stored_as("steps", None, ge=1)
    guidance: float = stored_as("guidance", 1.0, ge=0, le=MAX_GUIDANCE)
    epsilon: float | None = stored_as("epsilon", None, ge=MIN_EPSILON, le=MAX_EPSILON)
    """The differential privacy budget of one `fit`, or None for no such guarantee."""
    disabled_stages: tuple[OptionalStage, ...] = stored_as("disabled_stages", ())
    """Fine-tuning stages to skip, for ablations."""

    @field_validator("checkpoint")
    @classmethod
    def _require_pretrained(cls, checkpoint: str | None, info: ValidationInfo) -> str | None:
        if checkpoint is not None and info.data.get("pretrained") is False:
            raise ValueError("A checkpoint holds pre-trained weights. Omit it to train without pre-training")
        return checkpoint

    @classmethod
    def from_options(cls, **options: Any) -> Self:
        """Validate `options`, and raise a `CTSynError` that names the first invalid one."""
        try:
            return cls(**options)
        except ValidationError as error:
            detail = error.errors()[0]
            reason = detail["msg"].removeprefix("Value error, ")
            raise CTSynError(f"{detail['loc'][0]} cannot be {detail['input']!r}. {reason}.") from error
