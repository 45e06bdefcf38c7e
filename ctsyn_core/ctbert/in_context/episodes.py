"""Few-shot tasks for the in-context head: several support sets each, with transforms fitted on the support set only."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ctsyn_core.ctbert.episodes import CATEGORICAL_TARGET_WEIGHT, MAX_TASK_COLUMNS, SYNTHETIC_TABLE_COUNT
from ctsyn_core.ctbert.in_context.task import AxisSchema, InContextTask, find_varying_axes
from ctsyn_core.ctbert.model_inputs import CTBertEncoding
from ctsyn_core.model.embedding.text_encoder import TEXT_EMBEDDING_WIDTH
from ctsyn_core.table.features import Feature, FloatArray
from ctsyn_core.training.corpus.corpus import Corpus, CorpusTable
from ctsyn_core.training.corpus.synthetic_tables import generate_table

type IndexArray = NDArray[np.intp]

SUPPORT_SETS_PER_TASK = 8
MIN_CLASS_ROWS, MAX_CLASS_COUNT, MAX_TASK_AXES = 12, 8, 96
MAX_SHOTS, MAX_SUPPORT_ROWS, QUERY_ROWS = 40, 96, 32
MAX_EXPLAINED_VARIANCE = 0.7
SYNTHETIC_TABLE_PROBABILITY = 0.1
PLANTED_TARGET_PROBABILITY = 0.25
"""A planted target is a random function of most columns. A corpus column usually depends on few."""
IMBALANCE_PROBABILITY = 0.3
BIN_LABELS = [
    *[("0", "1"), ("1", "2"), ("no", "yes"), ("low", "high"), ("False", "True")] * 2,
    *[("low", "medium", "high"), ("1", "2", "3")] * 2,
    *[("1", "2", "3", "4")] * 2,
]
"""The class names of a binned number, in ascending order."""


@dataclass(frozen=True, eq=False)
class InContextEpisode:
    task: InContextTask
    query: Tensor
    """`(sets, rows, axes)`. Its rows cycle through the classes."""


@dataclass(frozen=True, eq=False)
class _EncodedTable:
    features: Sequence[Feature]
    values: FloatArray
    schema: AxisSchema
    design: Tensor
    scores: NDArray[np.float32]
    """`design` with normal scores, centered."""


class EpisodeSampler:
    def __init__(self, corpus: Corpus, tables: Sequence[CorpusTable], *, augment: bool) -> None:
        """With `augment`, some tables and targets are synthetic."""
        self._corpus, self._tables, self._augment = corpus, tables, augment
        weights = np.array([min(len(table.features), MAX_TASK_COLUMNS) for table in tables])
        self._table_probabilities = weights / weights.sum()
        texts = set(corpus.texts)  # Pre-training has no language model, so names that the corpus lacks get zeros.
        self._bin_embeddings = {
            labels: corpus.get_embeddings(sorted(labels))
            if texts.issuperset(labels)
            else torch.zeros(len(labels), TEXT_EMBEDDING_WIDTH)
            for labels in BIN_LABELS
        }
        self._get_table = lru_cache(maxsize=2048)(self._encode_table)

    def _encode_table(self, index: int) -> _EncodedTable:
        """A negative `index` denotes a synthetic table, which gets random texts."""
        rng, corpus = np.random.default_rng(abs(index)), self._corpus

        def embed_tokens(texts: Sequence[str]) -> list[Tensor]:
            if index < 0:
                texts = [corpus.texts[text_index] for text_index in rng.integers(len(corpus.texts), size=len(texts))]
            return list(corpus.get_embeddings(texts)[:, None])

        table = generate_table(rng) if index < 0 else self._tables[index]
        encoding = CTBertEncoding.fit(table.features, table.values, embed_tokens)
        scores = encoding.vocabulary.build_design_matrix(encoding.encode(table.values)).numpy()
        schema, design = AxisSchema.from_vocabulary(encoding.vocabulary), encoding.build_raw_design(table.values)
        return _EncodedTable(table.features, table.values, schema, design, scores - scores.mean(0))

    def sample(self, rng: np.random.Generator) -> InContextEpisode:
        """A planted target always gives an episode, so the loop ends on any corpus."""
        is_planted = self._augment and rng.random() < PLANTED_TARGET_PROBABILITY
        while (episode := self._try_sample(rng, is_planted=is_planted)) is None:
            is_planted |= rng.random() < 0.02
        return episode

    def _try_sample(self, rng: np.random.Generator, *, is_planted: bool) -> InContextEpisode | None:
        is_synthetic = self._augment and rng.random() < SYNTHETIC_TABLE_PROBABILITY
        index = rng.choice(len(self._tables), p=self._table_probabilities)
        table = self._get_table(int(-1 - rng.integers(SYNTHETIC_TABLE_COUNT) if is_synthetic else index))
        schema, column_count = table.schema, len(table.features)
        weights = np.where(schema.is_numeric[:column_count], 1.0, CATEGORICAL_TARGET_WEIGHT)
        weights *= [1 if feature.role == "value" else 0.01 for feature in table.features]
        weights[0] += 2 * column_count * is_synthetic  # Column 0 is the latent cluster.
        target = rng.choice(column_count, p=weights / weights.sum())
        inputs = rng.permutation(np.delete(np.arange(column_count), target))
        if column_count > 8 and rng.random() < 0.3:
            inputs = inputs[: rng.integers(5, column_count)]

        if is_planted:
            groups, class_embeddings = self._bin_target(_plant_target(table, inputs, rng), rng)
        elif schema.is_numeric[target]:
            groups, class_embeddings = self._bin_target(table.values[:, target], rng)
        else:
            groups, class_embeddings = _group_by_level(table, target, rng)
        if len(groups) < 2 or min(map(len, groups)) < MIN_CLASS_ROWS:
            return None
        if not is_planted:
            inputs = inputs[_compute_explained_variance(table, groups)[inputs] < MAX_EXPLAINED_VARIANCE]

        support_rows, classes, query_rows = _sample_rows(groups, rng)
        axes = find_varying_axes(table.design[support_rows.flatten()])
        axis_columns = schema.columns[axes].numpy()
        inputs = inputs[np.bincount(axis_columns, minlength=column_count)[inputs].cumsum() <= MAX_TASK_AXES]
        if len(axes := axes[torch.from_numpy(np.isin(axis_columns, inputs))]) < 2:
            return None
        support, query = table.design[support_rows][..., axes], table.design[query_rows][..., axes]
        task = InContextTask(schema.select(axes), support, classes, schema.column_embeddings[target], class_embeddings)
        return InContextEpisode(task, query)

    def _bin_target(self, values: FloatArray, rng: np.random.Generator) -> tuple[list[IndexArray], Tensor]:
        """Cut at random quantiles. Classes are sorted by name, as in `CTBertClassifier`."""
        labels, rows = BIN_LABELS[rng.integers(len(BIN_LABELS))], np.flatnonzero(~np.isnan(values))
        edges = np.quantile(values[rows], rng.dirichlet(np.full(len(labels), 3.0)).cumsum()[:-1])
        bins = np.digitize(values[rows], edges, right=True)
        return [rows[bins == index] for index in np.argsort(labels)], self._bin_embeddings[labels]


def _group_by_level(table: _EncodedTable, target: int, rng: np.random.Generator) -> tuple[list[IndexArray], Tensor]:
    """Return the rows of some frequent levels, and the levels' embeddings."""
    feature = table.features[target]
    groups = [np.flatnonzero(table.values[:, target] == level) for level in range(len(feature.levels))]
    levels = [level for level, group in enumerate(groups) if len(group) >= MIN_CLASS_ROWS]
    levels = sorted(rng.permutation(levels)[:MAX_CLASS_COUNT].tolist())
    return [groups[level] for level in levels], table.schema.level_embeddings[table.schema.columns == target][1:][
        levels
    ]


def _plant_target(table: _EncodedTable, inputs: IndexArray, rng: np.random.Generator) -> FloatArray:
    """Return a linear function of the `inputs`, plus a random hidden layer and noise."""
    columns, column_count = table.schema.columns.numpy(), len(table.features)
    importances = rng.gamma(rng.uniform(0.7, 3), size=column_count) * rng.normal(size=column_count)
    weights = np.where(table.schema.is_numeric, 1, 1.5 * rng.normal(size=len(columns))) * importances[columns]
    weights *= np.isin(columns, inputs)
    units = table.scores @ np.column_stack([weights, rng.normal(size=(len(weights), 4)) * weights[:, None]])
    units /= units.std(0) + 1e-9
    nonlinear = np.abs(units[:, 1:] + rng.normal(size=4)) @ rng.normal(size=4)
    return units[:, 0] + rng.uniform(0, 0.6) * nonlinear + rng.uniform(0.1, 1.2) * rng.normal(size=len(units))


def _compute_explained_variance(table: _EncodedTable, groups: list[IndexArray]) -> FloatArray:
    """Return the fraction of each column's variance that lies between equally weighted `groups`."""
    means, variances = ([function(table.scores[rows], 0) for rows in groups] for function in (np.mean, np.var))
    between, within = (np.bincount(table.schema.columns, part) for part in (np.var(means, 0), np.mean(variances, 0)))
    return between / (between + within + 1e-9)


def _sample_rows(groups: list[IndexArray], rng: np.random.Generator) -> tuple[Tensor, Tensor, Tensor]:
    """Return the `(sets, rows)` support rows, their classes, and class-balanced `(sets, rows)` query rows."""
    class_count, min_size = len(groups), min(map(len, groups))
    shots = int(np.exp(rng.uniform(np.log(2), np.log(MAX_SHOTS))))
    shots = min(shots, MAX_SUPPORT_ROWS // class_count, min_size // 2)
    size = min(shots + max(QUERY_ROWS // class_count, 6), min_size)
    sets = [[rng.choice(group, size, replace=False) for group in groups] for _ in range(SUPPORT_SETS_PER_TASK)]
    rows, class_sizes = torch.tensor(np.array(sets)).mT, np.full(class_count, shots)
    if rng.random() < IMBALANCE_PROBABILITY:
        fractions = rng.dirichlet(np.ones(class_count))
        class_sizes = np.ceil(shots * fractions / fractions.max())
    ranks, classes = (torch.arange(shots)[:, None] < torch.tensor(class_sizes)).nonzero(as_tuple=True)
    return rows[:, ranks, classes], classes, rows[:, shots:].flatten(1)
