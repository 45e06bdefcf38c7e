"""Explicit keys for network weights, so that renaming an attribute never changes a file format."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from torch import Tensor, nn


class StoredModule(nn.Module):
    """A module whose `state_dict` and `load_state_dict` use `stored_keys` instead of attribute names."""

    stored_keys: ClassVar[Mapping[str, str]]
    """The key of each submodule, parameter and buffer, by attribute name. `state_dict` raises if one is absent."""

    def __init__(self) -> None:
        super().__init__()
        self.register_state_dict_post_hook(_rename_to_keys)
        self.register_load_state_dict_pre_hook(_rename_to_attributes)


def declare_keys(unchanged: str, /, **renamed: str) -> dict[str, str]:
    """Build `stored_keys` from the space-separated keys that equal their attribute, and `attribute="key"` pairs."""
    return {key: key for key in unchanged.split()} | renamed


def _rename_to_keys(module: StoredModule, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    _rename_entries(state, prefix, lambda attribute: module.stored_keys[attribute])


def _rename_to_attributes(module: StoredModule, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    attributes = {key: attribute for attribute, key in module.stored_keys.items()}
    _rename_entries(state, prefix, lambda key: attributes.get(key, key))


def _rename_entries(state: dict[str, Tensor], prefix: str, rename: Callable[[str], str]) -> None:
    """Apply `rename` in place to the path component that follows `prefix` in the names of `state`."""
    renamed = {}
    for name in [name for name in state if name.startswith(prefix)]:
        component, separator, remainder = name.removeprefix(prefix).partition(".")
        renamed[prefix + rename(component) + separator + remainder] = state.pop(name)
    state.update(renamed)
