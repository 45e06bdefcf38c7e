import os
import socket
import subprocess
import sys

import pandas as pd
import pytest
import torch

from ctsyn_core import CTSynError, Synthesizer
from ctsyn_core.cli import run_cli
from ctsyn_core.model.backbone import Backbone
from ctsyn_core.model.presets import PRESETS, NetworkPreset
from ctsyn_core.training.corpus.corpus import Corpus, CorpusTable
from ctsyn_core.training.pretrain import stages


@pytest.fixture(autouse=True)
def shorten_validation(monkeypatch):
    monkeypatch.setattr(stages, "VALIDATION_EPISODE_COUNT", 2)


@pytest.fixture(scope="module")
def corpus_path(tmp_path_factory, clinic):
    path = tmp_path_factory.mktemp("corpus") / "tables.corpus"
    Corpus.from_tables(CorpusTable.from_frame(str(seed), clinic(150, seed), None) for seed in range(3)).save(path)
    return path


def build_arguments(corpus_path, output_path, *options):
    return ["pretrain", str(corpus_path), "--out", str(output_path), "--steps", "6", "--cpu", *options]


def run_pretraining(corpus_path, output_path, *options):
    """Return the weights, or None if the run timed out."""
    assert run_cli(build_arguments(corpus_path, output_path, *options)) == 0
    return Backbone.load(output_path).state_dict() if output_path.exists() else None


def test_resumed_run_gives_identical_weights_without_language_model(corpus_path, tmp_path, monkeypatch):
    monkeypatch.setenv("CTSYN_LANGUAGE_MODEL", str(tmp_path))
    expected, timeout_count = run_pretraining(corpus_path, tmp_path / "uninterrupted"), 0
    while (actual := run_pretraining(corpus_path, tmp_path / "resumed", "--minutes", "0")) is None:
        timeout_count += 1
    assert timeout_count > 6
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["resumed", "uninterrupted"]


def test_resume_rejects_different_seed(corpus_path, tmp_path, capsys):
    run_pretraining(corpus_path, tmp_path / "weights", "--minutes", "0")
    assert run_cli(build_arguments(corpus_path, tmp_path / "weights", "--seed", "1")) == 1
    assert "different --model, --seed or --steps" in " ".join(capsys.readouterr().err.split())


def test_paper_preset_skips_priors_and_its_checkpoint_can_be_finetuned(
    corpus_path, tmp_path, clinic, monkeypatch, capsys
):
    small_sizes = {"width": 48, "layers": 1, "coder_width": 32, "sampler_steps": 4}
    monkeypatch.setitem(PRESETS, "paper", NetworkPreset.model_validate(PRESETS["paper"].model_dump() | small_sizes))
    run_pretraining(corpus_path, tmp_path / "weights", "--model", "paper")
    output = "".join(capsys.readouterr())
    assert "diffusion model, step 6" in output
    assert "prior, step" not in output
    rows = clinic(40)
    samples = Synthesizer(checkpoint=tmp_path / "weights", steps=2).fit(rows).sample(5)
    pd.testing.assert_series_equal(samples.dtypes, rows.dtypes)
    with pytest.raises(CTSynError, match="is a CTSyn corpus"):
        Synthesizer(checkpoint=corpus_path).fit(rows)


def test_second_process_contributes_gradients(corpus_path, tmp_path):
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        port = listener.getsockname()[1]
    script = (
        "from ctsyn_core.training.pretrain import stages; from ctsyn_core.cli import main; "
        "stages.VALIDATION_EPISODE_COUNT = 2; main()"
    )
    command = [sys.executable, "-c", script, *build_arguments(corpus_path, tmp_path / "distributed")]
    environment = os.environ | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": "2"}
    environment["OMP_NUM_THREADS"] = "1"
    if sys.platform == "linux":
        environment["GLOO_SOCKET_IFNAME"] = "lo"
    processes = [subprocess.Popen(command, env=environment | {"RANK": rank, "LOCAL_RANK": rank}) for rank in "01"]
    try:
        assert [process.wait(180) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    single = run_pretraining(corpus_path, tmp_path / "single")
    distributed = Backbone.load(tmp_path / "distributed").state_dict()
    assert all(weight.isfinite().all() for weight in distributed.values())
    # Both runs start from the same weights and take six small steps, on different batches.
    assert 1e-4 < (single["transformer.head.weight"] - distributed["transformer.head.weight"]).abs().max() < 0.1
