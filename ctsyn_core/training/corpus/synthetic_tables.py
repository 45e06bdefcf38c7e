"""Tables sampled from random structural causal models.

They add what the corpus, mostly surveys, lacks: strong nonlinear dependencies, derived columns and heteroscedasticity.
"""

import numpy as np

from ctsyn_core.table.features import Feature, FloatArray
from ctsyn_core.training.corpus.corpus import CorpusTable

SYNTHETIC_TABLE_ROWS = 1200


def generate_table(rng: np.random.Generator) -> CorpusTable:
    """Return a table with empty texts, whose column 0 is the latent cluster."""
    column_count, cluster_count = int(np.exp(rng.uniform(np.log(5), np.log(32)))), int(rng.integers(2, 8))
    clusters = rng.choice(cluster_count, SYNTHETIC_TABLE_ROWS, p=rng.dirichlet(np.full(cluster_count, 2.0)))
    separation, low_noise_probability, discrete_probability = rng.uniform(0, [2, 0.8, 0.6])
    nodes: list[FloatArray] = []
    for _ in range(column_count + 2):  # The first two nodes are unobserved.
        node = rng.normal(size=SYNTHETIC_TABLE_ROWS) * np.exp(0.3 * rng.normal(size=cluster_count))[clusters]
        node += (separation * rng.random() * rng.normal(size=cluster_count))[clusters]
        if len(nodes) > 1 and rng.random() < 0.8:
            parents = rng.choice(len(nodes), min(int(rng.integers(1, 4)), len(nodes)), replace=False)
            is_low_noise = rng.random() < low_noise_probability
            noise_scale = 10 ** rng.uniform(-2.3, -0.7) if is_low_noise else rng.uniform(0.2, 1.5)
            terms = [rng.normal() * _apply_random_link(nodes[parent], nodes, rng) for parent in parents]
            node = _standardize(np.sum(terms, 0)) + noise_scale * node
        nodes.append(_standardize(node))
    columns = [(clusters.astype(float), cluster_count)]
    columns += [_sample_column(node, discrete_probability, rng) for node in nodes[2:]]
    features = [
        Feature(column="", text="", levels=("",) * level_count, step=float((values == values.round()).all()))
        for values, level_count in columns
    ]
    return CorpusTable("synthetic", "", features, np.stack([values for values, _ in columns], axis=1))


def _standardize(values: FloatArray) -> FloatArray:
    return (values - values.mean()) / (values.std() + 1e-9)


def _apply_random_link(values: FloatArray, nodes: list[FloatArray], rng: np.random.Generator) -> FloatArray:
    shifted, interaction = values + rng.normal(), values * nodes[rng.integers(len(nodes))]
    candidates = values, np.exp(values / 2), np.tanh(shifted), np.abs(shifted), interaction
    return _standardize(candidates[rng.choice(len(candidates), p=[0.62, 0.14, 0.1, 0.07, 0.07])])


def _sample_column(node: FloatArray, discrete_probability: float, rng: np.random.Generator) -> tuple[FloatArray, int]:
    """Return `node` as a skewed, zero-inflated, integer or categorical column, and its level count."""
    skewed = np.sinh(node.clip(-5, 5) * rng.uniform(0.1, 1) + rng.normal())
    if rng.random() > discrete_probability:
        return skewed, 0
    match rng.integers(3):
        case 0:
            return np.maximum(skewed - np.quantile(skewed, rng.uniform(0.1, 0.85)), 0), 0
        case 1:
            return (_standardize(skewed) * rng.uniform(0.7, 4)).round(), 0
    level_count = int(rng.choice([2, 2, 2, 3, 4, 6]))
    bin_edges = np.quantile(node, np.sort(rng.uniform(0.04, 0.96, level_count - 1)))
    return np.digitize(node, bin_edges).astype(float), level_count
