"""Few-shot classification tasks sampled from the corpus. It has no labels, so any column can be the target."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import torch
from torch import Generator, Tensor

from ctsyn_core.ctbert.model_inputs import CTBertEncoding, TokenEmbedder
from ctsyn_core.ctbert.vocabulary import TableVocabulary
from ctsyn_core.training.corpus.corpus import CorpusTable
from ctsyn_core.training.corpus.synthetic_tables import generate_table
from ctsyn_core.training.model_inputs import collect_schema_texts
from ctsyn_core.training.trainer import spawn_numpy_generator

MAX_TASK_COLUMNS = 24
MAX_TASK_CLASSES = 5
MAX_SUPPORT_ROWS, MAX_TASK_QUERY_ROWS = 48, 24
MIN_CLASS_ROWS = 8
SYNTHETIC_TABLE_COUNT = 512
MAX_EXPLAINED_VARIANCE = 0.6
"""A column whose variance the classes explain beyond this fraction leaks the target, and is dropped."""
CATEGORICAL_TARGET_WEIGHT = 4
"""The sampling weight of a categorical target relative to a numeric one, which must be binned."""


@dataclass(frozen=True, eq=False)
class ClassificationTask:
    vocabulary: TableVocabulary
    cells: Tensor
    """`(rows, columns)`. Column 0 is the target."""
    classes: Tensor
    support_count: int
    """The head is fitted on this many leading rows, which include every class."""

    @property
    def inputs(self) -> Tensor:
        """`cells` with the target masked."""
        return self.cells.index_fill(1, torch.tensor(0), torch.nan)


class TaskSampler:
    def __init__(
        self, tables: Sequence[CorpusTable], embed_tokens: TokenEmbedder, synthetic_probability: float = 0
    ) -> None:
        self._tables, self._embed_tokens, self._synthetic_probability = tables, embed_tokens, synthetic_probability
        weights = np.array([min(len(table.features), MAX_TASK_COLUMNS) for table in tables])
        self._table_probabilities = weights / weights.sum()
        self._column_texts = [text for table in tables for text in collect_schema_texts("", table.features)[1]]
        self._get_table = lru_cache(maxsize=4096)(self._encode_table)

    def _encode_table(self, index: int) -> tuple[TableVocabulary, Tensor]:
        """A negative `index` denotes a synthetic table, which gets random corpus texts so as not to be identifiable."""
        rng = np.random.default_rng(abs(index))

        def embed_random_texts(texts: Sequence[str]) -> list[Tensor]:
            indices = rng.integers(len(self._column_texts), size=len(texts))
            return self._embed_tokens([self._column_texts[text_index] for text_index in indices])

        table = generate_table(rng) if index < 0 else self._tables[index]
        embed_tokens = embed_random_texts if index < 0 else self._embed_tokens
        encoding = CTBertEncoding.fit(table.features, table.values, embed_tokens)
        return encoding.vocabulary, encoding.encode(table.values)

    def sample(self, generator: Generator, dropout: float) -> ClassificationTask:
        """Sample a table, a target, input columns and class-balanced rows. `dropout` applies to the text embeddings."""
        rng = spawn_numpy_generator(generator)
        if rng.random() < self._synthetic_probability:
            vocabulary, cells = self._get_table(-1 - int(rng.integers(SYNTHETIC_TABLE_COUNT)))
            weights = np.append(2 * cells.shape[1], np.ones(cells.shape[1] - 1))  # Column 0 is the latent cluster.
        else:
            vocabulary, cells = self._get_table(int(rng.choice(len(self._tables), p=self._table_probabilities)))
            weights = np.where(vocabulary.is_numeric, 1, CATEGORICAL_TARGET_WEIGHT)
        target = rng.choice(len(weights), p=weights / weights.sum())
        groups = _group_rows_by_class(cells[:, target].numpy(), bool(vocabulary.is_numeric[target]), rng)

        class_count, min_size = len(groups), min(map(len, groups))
        shots = min(int(np.exp(rng.uniform(np.log(3), np.log(25)))), MAX_SUPPORT_ROWS // class_count, min_size // 2)
        rows = np.stack([group[: min(shots + MAX_TASK_QUERY_ROWS // class_count, min_size)] for group in groups], 1)
        cells, classes = cells[rows.flatten()], torch.arange(class_count).repeat(len(rows))
        is_leaking = _find_leaking_columns(vocabulary, cells, class_count)
        inputs = [index for index in rng.permutation(len(weights)) if index != target]
        inputs = [index for index in inputs if not is_leaking[index]] or inputs
        vocabulary, cells = _select_columns(vocabulary, cells, [target, *inputs][:MAX_TASK_COLUMNS])
        return ClassificationTask(_apply_dropout(vocabulary, dropout, generator), cells, classes, shots * class_count)


def _find_leaking_columns(vocabulary: TableVocabulary, cells: Tensor, class_count: int) -> Tensor:
    """Return a `(columns,)` mask. The rows of `cells` cycle through the classes."""
    design = vocabulary.build_design_matrix(cells)
    variances = design.var(0, correction=0), design.unflatten(0, (-1, class_count)).mean(0).var(0, correction=0)
    total, between_class = (torch.bincount(vocabulary.axis_columns, variance) for variance in variances)
    return between_class > MAX_EXPLAINED_VARIANCE * total


def _group_rows_by_class(column: np.ndarray, is_numeric: bool, rng: np.random.Generator) -> list[np.ndarray]:
    """Return shuffled row indices per class: the frequent levels of `column`, or else two or three quantile bins."""
    rows = rng.permutation(np.flatnonzero(~np.isnan(column)))
    if not is_numeric:
        groups = [rows[column[rows] == level] for level in rng.permutation(np.unique(column[rows]))]
        if len(frequent := [group for group in groups if len(group) >= MIN_CLASS_ROWS]) > 1:
            return frequent[:MAX_TASK_CLASSES]
    sorted_rows = rows[column[rows].argsort(kind="stable")]
    return [rng.permutation(group) for group in np.array_split(sorted_rows, rng.choice([2, 2, 3]))]


def _select_columns(vocabulary: TableVocabulary, cells: Tensor, columns: list[int]) -> tuple[TableVocabulary, Tensor]:
    level_columns, levels = vocabulary.column_membership[columns].nonzero(as_tuple=True)
    embeddings = vocabulary.column_embeddings[columns], vocabulary.level_embeddings[levels]
    subset = TableVocabulary(*embeddings, level_columns, vocabulary.level_frequencies[levels])
    new_indices = torch.full((1 + len(vocabulary.level_columns),), torch.nan)
    new_indices[1 + levels] = torch.arange(float(len(levels)))
    reindexed = new_indices[vocabulary.split_cells(cells)[1][:, columns]]
    return subset, torch.where(subset.is_numeric, cells[:, columns], reindexed)


def _apply_dropout(vocabulary: TableVocabulary, dropout: float, generator: Generator) -> TableVocabulary:
    """All texts share one dropout mask, so that their embeddings stay comparable."""
    columns, levels = vocabulary.column_embeddings, vocabulary.level_embeddings
    mask = (torch.rand(columns.shape[-1], generator=generator) >= dropout) / (1 - dropout)
    return replace(vocabulary, column_embeddings=columns * mask, level_embeddings=levels * mask)
