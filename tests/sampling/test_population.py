import numpy as np
import pandas as pd
import pytest

from ctsyn_core import CTSynError, Synthesizer, TableCard
from ctsyn_core.sampling.population import wrap_sample_function

SHARES = {"north": 0.2, "south": 0.25, "east": 0.4, "west": 0.15}


@pytest.fixture
def sample_stated(fit_copula, rng):
    def sample_rows(rows, columns, count=600, **options):
        model = fit_copula(rows, columns=columns)
        generate = wrap_sample_function(model.codec, model.generator, rng)
        return model.sampler.sample_rows(generate, count, rng, **options)

    return sample_rows


def get_shares(column):
    return column.value_counts(normalize=True).to_dict()


def test_shares_move_related_columns(sample_stated, clinic):
    real = clinic(200)
    rows = sample_stated(real, {"sex": {"shares": {"F": 0.9}}})
    assert (rows.sex == "F").mean() == pytest.approx(0.9, abs=0.02)
    assert rows.height.mean() < real.height.mean() - 3


@pytest.mark.parametrize(("mean", "sd"), [(176, 7), (165, None), (None, 5), (200, 14)])
def test_mean_and_sd_are_met(sample_stated, clinic, mean, sd):
    real = clinic(200)
    rows = sample_stated(real, {"height": {"mean": mean, "sd": sd}, "ward": {"levels": list(SHARES), "shares": SHARES}})
    assert rows.height.mean() == pytest.approx(mean or real.height.mean(), abs=0.8)
    assert rows.height.std() == pytest.approx(sd or real.height.std(), rel=0.06 if sd else 0.25)
    assert get_shares(rows.ward) == pytest.approx(SHARES, abs=0.03)
    assert not mean or (rows.weight.mean() - real.weight.mean()) * np.sign(mean - 170) > 2


def test_derived_column_and_blanks(sample_stated, shop):
    rows = sample_stated(shop, {"country": {"shares": {"AT": 0.5}}, "km": {"mean": 30}})
    assert (rows.country == "AT").mean() == pytest.approx(0.5, abs=0.03)
    assert rows.km.mean() == pytest.approx(30, abs=1.5)
    assert rows.km.isna().mean() == pytest.approx(shop.km.isna().mean(), abs=0.08)


@pytest.mark.parametrize(
    "columns", [{"city": {"shares": {"Rome": 0.2}}}, {"country": {"shares": {"IT": 0.2}}}, {"total": {"mean": 5000}}]
)
def test_values_that_a_rule_prevents_raise(sample_stated, shop, columns):
    with pytest.raises(CTSynError, match="disable the rule"):
        sample_stated(shop, columns)


def test_level_without_a_share_or_with_zero_is_absent(sample_stated, clinic):
    rows = sample_stated(clinic(200), {"ward": {"levels": list(SHARES), "shares": {"north": 0}}})
    assert set(rows.ward) == {"south", "east"}


def test_levels_imply_categories_and_nothing_is_inferred(clinic):
    card = TableCard.infer(clinic(200), TableCard(columns={"age": {"levels": list(range(20, 80))}}))
    assert card.columns["age"].type == "categorical"
    assert {(each.shares, each.mean, each.sd) for each in card.columns.values()} == {(None, None, None)}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"shares": {"F": 0.7, "M": 0.6}}, "add up to 1.3"),
        ({"shares": {"F": 0.2, "M": 0.3}}, "add up to 0.5"),
        ({"shares": {"female": 0.5}}, 'share for "female"'),
        ({"sd": 0}, "greater than 0"),
        ({"mean": 5, "max": 4}, "outside"),
    ],
)
def test_invalid_statements_raise(clinic, keys, message):
    with pytest.raises(CTSynError, match=message):
        TableCard.infer(clinic(50), TableCard(columns={"sex": keys}))


def test_saved_model_with_conditions(clinic):
    card = TableCard(columns={"ward": {"levels": list(SHARES), "shares": SHARES}, "height": {"mean": 175, "sd": 8}})
    model = Synthesizer.load(Synthesizer().fit(clinic(100), card).to_bytes())
    rows = model.sample(400)
    assert get_shares(rows.ward) == pytest.approx(SHARES, abs=0.03)
    assert (rows.height.mean(), rows.height.std()) == pytest.approx((175, 8), abs=0.4)
    men = model.sample(200, where={"sex": "M"})
    assert men.height.mean() == pytest.approx(rows.height[rows.sex == "M"].mean(), abs=1.5)
    assert (men.ward == "west").mean() == pytest.approx(0.15, abs=0.03)
    assert get_shares(model.sample(40, balance="ward").ward) == dict.fromkeys(SHARES, 0.25)


def test_histories(rng):
    people = pd.DataFrame(
        {"patient": np.arange(100, 160), "sex": rng.choice(["F", "M"], 60), "base": rng.normal(size=60)}
    )
    real = people.merge(pd.DataFrame({"visit": range(4)}), how="cross")
    real["score"] = (50 + 5 * real.pop("base") + rng.normal(size=240)).round(1)
    shares = {"F": 0.7, "M": 0.2, "X": 0.1}
    columns = {"sex": {"levels": list(shares), "shares": shares}, "score": {"mean": 53}}
    rows = Synthesizer().fit(real, TableCard(subject="patient", columns=columns)).sample(600)
    assert get_shares(rows.sex) == pytest.approx(shares, abs=0.03)
    assert rows.score.mean() == pytest.approx(53, abs=0.5)
    assert rows.groupby("patient").sex.nunique().max() == 1


def test_private_model(clinic):
    columns = {"ward": {"levels": list(SHARES), "shares": SHARES}, "age": {"min": 18, "max": 90, "mean": 40}}
    rows = Synthesizer(epsilon=3).fit(clinic(300)[list(columns)], TableCard(columns=columns)).sample(500)
    assert get_shares(rows.ward) == pytest.approx(SHARES, abs=0.03)
    assert rows.age.mean() == pytest.approx(40, abs=1.5)
