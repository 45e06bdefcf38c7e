"""Heaping: many values of a column are rounder than its finest ones, as incomes of 45,000 are beside 45,231.77."""

import math

import numpy as np

from ctsyn_core.table.features import FloatArray

type HeapShares = tuple[tuple[float, float], ...]
"""Ascending steps, each with the share of values that were rounded to it or to a later one."""

_STEPS = [float(f"{digit}e{exponent}") for exponent in range(-8, 13) for digit in (1, 5)]
_MIN_VALUE_COUNT = 10
_MIN_EVIDENCE = 8  # In nats: the negative log probability of the first step's multiples by chance.
_MIN_FURTHER_EVIDENCE = 2


def fit_heap_shares(values: FloatArray, base_step: float) -> HeapShares:
    """Return the steps above `base_step` that have more multiples among the distinct `values` than chance explains."""
    if len(values) < _MIN_VALUE_COUNT:
        return ()
    spread, max_magnitude = np.ptp(np.quantile(values, [0.1, 0.9])), np.abs(values).max()
    shares: list[tuple[float, float]] = []
    previous_step, previous_count = base_step or max_magnitude * 1e-15, len(values)
    for step in _STEPS:
        if not max(1.5 * previous_step, max_magnitude * 1e-11) < step <= spread / 3:
            continue
        count, chance = int(_is_multiple(values, step).sum()), previous_step / step
        if count < 3:
            break
        rate = count / previous_count
        if rate <= chance or (base_step and not _is_multiple(np.array(step), base_step)):
            continue
        # The Chernoff bound of the binomial distribution.
        divergence = sum(p * math.log(p / q) for p, q in ((rate, chance), (1 - rate, 1 - chance)) if p)
        if previous_count * divergence >= (_MIN_FURTHER_EVIDENCE if shares else _MIN_EVIDENCE):
            shares.append((step, round((count - chance * previous_count) / (1 - chance) / len(values), 2)))
            previous_step, previous_count = step, count
    return tuple(shares)


def heap_values(values: FloatArray, shares: HeapShares, rng: np.random.Generator) -> FloatArray:
    """Round random `values` to the steps of `shares`. None leaves their range or changes by over a quarter."""
    heaped, uniform = values.copy(), rng.random(len(values))
    low, high = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    for step, share in shares:
        rounded = np.round(np.rint(values / step) * step, 8)
        is_selected = (uniform < share) & (np.abs(values) >= 2 * step) & (low <= rounded) & (rounded <= high)
        heaped[is_selected] = rounded[is_selected]
    return heaped


def _is_multiple(values: FloatArray, step: float) -> np.ndarray:
    return np.isclose(values / step, np.rint(values / step), rtol=1e-14, atol=0)
