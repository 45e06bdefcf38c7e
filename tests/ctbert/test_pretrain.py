import pytest
import torch

from ctsyn_core import CTBertClassifier
from ctsyn_core.ctbert.episodes import TaskSampler
from ctsyn_core.ctbert.network import CTBertConfig
from ctsyn_core.ctbert.pretrain import pretrain_ctbert
from ctsyn_core.training.trainer import PretrainingRun, create_generator


def test_task_has_consistent_level_indices_and_every_class_in_support_set(corpus):
    sampler = TaskSampler(corpus.tables, lambda texts: list(corpus.get_embeddings(texts)[:, None]), 0.3)
    for seed in range(30):
        task = sampler.sample(create_generator(seed), 0.5)
        _, levels = task.vocabulary.split_cells(task.cells)
        rows, columns = levels.nonzero(as_tuple=True)
        assert torch.equal(task.vocabulary.level_columns[levels[rows, columns] - 1], columns)
        assert task.inputs[:, 0].isnan().all()
        assert set(task.classes[: task.support_count].tolist()) == set(task.classes[task.support_count :].tolist())


@pytest.mark.parametrize(("objective", "pooling"), [("masked", "average"), ("contrastive", "attention")])
def test_resumed_run_writes_identical_usable_checkpoint(corpus, clinic, tmp_path, objective, pooling):
    def run_pretraining(name, timeout_minutes=None):
        run = PretrainingRun(tmp_path / f"{name}.state", timeout_minutes=timeout_minutes, device="cpu")
        config = CTBertConfig(width=16, pooling=pooling)
        return pretrain_ctbert(corpus, objective, 3, tmp_path / name, run, config=config)

    assert run_pretraining("uninterrupted")
    assert not run_pretraining("resumed", timeout_minutes=0)
    assert run_pretraining("resumed")
    assert (tmp_path / "uninterrupted").read_bytes() == (tmp_path / "resumed").read_bytes()
    assert not list(tmp_path.glob("*.state"))
    rows = clinic(150)
    X, y = rows.drop(columns="outcome"), rows["outcome"]
    assert CTBertClassifier(checkpoint=tmp_path / "resumed").fit(X[:80], y[:80]).score(X[80:], y[80:]) > 0.75
