"""Axis labels and titles that fit a narrow plot and stay distinguishable."""

import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Sequence
from html import escape

MAX_TICK_LENGTH = 24
TITLE_LINE_LENGTH, MAX_TITLE_LINES = 38, 3
_TOKEN_REGEX = re.compile(r"[^\W_]{1,12}[\W_]*|[\W_]+")


def escape_label(text: str) -> str:
    """Escape the HTML and TeX that Plotly interprets, using only entities that it decodes."""
    return escape(text, quote=False).replace("$", "&#36;")


def wrap_title(text: str, line_length: int = TITLE_LINE_LENGTH) -> str:
    """Escape and wrap `text`. An overlong text loses its middle, because survey questions differ at the end."""
    lines = textwrap.wrap(text, line_length)
    if len(lines) > MAX_TITLE_LINES:
        lines = [lines[0] + "…", *lines[1 - MAX_TITLE_LINES :]]
    return "<br>".join(map(escape_label, lines))


def shorten_labels(labels: Sequence[str], max_length: int = MAX_TICK_LENGTH) -> list[str]:
    """Shorten `labels` to distinct texts of about `max_length`, omitting first the words that they have in common."""
    tokenized = [tuple(_TOKEN_REGEX.findall(label)) for label in labels]
    successors = defaultdict(set)
    for tokens in tokenized:
        for index in range(len(tokens) + 1):
            successors[tokens[:index]].add(tokens[index : index + 1])

    def shorten_label(label: str, tokens: tuple[str, ...]) -> str:
        if len(label) <= max_length:
            return label
        branches = [index for index in range(1, len(tokens)) if len(successors[tokens[:index]]) > 1]
        if not branches or len("".join(tokens[: branches[-1] + 1])) < max_length:
            return _truncate(label, max_length)
        masked_tokens = (
            token if index in (0, *branches) else "\0" for index, token in enumerate(tokens[: branches[-1]])
        )
        head, tail = re.sub(r"\s*\0+", "…", "".join(masked_tokens)), "".join(tokens[branches[-1] :])
        return _truncate(_truncate(head, max(max_length - len(tail), max_length // 3)) + tail, max_length)

    texts = list(map(shorten_label, labels, tokenized, strict=True))
    counts = Counter(texts)
    return [text if counts[text] == 1 else f"{text} ({number})" for number, text in enumerate(texts, start=1)]


def _truncate(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else text[: max_length - 1].rstrip(" …") + "…"
