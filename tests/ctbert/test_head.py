import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from ctsyn_core.ctbert.finetune import LinearProbe
from ctsyn_core.ctbert.head import compute_query_logits
from ctsyn_core.ctbert.network import CTBert, CTBertConfig
from ctsyn_core.resources import RESOURCE_DIRECTORY
from ctsyn_core.training.trainer import create_generator


def test_query_logits_match_scikit_learn_logistic_regression():
    features, classes = torch.randn(40, 5, generator=create_generator(0)) / 2, torch.arange(30) % 3
    expected = LogisticRegression(tol=1e-8).fit(features[:30], classes).predict_proba(features[30:])
    np.testing.assert_allclose(compute_query_logits(features, classes).softmax(1), expected, atol=0.01)


@torch.no_grad()
def test_binary_probe_has_same_regularization_as_pretraining_head(encode_parcels):
    network, (vocabulary, cells) = CTBert(CTBertConfig(), create_generator(0)), encode_parcels(40)
    table, classes = network.embed_vocabulary(vocabulary), torch.arange(20) % 2
    probe = LinearProbe(network, table, cells[:20], classes, create_generator(0))
    expected = compute_query_logits(network.compute_head_inputs(table, cells, probe.scales), classes).softmax(1)
    np.testing.assert_allclose(probe.compute_logits(cells[20:]).softmax(1), expected, atol=0.01)


@pytest.mark.parametrize("objective", ["contrastive", "masked"])
def test_shipped_head_assigns_larger_scale_to_predictive_column(encode_parcels, objective):
    network = CTBert.load(RESOURCE_DIRECTORY / "checkpoints" / f"ctbert-{objective}.safetensors")
    vocabulary, cells = encode_parcels(30)
    classes = cells[:, 0].long()
    cells[:, 0], cells[:, 3] = torch.nan, torch.randn(30, generator=create_generator(0))
    scales = network.head.predict_scales(vocabulary, cells, classes).axes
    assert scales[1] > 1.5 * scales[3]
