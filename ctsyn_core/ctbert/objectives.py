"""The two pre-training objectives, and the head's loss, which is added to either."""

import torch
from torch import Generator, Tensor
from torch.nn.functional import cross_entropy, normalize

from ctsyn_core.ctbert.head import compute_query_logits
from ctsyn_core.ctbert.network import CTBert, EmbeddedVocabulary

MASK_PROBABILITY = 0.35
CONTRASTIVE_VIEW_COUNT = 3
CONTRASTIVE_TEMPERATURE = 0.2


def compute_masked_loss(network: CTBert, table: EmbeddedVocabulary, cells: Tensor, generator: Generator) -> Tensor:
    """Masked table modeling: half the squared error for numbers, and cross-entropy for levels.

    Both are relative to predicting the column's marginal distribution, so a negative loss beats that baseline.
    """
    vocabulary = table.vocabulary
    is_masked = (torch.rand(cells.shape, generator=generator) < MASK_PROBABILITY).to(cells.device) & ~cells.isnan()
    states = network(table, cells.masked_fill(is_masked, torch.nan), cls_only=False)
    outputs = network.output_projection(states) / network.config.width
    scores, levels = vocabulary.split_cells(cells)
    predictions = (outputs * table.numeric_slopes.mean(1)).sum(-1)
    numeric_loss = (((predictions - scores).square() - scores.square()) / 2)[is_masked & vocabulary.is_numeric].sum()

    rows, columns = (is_masked & ~vocabulary.is_numeric).nonzero(as_tuple=True)
    levels, log_prior = levels[rows, columns] - 1, vocabulary.level_frequencies.clamp(min=1e-6).log()
    logits = outputs[rows, columns] @ table.levels.mean(1).T + log_prior
    logits = logits.masked_fill(columns[:, None] != vocabulary.level_columns, -torch.inf)
    level_loss = (cross_entropy(logits, levels, reduction="none") + log_prior[levels]).sum()
    return (numeric_loss + level_loss) / is_masked.sum().clamp(min=1)


def compute_contrastive_loss(
    network: CTBert, table: EmbeddedVocabulary, cells: Tensor, classes: Tensor, generator: Generator
) -> Tensor:
    """Supervised contrastive learning on views that each keep a random half of a row's cells."""
    views = cells.repeat(CONTRASTIVE_VIEW_COUNT, 1)
    states = network(table, views, column_indices=sample_column_subsets(views, cells.shape[1] // 2, generator))
    return compute_supcon_loss(network.output_projection(states[:, 0]), classes.repeat(CONTRASTIVE_VIEW_COUNT))


def compute_head_loss(
    network: CTBert, table: EmbeddedVocabulary, cells: Tensor, classes: Tensor, support_count: int
) -> Tensor:
    """Fit the head on the first `support_count` rows and return its cross-entropy on the others."""
    scales = network.head.predict_scales(table.vocabulary, cells[:support_count], classes[:support_count])
    logits = compute_query_logits(network.compute_head_inputs(table, cells, scales), classes[:support_count])
    return cross_entropy(logits, classes[support_count:])


def compute_supcon_loss(embeddings: Tensor, classes: Tensor) -> Tensor:
    """The supervised contrastive loss L^CL of `embeddings` `(rows, width)`. Each class needs at least two rows."""
    normalized = normalize(embeddings, dim=1)
    is_self = torch.eye(len(embeddings), dtype=torch.bool, device=embeddings.device)
    psi = -(normalized @ normalized.T / CONTRASTIVE_TEMPERATURE).masked_fill(is_self, -1e4).log_softmax(1)
    is_positive = (classes[:, None] == classes) & ~is_self
    return ((psi * is_positive).sum(1) / is_positive.sum(1)).mean()


def sample_column_subsets(cells: Tensor, count: int, generator: Generator) -> Tensor:
    """Return `(rows, 1 + count)` indices: column 0, then `count` random other columns."""
    sort_keys = torch.rand(cells.shape, generator=generator)
    sort_keys[:, 0] = -1
    return sort_keys.argsort(1)[:, : 1 + count].to(cells.device)
