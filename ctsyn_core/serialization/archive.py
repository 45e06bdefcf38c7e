"""The container of checkpoints and models: safetensors, with a JSON header and a checksum. Reading runs no code."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor

from ctsyn_core.errors import CTSynError

_FORMAT_ERRORS = SafetensorError, ValueError, LookupError, TypeError, RuntimeError, AttributeError, ArithmeticError


class Archive(NamedTuple):
    header: Any
    tensors: dict[str, Tensor]
    version: int


def write_archive(kind: str, version: int, header: Any, tensors: Mapping[str, Tensor]) -> bytes:
    tensors = {key: tensor.detach().cpu().contiguous().clone() for key, tensor in tensors.items()}
    metadata = {"kind": kind, "version": version, "header": header, "sha256": _compute_checksum(header, tensors)}
    return safetensors.torch.save(tensors, {"ctsyn": json.dumps(metadata)})


@contextmanager
def read_archive(source: Path | bytes, kind: str, max_version: int, min_version: int = 1) -> Iterator[Archive]:
    """Yield the contents of `source`. An error raised while the caller interprets them reports a damaged file."""
    name = "This file" if isinstance(source, bytes) else str(source)
    try:
        data = source if isinstance(source, bytes) else source.read_bytes()
    except OSError as error:
        raise CTSynError(f"Could not read {name}: {error.strerror}.") from error
    try:
        tensors = safetensors.torch.load(data)
        header_length = int.from_bytes(data[:8], "little")
        metadata = json.loads(json.loads(data[8 : 8 + header_length])["__metadata__"]["ctsyn"])
        if metadata["kind"] != kind:
            raise CTSynError(f"{name} is a CTSyn {metadata['kind']}, but a {kind} is required.")
        if metadata["version"] > max_version:
            raise CTSynError(f"{name} was saved by a newer CTSyn. Upgrade CTSyn to open it.")
        if metadata["version"] < min_version:
            raise CTSynError(f"{name} has the unsupported format version {metadata['version']}. Recreate this {kind}.")
        if metadata["sha256"] != _compute_checksum(metadata["header"], tensors):
            raise ValueError("checksum mismatch")
        yield Archive(metadata["header"], tensors, metadata["version"])
    except CTSynError:
        raise
    except _FORMAT_ERRORS as error:
        raise CTSynError(f"{name} is not a CTSyn {kind}, or it is truncated or damaged. Use another copy.") from error


def _compute_checksum(header: Any, tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256(json.dumps(header).encode())
    for key, tensor in sorted(tensors.items()):
        digest.update(f"{key} {tensor.dtype} {list(tensor.shape)}".encode() + tensor.numpy().tobytes())
    return digest.hexdigest()
