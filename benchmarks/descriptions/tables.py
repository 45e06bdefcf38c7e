"""Tables with the headers V1, V2, ..., a description of each column, and its expected type and role."""

import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ctsyn_core import TableCard, read_table

_ROW_COUNT = 160
_TYPES_BY_KIND = {
    "numerical": "number count amount time",
    "categorical": "code label place",
    "datetime": "day birth_day iso_date",
    "identifier": "identifier text_identifier",
    "person_code": "subject text_subject",
    "personal": "name",
}
_TYPE_BY_KIND = {kind: name for name, kinds in _TYPES_BY_KIND.items() for kind in kinds.split()}


@dataclass(frozen=True)
class LabelledTable:
    group: str
    rows: pd.DataFrame
    descriptions: dict[str, str]
    types: dict[str, str | None]
    subject: str = ""
    time: str = ""


def iter_labelled_tables(stem: str, seed: int = 0) -> Iterator[LabelledTable]:
    """Yield the tables of the file `stem`, which is "development" or "held_out"."""
    rng = np.random.default_rng(seed)
    for name, text in tomllib.loads(Path(__file__).with_name(f"{stem}.toml").read_text("utf-8")).items():
        lines = {f"V{index}": line.split(" ", 1) for index, line in enumerate(text.strip().splitlines(), 1)}
        headers = {kind.removeprefix("text_"): header for header, (kind, _) in lines.items()}
        people = np.sort(rng.integers(0, 40, _ROW_COUNT)) if "subject" in headers else np.arange(_ROW_COUNT)
        rows = pd.DataFrame({header: generate_values(kind, people, rng) for header, (kind, _) in lines.items()})
        yield LabelledTable(
            "English" if name.startswith("en_") else "other languages",
            rows.sample(frac=1, random_state=seed) if rng.random() < 0.5 else rows,
            {header: description for header, (_, description) in lines.items()},
            {header: _TYPE_BY_KIND[kind] for header, (kind, _) in lines.items()},
            headers.get("subject", ""),
            headers.get("time", headers.get("day", "")) if "subject" in headers else "",
        )


def iter_card_tables(directory: Path) -> Iterator[LabelledTable]:
    """Yield each CSV file under `directory` whose card gives every column a description and a type."""
    for path in sorted(directory.glob("*/*.csv")):
        rows, columns = read_table(path).head(300), TableCard.load(path.with_suffix(".json")).columns
        if all(name in columns and columns[name].description and columns[name].type for name in rows):
            cards = {f"V{index}": columns[name] for index, name in enumerate(rows, 1)}
            yield LabelledTable(
                "benchmark cards",
                pd.DataFrame(rows.to_numpy(), columns=list(cards)),
                {header: card.description or "" for header, card in cards.items()},
                {header: card.type for header, card in cards.items()},
            )


def generate_values(kind: str, people: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a value of `kind` for each row. `people` holds the rows' person indices, in ascending order."""
    count = len(people)
    words = np.array(
        ["".join(rng.choice(["ka", "lo", "mir", "zu", "ten", "ba", "sho", "vi"], 3)).title() for _ in people]
    )
    keys = rng.choice(np.arange(1000, 90000), count, replace=False) if rng.random() < 0.5 else np.arange(1, count + 1)
    codes = rng.choice(rng.choice([7, 7, 99, 900]), 7, replace=False)
    return {
        "number": rng.normal(50, 10, count).round(1),
        "count": rng.poisson(4, count),
        "amount": rng.normal(40000, 5000, count).astype(int),
        "time": pd.Series(rng.integers(1, 4, count)).groupby(people).cumsum().to_numpy(),
        "code": rng.choice(codes + 1, count, p=rng.dirichlet(np.full(7, 3))),
        "label": rng.choice(["A", "B"], count),
        "place": rng.choice(words[:12], count),
        "day": rng.integers(44000, 45000, count),
        "birth_day": rng.integers(20000, 37000, count)[people],
        "iso_date": (np.datetime64("2022-01-01") + rng.integers(0, 700, count)).astype(str),
        "identifier": keys,
        "text_identifier": np.char.add("L-", keys.astype(str)),
        "subject": keys[people],
        "text_subject": np.char.add("K", keys.astype(str))[people],
        "name": rng.choice(words[:60], count),
    }[kind]
