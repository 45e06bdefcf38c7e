"""Immutable records of tensors, which are moved between devices and stored without pickle."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import torch
from torch import Tensor


def stored_tensor(key: str) -> Any:
    """Declare a field of a `TensorRecord` that files hold under `key`."""
    return field(metadata={"key": key})


@dataclass(frozen=True, eq=False)
class TensorRecord:
    """Each field is a tensor or another record."""

    def to(self, device: torch.device) -> Self:
        return replace(self, **{member.name: getattr(self, member.name).to(device) for member in fields(self)})

    def to_tensors(self, prefix: str) -> dict[str, Tensor]:
        tensors: dict[str, Tensor] = {}
        for member in fields(self):
            key, value = f"{prefix}.{member.metadata['key']}", getattr(self, member.name)
            tensors |= value.to_tensors(key) if isinstance(value, TensorRecord) else {key: value}
        return tensors

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor], prefix: str) -> Self:
        def read_field(field_type: Any, key: str) -> Any:
            return tensors[key] if field_type is Tensor else field_type.from_tensors(tensors, key)

        return cls(*(read_field(member.type, f"{prefix}.{member.metadata['key']}") for member in fields(cls)))
