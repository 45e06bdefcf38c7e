"""Cross-table pre-training of CT-BERT by masked table modeling or supervised contrastive learning."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import torch
from torch import Generator, Tensor

from ctsyn_core.ctbert.episodes import TaskSampler
from ctsyn_core.ctbert.model_inputs import TokenEmbedder
from ctsyn_core.ctbert.network import CTBert, CTBertConfig
from ctsyn_core.ctbert.objectives import compute_contrastive_loss, compute_head_loss, compute_masked_loss
from ctsyn_core.ctbert.vocabulary import embed_pooling_inputs
from ctsyn_core.training.corpus.corpus import Corpus
from ctsyn_core.training.trainer import (
    PretrainingRun,
    TrainingStage,
    create_accelerator,
    create_generator,
    run_training,
)

CTBertObjective = Literal["contrastive", "masked"]

CTBERT_STEP_COUNT = 4000
TASKS_PER_STEP = 3
MASKED_ROW_COUNT, CONTRASTIVE_ROW_COUNT = 16, 12
"""The rows of each task that the objective uses. The head's loss uses all rows."""
HEAD_LOSS_WEIGHT = 4.0
SYNTHETIC_TASK_PROBABILITY = 0.35
TEXT_DROPOUT = 0.5
"""Keeps the network from memorizing the corpus's columns."""
MAX_VALIDATION_TASKS = 256


def pretrain_ctbert(
    corpus: Corpus,
    objective: CTBertObjective,
    step_count: int | None,
    output_path: Path,
    run: PretrainingRun,
    *,
    config: CTBertConfig | None = None,
    embed_tokens: TokenEmbedder | None = None,
) -> bool:
    """Write a checkpoint to `output_path`, or return False if `run.timeout_minutes` expires first.

    `corpus` holds average-pooled embeddings. Other poolings need the language model, unless `embed_tokens` is given.
    """
    accelerator, step_count = create_accelerator(run), step_count or CTBERT_STEP_COUNT
    network = CTBert(config or CTBertConfig(), create_generator(run.seed)).to(accelerator.device)

    def embed_corpus_texts(texts: Sequence[str]) -> list[Tensor]:
        if network.config.pooling == "average":
            return list(corpus.get_embeddings(texts)[:, None])
        return embed_pooling_inputs(texts, network.config.pooling)

    training_tables, validation_tables = corpus.split_tables()
    training = TaskSampler(training_tables, embed_tokens or embed_corpus_texts, SYNTHETIC_TASK_PROBABILITY)
    validation = TaskSampler(validation_tables, embed_tokens or embed_corpus_texts)

    def compute_task_loss(sampler: TaskSampler, generator: Generator, dropout: float) -> Tensor:
        task = sampler.sample(generator, dropout)
        table = network.embed_vocabulary(task.vocabulary.to(network.device))
        cells, inputs, classes = (tensor.to(network.device) for tensor in (task.cells, task.inputs, task.classes))
        if objective == "masked":
            loss = compute_masked_loss(network, table, cells[-MASKED_ROW_COUNT:], generator)
        else:
            rows = slice(-CONTRASTIVE_ROW_COUNT, None)
            loss = compute_contrastive_loss(network, table, inputs[rows], classes[rows], generator)
        return loss + HEAD_LOSS_WEIGHT * compute_head_loss(network, table, inputs, classes, task.support_count)

    def compute_loss(batch_index: int, generator: Generator) -> Tensor:
        return torch.stack([compute_task_loss(training, generator, TEXT_DROPOUT) for _ in range(TASKS_PER_STEP)]).mean()

    def compute_validation_loss() -> float:
        seeds = range(min(MAX_VALIDATION_TASKS, 1 + step_count // 8))  # Validation must not dominate a short run.
        return float(torch.stack([compute_task_loss(validation, create_generator(seed), 0) for seed in seeds]).mean())

    key, name = f"CT-BERT, {objective}", f"Pre-training CT-BERT ({objective})"
    stage = TrainingStage(key, name, network, step_count, 2e-3, compute_loss, compute_validation_loss)
    return run_training(network, [stage], run, accelerator, lambda: network.save(output_path))
