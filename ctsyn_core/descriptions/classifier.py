"""A logistic regression from a description's embeddings to its meaning. `benchmarks/descriptions` fits it."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.functional import normalize

from ctsyn_core.model.embedding.language_model import load_language_model, locate_language_model
from ctsyn_core.model.embedding.text_encoder import TEXT_EMBEDDING_WIDTH, embed_tokens
from ctsyn_core.model.torch_modes import use_default_torch_modes
from ctsyn_core.progress import ignore_progress

WEIGHTS_PATH = Path(__file__).with_name("role_weights.safetensors")
"""For each meaning, its coefficients followed by its intercept."""
_POSITION_DECAY = 0.6


@lru_cache(maxsize=32)  # The app infers the whole card again after each edit.
@use_default_torch_modes()
def classify_descriptions(descriptions: tuple[str, ...]) -> list[dict[str, float]]:
    """For each of `descriptions`, return the probability of each meaning: "quantity", or a `ColumnRole`."""
    weights, features = load_file(WEIGHTS_PATH), extract_features(descriptions)
    logits = torch.stack([features @ row[:-1] + row[-1] for row in weights.values()], dim=1)
    return [dict(zip(weights, probabilities, strict=True)) for probabilities in logits.softmax(1).tolist()]


def extract_features(descriptions: Sequence[str]) -> Tensor:
    """Return `(descriptions, 7 * TEXT_EMBEDDING_WIDTH)`.

    A sentence embedding mostly encodes the topic, which "patient number" shares with "number of patients". The
    tokens at both ends, and the context-free embeddings of the leading words, encode what the phrase denotes.
    """
    tokenizer, network = load_language_model(locate_language_model(ignore_progress), TEXT_EMBEDDING_WIDTH)
    vocabulary, rows = network.get_parameter("embeddings.word_embeddings.weight"), []
    for description, tokens in zip(descriptions, embed_tokens(descriptions), strict=True):
        words = normalize(vocabulary[tokenizer.encode(description).ids[1:-1]])
        leading_words = _POSITION_DECAY ** torch.arange(len(words)) @ words
        ends = normalize(tokens[[0, 1, -2, -1]] - tokens.mean(0)) / 2
        rows.append(torch.cat([normalize(torch.stack([tokens.mean(0), words.sum(0), leading_words])), ends]).flatten())
    return torch.stack(rows)
