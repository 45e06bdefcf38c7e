import numpy as np
import pytest

from ctsyn_core.ctbert.model_inputs import CTBertEncoding
from ctsyn_core.ctbert.vocabulary import embed_pooling_inputs
from ctsyn_core.table.features import Feature
from ctsyn_core.training.corpus.corpus import Corpus, CorpusTable

PARCEL_FEATURES = [
    Feature(column="size", text="size", levels=("small", "large")),
    Feature(column="weight", text="weight of the parcel in grams"),
    Feature(column="colour", text="colour of the box", levels=("dark red", "green", "blue")),
    Feature(column="price", text="price"),
]


@pytest.fixture(scope="session")
def encode_parcels():
    """Returns the vocabulary and cells of a table in which size and price depend on weight."""

    def encode_table(row_count=12, column_order=(0, 1, 2, 3), pooling="average"):
        rng = np.random.default_rng(0)
        weight = rng.normal(size=row_count)
        columns = [weight > 0, weight, rng.integers(3, size=row_count), weight + rng.normal(0, 0.2, row_count)]
        values, features = np.column_stack(columns)[:, column_order], [PARCEL_FEATURES[i] for i in column_order]
        encoding = CTBertEncoding.fit(features, values, lambda texts: embed_pooling_inputs(texts, pooling))
        return encoding.vocabulary, encoding.encode(values)

    return encode_table


@pytest.fixture(scope="session")
def corpus(clinic):
    return Corpus.from_tables(CorpusTable.from_frame(f"clinic {seed}", clinic(120, seed), None) for seed in range(3))
