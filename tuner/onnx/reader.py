"""Reads an ONNX model, at one size or several, as the distinct layers that can be tuned."""

import itertools
import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import onnx

from tuner.definition.kernel import Values
from tuner.definition.registry import find_kernel
from tuner.definition.shape import Range
from tuner.errors import InputError, unknown
from tuner.onnx.arithmetic import arithmetic, is_countable, multiplies
from tuner.onnx.file import Inputs, bind_inputs, nested, open_model, subgraphs
from tuner.onnx.fusing import EpilogueFuser
from tuner.onnx.inference import Visit, infer, name_of, operator_of
from tuner.onnx.input_shapes import Matching
from tuner.onnx.network import Layer, Network
from tuner.onnx.nodes import PADS, READERS, read_node
from tuner.onnx.runs import Run, made_up_sample, read_profile, read_sample, run_model

MAX_LAYERS = 1000
_PRECISIONS: dict[int, str] = {
    onnx.TensorProto.FLOAT: "fp32",
    onnx.TensorProto.FLOAT16: "fp16",
    onnx.TensorProto.DOUBLE: "fp64",
}
_EPILOGUE = ("bias", "residual", "activation", "beta_zero")
_STRIDES = {"batch": ("stride_a", "stride_b"), "outer": ("outer_stride_a", "outer_stride_b")}
_GAPS = "no range holds the sizes that were seen, so any between them are not tuned"
_Key = tuple[str, ...]


@dataclass(frozen=True)
class Options:
    """The members are named after the options of `tune model`."""

    batch: int | None = None
    dims: Mapping[str, int | Range] = field(default_factory=dict)
    samples: Sequence[Path] = ()
    profiles: Sequence[Path] = ()
    precision: str | None = None
    prepared: bool = False
    plain: bool = False


@dataclass(frozen=True)
class _Finding:
    """What one node is at one size."""

    flops: int | None
    layer: Layer | None = None
    remark: str = ""
    """With no layer, why it is left out."""
    fused: Sequence[_Key] = ()
    """The nodes that the layer's epilogue replaces."""
    padding: Callable[[int, int], Values] | None = None


@dataclass
class _Node:
    name: str
    operator: str
    is_countable: bool
    findings: list[_Finding] = field(default_factory=list)

    @property
    def largest(self) -> _Finding:
        """A finding with unknown flops counts as the largest."""
        return max(self.findings, key=lambda each: math.inf if each.flops is None else each.flops)


def read_network(path: Path, options: Options) -> Network:
    if options.precision and options.precision.lower() not in find_kernel("gemm").precisions:
        raise unknown("precision", options.precision, find_kernel("gemm").precisions)
    if options.samples and (options.batch or options.dims):
        raise InputError("a sample has sizes of its own; leave out --batch and --dim")
    if options.profiles and any(isinstance(size, Range) for size in options.dims.values()):
        raise InputError("a profile has sizes of its own; leave out --profile or --dim's range")
    nodes: dict[_Key, _Node] = {}
    batches, notes = set(), list[str]()
    try:
        model = open_model(path)
        for inputs, visits in _at_each_size(path, model, options):
            batches.add(inputs.batch)
            notes += inputs.notes
            for node, finding in _findings(model.graph, visits, options):
                new = _Node(name_of(node), operator_of(node), is_countable(node))
                nodes.setdefault(_key(node), new).findings.append(finding)
    except InputError:
        raise
    except (TypeError, ValueError, LookupError) as error:  # protobuf lets any bytes be a name
        raise InputError(f"{path} is a damaged ONNX model; export it again") from error
    network = Network(batches.pop() if len(batches) == 1 else None, remarks={n: [] for n in notes})
    _gather(network, nodes)
    lacks_shapes = any(node.is_countable and node.largest.flops is None for node in nodes.values())
    if lacks_shapes and not (options.samples or options.profiles):
        network.remark("--sample FILE.npz takes the shapes from a real run")
    if not network.layers:
        found = ", ".join(f"{count} {name}" for name, count in network.left_out.most_common(8))
        cause = "; ".join(note for note in network.notes[-3:] if note not in notes)
        cause = cause or f"it has {found or 'no node'}"
        raise InputError(f"{path} has no Conv, Gemm or MatMul that can be tuned: {cause}")
    if len(network.layers) > MAX_LAYERS:
        raise InputError(
            f"{path} is over the limit of {MAX_LAYERS:,} distinct layers; export a part of it"
        )
    return network


def _at_each_size(
    path: Path, model: onnx.ModelProto, options: Options
) -> Iterator[tuple[Inputs, list[Visit]]]:
    """The model at the sizes of each run, or else at both ends of the ranges.

    If a layer cannot be tuned at the low end, the least size at which all can is added.
    """
    graph = model.graph
    samples = [read_sample(each, graph) for each in options.samples]
    runs = [run for each in options.profiles for run in _profile_of(graph, each)]
    runs += [run_model(path, sample) for sample in samples]
    spans = {n: s if isinstance(s, Range) else Range(s, s) for n, s in options.dims.items()}
    ends = [{name: span[end] for name, span in spans.items()} for end in (1, 0)]
    read = partial(_at_size, path, model, options.batch)
    if runs:
        yield from (read(ends[0], run) for run in runs)
        return

    def tuned(visits: list[Visit]) -> set[_Key]:
        return {_key(node) for node, found in _findings(graph, visits, options) if found.layer}

    def keeps_layers(name: str, size: int) -> bool:
        try:
            return wanted <= tuned(read(ends[0] | {name: size}, None)[1])
        except InputError:
            return False

    yield (top := read(ends[0], None))
    if ends[0] == ends[1]:
        return
    yield (bottom := read(ends[1], None))
    wanted = tuned(top[1])
    if not wanted <= tuned(bottom[1]):
        for name, (low, high) in spans.items():
            least = low + bisect_left(range(low, high), True, key=partial(keeps_layers, name))
            yield read(ends[0] | {name: least}, None)


def _at_size(
    path: Path, model: onnx.ModelProto, batch: int | None, dims: Mapping[str, int], run: Run | None
) -> tuple[Inputs, list[Visit]]:
    inputs = bind_inputs(model.graph, batch, dims, run.input_shapes if run else None)
    visits = infer(model, inputs, run or Run())
    if run or not _needs_onnx_runtime(visits):
        return inputs, visits
    try:
        made_up = run_model(path, made_up_sample(model.graph, inputs))
    except InputError as error:
        note = f"some shapes are unknown, as {error}"
    else:
        visits = infer(model, inputs, made_up)
        note = "ONNX Runtime gave the shapes for inputs of ones; --sample gives others"
    return replace(inputs, notes=[*inputs.notes, note]), visits


def _profile_of(graph: onnx.GraphProto, path: Path) -> list[Run]:
    matchings = [(run, Matching(graph, run)) for run in read_profile(path)]
    if not any(matching.has_any_node() for _, matching in matchings):
        raise InputError(
            f"{path} names no node of this model, so it seems to be the profile of another model; "
            "profile this one, or give --sample FILE.npz"
        )
    return [replace(run, input_shapes=matching.input_shapes()) for run, matching in matchings]


def _needs_onnx_runtime(visits: list[Visit]) -> bool:
    """Whether a layer's shape is hidden behind an operator that only ONNX Runtime knows."""
    layers = (visit for visit in visits if is_countable(visit.node))
    operands = (each for visit in layers for each in (*visit.inputs, visit.output) if each)
    obstacles = (each.obstacle for each in operands if each.obstacle and each.dims is None)
    return any(obstacle.needs_onnx_runtime for obstacle in obstacles)


def _findings(
    graph: onnx.GraphProto, visits: list[Visit], options: Options
) -> Iterator[tuple[onnx.NodeProto, _Finding]]:
    constants = _constants(graph, visits)
    fuser = EpilogueFuser(visits, graph, constants)
    # Backwards, so that an Add goes to the later of two layers, when both operands are ready.
    found = {visit: _finding(visit, fuser, constants, options) for visit in reversed(visits)}
    for visit in visits:
        if (node := visit.node).op_type != "Constant":
            yield node, found[visit]
        reason = f"only the data says how often {operator_of(node)} {name_of(node)!r} runs it"
        inner = nested(each for graph in subgraphs(node) for each in graph.node)
        yield from ((each, _Finding(None, remark=reason)) for each in inner if multiplies(each))


def _key(node: onnx.NodeProto) -> _Key:
    return node.name, *node.output


def _finding(visit: Visit, fuser: EpilogueFuser, constants: set[str], options: Options) -> _Finding:
    reason = ""
    if operator_of(visit.node) in READERS:
        try:
            return _as_layer(visit, fuser, constants, options)
        except InputError as error:
            reason = str(error)
    elif multiplies(visit.node):
        reason = f"there is no kernel for {visit.node.op_type}"
    return _Finding(arithmetic(visit), remark=reason)


def _as_layer(
    visit: Visit, fuser: EpilogueFuser, constants: set[str], options: Options
) -> _Finding:
    reading = read_node(visit)
    kernel = find_kernel(reading.family)
    # ONNX Runtime computes halves as floats on a CPU, so a stored operand's type counts first.
    operands = [(n, t.element) for n, t in zip(visit.node.input, visit.inputs, strict=True) if t]
    typed = [operands[position] for position in reading.typed_inputs]
    element = max(typed, key=lambda operand: operand[0] in constants)[1]
    if not (precision := options.precision or _PRECISIONS.get(element)):
        kind = onnx.TensorProto.DataType.Name(element).lower()
        raise InputError(f"no kernel is for {kind}; --precision tunes it in another type")
    if options.prepared and reading.can_prepare and visit.node.input[1] in constants:
        reading = reading.adding(prepared=1)
    kernel.shape(reading.fields, precision)  # nothing is fused into a layer that is refused
    if options.plain:
        reading, fused = reading.adding(bias=0, residual=0, activation="none"), list[Visit]()
    else:
        reading, fused = fuser.fuse(visit, reading)
    layer = Layer(kernel, kernel.shape(reading.fields, precision))
    replaced = [_key(each.node) for each in fused]
    return _Finding(layer.flops, layer, reading.remark, replaced, reading.padding)


def _gather(network: Network, nodes: Mapping[_Key, _Node]) -> None:
    layers: dict[tuple[str, str, str], Layer] = {}
    fused = {key for node in nodes.values() for key in node.largest.fused}
    for node in (node for key, node in nodes.items() if key not in fused):
        _report(network, node)
        merged = _merged(_with_every_padding(node))
        if _has_gaps(node, merged):
            network.remark(_GAPS, node.name)
        by_work = sorted(each.flops for each in merged)
        network.alternatives += sum(by_work[:-1])
        for layer in merged:
            key = layer.kernel.name, layer.shape.precision, str(layer.shape)
            layers.setdefault(key, layer).nodes.append(node.name)
            layers[key].operators.append(node.operator)
    network.layers = list(layers.values())


def _with_every_padding(node: _Node) -> list[Layer]:
    """SAME padding depends on a size's remainder by the stride, so the sizes that were seen do not
    show them all. Adds the least and the largest size between them with each remainder."""
    layers = [each.layer for each in node.findings if each.layer]
    padding = next((each.padding for each in node.findings if each.padding), None)
    if padding is None:
        return layers
    axes = []
    for axis in "hw":
        seen, stride = [each.shape[axis] for each in layers], layers[0].shape[f"stride_{axis}"]
        between = range(min(seen), max(seen) + 1)
        axes.append((between[:stride], between[-stride:]))
    if math.prod(len(least) for least, _ in axes) > MAX_LAYERS:
        raise InputError(
            f"{node.name!r} has over {MAX_LAYERS:,} paddings, each a layer; give a narrower range"
        )
    found = list(layers)
    # The largest sizes go with the largest batch.
    for end, layer in enumerate(pick(layers, key=lambda x: x.shape.n) for pick in (min, max)):
        others = {name: value for name, value in layer.shape.values.items() if name not in PADS}
        for h, w in itertools.product(*(ends[end] for ends in axes)):
            with suppress(InputError):
                values = {**others, "h": h, "w": w, **padding(h, w)}
                found.append(Layer(layer.kernel, layer.kernel.shape(values, layer.shape.precision)))
    return found


def _has_gaps(node: _Node, merged: list[Layer]) -> bool:
    """Whether its sizes failed to merge into one range, or into one range for each padding."""
    if not any(each.padding for each in node.findings):
        return len(merged) > 1
    return len({tuple(each.shape[name] for name in PADS) for each in merged}) < len(merged)


def _report(network: Network, node: _Node) -> None:
    """The largest size decides whether the node's arithmetic is covered."""
    largest, is_tuned = node.largest, any(each.layer for each in node.findings)
    if largest.layer:
        refusals = [each.remark for each in node.findings if not each.layer][:1]
        for text in (largest.remark, *(f"left out at a smaller size, as {r}" for r in refusals)):
            if text:
                network.remark(text, node.name)
    elif largest.remark:
        where = " at its largest size" if is_tuned else ""
        network.leave_out(node.operator, largest.remark, node.name, largest.flops, where)
    else:
        network.left_out[node.operator] += 1


def _in_form_of(largest: Layer, layer: Layer) -> Layer:
    """`layer` with the epilogue and batch strides of `largest`, which a size of 1 can hide."""
    values, names = dict(layer.shape.values), list(_EPILOGUE)
    names += (
        name for size, strides in _STRIDES.items() if values.get(size) == 1 for name in strides
    )
    values |= {name: value for name, value in largest.shape.values.items() if name in names}
    return Layer(layer.kernel, layer.kernel.shape(values, layer.shape.precision))


def _merged(layers: list[Layer]) -> list[Layer]:
    """One node's layers that differ only in run-time sizes become one range."""
    if len(layers) > 1:
        largest = max(layers, key=lambda layer: layer.flops)
        layers = [_in_form_of(largest, layer) for layer in layers]
    groups: dict[tuple[object, ...], list[Layer]] = {}
    for layer in layers:
        values, sizes = layer.shape.values, layer.kernel.run_time_sizes
        modes = [(name, v) for name, v in values.items() if name not in sizes or int(v) < 1]
        groups.setdefault((layer.shape.precision, *modes), []).append(layer)
    merged = []
    for first, *others in groups.values():
        values = dict(first.shape.values)
        for name in first.kernel.run_time_sizes:
            seen = {each.shape[name] for each in (first, *others)}
            if len(seen) > 1:
                values[name] = str(Range(min(seen), max(seen)))
        try:
            merged.append(Layer(first.kernel, first.kernel.shape(values, first.shape.precision)))
        except InputError:  # some corner of the range is no valid shape
            merged += {str(each.shape): each for each in (first, *others)}.values()
    return merged


def _constants(graph: onnx.GraphProto, visits: list[Visit]) -> set[str]:
    """The tensors that no input of the model reaches."""
    names = {"", *(each.name for each in graph.initializer)}
    for node in (visit.node for visit in visits):
        if names.issuperset(node.input) and not subgraphs(node):
            names.update(node.output)
    return names
