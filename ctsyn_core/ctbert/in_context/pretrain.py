"""Pre-training of the in-context head."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Generator, Tensor
from torch.nn.functional import cross_entropy

from ctsyn_core.ctbert.in_context.episodes import EpisodeSampler, InContextEpisode
from ctsyn_core.ctbert.in_context.network import InContextHead, compute_logits
from ctsyn_core.model.embedding.text_encoder import TEXT_EMBEDDING_WIDTH
from ctsyn_core.training.corpus.corpus import Corpus
from ctsyn_core.training.trainer import (
    PretrainingRun,
    TrainingStage,
    create_accelerator,
    create_generator,
    run_training,
    spawn_numpy_generator,
)

HEAD_STEP_COUNT = 4000
EPISODES_PER_STEP = 4
TEXT_DROPOUT = 0.3
RANKING_LOSS_WEIGHT = 3.0
MAX_VALIDATION_EPISODES = 200


def pretrain_head(corpus: Corpus, step_count: int | None, output_path: Path, run: PretrainingRun) -> bool:
    """Write the head to `output_path`, or return False if `run.timeout_minutes` expires first. Uses the CPU only."""
    run, step_count = replace(run, device="cpu"), step_count or HEAD_STEP_COUNT
    head, (training_tables, validation_tables) = InContextHead(create_generator(run.seed)), corpus.split_tables()
    training = EpisodeSampler(corpus, training_tables, augment=True)
    validation = EpisodeSampler(corpus, validation_tables, augment=False)

    def compute_loss(batch_index: int, generator: Generator) -> Tensor:
        masks = (torch.rand(EPISODES_PER_STEP, TEXT_EMBEDDING_WIDTH, generator=generator) >= TEXT_DROPOUT).float()
        rng = spawn_numpy_generator(generator)
        losses = [_compute_episode_loss(head, training.sample(rng), mask / (1 - TEXT_DROPOUT)) for mask in masks]
        return torch.stack(losses).mean()

    def compute_validation_loss() -> float:
        seeds = range(min(MAX_VALIDATION_EPISODES, 1 + step_count // 8))
        episodes = (validation.sample(np.random.default_rng(seed)) for seed in seeds)
        return float(torch.stack([_compute_episode_loss(head, episode, 1.0) for episode in episodes]).mean())

    name = "Pre-training CT-BERT's in-context head"
    stage = TrainingStage("CT-BERT, head", name, head, step_count, 6e-3, compute_loss, compute_validation_loss)
    return run_training(head, [stage], run, create_accelerator(run), lambda: head.save(output_path))


def _compute_episode_loss(head: InContextHead, episode: InContextEpisode, text_mask: Tensor | float) -> Tensor:
    """Cross-entropy plus a smooth 1 - AUC. Cross-entropy alone neglects the ranking in tasks with weak effects."""
    weights, intercepts = head(episode.task, text_mask)
    logits = compute_logits(episode.task, weights, intercepts, episode.query)
    class_count = logits.shape[-1]
    classes = torch.arange(logits.shape[0] * logits.shape[1]) % class_count
    scores = (logits - logits.mean(-1, keepdim=True)).unflatten(1, (-1, class_count))  # (sets, rows, true, predicted)
    scores = scores / (scores.std((1, 2, 3), keepdim=True) + 0.02)
    margins = scores.diagonal(dim1=2, dim2=3)[:, :, None, None] - scores[:, None]
    ranking_loss = (-3 * margins).sigmoid().mean((0, 1, 2))[~torch.eye(class_count, dtype=torch.bool)].mean()
    return cross_entropy(logits.flatten(0, 1), classes) + RANKING_LOSS_WEIGHT * ranking_loss
