"""Sampling of a given number of rows for each class, in few calls of the generator however many classes there are."""

from collections.abc import Callable, Iterator

import numpy as np

from ctsyn_core.progress import ProgressCallback, scale_progress
from ctsyn_core.table.features import FeatureConditions, FloatArray
from ctsyn_core.table.intervals import is_in_intervals

type Quota = tuple[FeatureConditions, int]
type ValueSampler = Callable[[FeatureConditions, int, ProgressCallback], FloatArray]

MAX_SEPARATE_QUOTAS = 3
MAX_SHARED_QUOTA = 100
"""The overhead of a separate call is negligible for a class that lacks more rows."""
MIN_SHARED_ROWS = 100


def fill_quotas(
    sample: ValueSampler, quotas: list[Quota], rng: np.random.Generator, progress: ProgressCallback
) -> Iterator[FloatArray]:
    """Yield blocks of rows. Small classes are sampled together, repeatedly, each time without those that are full."""
    missing = np.array([count for _, count in quotas], int)
    total, conditions = int(missing.sum()), [conditions for conditions, _ in quotas]
    while (feature := _find_class_feature(conditions)) is not None:
        shared, done = np.flatnonzero((missing > 0) & (missing <= MAX_SHARED_QUOTA)), float(1 - missing.sum() / total)
        if len(shared) <= MAX_SEPARATE_QUOTAS:
            break
        union = conditions[0] | {feature: sorted({span for index in shared for span in conditions[index][feature]})}
        count = max(int(missing[shared].sum()), MIN_SHARED_ROWS)
        rows = rng.permutation(sample(union, count, scale_progress(progress, done, done)))
        is_taken = np.zeros(count, bool)
        for index in shared:
            matches = np.flatnonzero(is_in_intervals(rows[:, feature], conditions[index][feature]) & ~is_taken)
            is_taken[matches[: missing[index]]] = True
            missing[index] = max(missing[index] - len(matches), 0)
        yield rows[is_taken]
    for index in np.flatnonzero(missing):
        start, count = total - int(missing[index:].sum()), int(missing[index])
        yield sample(conditions[index], count, scale_progress(progress, start / total, (start + count) / total))


def _find_class_feature(conditions: list[FeatureConditions]) -> int | None:
    """Return the only feature in which the `conditions` differ, if all of them constrain it."""
    if len({frozenset(entry) for entry in conditions}) != 1:
        return None
    features = [i for i, intervals in conditions[0].items() if any(entry[i] != intervals for entry in conditions)]
    return features[0] if len(features) == 1 else None
