"""The interface of column types."""

from dataclasses import dataclass
from itertools import compress
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, computed_field

from ctsyn_core.errors import CTSynError
from ctsyn_core.serialization.keys import StoredModel, stored_as
from ctsyn_core.table.cells import ColumnCells, normalize_cell
from ctsyn_core.table.column_card import ColumnCard
from ctsyn_core.table.column_types.identity.used_values import UniqueValueAllocator
from ctsyn_core.table.dtypes import DtypeSpec, cell_to_text
from ctsyn_core.table.features import Feature, FloatArray

type BoolMask = NDArray[np.bool_]
type PredictionTask = Literal["classification", "regression"]


@dataclass(frozen=True)
class ParseAmbiguity:
    """A column has two valid parses, and the value of `card_key` selects one."""

    column: str
    card_key: str
    choices: dict[str, Any]
    """Maps the label of each parse to the value of `card_key` that selects it."""
    message: str
    default: Any = None
    """The value to use if no other column provides a hint; None if the user must choose."""


@dataclass(frozen=True)
class DecodeContext:
    """What decoding `column` needs besides its feature values."""

    column: str
    texts_by_column: dict[str, list[str]]
    """The decoded texts of each column and field. `apply_links` may read those of its linked columns."""
    rng: np.random.Generator
    allocator: UniqueValueAllocator

    @property
    def texts(self) -> list[str]:
        return self.texts_by_column[self.column]


class ColumnType(StoredModel):
    """Encodes one column into features and decodes it. The defaults suit a column that is not learned.

    Fields are the fitted state. They are saved with the model, so they must not contain personal data.
    Generic code reads the class attributes instead of testing for subclasses.
    """

    type_name: ClassVar[str]  # The card's `type`.
    display_name: ClassVar[str]
    card_keys: ClassVar[frozenset[str]] = frozenset()  # The type-specific keys of `ColumnCard` that apply.
    task: ClassVar[PredictionTask | None] = None  # The task of predicting the values; None if they are not learned.
    is_ordinal: ClassVar[bool] = False
    is_sensitive: ClassVar[bool] = False  # Real cells must not reappear in the output.
    is_surrogate: ClassVar[bool] = False  # Output values are generated, and differ from all real ones.
    is_unique: ClassVar[bool] = False
    stores_values: ClassVar[bool] = False  # The fitted state holds the real values, and the output reuses them.
    is_structural: ClassVar[bool] = False  # `infer_structure` fits it, since it depends on other columns.
    requires_values: ClassVar[bool] = False  # `fit` needs a cell that is neither blank nor a missing marker.

    ambiguity: ParseAmbiguity | None = Field(default=None, exclude=True)

    @computed_field(alias="type")  # type: ignore[prop-decorator]
    @property
    def discriminator(self) -> str:
        return self.type_name

    @classmethod
    def detect(cls, cells: ColumnCells, card: ColumnCard) -> Self | None:
        """Return a fitted instance if `cells` appear to be of this type, else None."""
        return None

    @classmethod
    def fit(cls, cells: ColumnCells, card: ColumnCard) -> Self:
        """Fit to `cells`, whose type `card` specifies."""
        return cls()

    @property
    def is_learned(self) -> bool:
        return self.task is not None

    @property
    def identifies_subject(self) -> bool:
        """Whether rows that share a value belong to one subject."""
        return False

    @property
    def holds_identities(self) -> bool:
        """Whether each value identifies a person, so that no other column may store it."""
        return self.identifies_subject

    @property
    def scale(self) -> str:
        """The `Feature.scale` of a quantity; empty for other types."""
        return ""

    @property
    def unit(self) -> str:
        return ""

    @property
    def summary(self) -> str:
        """A short user-facing description of the fitted state."""
        return self.display_name

    @property
    def note(self) -> str:
        """A user-facing caveat about the output values; empty if there is none."""
        return ""

    def get_card_settings(self) -> dict[str, Any]:
        """Return the card keys that were inferred along with the type."""
        return {}

    def get_format_hints(self) -> dict[str, Any]:
        """Return the card keys that probably apply to the file's other columns too."""
        return {}

    @property
    def field_labels(self) -> tuple[str, ...]:
        """The fields of a cell. Each is learned as a column of its own, and `apply_links` joins them."""
        return ()

    @property
    def invalid_record(self) -> dict[str, list[str]]:
        """A combination of field values, by label, that no cell has; empty if there is none."""
        return {}

    def get_field_names(self, column: str) -> dict[str, str]:
        return {label: f"{column}[{label}]" for label in self.field_labels}

    def get_field_card(self, label: str) -> ColumnCard:
        """Return the default card of a field."""
        return ColumnCard(type="categorical")

    def get_field_requirements(self, label: str) -> dict[str, list[str]]:
        """Return the values that other fields must have, by label, for a cell to show the field `label`."""
        return {}

    def split_cell(self, text: str) -> dict[str, str]:
        """Return the fields that the normalized `text` has, by label."""
        return {}

    def get_linked_columns(self, column: str) -> list[str]:
        """Return the fields and the other columns that `apply_links` reads."""
        return list(self.get_field_names(column).values())

    def link_columns(self, column: str, cells: dict[str, ColumnCells], column_types: dict[str, ColumnType]) -> Self:
        """Return a copy that records the other columns from which `column` is derived, for `apply_links`."""
        return self

    def fit_output_dtype(self, cells: ColumnCells) -> DtypeSpec:
        """Return the dtype of the output. Its categories exclude the real values that this type does not store."""
        dtype = cells.dtype.adapt_for_output(reuses_values=self.stores_values)
        if not dtype.categories:
            return dtype
        omitted = set(compress(cells.raw_texts, self.find_invalid_cells(cells)))
        return dtype.model_copy(update={"categories": tuple(text for text in dtype.categories if text not in omitted)})

    @property
    def nested_frequency(self) -> float | None:
        """The mean number of rows of a generated value, if values repeat but only within one subject."""
        return None

    def to_subject_level(self, *, is_key: bool) -> Self:
        """Return the type that decodes one row for each subject. If `is_key`, the column identifies the subject."""
        return self

    def build_features(self, column: str, text: str, card: ColumnCard) -> list[Feature]:
        return []

    def encode(self, cells: ColumnCells) -> FloatArray:
        """Return a `(rows, features of this column)` matrix."""
        return np.empty((len(cells.codes), 0))

    def quantize(self, values: FloatArray) -> FloatArray:
        """Return the result of encoding the decoded `values`."""
        return values

    def heap_samples(self, samples: FloatArray, rng: np.random.Generator) -> FloatArray:
        """Return the unrounded `samples` of the value feature, with as many round numbers as the real cells have."""
        return samples

    def decode(self, values: FloatArray, context: DecodeContext) -> list[str]:
        """Return one text for each row of `values`, a `(rows, features of this column)` matrix."""
        return [""] * len(values)

    def apply_links(self, context: DecodeContext) -> list[str]:
        """Return `context.texts`, made consistent with the texts of the linked columns."""
        return context.texts

    def encode_value(self, cell: Any, column: str) -> tuple[int, float]:
        """Return the index among this column's features, and the value, that represent a user-supplied `cell`."""
        raise CTSynError(
            f'The column "{column}" is not learned (its type is "{self.type_name}"), so it cannot be used here. '
            "Change its type in the card to have it learned."
        )

    def reproduces_format(self, cells: ColumnCells) -> bool:
        """Return whether nearly all of `cells` would be written as they are."""
        return True

    def find_invalid_cells(self, cells: ColumnCells) -> BoolMask:
        """Return a mask of the rows whose cell is not valid for this column."""
        return np.zeros(len(cells.codes), bool)


class StatusColumn(ColumnType):
    """A type whose cells hold either a value or a status text, such as a blank or "n/a"."""

    requires_values = True

    statuses: tuple[str, ...] = stored_as("statuses", ())
    """The raw status texts. If there are any, the last feature is 0 for a value, else a 1-based index into these."""

    @property
    def status_levels(self) -> dict[str, float]:
        return {normalize_cell(status): float(level) for level, status in enumerate(self.statuses, start=1)}

    def build_features(self, column: str, text: str, card: ColumnCard) -> list[Feature]:
        levels = ("filled", *self.statuses)
        labels = tuple(get_level_label(level, card) for level in levels)
        return [Feature(column=column, role="status", text=text, levels=levels, labels=labels)] if self.statuses else []

    def encode(self, cells: ColumnCells) -> FloatArray:
        if not (levels := self.status_levels):
            return super().encode(cells)
        unique_levels = [levels.get(text, 0.0) for text in cells.unique_texts]
        return cells.expand_to_rows(unique_levels, levels.get("", np.nan))[:, None]

    def encode_value(self, cell: Any, column: str) -> tuple[int, float]:
        level = self.status_levels.get(normalize_cell(cell_to_text(cell)))
        return super().encode_value(cell, column) if level is None else (0, level)

    def decode_statuses(self, values: FloatArray) -> tuple[NDArray[np.object_], BoolMask]:
        """Return each row's status text, and a mask of the rows that hold a value instead."""
        levels = np.nan_to_num(values[:, -1]).astype(int) if self.statuses else np.zeros(len(values), int)
        return np.array(["", *self.statuses], dtype=object)[levels], levels == 0


def get_level_label(level: str, card: ColumnCard) -> str:
    """Return the text that represents `level` to the language model."""
    return card.labels.get(normalize_cell(level)) or normalize_cell(level) or "blank"
