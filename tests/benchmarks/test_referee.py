import importlib
import json
import pkgutil
import sys

import numpy as np
import pandas as pd
import pytest

import benchmarks
from benchmarks.referee.__main__ import main
from benchmarks.referee.membership import score_membership
from benchmarks.referee.private_methods import BIN_COUNT, compute_rho, fit_private_bins

OPTIONAL_LIBRARIES = {"arfpy", "catboost", "matplotlib", "sdmetrics", "sdv", "xgboost"}


@pytest.mark.parametrize("name", [module.name for module in pkgutil.walk_packages(benchmarks.__path__, "benchmarks.")])
def test_benchmark_module_imports(name):
    try:
        module = importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name not in OPTIONAL_LIBRARIES:
            raise
        pytest.skip(f"{error.name} is not installed")
    assert module.__doc__


def test_referee_scores_training_rows_as_copies_and_members(tmp_path, monkeypatch, capsys):
    pytest.importorskip("catboost")
    pytest.importorskip("xgboost")
    rng = np.random.default_rng(0)
    length = rng.normal(size=240)
    rows = pd.DataFrame({"length": length, "mass": length + rng.normal(size=240), "depth": rng.normal(size=240)})
    columns = {name: {"type": "numerical"} for name in rows} | {"size": {"type": "categorical"}}
    rows.assign(size=np.where(length > 0, "large", "small")).to_csv(tmp_path / "parcels.csv", index=False)
    (tmp_path / "parcels.json").write_text(json.dumps({"target": "size", "task": "classification", "columns": columns}))
    options = ["--data", str(tmp_path), "--out", str(tmp_path / "out"), "--shots", "30", "--methods", "real", "ctsyn"]
    monkeypatch.setattr(sys, "argv", ["referee", "all", *options])
    main()
    real, ctsyn = (json.loads((tmp_path / "out" / name / "parcels-30-0.json").read_text()) for name in options[-2:])
    assert (real["copies"], ctsyn["copies"]) == (1, 0)
    assert real["member"] > max(0.8, ctsyn["member"])
    assert ctsyn["auc"] > 0.8
    assert "exposed" in capsys.readouterr().out


def test_membership_is_at_chance_for_independent_rows():
    scores = score_membership(*np.random.default_rng(0).normal(size=(3, 400, 4)), numeric_count=4)
    assert scores == pytest.approx({"member": 0.5, "exposed": 0.01}, abs=0.06)


@pytest.mark.parametrize("sign", [1, -1])
def test_private_bins_spread_a_long_tail(sign):
    values = pd.Series(sign * np.random.default_rng(0).lognormal(sigma=2, size=2000))
    bins = fit_private_bins(values, values.min(), values.max(), compute_rho(10))
    assert bins.get_values(np.array([0, BIN_COUNT])) == pytest.approx([values.min(), values.max()])
    assert np.bincount(bins.encode(values)).max() < 0.3 * len(values)
