"""Imputation of blank cells, subject to the table's rules."""

from collections import defaultdict
from collections.abc import Callable
from itertools import compress

import numpy as np
import pandas as pd

from ctsyn_core.sampling.raking import RowIndices
from ctsyn_core.table.cells import extract_cells, normalize_cell
from ctsyn_core.table.codec import TableCodec
from ctsyn_core.table.dtypes import DtypeSpec, cell_to_text
from ctsyn_core.table.features import FloatArray
from ctsyn_core.table.files.source_file import mark_as_imputed
from ctsyn_core.table.intervals import Mask
from ctsyn_core.table.rules.base import Rule
from ctsyn_core.table.rules.formula.equations import solve_formula_system
from ctsyn_core.table.rules.formula.rule import FormulaRule

type ImputeFunction = Callable[[FloatArray], FloatArray]
"""Replaces each NaN in values with shape `(rows, modeled features)`."""

MAX_CANDIDATE_COUNT = 40
"""Number of a numeric feature's observed values that are tried in a cell whose prediction violates a rule."""
MAX_TRIAL_CELLS = 100_000
"""Candidates are tried in blocks of this size, because a pass over the rules has a high fixed cost."""


def impute_missing_values(
    codec: TableCodec, predict: ImputeFunction, rows: pd.DataFrame, *, uses_all_rows: bool = False
) -> pd.DataFrame:
    """Return `rows` with missing values in learned columns imputed, unless a rule explains them or admits none.

    If `uses_all_rows`, `predict` receives every row in order, and not only the rows that need a prediction.
    """
    result = rows.copy()
    features_by_column, table = _group_imputable_features(codec), codec.columns.encode(rows)
    cells, is_blank = extract_cells(rows, list(features_by_column)), np.zeros(table.shape, bool)
    for name, features in features_by_column.items():
        detected_codes = codec.columns.column_types[name].get_card_settings().get("missing", ())
        missing_codes = {*map(normalize_cell, codec.card.columns[name].missing or ()), *detected_codes}
        is_blank[:, features] = ((cells[name].codes < 0) | cells[name].find_rows(missing_codes))[:, None]
    positions = np.flatnonzero(is_blank.any(axis=1))
    if not len(positions):
        return mark_as_imputed(result, rows)
    if uses_all_rows:
        positions = np.arange(len(rows))
    values, is_imputed = _ConstrainedImputer(codec, table, positions, is_blank[positions]).impute(
        predict, uses_all_rows
    )
    texts = codec.columns.decode_texts(values, np.random.default_rng(0), codec.columns.create_used_values(None))
    for label in rows.columns:
        name = cell_to_text(label)
        if name in features_by_column and (mask := is_imputed[:, features_by_column[name]].all(axis=1)).any():
            imputed_texts = list(compress(texts[name], mask))
            if name in (codec.card.constants or ()) and codec.columns.features[features_by_column[name][0]].levels:
                # The model pools or drops a rare label, so only the subject's other rows have it.
                is_known = ~is_blank[:, features_by_column[name][0]]
                known_codes = pd.Series(cells[name].codes).where(is_known)
                codes = known_codes.groupby(codec.card.find_people(rows).indices).transform("first").fillna(-1)
                imputed_texts = [
                    text if code < 0 else cells[name].unique_texts[int(code)]
                    for text, code in zip(imputed_texts, codes.iloc[positions[mask]], strict=True)
                ]
            result[label] = _replace_cells(cells[name].series, positions[mask], cells[name].dtype, imputed_texts)
    return mark_as_imputed(result, rows)


def _group_imputable_features(codec: TableCodec) -> dict[str, list[int]]:
    """Return the value features of each table column, unless a part of its cells is replaced instead of learned."""
    table_columns, features_by_column = codec.columns.table_column_by_name, defaultdict(list)
    column_types = codec.columns.column_types
    replaced = {
        table_columns[name]
        for name, column_type in column_types.items()
        if any(column_types[linked].is_surrogate for linked in column_type.get_linked_columns(name))
    }
    for name, feature in codec.feature_index.value_features.items():
        if table_columns[name] not in replaced:
            features_by_column[table_columns[name]].append(feature)
    return dict(features_by_column)


def _replace_cells(column: pd.Series, positions: RowIndices, dtype: DtypeSpec, texts: list[str]) -> pd.Series:
    """Return a copy of `column` with `texts` at `positions`, converted to `dtype`."""
    replacements = dtype.model_copy(update={"categories": None}).restore_column(texts, cell_to_text(column.name))
    column = column.copy()
    if dtype.categorical:
        column = column.cat.add_categories(replacements.cat.categories.difference(column.cat.categories))
        replacements = replacements.astype(object)
    column.iloc[positions] = replacements.array
    return column


class _ConstrainedImputer:
    """Imputes the `targets` cells of `table[positions]`. In `known`, a target is NaN with a non-blank status."""

    def __init__(self, codec: TableCodec, table: FloatArray, positions: RowIndices, targets: Mask) -> None:
        self.codec, self.index, self.table, self.targets = codec, codec.feature_index, table, targets
        self.original = table[positions]
        self._checks = [
            (rule, self._list_value_features(rule), rule.find_violations(self.original, self.index))
            for rule in codec.rules
        ]
        """Each rule with its features and the rows that violated it before imputation."""
        self.known = np.where(targets, np.nan, self.original)
        for feature, status_feature in self.index.status_features.items():
            self.known[targets[:, feature], status_feature] = 0
        for rule in codec.ordered_rules:
            for feature, is_structural in rule.find_structural_blanks(self.known, self.index).items():
                self._restore_blanks(self.known, is_structural & targets[:, feature], feature)

    def impute(self, predict: ImputeFunction, uses_all_rows: bool) -> tuple[FloatArray, Mask]:
        """Return the rows' values and the mask of the imputed cells."""
        self._solve_rules(self.known, np.full(self.known.shape, np.nan))
        modeled, is_unsolved = self.codec.to_modeled(self.known), self.targets & np.isnan(self.known)
        needs_prediction = (np.isnan(modeled).any(axis=1) & is_unsolved.any(axis=1)) | uses_all_rows
        if needs_prediction.any():
            modeled[needs_prediction] = predict(modeled[needs_prediction])
        predictions = self.codec.expand_modeled(modeled)
        values = self._assign_predictions(self.known.copy(), predictions)
        self._repair_formulas(values, predictions)
        counts = self._count_violations(values)
        is_repairable = counts > 0  # A cell that no rule involves can only repair its own violation.
        is_repairable[:, [feature for _, features, _ in self._checks for feature in features]] = True
        is_repairable &= is_unsolved & counts.any(axis=1, keepdims=True)  # A repair never invalidates a valid row.
        for feature in np.flatnonzero(is_repairable.any(axis=0)).tolist():
            self._repair_feature(values, predictions, feature, np.flatnonzero(is_repairable[:, feature]))
        # Restoring one blank can make another imputed cell invalid.
        while (is_invalid := self._count_violations(values) > 0).any():
            for feature in np.flatnonzero(is_invalid.any(axis=0)).tolist():
                self._restore_blanks(values, is_invalid[:, feature], feature)
        return values, self.targets

    def _list_value_features(self, rule: Rule) -> list[int]:
        return [self.index.value_features[name] for name in rule.columns if name in self.index.value_features]

    def _is_missing(self, values: FloatArray, feature: int) -> Mask:
        is_missing_code = np.isin(values[:, feature], self.index.features[feature].missing_levels)
        return self.index.is_blank(values, feature) | is_missing_code

    def _restore_blanks(self, values: FloatArray, row_mask: Mask, feature: int) -> None:
        cells = np.ix_(row_mask, np.array(self.index.include_status([feature])))
        values[cells], self.targets[cells] = self.original[cells], False

    def _solve_rules(self, values: FloatArray, predictions: FloatArray) -> None:
        for rule in [*self.codec.ordered_rules[::-1], *self.codec.ordered_rules]:
            if rule.writes:
                rule.solve_unknowns(values, predictions, self.index)

    def _assign_predictions(self, values: FloatArray, predictions: FloatArray) -> FloatArray:
        """Copy `predictions` into the unknown `values` one feature at a time, solving the rules after each."""
        rule_outputs = {feature for rule in self.codec.rules for feature in rule.writes}
        rule_inputs = {feature for rule in self.codec.rules if rule.writes for feature in rule.reads}
        self._solve_rules(values, predictions)
        is_unknown = self.index.is_unknown(values, range(values.shape[1]))
        for feature in sorted(set(np.flatnonzero(is_unknown.any(axis=0)).tolist()) - rule_outputs):
            row_mask = np.isnan(values[:, feature]) & is_unknown[:, feature]
            values[row_mask, feature] = predictions[row_mask, feature]
            if feature in rule_inputs and row_mask.any():
                self._solve_rules(values, predictions)
        return values

    def _count_violations(self, values: FloatArray, rows: RowIndices | slice = slice(None)) -> np.ndarray:
        """Count the violated rules and bounds of each target cell of `rows`, with shape `(rows, features)`."""
        index, targets, ranges = self.index, self.targets[rows], self.codec.value_ranges
        counts, has_targets = np.zeros(values.shape, int), targets.any(axis=0)
        for rule, features, was_violated in self._checks:
            if has_targets[features].any():
                counts[:, features] += (rule.find_violations(values, index) & ~was_violated[rows])[:, None]
        for feature in np.flatnonzero(has_targets).tolist():
            column, low, high = values[:, feature], index.features[feature].low, index.features[feature].high
            if low is None:
                low = 0 if feature in ranges and ranges[feature][0] >= 0 else -np.inf
            is_out_of_bounds = (column < low) | (column > (np.inf if high is None else high))
            counts[:, feature] += self._is_missing(values, feature) | is_out_of_bounds
        return counts * targets

    def _accept_improvements(self, values: FloatArray, counts: np.ndarray, trial: FloatArray, rows: RowIndices) -> Mask:
        """Update `values` and their violation `counts` in those `rows` where `trial` has fewer violations."""
        trial_counts = self._count_violations(trial, rows).sum(axis=1)
        is_better = trial_counts < counts[rows]
        values[rows[is_better]], counts[rows[is_better]] = trial[is_better], trial_counts[is_better]
        return is_better

    def _repair_formulas(self, values: FloatArray, predictions: FloatArray) -> None:
        """In rows with violations, solve the formulas jointly for the nearest consistent values."""
        formulas = [rule for rule in self.codec.rules if isinstance(rule, FormulaRule)]
        counts = self._count_violations(values).sum(axis=1)
        if not formulas or not len(rows := np.flatnonzero(counts)):
            return
        scales = pd.DataFrame(self.table).std().replace(0, 1).fillna(1).to_numpy()
        is_free = np.isnan(self.known[rows]) & ~np.isnan(values[rows])
        solution = solve_formula_system(values[rows], is_free, formulas, scales, self.index)
        reparameterized = [i for rule in self.codec.rules for i in rule.get_reparameterized_features(self.index)]
        initial_values = solution.copy()
        initial_values[:, reparameterized] = predictions[rows][:, reparameterized]
        # Reassignment removes rounding errors, but can pick a different root than the joint solution.
        for trial in (self._assign_predictions(self.known[rows], initial_values), solution):
            self._accept_improvements(values, counts, trial, rows)

    def _repair_feature(self, values: FloatArray, predictions: FloatArray, feature: int, rows: RowIndices) -> None:
        """In those of `rows` that have violations, try candidate values for `feature` until none remains."""
        counts = np.zeros(len(values), int)
        counts[rows] = self._count_violations(values[rows], rows).sum(axis=1)
        if not len(rows := rows[counts[rows] > 0]):
            return
        candidates = self._list_candidates(values[rows], feature)
        while candidates.size:
            block, candidates = np.hsplit(candidates, [max(MAX_TRIAL_CELLS // (len(rows) * values.shape[1]), 1)])
            trial_rows = rows.repeat(block.shape[1])
            trial = self.known[trial_rows]
            trial[:, feature] = block.ravel()
            self._assign_predictions(trial, predictions[trial_rows])
            best = self._count_violations(trial, trial_rows).sum(axis=1).reshape(block.shape).argmin(axis=1)
            trial = trial[np.ravel_multi_index((np.arange(len(rows)), best), block.shape)]
            is_better = self._accept_improvements(values, counts, trial, rows)
            self.known[rows[is_better], feature] = trial[is_better, feature]
            rows, candidates = rows[counts[rows] > 0], candidates[counts[rows] > 0]

    def _list_candidates(self, values: FloatArray, feature: int) -> FloatArray:
        """Return `(rows, candidates)`: levels by descending frequency, or numbers by distance from `values`."""
        observed = self.table[~self._is_missing(self.table, feature), feature]
        if levels := self.index.features[feature].levels:
            order = np.argsort(-np.bincount(observed.astype(int), minlength=len(levels)), kind="stable")
            return np.tile(order.astype(float), (len(values), 1))
        quantiles, step = np.sort(observed)[:: len(observed) // MAX_CANDIDATE_COUNT + 1], self.index.get_step(feature)
        # A narrow feasible interval, as between two dates, may contain no quantile, so also try its bounds.
        bounding_features = {i for rule in self.codec.rules for i in rule.get_bounding_features(feature)}
        bounds = [values[:, i] + offset for i in sorted(bounding_features) for offset in (-step, 0, step)]
        candidates = np.column_stack([np.tile(quantiles, (len(values), 1)), *bounds])
        candidates = self.index.snap_values(candidates.ravel(), feature).reshape(candidates.shape)
        return np.take_along_axis(candidates, np.argsort(np.abs(candidates - values[:, [feature]]), axis=1), axis=1)
