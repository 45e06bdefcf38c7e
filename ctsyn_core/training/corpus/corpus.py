"""The corpus file: tables with their text embeddings, so that pre-training needs no language model."""

import json
import os
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import normalize

from ctsyn_core.errors import CTSynError
from ctsyn_core.model.embedding.text_encoder import embed_texts
from ctsyn_core.progress import ProgressCallback, ignore_progress
from ctsyn_core.serialization.archive import read_archive, write_archive
from ctsyn_core.serialization.atomic_write import atomic_write
from ctsyn_core.table.card import TableCard
from ctsyn_core.table.columns import ColumnCodec
from ctsyn_core.table.features import Feature, FloatArray
from ctsyn_core.training.model_inputs import collect_schema_texts

CORPUS_FORMAT, CORPUS_FORMAT_VERSION = "corpus", 1
MIN_CORPUS_ROWS, MAX_CORPUS_ROWS = 60, 2000
MIN_CORPUS_FEATURES, MAX_CORPUS_FEATURES = 3, 48
MAX_CORPUS_LEVELS = 60
VALIDATION_TABLE_STRIDE = 16
_SIZE_REQUIREMENT = f"at least {MIN_CORPUS_ROWS} rows and {MIN_CORPUS_FEATURES} non-constant columns"


@dataclass(frozen=True)
class CorpusTable:
    name: str
    description: str
    features: list[Feature]
    values: FloatArray

    @classmethod
    def from_frame(cls, name: str, rows: pd.DataFrame, card: TableCard | None) -> Self:
        """Subsample `rows` and keep the informative features. Raises `CTSynError` if too few remain."""
        rows = rows.sample(min(len(rows), MAX_CORPUS_ROWS), random_state=0).reset_index(drop=True)
        codec = ColumnCodec.fit(rows, card)
        values = codec.encode(rows)
        indices = [
            index
            for index, feature in enumerate(codec.features)
            if len(feature.levels) <= min(MAX_CORPUS_LEVELS, len(rows) // 3) and _is_informative(values[:, index])
        ][:MAX_CORPUS_FEATURES]
        if len(rows) < MIN_CORPUS_ROWS or len(indices) < MIN_CORPUS_FEATURES:
            raise CTSynError(f"A corpus table needs {_SIZE_REQUIREMENT}.")
        return cls(name, codec.card.description or "", [codec.features[index] for index in indices], values[:, indices])


def _is_informative(column: FloatArray) -> bool:
    """At least 30% of `column` is present, and at least 1% differs from the mode."""
    counts = np.unique(column[~np.isnan(column)], return_counts=True)[1]
    return bool(counts.sum() >= 0.3 * len(column) and counts.sum() - counts.max() >= 0.01 * len(column))


@dataclass(frozen=True)
class Corpus:
    tables: list[CorpusTable]
    texts: list[str]
    quantized_embeddings: Tensor
    """`(texts, TEXT_EMBEDDING_WIDTH)`, int8."""

    @classmethod
    def from_tables(cls, tables: Iterable[CorpusTable], progress: ProgressCallback = ignore_progress) -> Self:
        if not (tables := list(tables)):
            raise CTSynError(f"No table is usable: each needs {_SIZE_REQUIREMENT}.")
        groups = (group for table in tables for group in collect_schema_texts(table.description, table.features))
        texts = sorted({text for group in groups for text in group})
        embeddings = embed_texts(texts, progress)
        return cls(tables, texts, (127 * embeddings / embeddings.abs().amax(1, keepdim=True)).round().to(torch.int8))

    def get_embeddings(self, texts: Sequence[str]) -> Tensor:
        return normalize(self.quantized_embeddings[[self._text_indices[text] for text in texts]].float(), dim=1)

    @cached_property
    def _text_indices(self) -> dict[str, int]:
        return {text: index for index, text in enumerate(self.texts)}

    def split_tables(self) -> tuple[list[CorpusTable], list[CorpusTable]]:
        """Return the training and the validation tables. A single table is both."""
        training = [table for index, table in enumerate(self.tables) if index % VALIDATION_TABLE_STRIDE]
        return training or self.tables, self.tables[::VALIDATION_TABLE_STRIDE]

    def save(self, path: str | os.PathLike[str]) -> None:
        schemas = [
            [table.name, table.description, [feature.model_dump(exclude_defaults=True) for feature in table.features]]
            for table in self.tables
        ]
        tensors = {f"values.{index}": _compress(table.values.T.tobytes()) for index, table in enumerate(self.tables)}
        tensors["vectors"] = self.quantized_embeddings
        tensors["words"] = _compress(json.dumps([schemas, self.texts]).encode())
        with atomic_write(path) as file:
            file.write(write_archive(CORPUS_FORMAT, CORPUS_FORMAT_VERSION, {}, tensors))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        with read_archive(Path(path), CORPUS_FORMAT, CORPUS_FORMAT_VERSION) as archive:
            (schemas, texts), tables = json.loads(_decompress(archive.tensors["words"])), []
            for index, (name, description, features) in enumerate(schemas):
                values = np.frombuffer(_decompress(archive.tensors[f"values.{index}"])).reshape(len(features), -1).T
                tables.append(CorpusTable(name, description, list(map(Feature.model_validate, features)), values))
            return cls(tables, texts, archive.tensors["vectors"])


def _compress(data: bytes) -> Tensor:
    return torch.frombuffer(bytearray(zlib.compress(data)), dtype=torch.uint8)


def _decompress(tensor: Tensor) -> bytes:
    return zlib.decompress(tensor.numpy().tobytes())
