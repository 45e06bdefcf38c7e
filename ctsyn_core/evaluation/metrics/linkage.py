"""Real values, and combinations of values, that reappear in synthetic rows. Frequencies count people, not rows."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from ctsyn_core.evaluation.cell_codes import CellCodes, find_distinct_records
from ctsyn_core.table.column_types.base import BoolMask
from ctsyn_core.table.features import FloatArray
from ctsyn_core.table.people import IndexArray, People

MAX_COMPARISONS_PER_CHUNK = 1_000_000
_TOKEN_REGEX = re.compile(r"[^\W\d_]+|.")


class ValueFrequencies:
    """How many people hold each value of a column, and how often an unseen person would hold a rare one."""

    def __init__(self, codes: CellCodes, people: People) -> None:
        self.codes, self.person_count = codes, people.count
        self.min_people = max(people.min_people, 2)
        self.counts = people.count_by_group(codes.real, len(codes.values))
        self.is_rare = (self.counts > 0) & (self.counts < self.min_people)
        records = codes.real[find_distinct_records(codes.real, people)]
        is_rare_elsewhere = (self.counts > 1) & (self.counts <= self.min_people)
        self.chance_matches: BoolMask = (is_rare_elsewhere | (self.is_rare & self._find_grid_values()))[records]
        """For each real person's value, whether it matches a rare value once that person is left out."""
        self.singleton_fraction = float((self.counts == 1).sum() / max(len(records), 1))

    def compute_weights(self, codes: IndexArray, *, is_left_out: bool) -> FloatArray:
        """Return the negative log probability that an unseen person holds each of `codes`, or 0 if it is missing.

        Rare values share the probability of a chance match equally, as in Good-Turing estimation.
        """
        counts, person_count = np.append(self.counts, 0)[codes] - is_left_out, self.person_count
        rare_probability = (self.chance_matches.sum() + 1) / person_count / max(int(self.is_rare.sum()), 1)
        probabilities = np.where(counts < self.min_people, rare_probability, counts / person_count)
        return np.where(counts > 0, -np.log(np.minimum(probabilities, 1)), 0)

    def _find_grid_values(self) -> BoolMask:
        """Mark real quantities next to another at the smallest spacing. Consecutive dates cannot but reappear."""
        mask, indices = np.zeros(len(self.counts), bool), np.flatnonzero(self.counts)
        if pd.api.types.is_float_dtype(self.codes.values) and len(indices) > 1:
            gaps = np.diff(self.codes.values[indices])
            is_smallest = gaps <= 1.2 * gaps.min()  # Months have 28 to 31 days.
            mask[indices[1:][is_smallest]] = mask[indices[:-1][is_smallest]] = True
        return mask


def estimate_text_probabilities(texts: Sequence[str], real_texts: Sequence[str]) -> FloatArray:
    """Return the probability of each of `texts` if its words and digits were drawn independently by position."""
    counts = Counter(item for text in real_texts for item in enumerate(_TOKEN_REGEX.findall(text)))
    tokenized = (enumerate(_TOKEN_REGEX.findall(text)) for text in texts)
    return np.array([np.prod([counts[item] / len(real_texts) for item in tokens]) for tokens in tokenized])


def link_records(
    queries: IndexArray,
    weights: FloatArray,
    real: IndexArray,
    min_people: int,
    own_indices: IndexArray | None = None,
    check_cancelled: Callable[[], None] = lambda: None,
) -> tuple[FloatArray, IndexArray]:
    """Return each query's strongest link to a record of `real`, and that record's index.

    `queries`, `weights` and `real` are `(records, columns)`. A link's score is the Fellegi-Sunter sum of the `weights`
    of the agreeing columns, less the largest: one value alone is tied to nobody. It is 0 if `min_people` records
    reach it. `own_indices` gives a record to leave out per query.
    """
    scores, indices = np.zeros(len(queries)), np.zeros(len(queries), np.intp)
    chunk_size = max(MAX_COMPARISONS_PER_CHUNK // len(real), 1)
    for start in range(0, len(queries), chunk_size):
        check_cancelled()
        chunk = slice(start, start + chunk_size)
        totals, maxima = np.zeros((2, len(queries[chunk]), len(real)), np.float32)
        for query_column, column_weights, real_column in zip(queries[chunk].T, weights[chunk].T, real.T, strict=True):
            agreement = (query_column[:, None] == real_column) * column_weights[:, None].astype(np.float32)
            totals += agreement
            np.maximum(maxima, agreement, out=maxima)
        totals -= maxima
        if own_indices is not None:
            totals[np.arange(len(totals)), own_indices[chunk]] = 0
        best = totals.max(axis=1)
        scores[chunk] = np.where((totals >= best[:, None] - 1e-3).sum(axis=1) < min_people, best, 0)
        indices[chunk] = totals.argmax(axis=1)
    return scores, indices
