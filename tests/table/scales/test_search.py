import numpy as np
import pytest

from ctsyn_core.table.features import Feature
from ctsyn_core.table.people import People
from ctsyn_core.table.scales.search import discover_scales


def discover(columns, people=None, rules_off=(), target=None):
    """Integer arrays are categories."""
    levels = {name: range(column.max() + 1) for name, column in columns.items() if column.dtype.kind == "i"}
    features = [Feature(column=name, text=name, levels=tuple(map(str, levels.get(name, ())))) for name in columns]
    values = np.column_stack(list(columns.values())).astype(float)
    return discover_scales(features, values, people or People.from_row_count(len(values)), rules_off, target)


def get_texts(discovered):
    return [scale.text for scale in discovered.scales]


def test_independent_columns_rarely_have_a_scale():
    count = 0
    for seed in range(60):
        rng = np.random.default_rng(seed)
        size = rng.choice([30, 120, 500])
        numbers = {name: getattr(rng, name)(size=size) for name in ("normal", "lognormal", "uniform", "laplace")}
        count += bool(discover(numbers | {f"c{k}": rng.integers(k, size=size) for k in (2, 4, 15)}).scales)
    assert count <= 2


@pytest.mark.parametrize("level_count", [2, 7, 60])
def test_separated_levels_are_found_and_can_be_switched_off(level_count, rng):
    product = rng.integers(level_count, size=400)
    price = rng.permutation(np.geomspace(1, 5000, level_count))[product] * rng.lognormal(0, 0.03, 400)
    price[::9] = np.nan
    columns = {"shop": rng.integers(3, size=400), "product": product, "price": price, "size": rng.normal(size=400)}
    (scale,) = discover(columns).scales
    assert (scale.id, scale.text) == ("scale(price)", "price has its own scale in each level of product")
    assert not discover(columns, rules_off=[scale.id]).scales


def test_slope_and_spread_are_found_only_where_they_differ(rng):
    arm, (x, noise) = rng.integers(2, size=150), rng.normal(size=(2, 150))
    assert not discover({"arm": arm, "x": x, "y": x + 0.5 * arm + noise}).scales
    assert get_texts(discover({"arm": arm, "x": x, "y": noise * 3**arm})) == [
        "y has its own scale in each level of arm"
    ]
    (text,) = get_texts(discover({"arm": arm, "x": x, "y": x * (2 * arm - 1) + noise}))
    assert "in each level of arm, and its own slope on" in text


def test_repeated_rows_of_few_people_are_no_evidence(rng):
    person = np.arange(400) // 100
    columns = {"arm": person % 2, "y": rng.normal(size=400) * 3 ** (person % 2)}
    assert discover(columns).scales
    assert not discover(columns, People(person)).scales


@pytest.mark.parametrize(("town_count", "row_count"), [(2, 80), (5, 200), (12, 3000)])
def test_unnamed_clusters_become_a_category(town_count, row_count, rng):
    towns = rng.integers(town_count, size=row_count)
    centers = np.column_stack([rng.permutation(town_count), rng.permutation(town_count)])
    x, y = (centers[towns] * [1, 300] + rng.normal(0, [0.04, 12], (row_count, 2))).T
    discovered = discover({"fare": rng.lognormal(size=row_count), "x": x, "y": y})
    assert sorted(get_texts(discovered)) == [f"{n} has its own scale in each of the clusters of x and y" for n in "xy"]
    assert (
        len(set(zip(towns, discovered.values[:, 3], strict=True))) == len(discovered.features[3].levels) == town_count
    )
    assert len(discover({"town": towns, "x": x, "y": y}).features) == 3


@pytest.mark.parametrize(("spread", "expected_count"), [(0.8, 0), (0.05, 1)])
def test_classes_of_the_target_have_a_scale_only_if_they_hardly_overlap(rng, spread, expected_count):
    label = rng.integers(4, size=200)
    columns = {"label": label, "y": label + rng.normal(0, spread, 200)}
    assert len(discover(columns).scales) == 1
    assert len(discover(columns, target=0).scales) == expected_count


def test_clusters_of_different_magnitudes_in_one_column_stay_apart(rng):
    groups = rng.integers(4, size=200)
    amounts = np.array([2, 15, 120, 4000])[groups] * rng.lognormal(0, 0.08, 200)
    discovered = discover({"km": rng.gamma(3, 9, 200), "amount": amounts})
    assert get_texts(discovered) == ["amount has its own scale in each of the clusters of amount"]
    np.testing.assert_array_equal(discovered.values[:, 2], groups)


@pytest.mark.parametrize("seed", range(5))
def test_random_means_of_two_crossed_categories_are_one_scale(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(2, 5, 2)
    columns = {name: rng.integers(size, size=300) for name, size in zip("abc", [*shape, 3], strict=True)}
    # Cyclic shifts keep each category alone from separating the means.
    ranks = (columns["a"] + columns["b"]) % shape.max() * shape.min() + columns["ab"[shape.argmin()]]
    columns["amount"] = 2.0**ranks * rng.lognormal(0, 0.05, 300)
    assert get_texts(discover(columns)) == ["amount has its own scale in each level of a and b"]
