from typing import get_args

import pytest
import torch

from ctsyn_core import CTSynError
from ctsyn_core.ctbert.network import CTBert, CTBertConfig
from ctsyn_core.ctbert.vocabulary import Pooling
from ctsyn_core.resources import RESOURCE_DIRECTORY
from ctsyn_core.training.trainer import create_generator


@pytest.mark.parametrize("pooling", get_args(Pooling))
def test_cell_states_are_equivariant_to_column_order(encode_parcels, pooling):
    network, order = CTBert(CTBertConfig(pooling=pooling), create_generator(0)), [2, 3, 0, 1]
    states, permuted_states = (
        network(network.embed_vocabulary(vocabulary), cells, cls_only=False)
        for vocabulary, cells in (encode_parcels(pooling=pooling), encode_parcels(column_order=order, pooling=pooling))
    )
    torch.testing.assert_close(states[:, order], permuted_states, atol=2e-3, rtol=0)
    assert (states[0] - states[1]).abs().max() > 0.1


def test_cls_only_gives_same_row_state(encode_parcels):
    network, (vocabulary, cells) = CTBert(CTBertConfig(), create_generator(0)), encode_parcels()
    table = network.embed_vocabulary(vocabulary)
    torch.testing.assert_close(network(table, cells)[:, 0], network(table, cells, cls_only=False)[:, 0])


def test_shipped_checkpoint_round_trips_byte_for_byte(tmp_path):
    path = RESOURCE_DIRECTORY / "checkpoints" / "ctbert-masked.safetensors"
    CTBert.load(path).save(tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == path.read_bytes()


def test_load_rejects_generator_checkpoint():
    with pytest.raises(CTSynError, match="CT-BERT checkpoint"):
        CTBert.load(RESOURCE_DIRECTORY / "checkpoints" / "compact.safetensors")
