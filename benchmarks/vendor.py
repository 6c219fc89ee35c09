"""Peers outside OpenCL: NVIDIA's libraries through PyTorch, ONNX Runtime and NumPy's BLAS."""

import importlib.util
import os
import timeit
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.contest import Contender
from tuner.definition import Device, Work

_CALLS_PER_GRAPH = 10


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
    repeats: int = 1,
) -> Contender:
    """Replays a CUDA graph: call by call, Python's overhead would be charged to the peer.

    One `call` does the work `repeats` times.
    """
    dtype = getattr(torch, inputs[0].dtype.name)  # it takes no bfloat16 from NumPy
    tensors = [torch.from_numpy(a.copy().view(np.uint8)).view(dtype).cuda() for a in inputs]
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

    def result() -> Any:
        return tensors[-1].double().cpu().numpy()

    return Contender(name, run, result, expected, work, _CALLS_PER_GRAPH * repeats)


def fastest(*forms: Contender) -> Contender:
    return min(forms, key=lambda form: min(timeit.repeat(lambda: form.run(5), number=1, repeat=5)))


def onnx_runtime(
    operator: str,
    x: NDArray[Any],
    weights: Sequence[NDArray[Any]],
    expected: NDArray[Any],
    work: Work,
    copies: int = 1,
    then: str | None = None,
    **node: Any,
) -> Contender:
    """Nodes whose weights are constants, so that they are repacked outside their time.

    `then` is an activation, which ONNX Runtime fuses.
    """
    import onnxruntime
    from onnx import TensorProto, helper, numpy_helper

    names = {f"y{copy}": [f"w{copy}.{at}" for at in range(len(weights))] for copy in range(copies)}
    nodes = []
    for y, own in names.items():
        nodes.append(helper.make_node(operator, ["x", *own], [f"{y}.sums" if then else y], **node))
        nodes += [helper.make_node(then, [f"{y}.sums"], [y])] if then else []
    graph = helper.make_graph(
        nodes,
        "layer",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, x.shape)],
        [helper.make_tensor_value_info(y, TensorProto.FLOAT, expected.shape) for y in names],
        [each for own in names.values() for each in map(numpy_helper.from_array, weights, own)],
    )
    opsets = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = os.cpu_count()
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    binding, ys = session.io_binding(), np.empty((copies, *expected.shape), np.float32)
    binding.bind_cpu_input("x", x)
    for name, y in zip(names, ys, strict=True):
        binding.bind_output(name, "cpu", 0, y.dtype, y.shape, y.ctypes.data)

    def run(count: int) -> None:
        for _ in range(count):
            session.run_with_iobinding(binding)

    return Contender("onnxruntime", run, lambda: ys[-1], expected, work, copies)
