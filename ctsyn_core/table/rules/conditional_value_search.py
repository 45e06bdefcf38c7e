"""Discovery of `ConditionalValueRule`s.

An event is a feature having one value, in `k` of `n` rows. If it occurs in all `m` rows that satisfy a condition,
the evidence is log C(n, m) - log C(k, m), minus the log of the number of possible conditions.
"""

import math
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ctsyn_core.table.cells import is_missing_marker
from ctsyn_core.table.features import FloatArray
from ctsyn_core.table.intervals import Interval, Mask, complement_intervals, find_threshold, get_adjacent_value
from ctsyn_core.table.rules.conditional_value import ConditionalValueRule, RuleCondition
from ctsyn_core.table.rules.constraint import build_constraint
from ctsyn_core.table.rules.discovery import MIN_ROWS_PER_EXCEPTION, RuleSearch, compute_evidence_threshold
from ctsyn_core.table.rules.expression.tree import make_call, make_test

_ZERO_LEVELS = {"0", "0.0", "no", "n", "false"}
_EXCEPTION_COST = 12
"""A threshold condition extends beyond a miss only if more hits than this follow."""
_EDGE_ROW_COUNT = 20
_PRIORITIES = {"blank": 0, "zero": 0, "level": 1, "mode": 1, "absence": 2}


class _Event(NamedTuple):
    feature: int
    value: float
    event_type: Literal["blank", "zero", "level", "mode", "absence"]
    """The level "no" is a zero, and "n/a" a blank. A mode is a point mass of a quantity, such as a censoring time.
    An absence is a category having any other level than `value`."""


class _Outcomes(NamedTuple):
    """`(rows, events)` indicators of where each event occurs and where it does not. Both are 0 for NaN."""

    hits: np.ndarray
    misses: np.ndarray
    max_exceptions: np.ndarray


class _ConditionFit(NamedTuple):
    """The best condition of one form on one source feature, for each event."""

    evidence: FloatArray
    support: FloatArray
    is_equivalence: Mask
    is_sharp: Mask
    """Whether the event becomes much rarer just outside the condition, which it would not under a trend."""
    get_intervals: Callable[[int], tuple[list[Interval], list[Interval]]]
    """Returns the source values for which an event always occurs, and those for which it never does."""


def discover_conditional_values(search: RuleSearch) -> None:
    index, events, candidates = search.index, list(_list_events(search)), []
    if not events:
        return
    min_evidence = compute_evidence_threshold(3 * len(events) * len(index.features))
    outcomes = _compute_outcomes(search, search.sample, events)
    for source in range(len(index.features)):
        source_rank = _rank_source(search, source)
        for form, fit in enumerate(_fit_conditions(search, search.sample[:, source], source, outcomes)):
            for i in np.flatnonzero(fit.evidence >= min_evidence).tolist():
                is_applicable = events[i].event_type != "absence" or (form and index.get_step(source) == 1)
                if is_applicable and index.get_name(events[i].feature) != index.get_name(source):
                    rank = (0, *source_rank) if fit.is_equivalence[i] else (1, form - fit.evidence[i])
                    candidates.append((_PRIORITIES[events[i].event_type], rank, source, form, i))
    for *_, source, form, i in sorted(candidates):
        _try_condition(search, events[i], source, form, min_evidence)


def _rank_source(search: RuleSearch, source: int) -> tuple[float, ...]:
    """Return a sort key that prefers categories, then counts, then larger quantities, and status features last."""
    feature = search.index.features[source]
    if feature.levels:
        return 2 * (feature.role == "status"), search.unique_counts[source]
    return 1, -min(feature.step, 1), -abs(float(np.nansum(search.sample[:, source])))


def _list_events(search: RuleSearch) -> Iterator[_Event]:
    for i, feature in enumerate(search.index.features):
        if i in search.writers:
            continue
        if feature.scale == "number" and not feature.levels and (search.sample[:, i] == 0).sum() >= 2:
            yield _Event(i, 0.0, "zero")
        if not feature.levels and search.unique_counts[i] > 12:
            distinct, counts = np.unique(search.sample[~np.isnan(search.sample[:, i]), i], return_counts=True)
            if (mode := float(distinct[counts.argmax()])) and counts.max() >= max(0.15 * counts.sum(), 10):
                yield _Event(i, mode, "mode")
        for level, text in enumerate(feature.levels):
            if level > 0 if feature.role == "status" else not text or is_missing_marker(text.strip()):
                yield _Event(i, float(level), "blank")
            elif text.strip().casefold() in _ZERO_LEVELS and i != search.index.target:
                yield _Event(i, float(level), "zero")
            elif feature.role == "value" and len(feature.levels) <= 8 and level not in feature.pooled_levels:
                yield _Event(i, float(level), "level")
                if len(feature.levels) > 2 and i != search.index.target:
                    yield _Event(i, float(level), "absence")


def _compute_outcomes(search: RuleSearch, values: FloatArray, events: list[_Event]) -> _Outcomes:
    columns = values[:, [event.feature for event in events]]
    hits = (columns == [event.value for event in events]) != [event.event_type == "absence" for event in events]
    misses = ~hits & ~np.isnan(columns)
    allowed = {feature: search.count_allowed_exceptions(feature) for feature in {event.feature for event in events}}
    max_exceptions = np.array(
        [allowed[event.feature] * (event.event_type not in ("level", "mode")) for event in events]
    )
    return _Outcomes(np.ascontiguousarray(hits, np.float32), np.ascontiguousarray(misses, np.float32), max_exceptions)


def _fit_conditions(
    search: RuleSearch, column: FloatArray, source: int, outcomes: _Outcomes
) -> Iterator[_ConditionFit]:
    """Yield a fit for each form of condition on `source`: a set of levels; or zero, low values and high values."""
    feature = search.index.features[source]
    if not feature.levels:
        groups = [[(0.0, 0.0)], complement_intervals([(0.0, 0.0)], feature.step)]
        yield _fit_groups(search, np.array([column == 0, np.abs(column) > 0]), groups, None, outcomes)
        if len(order := np.argsort(column)[: (~np.isnan(column)).sum()]):
            yield from (_fit_threshold(search, column, rows, feature.step, outcomes) for rows in (order, order[::-1]))
    elif len(levels := np.arange(len(feature.levels), dtype=float)) <= 100:
        groups = [[(level, level)] for level in levels.tolist()]
        yield _fit_groups(search, column == levels[:, None], groups, search.index.get_blank_level(source), outcomes)


def _fit_groups(
    search: RuleSearch, membership: Mask, groups: list[list[Interval]], blank_group: int | None, outcomes: _Outcomes
) -> _ConditionFit:
    """Fit unions of `groups`, given `(groups, rows)` membership. `blank_group` may be mixed in an equivalence."""
    hits, misses = (membership.astype(np.float32) @ outcome for outcome in outcomes[:2])
    hit_counts, row_counts = hits.sum(axis=0), (hits + misses).sum(axis=0)
    chance_misses = (hits + misses) * (1 - hit_counts / np.maximum(row_counts, 1))
    is_pure = (hits > 0) & (misses <= np.minimum(outcomes.max_exceptions, chance_misses / MIN_ROWS_PER_EXCEPTION))
    is_mixed = (hits > 0) & ~is_pure
    is_equivalence = ~is_mixed[np.arange(len(groups)) != blank_group].any(axis=0) & (hits == 0).any(axis=0)
    is_pure &= is_equivalence | (hits * np.log((row_counts + 1) / (hit_counts + 1)) >= 4)
    support, exceptions = (hits * is_pure).sum(axis=0), (misses * is_pure).sum(axis=0)
    penalty = np.minimum(is_pure.sum(axis=0) * math.log(len(groups)), len(groups) * math.log(2))
    evidence = _compute_evidence(search, row_counts, hit_counts, support, exceptions)

    def get_intervals(event: int) -> tuple[list[Interval], list[Interval]]:
        always, never = np.flatnonzero(is_pure[:, event]), np.flatnonzero(hits[:, event] == 0)
        return [interval for i in always for interval in groups[i]], [interval for i in never for interval in groups[i]]

    return _ConditionFit(evidence - penalty, support, is_equivalence, np.zeros(len(support), bool), get_intervals)


def _compute_evidence(
    search: RuleSearch, row_counts: ArrayLike, hit_counts: ArrayLike, support: ArrayLike, exceptions: ArrayLike
) -> FloatArray:
    """Return the negative hypergeometric log probability of `support` hits and `exceptions` misses."""
    log_binomial = search.compute_log_binomial
    log_ways = log_binomial(hit_counts, support) + log_binomial(np.subtract(row_counts, hit_counts), exceptions)
    return log_binomial(row_counts, np.add(support, exceptions)) - log_ways


def _fit_threshold(
    search: RuleSearch, column: FloatArray, order: np.ndarray, step: float, outcomes: _Outcomes
) -> _ConditionFit:
    """Fit conditions that select the rows from the start of `order` up to the first miss that is no exception."""
    sorted_values = column[order]
    starts = np.flatnonzero(np.diff(sorted_values, prepend=np.nan) != 0)
    # For speed, skip the events that miss twice within the first six rows, as nearly all do.
    events = np.flatnonzero(outcomes.misses[order[:6]].sum(axis=0) <= np.minimum(outcomes.max_exceptions, 1))
    hits, misses = (np.pad(outcome[:, events][order], [(1, 0), (0, 0)]).cumsum(axis=0) for outcome in outcomes[:2])
    scores = np.where(misses[starts] <= outcomes.max_exceptions[events], (hits - _EXCEPTION_COST * misses)[starts], -1)
    stops, support, exceptions, edge_misses, hit_counts, row_counts = np.zeros((6, outcomes.hits.shape[1]), int)
    stops[events], columns = starts[scores.argmax(axis=0)], np.arange(len(events))
    support[events], exceptions[events] = hits[stops[events], columns], misses[stops[events], columns]
    edge_misses[events] = misses[np.minimum(stops[events] + _EDGE_ROW_COUNT, len(order)), columns]
    hit_counts[events], row_counts[events] = hits[-1], hits[-1] + misses[-1]
    evidence = _compute_evidence(search, row_counts, hit_counts, support, exceptions)
    is_sharp = (edge_misses - exceptions >= 0.4 * _EDGE_ROW_COUNT) & (support >= _EDGE_ROW_COUNT)
    evidence[support < 6] = 0  # Correlated columns often share their few most extreme rows.

    def get_intervals(event: int) -> tuple[list[Interval], list[Interval]]:
        is_ascending = sorted_values[0] < sorted_values[-1]
        threshold = find_threshold(
            np.sort(sorted_values), stops[event] if is_ascending else len(order) - stops[event], step
        )
        below, above = [(-math.inf, get_adjacent_value(threshold, step, -1))], [(threshold, math.inf)]
        return (below, above) if is_ascending else (above, below)

    return _ConditionFit(evidence, support, support == hit_counts, is_sharp, get_intervals)


def _list_value_rules(search: RuleSearch, feature: int) -> list[ConditionalValueRule]:
    return [rule for rule in search.rules if isinstance(rule, ConditionalValueRule) and rule.feature == feature]


def can_write_value(search: RuleSearch, feature: int, value: float, source: int) -> bool:
    """Whether a condition on `source` can set `feature` to `value` without a conflict or a cycle."""
    if search.is_generated_before(feature, source):
        return False
    previous = _list_value_rules(search, feature)
    if search.writers.get(feature, []) != previous or any(rule.unless or rule.value != value for rule in previous):
        return False
    return feature not in search.find_ancestors(*search.index.include_status([source]))


def _try_condition(search: RuleSearch, event: _Event, source: int, form: int, min_evidence: float) -> None:
    index, (feature, value, event_type), previous = search.index, event, _list_value_rules(search, event.feature)
    if not can_write_value(search, feature, value, source):
        return
    subset = search.select_independent_rows([feature, source])
    values, people, column = subset.values, subset.people, subset.values[:, source]
    if index.features[source].levels:  # A level of few people must not carry their values.
        column = np.where(people.find_shared_rows(column), column, np.nan)
    outcomes = _compute_outcomes(subset, values, [event])
    for rule in previous:
        outcomes.hits[rule.when.evaluate(values, index)] = 0
    fit = list(_fit_conditions(search, column, source, outcomes))[form]
    if source == index.target or (index.features[feature].levels and index.get_step(source) != 1):
        # The category probably shifts the quantity. A rule would hide that relation from the generator.
        fit.is_sharp[:] = False
    is_equivalence = bool(fit.is_equivalence[0]) and not previous and event_type != "absence"
    if _PRIORITIES[event_type] and not index.features[source].levels:
        # A quantity often separates one class in a sample, but rarely in the population.
        min_evidence *= math.inf if feature == index.target else 2
    if fit.evidence[0] < min_evidence or not (is_equivalence or _is_implication(event, fit, outcomes, min_evidence)):
        return
    when, unless = (RuleCondition(feature=source, intervals=intervals) for intervals in fit.get_intervals(0))
    is_selected = when.evaluate(values, index)
    is_continuous = not index.features[source].levels and search.unique_counts[source] > 20
    if (
        event_type in ("level", "absence")
        and is_continuous
        and _is_caused_by_levels(column, values[:, feature], is_selected)
    ):
        return  # The rule would hide the level from the generator, which learns a scale within each level.
    if min(people.count_in_rows(is_selected), people.count_in_rows(~is_selected)) < people.min_people:
        return
    if event_type == "absence":
        tests = make_test("in", source, when.intervals), make_test("is", feature, [(value, value)])
        text = (
            f"{index.get_name(feature)} is not {index.format_value(feature, value)} whenever {when.format_text(index)}"
        )
        constraint = build_constraint(index, "never", make_call("not", make_call("and", *tests)), text)
        search.add_if_significant(constraint, min_evidence / 2, int(outcomes.max_exceptions[0]))
    else:
        conditional_value = build_conditional_value(search, feature, value, when, unless if is_equivalence else None)
        search.add_if_valid(conditional_value, int(outcomes.max_exceptions[0]))


def _is_caused_by_levels(numbers: FloatArray, levels: FloatArray, is_selected: Mask) -> bool:
    """Whether there is a wide gap at the threshold, or the other levels also divide `numbers` into groups."""
    spans = [np.ptp(numbers[rows & ~np.isnan(numbers)]) for rows in (is_selected, ~is_selected, True)]
    ranks = pd.Series(numbers[~is_selected]).rank()
    has_groups = ranks.groupby(levels[~is_selected]).transform("mean").var() > 0.7 * ranks.var()
    return bool(has_groups or spans[2] - spans[0] - spans[1] > 0.25 * min(spans[:2]))


def build_conditional_value(
    search: RuleSearch, feature: int, value: float, when: RuleCondition, unless: RuleCondition | None
) -> ConditionalValueRule:
    index, column = search.index, search.values[:, feature]
    other_values = np.unique(column[np.abs(column - value) > 0])
    other_value = float(other_values[0]) if unless and len(other_values) == 1 else None
    is_determined = other_value is not None and bool(when.evaluate(search.values, index)[column == value].all())
    consequent = f"{index.get_name(feature)} is {index.format_value(feature, value)}"
    return ConditionalValueRule(
        text=f"{consequent} {'exactly when' if unless else 'whenever'} {when.format_text(index)}",
        columns=index.get_names([feature, when.feature]),
        reads=index.include_status([when.feature]),
        writes=(feature,),
        drops=(feature,) * is_determined,
        feature=feature,
        value=value,
        when=when,
        unless=unless,
        other_value=other_value,
    )


def _is_implication(event: _Event, fit: _ConditionFit, outcomes: _Outcomes, min_evidence: float) -> bool:
    """Whether a one-way pattern is deterministic, rather than the tail of a statistical trend."""
    uncovered_hits = float(outcomes.hits.sum() - fit.support[0])
    base_rate = uncovered_hits / (uncovered_hits + float(outcomes.misses.sum()))
    if event.event_type == "blank":
        return base_rate <= 0.3 or fit.evidence[0] >= 2 * min_evidence
    if event.event_type in ("level", "absence"):
        return bool(fit.is_sharp[0])
    is_discrete = all(low == high for low, high in fit.get_intervals(0)[0])
    is_abrupt = is_discrete or base_rate <= 0.1 or fit.is_sharp[0]
    return bool(is_abrupt and fit.evidence[0] >= (1.5 if is_discrete else 2) * min_evidence)
