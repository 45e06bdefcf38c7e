"""An inequality that is enforced by modeling the ratio of a part to a whole, such as paid / billed."""

from typing import ClassVar

import numpy as np

from ctsyn_core.table.features import Feature, FeatureConditions, FloatArray
from ctsyn_core.table.header_keywords import humanize_name
from ctsyn_core.table.rules.conditional_value import ConditionalValueRule
from ctsyn_core.table.rules.discovery import RuleSearch
from ctsyn_core.table.rules.feature_index import FeatureIndex
from ctsyn_core.table.rules.inequality import InequalityRule, compute_tie_rate, is_coarser


class RatioInequalityRule(InequalityRule):
    """Reads the whole and writes the part. Unlike a gap, a ratio keeps the part at 0 where the whole is 0."""

    type_name: ClassVar[str] = "portion"
    encodes_equalities: ClassVar[bool] = True

    @property
    def id_type(self) -> str:
        return InequalityRule.type_name  # The identifier must not depend on how the inequality is enforced.

    @property
    def offset_anchors(self) -> dict[int, int]:
        return {}

    def get_reparameterized_features(self, index: FeatureIndex) -> dict[int, Feature]:
        part, whole = index.get_names(self.writes + self.reads)
        text = f"{humanize_name(part)} as a share of {humanize_name(whole)}"
        return {self.writes[0]: Feature(column=part, text=text)}

    def encode(self, values: FloatArray, modeled: FloatArray, index: FeatureIndex) -> None:
        wholes = np.where(self.find_violations(values, index)[:, None], np.nan, values[:, self.reads])
        modeled[:, self.writes] = values[:, self.writes] / np.where(wholes != 0, wholes, np.nan)

    def apply(self, values: FloatArray, index: FeatureIndex) -> None:
        (whole,), (part,) = self.reads, self.writes
        values[:, part] = index.snap_values(values[:, whole] * values[:, part], part)

    def propagate_conditions(self, conditions: FeatureConditions, index: FeatureIndex) -> None:
        super().propagate_conditions(conditions, index)
        conditions.pop(self.writes[0], None)


def discover_ratio_inequalities(search: RuleSearch) -> None:
    """Replace the inequalities that have many ties and would be enforced by rejection."""
    for rule in [rule for rule in search.rules if isinstance(rule, InequalityRule) and not rule.writes]:
        if rule.is_user_defined or compute_tie_rate(search.values[:, rule.lower], search.values[:, rule.upper]) < 0.1:
            continue
        for whole, part in ((rule.upper, rule.lower), (rule.lower, rule.upper)):
            if _is_part(search, part, whole) and _try_release_feature(search, part, whole):
                fields = dict(rule) | {"reads": (whole,), "writes": (part,), "clipped_feature": None}
                search.replace_rule(rule, RatioInequalityRule.model_validate(fields))
                break


def _is_part(search: RuleSearch, part: int, whole: int) -> bool:
    index, (parts, wholes) = search.index, np.abs(search.values[:, [part, whole]]).T
    are_numbers = all(i in index.quantities and index.features[i].scale == "number" for i in (part, whole))
    is_bounded = (~np.isnan(parts) & ~(parts <= wholes)).sum() <= search.count_allowed_exceptions(part)
    return are_numbers and is_bounded and part != index.target and not is_coarser(search, part, whole)


def _try_release_feature(search: RuleSearch, part: int, whole: int) -> bool:
    """Make `part` writable if possible. Rules that write it only where `whole` is 0 become checks."""
    index, values, writers = search.index, search.values, search.writers.get(part, [])
    if part in search.find_ancestors(*index.include_status([whole])) or any(rule.drops for rule in writers):
        return False
    for rule in writers:
        if not isinstance(rule, ConditionalValueRule) or values[rule.when.evaluate(values, index), whole].any():
            return False
    for rule in writers:
        search.replace_rule(rule, rule.model_copy(update={"reads": (*rule.reads, part), "writes": ()}))
    return True
