"""Text formatting for messages."""

from collections.abc import Iterable


def format_list(items: Iterable[str], conjunction: str = "and", max_count: int = 8) -> str:
    """Join `items` as "a, b and c". If there are more than `max_count`, the last entry is "N more"."""
    items = list(items)
    if len(items) > max_count:
        items = [*items[: max_count - 1], f"{len(items) - max_count + 1:,} more"]
    return f" {conjunction} ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
