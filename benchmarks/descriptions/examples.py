"""The labelled descriptions to which the role classifier is fitted."""

import re
import tomllib
from pathlib import Path

import numpy as np

_DRAWS_PER_TEMPLATE = 30
_MEANING_BY_KIND = {
    **dict.fromkeys(["number", "count", "amount"], "quantity"),
    **dict.fromkeys(["label", "place"], "code"),
    **dict.fromkeys(["day", "birth_day", "iso_date"], "date"),
}


def load_examples() -> dict[str, str]:
    """Map each description to its meaning."""
    written, generated, tables = (
        tomllib.loads(Path(__file__).with_name(name).read_text("utf-8"))
        for name in ("training.toml", "templates.toml", "development.toml")
    )
    rng = np.random.default_rng(0)

    def choose_alternative(match: re.Match[str]) -> str:
        return str(rng.choice(generated["words"].get(match[1], match[1]).split("|")))

    examples = {}
    for meaning, templates in generated["templates"].items():
        for text in templates * _DRAWS_PER_TEMPLATE:
            while "{" in text:
                text = re.sub(r"\{([^{}]*)\}", choose_alternative, text)
            examples[text] = meaning
    for line in "".join(tables.values()).splitlines():
        kind, description = line.removeprefix("text_").split(" ", 1)
        examples[description] = _MEANING_BY_KIND.get(kind, kind)
    return examples | {
        text: meaning for meaning, texts in written.items() for text in re.split(r"; |\n", texts.strip())
    }
