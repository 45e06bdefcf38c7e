import numpy as np
import pandas as pd
import pytest

from ctsyn_core.evaluation.context import EvaluationContext
from ctsyn_core.evaluation.report import create_single_split, encode_tables
from ctsyn_core.table.card import TableCard
from ctsyn_core.table.features import Feature

NUMERIC_COLUMNS = ["length", "width", "mass", "sugar"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def create_features():
    """Return a factory of one feature per level count. A count of 0 gives a numeric feature."""
    return lambda *level_counts: [
        Feature(column=f"x{index}", text="", levels=tuple(map(str, range(count))))
        for index, count in enumerate(level_counts)
    ]


@pytest.fixture(scope="session")
def sample_fruit():
    """Return a sampler of i.i.d. rows with three classes, correlated columns and missing values."""

    def sample(row_count, seed):
        rng = np.random.default_rng(seed)
        labels = rng.choice(3, row_count, p=[0.45, 0.35, 0.2])
        size = rng.normal(size=row_count)
        length = 60 + 9 * labels + 6 * size
        return pd.DataFrame(
            {
                "length": length.round(2),
                "width": (0.6 * length + rng.normal(0, 2, row_count)).round(2),
                "mass": np.exp(4 + 0.3 * size + rng.normal(0, 0.1, row_count)).round(2),
                "sugar": np.where(rng.random(row_count) < 0.1, np.nan, rng.normal(12 - 2 * labels, 1.5).round(2)),
                "farm": np.array(["hill", "coast", "plain"])[
                    np.where(rng.random(row_count) < 0.7, labels, rng.choice(3, row_count))
                ],
                "variety": np.array(["early", "main", "late"])[labels],
            }
        )

    return sample


@pytest.fixture(scope="session")
def sample_noisy_copies():
    def sample(rows, row_count):
        rng = np.random.default_rng(0)
        copies = rows.iloc[rng.integers(len(rows), size=row_count)].reset_index(drop=True)
        noise = rng.normal(0, 0.03, (row_count, len(NUMERIC_COLUMNS))) * rows[NUMERIC_COLUMNS].std().to_numpy()
        return copies.assign(**(copies[NUMERIC_COLUMNS] + noise).round(2))

    return sample


@pytest.fixture(scope="session")
def sample_visits():
    """Return a sampler of patients with five visits each. Values follow each patient's own level."""

    def sample(patient_count, seed):
        rng = np.random.default_rng(seed)
        birth_dates = pd.Timestamp("1940-01-01") + pd.to_timedelta(rng.integers(20_000, size=patient_count), unit="D")
        patients = pd.DataFrame(
            {
                "patient_id": [f"PT{1000 * (seed + 1) + index}" for index in range(patient_count)],
                "born": birth_dates.strftime("%Y-%m-%d"),
                "地区": [f"区{number}" for number in rng.integers(1000, 4000, patient_count)],
                "sex": rng.choice(["F", "M"], patient_count),
                "diagnosis": rng.choice(["asthma", "diabetes", "HIV", "gout"], patient_count),
            }
        )
        rows = patients.loc[patients.index.repeat(5)].reset_index(drop=True)
        visits, levels = rows.index % 5 + 1, rng.normal(130, 15, patient_count).repeat(5)
        pressures, pulses = rng.normal(levels - 2 * visits, 6).round(), rng.normal(72, 8, len(rows)).round()
        return rows.assign(visit=visits, sbp=pressures.astype(int), pulse=pulses.astype(int))

    return sample


@pytest.fixture(scope="session")
def sum_bars():
    """Return a function from a bar chart to the total length of the bars in each trace."""
    return lambda figure: [sum(filter(None, bars.x if bars.orientation == "h" else bars.y)) for bars in figure.data]


@pytest.fixture(scope="session")
def card():
    return TableCard(target="variety")


@pytest.fixture
def real(sample_fruit):
    return sample_fruit(240, 0)


@pytest.fixture
def held_out(sample_fruit):
    return sample_fruit(240, 1)


@pytest.fixture(scope="session")
def run_check():
    """Return a function that runs one check, which is faster than building a full report."""

    def run(check, real, synthetic, held_out=None, card=None):
        comparison, codec = encode_tables(real, synthetic, card, lambda update: None)
        splits = [create_single_split(comparison, held_out)]
        return check(EvaluationContext(comparison, codec, splits, held_out, np.random.default_rng(0), lambda: None))

    return run
