"""Progress reporting. A callback cancels the job by raising an exception."""

from collections.abc import Callable
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class ProgressUpdate:
    stage: str
    fraction: float
    """Completed fraction of the whole job, from 0 to 1."""
    loss: float | None = None


type ProgressCallback = Callable[[ProgressUpdate], None]


def ignore_progress(update: ProgressUpdate) -> None:
    """The default callback, which does nothing."""


def scale_progress(progress: ProgressCallback, start: float, end: float) -> ProgressCallback:
    """Return a callback that maps a subtask's fraction to the range from `start` to `end` of `progress`."""
    return lambda update: progress(replace(update, fraction=start + (end - start) * update.fraction))
