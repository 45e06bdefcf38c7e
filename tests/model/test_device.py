import pytest
import torch

from ctsyn_core.errors import CTSynError
from ctsyn_core.model.device import describe_device, diagnose_cuda, select_device


def test_select_device_rejects_unavailable_device():
    assert describe_device(select_device("cpu")) == "CPU"
    with pytest.raises(CTSynError, match="'tpu' is not available"):
        select_device("tpu")


@pytest.mark.skipif(bool(torch.version.cuda) or torch.backends.mps.is_available(), reason="needs a CPU build")
def test_diagnose_cuda_detects_cpu_build_beside_nvidia_gpu(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert diagnose_cuda() is None
    for name in ("nvidia-smi", "nvidia-smi.exe"):
        (tmp_path / name).touch(mode=0o755)
    assert "pytorch.org" in diagnose_cuda()
    assert select_device().type == "cpu"


@pytest.mark.cuda
def test_select_device_prefers_cuda():
    assert select_device().type == "cuda"
    assert describe_device(select_device()).endswith("(CUDA)")
