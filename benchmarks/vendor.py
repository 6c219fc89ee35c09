"""Peers outside OpenCL: NVIDIA's libraries through PyTorch, and NumPy's BLAS."""

import importlib.util
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.contest import Contender
from tuner.definition import Device, Work

_CALLS_PER_GRAPH = 10
_SGEMM_SIZE = 1024


def import_torch(device: Device) -> Any:
    """It takes seconds, and leaves the device alone."""
    if device.implementation != "NVIDIA" or importlib.util.find_spec("torch") is None:
        return None
    import torch

    return torch


def torch_on(device: Device, precision: str = "fp32") -> Any:
    """PyTorch, set to search for its best kernels of a precision, if it drives this device."""
    if (torch := import_torch(device)) is None:
        return None
    if not torch.cuda.is_available() or device.name not in torch.cuda.get_device_name():
        return None
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = precision == "tf32"
    torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
    return torch


def graph_contender(
    name: str,
    torch: Any,
    call: Callable[..., Any],
    inputs: Sequence[NDArray[Any]],
    expected: NDArray[Any],
    work: Work,
) -> Contender:
    """Replays a CUDA graph: call by call, Python's overhead would be charged to the peer."""
    tensors = [torch.from_numpy(array.copy()).cuda() for array in inputs]
    for _ in range(3):
        call(*tensors)
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(_CALLS_PER_GRAPH - 1):
            call(*tensors)
        tensors.append(call(*tensors))  # the list keeps alive all that the graph points to

    def run(count: int) -> None:
        for _ in range(count):
            graph.replay()
        torch.cuda.synchronize()

    return Contender(name, run, lambda: tensors[-1].cpu().numpy(), expected, work, _CALLS_PER_GRAPH)


def numpy_sgemm() -> Contender:
    """Not the same problem: a yardstick for the arithmetic that this CPU can do."""
    a, b, c = np.random.default_rng(0).uniform(-1, 1, (3, _SGEMM_SIZE, _SGEMM_SIZE)).astype("f4")

    def run(count: int) -> None:
        for _ in range(count):
            np.matmul(a, b, out=c)

    work = Work(2 * _SGEMM_SIZE**3, 3 * a.nbytes)
    return Contender("numpy_sgemm", run, lambda: c, a.astype("f8") @ b.astype("f8"), work)
