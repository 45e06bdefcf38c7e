import math

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

from ctsyn_core.ctbert.network import CTBert, CTBertConfig
from ctsyn_core.ctbert.objectives import (
    CONTRASTIVE_TEMPERATURE,
    compute_masked_loss,
    compute_supcon_loss,
    sample_column_subsets,
)
from ctsyn_core.training.trainer import create_generator


def test_supcon_loss_matches_definition():
    embeddings, classes = torch.randn(6, 4, generator=create_generator(0)), [0, 1, 0, 1, 1, 0]
    normalized, expected = normalize(embeddings), []
    for i in range(6):
        weights = {j: math.exp(normalized[i] @ normalized[j] / CONTRASTIVE_TEMPERATURE) for j in range(6) if j != i}
        psi = [-math.log(weights[j] / sum(weights.values())) for j in weights if classes[j] == classes[i]]
        expected.append(np.mean(psi))
    assert compute_supcon_loss(embeddings, torch.tensor(classes)).item() == pytest.approx(np.mean(expected), rel=1e-5)


def test_column_subsets_contain_target_and_distinct_inputs():
    indices = sample_column_subsets(torch.zeros(200, 9), 4, create_generator(0))
    assert (indices[:, 0] == 0).all()
    assert all(len(set(row)) == 5 for row in indices.tolist())
    assert indices[:, 1:].unique().tolist() == list(range(1, 9))


def test_masked_loss_beats_baseline_only_for_dependent_columns(encode_parcels):
    vocabulary, dependent_cells = encode_parcels(3500)
    independent_cells = torch.tensor(np.random.default_rng(0).permuted(dependent_cells.numpy(), axis=0))

    def train_and_validate(cells):
        network, generator = CTBert(CTBertConfig(width=16), create_generator(0)), create_generator(1)
        optimizer = torch.optim.Adam(network.parameters(), 5e-3)
        for batch in cells[:2560].split(32):
            optimizer.zero_grad()
            compute_masked_loss(network, network.embed_vocabulary(vocabulary), batch, generator).backward()
            optimizer.step()
        return compute_masked_loss(network, network.embed_vocabulary(vocabulary), cells[2560:], generator).item()

    assert train_and_validate(dependent_cells) < -0.15
    assert train_and_validate(independent_cells) > -0.01
