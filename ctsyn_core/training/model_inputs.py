"""Conversion of a table's features to the model's inputs, shared by pre-training and fine-tuning."""

from collections.abc import Callable, Sequence

from torch import Tensor

from ctsyn_core.model.embedding.schema_embeddings import SchemaEmbeddings
from ctsyn_core.model.marginals.quantiles import NumericDomain
from ctsyn_core.table.features import Feature, is_modeled_as_number

type TextEmbedder = Callable[[Sequence[str]], Tensor]


def collect_schema_texts(description: str, features: Sequence[Feature], target: int | None = None) -> list[list[str]]:
    """Return the texts to embed in groups: the table's, the columns', then one group of labels for each column."""
    column_texts, label_groups = [], []
    for index, feature in enumerate(features):
        labels = list(feature.labels or feature.levels)
        is_numeric = is_modeled_as_number(feature, target=index == target)
        column_texts.append(f"{feature.text} ({', '.join(labels)})" if is_numeric and labels else feature.text)
        label_groups.append([] if is_numeric else labels)
    return [[description], column_texts, *label_groups]


def embed_schema(groups: list[list[str]], embed: TextEmbedder) -> SchemaEmbeddings:
    table, columns, *labels = embed([text for group in groups for text in group]).split(list(map(len, groups)))
    return SchemaEmbeddings.from_embeddings(table[0], columns, labels)


def get_numeric_domains(features: Sequence[Feature], level_counts: Tensor) -> dict[int, NumericDomain]:
    return {
        index: NumericDomain(1.0) if feature.levels else NumericDomain(feature.step, feature.low, feature.high)
        for index, feature in enumerate(features)
        if not level_counts[index]
    }
