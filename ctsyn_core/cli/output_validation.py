"""Validation of output paths, which commands run before any slow work."""

import os
from pathlib import Path

from ctsyn_core.errors import CTSynError


def validate_output_path(output_path: Path, *other_paths: Path | None) -> None:
    """Raise if `output_path` is not writable, or is the same file as one of `other_paths`."""
    try:
        target = output_path.resolve()
        for other in filter(None, other_paths):
            if target == other.resolve() or (target.exists() and other.exists() and target.samefile(other)):
                raise CTSynError(f"Writing {output_path} would overwrite {other}. Specify another path.")
        if not target.parent.is_dir():
            raise CTSynError(f"The directory {target.parent} does not exist. Create it first.")
        if not os.access(target.parent, os.W_OK):
            raise CTSynError(f"Cannot write {output_path}: permission denied. Specify a writable directory.")
        if target.is_file():
            target.open("r+b").close()  # Unlike `os.access`, this detects another program's lock on Windows.
        elif target.exists():
            raise CTSynError(f"{output_path} is a directory or a device. Specify a file path.")
    except PermissionError as error:
        raise CTSynError(
            f"Cannot write {output_path}: permission denied. If it is open in a program such as Excel, close it. "
            "Otherwise specify a writable path."
        ) from error
    except OSError as error:
        raise CTSynError(f"Cannot write {output_path}: {error.strerror}.") from error
