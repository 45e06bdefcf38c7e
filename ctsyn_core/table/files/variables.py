"""Conversion between text and the stored values of one SPSS or Stata variable."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd

from ctsyn_core.table.dtypes import cell_to_text, column_to_file_text
from ctsyn_core.table.files import typed_cells
from ctsyn_core.table.files.file_format import VariableFormat

_EPOCHS = {"sav": datetime(1582, 10, 14), "dta": datetime(1960, 1, 1)}
_TIME_FORMATS = {
    "date": {"sav": ("SDATE10", "([AEJS]?DATE|MOYR|QYR|WKYR)", 1000), "dta": ("%td", "%-?t?d.*", 86_400_000)},
    "datetime": {"sav": ("DATETIME23.3", "(DATETIME|YMDHMS)", 1000), "dta": ("%tc", "%-?t[cC].*", 1)},
    "duration": {"sav": ("TIME12.3", "[DM]?TIME", 1000)},
}
"""For each cell type and file type: the default display format, the pattern of all, and milliseconds per unit."""
_STATA_MISSING_PATTERN = re.compile(r"\.[a-z]")
_MAX_STATA_INTEGER = 2_147_483_620
_MAX_STATA_LABEL_LENGTH = 80


def infer_variable(column: pd.Series, file_type: str) -> VariableFormat:
    """Return the variable for a `column` that was not read from a file of `file_type`."""
    if not (cell_types := typed_cells.infer_cell_types(column)):
        return VariableFormat(storage_type="string")
    if cell_types[-1] in _TIME_FORMATS:
        return VariableFormat(storage_type="double", display_format=_TIME_FORMATS[cell_types[-1]][file_type][0])
    decimals = min(8, max((len(text.partition(".")[2]) for text in column_to_file_text(column)), default=0))
    display_format = f"F{10 + decimals}.{decimals}" if file_type == "sav" else None
    return VariableFormat(storage_type="double" if decimals else "int32", display_format=display_format)


class VariableCodec:
    """A stored value is a string, a number, None, or the letter of one of Stata's missing values, .a to .z."""

    def __init__(self, variable: VariableFormat, file_type: str) -> None:
        self._variable, self._file_type, self._is_string = variable, file_type, variable.storage_type == "string"
        self._cell_type, self._unit = "number", timedelta(0)
        for cell_type, formats in _TIME_FORMATS.items():
            if file_type in formats and re.fullmatch(rf"{formats[file_type][1]}[\d.]*", variable.display_format or ""):
                self._cell_type, self._unit = cell_type, timedelta(milliseconds=formats[file_type][2])

    @property
    def day_first(self) -> bool | None:
        """The order in which the display format shows a numeric day and month, if it does."""
        match = re.match(r"(EDATE|%-?t[dc]DD)|ADATE|%-?t[dc]NN", self._variable.display_format or "", re.IGNORECASE)
        return match and match[1] is not None

    def is_missing(self, value: Any) -> bool:
        """Return whether `value` is a user-defined missing-value code."""
        if value is None or (isinstance(value, str) and not self._is_string):
            return value is not None
        return any(low <= value <= high for low, high in self._variable.missing_ranges)

    def format_values(self, values: Sequence[Any]) -> list[str]:
        if self._is_string:
            return [value or "" for value in values]
        cells = list(map(self._decode_value, values))
        return typed_cells.format_column(cells) if self._unit else cells

    def _decode_value(self, value: Any) -> Any:
        if value is None or isinstance(value, str):
            return f".{value}" if value else ""
        if self._unit and not self.is_missing(value):
            try:
                duration = timedelta(milliseconds=round(value * (self._unit / timedelta(milliseconds=1))))
                if self._cell_type == "duration":
                    return duration
                timestamp = _EPOCHS[self._file_type] + duration
                return timestamp.date() if self._cell_type == "date" else timestamp
            except OverflowError, ValueError:
                pass
        return cell_to_text(np.float32(value) if self._variable.storage_type == "float" else value)

    def parse_column(self, column: pd.Series) -> list[Any]:
        """Return the stored values of `column`. Raise `ValueError` if a cell does not fit the variable."""
        texts = column_to_file_text(column.astype(int) if column.dtype == bool else column)
        values_by_text = {text: self._parse_text(text) for text in set(texts)}
        return [values_by_text[text] for text in texts]

    def parse_label_code(self, text: str) -> Any:
        value = self._parse_text(text)
        if value is None or (
            self._file_type == "dta" and (self._is_string or (isinstance(value, float) and value % 1))
        ):
            raise ValueError(f"{text} cannot have a value label")
        return int(value) if self._file_type == "dta" and isinstance(value, float) else value

    def _parse_text(self, text: str) -> Any:
        if self._is_string or not text:
            return text if self._is_string else None
        if self._file_type == "dta" and _STATA_MISSING_PATTERN.fullmatch(text):
            return text[1]
        _, value = typed_cells.parse_cell(text, [self._cell_type, "boolean"])
        if isinstance(value, datetime):
            value -= _EPOCHS[self._file_type]
        number = value / self._unit if isinstance(value, timedelta) else float(value)  # type: ignore[arg-type]
        return float(np.float32(number)) if self._variable.storage_type == "float" else number

    def build_series(self, values: list[Any]) -> pd.Series:
        """Return `values` in the classes from which pyreadstat infers the storage type."""
        if self._is_string:
            return pd.Series(values, dtype=str)
        numbers = [value for value in values if isinstance(value, int | float)]
        if not numbers or self._file_type == "sav":
            return pd.Series(values, dtype=object if any(isinstance(value, str) for value in values) else float)
        is_integer = self._variable.storage_type.startswith("int")
        convert = int if is_integer and all(not n % 1 and abs(n) <= _MAX_STATA_INTEGER for n in numbers) else float
        return pd.Series(
            [convert(value) if isinstance(value, int | float) else value for value in values], dtype=object
        )

    def get_writer_options(self, values: list[Any], value_labels: dict[Any, str]) -> dict[str, Any]:
        """Return this variable's entry for each keyword argument of pyreadstat's writer that it needs."""
        variable = self._variable
        options: dict[str, Any] = {"variable_format": variable.display_format, "variable_value_labels": value_labels}
        if self._file_type == "sav":
            ranges = [low if low == high else {"lo": low, "hi": high} for low, high in variable.missing_ranges]
            options |= {"column_labels": variable.label, "missing_ranges": ranges, "variable_measure": variable.measure}
        else:
            options["column_labels"] = (variable.label or "")[:_MAX_STATA_LABEL_LENGTH]
            options["missing_user_values"] = sorted(filter(self.is_missing, {*values, *value_labels}))
        return {option: value for option, value in options.items() if value}
