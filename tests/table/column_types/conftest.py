import numpy as np
import pandas as pd
import pytest

from ctsyn_core.table.card import TableCard
from ctsyn_core.table.columns import ColumnCodec


class FittedColumn:
    """A one-column codec, serialized and reloaded as in a saved model."""

    def __init__(self, cells, name="x", **card_settings):
        self.name, self.rows = name, pd.DataFrame({name: cells})
        self.serialized = ColumnCodec.fit(self.rows, TableCard(columns={name: card_settings})).model_dump_json()
        self.codec = ColumnCodec.model_validate_json(self.serialized)
        self.card = self.codec.card.columns[name]
        self.features = self.codec.features
        self.values = self.codec.encode(self.rows)
        self.rng = np.random.default_rng(0)

    def decode(self, values, used_values=None):
        values = np.asarray(values, float).reshape(len(values), len(self.features))
        used_values = used_values or self.codec.create_used_values(self.rows)
        return self.codec.decode(values, self.rng, used_values)[self.name].tolist()

    def round_trip(self):
        return self.decode(self.values)

    def sample_cells(self, count, used_values=None):
        """Decode `count` non-blank cells, with quantities uniform over the fitted range, and check `quantize`."""
        values = np.zeros((count, len(self.features)))
        if self.features and not self.features[0].levels:
            values[:, 0] = self.rng.uniform(np.nanmin(self.values[:, 0]), np.nanmax(self.values[:, 0]), count)
        cells = self.decode(values, used_values)
        encoded = self.codec.encode(pd.DataFrame({self.name: cells}))
        np.testing.assert_allclose(encoded, self.codec.quantize(values), rtol=1e-15)
        return cells


@pytest.fixture(scope="session")
def fit_column():
    return FittedColumn


@pytest.fixture
def rng():
    return np.random.default_rng(1)
