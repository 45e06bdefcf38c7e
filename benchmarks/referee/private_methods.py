"""Differentially private generators at delta = 1e-6. Each gets the whole table's ranges and levels as public."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from benchmarks.referee.protocol import SYNTHETIC_ROW_COUNT, BenchmarkCase, read_rows

DELTA = 1e-6
BIN_COUNT = 12
MEDIAN_BUDGET_FRACTION = 0.05
MEDIAN_CANDIDATES = expit(np.linspace(-9, 9, 72))
"""As fractions of a column's range. The count is even, because the warp is singular at exactly one half."""
MAX_RELEASE_ATTEMPTS = 6


@dataclass(frozen=True)
class WarpedBins:
    """Bins of geometrically changing width, half of them on each side of the median, so that long tails use few."""

    low: float
    high: float
    median_fraction: float

    def get_values(self, positions: np.ndarray) -> np.ndarray:
        """Map `positions` in [0, BIN_COUNT] to the column's range. Integer positions are bin edges."""
        rate = -2 * logit(self.median_fraction)
        return self.low + (self.high - self.low) * np.expm1(rate * positions / BIN_COUNT) / np.expm1(rate)

    def encode(self, values: pd.Series) -> np.ndarray:
        return np.digitize(values, self.get_values(np.arange(1, BIN_COUNT)))


def get_public_domain(case: BenchmarkCase) -> dict[str, dict]:
    rows = read_rows(case.card_path.with_suffix(".csv"), case.card)
    levels = {name: {"levels": sorted(rows[name].dropna().unique())} for name in case.categorical}
    return levels | {name: {"min": float(rows[name].min()), "max": float(rows[name].max())} for name in case.numerical}


def generate_ctsyn_private(case: BenchmarkCase, epsilon: float) -> pd.DataFrame:
    from ctsyn_core import Synthesizer, TableCard

    card = TableCard.load(case.card_path)
    for name, domain in get_public_domain(case).items():
        card = card.with_column(name, **domain)
    return Synthesizer(seed=case.seed, epsilon=epsilon).fit(case.train, card).sample(SYNTHETIC_ROW_COUNT)


def compute_rho(epsilon: float) -> float:
    """Return the largest zCDP budget that implies (`epsilon`, DELTA), by Canonne, Kamath and Steinke's conversion."""
    orders = 1 + np.geomspace(0.01, 1000, 4000)
    return float(np.max((epsilon + np.log(DELTA * orders) / (orders - 1) - np.log1p(-1 / orders)) / orders))


def fit_private_bins(values: pd.Series, low: float, high: float, rho: float) -> WarpedBins:
    """Spend `rho` on the median of `values`, with the exponential mechanism."""
    import opendp.prelude as dp

    dp.enable_features("contrib")
    space = dp.vector_domain(dp.atom_domain(T=float, nan=False)), dp.symmetric_distance()
    measure, candidates = dp.zero_concentrated_divergence(), MEDIAN_CANDIDATES.tolist()
    release_median = dp.binary_search_chain(
        lambda scale: dp.m.make_private_quantile(*space, measure, candidates, 0.5, scale), d_in=1, d_out=rho, T=float
    )
    return WarpedBins(low, high, release_median(((values - low) / (high - low or 1)).tolist()))


def sample_opendp_codes(
    codes: dict[str, np.ndarray], keys: dict[str, list[int]], algorithm: Literal["aim", "mst"], rho: float
) -> pd.DataFrame:
    import opendp.prelude as dp
    import polars as pl

    dp.enable_features("contrib")
    mechanism = dp.mbi.AIM(queries=2) if algorithm == "aim" else dp.mbi.MST()
    for attempt in range(1, MAX_RELEASE_ATTEMPTS + 1):
        loss = dp.loss_of(rho=rho * (1 - 1e-4 * attempt))
        context = dp.Context.compositor(pl.LazyFrame(codes), dp.unit_of(contributions=1), loss, 1)
        try:
            table = context.query().select(*codes).contingency_table(keys=keys, algorithm=mechanism).release()
            break
        except dp.OpenDPException:  # OpenDP 0.16 can split a budget into parts whose rounded sum exceeds it.
            if attempt == MAX_RELEASE_ATTEMPTS:
                raise
    return pd.DataFrame(table.synthesize(rows=4 * SYNTHETIC_ROW_COUNT).drop_nulls().to_dict(as_series=False))


def generate_opendp(case: BenchmarkCase, epsilon: float, algorithm: Literal["aim", "mst"]) -> pd.DataFrame:
    """OpenDP's AIM or MST, on bins warped around a private median."""
    domain, rho, rng = get_public_domain(case), compute_rho(epsilon), np.random.default_rng(case.seed)
    median_rho = rho * MEDIAN_BUDGET_FRACTION / max(len(case.numerical), 1)
    bins = {
        name: fit_private_bins(case.train[name], domain[name]["min"], domain[name]["max"], median_rho)
        for name in case.numerical
    }
    levels = {name: pd.Index(domain[name]["levels"]) for name in case.categorical}
    codes = {
        name: bins[name].encode(values) if name in bins else levels[name].get_indexer(values)
        for name, values in case.train.items()
    }
    keys = {name: list(range(BIN_COUNT if name in bins else len(levels[name]))) for name in codes}
    samples = sample_opendp_codes(codes, keys, algorithm, rho - len(bins) * median_rho)
    samples = samples.sample(SYNTHETIC_ROW_COUNT, replace=len(samples) < SYNTHETIC_ROW_COUNT, random_state=rng)
    return pd.DataFrame(
        {
            name: bins[name].get_values(indices + rng.random(len(indices))) if name in bins else levels[name][indices]
            for name, indices in zip(samples, samples.to_numpy(int).T, strict=True)
        }
    )
