"""The settings of one column, and the base class that it shares with `TableCard`."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, ValidationError, model_validator

from ctsyn_core.errors import CTSynError

PIIType = Literal["name", "first_name", "last_name", "email", "phone", "address", "account", "ip", "username"]
ColumnRole = Literal["subject", "time", "identifier", "name", "code", "date"]
DescribedKey = Literal["role", "labels", "missing", "order", "min", "max", "shares", "mean", "sd", "relations"]
type CardRelation = tuple[str, Literal["rises", "falls", "unrelated"], str]
MAX_SHARE_SUM = 1.02  # Rounded percentages can exceed 1.


class CardModel(BaseModel):
    """An immutable model that raises `CTSynError` on invalid input. Field names are the documented JSON keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    def __init__(self, /, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            raise CTSynError(_format_validation_error(error)) from error

    def updated(self, **changes: Any) -> Self:
        """Return a validated copy with `changes` applied. A value of None resets its key to the default."""
        return type(self)(**{key: value for key, value in (dict(self) | changes).items() if value is not None})


class ColumnCard(CardModel):
    """The settings of one column; None means inferred. `docs/card.md` describes each key."""

    description: str | None = None
    ignored: list[DescribedKey] = []
    """The settings that are not to be taken from `description`."""
    role: ColumnRole | None = None
    type: str | None = None
    labels: dict[str, str] = {}
    levels: list[str] | None = None
    order: list[str] | None = None
    min: FiniteFloat | str | None = None
    max: FiniteFloat | str | None = None
    shares: dict[str, Annotated[float, Field(ge=0, le=1)]] | None = None
    mean: FiniteFloat | None = None
    sd: Annotated[FiniteFloat, Field(gt=0)] | None = None
    missing: list[str] | None = None
    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None
    detail: PIIType | None = None
    match: str | None = None
    structure: bool | None = None

    @model_validator(mode="after")
    def _validate_marginal(self) -> Self:
        if (total := sum((self.shares or {}).values())) > MAX_SHARE_SUM:
            raise CTSynError(f"The shares add up to {total:g}. Make them add up to 1 or less.")
        low, high = (bound if isinstance(bound, float) else self.mean for bound in (self.min, self.max))
        if self.mean is not None and low is not None and high is not None and not low <= self.mean <= high:
            raise CTSynError(f"The mean {self.mean:g} is outside the column's min and max. Change one of them.")
        return self

    def with_described(self, values: dict[str, Any]) -> Self:
        """Return a copy with those of a description's `values` that are unset and not `ignored`, or else `self`."""
        changes = {key: value for key, value in values.items() if value is not None and key not in self.ignored}
        changes = {key: value for key, value in changes.items() if getattr(self, key) in (None, {})}
        return self.updated(**changes) if changes else self

    @property
    def named_levels(self) -> list[str]:
        """The levels that the card names. They are public, so they are learned however few people have them."""
        return [*self.labels, *(self.levels or ()), *(self.shares or ()), *(self.order or ()), *(self.missing or ())]


def _format_validation_error(error: ValidationError) -> str:
    details = error.errors()[0]
    cause = details.get("ctx", {}).get("error")
    location = " > ".join(map(str, details["loc"][:2]))
    if isinstance(cause, CTSynError):  # Raised by a nested `CardModel`.
        return f"{cause} (See {location}.)" if location else str(cause)
    reason = "there is no such key" if details["type"] == "extra_forbidden" else str(cause or details["msg"])
    return f'The card cannot be used: at "{location}", {reason[0].lower()}{reason[1:]}.'
