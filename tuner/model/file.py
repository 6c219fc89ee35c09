"""Opens an ONNX file: functions inlined, weights dropped, and external data never touched."""

import math
from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError

from tuner.errors import InputError
from tuner.files import read_bytes

MAX_BYTES = 2**31 - 1  # protobuf's own limit
MAX_NODES = 50_000
MAX_VALUES = 1024
"""A tensor with more is data, not part of a computation on shapes."""
_CONTENT = ("raw_data", "float_data", "double_data", "int32_data", "int64_data", "uint64_data")


def open_model(path: Path) -> onnx.ModelProto:
    model = _parsed(path)
    if _inlined_size(model, path) > MAX_NODES:
        raise InputError(f"{path} is over the limit of {MAX_NODES:,} nodes; export a part of it")
    _drop_weights(model.graph.node, model.graph.initializer)
    for function in model.functions:
        _drop_weights(function.node)
    try:
        return onnx.inliner.inline_local_functions(model) if model.functions else model
    except (RuntimeError, ValueError, onnx.checker.ValidationError) as error:
        raise InputError(
            f"the functions of {path} cannot be inlined ({first_line(error)}); export it again"
        ) from error


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        yield from [attribute.g] if attribute.HasField("g") else attribute.graphs


def nested(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """The nodes, and those of their subgraphs at any depth."""
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from nested(graph.node)


def has_values(tensor: onnx.TensorProto) -> bool:
    return bool(tensor.data_location != onnx.TensorProto.EXTERNAL)


def first_line(error: Exception) -> str:
    """ONNX puts tags in front of a cause."""
    return str(error).strip().partition("\n")[0].rpartition("Error] ")[2][:200]


def _parsed(path: Path) -> onnx.ModelProto:
    try:
        is_file, size = path.is_file(), path.stat().st_size
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from error
    if not is_file:
        kind = "a folder" if path.is_dir() else "no regular file"
        raise InputError(f"{path} is {kind}; name the model's .onnx file")
    if size > MAX_BYTES:
        raise InputError(f"{path} is over ONNX's limit of 2 GB; export it with external weights")
    data = read_bytes(path, MAX_BYTES)
    if data.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not an ONNX model; run git lfs pull")
    model = onnx.ModelProto()
    try:
        model.ParseFromString(data)
    except DecodeError:
        model.Clear()
    # Opsets come after the graph, so a file cut exactly between the two lacks them.
    if not (model.ir_version and model.HasField("graph") and model.opset_import):
        cause = "not an ONNX model, or is cut short" if data else "empty, not an ONNX model"
        raise InputError(f"{path} is {cause}; export the model to ONNX, as torch.onnx.export does")
    return model


def _inlined_size(model: onnx.ModelProto, path: Path) -> int:
    def callees(nodes: Iterable[onnx.NodeProto]) -> list[tuple[str, str, str]]:
        return [(node.domain, node.op_type, node.overload) for node in nested(nodes)]

    bodies = {(f.domain, f.name, f.overload): callees(f.node) for f in model.functions}
    sizes: dict[tuple[str, str, str], int] = {}
    try:
        for name in TopologicalSorter(bodies).static_order():
            size = 1 + sum(sizes[callee] for callee in bodies.get(name, ()))
            sizes[name] = min(size, MAX_NODES + 1)
    except CycleError as error:
        name = error.args[1][0][1]
        raise InputError(f"the function {name!r} of {path} calls itself; mend it") from error
    return sum(sizes.get(callee, 1) for callee in callees(model.graph.node))


def _drop_weights(
    nodes: Iterable[onnx.NodeProto], initializers: Iterable[onnx.TensorProto] = ()
) -> None:
    """What is dropped is marked as external, with no location."""
    tensors = list(initializers)
    for node in nested(nodes):
        for attribute in node.attribute:
            tensors += [attribute.t] if attribute.HasField("t") else attribute.tensors
        tensors += (tensor for graph in subgraphs(node) for tensor in graph.initializer)
    for tensor in tensors:
        if not has_values(tensor) or len(tensor.dims) > 32 or math.prod(tensor.dims) > MAX_VALUES:
            for field in (*_CONTENT, "external_data"):
                tensor.ClearField(field)
            tensor.data_location = onnx.TensorProto.EXTERNAL
