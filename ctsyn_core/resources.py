"""Location of the files that ship with the package."""

from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).resolve().parent
RESOURCE_DIRECTORY = (
    _PACKAGE_DIRECTORY / "_app" if (_PACKAGE_DIRECTORY / "_app").is_dir() else _PACKAGE_DIRECTORY.parent
)
"""Directory of `app.py`, `pages/`, `examples/` and `checkpoints/`: inside a wheel, or the root of a checkout."""
