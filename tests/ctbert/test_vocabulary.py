from typing import get_args

import pytest
import torch

from ctsyn_core.ctbert.vocabulary import UNPOOLED_TOKEN_COUNT, Pooling, TokenPooler, pad_embeddings
from ctsyn_core.model.embedding.text_encoder import TEXT_EMBEDDING_WIDTH
from ctsyn_core.training.trainer import create_generator


@pytest.mark.parametrize("pooling", get_args(Pooling))
def test_pooler_ignores_padding(pooling):
    generator = create_generator(0)
    short, long = (torch.randn(length, TEXT_EMBEDDING_WIDTH, generator=generator) / 20 for length in (2, 7))
    pooler = TokenPooler(pooling, 8, generator)
    expected = pooler(pad_embeddings([short]))
    assert expected.shape == (1, UNPOOLED_TOKEN_COUNT if pooling == "none" else 1, 8)
    torch.testing.assert_close(pooler(pad_embeddings([short, long]))[:1], expected, atol=1e-4, rtol=0)
