"""JSON objects, and dicts that Python printed. Each leaf is a field; an array of scalars is one leaf."""

import ast
import json
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple, Self

from ctsyn_core.serialization.keys import stored_as
from ctsyn_core.table.cells import ColumnCells
from ctsyn_core.table.column_card import ColumnCard
from ctsyn_core.table.column_types.composite.layout import FORMAT_LABEL, MIN_COVERAGE, Layout
from ctsyn_core.table.column_types.composite.template import MIN_FIELD_PEOPLE

_MAX_LEAVES = 60

type Path = tuple[str | int, ...]


class Leaf(NamedTuple):
    path: Path
    is_string: bool
    is_required: bool


class JsonLayout(Layout):
    field_card = ColumnCard(decimal=".")

    layout: Literal["json"] = stored_as("layout", "json")
    leaves: dict[str, Leaf] = stored_as("leaves")
    style: Literal["spaced", "compact", "python"] = stored_as("style")
    is_ascii: bool = stored_as("ascii")

    @classmethod
    def fit(cls, cells: ColumnCells) -> Self | None:
        documents = {text: parsed for text in cells.value_counts if (parsed := _parse_leaves(text)) is not None}
        if len(documents) < MIN_COVERAGE * len(cells.value_counts):
            return None
        paths = set(cells.find_shared_keys(documents, MIN_FIELD_PEOPLE)[:_MAX_LEAVES])
        leaves = {}
        for path in dict.fromkeys(path for item in sorted(documents.values(), key=len, reverse=True) for path in item):
            if path in paths and path != (FORMAT_LABEL,):
                values = [document[path] for document in documents.values() if path in document]
                is_string = Counter(isinstance(value, str) for value in values if value is not None)
                leaf = Leaf(path, is_string[True] > is_string[False], len(values) == len(documents))
                leaves[".".join(map(str, path))] = leaf
        if not leaves:
            return None
        example = max(documents, key=len)
        style: Any = "python" if "{'" in example[:3] else "spaced" if '": ' in example else "compact"
        return cls(leaves=leaves, style=style, is_ascii=all(map(str.isascii, documents)))

    def __str__(self) -> str:
        return f"JSON with the keys {', '.join(self.leaves)}"

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(self.leaves)

    def split_text(self, text: str) -> dict[str, str] | None:
        if (document := _parse_leaves(text)) is None:
            return None
        values = {label: document.get(leaf.path, "") for label, leaf in self.leaves.items()}
        return {
            label: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            for label, value in values.items()
        }

    def join_fields(self, record: Mapping[str, str]) -> str:
        root: dict[Any, Any] = {}
        for label, (path, is_string, is_required) in self.leaves.items():
            if (text := record[label]) or is_required:
                node = root
                for key in path[:-1]:
                    if not isinstance(node.get(key), dict):  # An object takes precedence over a null at its path.
                        node[key] = {}
                    node = node[key]
                node.setdefault(path[-1], text if is_string and text != "null" else _parse_scalar(text))
        document = _restore_arrays(root)
        if self.style == "python":
            return repr(document)
        separators = (", ", ": ") if self.style == "spaced" else (",", ":")
        return json.dumps(document, separators=separators, ensure_ascii=self.is_ascii)


def _parse_leaves(text: str) -> dict[Path, Any] | None:
    """Return the leaves of `text`, or None if it is neither an object nor an array of objects."""
    if not text.startswith(("{", "[{")):
        return None
    is_python = "{'" in text[:3] and "\\" not in text  # An invalid escape sequence would emit a SyntaxWarning.
    try:
        document = json.loads(json.dumps(ast.literal_eval(text)) if is_python else text)
        return dict(_iter_leaves(document, ())) if document else {}
    except ValueError, SyntaxError, TypeError, RecursionError:
        return None


def _iter_leaves(node: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    if node and (isinstance(node, dict) or (isinstance(node, list) and isinstance(node[0], dict))):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from _iter_leaves(child, (*path, key))
    else:
        yield path, node


def _parse_scalar(text: str) -> Any:
    try:
        return json.loads(text or "null")
    except ValueError:
        return text


def _restore_arrays(node: Any) -> Any:
    """Convert each dict whose keys are indices to a list."""
    if not isinstance(node, dict):
        return node
    children = {key: _restore_arrays(child) for key, child in node.items()}
    return list(children.values()) if any(isinstance(key, int) for key in node) else children
