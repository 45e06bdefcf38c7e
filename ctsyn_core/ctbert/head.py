"""The few-shot head: logistic regression with a pre-trained prior.

Its inputs are the design matrix and projections of the cell and row states. Scaling an input is equivalent to scaling
the prior standard deviation of its weight, and a small network predicts those scales.
"""

from typing import ClassVar, NamedTuple

import torch
from torch import Generator, Tensor, nn
from torch.nn.functional import cosine_similarity, one_hot

from ctsyn_core.ctbert.vocabulary import TableVocabulary
from ctsyn_core.model.layers import Linear
from ctsyn_core.serialization.stored_module import StoredModule

CELL_PROJECTION_WIDTH, ROW_PROJECTION_WIDTH = 4, 32
AXIS_STATISTIC_COUNT = 15
DEFAULT_NUMERIC_SCALE, DEFAULT_LEVEL_SCALE = 0.55, 0.78
"""The prior scales before pre-training, tuned for few-shot logistic regression."""


class PriorScales(NamedTuple):
    axes: Tensor
    """`(axes,)`, for the design matrix."""
    columns: Tensor
    """`(columns,)`, for the projected cell states. Index 0 is for the row state."""

    def apply_floor(self, vocabulary: TableVocabulary) -> PriorScales:
        """Bound `axes` from below: in the corpus, predictive columns are sparser than in many real tasks."""
        return self._replace(axes=(self.axes.square() + _get_default_scales(vocabulary).square() / 2).sqrt())


class FewShotHead(StoredModule):
    stored_keys: ClassVar = {"cell_projection": "cell", "row_projection": "row", "scale_network": "judge"}

    def __init__(self, width: int, generator: Generator) -> None:
        super().__init__()
        self.cell_projection = Linear(width, CELL_PROJECTION_WIDTH, generator, gain=0.15)
        self.row_projection = Linear(width, ROW_PROJECTION_WIDTH, generator, gain=0.3)
        self.scale_network = nn.Sequential(
            Linear(AXIS_STATISTIC_COUNT, 32, generator), nn.GELU(), Linear(32, 2, generator, gain=0)
        )

    def predict_scales(self, vocabulary: TableVocabulary, cells: Tensor, classes: Tensor) -> PriorScales:
        defaults = _get_default_scales(vocabulary)
        statistics = _compute_axis_statistics(vocabulary, vocabulary.build_design_matrix(cells) * defaults, classes)
        factors = (2 * (self.scale_network(statistics) / 2).tanh()).exp()
        return PriorScales(defaults * factors[:, 0], factors[: cells.shape[1], 1])

    def project_states(self, states: Tensor, scales: PriorScales) -> Tensor:
        """Map `states` `(rows, columns, width)` to `(rows, features)`."""
        cell_features = self.cell_projection(states[:, 1:]) * scales.columns[1:, None]
        return torch.cat([self.row_projection(states[:, 0]) * scales.columns[0], cell_features.flatten(1)], dim=1)


def _get_default_scales(vocabulary: TableVocabulary) -> Tensor:
    return torch.where(vocabulary.is_numeric[vocabulary.axis_columns], DEFAULT_NUMERIC_SCALE, DEFAULT_LEVEL_SCALE)


def _compute_axis_statistics(vocabulary: TableVocabulary, design: Tensor, classes: Tensor) -> Tensor:
    """Return `(axes, AXIS_STATISTIC_COUNT)`, each of order 1 for any table size. Column 0 is the target."""
    axis_columns, names = vocabulary.axis_columns, vocabulary.column_embeddings.sum(1)
    targets, design = one_hot(classes).float(), design - design.mean(0)
    row_count, class_count = targets.shape
    gram, variance = design @ design.T, design.square().mean(0)
    ridge_map = torch.linalg.solve(gram + 2 * torch.eye(row_count, device=design.device), design)

    def sum_by_column(values: Tensor) -> Tensor:
        return values.new_zeros(len(names)).index_add(0, axis_columns, values)

    def compute_std_ratio(component: Tensor) -> Tensor:
        return (sum_by_column(component).clamp(min=0) / (sum_by_column(variance) + 0.01)).sqrt()

    def compute_log_ratio(values: Tensor) -> Tensor:
        return (values / (values[1:].mean() + 1e-6) + 0.1).log()

    between_class = ((targets.T @ design).square() / targets.sum(0).clamp(min=1)[:, None]).sum(0) / row_count
    shared = compute_std_ratio((design * (gram @ design)).sum(0) / (row_count * gram.trace() + 1e-6))
    explained, similarity = compute_std_ratio(between_class), cosine_similarity(names, names[:1])
    per_column = [
        vocabulary.is_numeric.float(),
        3 * sum_by_column(variance).sqrt() - 1,
        3 * explained - 1,
        compute_log_ratio(explained),
        compute_log_ratio(compute_std_ratio((targets.T @ ridge_map).square().sum(0))),  # Ridge coefficients.
        compute_log_ratio(compute_std_ratio((design * ridge_map).sum(0))),  # Ridge leverage.
        4 * shared - 1,
        4 * (similarity - similarity[1:].mean()),
    ]
    per_table = [3 * explained[1:].mean(), 3 * explained.max(), 4 * shared[1:].mean()]
    per_table += map(gram.new_tensor, [4 * (class_count / row_count) ** 0.5, 4 / len(names) ** 0.5, 4 / class_count])
    per_axis = [3 * (between_class / (variance + 0.01)).sqrt() - 1, *(value[axis_columns] for value in per_column)]
    return torch.stack(torch.broadcast_tensors(*per_axis, *(value - 1 for value in per_table)), dim=1)


def compute_query_logits(features: Tensor, support_classes: Tensor) -> Tensor:
    """Fit logistic regression on the first `len(support_classes)` rows of `features`; return the other rows' logits.

    The fit takes six differentiable steps in the dual, with Böhning's bound on the Hessian.
    """
    support_count, targets = len(support_classes), one_hot(support_classes).float()
    centered = features - features[:support_count].mean(0)
    kernel = centered @ centered[:support_count].T + 10  # The constant is a weakly regularized intercept.
    inverse_bound = torch.linalg.inv(kernel[:support_count] / 2 + torch.eye(support_count, device=features.device))
    weights = torch.zeros_like(targets)
    for _ in range(6):
        weights = weights + inverse_bound @ (targets - (kernel[:support_count] @ weights).softmax(1) - weights)
    return kernel[support_count:] @ weights
