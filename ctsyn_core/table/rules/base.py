"""The interface of all rule types."""

import re
from collections import defaultdict
from graphlib import TopologicalSorter
from typing import ClassVar, Self

import numpy as np
from pydantic import Field, computed_field

from ctsyn_core.serialization.keys import StoredModel, stored_as
from ctsyn_core.serialization.migrations.card_sentences import matches_legacy_sentence
from ctsyn_core.table.features import Feature, FeatureConditions, FloatArray
from ctsyn_core.table.intervals import Mask
from ctsyn_core.table.rules.feature_index import FeatureIndex


class Rule(StoredModel):
    """A constraint, enforced by construction if it writes features and otherwise by rejection sampling.

    The fields are saved with the model, so they must not disclose individual records.
    """

    type_name: ClassVar[str]
    """Identifies the class in saved models and in `id`. It must never change."""
    is_symmetric: ClassVar[bool] = False
    """Whether the order of `columns` is irrelevant to the rule's identity, so that `id` sorts them."""
    encodes_equalities: ClassVar[bool] = False
    """Whether `encode` can give the modeled value that yields a required nonzero value of `writes[0]`."""

    text: str = stored_as("text")
    """The sentence that is shown to users."""
    columns: tuple[str, ...] = stored_as("columns")
    reads: tuple[int, ...] = stored_as("reads", ())
    writes: tuple[int, ...] = stored_as("writes", ())
    drops: tuple[int, ...] = stored_as("drops", ())
    """The subset of `writes` that the generator does not model."""
    is_user_defined: bool = stored_as("stated", False)
    qualifiers: dict[str, str] = Field(default={}, exclude=True)
    """Suffixes of column names in `id`, for types that can have several rules on the same columns."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def kind(self) -> str:
        return self.type_name

    @property
    def id_type(self) -> str:
        return self.type_name

    @property
    def id(self) -> str:
        """A stable identifier such as `lookup(city, country)`, independent of wording and of fitted constants."""
        if self.is_user_defined:
            return f"user({self.text})"
        return self._format_id(self.id_type, tuple(sorted(self.columns)) if self.is_symmetric else self.columns)

    def _format_id(self, id_type: str, columns: tuple[str, ...]) -> str:
        arguments = []
        for name in columns:
            quoted = "'{}'".format(name.replace("'", "''")) if re.search("[,:']", name) else name
            arguments.append(f"{quoted}:{self.qualifiers[name]}" if name in self.qualifiers else quoted)
        return f"{id_type}({', '.join(arguments)})"

    def list_aliases(self) -> list[tuple[str, tuple[str, ...]]]:
        """Return the other identifier types and columns under which cards can refer to this rule."""
        return []

    def matches(self, entry: str) -> bool:
        """Whether `entry` of a card's `rules_off` refers to this rule, by `id`, `text` or legacy sentence."""
        return entry in (self.id, self.text) or any(
            entry == self._format_id(*alias) or matches_legacy_sentence(entry, *alias, self.qualifiers)
            for alias in [(self.id_type, self.columns), *self.list_aliases()]
        )

    def add_qualifiers(self, index: FeatureIndex) -> Self:
        """Return the rule with its `qualifiers`, which are not stored."""
        return self

    @property
    def unbounded_features(self) -> tuple[int, ...]:
        """The written quantities that can leave the observed range."""
        return ()

    @property
    def offset_anchors(self) -> dict[int, int]:
        """Maps each feature that is written as another feature plus a modeled offset to that other feature."""
        return {}

    def get_bounding_features(self, feature: int) -> tuple[int, ...]:
        """Return the features that this rule makes a lower or upper bound of `feature`."""
        return ()

    def get_reparameterized_features(self, index: FeatureIndex) -> dict[int, Feature]:
        """Return the features that the generator models instead of written features."""
        return {}

    def find_violations(self, values: FloatArray, index: FeatureIndex) -> Mask:
        """Return the rows of `values` that violate the rule. An unknown cell is no violation."""
        raise NotImplementedError

    def find_structural_blanks(self, values: FloatArray, index: FeatureIndex) -> dict[int, Mask]:
        """Map value features to the rows in which the rule accounts for a blank, which is then not imputed."""
        return {}

    def encode(self, values: FloatArray, modeled: FloatArray, index: FeatureIndex) -> None:
        """Write the training representation of the written features into `modeled`."""

    def apply(self, values: FloatArray, index: FeatureIndex) -> None:
        """Compute the written features in place. The inverse of `encode`."""

    def repair_rows(self, values: FloatArray, index: FeatureIndex) -> None:
        """Correct violations in place, after all rules are applied and before the rows are validated."""

    def propagate_conditions(self, conditions: FeatureConditions, index: FeatureIndex) -> None:
        """Replace `conditions` on written features, in place, by necessary conditions on their sources."""
        for feature in self.writes:
            conditions.pop(feature, None)

    def solve_unknowns(self, values: FloatArray, samples: FloatArray, index: FeatureIndex) -> None:
        """Fill the unknown cells of `values` that follow from the known cells and from `samples`, in place."""
        writes = list(self.writes)
        is_unknown = index.is_unknown(values, writes)
        if len(rows := np.flatnonzero(is_unknown.any(axis=1) & ~index.is_unknown(values, self.reads).any(axis=1))):
            solved, cells = values[rows], np.ix_(rows, writes)
            solved[:, writes] = samples[cells]
            self.apply(solved, index)
            values[cells] = np.where(is_unknown[rows], solved[:, writes], values[cells])


def sort_topologically(rules: list[Rule]) -> list[Rule]:
    """Order `rules` so that each follows the rules that write its inputs."""
    writers = defaultdict(list)
    for i, rule in enumerate(rules):
        for feature in rule.writes:
            writers[feature].append(i)
    graph = {i: {j for feature in rule.reads for j in writers[feature]} - {i} for i, rule in enumerate(rules)}
    return [rules[i] for i in TopologicalSorter(graph).static_order()]
