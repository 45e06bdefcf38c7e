"""The pre-training loop of all networks: resumable, with a timeout, on one or several devices.

A step's randomness depends only on the seed, stage, step and process, so a resumed run yields the same weights as an
uninterrupted one.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Generator, Tensor, nn
from torch.optim import Optimizer

from ctsyn_core.errors import CTSynError
from ctsyn_core.progress import ProgressCallback, ProgressUpdate, ignore_progress, scale_progress
from ctsyn_core.serialization.archive import read_archive, write_archive
from ctsyn_core.serialization.atomic_write import atomic_write

if TYPE_CHECKING:
    from accelerate import Accelerator

STATE_FORMAT, STATE_FORMAT_VERSION = "training state", 1
SAVE_INTERVAL_SECONDS = 60
VALIDATIONS_PER_STAGE = 8


@dataclass(frozen=True)
class TrainingStage:
    key: str
    """Identifies the stage in state files. `name` is for display."""
    name: str
    module: nn.Module
    step_count: int
    learning_rate: float
    compute_loss: Callable[[int, Generator], Tensor]
    """Takes a batch index that is unique to the step and process, and that batch's generator."""
    compute_validation_loss: Callable[[], float]
    state: dict[str, Any] = field(default_factory=dict)
    """JSON state that `compute_loss` keeps between steps. It is saved, and restored in place."""


@dataclass(frozen=True)
class PretrainingRun:
    state_path: Path
    seed: int = 0
    timeout_minutes: float | None = None
    device: str | None = None
    progress: ProgressCallback = ignore_progress
    log: Callable[[str], None] = print


def create_generator(*seeds: int) -> Generator:
    return Generator().manual_seed(int(np.random.SeedSequence(seeds).generate_state(1)[0]))


def spawn_numpy_generator(generator: Generator) -> np.random.Generator:
    return np.random.default_rng(int(torch.randint(2**62, (), generator=generator)))


def create_accelerator(run: PretrainingRun) -> Accelerator:
    try:
        from accelerate import Accelerator
    except ImportError as error:
        raise CTSynError('Pre-training requires the corpus extra: pip install ".[corpus]".') from error
    return Accelerator(cpu=run.device == "cpu" or not (torch.cuda.is_available() or torch.backends.mps.is_available()))


def run_training(
    model: nn.Module,
    stages: Sequence[TrainingStage],
    run: PretrainingRun,
    accelerator: Accelerator,
    save: Callable[[], None],
) -> bool:
    """Run `stages` and call `save` in the main process. On timeout return False; the same call then resumes."""
    is_finished = _run_stages(model, stages, run, accelerator)
    # A process can abort if it exits while still in the process group.
    accelerator.wait_for_everyone()
    accelerator.end_training()
    if is_finished and accelerator.is_main_process:
        save()
        run.state_path.unlink(missing_ok=True)
    return is_finished


def _run_stages(
    model: nn.Module, stages: Sequence[TrainingStage], run: PretrainingRun, accelerator: Accelerator
) -> bool:
    optimizers = [_create_optimizers(stage) for stage in stages]
    checkpointer = TrainingCheckpointer(run, model, stages, [optimizer for pair in optimizers for optimizer in pair])
    global_step, total_steps, stage_start = checkpointer.restore(), sum(stage.step_count for stage in stages), 0
    start_time = save_time = time.monotonic()
    for index, stage in enumerate(stages):
        step_count = stage.step_count
        progress = scale_progress(run.progress, stage_start / total_steps, (stage_start + step_count) / total_steps)
        for step in range(global_step - stage_start, step_count):
            batch_index = step * accelerator.num_processes + accelerator.process_index
            loss = stage.compute_loss(batch_index, create_generator(run.seed, index, batch_index))
            _update_parameters(stage, optimizers[index], step, loss, accelerator)
            global_step += 1
            progress(ProgressUpdate(stage.name, (step + 1) / step_count, loss.item()))
            is_overdue = run.timeout_minutes is not None and time.monotonic() - start_time > 60 * run.timeout_minutes
            overdue_count = accelerator.reduce(torch.tensor(float(is_overdue), device=accelerator.device))
            should_stop = bool(overdue_count) and global_step < total_steps
            if accelerator.is_main_process:
                if (step + 1) * VALIDATIONS_PER_STAGE // step_count > step * VALIDATIONS_PER_STAGE // step_count:
                    with torch.no_grad():
                        run.log(f"{stage.name}, step {step + 1}: validation loss {stage.compute_validation_loss():.4f}")
                if should_stop or time.monotonic() - save_time > SAVE_INTERVAL_SECONDS:
                    checkpointer.save(global_step)
                    save_time = time.monotonic()
            if should_stop:
                return False
        stage_start += step_count
    return True


def _create_optimizers(stage: TrainingStage) -> list[Optimizer]:
    """Use Muon for the transformer blocks' matrices, where it needs about half the steps, and AdamW for the rest."""
    matrices, others = list[nn.Parameter](), list[nn.Parameter]()
    for name, parameter in stage.module.named_parameters():
        (matrices if "blocks." in name and parameter.ndim == 2 else others).append(parameter)
    return [
        torch.optim.Muon(matrices, stage.learning_rate, weight_decay=0.02, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, stage.learning_rate, betas=(0.9, 0.98), weight_decay=0.02, foreach=True),
    ]


def _update_parameters(
    stage: TrainingStage, optimizers: list[Optimizer], step: int, loss: Tensor, accelerator: Accelerator
) -> None:
    parameters = list(stage.module.parameters())
    # Each process uses a different subset of the parameters, so all-reduce one dense, flattened gradient.
    gradients = torch.autograd.grad(loss, parameters, materialize_grads=True)
    flattened = torch.cat([gradient.flatten() for gradient in gradients]).to(accelerator.device)
    flattened = accelerator.reduce(flattened, "mean").nan_to_num(0, 0, 0)
    flattened /= flattened.norm().clamp(min=1)
    for parameter, gradient in zip(parameters, flattened.split(list(map(Tensor.numel, parameters))), strict=True):
        parameter.grad = gradient.view_as(parameter).to(parameter.device)
    warmup, decay = (step + 1) / (0.02 * stage.step_count), (stage.step_count - step) / (0.7 * stage.step_count)
    for optimizer in optimizers:
        optimizer.param_groups[0]["lr"] = stage.learning_rate * min(warmup, 1, decay)
        optimizer.step()


@dataclass(frozen=True)
class TrainingCheckpointer:
    """Saves and restores an unfinished run.

    Tensors are stored as `model/<state_dict key>` and `<optimizer index>/<parameter index>/<optimizer state key>`,
    so the order in which a module registers its parameters is part of the format.
    """

    run: PretrainingRun
    model: nn.Module
    stages: Sequence[TrainingStage]
    optimizers: list[Optimizer]

    @property
    def plan(self) -> list[Any]:
        return [self.run.seed, *([stage.key, stage.step_count] for stage in self.stages)]

    def save(self, global_step: int) -> None:
        tensors = {f"model/{key}": tensor for key, tensor in self.model.state_dict().items()}
        for index, optimizer in enumerate(self.optimizers):
            for parameter_index, state in optimizer.state_dict()["state"].items():
                tensors |= {f"{index}/{parameter_index}/{key}": tensor for key, tensor in state.items()}
        header = {"plan": self.plan, "done": global_step, "memory": [stage.state for stage in self.stages]}
        with atomic_write(self.run.state_path) as file:
            file.write(write_archive(STATE_FORMAT, STATE_FORMAT_VERSION, header, tensors))

    def restore(self) -> int:
        """Return the number of completed steps."""
        if not (path := self.run.state_path).exists():
            return 0
        with read_archive(path, STATE_FORMAT, STATE_FORMAT_VERSION) as archive:
            if archive.header["plan"] != self.plan:
                raise CTSynError(f"{path} has a different --model, --seed or --steps. Match them, or delete it.")
            self.model.load_state_dict({key: archive.tensors.pop(f"model/{key}") for key in self.model.state_dict()})
            states = [optimizer.state_dict() for optimizer in self.optimizers]
            for name, tensor in archive.tensors.items():
                index, parameter_index, key = name.split("/")
                states[int(index)]["state"].setdefault(int(parameter_index), {})[key] = tensor
            for optimizer, state in zip(self.optimizers, states, strict=True):
                optimizer.load_state_dict(state)
            for stage, state in zip(self.stages, archive.header["memory"], strict=True):
                stage.state.update(state)
            return int(archive.header["done"])
