"""Embedding of descriptions, names and labels with the frozen language model."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ctsyn_core.model.embedding.language_model import load_language_model, locate_language_model
from ctsyn_core.progress import ProgressCallback, ProgressUpdate, ignore_progress

TOKENS_PER_TEXT_BATCH = 192  # attention is quadratic in this
TEXT_EMBEDDING_WIDTH = 384


def embed_texts(texts: Sequence[str], progress: ProgressCallback = ignore_progress) -> Tensor:
    """Return `(texts, TEXT_EMBEDDING_WIDTH)`: the normalized mean of each text's token embeddings."""
    distinct = sorted(set(texts))
    means = {text: tokens.mean(0) for text, tokens in zip(distinct, embed_tokens(distinct, progress), strict=True)}
    return normalize(torch.stack([means[text] for text in texts]), dim=1)


def embed_tokens(texts: Sequence[str], progress: ProgressCallback = ignore_progress) -> Iterator[Tensor]:
    """Yield `(tokens, TEXT_EMBEDDING_WIDTH)` for each of `texts`."""
    tokenizer, network = load_language_model(locate_language_model(progress), TEXT_EMBEDDING_WIDTH)
    batch, token_count = [], 0
    for index, text in enumerate(texts, 1):
        batch.append(tokenizer.encode(text).ids)
        if (token_count := token_count + len(batch[-1])) >= TOKENS_PER_TEXT_BATCH or index == len(texts):
            progress(ProgressUpdate("Embedding the descriptions", (index - len(batch)) / len(texts)))
            yield from _encode_sequences(network, batch)
            batch, token_count = [], 0


def _encode_sequences(network: torch.nn.Module, sequences: list[list[int]]) -> Sequence[Tensor]:
    """Run `sequences` of token IDs as one, under a block-diagonal attention mask, so no time is spent on padding."""
    lengths = list(map(len, sequences))
    ids, positions = torch.cat(list(map(torch.tensor, sequences))), torch.cat(list(map(torch.arange, lengths)))
    mask = torch.block_diag(*(torch.ones(length, length) for length in lengths)).log()
    inputs = {"input_ids": ids, "position_ids": positions, "token_type_ids": 0 * ids, "attention_mask": mask[None]}
    return network(**{name: tensor[None] for name, tensor in inputs.items()}).last_hidden_state[0].split(lengths)
