"""Histograms with labeled bins: the only column data that a shareable report contains."""

from dataclasses import dataclass

import numpy as np

from ctsyn_core.evaluation.comparison import Comparison
from ctsyn_core.evaluation.plots import bin_edges
from ctsyn_core.serialization.keys import StoredModel, stored_as
from ctsyn_core.table.features import FloatArray
from ctsyn_core.table.people import IndexArray, People

MAX_LEVEL_BINS = 12
BLANK_LABEL, OTHER_LABEL = "(blank)", "(other)"


class Histogram(StoredModel):
    """The fraction of rows per bin. The first `range_count` bins are numeric ranges. None is suppressed."""

    labels: list[str] = stored_as("labels")
    range_count: int = stored_as("ranges")
    real: list[float | None] = stored_as("real")
    synthetic: list[float] = stored_as("new")


class JointHistogram(StoredModel):
    """The fraction of rows per pair of bins, as `[y][x]`. None marks an empty or suppressed cell."""

    y_labels: list[str] = stored_as("down")
    x_labels: list[str] = stored_as("across")
    real: list[list[float | None]] = stored_as("real")
    synthetic: list[list[float | None]] = stored_as("new")


@dataclass(frozen=True)
class BinnedColumn:
    """`real` and `synthetic` hold each row's index into `labels`."""

    labels: list[str]
    range_count: int
    real: IndexArray
    synthetic: IndexArray
    is_logarithmic: bool


def compute_histogram(comparison: Comparison, column: str, *, max_bins: int, min_subjects: int = 1) -> Histogram:
    bins = bin_column(comparison, column, max_bins, min_subjects)
    real, synthetic = (_compute_frequencies(codes, len(bins.labels)) for codes in (bins.real, bins.synthetic))
    counts = comparison.people.count_by_group(bins.real, len(bins.labels))
    real = np.ma.masked_where((counts > 0) & (counts < min_subjects), real)
    return Histogram(labels=bins.labels, range_count=bins.range_count, real=real.tolist(), synthetic=synthetic.tolist())


def compute_count_histogram(real: IndexArray, synthetic: IndexArray, max_bins: int = 20) -> Histogram:
    """Bin positive counts over the whole range of both sources."""
    high = int(max(real.max(), synthetic.max()))
    edges = {
        edge: text for edge, text in bin_edges.label_number_edges(1, high, max(high / max_bins, 1)).items() if edge > 1
    }
    labels = bin_edges.label_ranges({0.0 if min(edges) > 2 else 1.0: "1"} | edges, 1)[1:-1]
    shares = [_compute_frequencies(np.searchsorted([*edges], x, "right"), len(labels)) for x in (real, synthetic)]
    return Histogram(labels=labels, range_count=len(labels), real=shares[0].tolist(), synthetic=shares[1].tolist())


def compute_joint_histogram(
    comparison: Comparison, y_column: str, x_column: str, *, max_bins: int, min_subjects: int = 1
) -> JointHistogram:
    """Suppress cells with fewer than `min_subjects` subjects, and drop bins in which every cell is suppressed."""
    y, x = (bin_column(comparison, column, max_bins, min_subjects) for column in (y_column, x_column))
    cell_count = len(y.labels) * len(x.labels)

    def compute_table(cells: IndexArray, people: People) -> np.ma.MaskedArray:
        is_suppressed = people.count_by_group(cells, cell_count) < min_subjects
        return np.ma.masked_where(is_suppressed, _compute_frequencies(cells, cell_count)).reshape(len(y.labels), -1)

    real = compute_table(y.real * len(x.labels) + x.real, comparison.people)
    synthetic = compute_table(y.synthetic * len(x.labels) + x.synthetic, comparison.synthetic_people)
    y_indices, x_indices = (np.flatnonzero(real.count(axis) + synthetic.count(axis)) for axis in (1, 0))
    return JointHistogram(
        y_labels=[y.labels[index] for index in y_indices],
        x_labels=[x.labels[index] for index in x_indices],
        real=real[np.ix_(y_indices, x_indices)].tolist(),
        synthetic=synthetic[np.ix_(y_indices, x_indices)].tolist(),
    )


def bin_column(comparison: Comparison, column: str, max_bins: int, min_subjects: int = 1) -> BinnedColumn:
    """Create about `max_bins` ranges or levels, then bins for status levels, then one bin for all other rows."""
    index, real = comparison.get_main_feature_index(column), comparison.real_values
    feature, values = comparison.features[index], np.vstack([real, comparison.synthetic_values])
    codes = np.full(len(values), -1)
    labels: list[str] = []
    is_logarithmic = False
    if not feature.levels:
        edge_texts, is_logarithmic = bin_edges.select_edges(
            feature, real[:, index], comparison.people, max_bins, min_subjects
        )
        edges = bin_edges.merge_small_bins(list(edge_texts), real[:, index], comparison.people, min_subjects)
        labels = bin_edges.label_ranges({edge: edge_texts[edge] for edge in edges}, feature.step)
        codes = np.where(np.isnan(values[:, index]), -1, np.searchsorted(edges, values[:, index], side="right"))
    range_count = len(labels)
    if (level_index := comparison.find_feature(column, "status") if range_count else index) is not None:
        max_levels = min(max_bins, MAX_LEVEL_BINS)
        for level, label in label_frequent_levels(comparison, level_index, max_levels, min_subjects).items():
            if (mask := (values[:, level_index] == level) & (codes < 0)).any():
                codes[mask] = len(labels)
                labels.append(label)
    if (codes < 0).any():
        codes[codes < 0] = len(labels)
        labels.append(OTHER_LABEL)
    return BinnedColumn(labels, range_count, codes[: len(real)], codes[len(real) :], is_logarithmic)


def _compute_frequencies(codes: IndexArray, code_count: int) -> FloatArray:
    return (np.bincount(codes, minlength=code_count) / len(codes)).round(4)


def label_frequent_levels(comparison: Comparison, index: int, max_count: int, min_subjects: int) -> dict[int, str]:
    """Label the `max_count` most frequent levels of feature `index` that may be disclosed, in level order."""
    feature, column = comparison.features[index], comparison.real_values[:, index]
    counts = comparison.people.count_by_group(column, len(feature.levels))
    descriptions, labels = comparison.card.columns[feature.column].labels or {}, {}
    for level in sorted(np.argsort(-counts, kind="stable")[:max_count].tolist()):
        if not (text := feature.levels[level]):
            labels[level] = BLANK_LABEL
        elif counts[level] >= min_subjects:
            labels[level] = text if descriptions.get(text) in (None, "", text) else f"{text} ({descriptions[text]})"
    return labels
