import pytest


@pytest.fixture(params=["cpu", "gpu"])
def shaped(request, kernel_device, monkeypatch):
    """A device that runs the kernels for CPUs, or those for GPUs, whichever it really is."""
    monkeypatch.setattr(kernel_device, "is_gpu", request.param == "gpu")
    return kernel_device


@pytest.fixture
def torch(need_module):
    torch = need_module("torch")
    torch.manual_seed(0)
    return torch
