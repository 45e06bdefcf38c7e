import pandas as pd


def test_interleaved_and_drop_first_groups_stay_exclusive(fit_copula, rng):
    groups = [pd.get_dummies(rng.choice(list("abcd"), 100), prefix=name, drop_first=name == "v") for name in "uv"]
    rows = pd.concat(groups, axis=1).sample(frac=1, axis=1, random_state=0).assign(kg=rng.normal(70, 9, 100))
    synthetic = fit_copula(rows).sample()
    assert (synthetic.filter(like="u_").sum(axis=1) == 1).all()
    assert set(synthetic.filter(like="v_").sum(axis=1)) == {0, 1}
