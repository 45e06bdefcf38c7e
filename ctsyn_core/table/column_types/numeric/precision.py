"""The precision of a numeric column: decimals, significant digits and step."""

import math
from typing import Self

import numpy as np

from ctsyn_core.serialization.keys import StoredModel, stored_as
from ctsyn_core.table.features import FloatArray

MAX_EXACT_INTEGER = 2.0**53
_ROUNDING_TOLERANCE = 4e-16
"""The relative error that float arithmetic leaves, as in 0.30000000000000004."""


class NumericPrecision(StoredModel):
    """Values are `(offset + k * stride) / 10**decimals`, with at most `significant_digits`. None is unconstrained."""

    decimals: int | None = stored_as("decimals", None)
    stride: int = stored_as("stride", 1)
    offset: int = stored_as("offset", 0)
    significant_digits: int | None = stored_as("digits", None)

    @classmethod
    def fit(cls, values: FloatArray, *, has_fixed_decimals: bool) -> Self:
        """Fit to `values`. `has_fixed_decimals` rules out rounding to significant digits."""
        values = np.unique(values)
        max_magnitude = float(np.abs(values).max())
        decimals = _count_decimals(values, max_magnitude)
        if decimals == 0:
            digits = _count_significant_digits(values, None) if max_magnitude >= MAX_EXACT_INTEGER else None
        else:
            digits = None if has_fixed_decimals else _count_significant_digits(values, decimals)
        if decimals is None or max_magnitude >= MAX_EXACT_INTEGER:
            return cls(decimals=decimals, significant_digits=digits)
        stride, offset = find_common_stride(np.rint(values * 10.0**decimals).astype(np.int64))
        return cls(decimals=decimals, stride=stride, offset=offset, significant_digits=digits)

    @property
    def step(self) -> float:
        return 0.0 if self.decimals is None else math.gcd(self.stride, self.offset) / 10**self.decimals

    def round_values(self, values: FloatArray) -> FloatArray:
        if self.significant_digits is not None:
            values = np.array([float(f"{value:.{self.significant_digits - 1}e}") for value in values.tolist()])
        if self.decimals is not None:
            stride_counts = np.rint((values * 10.0**self.decimals - self.offset) / self.stride)
            values = (stride_counts * self.stride + self.offset) / 10.0**self.decimals
        return values + 0.0  # Normalizes -0.0.


def is_significant(probability: float, sample_size: int) -> bool:
    """Return whether an event of `probability` in all of `sample_size` trials has a p-value of at most 1e-4."""
    return probability**sample_size <= 1e-4


def find_common_stride(unique_integers: np.ndarray) -> tuple[int, int]:
    """Return the `(stride, offset)` that `unique_integers` share, or `(1, 0)` if none is significant."""
    for multiples in (unique_integers[1:] - unique_integers[0], unique_integers):
        stride = int(np.gcd.reduce(multiples))
        if stride > 1 and len(multiples) >= 4 and is_significant(1 / stride, len(multiples)):
            return stride, int(unique_integers[0] % stride)
    return 1, 0


def _count_decimals(values: FloatArray, max_magnitude: float) -> int | None:
    for decimals in range(16):
        if decimals and max_magnitude * 10.0**decimals >= MAX_EXACT_INTEGER / 100:
            break
        if (np.abs(np.round(values, decimals) - values) <= _ROUNDING_TOLERANCE * np.abs(values)).all():
            return decimals
    return None


def _count_significant_digits(values: FloatArray, decimals: int | None) -> int | None:
    """Return the maximum digit count of `values`, if most have it and `decimals` would allow more."""
    magnitudes = np.abs(values[values != 0])
    mantissas = [repr(magnitude).partition("e")[0] for magnitude in magnitudes.tolist()]
    digit_counts = np.array([len(mantissa.replace(".", "").strip("0")) for mantissa in mantissas])
    max_count = int(digit_counts.max())
    if decimals is None:
        return max_count if max_count < 16 else None
    allowed_counts = np.floor(np.log10(magnitudes)) + 1 + decimals
    return max_count if (allowed_counts > max_count).sum() >= 5 and (digit_counts == max_count).mean() >= 0.5 else None
