"""CTSyn as an imbalanced-learn over-sampler. It implements the protocol without importing that library."""

from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import type_of_target

from ctsyn_core.errors import CTSynError
from ctsyn_core.synthesizer import Synthesizer
from ctsyn_core.table.card import TableCard
from ctsyn_core.table.dtypes import cell_to_text
from ctsyn_core.table.files import SYNTHETIC_FLAG_COLUMN

type SamplingStrategy = str | float | Mapping[Any, int] | Callable[[Any], Mapping[Any, int]]


class CTSynSampler(BaseEstimator):
    """Over-samples minority classes with synthetic rows. `sampling_strategy` is as in imbalanced-learn."""

    _sampling_type = "over-sampling"  # Read by imbalanced-learn's ensembles.

    def __init__(
        self,
        *,
        sampling_strategy: SamplingStrategy = "auto",
        card: TableCard | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.sampling_strategy = sampling_strategy
        self.card = card
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.target_tags.required, tags.requires_fit = "sampler", True, False
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """Validate the inputs, and set `sampling_strategy_` to the number of synthetic rows for each class."""
        rows, labels = _validate_features(X), _validate_labels(y)
        if len(rows) != len(labels):
            raise CTSynError(f"X has {len(rows):,} rows, but y has {len(labels):,}. Pass one label for each row.")
        strategy = self.sampling_strategy(y) if callable(self.sampling_strategy) else self.sampling_strategy
        counts = labels.value_counts().sort_index()
        self.sampling_strategy_ = _resolve_strategy(strategy, counts[counts > 0].to_dict())
        self.n_features_in_ = rows.shape[1]
        return self

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        """Return `X` and `y` with the synthetic rows appended: pandas objects for pandas input, else arrays."""
        counts = {label: count for label, count in self.fit(X, y).sampling_strategy_.items() if count}
        rows, labels = _validate_features(X), _validate_labels(y)
        if counts:
            card = self._build_card(rows, labels, is_array=not isinstance(X, pd.DataFrame))
            seed = int(check_random_state(self.random_state).randint(2**31 - 1))
            model = Synthesizer(seed=seed).fit(rows.assign(**{str(card.target): labels}), card)
            batches = [model.sample(count, where={card.target: [label]}) for label, count in counts.items()]
            rows = pd.concat([rows, *(batch.drop(columns=card.target) for batch in batches)], ignore_index=True)
            label_positions = np.repeat([(labels == label).argmax() for label in counts], list(counts.values()))
            labels = pd.concat([labels, labels.iloc[label_positions]], ignore_index=True)
        return _restore_container(X, rows), _restore_container(y, labels)

    def _build_card(self, rows: pd.DataFrame, labels: pd.Series, *, is_array: bool) -> TableCard:
        """Return `self.card` with `labels` as its target, under a name that is not a column of `rows`."""
        card, names = self.card or TableCard(), set(map(cell_to_text, rows.columns))
        target = card.target or (labels.name if isinstance(labels.name, str) else "class")
        while target in names:
            target += "_"
        card = card.with_column(target, type="categorical").updated(target=target, task="classification")
        # An array holds a model's features, so a column of unique integers is not an identifier.
        for name, column in rows.select_dtypes("number").items():
            if is_array and column.is_unique and cell_to_text(name) not in card.columns:
                card = card.with_column(cell_to_text(name), type="numerical")
        return card


def _resolve_strategy(strategy: Any, counts: dict[Any, int]) -> dict[Any, int]:
    """Return the number of rows to add to each class, given the class `counts`."""
    if len(counts) < 2:
        raise CTSynError("y has only one class, so there is nothing to balance.")
    minority, majority = min(counts, key=counts.__getitem__), max(counts, key=counts.__getitem__)
    classes_by_strategy = {
        **dict.fromkeys(("auto", "not majority"), tuple(label for label in counts if label != majority)),
        "minority": (minority,),
        "not minority": tuple(label for label in counts if label != minority),
        "all": tuple(counts),
    }
    if isinstance(strategy, str) and strategy in classes_by_strategy:
        totals = dict.fromkeys(classes_by_strategy[strategy], counts[majority])
    elif isinstance(strategy, Real) and 0 < float(strategy) <= 1 and len(counts) == 2:
        totals = dict.fromkeys(classes_by_strategy["auto"], int(counts[majority] * float(strategy)))
    elif isinstance(strategy, Mapping):
        totals = dict(strategy)
    else:
        raise CTSynError(
            f"sampling_strategy cannot be {strategy!r}. Pass one of {', '.join(map(repr, classes_by_strategy))}, a "
            "mapping from class to row count or, for two classes, a ratio above 0 and at most 1."
        )
    for label, total in totals.items():
        if label not in counts:
            raise CTSynError(f"sampling_strategy names the class {label!r}, which is not in y.")
        if not isinstance(total, Integral) or int(total) < counts[label]:
            raise CTSynError(
                f"sampling_strategy requests {total!r} rows of the class {label!r}. Over-sampling only adds rows, "
                f"so request an integer of at least {counts[label]:,}."
            )
    return {label: int(total) - counts[label] for label, total in totals.items()}


def _validate_features(X: Any) -> pd.DataFrame:
    """Convert `X` to a DataFrame. Two of the messages have the wording that scikit-learn's checks require."""
    if issparse(X):
        raise CTSynError("X is a sparse matrix. Put the sampler before the encoder, or make X dense.")
    if len(shape := np.shape(X)) != 2:
        raise CTSynError(f"X must be two-dimensional, but its shape is {shape}.")
    if 0 in shape:
        raise CTSynError(f"X has 0 {'feature' if shape[0] else 'row'}(s) ({shape=}) while a minimum of 1 is required.")
    rows = pd.DataFrame(X).reset_index(drop=True)
    if any(dtype.kind == "c" for dtype in rows.dtypes):
        raise CTSynError("Complex data not supported. Split X into real and imaginary columns.")
    if SYNTHETIC_FLAG_COLUMN in rows.columns:
        raise CTSynError(f'X has the column "{SYNTHETIC_FLAG_COLUMN}". Drop it, and the rows that it marks.')
    return rows


def _validate_labels(y: Any) -> pd.Series:
    if np.ndim(y) == 0 or np.shape(y)[1:] not in ((), (1,)):
        raise CTSynError(f"y should be a 1d array or one column of class labels, but its shape is {np.shape(y)}.")
    labels = y if isinstance(y, pd.Series) else pd.DataFrame(y).iloc[:, 0]
    if labels.isna().any():
        raise CTSynError("y has missing values. Drop the rows that have no label before resampling.")
    if labels.dtype.kind == "f" and type_of_target(labels) == "continuous":
        raise CTSynError("y is continuous, but must hold class labels. For regression, use Synthesizer.boost.")
    return labels.reset_index(drop=True)


def _restore_container(original: Any, result: pd.DataFrame | pd.Series) -> Any:
    if isinstance(original, pd.DataFrame | pd.Series):
        return pd.DataFrame(result) if original.ndim == 2 else result
    # A string array gets a new item size, because the original one could truncate longer synthetic values.
    is_text = isinstance(original, np.ndarray) and original.dtype.kind == "U"
    return result.to_numpy(str if is_text else None, copy=True).reshape(-1, *np.shape(original)[1:])
