from graphlib import TopologicalSorter

import pandas as pd
import pytest
from faker import Faker

from ctsyn_core.table.card import TableCard

Faker.seed(0)
KEYS = {
    "id": [str(number) for number in range(1, 81)],
    "code": [f"K-{number * 7919 % 9973:04}" for number in range(1, 81)],
    "name": list(dict.fromkeys(Faker().name() for _ in range(90)))[:80],
}


@pytest.mark.parametrize(
    ("key", "column", "root"), [("id", "parent_id", "0"), ("code", "oben", ""), ("name", "manager", "none")]
)
@pytest.mark.parametrize("count", [1, 2, 300])
def test_references_form_a_forest_of_new_rows(fit_copula, rng, key, column, root, count):
    parents = [KEYS[key][rng.integers(index // 4 + 1)] if index > 2 else root for index in range(80)]
    rows = pd.DataFrame({key: KEYS[key], column: parents, "pay": rng.integers(1000, 9000, 80)})
    synthetic = fit_copula(rows).sample(count)
    assert set(synthetic[column]) <= {*synthetic[key], root}
    assert not synthetic[key].isin(rows[key]).any()
    graph = {child: [parent] for child, parent in zip(synthetic[key], synthetic[column], strict=True)}
    assert next(TopologicalSorter(graph).static_order()) == root  # A cycle raises.
    assert synthetic[column].nunique() <= count / 2 + 1


@pytest.mark.parametrize("column", ["age", "mother_age", "store_id"])
def test_small_integers_are_not_references_to_row_numbers(rng, column):
    rows = pd.DataFrame({"id": KEYS["id"], column: rng.integers(18, 60, 80)})
    assert TableCard.infer(rows).columns[column].type != "reference"
