"""Explicit keys for stored JSON, so that renaming a Python attribute never changes a file format."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field


def stored_as(key: str, default: Any = ..., **constraints: Any) -> Any:
    """Declare a field of a `StoredModel` that files hold under `key`. `constraints` are those of `pydantic.Field`."""
    return Field(default, alias=key, **constraints)


class StoredModel(BaseModel):
    """An immutable model that is written to files. Each field declares its key with `stored_as`."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", validate_by_name=True, serialize_by_alias=True, ser_json_inf_nan="strings"
    )

    @classmethod
    def __pydantic_on_complete__(cls) -> None:
        for name, field in cls.model_fields.items():
            if field.alias is None and not field.exclude:
                raise TypeError(f"{cls.__name__}.{name} has no stored key. Declare it with stored_as().")
