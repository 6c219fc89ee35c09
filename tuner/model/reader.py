"""Reads the layers of an ONNX model."""

from collections.abc import Mapping
from pathlib import Path

import onnx

from tuner.definition.registry import find_kernel
from tuner.errors import InputError, unknown
from tuner.model.file import nested, open_model, subgraphs
from tuner.model.inference import Tensor, Visit, attributes_of, infer, name_of, operator_of
from tuner.model.inputs import bind_inputs
from tuner.model.network import Layer, Network
from tuner.model.operators import READERS

MAX_LAYERS = 1000
_PRECISIONS: dict[int, str] = {
    onnx.TensorProto.FLOAT: "fp32",
    onnx.TensorProto.FLOAT16: "fp16",
    onnx.TensorProto.DOUBLE: "fp64",
}


def read_network(
    path: Path,
    batch: int | None = None,
    dims: Mapping[str, int] | None = None,
    precision: str | None = None,
    prepared: bool = False,
) -> Network:
    """`precision` replaces the model's own; `prepared` is for convolutions' constant weights."""
    if precision and precision.lower() not in (known := find_kernel("gemm").precisions):
        raise unknown("precision", precision, known)
    try:
        model = open_model(path)
        inputs = bind_inputs(model.graph, batch, dims or {})
        network = Network(inputs.batch, remarks={text: [] for text in inputs.notes})
        visits = infer(model, inputs)
        constants = _constants(model.graph, visits) if prepared else set()
        _gather(network, visits, precision, constants)
    except InputError:
        raise
    except (TypeError, ValueError, LookupError) as error:  # protobuf lets any bytes be a name
        raise InputError(f"{path} is a damaged ONNX model; export it again") from error
    if not network.layers:
        found = ", ".join(f"{count} {name}" for name, count in network.left_out.most_common(8))
        cause = "; ".join(note for note in network.notes[-3:] if note not in inputs.notes)
        cause = cause or f"it has {found or 'no node'}"
        raise InputError(f"{path} has no Conv, Gemm or MatMul that can be tuned: {cause}")
    if len(network.layers) > MAX_LAYERS:
        raise InputError(
            f"{path} is over the limit of {MAX_LAYERS:,} distinct layers; export a part of it"
        )
    return network


def _gather(
    network: Network, visits: list[Visit], precision: str | None, constants: set[str]
) -> None:
    layers: dict[tuple[str, str, str], Layer] = {}
    for node, given in visits:
        operator, name = operator_of(node), name_of(node)
        for inner in nested(each for graph in subgraphs(node) for each in graph.node):
            if operator_of(inner) in READERS:
                reason = f"only the data says how often {operator} {name!r} runs it"
                network.leave_out(operator_of(inner), reason, name_of(inner))
        if operator not in READERS:
            if operator != "Constant":
                network.left_out[operator] += 1
            continue
        try:
            layer, remark = _layer(node, given, precision, constants)
        except InputError as error:
            network.leave_out(operator, str(error), name)
            continue
        key = layer.kernel.name, layer.shape.precision, str(layer.shape)
        layer = layers.setdefault(key, layer)
        layer.nodes.append(name)
        layer.operators.append(operator)
        if remark:
            network.remark(remark, name)
    network.layers = list(layers.values())


def _layer(
    node: onnx.NodeProto, given: list[Tensor | None], precision: str | None, constants: set[str]
) -> tuple[Layer, str]:
    operands = [each for each in given[:2] if each is not None]
    for each in operands:
        if each.dims is None:
            raise InputError(each.obstacle or "the shape of an input is unknown")
    element = operands[0].element
    if precision is None and element not in _PRECISIONS:
        kind = onnx.TensorProto.DataType.Name(element).lower()
        raise InputError(f"no kernel is for {kind}; --precision tunes it in another type")
    reading = READERS[node.op_type](
        [each.dims if each else None for each in given], attributes_of(node)
    )
    fields = reading.fields
    if reading.family == "convgemm" and node.input[1] in constants:
        fields = fields | {"prepared": 1}
    kernel = find_kernel(reading.family)
    return Layer(kernel, kernel.shape(fields, precision or _PRECISIONS[element])), reading.remark


def _constants(graph: onnx.GraphProto, visits: list[Visit]) -> set[str]:
    """The tensors that no input of the model reaches."""
    names = {"", *(each.name for each in graph.initializer)}
    for node, _ in visits:
        if names.issuperset(node.input) and not any(True for _ in subgraphs(node)):
            names.update(node.output)
    return names
