"""The public domain of each column, read from the card alone.

Each cell is parsed without regard to any other, so one row can change only its own encoded values.
"""

import math
import re
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd

from ctsyn_core.copula.marginals import CategoricalMarginal, NumericMarginal
from ctsyn_core.differential_privacy.histogram_prior import BIN_COUNT, BIN_EDGES, assign_bins, load_histogram_prior
from ctsyn_core.errors import CTSynError
from ctsyn_core.table.column_card import ColumnCard
from ctsyn_core.table.column_types.base import BoolMask
from ctsyn_core.table.column_types.categorical import normalize_level
from ctsyn_core.table.dtypes import column_to_text
from ctsyn_core.table.features import FloatArray

_EPOCH, _DAY = pd.Timestamp(0, tz="UTC").as_unit("s"), pd.Timedelta(days=1)
_NUMBER_PATTERN = r"^[^\w-]*(-?[^\w.-]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\D*$"


@dataclass(frozen=True)
class CategoricalDomain:
    card: ColumnCard
    levels: list[str]

    @property
    def bin_count(self) -> int:
        return len(self.levels)

    def encode(self, cells: pd.Series) -> FloatArray:
        """Return level indices, with NaN for a cell that is not a declared level."""
        indices = {normalize_level(level): index for index, level in enumerate(self.levels)}
        indices = {_fold_level(level): index for level, index in indices.items()} | indices
        texts = map(normalize_level, column_to_text(cells))
        return np.array([indices.get(text, indices.get(_fold_level(text), np.nan)) for text in texts], float)

    def assign_bins(self, values: FloatArray) -> FloatArray:
        return values

    def estimate_marginal(self, noisy_shares: FloatArray, noise_scale: float) -> CategoricalMarginal:
        return CategoricalMarginal(project_to_simplex(noisy_shares))

    def find_fractions(self, values: FloatArray) -> FloatArray | None:
        return None

    def decode(self, values: FloatArray, has_fractions: bool) -> pd.Series:
        return pd.Series(np.array([*self.levels, ""])[np.nan_to_num(values, nan=-1).astype(int)])


@dataclass(frozen=True)
class BoundedDomain:
    """Numbers, or dates as days. Encoded values are scaled so that the card's bounds become 0 and 1."""

    card: ColumnCard
    low: float
    high: float
    missing_codes: list[str]
    bin_count = BIN_COUNT

    def encode(self, cells: pd.Series) -> FloatArray:
        """Clip values to the bounds. NaN marks a cell that is unparsable, a missing code or far outside them."""
        texts = pd.Series(column_to_text(cells), dtype=str).str.strip()
        # Not the column's dtype, which one row of text would change for all others.
        values = _parse_values(texts, self.card, is_typed=np.array([isinstance(cell, Real) for cell in cells], bool))
        values[np.isin(values, _parse_values(pd.Series(self.missing_codes, dtype=str), self.card))] = np.nan
        scaled = (values - self.low) / (self.high - self.low)
        return np.where(np.abs(scaled - 0.5) <= 1, scaled.clip(0, 1), np.nan)

    def assign_bins(self, values: FloatArray) -> FloatArray:
        return np.where(np.isnan(values), np.nan, assign_bins(values))

    def estimate_marginal(self, noisy_shares: FloatArray, noise_scale: float) -> NumericMarginal:
        shares = load_histogram_prior().denoise(noisy_shares, noise_scale)
        return NumericMarginal(BIN_EDGES, np.append(0, shares.cumsum()))

    def find_fractions(self, values: FloatArray) -> FloatArray | None:
        """Return 1 for each value with a fractional part, or None if the card already decides the precision."""
        if self.card.type == "datetime" or self.low % 1 or self.high % 1:
            return None
        numbers = self.low + values * (self.high - self.low)
        return (np.abs(numbers - np.rint(numbers)) > 1e-6).astype(float)

    def decode(self, values: FloatArray, has_fractions: bool) -> pd.Series:
        numbers = pd.Series(self.low + values * (self.high - self.low))
        if self.card.type == "datetime":
            return (_EPOCH + pd.to_timedelta(numbers.round(), "D")).dt.strftime("%Y-%m-%d").fillna("")
        if not has_fractions:
            return numbers.round().astype("Int64")
        decimals = max(1, 2 - math.floor(math.log10((numbers.quantile(0.9) - numbers.quantile(0.1)) or 1)))
        numbers = numbers.round(decimals).clip(self.low, self.high)
        if self.card.decimal == ",":
            return numbers.map(f"{{:.{decimals}f}}".format, na_action="ignore").fillna("").str.replace(".", ",")
        return numbers


type ColumnDomain = CategoricalDomain | BoundedDomain


def create_domain(name: str, card: ColumnCard) -> ColumnDomain | None:
    """Return the domain that `card` declares, with a card of public keys only, or None if it declares none.

    The kept keys are stated by the user, or in a description. Keys that inference copies from the rows, such as
    `order`, are dropped.
    """
    if card.levels:
        levels = list(dict.fromkeys(card.levels))
        labels = {level: label for level, label in card.labels.items() if level in levels}
        public_keys = card.model_dump(include={"description", "ignored", "shares"})
        public_card = ColumnCard(type="categorical", levels=levels, labels=labels, **public_keys)
        return CategoricalDomain(public_card, levels)
    if card.min is None or card.max is None:
        return None
    bounds = pd.Series([card.min, card.max])
    is_date = card.type == "datetime" or bool(bounds.astype(str).str.match(r"\d{4}-\d\d-\d\d").all())
    public_keys = card.model_dump(
        include={"description", "ignored", "min", "max", "mean", "sd", "decimal", "day_first"}
    )
    public_card = ColumnCard(type="datetime" if is_date else "numerical", **public_keys)
    low, high = (
        _parse_values(pd.Series([str(bound)]), public_card, is_typed=not isinstance(bound, str))[0] for bound in bounds
    )
    if not -1e15 < low < high < 1e15:
        raise CTSynError(f'The min and max of "{name}" must be two numbers or two dates, with min below max.')
    return BoundedDomain(public_card, low, high, card.missing or [])


def project_to_simplex(values: FloatArray) -> FloatArray:
    """Return the nearest non-negative vector that sums to 1."""
    descending = np.sort(values)[::-1]
    return (values - ((descending.cumsum() - 1) / np.arange(1, len(values) + 1)).max()).clip(min=0)


def _fold_level(text: str) -> str:
    """Return a key that is equal for "True" and "true", and for "1" and "1.0"."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", text.casefold())


def _parse_values(texts: pd.Series, card: ColumnCard, *, is_typed: BoolMask | bool = False) -> FloatArray:
    """Parse dates to days, and numbers without their units and digit grouping. NaN marks an unparsable text."""
    if card.type == "datetime":
        # One cell with nanoseconds would narrow the representable years of all cells.
        texts = texts.str.replace(r"(:\d\d)[.,]\d+", r"\1", regex=True)
        dates = pd.to_datetime(texts, errors="coerce", utc=True, format="ISO8601").dt.as_unit("s")
        others = pd.to_datetime(texts, errors="coerce", utc=True, format="mixed", dayfirst=bool(card.day_first))
        return np.array((dates.fillna(others.dt.as_unit("s")) - _EPOCH) // _DAY, float)
    if card.decimal == ",":
        texts = texts.where(np.broadcast_to(is_typed, len(texts)), texts.str.replace(".", "").str.replace(",", "."))
    literals = texts.str.replace(r"[,'\s]", "", regex=True).str.extract(_NUMBER_PATTERN)[0]
    return np.array(pd.to_numeric(literals.str.replace(r"[^\w.+-]", "", regex=True), errors="coerce"), float)
