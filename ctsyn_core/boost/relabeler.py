"""The teacher's training data, and the conversion of its predictions to target values."""

import numpy as np
import pandas as pd

from ctsyn_core.boost.base_learners import PredictFunction
from ctsyn_core.boost.ensemble import fit_teacher_classifier, fit_teacher_regressor
from ctsyn_core.errors import CTSynError
from ctsyn_core.progress import ProgressCallback
from ctsyn_core.table.codec import TableCodec
from ctsyn_core.table.features import FloatArray
from ctsyn_core.table.files import MIN_TABLE_ROWS

MAX_TEACHER_CLASSES = 50
"""The teacher learns the most frequent classes with at least two rows. Other classes keep the generator's labels."""
MAX_BALANCING_SHIFT = 0.5
"""In logits: changes a label only where the teacher is uncertain, and therefore biased to frequent classes."""
MIN_RELATIVE_FREQUENCY = 0.5
"""The fraction of its real frequency that a class retains even if the inputs do not predict it."""


class TargetRelabeler:
    """Fits label functions, which map rows after `TableCodec.apply_rules` to new target values.

    That representation includes blanks and derived columns, as a downstream predictor sees them. In the generator's
    representation an inapplicable cell is missing in real rows only, which would shift the teacher's inputs.
    """

    def __init__(self, codec: TableCodec, rows: pd.DataFrame) -> None:
        name, target_index, features = codec.card.target, codec.feature_index.target, codec.columns.features
        if not name:
            raise CTSynError("Boost needs a column to predict. Set the card's target and fit again.")
        if target_index is None:
            raise CTSynError(
                f'Boost cannot predict "{name}": it is not a category, number or date with several values. '
                "Choose another target, or change this column's type."
            )
        self._input_indices = [index for index, feature in enumerate(features) if feature.column != name]
        if not self._input_indices:
            raise CTSynError(f'Boost needs another category, number or date column to predict "{name}" from.')
        values = codec.columns.encode(rows)
        self._values = values = values[~codec.feature_index.is_blank(values, target_index)]
        if len(values) < MIN_TABLE_ROWS:
            raise CTSynError(
                f'Boost needs at least {MIN_TABLE_ROWS} rows in which "{name}" is not blank, and has {len(values)}.'
            )
        self.codec, self.target_index = codec, target_index
        self._input_features = [features[index] for index in self._input_indices]
        self.classes, self.class_counts = np.unique(values[:, target_index], return_counts=True)
        is_numeric = target_index in codec.feature_index.numeric_features
        self.is_classification = codec.card.task != "regression" or not is_numeric

    def fit_classifier(
        self, calibration_rows: FloatArray, rng: np.random.Generator, progress: ProgressCallback
    ) -> PredictFunction:
        """Return a label function whose class frequencies are calibrated on the synthetic `calibration_rows`."""
        target, inputs, counts = self.target_index, self._input_indices, self.class_counts
        selected = np.sort(np.argsort(-counts, kind="stable")[: min(MAX_TEACHER_CLASSES, (counts >= 2).sum())])
        if len(selected) < 2 or counts[selected].sum() < MIN_TABLE_ROWS:
            return lambda rows: rows[:, target]
        classes, excluded_classes = self.classes[selected], np.delete(self.classes, selected)
        values = self._values[np.isin(self._values[:, target], classes)]
        y = np.searchsorted(classes, values[:, target])
        predict = fit_teacher_classifier(self._input_features, values[:, inputs], y, rng, progress)

        def predict_logits(rows: FloatArray) -> FloatArray:
            # Noise breaks ties, which a logit shift would otherwise flip all at once.
            return predict(rows[:, inputs]) + rng.normal(0, 0.01, (len(rows), len(classes)))

        logits, sampled_counts = predict_logits(calibration_rows), (calibration_rows[:, [target]] == classes).sum(0)
        shifts = _fit_logit_shifts(logits, sampled_counts / max(sampled_counts.sum(), 1), MAX_BALANCING_SHIFT)
        shifts += _fit_logit_shifts(logits + shifts, MIN_RELATIVE_FREQUENCY * counts[selected] / len(values), np.inf)

        def predict_labels(rows: FloatArray) -> FloatArray:
            predicted = classes[(predict_logits(rows) + shifts).argmax(axis=1)]
            return np.where(np.isin(rows[:, target], excluded_classes), rows[:, target], predicted)

        return predict_labels

    def fit_regressor(self, rng: np.random.Generator, progress: ProgressCallback) -> PredictFunction:
        """Return a label function that predicts the conditional mean, or the nearest level of an ordinal target."""
        target, inputs, feature_index = self.target_index, self._input_indices, self.codec.feature_index
        y = feature_index.get_numbers(self._values, target)
        predict = fit_teacher_regressor(self._input_features, self._values[:, inputs], y, rng, progress)
        if (levels := feature_index.level_numbers.get(target)) is None:
            return lambda rows: predict(rows[:, inputs]).clip(*self.codec.value_ranges[target])
        return lambda rows: np.nanargmin(np.abs(predict(rows[:, inputs])[:, None] - levels), axis=1).astype(float)


def _fit_logit_shifts(logits: FloatArray, frequencies: FloatArray, max_shift: float) -> FloatArray:
    """Return per-class shifts in `[0, max_shift]` with which the argmax of `logits` reaches `frequencies`."""
    shifts = np.zeros(len(frequencies))
    for index in np.tile(np.argsort(-frequencies), 3):  # Each shift takes rows from the other classes, so iterate.
        margins = logits[:, index] - np.delete(logits + shifts, index, axis=1).max(axis=1)
        shifts[index] = np.clip(-np.quantile(margins, 1 - frequencies[index]), 0, max_shift)
    return shifts
