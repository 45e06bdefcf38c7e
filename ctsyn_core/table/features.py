"""The typed representation of a table that rules, generators and the report share."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ctsyn_core.serialization.keys import StoredModel, stored_as

type FloatArray = NDArray[np.float64]
"""As `(rows, features)`, each cell is a quantity or a level index, or NaN if it has no value."""
type FeatureConditions = dict[int, list[tuple[float, float]]]
"""Maps a feature index to the closed intervals that its values must lie in."""


class Feature(StoredModel):
    """One learned variable of a column: categorical if it has `levels`, otherwise a quantity."""

    column: str = stored_as("column")
    role: Literal["value", "status"] = stored_as("role", "value")
    """A quantity with blanks or missing-value codes also has a status feature, whose level 0 means "filled"."""
    text: str = stored_as("text")
    """The column name and description, as input to the text encoder."""
    levels: tuple[str, ...] = stored_as("levels", ())
    """The cell text of each level. A blank is the level ""."""
    labels: tuple[str, ...] = stored_as("labels", ())
    """The meaning of each level, as input to the text encoder."""
    ordered: bool = stored_as("ordered", False)
    """Whether all non-blank levels are in ascending order. False for a scale with a "don't know" level."""
    pooled_levels: tuple[int, ...] = stored_as("pooled_levels", ())
    """The levels that each stand for several rare labels. Their text in `levels` is a placeholder."""
    missing_levels: tuple[int, ...] = stored_as("missing_levels", ())
    """The levels that the card lists as missing-value codes."""
    scale: str = stored_as("scale", "number")
    """One of "number", "date" (days) and "time" (seconds since midnight). Only equal scales are comparable."""
    step: float = stored_as("step", 0.0)
    """Quantities are multiples of `step`, unless it is 0."""
    low: float | None = stored_as("low", None)
    high: float | None = stored_as("high", None)
    """Bounds from the card. Without them, synthetic values stay within the observed range."""

    @property
    def blank_levels(self) -> list[int]:
        """The levels that mean a missing value: the blank, and `missing_levels`."""
        return [index for index, level in enumerate(self.levels) if not level or index in self.missing_levels]


def is_modeled_as_number(feature: Feature, *, target: bool = False) -> bool:
    """Ordinal features of more than three levels are modeled as numbers, which needs far fewer rows."""
    is_long_ordinal = feature.ordered and len(feature.levels) > 3 and "" not in feature.levels
    return not feature.levels or (is_long_ordinal and not target)
