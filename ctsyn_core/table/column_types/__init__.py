"""The registry of column types. To add a type, write one module and list its class in `COLUMN_TYPES`."""

from typing import Any

from ctsyn_core.table.column_types.base import ColumnType
from ctsyn_core.table.column_types.categorical import CategoricalColumn
from ctsyn_core.table.column_types.composite.column import CompositeColumn
from ctsyn_core.table.column_types.constant import ConstantColumn
from ctsyn_core.table.column_types.datetime.column import DatetimeColumn
from ctsyn_core.table.column_types.excluded import ExcludedColumn
from ctsyn_core.table.column_types.identity.entity_code import EntityCodeColumn
from ctsyn_core.table.column_types.identity.identifier import IdentifierColumn
from ctsyn_core.table.column_types.identity.personal import PersonalColumn
from ctsyn_core.table.column_types.identity.placeholder import PlaceholderColumn
from ctsyn_core.table.column_types.identity.reference import ReferenceColumn
from ctsyn_core.table.column_types.numeric.column import NumericColumn
from ctsyn_core.table.column_types.ordinal import OrdinalColumn
from ctsyn_core.table.column_types.text import TextColumn

COLUMN_TYPES: tuple[type[ColumnType], ...] = (
    ExcludedColumn,
    DatetimeColumn,
    PersonalColumn,
    EntityCodeColumn,
    ConstantColumn,
    IdentifierColumn,
    NumericColumn,
    OrdinalColumn,
    TextColumn,
    CategoricalColumn,
    CompositeColumn,
    ReferenceColumn,
    PlaceholderColumn,
)
"""In order of precedence: a column gets the first type whose `detect` accepts it."""

COLUMN_TYPES_BY_NAME = {column_class.type_name: column_class for column_class in COLUMN_TYPES}


def deserialize_column_type(data: Any) -> Any:
    """Build the class that `data["type"]` names. Anything but a dict is returned for pydantic to validate."""
    if not isinstance(data, dict):
        return data
    fields = dict(data)
    if (type_name := str(fields.pop("type", ""))) not in COLUMN_TYPES_BY_NAME:
        raise ValueError(f'"{type_name}" is not a column type')
    return COLUMN_TYPES_BY_NAME[type_name].model_validate(fields)
