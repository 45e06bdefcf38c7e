import numpy as np
import pytest
import torch

from ctsyn_core.model.gaussian.moments import (
    SampleMoments,
    estimate_cross_validated_covariance,
    impute_missing_axes,
)
from ctsyn_core.model.gaussian.relation_priors import FALLS, RISES, expand_relation_priors

AXIS_COUNT = 8
AXIS_COLUMNS = torch.arange(AXIS_COUNT)
NO_RELATIONS = expand_relation_priors({}, AXIS_COLUMNS)
CLASS_COLUMN = AXIS_COUNT
"""A target that has no axes."""


def sample_points(rows, generator, correlation=0.7):
    """Return points with three correlated pairs of axes and two independent axes, and their covariance."""
    expected = torch.block_diag(*[torch.tensor([[1, correlation], [correlation, 1.0]])] * 3, torch.eye(2))
    return torch.randn(rows, AXIS_COUNT, generator=generator) @ torch.linalg.cholesky(expected).T, expected


def estimate_covariance(prior, points, relations=None, target=None):
    moments = SampleMoments.from_points(points, torch.zeros(len(points), dtype=torch.long), 1)
    return prior(moments, AXIS_COLUMNS, expand_relation_priors(relations or {}, AXIS_COLUMNS), target)[1][0].detach()


def compute_kl_divergence(actual, expected):
    ratio = torch.linalg.solve(actual, expected)
    return float(ratio.trace() - ratio.logdet() - AXIS_COUNT) / 2


def test_cross_validation_and_prior_halve_sample_covariance_error(backbone, generator):
    totals = np.zeros(3)
    for _ in range(30):
        points, expected = sample_points(20, generator)
        actual = (
            points.T.cov(),
            estimate_cross_validated_covariance(points - points.mean(0)),
            estimate_covariance(backbone.covariance_prior, points),
        )
        totals += [compute_kl_divergence(result, expected) for result in actual]
    assert (totals[1:] < totals[0] / 2).all()


def test_prior_attenuates_true_correlation_less_than_shrinkage(backbone, generator):
    actual = torch.zeros(2)
    for _ in range(40):
        points = sample_points(30, generator)[0]
        for index, result in enumerate(
            [
                estimate_covariance(backbone.covariance_prior, points),
                estimate_cross_validated_covariance(points - points.mean(0)),
            ]
        ):
            actual[index] += result[0, 1] / (result[0, 0] * result[1, 1]).sqrt() / 40
    assert 0.7 > actual[0] > actual[1] + 0.04


def test_stated_relation_affects_small_samples_but_not_large_ones(backbone, generator):
    def compute_covariances(rows):
        points = sample_points(rows, generator, correlation=0.4)[0]
        return [
            float(estimate_covariance(backbone.covariance_prior, points, {(0, 1): relation})[0, 1])
            for relation in (RISES, FALLS)
        ]

    with_true_relation, with_false_relation = np.mean([compute_covariances(15) for _ in range(20)], axis=0)
    assert with_true_relation > with_false_relation + 0.15
    assert compute_covariances(1000)[1] == pytest.approx(0.4, abs=0.1)


def test_prior_is_equivariant_to_axis_order_and_sign(backbone, generator):
    points, order = sample_points(30, generator)[0], torch.randperm(AXIS_COUNT, generator=generator)
    transform = torch.eye(AXIS_COUNT)[order] * torch.tensor([1.0, -1] * 4)
    actual = estimate_covariance(backbone.covariance_prior, points @ transform)
    torch.testing.assert_close(
        actual, transform.T @ estimate_covariance(backbone.covariance_prior, points) @ transform, atol=1e-3, rtol=0
    )


def sample_two_classes(generator):
    """30 rows, whose classes differ on the first two axes alone."""
    classes, means = torch.arange(30) % 2, torch.tensor([[-0.6], [0.6]]) * (AXIS_COLUMNS < 2)
    points = sample_points(30, generator)[0] + means[classes]
    return points - points.mean(0), classes, means


def test_target_reduces_error_of_class_means(backbone, generator):
    errors = torch.zeros(2)
    for _ in range(40):
        points, classes, expected = sample_two_classes(generator)
        moments = SampleMoments.from_points(points, classes, 2)
        means = backbone.covariance_prior(moments, AXIS_COLUMNS, NO_RELATIONS, CLASS_COLUMN)[0].detach()
        errors += torch.stack([(result - expected).square().sum() for result in (moments.means, means)])
        torch.testing.assert_close(moments.class_probabilities @ means, torch.zeros(AXIS_COUNT), atol=1e-5, rtol=0)
    assert errors[1] < 0.9 * errors[0]


def test_class_means_are_equivariant_to_class_order_and_axis_sign(backbone, generator):
    (points, classes, _), transform = sample_two_classes(generator), torch.tensor([1.0, -1] * 4)
    original, transformed = (
        backbone.covariance_prior(SampleMoments.from_points(*rows, 2), AXIS_COLUMNS, NO_RELATIONS, CLASS_COLUMN)[0]
        for rows in [(points, classes), (points * transform, 1 - classes)]
    )
    torch.testing.assert_close(transformed, original.flip(0) * transform, atol=1e-3, rtol=0)


def test_large_sample_keeps_its_sample_moments(backbone, generator):
    classes = (torch.arange(20_000) % 10 == 0).long()
    points = sample_points(20_000, generator)[0] + classes[:, None] * torch.linspace(-1, 1, AXIS_COUNT)
    moments = SampleMoments.from_points(points - points.mean(0), classes, 2)
    means, covariances = backbone.covariance_prior(moments, AXIS_COLUMNS, NO_RELATIONS, CLASS_COLUMN)
    torch.testing.assert_close(means, moments.means, atol=0.01, rtol=0)
    torch.testing.assert_close(covariances, moments.class_covariances, atol=0.02, rtol=0)


def test_singleton_class_does_not_reveal_its_row(backbone, generator):
    points = sample_points(30, generator)[0]
    moments = SampleMoments.from_points(points, (torch.arange(30) == 0).long(), 2)
    assert not moments.means[1].any()
    assert not moments.class_covariances[1].any()
    assert all(
        result.isfinite().all()
        for result in backbone.covariance_prior(moments, AXIS_COLUMNS, NO_RELATIONS, CLASS_COLUMN)
    )


def test_imputing_missing_axes_preserves_correlation(generator):
    points = sample_points(4000, generator)[0]
    points[torch.rand(4000, generator=generator) < 0.6, 1] = torch.nan
    imputed = impute_missing_axes(points, torch.zeros(4000, dtype=torch.long), 1, generator)
    assert imputed[:, :2].T.corrcoef()[0, 1] == pytest.approx(0.7, abs=0.05)
    assert torch.equal(imputed[~points.isnan()], points[~points.isnan()])
