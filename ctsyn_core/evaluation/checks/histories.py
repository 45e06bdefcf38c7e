"""Metrics for tables with several rows per subject: constancy, order, length and autocorrelation."""

import numpy as np

from ctsyn_core.evaluation.cell_codes import find_changing_people
from ctsyn_core.evaluation.checks import base, verdicts
from ctsyn_core.evaluation.checks.base import Metric, MetricResult
from ctsyn_core.evaluation.context import EvaluationContext
from ctsyn_core.evaluation.metrics.autocorrelation import compute_autocorrelation
from ctsyn_core.evaluation.metrics.fidelity import compute_ks_complement
from ctsyn_core.formatting import format_list
from ctsyn_core.table.column_types.base import BoolMask
from ctsyn_core.table.features import Feature, FloatArray
from ctsyn_core.table.people import People

LENGTH_TOLERANCE, AUTOCORRELATION_TOLERANCE = 0.1, 0.1
BOOTSTRAP_DRAW_COUNT = 30


def measure_constant_columns(context: EvaluationContext) -> MetricResult:
    comparison, violations = context.comparison, {}
    for name in comparison.card.constants or ():
        codes = comparison.get_cell_codes(name)
        synthetic = find_changing_people(codes.synthetic, comparison.synthetic_people)
        violations[f"“{name}”"] = synthetic, find_changing_people(codes.real, comparison.people)
    if not violations:
        raise base.MetricNotApplicableError("No column is constant within the real subjects.")
    return _grade_subjects(violations, "Columns that are constant within real subjects change in {count}: {keys}.")


def measure_time_order(context: EvaluationContext) -> MetricResult:
    comparison = context.comparison
    if (index := comparison.time_index) is None:
        raise base.MetricNotApplicableError("The table has no time or sequence column.")
    synthetic = _find_disordered_subjects(comparison.synthetic_values[:, index], comparison.synthetic_people)
    real = _find_disordered_subjects(comparison.real_values[:, index], comparison.people)
    violations = {key: (synthetic[key], real[key]) for key in real if real[key].mean() < 0.5}
    if not violations:
        raise base.MetricNotApplicableError("The real times are neither distinct nor in order.")
    return _grade_subjects(violations, "In {count}, the time {keys}.")


def measure_rows_per_subject(context: EvaluationContext) -> MetricResult:
    comparison, rng = context.comparison, context.rng
    real, synthetic = (np.bincount(people.indices).astype(float) for _, people in comparison.list_sources())
    pooled = np.concatenate([real, synthetic])
    references = [
        compute_ks_complement(rng.choice(pooled, len(real)), rng.choice(pooled, len(synthetic)))
        for _ in range(BOOTSTRAP_DRAW_COUNT)
    ]
    value, reference = compute_ks_complement(real, synthetic), float(np.mean(references))
    error = max(np.std(references), 1 / min(len(real), len(synthetic)))
    message = "The new subjects have other numbers of rows than the real ones."
    return MetricResult(value, reference, verdicts.grade_gap(reference - value, error, LENGTH_TOLERANCE), message)


def measure_autocorrelation(context: EvaluationContext) -> MetricResult:
    comparison, results = context.comparison, []
    sources = [
        (values[order := comparison.sort_histories(values, people)], people.indices[order])
        for values, people in comparison.list_sources()
    ]

    def extract_scores(values: FloatArray, index: int | None) -> FloatArray:
        if index is None:
            return np.zeros(len(values))
        return _to_scores(comparison.features[index], values[:, index], comparison.real_values[:, index])

    times = [np.nan_to_num(extract_scores(values, comparison.time_index), nan=0.5) for values, _ in sources]
    for name in comparison.changing_columns:
        context.check_cancelled()
        index = comparison.get_main_feature_index(name)
        (reference, reference_error), (value, error) = (
            compute_autocorrelation(extract_scores(values, index), time, subject_ids)
            for (values, subject_ids), time in zip(sources, times, strict=True)
        )
        # Inflated for multiple comparisons, as for the worst column.
        verdict = verdicts.grade_gap(
            abs(value - reference), 1.2 * np.hypot(error, reference_error), AUTOCORRELATION_TOLERANCE
        )
        message = f"A subject's values of “{name}” do not follow each other as the real ones do."
        results.append(MetricResult(value, reference, verdict, message, detail=f"That is “{name}”."))
    if not results:
        raise base.MetricNotApplicableError("No column changes within the real subjects.")
    return max(results, key=lambda r: (r.verdict == "fail", r.verdict == "warn", abs(r.value - r.reference)))


def _to_scores(feature: Feature, column: FloatArray, real_column: FloatArray) -> FloatArray:
    """Map values to their mid-quantiles in `real_column`, or nominal levels to an indicator of the most frequent."""
    ordered = np.sort(real_column[~np.isnan(real_column)])
    if feature.levels and not feature.ordered:
        return (column == np.bincount(ordered.astype(np.intp), minlength=1).argmax()).astype(float)
    ranks = ordered.searchsorted(column) + ordered.searchsorted(column, "right")
    return np.where(np.isnan(column), np.nan, ranks / max(2 * len(ordered), 1))


def _find_disordered_subjects(times: FloatArray, people: People) -> dict[str, BoolMask]:
    def mark_subjects(order: np.ndarray, compare: np.ufunc) -> BoolMask:
        ids, ordered = people.indices[order], times[order]
        return (
            np.bincount(ids[1:][(ids[1:] == ids[:-1]) & compare(ordered[1:], ordered[:-1])], minlength=people.count) > 0
        )

    return {
        "repeats": mark_subjects(np.lexsort([times, people.indices]), np.equal),
        "runs backwards": mark_subjects(np.argsort(people.indices, kind="stable"), np.less),
    }


def _grade_subjects(violations: dict[str, tuple[BoolMask, BoolMask]], template: str) -> MetricResult:
    """`violations` maps each constraint to masks of the synthetic and the real subjects that violate it."""
    grades = {key: verdicts.grade_violations(*masks, len(violations)) for key, masks in violations.items()}
    synthetic, real = (np.any(masks, axis=0) for masks in zip(*violations.values(), strict=True))
    keys = format_list([key for key, (mask, _) in violations.items() if mask.any()], max_count=4)
    message = template.format(count=f"{synthetic.sum():,} of {len(synthetic):,} new subjects", keys=keys)
    verdict = verdicts.get_worst_verdict(grades.values())
    return MetricResult(1 - synthetic.mean(), 1 - real.mean(), verdict, message, info_message=message * bool(keys))


VALIDITY_METRICS = {
    "constant_columns": Metric(
        "Constant within a subject",
        measure_constant_columns,
        "Subjects who keep one value in each column where real subjects do.",
        "share",
    ),
    "time_order": Metric(
        "Times in order", measure_time_order, "Subjects whose times are distinct and ascend, if real ones do.", "share"
    ),
}
REALISM_METRICS = {
    "rows_per_subject": Metric(
        "Rows per subject", measure_rows_per_subject, "How well the numbers of rows match. Higher is better."
    ),
    "autocorrelation": Metric(
        "Autocorrelation",
        measure_autocorrelation,
        "The rank correlation of a subject's consecutive rows, in the column where it differs most from the real one.",
    ),
}
