"""Layers shared by all networks. Weights are initialized from an explicit random generator."""

import math
from typing import ClassVar

import torch
from torch import Generator, Tensor, nn
from torch.nn.functional import gelu, layer_norm, scaled_dot_product_attention

from ctsyn_core.serialization.stored_module import StoredModule, declare_keys

NOISE_EMBEDDING_WIDTH = 16


class Linear(nn.Linear):
    def __init__(self, in_features: int, out_features: int, generator: Generator, gain: float = 1.0) -> None:
        super().__init__(in_features, out_features)
        nn.init.normal_(self.weight, std=gain / math.sqrt(in_features), generator=generator)
        nn.init.zeros_(self.bias)

    def reset_parameters(self) -> None:
        """Skip the default initialization, which consumes the global random state."""


def create_feed_forward(width: int, generator: Generator) -> nn.Sequential:
    return nn.Sequential(Linear(width, width, generator), nn.SiLU(), Linear(width, width, generator, gain=0.5))


def create_random_parameter(*shape: int, generator: Generator, scale: float = 1.0) -> nn.Parameter:
    return nn.Parameter(torch.randn(shape, generator=generator) * scale)


def apply_layer_norm(tokens: Tensor) -> Tensor:
    return layer_norm(tokens, tokens.shape[-1:])


def embed_noise_level(sigma: Tensor) -> Tensor:
    """Map `(rows,)` noise levels to `(rows, NOISE_EMBEDDING_WIDTH)` sinusoidal features."""
    angles = sigma.log()[:, None] * torch.logspace(-1, 0.4, NOISE_EMBEDDING_WIDTH // 2, device=sigma.device)
    return torch.cat([angles.sin(), angles.cos()], dim=1)


class TransformerBlock(StoredModule):
    """A pre-LayerNorm transformer layer with a GeGLU feed-forward network and no positional encoding."""

    stored_keys: ClassVar = declare_keys("query key_value", output="merge", up="widen", down="narrow")

    def __init__(self, width: int, heads: int, expansion: int, generator: Generator) -> None:
        super().__init__()
        self.heads = heads
        self.query = Linear(width, width, generator)
        self.key_value = Linear(width, 2 * width, generator)
        self.output = Linear(width, width, generator, gain=0.1)
        self.up = Linear(width, 2 * expansion * width, generator)
        self.down = Linear(expansion * width, width, generator, gain=0.1)

    def forward(
        self, tokens: Tensor, context: Tensor | None = None, bias: Tensor | None = None, adaln: Tensor | None = None
    ) -> Tensor:
        """Update `(rows, tokens, width)` `tokens`, which attend to each other and to `(rows, any, width)` `context`.

        `bias` is added to the attention logits. `adaln` `(rows, 1, 2 * width)` is the adaptive scale and shift.
        """
        normalized = apply_layer_norm(tokens)
        sources = normalized if context is None else torch.cat([normalized, apply_layer_norm(context)], dim=1)
        projections = self.query(normalized), *self.key_value(sources).chunk(2, dim=-1)
        query, key, value = (tensor.unflatten(-1, (self.heads, -1)).transpose(1, 2) for tensor in projections)
        attended = scaled_dot_product_attention(query, key, value, attn_mask=bias)
        tokens = tokens + self.output(attended.transpose(1, 2).flatten(2))

        normalized = apply_layer_norm(tokens)
        if adaln is not None:
            scale, shift = adaln.chunk(2, dim=-1)
            normalized = torch.addcmul(shift, normalized, 1 + scale)
        value, gate = self.up(normalized).chunk(2, dim=-1)
        return tokens + self.down(value * gelu(gate.contiguous()))
