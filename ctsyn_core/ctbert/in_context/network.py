"""The in-context head's network. It has one state per axis and class, and is equivariant to the order of columns."""

import os
from pathlib import Path
from typing import ClassVar, Self

import torch
from torch import Generator, Tensor, nn
from torch.nn.functional import gelu

from ctsyn_core.ctbert.in_context.statistics import AXIS_FEATURE_COUNT, EFFECT_FEATURE_COUNT, SupportStatistics
from ctsyn_core.ctbert.in_context.task import BASIS_SIZE, InContextTask, center_embeddings
from ctsyn_core.model.embedding.text_encoder import TEXT_EMBEDDING_WIDTH
from ctsyn_core.model.layers import Linear, apply_layer_norm
from ctsyn_core.serialization.archive import read_archive, write_archive
from ctsyn_core.serialization.atomic_write import atomic_write
from ctsyn_core.serialization.stored_module import StoredModule, declare_keys

HEAD_FORMAT, HEAD_FORMAT_VERSION = "CT-BERT head", 1
WIDTH, BLOCK_COUNT, MESSAGE_WIDTH = 32, 3, 4
POLARITY_WIDTH, RELATION_WIDTH = 2, 8
"""The projections of the texts are narrow, so that they cannot memorize the corpus's columns."""


class RefinementBlock(StoredModule):
    """Updates the states from related axes and classes, then refits the weights under the prior that they predict."""

    stored_keys: ClassVar = declare_keys("effect_input axis_input class_input table_input down prior")

    def __init__(self, generator: Generator) -> None:
        super().__init__()
        self.effect_input = Linear(WIDTH + 2 * MESSAGE_WIDTH + 4, 2 * WIDTH, generator)
        self.axis_input = Linear(2 * WIDTH, 2 * WIDTH, generator, gain=0.5)
        self.class_input = Linear(WIDTH, 2 * WIDTH, generator, gain=0.5)
        self.table_input = Linear(WIDTH, 2 * WIDTH, generator, gain=0.5)
        self.down = Linear(WIDTH, WIDTH, generator, gain=0.4)
        self.prior = Linear(WIDTH, 2, generator, gain=0.05)

    def forward(self, states: Tensor, weights: Tensor, statistics: SupportStatistics) -> tuple[Tensor, Tensor]:
        """`states` are `(sets, axes, classes, WIDTH)`, and `weights` `(sets, axes, classes)`."""
        inputs, axis_weights = apply_layer_norm(states), statistics.axis_weights
        by_axis, by_class = inputs.mean(2), torch.einsum("sa,sacw->scw", axis_weights, inputs)
        signed, unsigned = (part.flatten(2) for part in inputs[..., : 2 * MESSAGE_WIDTH].chunk(2, dim=-1))
        redundancies = 4 * statistics.correlations.square() * axis_weights[:, None]
        messages = [statistics.propagate(signed), redundancies @ unsigned]
        feedback = [weights, weights.abs(), statistics.propagate(weights) / 2, weights * statistics.shifts]
        effects = [inputs, *(message.unflatten(2, (-1, MESSAGE_WIDTH)) for message in messages)]
        effects.append(6 * torch.stack(feedback, dim=-1))
        value, gate = (
            self.effect_input(torch.cat(effects, dim=-1))
            + self.axis_input(torch.cat([by_axis, statistics.column_averaging @ by_axis], dim=-1))[:, :, None]
            + (self.class_input(by_class) + self.table_input(by_class.mean(1, keepdim=True)))[:, None]
        ).chunk(2, dim=-1)
        states = states + self.down(value * gelu(gate))
        log_scales, means = self.prior(states).unbind(-1)
        scales = 0.4 * (2 * (log_scales.mean(2) / 2).tanh()).exp()
        return states, statistics.solve_ridge((means - means.mean(2, keepdim=True)) / 4, scales)


class InContextHead(StoredModule):
    stored_keys: ClassVar = declare_keys("polarity relation effect_input axis_input blocks output")

    def __init__(self, generator: Generator) -> None:
        super().__init__()
        self.polarity = Linear(TEXT_EMBEDDING_WIDTH, POLARITY_WIDTH, generator, gain=4)
        self.relation = Linear(TEXT_EMBEDDING_WIDTH, RELATION_WIDTH, generator, gain=4)
        self.effect_input = Linear(EFFECT_FEATURE_COUNT + POLARITY_WIDTH + RELATION_WIDTH, WIDTH, generator)
        self.axis_input = Linear(AXIS_FEATURE_COUNT, WIDTH, generator)
        self.blocks = nn.ModuleList(RefinementBlock(generator) for _ in range(BLOCK_COUNT))
        self.output = Linear(WIDTH, BASIS_SIZE + 1, generator, gain=0.05)

    def forward(self, task: InContextTask, text_mask: Tensor | float = 1.0) -> tuple[Tensor, Tensor]:
        """Return the weights `(sets, axes, classes, BASIS_SIZE)` and intercepts `(sets, classes)`, for equal priors.

        `text_mask` is the dropout mask of the text embeddings.
        """
        statistics = SupportStatistics(task)
        text_features = self._compute_text_features(task, text_mask).expand(len(task.support), -1, -1, -1)
        states = self.effect_input(torch.cat([statistics.compute_effect_features(), text_features], dim=-1))
        states = states + self.axis_input(statistics.compute_axis_features())[:, :, None]
        weights = torch.zeros_like(statistics.shifts)
        for block in self.blocks:
            states, weights = block(states, weights, statistics)
        corrections, votes = self.output(states).split([BASIS_SIZE, 1], dim=-1)
        intercepts = (statistics.axis_weights[..., None] * votes[..., 0]).sum(1)
        log_gains = intercepts.mean(1)[:, None, None, None]  # The softmax ignores the mean intercept, so it is free.
        return corrections / 2 + 2 * log_gains.exp() * weights[..., None] * torch.eye(BASIS_SIZE)[0], intercepts

    def _compute_text_features(self, task: InContextTask, mask: Tensor | float) -> Tensor:
        """Return `(axes, classes, any)`: the sign of each effect, as far as the texts predict it."""
        schema, class_embeddings = task.schema, center_embeddings(task.class_embeddings)
        level_polarities = torch.where(schema.is_numeric[:, None], 1, self.polarity(schema.level_embeddings * mask))
        polarities = level_polarities[:, None] * self.polarity(class_embeddings * mask)
        columns, target = (
            2 * self.relation(embeddings * mask) + 1 for embeddings in (schema.column_embeddings, task.target_embedding)
        )
        signs = polarities[..., 0] + schema.positions[:, None] * torch.linspace(-1, 1, len(class_embeddings))
        return torch.cat([polarities, (columns * target)[:, None] * signs[..., None] / 2], dim=-1)

    def save(self, path: str | os.PathLike[str]) -> None:
        with atomic_write(path) as file:
            file.write(write_archive(HEAD_FORMAT, HEAD_FORMAT_VERSION, {}, self.state_dict()))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        head = cls(Generator())
        with read_archive(Path(path), HEAD_FORMAT, HEAD_FORMAT_VERSION) as archive:
            head.load_state_dict(archive.tensors)
        return head


def compute_logits(task: InContextTask, weights: Tensor, intercepts: Tensor, design: Tensor) -> Tensor:
    """Map `design` `(sets, rows, axes)` to `(sets, rows, classes)`."""
    return torch.einsum("srab,sacb->src", task.expand_basis(design), weights) + intercepts[:, None]
