"""Hot-deck repair of samples, for tables in which many rules each reject a few rows.

Rejection rates compound, so the cost of a row would grow exponentially with the number of rules.
"""

import numpy as np

from ctsyn_core.table.codec import TableCodec
from ctsyn_core.table.features import FloatArray

MAX_COMPOUND_RATE = 0.2
"""Rows are repaired if the rules, apart from the one that rejects most, reject more than this fraction."""
_MAX_DONOR_COUNT = 1000
_ROUND_COUNT = 4


def repair_samples(codec: TableCodec, samples: FloatArray) -> FloatArray:
    """Return `samples`, in which the cells that violate a discovered rule come from a similar valid sample."""
    for round_index in range(_ROUND_COUNT):
        violations = [item for item in codec.list_violations(codec.apply_rules(samples)) if item.rows.any()]
        masks = sorted((violation.rows for violation in violations), key=np.sum)
        if not masks or (not round_index and np.any(masks[:-1], axis=0).mean() <= MAX_COMPOUND_RATE):
            break
        samples, scores = samples.copy(), np.nan_to_num(samples.clip(-1e99, 1e99))
        scores = (scores - scores.mean(axis=0)) / (scores.std(axis=0) + 1e-12)
        for violation in violations:
            sources = codec.find_modeled_sources(violation.features)
            donors = np.flatnonzero(~violation.rows)[:_MAX_DONOR_COUNT]
            # A user's rule selects a subpopulation, and every other column was sampled given the target.
            if sources and len(donors) and not violation.is_user_defined and codec.target_index not in sources:
                nearest = _match_predictions(scores, sources, np.flatnonzero(violation.rows), donors)
                samples[np.ix_(violation.rows, sources)] = samples[np.ix_(nearest, sources)]
    return samples


def _match_predictions(scores: FloatArray, sources: list[int], rows: np.ndarray, donors: np.ndarray) -> np.ndarray:
    """For each of `rows`, return the donor whose other columns predict `sources` most alike."""
    weights = scores.T @ scores[:, sources]
    weights[sources] = 0
    predictions = scores @ weights
    distances = np.square(predictions[donors]).sum(axis=1) - 2 * predictions[rows] @ predictions[donors].T
    return donors[distances.argmin(axis=1)]
