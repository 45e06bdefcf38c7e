"""Atomic file replacement."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ctsyn_core.errors import CTSynError


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces `path` once it is completely written and synced."""
    target = Path(path).resolve()
    temporary_path = target.with_name(f".ctsyn-{secrets.token_hex(8)}.part")
    try:
        with temporary_path.open("xb") as file:
            if target.exists():
                temporary_path.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target)
    except OSError as error:
        raise CTSynError(f"Could not write {path}: {error.strerror}.") from error
    finally:
        if temporary_path.exists():
            temporary_path.unlink()
