"""Empty regions of quantities: beyond the bounds of a signed sum, and between outliers and the other values."""

import math
from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd

from ctsyn_core.table.features import FloatArray
from ctsyn_core.table.intervals import find_roundest_number, round_to_grid
from ctsyn_core.table.rules.constraint import build_constraint
from ctsyn_core.table.rules.discovery import (
    FAMILYWISE_ERROR_RATE,
    MIN_ROWS_PER_EXCEPTION,
    RuleSearch,
    compute_evidence_threshold,
)
from ctsyn_core.table.rules.expression.printer import format_expression
from ctsyn_core.table.rules.expression.tree import Expression, make_call, make_column, make_difference, make_test
from ctsyn_core.table.rules.inequality import InequalityRule
from ctsyn_core.table.rules.terms import list_pairs

MAX_SUMMANDS = 8
_SIMULATION_ROW_COUNT = 4000


def discover_bounded_sums(search: RuleSearch) -> None:
    """Find sums and distances whose distribution ends abruptly, where a Gaussian copula of the operands has a tail."""
    index, candidates = search.index, [*_list_sums(search), *_list_ages(search)]
    min_evidence = math.log(max(len(candidates), 1) / FAMILYWISE_ERROR_RATE)
    for total in candidates:
        features, is_distance = total.features, total.operator == "years" or total.operands[1].operator == "−"
        # A distance may tighten an inequality between its operands.
        if not is_distance and any(search.are_related(*pair) for pair in combinations(features, 2)):
            continue
        subset = search.select_independent_rows(features)
        subset = subset.select_rows(~np.isnan(subset.values[:, features]).any(axis=1))
        if subset.people.count < max(30, 2 * subset.people.min_people):
            continue
        totals, step = total.evaluate(subset.values, index), min(map(index.get_step, features))
        samples = np.empty((_SIMULATION_ROW_COUNT, len(index.features)), order="F")
        samples[:, features] = _simulate_copula(subset.values[: len(search.sample), features])
        simulated = total.evaluate(samples, index)
        limits = [sign * _fit_sum_limit(subset, sign * totals, step) + 0.0 for sign in (-1, 1)]
        rates = [float(np.mean(simulated < limits[0] - step / 2)), float(np.mean(simulated > limits[1] + step / 2))]
        if is_distance:  # Only a minimum is sought, and one of at most a step is an inequality.
            rates = [rates[0] * (limits[0] > step), 0.0]
        # One row beyond the observed extreme is expected anyway. A rate under 2% is within the copula's misfit.
        evidence = [(rate * len(totals) - 1) * (rate >= 0.02) for rate in rates]
        has_low, has_high = (bool(side >= min_evidence / 5) for side in evidence)
        # One abrupt end can come from a nonlinear relation, whereas a budget is a whole number.
        if sum(evidence) >= min_evidence and ((has_low and has_high) or limits[has_high] % 1 == 0):
            tests = [make_call("≤", limits[0], total)] * has_low + [make_call("≤", total, limits[1])] * has_high
            terms = (
                [f"{limits[0]:.15g}"] * has_low + [format_expression(total, index)] + [f"{limits[1]:.15g}"] * has_high
            )
            rule = build_constraint(index, "sum", make_call("and", *tests), " ≤ ".join(terms))
            search.add_if_significant(rule, compute_evidence_threshold(len(index.quantities) ** 2))


def discover_subtotals(search: RuleSearch) -> None:
    """Extend an inequality `part ≤ total` by each nearby amount that also fits within the total."""
    index, amounts = search.index, _list_amounts(search)
    allowed, min_evidence = search.count_allowed_exceptions() // 3, 2 * compute_evidence_threshold(len(amounts) ** 2)
    orders = [rule for rule in search.rules if isinstance(rule, InequalityRule) and not rule.is_user_defined]
    for total, first in {rule.upper: rule.lower for rule in orders if rule.lower in amounts}.items():
        parts, best = [first], None
        for part in (i for i in amounts if 0 < abs(i - first) < MAX_SUMMANDS and i != total):
            expression = make_call("≤", make_call("+", *map(make_column, sorted([*parts, part]))), make_column(total))
            rule = build_constraint(index, "sum", expression, format_expression(expression, index))
            is_valid = (
                index.are_comparable([first, part]) and rule.find_violations(search.values, index).sum() <= allowed
            )
            if is_valid and search.compute_evidence(rule, 0, [part])[0] >= min_evidence:
                parts, best = [*parts, part], rule
        if best:
            search.add_if_significant(best, min_evidence, allowed)


def _list_amounts(search: RuleSearch) -> list[int]:
    """Return the non-negative numbers of many values that the generator samples."""
    index, dropped = search.index, {feature for rule in search.rules for feature in rule.drops}
    features = [i for i in index.quantities if index.features[i].scale == "number" and search.unique_counts[i] >= 8]
    return [i for i in features if np.nanmin(search.values[:, i]) >= 0 and i not in dropped]


def _list_ages(search: RuleSearch) -> Iterator[Expression]:
    """Yield the completed years between two sampled dates, if nearly all rows have at least two."""
    features = [i for i in search.index.quantities if i not in search.writers]
    for pair in list_pairs(search.index, search.sample, features, "date"):
        age = make_call("years", *pair)
        if (age.evaluate(search.sample, search.index) < 2).sum() <= search.count_allowed_exceptions():
            yield age


def _list_sums(search: RuleSearch) -> Iterator[Expression]:
    """Yield the sums of runs, and the sums and differences of pairs, of comparable amounts that offset each other."""
    index, features = search.index, [i for i in _list_amounts(search) if i not in search.writers]
    if len(features) < 2:
        return
    table = search.sample[:, features].clip(max=1e99)
    table = np.nan_to_num(table - np.nansum(table, axis=0) / np.maximum((table >= 0).sum(axis=0), 1))
    covariance = table.T @ table
    variances = covariance.diagonal()
    sizes = range(min(MAX_SUMMANDS, len(features)), 2, -1)
    runs = [list(range(start, start + size)) for size in sizes for start in range(len(features) - size + 1)]
    groups = [(covariance[np.ix_(run, run)].sum() / max(variances[run].sum(), 1e-99), run, 1) for run in runs]
    for sign in (1, -1):
        ratios = 1 + 2 * sign * covariance / np.maximum(np.add.outer(variances, variances), 1e-99)
        np.fill_diagonal(ratios, 2)
        # Each column is paired only with the one that offsets it most, which keeps the number of candidates linear.
        partners = {(min(pair), max(pair)) for pair in enumerate(ratios.argmin(axis=1).tolist())}
        groups += [(ratios[pair], list(pair), sign) for pair in partners]
    for ratio, group, sign in sorted(groups):
        members = [features[i] for i in group]
        is_balanced = variances[group].min() >= 0.01 * variances[group].max()
        if ratio < 0.75 and is_balanced and index.are_comparable(members):
            high, low = sorted(members[:2], key=lambda i: -np.nanmean(search.sample[:, i]))
            difference = make_difference(make_column(high), make_column(low))
            yield make_call("+", *map(make_column, members)) if sign > 0 else difference


def _simulate_copula(table: FloatArray) -> FloatArray:
    ranks = table.argsort(axis=0).argsort(axis=0)
    correlation = 2 * np.sin(np.pi / 6 * np.corrcoef(ranks.T))  # The Pearson value of a Spearman correlation.
    rng, size = np.random.default_rng(0), _SIMULATION_ROW_COUNT
    scores = rng.multivariate_normal(np.zeros(len(correlation)), correlation, size, check_valid="ignore")
    return np.take_along_axis(np.sort(table, axis=0), scores.argsort(axis=0).argsort(axis=0) * len(table) // size, 0)


def _fit_sum_limit(search: RuleSearch, sums: FloatArray, step: float) -> float:
    """Return a round upper limit of `sums` that at least `min_people` people come close to."""
    maxima = np.sort(pd.Series(sums).groupby(search.people.indices).max())
    edge = maxima[-min(max(search.people.min_people, search.count_allowed_exceptions() + 1), len(maxima))]
    margin = (edge - np.median(sums)) / 10
    top, tie_count = maxima[maxima <= edge + 3 * margin][-1].round(9), (np.abs(maxima - edge) <= step / 2).sum()
    if tie_count > max(MIN_ROWS_PER_EXCEPTION * (maxima > edge + step / 2).sum(), 1):
        return float(edge.round(9))  # A frequent extreme is the limit itself.
    return find_roundest_number(top, top + margin)


def discover_gaps(search: RuleSearch) -> None:
    """Find gaps that are too wide for even a Pareto tail, as mistyped centuries or units leave."""
    index = search.index
    features = [i for i in index.quantities if search.unique_counts[i] >= 25 and i not in search.writers]
    for feature in features:
        gaps = [
            _find_upper_gap(search, feature, sign, compute_evidence_threshold(2 * len(features))) for sign in (-1, 1)
        ]
        if not any(gaps):
            continue
        name, tests, texts = index.get_name(feature), [], []
        for sign, (inner, outer) in ((sign, gap) for sign, gap in zip((-1, 1), gaps, strict=True) if gap):
            low, high = sorted([sign * inner + 0.0, sign * outer + 0.0])
            sides = [(-math.inf, low)] * math.isfinite(low) + [(high, math.inf)] * math.isfinite(high)
            tests.append(make_test("in", feature, sides))
            clauses = [
                f"≥ {index.format_value(feature, a)}" if b > high else f"≤ {index.format_value(feature, b)}"
                for a, b in sides
            ]
            texts.append(" or ".join(f"{name} {clause}" for clause in clauses))
        text = texts[0] if len(texts) == 1 else " and ".join(f"({text})" for text in texts)
        search.add_rule(build_constraint(index, "gap", make_call("and", *tests), text))


def _find_upper_gap(search: RuleSearch, feature: int, sign: int, min_evidence: float) -> tuple[float, float] | None:
    """Return round ends of a gap in `sign` times `feature`. The outer one is infinite if too few people lie beyond."""
    column, step = sign * search.values[:, feature], search.index.get_step(feature)
    distinct = np.unique(column[~np.isnan(column)])
    center, tail_size = distinct[len(distinct) // 2], len(distinct) // 4
    # In a Pareto tail, k times the logarithmic spacing below the k-th largest value is exponential (Renyi).
    spacings = -np.diff(np.log(distinct[::-1][: tail_size + 1] - center)) * np.arange(1, tail_size + 1)
    for count in range(len(distinct) // 10, 0, -1):
        inner, outer, others = distinct[-count - 1], distinct[-count], spacings[count:]
        if (
            outer - inner > 2 * (inner - center)
            and len(others) * math.log1p(spacings[count - 1] / others.sum()) >= min_evidence
        ):
            inner = round_to_grid(find_roundest_number(inner, inner + (inner - center) / 5), step, 1)
            if search.people.count_in_rows(column >= outer) < search.people.min_people:
                return inner, math.inf
            return inner, round_to_grid(find_roundest_number(outer - (outer - inner) / 20, outer), step, -1)
    return None
