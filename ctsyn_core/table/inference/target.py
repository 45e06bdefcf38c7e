"""Inference of the prediction target."""

from ctsyn_core.table.cells import ColumnCells
from ctsyn_core.table.column_types.base import ColumnType
from ctsyn_core.table.header_keywords import make_word_set

_TARGET_WORDS = make_word_set(
    "target label outcome churn churned survived default defaulted fraud died readmitted attrition converted"
)
_LAST_COLUMN_TARGET_WORDS = _TARGET_WORDS | {"class", "y"}
_BOOLEAN_LEVELS = ({"0", "1"}, {"no", "yes"}, {"n", "y"}, {"false", "true"})


def infer_target(cells: dict[str, ColumnCells], column_types: dict[str, ColumnType]) -> str | None:
    """Return the last column whose header denotes a target, or else the final column if it is boolean."""
    last_name = next(reversed(cells), "")
    candidates = [
        name
        for name in reversed(cells)
        if column_types[name].task == "classification" or column_types[name].scale == "number"
    ]
    for name in candidates:
        header = cells[name].header
        if header.text == "target" or (name == last_name and header.ends_with_any(_LAST_COLUMN_TARGET_WORDS)):
            return name
        is_single_word = sum(word not in ("is", "has") for word in header.words) == 1
        if is_single_word and header.ends_with_any(_TARGET_WORDS) and column_types[name].task == "classification":
            return name
    if last_name in candidates and {text.lower() for text in cells[last_name].unique_texts} in _BOOLEAN_LEVELS:
        return last_name
    return None
