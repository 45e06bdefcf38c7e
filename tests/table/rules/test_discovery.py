import pandas as pd
import pytest

from ctsyn_core.table.codec import TableCodec


def make_independent_table(rng, row_count, column_count):
    def add_blanks(values):
        return pd.Series(values).mask(rng.random(row_count) < rng.choice([0.05, 0.3, 0.8]))

    column_factories = [
        lambda: rng.normal(rng.uniform(0, 6), 1, row_count).round(1),
        lambda: rng.lognormal(0, 2, row_count).round(2),
        lambda: rng.poisson(rng.choice([0.2, 1, 5]), row_count),
        lambda: rng.integers(1, 6, row_count),
        lambda: (rng.random(row_count) < rng.choice([0.05, 0.2, 0.5])).astype(int),
        lambda: rng.choice(list("abcdef"), row_count, p=rng.dirichlet([0.5] * 6)),
        lambda: rng.choice([f"kind {letter}" for letter in "abcdefghijklmnop"], row_count),
        lambda: rng.exponential(50, row_count).round() * (rng.random(row_count) < 0.3),
        lambda: add_blanks(rng.integers(0, 100, row_count)),
        lambda: add_blanks(rng.choice(["yes", "no"], row_count)),
        lambda: (
            pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, row_count) + rng.integers(0, 300), "D")
        ),
    ]
    return pd.DataFrame(
        {f"x {i}": column_factories[rng.integers(len(column_factories))]() for i in range(column_count)}
    )


@pytest.mark.parametrize(
    ("row_count", "column_count", "table_count"), [(12, 8, 20), (30, 12, 60), (30, 120, 4), (300, 25, 6)]
)
def test_independent_columns_yield_no_rules(rng, row_count, column_count, table_count):
    rule_texts = [
        rule.text
        for _ in range(table_count)
        for rule in TableCodec.fit(make_independent_table(rng, row_count, column_count)).rules
    ]
    assert rule_texts == []


def test_duplicate_records_add_no_evidence(fit_copula, rng):
    assert fit_copula(pd.concat([make_independent_table(rng, 20, 14)] * 3, ignore_index=True)).rule_texts == []
