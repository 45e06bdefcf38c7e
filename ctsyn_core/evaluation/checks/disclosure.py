"""Privacy metrics of the cells themselves: real values and combinations that reappear, counted by person."""

import numpy as np

from ctsyn_core.evaluation.cell_codes import find_distinct_records, mark_people
from ctsyn_core.evaluation.checks import base, verdicts
from ctsyn_core.evaluation.checks.base import MetricResult
from ctsyn_core.evaluation.context import EvaluationContext, cache_in_context
from ctsyn_core.evaluation.distances import subsample
from ctsyn_core.evaluation.metrics.linkage import ValueFrequencies, estimate_text_probabilities, link_records
from ctsyn_core.evaluation.results import Verdict
from ctsyn_core.table.column_types.base import BoolMask
from ctsyn_core.table.people import IndexArray, factorize_rows

MIN_SINGLETON_FRACTION = 0.5
"""A learned column identifies people if at least this fraction of them hold a value that nobody else does."""
MAX_EXPECTED_CHANCE_MATCHES = 0.002
MIN_REMARK_LENGTH = 20
"""A shorter text, or one under twice its column's median length, is a label that other people can have too."""
MAX_LINKED_COLUMNS = 30
MIN_LINK_QUERIES, MAX_LINK_QUERIES, MAX_LINK_COMPARISONS = 100, 1000, 50_000_000
LINK_QUANTILE, LINK_TOLERANCE = 0.9, 0.15
CONCLUSIVE_LINK_MARGIN = 5.0
"""In nats above the strongest link between two real people."""


def measure_reused_values(context: EvaluationContext) -> MetricResult:
    comparison, people = context.comparison, context.comparison.synthetic_clusters
    column_types = comparison.columns.column_types
    columns = {
        name: frequencies
        for name, frequencies in _count_values(context).items()
        if column_types[name].is_sensitive or frequencies.singleton_fraction >= MIN_SINGLETON_FRACTION
    }
    grades: dict[str, Verdict] = {}
    rates: dict[str, tuple[float, float]] = {}
    holders = np.zeros(len(comparison.real_rows), bool)
    for name, frequencies in columns.items():
        codes, reference = frequencies.codes, frequencies.chance_matches
        records = codes.synthetic[find_distinct_records(codes.synthetic, people)]
        is_reused = frequencies.is_rare[records]
        if not len(reference):
            continue
        rates[name] = is_reused.sum() / max(len(records), 1), reference.mean()
        grades[name] = verdicts.grade_rate(is_reused, reference, test_count=len(columns)) if len(records) else "pass"
        if column_types[name].stores_values:  # The card asks for these levels. `combinations` tests for their holders.
            grades[name] = "warn" if verdicts.is_alarm(grades[name]) else "pass"
        elif not column_types[name].is_learned:
            grades[name] = verdicts.get_worst_verdict([grades[name], _grade_improbable_texts(frequencies, records)])
        if verdicts.is_alarm(grades[name]):
            holders |= np.isin(codes.real, records[is_reused])
    if not grades:
        raise base.MetricNotApplicableError("The table has no column whose values identify people.")
    verdict = verdicts.get_worst_verdict(grades.values())
    worst = max(grades, key=lambda name: (grades[name] == verdict, rates[name][0] - rates[name][1]))
    names = base.format_names(name for name, grade in grades.items() if verdicts.is_alarm(grade))
    owners = _format_person_count(comparison.people.count_in_rows(holders))
    message = f"Real cells of {names} appear in the new rows. They belong to {owners}."
    return MetricResult(*rates[worst], verdict, message, detail=f"That is “{worst}”.")


def measure_rare_cells(context: EvaluationContext) -> MetricResult:
    """Find the real cells of learned columns that the codec refuses to store: unpooled rare labels, and remarks."""
    comparison, people, clusters = context.comparison, context.comparison.people, context.comparison.synthetic_clusters
    matches, reference, remark_count = {}, np.zeros(len(comparison.real_rows), bool), 0
    for feature, is_withheld in zip(
        comparison.features, np.isnan(comparison.columns.encode(comparison.real_rows).T), strict=True
    ):
        if feature.role != "value" or not is_withheld.any():
            continue
        name, codes = feature.column, comparison.get_text_codes(feature.column)
        counts = people.count_by_group(np.where(is_withheld, codes.real, -1), len(codes.values) + 1)  # Last: missing.
        is_rare = (counts > 0) & (counts < people.min_people)
        if is_rare.any():
            matches[name] = is_rare[codes.synthetic]
            reference |= counts[codes.real] > 1
            reused_texts = codes.values[np.unique(codes.synthetic[matches[name]])]
            typical_length = np.median([len(text) for text in codes.values[codes.real[codes.real >= 0]]])
            remark_count += sum(len(text) >= max(MIN_REMARK_LENGTH, 2 * typical_length) for text in reused_texts)
    if not matches:
        raise base.MetricNotApplicableError("No learned column has a stray remark or an isolated rare label.")
    is_match = np.any(list(matches.values()), axis=0)
    verdict = verdicts.grade_rate(mark_people(is_match, clusters), mark_people(reference, people))
    names = base.format_names(name for name, mask in matches.items() if mask.any())
    message = f"Cells of {names} that fewer than {people.min_people} real people share appear in the new rows."
    info_message = f"{message} Unseen people might have the same." if is_match.any() else ""
    verdict = "warn" if remark_count or verdicts.is_alarm(verdict) else "pass"
    return MetricResult(is_match.mean(), reference.mean(), verdict, message, info_message=info_message)


def measure_combinations(context: EvaluationContext) -> MetricResult:
    """A synthetic record matches if it links to a real person more strongly than real people do to each other."""
    comparison, people, columns = context.comparison, context.comparison.people, _select_profile_columns(context)
    if len(columns) < 2 or people.count < base.MIN_METRIC_ROWS:
        raise base.MetricNotApplicableError("Needs two columns that describe a person, and a few people.")
    real = np.column_stack([column.codes.real for column in columns])[people.first_rows]
    synthetic = np.column_stack([column.codes.synthetic for column in columns])
    synthetic = synthetic[find_distinct_records(factorize_rows(list(synthetic.T)), comparison.synthetic_clusters)]
    query_count = int(np.clip(MAX_LINK_COMPARISONS // real.size, MIN_LINK_QUERIES, MAX_LINK_QUERIES))
    synthetic, own_indices = (subsample(rows, query_count, context.rng) for rows in (synthetic, np.arange(len(real))))

    def link(queries: IndexArray, left_out: IndexArray | None) -> tuple[np.ndarray, IndexArray]:
        pairs = zip(columns, queries.T, strict=True)
        weights = np.column_stack([column.compute_weights(q, is_left_out=left_out is not None) for column, q in pairs])
        return link_records(queries, weights, real, columns[0].min_people, left_out, context.check_cancelled)

    (scores, linked_people), (reference_scores, _) = link(synthetic, None), link(real[own_indices], own_indices)
    threshold = np.quantile(reference_scores, LINK_QUANTILE, method="higher") + 1e-3
    is_match, reference = scores > threshold, reference_scores > threshold
    # Two real people are often each other's strongest link, so the reference has half as many independent records.
    independent_reference = np.full(len(reference) // 2, reference.mean())
    grades = [verdicts.grade_rate(is_match, independent_reference, min_tolerance=LINK_TOLERANCE)]
    margin = CONCLUSIVE_LINK_MARGIN + np.log(max(len(scores) / len(reference_scores), 1))
    conclusive_count = len(np.unique(linked_people[scores > reference_scores.max() + margin]))
    if conclusive_count >= max(3, 0.02 * len(reference_scores)):
        grades.append("fail" if conclusive_count >= 5 else "warn")
    if comparison.has_histories:  # Otherwise a whole profile is a whole row, which `copies` tests.
        is_copy, copy_reference, holders = _match_whole_profiles(synthetic, real, columns[0].min_people)
        grades.append(verdicts.grade_rate(is_copy, copy_reference, min_tolerance=0.05))
        linked_people = np.where(is_copy, holders, linked_people)
        is_match, reference = is_match | is_copy, reference | copy_reference[own_indices]
    owners = _format_person_count(len(np.unique(linked_people[is_match])))
    message = f"They hold combinations of values that single out {owners}."
    return MetricResult(is_match.mean(), reference.mean(), verdicts.get_worst_verdict(grades), message)


@cache_in_context
def _count_values(context: EvaluationContext) -> dict[str, ValueFrequencies]:
    frequencies, comparison = {}, context.comparison
    for name in comparison.columns.column_types:
        context.check_cancelled()
        frequencies[name] = ValueFrequencies(comparison.get_cell_codes(name), comparison.people)
    return frequencies


def _grade_improbable_texts(frequencies: ValueFrequencies, records: IndexArray) -> Verdict:
    """A few matches are never significant, but are conclusive if the texts are too long to match by chance."""
    reused = np.unique(records[frequencies.is_rare[records]])
    if frequencies.chance_matches.any() or not len(reused):
        return "pass"
    values = frequencies.codes.values
    real_texts = values[frequencies.counts > 0].tolist()
    expected_counts = estimate_text_probabilities(values[reused].tolist(), real_texts) * len(real_texts) * len(records)
    return verdicts.grade_count(int((expected_counts < MAX_EXPECTED_CHANCE_MATCHES).sum()))


def _select_profile_columns(context: EvaluationContext) -> list[ValueFrequencies]:
    """Return the most diverse columns that are constant within a person, except those that a rule derives."""
    comparison, frequencies = context.comparison, _count_values(context)
    derived = {*comparison.column_names} - {feature.column for feature in context.codec.features}
    names = comparison.card.subject_level_columns if comparison.has_histories else list(frequencies)
    diversity = {name: np.count_nonzero(frequencies[name].counts) for name in names if name not in derived}
    ranked = sorted((name for name in diversity if diversity[name] > 1), key=lambda name: -diversity[name])
    return [frequencies[name] for name in ranked[:MAX_LINKED_COLUMNS]]


def _match_whole_profiles(
    synthetic: IndexArray, real: IndexArray, min_people: int
) -> tuple[BoolMask, BoolMask, IndexArray]:
    """Mark the synthetic and the left-out real records that equal a rare real one, and return the former's holders."""
    real_groups, groups = np.split(factorize_rows(list(np.vstack([real, synthetic]).T)), [len(real)])
    counts = np.bincount(real_groups, minlength=len(real) + len(synthetic))
    holders = np.zeros_like(counts)
    holders[real_groups] = np.arange(len(real))
    is_copy, reference = ((others > 0) & (others < min_people) for others in (counts[groups], counts[real_groups] - 1))
    return is_copy, reference, holders[groups]


def _format_person_count(count: int) -> str:
    return "1 real person" if count == 1 else f"{count:,} real people"
