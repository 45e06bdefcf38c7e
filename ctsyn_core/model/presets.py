"""Network sizes and sampler settings."""

from typing import Literal

from ctsyn_core.serialization.keys import StoredModel, stored_as


class NetworkPreset(StoredModel):
    """Files contain their preset, so each size has an upper bound: a damaged file cannot exhaust memory."""

    queries: int = stored_as("queries", ge=0, le=64)
    """The number of learned latent queries, as in the paper; 0 for one latent per column."""
    latent_width: int = stored_as("latent_width", ge=1, le=128)
    coder_width: int = stored_as("coder_width", ge=16, le=512, multiple_of=16)
    coder_layers: int = stored_as("coder_layers", ge=1, le=8)
    width: int = stored_as("width", ge=16, le=1024, multiple_of=16)
    layers: int = stored_as("layers", ge=1, le=24)
    heads: int = stored_as("heads", ge=1, le=16)
    expansion: int = stored_as("expansion", ge=1, le=4)
    sampler: Literal["ddpm", "multistep"] = stored_as("sampler")
    sampler_steps: int = stored_as("sampler_steps", ge=2, le=1000)

    @property
    def architecture(self) -> str:
        return "paper" if self.queries else "compact"


PRESETS = {
    "compact": NetworkPreset(
        queries=0,
        latent_width=12,
        coder_width=48,
        coder_layers=1,
        width=48,
        layers=3,
        heads=3,
        expansion=2,
        sampler="multistep",
        sampler_steps=6,
    ),
    "paper": NetworkPreset(
        queries=16,
        latent_width=64,
        coder_width=256,
        coder_layers=2,
        width=768,
        layers=12,
        heads=12,
        expansion=4,
        sampler="ddpm",
        sampler_steps=250,
    ),
}
