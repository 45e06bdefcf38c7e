import json
import sys
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr, ndtri

from ctsyn_core.sampling.imputation import impute_missing_values
from ctsyn_core.sampling.rejection import RejectionSampler
from ctsyn_core.table.card import TableCard
from ctsyn_core.table.codec import TableCodec
from ctsyn_core.table.intervals import is_in_intervals


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs an NVIDIA GPU")


class GaussianCopula:
    """A fast conditional generator with the empirical marginals and no knowledge of rules."""

    def __init__(self, codec, rows, seed=0):
        self.rng = np.random.default_rng(seed)
        self.features = codec.features
        values = codec.encode(rows)
        self.sorted_columns = [np.sort(column[~np.isnan(column)]) for column in values.T]
        scores = np.nan_to_num(self._to_normal_scores(values))
        correlation = np.atleast_2d(np.corrcoef(scores.T + 1e-6 * self.rng.normal(size=scores.T.shape)))
        self.covariance = 0.995 * correlation + 0.005 * np.eye(values.shape[1])
        self.sample_count = 0

    def _to_normal_scores(self, values):
        probabilities = [
            (sum(np.searchsorted(observed, column, side) for side in ("left", "right")) / 2 + 0.5) / (len(observed) + 1)
            for observed, column in zip(self.sorted_columns, values.T, strict=True)
        ]
        return np.where(np.isnan(values), np.nan, ndtri(np.column_stack(probabilities)))

    def _compute_quantiles(self, feature, probabilities):
        method = "inverted_cdf" if self.features[feature].levels else "linear"
        return np.quantile(self.sorted_columns[feature], probabilities, method=method)

    def fill_unknown(self, known, noise_scale=0.0):
        """Replace each NaN in `known` with its conditional median, or with a sample if `noise_scale` is 1."""
        scores, covariance = self._to_normal_scores(known), self.covariance
        for unknown in np.unique(np.isnan(scores), axis=0):
            rows = (np.isnan(known) == unknown).all(axis=1)
            slope = np.linalg.solve(covariance[~unknown][:, ~unknown], covariance[~unknown][:, unknown])
            cholesky = np.linalg.cholesky(covariance[unknown][:, unknown] - covariance[unknown][:, ~unknown] @ slope)
            noise = self.rng.normal(size=(rows.sum(), unknown.sum())) @ cholesky.T
            scores[np.ix_(rows, unknown)] = scores[np.ix_(rows, ~unknown)] @ slope + noise_scale * noise
        samples = np.column_stack([self._compute_quantiles(i, ndtr(column)) for i, column in enumerate(scores.T)])
        return np.where(np.isnan(known), samples, known)

    def __call__(self, count, conditions):
        self.sample_count += count
        known = np.full((count, len(self.features)), np.nan)
        for feature, intervals in conditions.items():
            candidates = self._compute_quantiles(feature, self.rng.random(2000))
            candidates = candidates[is_in_intervals(candidates, intervals)]
            fallback = [np.clip(self.sorted_columns[feature][0], *intervals[0])]
            known[:, feature] = self.rng.choice(candidates if len(candidates) else fallback, count)
        return self.fill_unknown(known, noise_scale=1.0)


class CopulaSynthesizer:
    """The real codec (after a JSON round trip), rejection sampler and imputer around a `GaussianCopula`."""

    def __init__(self, rows, **card_fields):
        codec = TableCodec.fit(rows, TableCard(**{"target": ""} | card_fields))
        self.codec = TableCodec.model_validate(json.loads(json.dumps(codec.model_dump(mode="json"))))
        self.generator = GaussianCopula(self.codec, rows)
        self.sampler = RejectionSampler(self.codec, rows)
        self.rule_texts = [rule.text for rule in self.codec.rules]

    def sample(self, count=400, **options):
        return self.sampler.sample_rows(self.generator, count, np.random.default_rng(0), **options)

    def impute(self, rows):
        return impute_missing_values(self.codec, self.generator.fill_unknown, rows)


@pytest.fixture(scope="session")
def fit_copula():
    return CopulaSynthesizer


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def shop(rng):
    """A table of orders that satisfies a rule of nearly every type."""
    count = 200
    city = rng.choice(["Lyon", "Paris", "Bonn", "Kiel", "Graz"], count)
    rows = pd.DataFrame({"city": city, "age": rng.integers(10, 80, count), "qty": rng.integers(1, 20, count)})
    rows["country"] = rows.city.map({"Lyon": "FR", "Paris": "FR", "Bonn": "DE", "Kiel": "DE", "Graz": "AT"})
    rows["group"] = np.select([rows.age < 20, rows.age < 60], ["young", "adult"], "senior")
    rows["price"] = rng.uniform(1, 50, count).round(2)
    rows["total"] = (rows.qty * rows.price).round(2)
    rows["delivery"] = rng.choice(["post", "courier", "pickup"], count, p=[0.5, 0.2, 0.3])
    rows["km"] = rng.uniform(1, 90, count).round(1)
    rows.loc[rows.delivery == "pickup", "km"] = np.nan
    rows["ordered"] = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 700, count), "D")
    rows["sent"] = rows.ordered + pd.to_timedelta(rng.poisson(2, count), "D")
    payment = rng.choice(["cash", "card", "voucher"], count, p=[0.3, 0.6, 0.1])
    return rows.join(pd.get_dummies(payment, prefix="paid", dtype=int))


@pytest.fixture(scope="session")
def clinic():
    """A factory for tables of invented patients whose columns have known dependencies."""

    def make_patients(count, seed=0):
        rng = np.random.default_rng(seed)
        sex = rng.choice(["F", "M"], count)
        age = rng.integers(20, 80, count)
        height = np.where(sex == "F", 163, 177) + rng.normal(0, 6, count)
        pressure = 95 + 0.7 * age + rng.normal(0, 6, count)
        return pd.DataFrame(
            {
                "sex": sex,
                "age": age,
                "height": height.round(1),
                "weight": (0.9 * height - 82 + rng.normal(0, 5, count)).round(1),
                "pressure": pressure.round().astype(int),
                "ward": rng.choice(["north", "south", "east"], count, p=[0.6, 0.3, 0.1]),
                "outcome": np.where(pressure + rng.normal(0, 6, count) > 143, "ill", "well"),
            }
        )

    return make_patients


@pytest.fixture(scope="session")
def limit_file_size():
    """A context manager that simulates a full disk: a write beyond `max_bytes` in any file fails."""
    resource = pytest.importorskip("resource")

    @contextmanager
    def apply_limit(max_bytes):
        original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sys, "dont_write_bytecode", True)  # Python would keep a truncated .pyc file.
            resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, original_limits[1]))
            try:
                yield
            finally:
                resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)

    return apply_limit
