"""Two-phase deletion of a workspace directory, because Windows cannot delete a file that is open."""

import logging
import shutil
from contextlib import suppress
from pathlib import Path

from ctsyn_core.errors import CTSynError
from ctsyn_core.ui.state import STATE_FILE_NAME

TOMBSTONE_FILE_NAME = "deleted"


def mark_deleted(directory: Path) -> None:
    """Replace the state file with a tombstone, which removes the workspace from all listings."""
    try:
        with suppress(FileNotFoundError):
            (directory / STATE_FILE_NAME).replace(directory / TOMBSTONE_FILE_NAME)
    except OSError as error:
        raise CTSynError(f"Could not delete {directory}: {error.strerror}. Try again.") from error


def purge_directory(directory: Path) -> None:
    """Delete every file that can be deleted. If any remains, so does the tombstone, for a later retry."""
    shutil.rmtree(directory, ignore_errors=True)
    if directory.exists():
        logging.getLogger(__name__).warning("Cannot delete %s yet; the next cleanup retries.", directory)
        with suppress(OSError):
            (directory / TOMBSTONE_FILE_NAME).touch()
