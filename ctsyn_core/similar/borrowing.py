"""Turns similar tables into extra training rows, which have the user's marginals and blended correlations.

Only correlations are taken from a similar table, with one row per person. None of its rows, values or levels
reaches the generator.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ctsyn_core.copula import simulation
from ctsyn_core.copula.marginals import CategoricalMarginal, Marginal, NumericMarginal
from ctsyn_core.descriptions.roles import assign_roles
from ctsyn_core.errors import CTSynError
from ctsyn_core.similar.blending import blend_correlations, choose_weight, compute_correlation, replace_block
from ctsyn_core.similar.matching import ObservedColumn, match_columns, recode_levels
from ctsyn_core.table.card import TableCard
from ctsyn_core.table.codec import TableCodec
from ctsyn_core.table.columns import ColumnCodec
from ctsyn_core.table.features import FloatArray
from ctsyn_core.table.files import check_table_size, select_real_rows

type SimilarTable = tuple[pd.DataFrame, TableCard | None]

MIN_BORROWED_ROWS = 300


@dataclass(frozen=True)
class MatchedTable:
    matches: dict[str, str]
    """Maps each matched column of the similar table to the user's column."""
    scores: dict[int, FloatArray]
    """For each matched feature of the user's, the `(people, axes)` scores in the similar table."""


@dataclass(frozen=True)
class BorrowedRows:
    values: FloatArray
    """`(rows, features)`; empty if no similar table predicts the user's rows."""
    matches: list[dict[str, str]]
    notes: list[str]


def borrow_rows(
    codec: TableCodec, rows: pd.DataFrame, values: FloatArray, tables: Sequence[SimilarTable], seed: int
) -> BorrowedRows:
    """`values` are the user's `rows` as the generator receives them."""
    marginals = [_fit_marginal(column) for column in map(ObservedColumn, codec.features, values.T, strict=True)]
    if not any(marginal.axis_count for marginal in marginals):
        raise CTSynError("The table has no learned column that a similar table could inform.")
    scores = simulation.compute_scores(values, marginals)
    axis_features = np.repeat(range(len(marginals)), [marginal.axis_count for marginal in marginals])
    correlation, is_changed, matches, notes = compute_correlation(scores), False, [], []
    for number, table in enumerate(tables, 1):
        matched, weight = match_table(codec, rows, table), 0.0
        blocks = {
            index: block for index, block in matched.scores.items() if block.shape[1] == marginals[index].axis_count
        }
        if len(blocks) > 1:
            axes = np.flatnonzero(np.isin(axis_features, list(blocks))).tolist()
            other = compute_correlation(np.hstack([blocks[index] for index in sorted(blocks)]))
            if weight := choose_weight(scores[:, axes], other):
                block = blend_correlations(correlation[np.ix_(axes, axes)], other, weight, len(values))
                correlation, is_changed = replace_block(correlation, axes, block), True
        matches.append(matched.matches)
        notes.append(_describe_result(number, matched.matches, weight))
    row_count = max(MIN_BORROWED_ROWS, 3 * len(values), 2 * len(correlation))
    borrowed = (
        _sample_rows(marginals, correlation, row_count, np.random.default_rng(seed)) if is_changed else values[:0]
    )
    has_levels = [bool(feature.levels) for feature in codec.features]
    return BorrowedRows(np.where(has_levels, borrowed.round(), borrowed), matches, notes)


def match_table(codec: TableCodec, own_rows: pd.DataFrame, table: SimilarTable) -> MatchedTable:
    """Match the columns of `table` to those of `codec`. A column's `match` key in its card overrides the search."""
    if not (isinstance(table, tuple | list) and len(table) == 2 and isinstance(table[0], pd.DataFrame)):
        raise CTSynError("`similar` must be a list of (rows, card) pairs. A card may be None.")
    rows = select_real_rows(table[0])
    check_table_size(rows)
    other_codec = ColumnCodec.fit(rows, assign_roles(rows, table[1]))
    columns = _list_matchable_columns(other_codec, rows.iloc[other_codec.card.find_people(rows).first_rows])
    own_columns = _list_matchable_columns(codec.columns, own_rows)

    matched = MatchedTable({}, {})
    fixed = _resolve_stated_matches(other_codec.card, columns, own_columns)
    for index, own_index in (
        match_columns(columns, own_columns, fixed, codec.card.target) if columns and own_columns else {}
    ).items():
        column, own_column = columns[index], own_columns[own_index]
        matched.matches[column.feature.column] = own_column.feature.column
        if own_column.feature in codec.features:  # Otherwise a rule derives it from other columns.
            marginal = _fit_marginal(column if column.is_numeric else own_column)
            recoded = column.values if column.is_numeric else recode_levels(column, own_column)
            # If most rows have a level that the user's column lacks, its noise would hide the gain in other columns.
            if 2 * np.isfinite(recoded).sum() > len(column.present_values):
                matched.scores[codec.features.index(own_column.feature)] = marginal.compute_scores(recoded)
    return matched


def _resolve_stated_matches(
    card: TableCard, columns: list[ObservedColumn], own_columns: list[ObservedColumn]
) -> dict[int, int | None]:
    own_indices = {column.feature.column: index for index, column in enumerate(own_columns)}
    fixed: dict[int, int | None] = {}
    for index, column in enumerate(columns):
        if (own_name := card.columns[column.feature.column].match) is None:
            continue
        own_index = own_indices.get(own_name)
        is_available = own_index is not None and own_index not in fixed.values()
        if own_name and not (is_available and own_columns[own_indices[own_name]].is_numeric == column.is_numeric):
            raise CTSynError(
                f'The similar table\'s "{column.feature.column}" cannot be matched to "{own_name}". Name a learned '
                "column of your table that has no other match. Both must be numbers, or both categories."
            )
        fixed[index] = own_index
    return fixed


def _list_matchable_columns(codec: ColumnCodec, rows: pd.DataFrame) -> list[ObservedColumn]:
    return [
        column
        for column in map(ObservedColumn, codec.features, codec.encode(rows).T, strict=True)
        if column.feature.role == "value" and len(set(column.present_values)) > 1 and _fit_marginal(column).axis_count
    ]


def _fit_marginal(column: ObservedColumn) -> Marginal:
    if not len(column.present_values):
        return CategoricalMarginal(np.ones(1))
    return NumericMarginal.from_values(column.values) if column.is_numeric else CategoricalMarginal(column.level_shares)


def _sample_rows(
    marginals: list[Marginal], correlation: FloatArray, row_count: int, rng: np.random.Generator
) -> FloatArray:
    noise, latent = simulation.sample_white_noise(np.ones((row_count, 1)), len(correlation), rng), correlation
    for _ in range(simulation.MATCHING_STEP_COUNT):
        latent = simulation.to_positive_definite(latent)
        values = simulation.decode_latents(noise @ np.linalg.cholesky(latent).T, marginals, rng)
        latent = latent + correlation - compute_correlation(simulation.compute_scores(values, marginals))
    return values


def _describe_result(number: int, matches: dict[str, str], weight: float) -> str:
    pairs = ", ".join(f'"{name}" as "{own_name}"' for name, own_name in matches.items()) or "no column"
    usage = (
        f"Its relations have a weight of {weight:.0%}" if weight else "It predicts your rows no better, so it is unused"
    )
    return f"Similar table {number}: matched {pairs}. {usage}."
