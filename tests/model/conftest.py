import pytest
import torch

from ctsyn_core.model.backbone import Backbone
from ctsyn_core.resources import RESOURCE_DIRECTORY


@pytest.fixture
def generator():
    return torch.Generator().manual_seed(0)


@pytest.fixture
def backbone():
    return Backbone.load(RESOURCE_DIRECTORY / "checkpoints" / "compact.safetensors")
