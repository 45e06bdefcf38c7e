from copy import deepcopy
from typing import ClassVar

import pytest
import torch
from torch import nn

from ctsyn_core.serialization.stored_module import StoredModule


class Layer(StoredModule):
    stored_keys: ClassVar = {"first": "second", "second": "first", "scale": "gain"}

    def __init__(self):
        super().__init__()
        self.first, self.second, self.scale = nn.Linear(1, 2), nn.Linear(2, 3), nn.Parameter(torch.rand(4))


def test_nested_module_round_trips_under_its_stored_keys():
    source, destination = (nn.Sequential(Layer(), Layer()) for _ in range(2))
    state = deepcopy(source).state_dict()
    assert torch.equal(state["1.second.weight"], source[1].first.weight)
    assert torch.equal(state["0.gain"], source[0].scale)
    destination.load_state_dict(state)
    assert all(map(torch.equal, source.parameters(), destination.parameters(), strict=True))


def test_state_dict_rejects_attribute_without_stored_key():
    layer = Layer()
    layer.undeclared = nn.Linear(1, 1)
    with pytest.raises(KeyError, match="undeclared"):
        layer.state_dict()
