"""Relations between columns that the user states. They are priors, whose influence decreases with the row count."""

import math

import torch
from torch import Tensor

from ctsyn_core.model.gaussian.moments import SampleMoments

RISES, FALLS, UNRELATED = 1.0, -1.0, 0.0
RELATION_PRIOR_ACCURACY = 0.93  # the probability that a stated relation is true, as in pre-training

type RelationPriors = dict[tuple[int, int], float]  # by pair of columns


def expand_relation_priors(relations: RelationPriors, axis_columns: Tensor) -> Tensor:
    """Return `(axes, axes)`, NaN where no relation is stated. Only columns with one axis can rise or fall."""
    matrix = torch.full((len(axis_columns), len(axis_columns)), torch.nan)
    for (first, second), relation in relations.items():
        pairs = (axis_columns == first)[:, None] & (axis_columns == second)
        if first != second and (relation == UNRELATED or pairs.sum() == 1):
            matrix[pairs | pairs.T] = relation
    return matrix


def adjust_class_means(
    moments: SampleMoments, relations: RelationPriors, axis_columns: Tensor, class_column: int | None
) -> Tensor:
    """Return `(classes, axes)` means. For two classes, their difference is its posterior mean given `relations`."""
    means, counts, accuracy = moments.means.clone(), moments.class_counts, RELATION_PRIOR_ACCURACY
    if class_column is None or len(means) != 2 or not counts.all():
        return means
    standard_errors = (moments.pooled_covariance.diagonal() * (1 / counts).sum()).sqrt()
    for pair, relation in relations.items():
        axes = axis_columns == sum(pair) - class_column
        if class_column not in pair or (relation != UNRELATED and axes.sum() != 1):
            continue
        z_scores = (means[1, axes] - means[0, axes]) / standard_errors[axes]
        density = (-z_scores.square() / 2).exp() / math.sqrt(2 * math.pi)
        if relation == UNRELATED:  # the alternative is a flat prior, as wide as the column
            shift = -z_scores * accuracy * density / (accuracy * density + (1 - accuracy) * standard_errors[axes] / 2.5)
        else:
            agreement = torch.special.ndtr(relation * z_scores)
            shift = relation * density * (2 * accuracy - 1) / (accuracy * agreement + (1 - accuracy) * (1 - agreement))
        means[:, axes] += torch.stack([-counts[1], counts[0]])[:, None] / counts.sum() * shift * standard_errors[axes]
    return means
