"""A quantile function for rows that belong to people, each of whom may repeat a value many times."""

from typing import Self

import numpy as np
from scipy.special import ndtri

from ctsyn_core.generators.histories.regression import StoredArray
from ctsyn_core.serialization.keys import StoredModel, stored_as
from ctsyn_core.table.blurring import blur_rare_quantities
from ctsyn_core.table.features import Feature, FloatArray
from ctsyn_core.table.people import People


class QuantileCurve(StoredModel):
    """Piecewise linear. A value that `min_people` people share is a point mass; other knots are local averages."""

    probabilities: StoredArray = stored_as("probabilities")
    values: StoredArray = stored_as("values")

    @classmethod
    def fit(cls, values: FloatArray, people: People, max_knots: int = 100) -> Self:
        people, values = people.select_rows(is_known := ~np.isnan(values)), values[is_known]
        if not len(values):
            return cls(probabilities=np.array([0.0, 1.0]), values=np.zeros(2))
        values = blur_rare_quantities(values[:, None], [Feature(column="", text="")], people)[:, 0]
        distinct, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
        ends = counts.cumsum() / len(values)
        starts = ends - counts / len(values)
        is_mass = (people.count_by_group(codes) >= people.min_people) & (counts >= 0.25 * len(values) / max_knots)
        is_knot = ~is_mass & (np.floor(ends * max_knots) > np.floor(starts * max_knots + 1e-9))
        is_knot[[0, -1]] = ~is_mass[[0, -1]]
        averages = np.convolve(np.pad(distinct, 1, mode="edge"), np.full(3, 1 / 3), "valid")
        probabilities = np.sort([*starts[is_mass], *ends[is_mass], *((starts + ends) / 2)[is_knot]])
        knots = np.sort([*distinct[is_mass], *distinct[is_mass], *averages[is_knot]])
        return cls(probabilities=np.r_[0, probabilities, 1].clip(0, 1), values=np.pad(knots, 1, mode="edge"))

    def compute_quantiles(self, probabilities: FloatArray) -> FloatArray:
        return np.interp(probabilities, self.probabilities, self.values)

    def compute_cdf(self, values: FloatArray, *, inclusive: bool) -> FloatArray:
        """Return P(X ≤ `values`) if `inclusive`, otherwise P(X < `values`)."""
        if inclusive:
            return np.interp(values, self.values, self.probabilities)
        return np.interp(-values, -self.values[::-1], self.probabilities[::-1])

    def compute_scores(self, values: FloatArray) -> FloatArray:
        """Return the normal score of the mid-rank of each of `values`."""
        values = values.clip(self.values[0], self.values[-1])
        probabilities = (self.compute_cdf(values, inclusive=True) + self.compute_cdf(values, inclusive=False)) / 2
        return ndtri(probabilities.clip(1e-4, 1 - 1e-4))
