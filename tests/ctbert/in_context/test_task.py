import numpy as np
import pytest
import torch

from ctsyn_core.ctbert.in_context.network import InContextHead, compute_logits
from ctsyn_core.ctbert.in_context.task import AxisSchema, InContextTask, find_varying_axes
from ctsyn_core.training.trainer import create_generator


@pytest.fixture
def task():
    generator = create_generator(0)
    texts = torch.nn.functional.normalize(torch.randn(8, 384, generator=generator), dim=1)
    schema = AxisSchema(torch.arange(4), torch.ones(4, dtype=torch.bool), texts[:4], 0 * texts[:4], torch.ones(4))
    support = torch.randn(2, 9, 4, generator=generator, dtype=torch.float64)
    support[0, 0, 0] = torch.nan
    return InContextTask(schema, support, torch.arange(9) % 3, texts[4], texts[5:])


def replace_support(task, support, schema=None):
    return InContextTask(schema or task.schema, support, task.classes, task.target_embedding, task.class_embeddings)


def test_basis_is_centered_on_support_set_and_zero_for_unknown_cell(task):
    basis = task.expand_basis(task.support)
    np.testing.assert_allclose(basis.mean(1), 0, atol=1e-6)
    assert not basis[0, 0, 0].any()
    assert basis[1].all()


@pytest.mark.parametrize(("scale", "offset"), [(1e-30, 0), (1e200, 0), (1, 1e9)])
def test_basis_is_invariant_to_unit_and_offset(task, scale, offset):
    support = scale * task.support + offset
    expected = task.expand_basis(task.support)
    torch.testing.assert_close(replace_support(task, support).expand_basis(support), expected, atol=1e-4, rtol=0)


def test_axis_with_one_known_value_does_not_vary():
    design = torch.tensor([[1, 1, torch.nan, 0], [1, torch.nan, torch.nan, 2]])
    assert find_varying_axes(design).tolist() == [3]


@torch.no_grad()
def test_logits_depend_neither_on_axis_order_nor_on_other_support_sets(task):
    head, order = InContextHead(create_generator(0)), torch.tensor([2, 0, 3, 1])
    permuted = replace_support(task, task.support[1:, :, order], task.schema.select(order))
    expected, actual = (compute_logits(each, *head(each), each.support) for each in (task, permuted))
    torch.testing.assert_close(actual, expected[1:], atol=1e-4, rtol=0)
