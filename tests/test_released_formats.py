"""Files in `tests/formats` were written by released versions. They are never edited or written again."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from scipy.stats import ks_2samp

from ctsyn_core import Synthesizer, read_table
from ctsyn_core.cli import run_cli

FORMATS = Path(__file__).parent / "formats"
MODEL_NAMES = ["model_v1", "model_v2", "all_types_v2", "paper_preset_v2"]


def compute_distance(actual, expected):
    """Return the Kolmogorov-Smirnov distance of two encoded features, with missing values as the lowest."""
    return ks_2samp(actual.fillna(-1e18), expected.fillna(-1e18), method="asymp").statistic


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_released_model_samples_the_same_distribution(name):
    model = Synthesizer.load(FORMATS / f"{name}.ctsyn", device="cpu")
    expected_rows, actual_rows = read_table(FORMATS / f"{name}_rows.csv"), model.sample(400, seed=1)
    assert list(actual_rows) == list(expected_rows)

    expected, actual = (pd.DataFrame(model.codec.columns.encode(rows)) for rows in (expected_rows, actual_rows))
    standard_error = len(expected) ** -0.5
    assert max(compute_distance(actual[index], expected[index]) for index in expected) < 2.5 * standard_error
    assert (actual.corr("spearman") - expected.corr("spearman")).abs().mean(axis=None) < 1.5 * standard_error
    assert not any(mask.any() for mask in model.codec.find_violations(actual_rows).values())


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_released_model_survives_saving_in_the_current_format(name):
    model = Synthesizer.load(FORMATS / f"{name}.ctsyn", device="cpu")
    reloaded = Synthesizer.load(model.to_bytes(), device="cpu")
    pd.testing.assert_frame_equal(reloaded.sample(20, seed=0), model.sample(20, seed=0))


def test_released_model_keeps_every_rule():
    assert [rule.text for rule in Synthesizer.load(FORMATS / "all_types_v2.ctsyn").codec.rules] == [
        "Exactly one of by_card, by_cash and by_voucher is set",
        "city decides country",
        "total = qty × price",
        "sand, silt and clay add up to 100",
        "The weekday of ordered decides weekday",
        "age decides group, which changes at 20, 60",
        'km is blank exactly when delivery is "pickup"',
        "ordered is never after sent",
        "paid is less than bill",
        "city is never the same as destination",
        "qty <= 18",
    ]


def test_released_training_state_resumes_on_released_corpus(tmp_path, clinic):
    checkpoint = tmp_path / "weights.safetensors"
    shutil.copy(FORMATS / "training_state_v1.state", f"{checkpoint}.state")
    arguments = ["pretrain", str(FORMATS / "corpus_v1.corpus"), "--out", str(checkpoint), "--steps", "6", "--cpu"]
    assert run_cli([*arguments, "--seed", "1"]) == 1, "The stored plan must be read, and it has seed 0."
    assert run_cli(arguments) == 0
    assert list(tmp_path.iterdir()) == [checkpoint]
    assert len(Synthesizer(checkpoint=checkpoint, steps=2).fit(clinic(40)).sample(5)) == 5
