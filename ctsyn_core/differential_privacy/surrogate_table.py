"""Draws a table from a private estimate. The usual generator is then fitted to that table, and sees no real row."""

import numpy as np
import pandas as pd

from ctsyn_core.copula.marginals import CategoricalMarginal, Marginal, sample_marginal
from ctsyn_core.differential_privacy.copula import PrivateCopula
from ctsyn_core.differential_privacy.domain import CategoricalDomain, ColumnDomain, project_to_simplex
from ctsyn_core.differential_privacy.mechanisms import BUDGET_SHARES, PrivacyAccountant
from ctsyn_core.table.card import TableCard
from ctsyn_core.table.features import FloatArray

SURROGATE_ROW_COUNT = 1500
MAX_PRIVATE_CLASSES = 20
_RELATION_SIGNS = {"rises": 1, "falls": -1, "unrelated": 0}


def sample_surrogate_table(
    values: FloatArray,
    domains: dict[str, ColumnDomain],
    card: TableCard,
    accountant: PrivacyAccountant,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Spend the budget of `accountant` on the real `(people, domains)` `values`. `rng` is used only afterwards."""
    names = list(domains)
    target = names.index(card.target) if card.target in domains else None
    target_domain = domains.get(card.target or "")
    has_classes = isinstance(target_domain, CategoricalDomain) and target_domain.bin_count <= MAX_PRIVATE_CLASSES

    # The class counts, whose sum is the row count. The last bin holds the rows without a class.
    class_count = domains[names[target]].bin_count if target is not None and has_classes else 1
    classes = np.nan_to_num(values[:, target], nan=-1).astype(int) if has_classes else np.zeros(len(values), int)
    (counts,) = accountant.release_histograms(
        classes[:, None] % (class_count + 1), [class_count + 1], BUDGET_SHARES["classes"]
    )
    unlabeled_count = _suppress_noise(counts.values[-1], counts.noise_scale)
    row_count = max(counts.values[:-1].sum(), counts.noise_scale, 1) + unlabeled_count
    class_shares = project_to_simplex(counts.values[:-1] / (row_count - unlabeled_count))
    class_shares += 0.3 * counts.noise_scale / row_count  # Noise must not remove a rare class.

    marginals, blank_shares = _release_marginals(values, list(domains.values()), row_count, accountant)
    has_fractions = _release_precision(values, list(domains.values()), row_count, accountant)
    if target is not None and not has_classes:  # Two classes at the median give the target's relations more budget.
        scores = marginals[target].compute_scores(values[:, target])
        if scores.size:
            classes, class_shares = (scores[:, 0] > 0).astype(np.int64), np.ones(2)
    class_shares /= class_shares.sum()

    surrogate = np.column_stack([sample_marginal(marginal, SURROGATE_ROW_COUNT, rng) for marginal in marginals])
    new_classes = sample_marginal(CategoricalMarginal(class_shares), SURROGATE_ROW_COUNT, rng).astype(np.int64)
    dependent = [i for i, marginal in enumerate(marginals) if marginal.axis_count and not (has_classes and i == target)]
    if has_classes:
        surrogate[:, target] = new_classes
    if dependent:
        indices = {names[column]: index for index, column in enumerate(dependent)}
        signs = {
            (indices[first], indices[second]): _RELATION_SIGNS[relation]
            for first, relation, second in card.relations
            if first != second and {first, second} <= indices.keys()
        }
        dependent_marginals, class_sizes = [marginals[index] for index in dependent], class_shares * row_count
        copula = PrivateCopula.fit(values[:, dependent], dependent_marginals, classes, class_sizes, signs, accountant)
        surrogate[:, dependent] = copula.sample(new_classes, rng)
    surrogate[rng.random(surrogate.shape) < blank_shares] = np.nan
    columns = zip(domains.items(), surrogate.T, has_fractions, strict=True)
    return pd.DataFrame({name: domain.decode(column, fractions) for (name, domain), column, fractions in columns})


def _release_marginals(
    values: FloatArray, domains: list[ColumnDomain], row_count: float, accountant: PrivacyAccountant
) -> tuple[list[Marginal], list[float]]:
    """Return each column's distribution and its share of blanks, which are counted in one more bin."""
    bins = [
        np.nan_to_num(domain.assign_bins(column), nan=domain.bin_count).astype(np.int64)
        for domain, column in zip(domains, values.T, strict=True)
    ]
    bin_counts = [domain.bin_count + 1 for domain in domains]
    histograms = accountant.release_histograms(np.column_stack(bins), bin_counts, BUDGET_SHARES["histograms"])
    marginals, blank_shares = [], []
    for domain, (counts, noise_scale) in zip(domains, histograms, strict=True):
        blank_shares.append(min(_suppress_noise(counts[-1], noise_scale) / row_count, 0.95))
        filled_count = row_count * (1 - blank_shares[-1])
        marginals.append(domain.estimate_marginal(counts[:-1] / filled_count, noise_scale / filled_count))
    return marginals, blank_shares


def _release_precision(
    values: FloatArray, domains: list[ColumnDomain], row_count: float, accountant: PrivacyAccountant
) -> list[bool]:
    """Return for each column whether to write fractions. Where the card cannot tell, the noisy counts decide."""
    has_fractions = [True] * len(domains)
    masks = {i: mask for i, domain in enumerate(domains) if (mask := domain.find_fractions(values[:, i])) is not None}
    if masks:
        bins = np.column_stack(list(masks.values())).astype(np.int64)
        histograms = accountant.release_histograms(bins, [2] * len(masks), BUDGET_SHARES["whole numbers"])
        for index, (counts, noise_scale) in zip(masks, histograms, strict=True):
            fraction_count = (counts[1] + row_count - counts[0]) / 2
            has_fractions[index] = fraction_count > min(2.5 * noise_scale, row_count / 2)
    return has_fractions


def _suppress_noise(count: float, noise_scale: float) -> float:
    return count if count > 3.5 * noise_scale else 0.0
