"""Pre-training episodes: statistics are estimated on a few support rows, and the loss is computed on query rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Generator, Tensor

from ctsyn_core.model.autoencoder.latent_statistics import MAX_CLASS_COUNT, TrainingTable
from ctsyn_core.model.embedding.text_encoder import TEXT_EMBEDDING_WIDTH
from ctsyn_core.model.gaussian.covariance_prior import MAX_EPISODE_ROWS
from ctsyn_core.model.gaussian.relation_priors import UNRELATED, RelationPriors
from ctsyn_core.model.marginals.quantiles import Marginals, extract_point_masses
from ctsyn_core.model.marginals.shape_prior import QuantileFunction
from ctsyn_core.table.features import Feature, is_modeled_as_number
from ctsyn_core.training.corpus.corpus import Corpus, CorpusTable
from ctsyn_core.training.corpus.synthetic_tables import generate_table
from ctsyn_core.training.model_inputs import TextEmbedder, collect_schema_texts, embed_schema, get_numeric_domains
from ctsyn_core.training.trainer import spawn_numpy_generator

MAX_EPISODE_QUERY_ROWS = 256


@dataclass(frozen=True)
class Episode:
    """The tensors are `(rows, columns)`. Cells are normal scores under the marginals of the support rows."""

    support: TrainingTable
    support_cells: Tensor
    query_cells: Tensor
    query_values: Tensor


def sample_episode(
    corpus: Corpus, tables: Sequence[CorpusTable], generator: Generator, synthetic_probability: float, max_columns: int
) -> Episode:
    """Sample a table, up to `max_columns` columns, 15 to `MAX_EPISODE_ROWS` support rows and an optional target."""
    rng = spawn_numpy_generator(generator)
    weights = np.array([np.sqrt(len(table.values) * min(len(table.features), 20)) for table in tables])
    while True:
        is_synthetic = rng.random() < synthetic_probability
        table = generate_table(rng) if is_synthetic else tables[rng.choice(len(tables), p=weights / weights.sum())]
        embed = _embed_as_zeros if is_synthetic else corpus.get_embeddings
        if episode := _build_episode(table, embed, max_columns, rng):
            return episode


def sample_shape_batch(tables: Sequence[CorpusTable], batch_size: int, generator: Generator) -> tuple[Tensor, Tensor]:
    """Return the shape features of the support values of random numeric columns, and the CDFs of their query values."""
    rng, inputs, targets = spawn_numpy_generator(generator), list[Tensor](), []
    while len(inputs) < batch_size:
        # An occasional synthetic table guarantees termination for a corpus without numeric columns.
        table = tables[int(rng.integers(len(tables)))] if rng.random() > 0.01 else generate_table(rng)
        index = rng.integers(len(table.features))
        feature, values = table.features[index], table.values[:, index]
        values = rng.permutation(values[~np.isnan(values)])
        if feature.levels or len(values) < 60:
            continue
        support, query = np.split(values, [_sample_support_count(len(values), rng)])
        point_masses, _, continuous = extract_point_masses(np.sort(support), feature.step)
        query = query[~np.isin(query, point_masses)]
        if len(continuous) and len(query) >= 20 and (shape := QuantileFunction.from_values(continuous)).has_features:
            dequantized = query + rng.uniform(-0.5, 0.5, len(query)) * feature.step
            inputs.append(shape.compute_features())
            targets.append(shape.compute_empirical_cdf(np.sort(dequantized)))
    return torch.stack(inputs), torch.tensor(np.array(targets))


def _embed_as_zeros(texts: Sequence[str]) -> Tensor:
    return torch.zeros(len(texts), TEXT_EMBEDDING_WIDTH)


def _sample_support_count(row_count: int, rng: np.random.Generator) -> int:
    return min(int(np.exp(rng.uniform(np.log(15), np.log(MAX_EPISODE_ROWS)))), 2 * row_count // 3)


def _build_episode(
    table: CorpusTable, embed: TextEmbedder, max_columns: int, rng: np.random.Generator
) -> Episode | None:
    """Return None if the sample has too few non-constant columns or query rows."""
    indices = rng.permutation(len(table.features))[: rng.integers(4, max_columns + 1)]
    support_count = _sample_support_count(len(table.values), rng)
    rows = table.values[rng.permutation(len(table.values))[: support_count + MAX_EPISODE_QUERY_ROWS]]
    features, columns = [], []
    for index in indices:
        feature, column, observed = table.features[index], rows[:, index], np.unique(rows[:support_count, index])
        if len(observed := observed[~np.isnan(observed)]) < 2:
            continue
        if not is_modeled_as_number(feature):  # As in fine-tuning, only the levels of the support rows exist.
            column = np.where(np.isin(column, observed), np.searchsorted(observed, column), np.nan)
            labels = tuple((feature.labels or feature.levels)[int(level)] for level in observed)
            feature = Feature(column=feature.column, text=feature.text, levels=labels)
        features.append(feature)
        columns.append(column)
    if len(features) < 2:
        return None
    schema = embed_schema(collect_schema_texts(table.description, features), embed)
    values, domains = torch.tensor(np.stack(columns, axis=1)), get_numeric_domains(features, schema.level_counts)
    target = _sample_target(schema.level_counts.tolist(), support_count, rng)
    cells = Marginals.fit(values[:support_count], domains).to_normal_scores(values)
    support = TrainingTable(values[:support_count], schema, domains, target, _simulate_relation_priors(cells, rng))
    query = cells[support_count:]
    query = query if target is None else query[~query[:, target].isnan()]
    return Episode(support, cells[:support_count], query, values[support_count:]) if len(query) >= 16 else None


def _sample_target(level_counts: list[int], row_count: int, rng: np.random.Generator) -> int | None:
    max_classes = min(MAX_CLASS_COUNT, row_count // 3)
    categorical = [index for index, count in enumerate(level_counts) if 1 < count <= max_classes]
    if categorical and rng.random() < 0.75:
        return int(rng.choice(categorical))
    index = int(rng.integers(len(level_counts)))
    return None if level_counts[index] else index


def _simulate_relation_priors(cells: Tensor, rng: np.random.Generator) -> RelationPriors:
    """In 40% of episodes, return the correlation signs of some column pairs, with 10% replaced by random ones."""
    if rng.random() < 0.6:
        return {}
    correlations = np.nan_to_num(torch.corrcoef(cells.nan_to_num().T).numpy())
    signs = np.where(np.abs(correlations) < 0.12, UNRELATED, np.sign(correlations))
    signs = np.where(rng.random(signs.shape) < 0.1, rng.integers(-1, 2, signs.shape), signs)
    is_stated = np.triu(rng.random(signs.shape) < rng.uniform(0.05, 0.7), 1)
    return {(int(first), int(second)): float(signs[first, second]) for first, second in np.argwhere(is_stated)}
