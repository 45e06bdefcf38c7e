"""The in-context head applied to one table."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ctsyn_core.ctbert.in_context.network import InContextHead, compute_logits
from ctsyn_core.ctbert.in_context.task import AxisSchema, InContextTask, find_varying_axes
from ctsyn_core.ctbert.model_inputs import CTBertEncoding
from ctsyn_core.model.marginals.quantiles import Marginals
from ctsyn_core.table.features import FloatArray

MAX_HEAD_AXES = 256
"""Memory is quadratic in the axes, so a wider table keeps those that differ most between classes."""


class InContextProbe:
    """Runs on the CPU. In `values`, column 0 is the masked target."""

    @torch.no_grad()
    def __init__(
        self,
        head: InContextHead,
        encoding: CTBertEncoding,
        values: FloatArray,
        classes: Tensor,
        class_embeddings: Tensor,
    ) -> None:
        schema, design = AxisSchema.from_vocabulary(encoding.vocabulary), encoding.build_raw_design(values)
        scores, axes = encoding.vocabulary.build_design_matrix(encoding.encode(values)), find_varying_axes(design)
        axes = axes if len(axes) else torch.tensor([0])  # The network needs one. The masked target has no effect.
        shifts = torch.stack([scores[classes == index].mean(0) for index in range(len(class_embeddings))]).std(0)
        self.encoding, self.axes = encoding, axes[shifts[axes].argsort(descending=True, stable=True)[:MAX_HEAD_AXES]]
        task = InContextTask(
            schema.select(self.axes), design[None, :, self.axes], classes, schema.column_embeddings[0], class_embeddings
        )
        self.weights, intercepts = head(task)
        # The basis needs only each axis's distribution, so the fitted model holds neither rows nor their numbers.
        smoothed = encoding.build_raw_design(_replace_with_quantiles(values, encoding.marginals))
        self.task = replace(task, support=smoothed[None, :, self.axes].sort(1).values)
        self.intercepts = intercepts + classes.bincount().log()

    def compute_logits(self, values: FloatArray) -> Tensor:
        design = self.encoding.build_raw_design(values)[None, :, self.axes]
        return compute_logits(self.task, self.weights, self.intercepts, design)[0].double()


def _replace_with_quantiles(values: FloatArray, marginals: Marginals) -> FloatArray:
    """Replace the known numbers of each column with as many evenly spaced quantiles of its smoothed marginal."""
    quantiles = values.copy()
    for index, column in enumerate(marginals.columns.tolist()):
        is_known = ~np.isnan(values[:, column])
        count = int(is_known.sum())
        quantiles[is_known, column] = marginals.invert_cdf(index, (np.arange(count) + 0.5) / max(count, 1))
    return quantiles
