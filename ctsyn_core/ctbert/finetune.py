"""Fitting CT-BERT to one table: a linear probe, blended with the in-context head or a fine-tuned network."""

import math
from collections.abc import Iterator, Sequence
from copy import deepcopy
from functools import lru_cache
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from torch import Generator, Tensor, nn
from torch.nn.functional import cross_entropy

from ctsyn_core.ctbert.episodes import MAX_SUPPORT_ROWS
from ctsyn_core.ctbert.head import PriorScales
from ctsyn_core.ctbert.in_context.network import InContextHead
from ctsyn_core.ctbert.in_context.probe import InContextProbe
from ctsyn_core.ctbert.model_inputs import CTBertEncoding
from ctsyn_core.ctbert.network import CTBert, EmbeddedVocabulary
from ctsyn_core.ctbert.objectives import sample_column_subsets
from ctsyn_core.ctbert.vocabulary import embed_pooling_inputs
from ctsyn_core.model.layers import Linear
from ctsyn_core.table.features import Feature, FloatArray

MAX_INFERENCE_CELLS = 16_000
SUPPORT_SET_COUNT = 8
MIN_FINETUNING_ROWS = 200
FINETUNING_EPOCH_COUNT, FINETUNING_BATCH_SIZE = 6, 64
MIN_FINETUNING_STEPS, MAX_FINETUNING_STEPS = 100, 1500
NETWORK_LEARNING_RATE, EMBEDDING_LEARNING_RATE = 1e-3, 5e-2
"""The embeddings need a high rate, because columns with similar names start nearly identical."""
COLUMN_SUBSET_FRACTION, MAX_SUBSET_COLUMNS = 0.9, 40
"""In fine-tuning, each row keeps a random subset of its columns."""
FINETUNED_LOGIT_WEIGHT = 0.4
"""On most tables the probe outperforms the fine-tuned network, and their blend outperforms both."""
IN_CONTEXT_LOGIT_WEIGHT = 0.5

_embed_cached = lru_cache(maxsize=4)(embed_pooling_inputs)
"""Cross-validation folds usually have the same texts."""


def get_default_step_count(row_count: int) -> int:
    step_count = MIN_FINETUNING_STEPS + FINETUNING_EPOCH_COUNT * row_count // FINETUNING_BATCH_SIZE
    return min(step_count, MAX_FINETUNING_STEPS) if row_count >= MIN_FINETUNING_ROWS else 0


def get_in_context_weight(row_count: int) -> float:
    """The weight falls to 0 where fine-tuning starts, which is twice the head's largest pre-training task."""
    return IN_CONTEXT_LOGIT_WEIGHT * min(max(2 - 2 * row_count / MIN_FINETUNING_ROWS, 0), 1)


class LinearProbe:
    """The few-shot head, fitted on the frozen network."""

    @torch.no_grad()
    def __init__(
        self, network: CTBert, table: EmbeddedVocabulary, cells: Tensor, classes: Tensor, generator: Generator
    ) -> None:
        # The scale network is pre-trained on small balanced support sets, so average it over several.
        estimates = [
            network.head.predict_scales(table.vocabulary, cells[rows], classes[rows])
            for rows in _sample_support_sets(classes, generator)
        ]
        scales = PriorScales(*(torch.stack(values).mean(0) for values in zip(*estimates, strict=True)))
        self.network, self.table, self.scales = network, table, scales.apply_floor(table.vocabulary)
        # Binary regression has one weight vector where pre-training has two, which halves the equivalent L2 penalty.
        # `sample_weight` expresses that in all scikit-learn versions; 1.10 replaces `C` with `alpha`.
        sample_weight = np.full(len(cells), 2.0 if classes.max() == 1 else 1.0)
        inputs = sparse.vstack([self._compute_inputs(batch) for batch in _split_batches(cells)])
        self.regression = LogisticRegression(tol=3e-4, max_iter=2000).fit(inputs, classes.cpu().numpy(), sample_weight)

    def compute_logits(self, cells: Tensor) -> Tensor:
        logits = torch.from_numpy(self.regression.decision_function(self._compute_inputs(cells)))
        return logits if logits.ndim == 2 else torch.stack([-logits / 2, logits / 2], dim=1)

    def _compute_inputs(self, cells: Tensor) -> sparse.csr_array:
        inputs = self.network.compute_head_inputs(self.table, cells, self.scales)
        return sparse.csr_array(inputs.cpu().numpy()).astype(np.float64)


class FinetunedCTBert(nn.Module):
    """A trainable copy of the network and of the table's embeddings, with a linear output layer."""

    def __init__(self, network: CTBert, table: EmbeddedVocabulary, class_count: int, generator: Generator) -> None:
        super().__init__()
        self.network, self.vocabulary = deepcopy(network), table.vocabulary
        self.embeddings = nn.ParameterList(map(torch.clone, (table.names, table.numeric_slopes, table.levels)))
        self.output = Linear(network.config.width, class_count, generator, gain=0).to(network.device)

    def forward(self, cells: Tensor, column_indices: Tensor | None = None) -> Tensor:
        table = EmbeddedVocabulary(self.vocabulary, *self.embeddings)
        return self.output(self.network(table, cells, column_indices=column_indices)[:, 0])

    def fit(self, cells: Tensor, classes: Tensor, step_count: int, generator: Generator) -> Self:
        groups = [
            {"params": [*self.network.blocks.parameters(), self.network.mask_vector], "lr": NETWORK_LEARNING_RATE},
            {"params": self.output.parameters(), "lr": 2 * NETWORK_LEARNING_RATE},
            {"params": self.embeddings.parameters(), "lr": EMBEDDING_LEARNING_RATE},
        ]
        optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=0.05, fused=True)
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: min((step + 1) / 10, 1 - step / step_count)
        )
        subset_size = min(math.ceil(COLUMN_SUBSET_FRACTION * (cells.shape[1] - 1)), MAX_SUBSET_COLUMNS)
        epoch_count = step_count * FINETUNING_BATCH_SIZE // len(cells) + 1
        order = torch.cat([torch.randperm(len(cells), generator=generator) for _ in range(epoch_count)])
        for rows in order.split(FINETUNING_BATCH_SIZE)[:step_count]:
            batch = cells[rows]
            loss = cross_entropy(self(batch, sample_column_subsets(batch, subset_size, generator)), classes[rows])
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(self.parameters(), 1.0)
            optimizer.step()
            schedule.step()
        return self


class CTBertPredictor:
    """The linear probe, blended with `head` on few rows, and with a fine-tuned network if `step_count > 0`.

    `features` and `values` describe the inputs. `target` has a label for each index in `classes`, all of which occur.
    """

    def __init__(
        self,
        network: CTBert,
        head: InContextHead | None,
        target: Feature,
        features: Sequence[Feature],
        values: FloatArray,
        classes: NDArray[np.intp],
        *,
        step_count: int,
        generator: Generator,
    ) -> None:
        features, values = [Feature(column="", text=target.text), *features], _prepend_masked_target(values)
        pooling, device = network.config.pooling, network.device
        self.encoding = CTBertEncoding.fit(features, values, lambda texts: _embed_cached(tuple(texts), pooling))
        with torch.no_grad():
            table = network.embed_vocabulary(self.encoding.vocabulary.to(device))
        cells, labels = self.encoding.encode(values).to(device), torch.tensor(classes, device=device)
        self.probe = LinearProbe(network, table, cells, labels, generator)
        self.in_context_weight = 0 if head is None else get_in_context_weight(len(values))
        self.in_context, self.finetuned = None, None
        if head is not None and self.in_context_weight:
            class_embeddings = torch.cat(_embed_cached(target.labels, "average"))
            self.in_context = InContextProbe(head, self.encoding, values, labels.cpu(), class_embeddings)
        if step_count:
            finetuned = FinetunedCTBert(network, table, len(target.labels), generator)
            self.finetuned = finetuned.fit(cells, labels, step_count, generator)

    @torch.no_grad()
    def predict_proba(self, values: FloatArray) -> FloatArray:
        values = _prepend_masked_target(values)
        batches = _split_batches(self.encoding.encode(values).to(self.probe.network.device))
        logits = torch.cat([self.probe.compute_logits(batch) for batch in batches])
        if self.in_context is not None:
            parts = [self.in_context.compute_logits(part.numpy()) for part in _split_batches(torch.tensor(values))]
            logits = logits.lerp(torch.cat(parts), self.in_context_weight)
        if self.finetuned is not None:
            finetuned_logits = torch.cat([self.finetuned(batch) for batch in batches])
            logits = logits.lerp(finetuned_logits.cpu().double(), FINETUNED_LOGIT_WEIGHT)
        return logits.softmax(1).numpy()


def _prepend_masked_target(values: FloatArray) -> FloatArray:
    return np.insert(values, 0, np.nan, axis=1)


def _split_batches(cells: Tensor) -> tuple[Tensor, ...]:
    """Bound the memory of attention and of the one-hot levels."""
    return cells.split(min(max(MAX_INFERENCE_CELLS // cells.shape[1], 1), 512))


def _sample_support_sets(classes: Tensor, generator: Generator) -> Iterator[Tensor]:
    """Yield row indices that are as class-balanced as possible; a single set if all rows fit in one."""
    size, counts = max(MAX_SUPPORT_ROWS, 2 * int(classes.max() + 1)), classes.bincount().cpu()
    rank_in_class = torch.arange(len(classes)) - (counts.cumsum(0) - counts).repeat_interleave(counts)
    for _ in range(SUPPORT_SET_COUNT if len(classes) > size else 1):
        rows_by_class = (classes.cpu() + torch.rand(len(classes), generator=generator, dtype=torch.float64)).argsort()
        yield rows_by_class[rank_in_class.argsort(stable=True)[:size]]
