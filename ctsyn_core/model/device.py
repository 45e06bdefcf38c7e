"""Device selection and reduced precision."""

import shutil
from functools import cache

import torch

from ctsyn_core.errors import CTSynError


def select_device(name: str | torch.device | None = None) -> torch.device:
    """Return the device `name`, or by default the first available of CUDA, MPS and the CPU."""
    availability = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    choices = [device_type for device_type, is_available in availability.items() if is_available]
    choices += [f"cuda:{index}" for index in range(torch.cuda.device_count() if availability["cuda"] else 0)]
    if name is not None and str(name) not in choices:
        advice = diagnose_cuda() or f"Choose {' or '.join(choices)}."
        raise CTSynError(f"The device {str(name)!r} is not available. {advice}")
    return torch.device(name or choices[0])


def copy_to_device(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copy a CPU `tensor` to `device`. A non-blocking copy is safe only on CUDA."""
    return tensor.to(device, non_blocking=device.type == "cuda")


@cache
def get_fast_dtype(device_type: str) -> torch.dtype:
    """Return bfloat16 if `device_type` supports it natively, otherwise float32."""
    if device_type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = device_type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.bfloat16 if is_native else torch.float32


def autocast_bfloat16(device: torch.device, *, enabled: bool = True) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled and get_fast_dtype(device.type) == torch.bfloat16)


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return f"{torch.cuda.get_device_name(device)} (CUDA)"
    return "Apple GPU (MPS)" if device.type == "mps" else "CPU"


def diagnose_cuda() -> str | None:
    """Return instructions if there is an NVIDIA GPU that torch cannot use."""
    if torch.cuda.is_available() or not shutil.which("nvidia-smi"):
        return None
    if torch.version.cuda:
        return "PyTorch cannot use this computer's NVIDIA GPU. Update the NVIDIA driver, then restart CTSyn."
    return (
        "This computer has an NVIDIA GPU, but the installed PyTorch is a CPU-only build. To use the GPU, "
        "run 'pip uninstall torch', then the command for your CUDA version from pytorch.org/get-started/locally."
    )
