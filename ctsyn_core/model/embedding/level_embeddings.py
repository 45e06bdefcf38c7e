"""Label embeddings for categories that have far more levels than their latent has axes.

Text embeddings place such levels arbitrarily, so that no smooth model can relate them to the other columns. Levels
whose rows are similar are therefore moved together.
"""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from ctsyn_core.model.embedding.schema_embeddings import SchemaEmbeddings

MAX_ONE_HOT_LEVELS = 20
MIN_ROWS_PER_LEVEL = 3  # a rarer level is placed at the origin, since its mean would describe one or two people


def arrange_level_embeddings(schema: SchemaEmbeddings, cells: Tensor, label_weights: Tensor) -> SchemaEmbeddings:
    """Move the labels within the span of `label_weights`, the decoder's `(latent_width, text width)` projection."""
    spans = {column: span for column, span in schema.label_slices.items() if _is_high_cardinality(span)}
    if not spans:
        return schema
    features, labels = _standardize_features(schema, cells), schema.labels.clone()
    # The other half of the directions keeps the text embedding, which separates levels with similar rows.
    directions = torch.linalg.svd(label_weights, full_matrices=False).Vh[: len(label_weights) // 2]
    for column, span in spans.items():
        is_known = ~cells[:, column].isnan()
        scores = _compute_level_scores(features[is_known], cells[is_known, column].long(), span.stop - span.start)
        basis = directions[: scores.shape[1]]
        labels[span] += (scores[:, : len(basis)] - labels[span] @ basis.T) @ basis
    return replace(schema, labels=labels)


def _is_high_cardinality(span: slice) -> bool:
    return span.stop - span.start > MAX_ONE_HOT_LEVELS


def _standardize_features(schema: SchemaEmbeddings, cells: Tensor) -> Tensor:
    """Return `(rows, features)`: the numeric columns and the one-hot low-cardinality categories."""
    blocks = [cells[:, schema.level_counts == 0].nan_to_num()]
    for column, span in schema.label_slices.items():
        if not _is_high_cardinality(span):
            blocks.append(one_hot(cells[:, column].nan_to_num().long(), span.stop - span.start).float())
    features = torch.cat(blocks, dim=1)
    centered = features - features.mean(0)
    return centered / centered.square().mean(0).sqrt().clamp(min=0.3)


def _compute_level_scores(features: Tensor, levels: Tensor, level_count: int) -> Tensor:
    """Return `(level_count, components)`: the principal components of the level means that exceed the noise floor."""
    counts = levels.bincount(minlength=level_count)[:, None].float()
    is_frequent = counts >= MIN_ROWS_PER_LEVEL
    means = torch.zeros(level_count, features.shape[1]).index_add_(0, levels, features) / (counts + 0.5) * is_frequent
    _, singular_values, components = torch.linalg.svd(means * counts.sqrt(), full_matrices=False)
    residual_std = ((features - means[levels]) @ components.T).square().mean(0).sqrt()
    noise_floor = residual_std * (is_frequent.sum().sqrt() + features.shape[1] ** 0.5 + 1)
    scores = means @ components[singular_values > 1.3 * noise_floor + 1e-3].T
    return scores / ((scores.square() * counts).sum(0) / counts.sum()).sqrt()
