import pytest


@pytest.fixture(params=["cpu", "gpu"])
def shaped(request, kernel_device, monkeypatch):
    """A device that runs the kernels for CPUs, or those for GPUs, whichever it really is."""
    monkeypatch.setattr(kernel_device, "is_gpu", request.param == "gpu")
    return kernel_device
