"""The optimizer loop of fine-tuning."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Generator, Tensor, nn
from torch.optim.adam import adam

from ctsyn_core.model.device import copy_to_device
from ctsyn_core.progress import ProgressCallback, ProgressUpdate

REPORT_INTERVAL_SECONDS = 0.25
WARMUP_STEPS = 5


def sample_batch_indices(rows: Tensor, count: int, generator: Generator) -> Tensor:
    return copy_to_device(torch.randint(len(rows), (count,), generator=generator), rows.device)


def run_optimizer(
    description: str,
    compute_loss: Callable[[], Tensor],
    groups: Sequence[tuple[Iterable[nn.Parameter], float]],
    steps: int,
    progress: ProgressCallback,
) -> None:
    """Run Adam on `groups` of (parameters, learning rate), with warm-up and linear decay to zero."""
    optimizers = [(_Adam(parameters), learning_rate) for parameters, learning_rate in groups]
    losses, report_time = [], time.monotonic() + REPORT_INTERVAL_SECONDS
    for step in range(steps):
        loss = compute_loss()
        loss.backward()
        for optimizer, learning_rate in optimizers:
            optimizer.apply_gradients(learning_rate * min((step + 1) / WARMUP_STEPS, 1, 1.5 * (1 - step / steps)))
        losses.append(loss.detach())  # reading the value would synchronize with the device at every step
        if len(losses) >= steps // 40 + 2 or step + 1 == steps or time.monotonic() > report_time:
            progress(ProgressUpdate(description, (step + 1) / steps, float(torch.stack(losses).mean())))
            losses, report_time = [], time.monotonic() + REPORT_INTERVAL_SECONDS


class _Adam:
    """Wraps torch's functional Adam. `torch.optim.Adam` imports the compiler, which takes as long as a small fit."""

    def __init__(self, parameters: Iterable[nn.Parameter]) -> None:
        self._states = [(p, torch.zeros_like(p), torch.zeros_like(p), p.new_zeros(())) for p in parameters]

    @torch.no_grad()
    def apply_gradients(self, learning_rate: float) -> None:
        """Update the parameters that have a gradient, and clear it."""
        states = [(p, p.grad, *state) for p, *state in self._states if p.grad is not None]
        parameters, gradients, means, squares, step_counts = map(list, zip(*states, strict=True))
        options: dict[str, Any] = {"beta1": 0.9, "beta2": 0.99, "eps": 1e-8, "weight_decay": 0, "lr": learning_rate}
        adam(
            parameters, gradients, means, squares, [], step_counts, fused=True, amsgrad=False, maximize=False, **options
        )
        for parameter in parameters:
            parameter.grad = None
