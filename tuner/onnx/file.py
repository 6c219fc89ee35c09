"""Opens an ONNX file and sizes its inputs. Weights are dropped, and external data is not read."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import islice
from pathlib import Path

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError
from onnx.external_data_helper import uses_external_data

from tuner.errors import InputError, unknown
from tuner.files import read_bytes

MAX_BYTES = 2**31 - 1  # protobuf's own limit
MAX_NODES = 50_000
MAX_VALUES = 1024
"""A tensor with more elements is taken for data, and not for a shape."""
_MOST_NAMED = 20
_CONTENT = ("raw_data", "float_data", "double_data", "int32_data", "int64_data", "uint64_data")

Dims = tuple[int, ...]


def open_model(path: Path) -> onnx.ModelProto:
    model = _parsed(path)
    if _inlined_size(model, path) > MAX_NODES:
        raise InputError(f"{path} is over the limit of {MAX_NODES:,} nodes; export a part of it")
    _drop_weights(model)
    return _flattened(model, path)


def runnable(path: Path) -> Path | bytes:
    """The model with its weights, and with the nodes and names that `open_model` gives it."""
    model = _parsed(path)
    if not (model.functions or _nameless_inner_nodes(model.graph)):
        return path
    return bytes(_flattened(model, path).SerializeToString())


def weight_files(path: Path) -> set[Path]:
    """Those that hold the model's external data."""
    entries = (entry for tensor in _tensors(_parsed(path)) for entry in tensor.external_data)
    return {path.parent / str(entry.value) for entry in entries if entry.key == "location"}


def _flattened(model: onnx.ModelProto, path: Path) -> onnx.ModelProto:
    """Inlines functions, and names the nodes of subgraphs so that a profile tells them apart."""
    try:
        model = onnx.inliner.inline_local_functions(model) if model.functions else model
    except (RuntimeError, ValueError, onnx.checker.ValidationError) as error:
        raise InputError(
            f"the functions of {path} cannot be inlined ({first_line(error)}); export it again"
        ) from error
    uses = Counter(node.name for node in nested(model.graph.node))
    for node in _nameless_inner_nodes(model.graph):
        name = next(iter(node.output), "") or node.op_type
        node.name = f"{name}#{uses[name]}" if uses[name] else name
        uses[name] += 1
    return model


def _nameless_inner_nodes(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    inner = (node for outer in graph.node for each in subgraphs(outer) for node in each.node)
    return [node for node in nested(inner) if not node.name]


def subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [graph for a in node.attribute for graph in ([a.g] if a.HasField("g") else a.graphs)]


def nested(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """The nodes, and those of their subgraphs at any depth."""
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from nested(graph.node)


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


def _tensors(model: onnx.ModelProto) -> list[onnx.TensorProto]:
    tensors = list(model.graph.initializer)
    nodes = (node for body in (model.graph, *model.functions) for node in body.node)
    for node in nested(nodes):
        for attribute in node.attribute:
            tensors += [attribute.t] if attribute.HasField("t") else attribute.tensors
        tensors += (tensor for graph in subgraphs(node) for tensor in graph.initializer)
    return tensors


def _drop_weights(model: onnx.ModelProto) -> None:
    """What is dropped is marked as external, with no location."""
    for tensor in _tensors(model):
        is_large = len(tensor.dims) > 32 or math.prod(tensor.dims) > MAX_VALUES
        if uses_external_data(tensor) or is_large:
            for field in (*_CONTENT, "external_data"):
                tensor.ClearField(field)
            tensor.data_location = onnx.TensorProto.EXTERNAL


@dataclass(frozen=True)
class Inputs:
    shapes: dict[str, Dims]
    """As the file has them, symbols filled in."""
    symbols: dict[str, int]
    batch: int | None
    fixed_batch: int | None
    """The file's own batch, where it is a number that `batch` overrides."""
    notes: list[str]

    def rebatched(self) -> dict[str, Dims]:
        shapes = dict(self.shapes)
        for name, dims in self.shapes.items():
            if self.batch and dims[:1] == (self.fixed_batch,):
                shapes[name] = (self.batch, *dims[1:])
        return shapes


def model_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """Old files list weights as inputs too."""
    weights = {tensor.name for tensor in graph.initializer}
    return [each for each in graph.input if each.name not in weights]


def bind_inputs(
    graph: onnx.GraphProto,
    batch: int | None,
    given: Mapping[str, int],
    seen: Mapping[str, Dims] | None,
) -> Inputs:
    """`seen` holds the inputs that a real run shows. `batch` and `given` must agree with them."""
    declared = _declared(graph)
    names = list(dict.fromkeys(d for dims in declared.values() for d in dims if isinstance(d, str)))
    inner = (each.type.tensor_type.shape for each in (*graph.value_info, *graph.output))
    known = dict.fromkeys(
        [*names, *(d.dim_param for each in inner for d in each.dim if d.dim_param)]
    )
    for name in given:
        if not known:
            raise InputError(f"--dim {name}: the model has no symbolic dimension; leave it out")
        if name not in known:
            raise unknown("dimension", name, map(repr, islice(known, _MOST_NAMED)))
    shown = {
        symbol: size
        for name, sizes in (seen or {}).items()
        for symbol, size in zip(declared.get(name, ()), sizes, strict=False)
        if isinstance(symbol, str)
    }
    first = next((dims[0] for dims in declared.values() if dims), None)
    batches = [name for name in names if name.lower() in ("batch", "batch_size", "batchsize")]
    if not batches and isinstance(first, str):
        batches = [first, *(name for name in names if name.endswith(":0") and name != first)]
    if batch and first is None:
        raise InputError("the model has no input with a batch dimension; leave --batch out")
    for name in batches:
        if batch and given.get(name, batch) != batch:
            raise InputError(f"--dim {name}={given[name]} contradicts --batch {batch}; give one")
    if seen is not None:
        for name, size in given.items():
            _check_against_run(f"--dim {name}", size, shown.get(name, size))
        for ran in [shown.get(name, batch) for name in batches] if batches else (first,):
            _check_against_run("--batch", batch or ran, ran)
    given = {**given, **shown}
    chosen = batch or next((given[name] for name in batches if name in given), None)
    # A real run had a batch of its own, which need not be 1.
    symbols = dict.fromkeys(batches if batch or seen is None else (), chosen or 1) | given
    if missing := [name for name in names if name not in symbols]:
        cause = "no size is given" if seen is None else "the profile shows no clear size"
        noun, each = ("dimensions", " for each") if len(missing) > 1 else ("dimension", "")
        sample = "--sample" if seen is None else "replace --profile with --sample"
        raise InputError(
            f"{cause} for the symbolic {noun} {', '.join(map(repr, missing))}; "
            f"add --dim NAME=N{each}, or {sample} FILE.npz"
        )
    shapes = {
        name: tuple(symbols[d] if isinstance(d, str) else d for d in dims)
        for name, dims in declared.items()
    } | dict(seen or {})
    if batches:
        taken = f"the dimension {batches[0]!r} is taken as 1; --batch N sets it"
        return Inputs(shapes, symbols, chosen or 1, None, [] if chosen else [taken])
    assert not isinstance(first, str)
    overridden = None if batch in (None, first) else first
    return Inputs(shapes, symbols, batch or first, overridden, [])


def _check_against_run(option: str, asked: object, ran: object) -> None:
    if asked != ran:
        raise InputError(
            f"{option} is {asked}, but the profile has a run at {ran}; leave out one of the two"
        )


def _declared(graph: onnx.GraphProto) -> dict[str, list[int | str]]:
    """A symbol with no name of its own is called INPUT:AXIS."""
    return {
        each.name: [
            dim.dim_value
            if dim.dim_value > 0
            else str(dim.dim_param).strip("?") or f"{each.name}:{n}"
            for n, dim in enumerate(each.type.tensor_type.shape.dim)
        ]
        for each in model_inputs(graph)
        if each.type.tensor_type.HasField("shape")
    }
