"""Significance tests that turn measurements into verdicts."""

from collections.abc import Iterable

import numpy as np
from scipy.stats import hypergeom

from ctsyn_core.evaluation.results import Verdict
from ctsyn_core.table.column_types.base import BoolMask
from ctsyn_core.table.features import FloatArray

type Events = BoolMask | FloatArray
"""Per independent unit, whether an event occurs, or the fraction of its rows in which it does."""

ALARM_Z_SCORE = 3.0
"""Strict, like `ALARM_P_VALUE`, because a report makes about a dozen comparisons."""
ALARM_P_VALUE = 0.001
WARNING_P_VALUE = 0.01
RARE_MATCH_RATE = 0.05


def grade_gap(gap: float, standard_error: float, tolerance: float) -> Verdict:
    """A significant `gap` warns above `tolerance`, and fails above twice `tolerance`."""
    if gap <= max(tolerance, ALARM_Z_SCORE * standard_error):
        return "unknown" if gap > 2 * tolerance else "pass"
    return "fail" if gap > 2 * tolerance else "warn"


def grade_rate(events: Events, reference: Events, *, min_tolerance: float = 0.0, test_count: int = 1) -> Verdict:
    """Grade the excess of `events.mean()` over `reference.mean()`, as one of `test_count` such tests."""
    verdict = grade_gap(events.mean() - reference.mean(), 0, min_tolerance + 0.15 * np.sqrt(reference.mean()))
    if is_more_frequent(events, reference, ALARM_P_VALUE / test_count):
        return verdict
    # Frequent matches are clustered, which violates the independence that Fisher's test assumes.
    can_warn = reference.mean() < RARE_MATCH_RATE and is_alarm(verdict)
    return "warn" if can_warn and is_more_frequent(events, reference, WARNING_P_VALUE / test_count) else "pass"


def grade_count(count: int) -> Verdict:
    """Grade the number of matches that chance cannot explain."""
    return "fail" if count >= 3 else "warn" if count else "pass"


def grade_violations(mask: BoolMask, reference: BoolMask, test_count: int) -> Verdict:
    if is_more_frequent(mask, reference):
        return "fail"
    return "warn" if is_more_frequent(mask, reference, WARNING_P_VALUE / test_count) else "pass"


def is_more_frequent(events: Events, reference: Events, p_value: float = ALARM_P_VALUE) -> bool:
    """One-sided Fisher's exact test that `events` occur more often than `reference`."""
    count, reference_count = round(events.sum()), round(reference.sum())
    return bool(hypergeom.sf(count - 1, len(events) + len(reference), count + reference_count, len(events)) < p_value)


def is_alarm(verdict: Verdict) -> bool:
    return verdict in ("warn", "fail")


def get_worst_verdict(verdicts: Iterable[Verdict]) -> Verdict:
    """Ignore "neutral" and "unknown"; return "unknown" if no other verdict remains."""
    present = set(verdicts)
    by_severity: tuple[Verdict, ...] = ("fail", "warn", "pass")
    return next((verdict for verdict in by_severity if verdict in present), "unknown")
