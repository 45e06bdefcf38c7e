"""CT-BERT as a scikit-learn classifier."""

import os
from numbers import Integral
from typing import Any, Literal, Self, get_args

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

from ctsyn_core.ctbert.finetune import CTBertPredictor, get_default_step_count
from ctsyn_core.ctbert.in_context.network import InContextHead
from ctsyn_core.ctbert.network import CTBert, CTBertConfig
from ctsyn_core.ctbert.vocabulary import Pooling
from ctsyn_core.errors import CTSynError
from ctsyn_core.model.device import select_device
from ctsyn_core.model.torch_modes import use_default_torch_modes
from ctsyn_core.resources import RESOURCE_DIRECTORY
from ctsyn_core.table.card import TableCard
from ctsyn_core.table.column_card import ColumnCard
from ctsyn_core.table.column_types.base import get_level_label
from ctsyn_core.table.columns import ColumnCodec, build_column_text
from ctsyn_core.table.dtypes import cell_to_text, column_to_text
from ctsyn_core.table.features import Feature
from ctsyn_core.table.files import SYNTHETIC_FLAG_COLUMN
from ctsyn_core.training.trainer import create_generator

HEAD_PATH = RESOURCE_DIRECTORY / "checkpoints" / "ctbert-head.safetensors"


class CTBertClassifier(ClassifierMixin, BaseEstimator):
    """Predicts a class from a DataFrame's cells, text or typed, and from its column names and descriptions.

    Args:
        card: Column types and descriptions. If `X` contains the card's target, that column is ignored.
        pretraining: The objective of the shipped weights to start from, or None for no pre-trained weights.
        seed: The same seed, rows and machine give the same fit.
        steps: Fine-tuning steps. The default grows with the row count; 0 fits only the heads.
        device: By default CUDA, else MPS, else the CPU.
        checkpoint: A file from `ctsyn pretrain`, instead of the shipped transformer.
        pooling: Token pooling, for `pretraining=None`. A checkpoint stores its own.
    """

    def __init__(
        self,
        card: TableCard | None = None,
        pretraining: Literal["contrastive", "masked"] | None = "contrastive",
        seed: int = 0,
        *,
        steps: int | None = None,
        device: str | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        pooling: Pooling = "average",
    ) -> None:
        self.card, self.pretraining, self.seed = card, pretraining, seed
        self.steps, self.device, self.checkpoint, self.pooling = steps, device, checkpoint, pooling

    @use_default_torch_modes()
    def fit(self, X: pd.DataFrame | ArrayLike, y: ArrayLike) -> Self:
        self._validate_parameters()
        device, generator = select_device(self.device), create_generator(self.seed)
        network = self._create_network(generator).to(device)
        rows, card = _to_frame(X), self.card or TableCard()
        labels, classes = _encode_classes(y, len(rows))
        codec = _fit_column_codec(rows, card)
        target = _describe_target(card.target or cell_to_text(getattr(y, "name", None)) or "class", labels, card)
        head = None if self.pretraining is None else InContextHead.load(HEAD_PATH)
        # Sorting by name makes the fit, including its random draws, invariant to the column order of X.
        order = sorted(range(len(codec.features)), key=lambda index: codec.features[index].column)
        features, values = [codec.features[index] for index in order], codec.encode(rows)[:, order]
        step_count = get_default_step_count(len(rows)) if self.steps is None else self.steps
        self.predictor_ = CTBertPredictor(
            network, head, target, features, values, classes, step_count=step_count, generator=generator
        )
        self.classes_, self.columns_, self.n_features_in_, self._feature_order = labels, codec, rows.shape[1], order
        self.feature_names_in_ = np.array([cell_to_text(label) for label in rows.columns], dtype=object)
        return self

    @use_default_torch_modes()
    def predict_proba(self, X: pd.DataFrame | ArrayLike) -> NDArray[np.float64]:
        """Return `(rows, classes)`. Columns are matched by name. A level unseen in `fit` is treated as unknown."""
        check_is_fitted(self)
        rows = _to_frame(X)
        if not isinstance(X, pd.DataFrame):
            if rows.shape[1] != self.n_features_in_:
                raise CTSynError(
                    f"X has {rows.shape[1]} features, but CTBertClassifier is expecting "
                    f"{self.n_features_in_} features as input. Pass the same columns as to fit."
                )
            rows = rows.set_axis(list(self.feature_names_in_), axis="columns")
        if not len(rows):
            return np.empty((0, len(self.classes_)))
        return self.predictor_.predict_proba(self.columns_.encode(rows)[:, self._feature_order])

    def predict(self, X: pd.DataFrame | ArrayLike) -> NDArray[Any]:
        class_indices = self.predict_proba(X).argmax(1)
        return self.classes_[class_indices]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _validate_parameters(self) -> None:
        checks = {
            "card": (isinstance(self.card, TableCard | None), "a TableCard, as from TableCard.load(path)"),
            "pretraining": (self.pretraining in ("contrastive", "masked", None), '"contrastive", "masked" or None'),
            "seed": (_is_non_negative_integer(self.seed), "a non-negative integer"),
            "steps": (self.steps is None or _is_non_negative_integer(self.steps), "None or a non-negative integer"),
            "pooling": (self.pooling in get_args(Pooling), f"one of {', '.join(get_args(Pooling))}"),
        }
        for name, (is_valid, expected) in checks.items():
            if not is_valid:
                raise CTSynError(f"Invalid {name}={getattr(self, name)!r:.60}: expected {expected}.")

    def _create_network(self, generator: torch.Generator) -> CTBert:
        if self.pretraining is None and self.checkpoint is None:
            return CTBert(CTBertConfig(pooling=self.pooling), generator)
        shipped_path = RESOURCE_DIRECTORY / "checkpoints" / f"ctbert-{self.pretraining}.safetensors"
        network = CTBert.load(self.checkpoint or shipped_path)
        if self.pooling not in ("average", network.config.pooling):
            raise CTSynError(
                f'The checkpoint was trained with pooling="{network.config.pooling}". '
                f'For pooling="{self.pooling}", pass pretraining=None or a checkpoint trained with it.'
            )
        return network


def _is_non_negative_integer(value: object) -> bool:
    return isinstance(value, Integral) and int(value) >= 0


def _to_frame(X: pd.DataFrame | ArrayLike) -> pd.DataFrame:
    return X if isinstance(X, pd.DataFrame) else pd.DataFrame(check_array(X, dtype=None, ensure_all_finite=False))


def _encode_classes(y: ArrayLike, row_count: int) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """Return the sorted unique labels of `y`, and each row's index into them."""
    targets = column_or_1d(y, warn=True)
    if len(targets) != row_count:
        raise CTSynError(f"X has {row_count} rows and y has {len(targets)}. Pass one label per row.")
    if blank_count := sum(not text.strip() for text in column_to_text(pd.Series(targets))):
        raise CTSynError(f"y is blank in {blank_count} of {row_count} rows. Drop or label those rows.")
    check_classification_targets(targets)
    labels, indices = np.unique(targets, return_inverse=True)
    if len(labels) < 2:
        raise CTSynError("y contains one class only. Pass rows of at least two classes.")
    return labels, indices


def _describe_target(name: str, labels: NDArray[Any], card: TableCard) -> Feature:
    column_card, levels = card.columns.get(name, ColumnCard()), tuple(map(cell_to_text, labels))
    text = build_column_text(name, column_card.description or "")
    return Feature(column=name, text=text, labels=tuple(get_level_label(level, column_card) for level in levels))


def _fit_column_codec(rows: pd.DataFrame, card: TableCard) -> ColumnCodec:
    """`card` may describe columns that `rows` lacks, as after column selection in a Pipeline."""
    ignored = card.target or None, SYNTHETIC_FLAG_COLUMN
    rows = rows.loc[:, [cell_to_text(label) not in ignored for label in rows.columns]]
    column_cards = {name: card.columns[name] for name in map(cell_to_text, rows.columns) if name in card.columns}
    # A classifier outputs no rows, so rare levels need no pooling. With five rows a class, most levels are rare.
    codec = ColumnCodec.fit(rows, TableCard(target="", columns=column_cards, min_people=1))
    if not codec.features:
        raise CTSynError(
            "X has no column to learn from: none is a non-constant number, date or category. "
            "If a type was inferred incorrectly, set it in card."
        )
    return codec
