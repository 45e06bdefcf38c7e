"""Discovery of piecewise formulas: formulas that each hold in some rows, and a condition that selects among them."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations, compress

import numpy as np
import pandas as pd

from ctsyn_core.table.features import FloatArray
from ctsyn_core.table.intervals import Mask, make_point_intervals
from ctsyn_core.table.rules import partitions, terms
from ctsyn_core.table.rules.discovery import RuleSearch
from ctsyn_core.table.rules.expression.tree import Expression, make_call, make_column, make_test
from ctsyn_core.table.rules.formula.fitting import fit_common_factor, fit_formula
from ctsyn_core.table.rules.formula.relations import find_relations
from ctsyn_core.table.rules.formula.rule import add_formula, get_rounding_tolerances

MAX_PIECES = 20
MAX_RESULTS = 100
"""Only the results that the other columns predict best are tried."""
_MAX_CONSTANTS = 6
_MAX_LEVELS = 20
_PREDICTOR_COUNT = 6
_SPLITTER_COUNT = 8
_BLOCK_SIZE = 18


def discover_piecewise_formulas(search: RuleSearch) -> None:
    index, sample = search.index, search.sample[:500]
    features = [i for i in index.numeric_features if search.unique_counts[i] > 1]
    if len(features) < 2 or len(search.values) < 2 * _BLOCK_SIZE:
        return
    numbers = pd.DataFrame(np.column_stack([np.abs(index.get_numbers(sample, i)) for i in features]))
    ranks = numbers.rank(pct=True).fillna(0.5).to_numpy() + 1e-9 * np.eye(*numbers.shape)
    correlation, ranks = np.corrcoef(ranks.T), (ranks - ranks.mean(axis=0)) / ranks.std(axis=0)
    precision = np.linalg.inv(correlation + 0.02 * np.eye(len(features)))
    # Rank without the written columns, which would make their own operands look predictable.
    free = np.array([p for p, i in enumerate(features) if search.can_write(i)], int)
    scores = np.linalg.inv(correlation[np.ix_(free, free)] + 0.02 * np.eye(len(free))).diagonal()
    positions = [p for p in free[np.argsort(-scores)] if search.unique_counts[features[p]] > 12][:MAX_RESULTS]
    sources, design = _encode_sources(search, sample, features, ranks)
    # Of two columns that determine each other within rounding, the one of larger spread was computed.
    for position in sorted(positions, key=numbers.clip(upper=1e99).std().tolist().__getitem__, reverse=True):
        result, strengths = features[position], np.abs(precision[position]) / np.sqrt(precision.diagonal())
        if result not in index.quantities or not search.can_write(result):
            continue
        scales, order = ("number", index.features[result].scale), np.argsort(-strengths)[: 5 * _PREDICTOR_COUNT]
        usable = [p for p in order if index.features[features[p]].scale in scales]
        if usable := [p for p in usable if search.can_write(result, features[p])][:_PREDICTOR_COUNT]:
            # A column that selects the piece shifts the result, its residual, or the residual's size or slope.
            errors = ranks[:, position] - ranks[:, usable] @ np.linalg.lstsq(ranks[:, usable], ranks[:, position])[0]
            signals = np.column_stack([ranks[:, position], errors, np.abs(errors), errors * ranks[:, usable[0]]])
            affinities = np.abs(design.T @ signals / (signals.std(axis=0) + 1e-12)).max(axis=1)
            splitters = pd.unique(sources[np.argsort(-affinities)])[:_SPLITTER_COUNT].tolist()
            _try_piecewise(search, result, [features[p] for p in usable], splitters)


def _encode_sources(
    search: RuleSearch, sample: FloatArray, features: list[int], ranks: FloatArray
) -> tuple[np.ndarray, FloatArray]:
    """Return standardized `ranks` of `features` and indicators of levels, and the feature of each such column."""
    sizes = {i: len(search.index.features[i].levels) for i in search.index.categories}
    levels = [(i, level) for i, size in sizes.items() for level in range(size * (size <= _MAX_LEVELS))]
    design = np.column_stack([ranks, *(sample[:, i] == level for i, level in levels)])
    return np.array([*features, *(i for i, _ in levels)]), (design - design.mean(axis=0)) / (design.std(axis=0) + 1e-12)


def _try_piecewise(search: RuleSearch, result: int, predictors: list[int], splitters: list[int]) -> None:
    index, allowed = search.index, search.count_allowed_exceptions(result)
    subset = search.select_independent_rows([result, *predictors])
    subset = subset.select_rows(~index.is_blank(subset.values, result)).shuffle_rows(1000)
    values, (absolute, relative) = subset.values, get_rounding_tolerances(index, result)
    pieces, is_left = dict[Expression, Mask](), np.ones(len(values), bool)
    prefers_factors = False
    while is_left.sum() > allowed:
        remainder = subset.select_rows(is_left)
        # Regression comes first, since factors would split a product by its values. Once it fails, it comes last.
        fit_regression = partial(_fit_piece, remainder, result, predictors, splitters, bool(pieces))
        if prefers_factors or not (piece := fit_regression()):
            piece = fit_common_factor(remainder, result, predictors[:2]) or (
                fit_regression() if prefers_factors else None
            )
            prefers_factors = True
        if not piece or len(pieces) == MAX_PIECES or sum(not other.features for other in pieces) > _MAX_CONSTANTS:
            return
        excess = np.abs(piece.evaluate(values, index) - values[:, result]) - relative * np.abs(values[:, result])
        holds = excess <= absolute
        if subset.people.count_in_rows(is_left & holds) < max(3, subset.people.min_people):
            return
        pieces[piece] = holds
        is_left &= excess > absolute
    for piece, holds in list(pieces.items()):  # A point mass can be a value of the later formulas.
        if len(pieces) > 1 and (np.sum(list(pieces.values()), axis=0)[holds] > 1).all():
            del pieces[piece]
    if any(piece.features for piece in pieces):
        sources = [i for i in index.value_features.values() if search.can_write(result, i)]
        masks = np.array(list(pieces.values()))
        for expression in _list_selections(subset, list(pieces), masks, sources):
            if add_formula(search, result, expression, parameter_count=len(pieces)):
                return


def _fit_piece(
    search: RuleSearch, result: int, predictors: list[int], splitters: list[int], is_remainder: bool
) -> Expression | None:
    """Return a point mass of `result`, or else a formula that holds in one block of similar rows."""
    distinct, counts = np.unique(search.values[:, result], return_counts=True)
    is_point_mass = counts.max() >= max(5, 0.05 * counts.sum(), 4 * np.median(counts) * (len(counts) > 3))
    if is_point_mass and search.index.features[result].scale == "number":
        mode = float(distinct[counts.argmax()])
        return make_call("+", mode) if mode >= 0 else make_call("−", -mode)
    blocks = list(_list_blocks(search, list(dict.fromkeys([result, *splitters, *predictors]))))
    is_promising = _screen_blocks(search, result, predictors, [rows[:_BLOCK_SIZE] for rows in blocks])
    candidates = [rows for rows, is_kept in zip(blocks, is_promising, strict=True) if is_kept][:4]
    all_rows = np.arange(len(search.values))
    for rows in ([all_rows, *np.array_split(all_rows, 2)] if is_remainder else []) + candidates:
        block = search.select_rows(rows)
        for relation in find_relations(search.index, block.sample, [result, *predictors], {result}):
            fit = fit_formula(block, relation, 0, blank_is_zero=False) if relation.starts_with(result) else None
            if fit and not fit.is_approximate:
                return fit.rule.expression
    return None


def _list_blocks(search: RuleSearch, features: list[int]) -> Iterator[np.ndarray]:
    """Yield the rows of each frequent level, and the rows with the lowest and highest values of each quantity."""
    for feature in features:
        column = search.values[:, feature]
        if levels := search.index.features[feature].levels:
            blocks = [np.flatnonzero(column == level) for level in range(len(levels) * (len(levels) <= _MAX_LEVELS))]
        else:
            order = np.argsort(column, kind="stable")[: (~np.isnan(column)).sum()]
            blocks = [order[: 2 * _BLOCK_SIZE], order[::-1][: 2 * _BLOCK_SIZE]]
        # Of two halves, one is likely to have no exception.
        halves = [half for rows in blocks for half in np.array_split(rows, 1 + (len(rows) >= 2 * _BLOCK_SIZE))]
        yield from (rows for rows in halves if len(rows) >= _BLOCK_SIZE)


def _screen_blocks(search: RuleSearch, result: int, predictors: list[int], blocks: list[np.ndarray]) -> Mask:
    """Return the `blocks` in which sums, products or sums of products of `predictors` fit `result` within rounding."""
    if not blocks:
        return np.zeros(0, bool)
    columns = [search.index.get_numbers(search.values, feature) for feature in (result, *predictors)]
    table = np.nan_to_num(np.column_stack(columns)).clip(-1e50, 1e50)[np.array(blocks)]
    products = [table[..., [i]] * table[..., [j]] for i, j in combinations(range(1, min(5, len(columns))), 2)]
    logarithms = np.log(np.abs(table) + 1e-9)
    is_promising, step = np.zeros(len(blocks), bool), search.index.get_step(result)
    for design, noise in (
        (np.dstack([table, *products]), step),
        (logarithms, step / np.exp(logarithms[..., 0].min(1))),
    ):
        design = design - design.mean(axis=1, keepdims=True)
        residuals = np.abs(np.linalg.qr(design[..., ::-1], "r")[:, -1, -1])
        norms = np.linalg.norm(design[..., 0], axis=1)
        is_promising |= (residuals < 1.5 * noise + 1e-6 * norms) & (residuals < 0.03 * norms)
    return is_promising


def _list_selections(
    search: RuleSearch, pieces: list[Expression], holds: Mask, sources: list[int]
) -> Iterator[Expression]:
    """Yield the expressions that select, in each row, one of the `pieces` that `holds` `(pieces, rows)` there."""
    index, values = search.index, search.values
    if any(piece.features for piece in pieces):
        yield from (make_call(name, *pieces) for name in ("max", "min")) if len(pieces) > 1 else pieces
    is_constant = np.array([not piece.features for piece in pieces])
    if 1 < is_constant.sum() < len(pieces):  # The constants can be one cap or floor, which a condition selects.
        for bound in _list_selections(search, list(compress(pieces, is_constant)), holds[is_constant], sources):
            yield from (make_call(name, *compress(pieces, ~is_constant), bound) for name in ("max", "min"))
    labels = np.where(holds.sum(axis=0) == 1, holds.argmax(axis=0), np.nan)
    keys = [*map(make_column, sources), *(piece for piece in pieces if piece.operands and piece.features)]
    keys += terms.list_calendar_parts(index, sources)
    keys += terms.list_differences(index, values, [i for i in sources if i in index.quantities], "number", "date")
    for key in keys if len(pieces) > 1 else ():
        if key.feature in index.categories:
            branches = _split_levels(search, key.feature, holds)
        else:
            branches = _split_range(search, key, labels, len(pieces))
        if len(branches) > 1:
            expression = pieces[branches[-1][1]]
            for condition, piece in reversed(branches[:-1]):
                expression = make_call("if", condition, pieces[piece], expression)
            yield expression


def _split_levels(search: RuleSearch, feature: int, holds: Mask) -> list[tuple[Expression, int]]:
    """Assign each level its best piece. Levels of fewer than `min_people` people get the last piece."""
    column, level_count = search.values[:, feature], len(search.index.features[feature].levels)
    counts = holds.astype(float) @ (column[:, None] == np.arange(level_count))
    is_shared = search.people.count_by_group(column, level_count) >= search.people.min_people
    pieces = np.argsort(counts.sum(axis=1)).tolist()
    groups = [(np.flatnonzero(is_shared & (counts.argmax(axis=0) == piece)), piece) for piece in pieces]
    return [(make_test("is", feature, make_point_intervals(levels)), piece) for levels, piece in groups if len(levels)]


def _split_range(
    search: RuleSearch, key: Expression, labels: FloatArray, piece_count: int
) -> list[tuple[Expression, int]]:
    """Return the conditions on `key` that select each run of `labels`, or [] if the runs are many or short."""
    keys, labels = partitions.sort_by_key(key.evaluate(search.values, search.index), labels)
    starts = np.flatnonzero(np.diff(labels, prepend=-1))
    if len(starts) > piece_count or (np.diff(starts, append=len(labels)) < 5).any():
        return []
    operator = "date_constant" if key.infer_type(search.index) == "date" else "constant"
    thresholds = [*partitions.fit_thresholds(search.index, key, keys, labels), 0.0]  # The last one is not used.
    tests = [make_call("<", key, Expression(operator=operator, value=threshold)) for threshold in thresholds]
    return list(zip(tests, labels[starts].astype(int).tolist(), strict=False))
