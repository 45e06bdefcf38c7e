import numpy as np
import torch

from ctsyn_core.ctbert.in_context.episodes import EpisodeSampler
from ctsyn_core.ctbert.in_context.network import InContextHead
from ctsyn_core.ctbert.in_context.pretrain import pretrain_head
from ctsyn_core.training.trainer import PretrainingRun, create_generator


def test_episode_has_every_class_and_disjoint_support_and_query_rows(corpus):
    sampler = EpisodeSampler(corpus, corpus.tables, augment=True)
    for seed in range(30):
        episode = sampler.sample(np.random.default_rng(seed))
        task, class_count = episode.task, len(episode.task.class_embeddings)
        assert task.classes.unique().tolist() == list(range(class_count))
        assert episode.query.shape[1] % class_count == 0
        assert not (task.support[:, :, None] == episode.query[:, None]).all(-1).any()


def test_resumed_run_writes_identical_trained_head(corpus, tmp_path):
    def run_pretraining(name, timeout_minutes=None):
        run = PretrainingRun(tmp_path / f"{name}.state", timeout_minutes=timeout_minutes)
        return pretrain_head(corpus, 3, tmp_path / name, run)

    assert run_pretraining("uninterrupted")
    assert not run_pretraining("resumed", timeout_minutes=0)
    assert run_pretraining("resumed")
    assert (tmp_path / "uninterrupted").read_bytes() == (tmp_path / "resumed").read_bytes()
    trained, initial = InContextHead.load(tmp_path / "resumed"), InContextHead(create_generator(0))
    assert not torch.allclose(trained.output.bias, initial.output.bias)
