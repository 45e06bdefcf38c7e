"""Validity: types, formats, bounds, rules and uniqueness.

Declared constraints and identifier uniqueness must hold in every row. Held-out real rows also violate inferred
constraints occasionally, so those raise an alarm only at a significantly higher rate than the reference.
"""

from collections.abc import Callable, Container
from dataclasses import replace

import numpy as np
import pandas as pd

from ctsyn_core.evaluation.cell_codes import mark_people
from ctsyn_core.evaluation.checks import base, histories
from ctsyn_core.evaluation.checks.base import Metric, MetricResult
from ctsyn_core.evaluation.checks.verdicts import get_worst_verdict, grade_violations
from ctsyn_core.evaluation.context import EvaluationContext
from ctsyn_core.evaluation.results import Question, Verdict
from ctsyn_core.table.column_types.base import BoolMask
from ctsyn_core.table.features import FloatArray

type ColumnViolations = dict[tuple[str, ...], BoolMask]
"""Maps the columns of a constraint to the rows that violate it."""


def check_validity(context: EvaluationContext) -> Question:
    scores = base.compute_scores(
        METRICS | (histories.VALIDITY_METRICS if context.comparison.has_histories else {}), context
    )
    verdict = get_worst_verdict(score.verdict for score in scores)
    answer, summary = {"warn": "Not all", "fail": "No"}.get(verdict, "Yes"), base.join_messages(scores)
    if verdict == "pass" and summary:
        verdict, answer = "neutral", "Nearly all"
        summary += " Unseen real rows might do so as often."
    title, summary = "Are the rows valid?", summary or "They keep the table's types, formats, bounds and rules."
    return Question(id="validity", title=title, verdict=verdict, answer=answer, summary=summary, scores=scores)


def measure_formats(context: EvaluationContext) -> MetricResult:
    comparison = context.comparison
    synthetic, reference = _collect_violations(
        context, lambda rows: {(name,): mask for name, mask in comparison.columns.find_invalid_cells(rows).items()}
    )
    if context.held_out is None:  # Leave-one-out: a level of one person is unknown to the remaining rows.
        for name, column_type in comparison.columns.column_types.items():
            if column_type.stores_values:
                codes = comparison.get_cell_codes(name).real
                reference[name,] = reference[name,] | np.isin(
                    codes, np.flatnonzero(comparison.people.count_by_group(codes) == 1)
                )
    description = "a value or a format that the real table does not, in"
    return _grade_violations(context, synthetic, reference, ("has", "have"), description)


def measure_bounds(context: EvaluationContext) -> MetricResult:
    features = context.comparison.features
    bounded = {index: feature for index, feature in enumerate(features) if (feature.low, feature.high) != (None, None)}
    if not bounded:
        raise base.MetricNotApplicableError("The card states no bounds.")

    def find_violations(rows: pd.DataFrame) -> ColumnViolations:
        values = context.comparison.columns.encode(rows)
        return {(item.column,): _is_outside(values[:, index], item.low, item.high) for index, item in bounded.items()}

    synthetic, reference = _collect_violations(context, find_violations)
    return _grade_violations(
        context, synthetic, reference, ("passes", "pass"), "the stated bounds of", strict_keys=synthetic
    )


def measure_real_range(context: EvaluationContext) -> MetricResult:
    """The reference is leave-one-out: a real value is out of range if it is beyond all other people's."""
    comparison = context.comparison
    synthetic: ColumnViolations = {}
    reference: ColumnViolations = {}
    for index, feature in enumerate(comparison.features):
        column, real_column = comparison.synthetic_values[:, index], comparison.real_values[:, index]
        if feature.levels:
            continue
        by_person = pd.Series(real_column).groupby(comparison.subject_ids)
        lows, highs = (np.sort(extremes.dropna()) for extremes in (by_person.min(), by_person.max()))
        if len(lows) > 1:
            has_bound = feature.low is not None, feature.high is not None
            synthetic[feature.column,] = _is_outside(column, *np.where(has_bound, np.nan, [lows[0], highs[-1]]))
            reference[feature.column,] = _is_outside(real_column, *np.where(has_bound, np.nan, [lows[1], highs[-2]]))
    if not synthetic:
        raise base.MetricNotApplicableError("The table has no numbers or dates.")
    return _grade_violations(
        replace(context, held_out=None),
        synthetic,
        reference,
        ("lies", "lie"),
        "outside the real range of",
        alarms_only=True,
    )


def measure_rules(context: EvaluationContext) -> MetricResult:
    """Rules are reported by column names only, because their text can contain a rare level or a real value."""
    codec = context.codec
    if not codec.rules:
        raise base.MetricNotApplicableError("The table has no rules.")

    def find_violations(rows: pd.DataFrame) -> ColumnViolations:
        by_rule = codec.find_violations(rows)
        violations: ColumnViolations = {}
        for rule in codec.rules:
            violations[rule.columns] = violations.get(rule.columns, False) | by_rule[rule.text]
        return violations

    synthetic, reference = _collect_violations(context, find_violations)
    declared = {rule.columns for rule in codec.rules if rule.is_user_defined}
    return _grade_violations(context, synthetic, reference, ("breaks", "break"), "a rule on", strict_keys=declared)


def measure_unique_identifiers(context: EvaluationContext) -> MetricResult:
    names = [name for name, column in context.comparison.columns.column_types.items() if column.is_unique]
    if not names:
        raise base.MetricNotApplicableError("The table has no identifiers.")

    def find_violations(rows: pd.DataFrame) -> ColumnViolations:
        columns = {name: context.comparison.get_normalized_cells(rows, name) for name in names}
        return {(name,): (cells.duplicated() & cells.notna()).to_numpy() for name, cells in columns.items()}

    synthetic, reference = _collect_violations(context, find_violations)
    return _grade_violations(context, synthetic, reference, ("repeats", "repeat"), "a value of", strict_keys=synthetic)


def _collect_violations(
    context: EvaluationContext, find_violations: Callable[[pd.DataFrame], ColumnViolations]
) -> tuple[ColumnViolations, ColumnViolations]:
    """Apply `find_violations` to the synthetic rows and to the reference: the held-out rows, or else the real rows."""
    synthetic = find_violations(context.comparison.synthetic_rows)
    context.check_cancelled()
    return synthetic, find_violations(context.comparison.real_rows if context.held_out is None else context.held_out)


def _grade_violations(
    context: EvaluationContext,
    synthetic: ColumnViolations,
    reference: ColumnViolations,
    verbs: tuple[str, str],
    description: str,
    *,
    strict_keys: Container[tuple[str, ...]] = (),
    alarms_only: bool = False,
) -> MetricResult:
    """One violation in `strict_keys` fails if `reference` has none. `alarms_only` omits the informational message."""
    comparison, held_out = context.comparison, context.held_out
    reference_people = comparison.people if held_out is None else comparison.card.find_people(held_out)
    grades: dict[tuple[str, ...], Verdict] = {}
    for key, mask in sorted(synthetic.items(), key=lambda item: -item[1].sum()):
        if not mask.any():
            break
        violators = mark_people(mask, comparison.synthetic_clusters), mark_people(reference[key], reference_people)
        is_strict = key in strict_keys and not reference[key].any()
        grades[key] = "fail" if is_strict else grade_violations(*violators, len(synthetic))
    message = ""
    if keys := [key for key in grades if grades[key] != "pass"] or ([] if alarms_only else list(grades)):
        subject = base.format_row_count(int(np.any([synthetic[key] for key in keys], axis=0).sum()), *verbs)
        message = f"{subject} {description} {base.format_names(dict.fromkeys(name for key in keys for name in key))}."
    rate, reference_rate = (1 - np.any(list(masks.values()), axis=0).mean() for masks in (synthetic, reference))
    verdict = get_worst_verdict(["pass", *grades.values()])
    return MetricResult(rate, reference_rate, verdict, message, info_message=message)


def _is_outside(values: FloatArray, low: float | None, high: float | None) -> BoolMask:
    return (values < (-np.inf if low is None else low)) | (values > (np.inf if high is None else high))


METRICS = {
    "formats": Metric(
        "Types and formats",
        measure_formats,
        "Rows in which every cell has its column's type, format and levels.",
        "share",
    ),
    "bounds": Metric(
        "Stated bounds", measure_bounds, "Rows within the least and greatest values that the card states.", "share"
    ),
    "real_range": Metric(
        "Real range", measure_real_range, "Rows within the range of the real values, where no bound is stated.", "share"
    ),
    "rules": Metric("Rules", measure_rules, "Rows that obey every rule between columns, found or stated.", "share"),
    "unique_identifiers": Metric(
        "Unique identifiers", measure_unique_identifiers, "Rows whose identifiers no earlier row has.", "share"
    ),
}
