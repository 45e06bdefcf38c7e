"""Analytic validity: one regression on the target, fitted to the real rows and to the synthetic rows."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from ctsyn_core.evaluation.checks import base
from ctsyn_core.evaluation.checks.verdicts import WARNING_P_VALUE
from ctsyn_core.evaluation.comparison import Comparison
from ctsyn_core.evaluation.context import EvaluationContext, cache_in_context
from ctsyn_core.evaluation.distances import subsample
from ctsyn_core.evaluation.metrics.association import mask_unranked_levels
from ctsyn_core.evaluation.metrics.regression import compute_interval_overlaps, fit_regression
from ctsyn_core.evaluation.plots.binning import label_frequent_levels
from ctsyn_core.evaluation.results import Coefficient, Estimate, Regression, Verdict
from ctsyn_core.table.features import Feature, FloatArray
from ctsyn_core.table.people import IndexArray

MAX_TERMS, MAX_LEVELS_PER_COLUMN = 12, 6
MIN_ROWS_PER_TERM, MIN_MINORITY_ROWS_PER_TERM = 8, 4
MAX_SCREENING_ROWS = 5000
MAX_MISSING_FRACTION = 0.5
MIN_UNEXPLAINED_FRACTION = 0.01
"""A column is skipped if it makes a term or the target collinear with the selected terms, as a formula does."""
INDEPENDENT_SAMPLE_OVERLAP = 0.71
"""The expected overlap of 95% intervals from two independent samples of equal size: 1 - (2 / sqrt(pi)) / 3.92."""


@dataclass(frozen=True)
class _Term:
    """A numeric or ordered feature, or the indicator of one `level` of a categorical feature."""

    feature: Feature
    feature_index: int
    label: str
    level: int | None = None

    def extract_column(self, values: FloatArray) -> FloatArray:
        column = values[:, self.feature_index]
        return (
            mask_unranked_levels(self.feature, column) if self.level is None else (column == self.level).astype(float)
        )


def measure_coefficients(context: EvaluationContext) -> base.MetricResult:
    regression, overlap = _compare_regressions(context)
    names = [item.column for item in regression.coefficients if item.differs]
    message = f"A regression on them gives other coefficients for {base.format_names(dict.fromkeys(names))}."
    verdict: Verdict = "warn" if names else "pass"
    return base.MetricResult(overlap, INDEPENDENT_SAMPLE_OVERLAP, verdict, message, basis=regression.description)


def build_regression(context: EvaluationContext) -> Regression | None:
    try:
        return _compare_regressions(context)[0]
    except base.MetricUnavailableError:  # The score already states the reason.
        return None


@cache_in_context
def _compare_regressions(context: EvaluationContext) -> tuple[Regression, float]:
    """Return the coefficients and the mean overlap of their intervals."""
    comparison = context.comparison
    outcome, description = _define_outcome(comparison)
    is_logistic = outcome.level is not None
    real, real_ids = _select_labeled_rows(comparison, comparison.real_values, comparison.subject_ids)
    synthetic, synthetic_ids = _select_labeled_rows(
        comparison, comparison.synthetic_values, comparison.synthetic_people.indices
    )
    y = outcome.extract_column(real)
    max_term_count = min(MAX_TERMS, min(len(real), len(synthetic)) // MIN_ROWS_PER_TERM)
    if is_logistic:
        max_term_count = min(max_term_count, int(min(y.sum(), (1 - y).sum())) // MIN_MINORITY_ROWS_PER_TERM)
    sample = subsample(real, MAX_SCREENING_ROWS, np.random.default_rng(0))
    if not max_term_count or not (terms := _select_terms(comparison, sample, outcome, max_term_count)):
        raise base.MetricUnavailableError("There are too few rows, or no column, to regress the target on.")

    y_mean, y_scale = (0.0, 1.0) if is_logistic else (y.mean(), y.std())
    real_fit, synthetic_fit = (
        fit_regression(
            _standardize_terms(terms, values, real),
            (outcome.extract_column(values) - y_mean) / y_scale,
            subject_ids,
            is_logistic=is_logistic,
        )
        for values, subject_ids in ((real, real_ids), (synthetic, synthetic_ids))
    )
    # Further synthetic rows add no information about the population, so they must not narrow the intervals.
    synthetic_margins = np.maximum(synthetic_fit.margins * max(len(synthetic) / len(real), 1) ** 0.5, 1e-9)
    differences = synthetic_fit.coefficients - real_fit.coefficients
    t_scores = np.abs(differences) / np.hypot(real_fit.standard_errors, synthetic_fit.standard_errors)
    p_values = 2 * stats.t.sf(t_scores, real_fit.degrees_of_freedom)
    overlaps = compute_interval_overlaps(differences, real_fit.margins, synthetic_margins)
    coefficients = []
    for index, term in enumerate(terms):
        scale = y_scale / np.nanstd(term.extract_column(real))
        coefficients.append(
            Coefficient(
                column=term.feature.column,
                term=term.label,
                real=Estimate.from_margin(real_fit.coefficients[index] * scale, real_fit.margins[index] * scale),
                synthetic=Estimate.from_margin(
                    synthetic_fit.coefficients[index] * scale, synthetic_margins[index] * scale
                ),
                differs=bool(p_values[index] < WARNING_P_VALUE / len(terms) and overlaps[index] < 0.25),
            )
        )
    return Regression(description=description, coefficients=coefficients), float(overlaps.mean())


def _define_outcome(comparison: Comparison) -> tuple[_Term, str]:
    """Of two classes the outcome is the rarer one; of more, the most frequent one."""
    if (index := comparison.target_index) is None:
        raise base.MetricUnavailableError(base.NO_TARGET_MESSAGE)
    feature = comparison.features[index]
    if not feature.levels:
        return _Term(feature, index, feature.column), f"Linear regression of “{feature.column}”"
    levels = _list_levels(comparison, index)
    if len(levels) < 2:
        raise base.MetricUnavailableError(f"Needs two classes of at least {comparison.min_disclosed_people} people.")
    level, label = levels[1 if len(levels) == 2 else 0]
    return _Term(feature, index, label, level), f"Logistic regression of “{feature.column}” = “{label}”, in log odds"


def _select_labeled_rows(comparison: Comparison, values: FloatArray, ids: IndexArray) -> tuple[FloatArray, IndexArray]:
    is_labeled = comparison.find_labeled_rows(values)
    return values[is_labeled], ids[is_labeled]


def _list_levels(comparison: Comparison, index: int) -> list[tuple[int, str]]:
    """Return the non-blank levels that may be disclosed and their labels, most frequent first."""
    labels = label_frequent_levels(comparison, index, MAX_LEVELS_PER_COLUMN, comparison.min_disclosed_people)
    levels = [(level, label) for level, label in labels.items() if comparison.features[index].levels[level]]
    return sorted(levels, key=lambda item: -np.sum(comparison.real_values[:, index] == item[0]))


def _list_terms(comparison: Comparison, index: int) -> list[_Term]:
    """The baseline of a nominal feature is its most frequent level, with the levels that get no term."""
    feature = comparison.features[index]
    if feature.levels and not feature.ordered:
        levels = _list_levels(comparison, index)
        return [_Term(feature, index, f"{label} vs. {levels[0][1]}", level) for level, label in levels[1:]]
    column = mask_unranked_levels(feature, comparison.real_values[:, index])
    is_observed = ~np.isnan(column)
    if is_observed.mean() < 1 - MAX_MISSING_FRACTION:
        return []
    # If nearly everyone has one value, the coefficient would describe the few people who do not.
    varying_count = comparison.people.count_in_rows(is_observed & (column != np.median(column[is_observed])))
    label = {"date": "per day", "time": "per second"}.get(feature.scale, "per unit")
    return (
        [_Term(feature, index, "per level" if feature.ordered else label)]
        if varying_count >= comparison.min_disclosed_people
        else []
    )


def _select_terms(comparison: Comparison, real: FloatArray, outcome: _Term, max_count: int) -> list[_Term]:
    """Select columns by their correlation with the outcome, and return their terms in table order."""
    y, candidates = _standardize_terms([outcome], real, real), []
    for index, feature in enumerate(comparison.features):
        if feature.role == "value" and index != outcome.feature_index and (terms := _list_terms(comparison, index)):
            x = _standardize_terms(terms, real, real)
            candidates.append((np.abs(y.T @ x).max(), terms, x))
    selected: list[_Term] = []
    design = y[:, :0]
    for _, terms, x in sorted(candidates, key=lambda candidate: -candidate[0]):
        if len(selected) + len(terms) <= max_count:
            unexplained = np.linalg.qr(np.hstack([design, x, y]), mode="r").diagonal() ** 2 / len(real)
            if unexplained.min() > MIN_UNEXPLAINED_FRACTION:
                selected, design = selected + terms, np.hstack([design, x])
    return sorted(selected, key=lambda term: term.feature_index)


def _standardize_terms(terms: list[_Term], values: FloatArray, real: FloatArray) -> FloatArray:
    """Return `(rows, terms)` z-scores by the moments of `real`. A missing value gets the mean."""
    x, reference = (np.column_stack([term.extract_column(rows) for term in terms]) for rows in (values, real))
    masked = np.ma.masked_invalid(reference)
    return np.ma.masked_invalid((x - masked.mean(axis=0)) / masked.std(axis=0)).filled(0)
