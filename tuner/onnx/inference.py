"""Finds each tensor's shape: ONNX's own inference, a node at a time, with small values folded.

Inference over the whole graph propagates data through a few operators only, and so loses the
shapes that exporters compute with Div, Where or If. A real run fills in what inference cannot.
"""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from onnx.external_data_helper import uses_external_data
from onnx.reference import ReferenceEvaluator

from tuner.errors import InputError
from tuner.onnx.file import MAX_VALUES, Dims, Inputs, first_line, nested, subgraphs
from tuner.onnx.runs import Event, Run, Seen
from tuner.onnx.windows import RESIZING, WINDOWED, scaled_dims, windowed_dims

_FOLDED = {
    *("Abs", "Add", "And", "Cast", "CastLike", "Ceil", "Concat", "Constant", "ConstantOfShape"),
    *("Div", "Equal", "Expand", "Flatten", "Floor", "Gather", "Greater", "GreaterOrEqual"),
    *("Identity", "Less", "LessOrEqual", "Max", "Min", "Mod", "Mul", "Neg", "Not", "Or", "Pow"),
    *("Range", "ReduceProd", "Reshape", "Shape", "Size", "Slice", "Split", "Sqrt", "Squeeze"),
    *("Sub", "Tile", "Transpose", "Unsqueeze", "Where"),
}
# The input that spells an output's shape out, batch included.
_TARGET_INPUT = {"Reshape": 1, "Resize": 3}
_HALF = int(onnx.TensorProto.FLOAT16)
_FLOAT = int(onnx.TensorProto.FLOAT)
_REFUSALS = (onnx.shape_inference.InferenceError, onnx.checker.ValidationError)


class Obstacle(NamedTuple):
    """Why a tensor's shape or values are unknown."""

    reason: str
    needs_onnx_runtime: bool = False


@dataclass(frozen=True)
class Tensor:
    type: onnx.TypeProto
    values: NDArray[Any] | None = None
    obstacle: Obstacle | None = None

    @property
    def element(self) -> int:
        return int(self.type.tensor_type.elem_type)

    @property
    def dims(self) -> Dims | None:
        tensor = self.type.tensor_type
        known = all(dim.HasField("dim_value") and dim.dim_value >= 0 for dim in tensor.shape.dim)
        if not (known and tensor.HasField("shape")):
            return None
        return tuple(dim.dim_value for dim in tensor.shape.dim)


@dataclass(frozen=True, eq=False)
class Visit:
    """A node that runs. None stands for an optional input that is absent."""

    node: onnx.NodeProto
    inputs: list[Tensor | None]
    output: Tensor
    """The first."""


def infer(model: onnx.ModelProto, inputs: Inputs, run: Run) -> list[Visit]:
    """An If is replaced by the nodes of one branch, if its condition or the run shows which."""
    walk = _Walk(model, inputs, run, None)
    return (walk if inputs.fixed_batch is None else _Walk(model, inputs, run, walk)).visits


def domain_of(item: onnx.NodeProto | onnx.OperatorSetIdProto) -> str:
    """Empty for ONNX's own, which has two names."""
    domain: str = item.domain
    return "" if domain == "ai.onnx" else domain


def operator_of(node: onnx.NodeProto) -> str:
    return f"{node.domain}.{node.op_type}" if domain_of(node) else str(node.op_type)


def name_of(node: onnx.NodeProto) -> str:
    return str(node.name or next(iter(node.output), "") or node.op_type)[:200]


def attributes_of(node: onnx.NodeProto) -> dict[str, Any]:
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}


class _Walk:
    """`earlier` is the walk at the file's own batch, when this one is at another."""

    def __init__(
        self, model: onnx.ModelProto, inputs: Inputs, run: Run, earlier: "_Walk | None"
    ) -> None:
        self._inputs, self._run, self._earlier = inputs, run, earlier
        self._opsets = {domain_of(each): each.version for each in model.opset_import}
        self._declared = {each.name: each.type for each in model.graph.value_info}
        self.visits: list[Visit] = []
        self.tensors: dict[str, Tensor] = {}
        self.filled: set[str] = set()
        """The tensors whose shapes only the run gave."""
        self._halves: set[str] = set()
        """The results of nodes that compute in fp16."""
        shapes = inputs.rebatched() if earlier else inputs.shapes
        for each in model.graph.input:
            if (dims := shapes.get(each.name)) is not None:
                self.tensors[each.name] = _tensor(each.type.tensor_type.elem_type, dims)
            else:
                obstacle = Obstacle(f"the input {each.name!r} has no declared shape")
                self.tensors[each.name] = Tensor(each.type, None, obstacle)
        self._walk(model.graph, is_main=True)

    def _walk(self, graph: onnx.GraphProto, is_main: bool = False) -> None:
        self.tensors |= {each.name: _stored(each, each.name) for each in graph.initializer}
        for sparse in graph.sparse_initializer:
            self.tensors[sparse.values.name] = _tensor(sparse.values.data_type, sparse.dims)
        for node, event in zip(graph.node, self._run.events_of(graph, is_main), strict=True):
            if absent := [name for name in node.input if name and name not in self.tensors]:
                raise self._refusal(node, f"nothing before it makes its input {absent[0]!r}")
            if self._earlier and self._earlier.filled.isdisjoint(node.output):
                event = None  # the run had another batch, so it does not prove this node valid
            if event and not self._earlier:
                self._fill_in(node.input[:1], event.inputs)
            given = [self.tensors[name] if name else None for name in node.input]
            if (branch := _taken_branch(node, given, self._run)) is not None:
                self._walk(branch)
                unmade = Tensor(onnx.TypeProto())
                made = [self.tensors.get(each.name, unmade) for each in branch.output]
                self.tensors |= dict.fromkeys(node.output, unmade)
                self.tensors.update(zip(node.output, made, strict=False))
            else:
                self.tensors |= self._outputs(node, event)
                if self._computes_halves(node):
                    self._halves.update(node.output)
                if self._earlier:
                    self._carry_batch(node, self._earlier)
                elif event:
                    self._fill_in(filter(None, node.output), event.outputs)
                output = self.tensors.get(next(iter(node.output), ""), Tensor(onnx.TypeProto()))
                self.visits.append(Visit(node, given, output))

    def _fill_in(self, names: Iterable[str], seen: Iterable[Seen]) -> None:
        """Known shapes stay, because an optimised run may have used another layout."""
        for name, (element, dims) in zip(names, seen, strict=False):
            if name in self.tensors and self.tensors[name].dims is None:
                # On a CPU, ONNX Runtime computes halves as floats, and its profile says so.
                is_widened = element == _FLOAT and name in self._halves
                known = self.tensors[name].element or (_HALF if is_widened else element)
                self.tensors[name] = _tensor(known, dims)
                self.filled.add(name)

    def _computes_halves(self, node: onnx.NodeProto) -> bool:
        """Its first operand that is a half or a float decides."""
        if node.op_type == "Cast":
            return attributes_of(node).get("to") == _HALF
        for name in filter(None, node.input):
            element = self.tensors[name].element
            if not element and name in self._halves:
                return True
            if element in (_HALF, _FLOAT):
                return element == _HALF
        return False

    def _carry_batch(self, node: onnx.NodeProto, earlier: "_Walk") -> None:
        """Gives the new batch to the outputs of an operator that only ONNX Runtime knows. Such an
        operator keeps the batch on its input's axis, unless it transposes that axis."""
        if self._is_defined(node) or earlier.filled.isdisjoint(node.output):
            return  # if a standard operator needed the run, its shape depends on the data
        resized = set()
        for position, name in enumerate(node.input):
            before, now = (walk.tensors[name].dims if name else () for walk in (earlier, self))
            if before is None or now is None or len(before) != len(now):
                return
            for axis, (old, new) in enumerate(zip(before, now, strict=True)):
                if old != new:
                    if _moves_axis(node, position, axis, len(now)):
                        return
                    resized.add((axis, old, new))
        for name in filter(None, node.output):
            made = earlier.tensors[name]
            if made.dims is not None and all(made.dims[a:][:1] == (old,) for a, old, _ in resized):
                sizes = dict(enumerate(made.dims)) | {axis: new for axis, _, new in resized}
                self.tensors[name] = _tensor(made.element, sizes.values())

    def _outputs(self, node: onnx.NodeProto, event: Event | None) -> dict[str, Tensor]:
        operator, names = operator_of(node), [name for name in node.output if name]
        if operator == "Constant" and (held := [a.t for a in node.attribute if a.HasField("t")]):
            return {name: _stored(held[0], name) for name in names}
        used = (name for each in nested([node]) for name in each.input if name in self.tensors)
        given = {name: self.tensors[name] for name in used}
        given |= self._batch_carried_through(node)
        try:
            types = self._inferred(node, given)
        except InputError:
            if event is None:  # ONNX Runtime takes some nodes that ONNX's checker refuses
                raise
            types = {}
        inherited = [each.obstacle for each in given.values() if each.obstacle]
        unshaped = [each.obstacle for each in given.values() if each.obstacle and each.dims is None]
        needs_runtime = node.domain.startswith("com.microsoft")
        needs_runtime |= not (node.domain or self._is_defined(node))
        why = ", which only ONNX Runtime defines" if needs_runtime else ""
        own = Obstacle(f"no shape is known after {operator} {name_of(node)!r}{why}", needs_runtime)
        obstacle = [*unshaped, *inherited, own][0]
        made = {name: Tensor(types.get(name, onnx.TypeProto())) for name in names}
        if types and (dims := _as_onnx_runtime(node, given)) is not None:
            made = {name: _tensor(each.element, dims) for name, each in made.items()}
        if operator == "Reshape":
            self._check_count(node, made.values())
        if operator in _FOLDED and all(_is_small(each.dims) for each in made.values()):
            made |= self._folded(node, given, made)
        for name, tensor in made.items():
            if tensor.dims is None:
                declared = None if event else self._as_declared(name)
                made[name] = declared or replace(tensor, obstacle=obstacle)
            elif operator in _FOLDED and inherited and tensor.values is None:
                made[name] = replace(tensor, obstacle=obstacle if _is_small(tensor.dims) else None)
        return made

    def _is_defined(self, node: onnx.NodeProto) -> bool:
        domain = domain_of(node)
        return bool(onnx.defs.has(node.op_type, self._opsets.get(domain, 0), domain))

    def _inferred(
        self, node: onnx.NodeProto, given: Mapping[str, Tensor]
    ) -> dict[str, onnx.TypeProto]:
        is_typed = all(each.type.WhichOneof("value") for each in given.values())
        if not (is_typed and self._is_defined(node)):
            return {}
        inputs = [helper.make_value_info(name, each.type) for name, each in given.items()]
        known = {name: each.values for name, each in given.items() if each.values is not None}
        constants = [numpy_helper.from_array(values, name) for name, values in known.items()]
        graph = helper.make_graph([node], "node", inputs, [], constants)
        graph.node[0].domain = domain_of(node)
        opsets = [helper.make_opsetid(*each) for each in self._opsets.items()]
        try:
            if not subgraphs(node):  # inference trusts a node to have the inputs that it needs
                context = onnx.checker.C.CheckerContext()
                context.ir_version, context.opset_imports = onnx.IR_VERSION, self._opsets
                onnx.checker.check_node(graph.node[0], context)
            alone = helper.make_model(graph, opset_imports=opsets)
            inferred = onnx.shape_inference.infer_shapes(alone, strict_mode=True, data_prop=True)
        except (*_REFUSALS, RuntimeError, ValueError, IndexError) as error:
            if subgraphs(node) or any(each.dims is None for each in given.values()):
                return {}
            raise self._refusal(node, first_line(error)) from error
        return {each.name: each.type for each in inferred.graph.value_info}

    def _folded(
        self, node: onnx.NodeProto, given: Mapping[str, Tensor], made: Mapping[str, Tensor]
    ) -> dict[str, Tensor]:
        feeds = {name: each.values for name, each in given.items()}
        # What cannot be folded stays unknown, and the layers that need it are named as left out.
        with suppress(Exception), np.errstate(all="ignore"):
            for name, each in given.items():
                if node.op_type in ("Shape", "Size") and each.dims is not None:
                    feeds[name] = np.broadcast_to(False, each.dims)
            if all(each is not None for each in feeds.values()):
                outputs = [helper.make_empty_tensor_value_info(name) for name in made]
                graph = helper.make_graph([node], "node", [], outputs)
                results = ReferenceEvaluator(graph, opsets=self._opsets).run(None, feeds)
                return {
                    name: replace(tensor, values=_as_type_of(tensor, values))
                    for (name, tensor), values in zip(made.items(), results, strict=True)
                }
        return {}

    def _batch_carried_through(self, node: onnx.NodeProto) -> dict[str, Tensor]:
        """Puts the new batch into the target shape of a Reshape or Resize that had the old one."""
        position = _TARGET_INPUT.get(operator_of(node), len(node.input))
        if self._earlier is None or position >= len(node.input) or not node.input[position]:
            return {}
        old, new, name = self._inputs.fixed_batch, self._inputs.batch, node.input[position]
        data = (walk.tensors.get(node.input[0]) for walk in (self._earlier, self))
        leading = [each.dims[0] for each in data if each and each.dims]
        target = self.tensors[name]
        if target.values is None or leading != [old, new] or list(target.values.flat[:1]) != [old]:
            return {}
        values = target.values.copy()
        values.flat[0] = new
        return {name: replace(target, values=values)}

    def _check_count(self, node: onnx.NodeProto, made: Iterable[Tensor]) -> None:
        for after in (tensor.dims for tensor in made if tensor.dims is not None):
            before = self.tensors[node.input[0]].dims
            if before is not None and math.prod(before) != math.prod(after):
                raise self._refusal(node, f"{list(before)} does not fit {list(after)}")

    def _as_declared(self, name: str) -> Tensor | None:
        """The shape that the file declares. After an unknown operator, there is no other."""
        if self._earlier is not None or name not in self._declared:
            return None
        tensor = Tensor(onnx.TypeProto.FromString(self._declared[name].SerializeToString()))
        for dim in tensor.type.tensor_type.shape.dim:
            if dim.dim_param in self._inputs.symbols:
                dim.dim_value = self._inputs.symbols[dim.dim_param]
        return None if tensor.dims is None else tensor

    def _refusal(self, node: onnx.NodeProto, cause: str) -> InputError:
        which = f"{operator_of(node)} {name_of(node)!r}"
        if self._earlier is not None:
            return InputError(
                f"{which} holds the batch at {self._inputs.fixed_batch} ({cause}); export the "
                f"model with a dynamic batch, or with batch {self._inputs.batch}"
            )
        fix = "check --batch and --dim" if self._inputs.symbols else "export the model again"
        return InputError(f"{which} is not valid ({cause}); {fix}")


def _as_onnx_runtime(node: onnx.NodeProto, given: Mapping[str, Tensor]) -> Dims | None:
    """The sizes of a node's results, for the operators where it differs from ONNX's inference."""
    operator, inputs = operator_of(node), [given[name] for name in node.input if name]
    if operator in WINDOWED:
        return windowed_dims(operator, attributes_of(node), [each.dims for each in inputs])
    if operator in RESIZING:
        # The last operand that is not empty holds the scales or the sizes.
        target = next((each.values for each in inputs[:0:-1] if each.dims != (0,)), None)
        attributes = attributes_of(node)
        if "scales" in attributes:
            target = np.array(attributes["scales"], np.float32)
        if inputs[0].dims and target is not None and target.dtype.kind == "f":
            return scaled_dims(attributes, inputs[0].dims, target)
    return None


def _taken_branch(
    node: onnx.NodeProto, given: list[Tensor | None], run: Run
) -> onnx.GraphProto | None:
    if operator_of(node) != "If":
        return None
    if (condition := given[0].values if given and given[0] else None) is None:
        ran = [branch for branch in subgraphs(node) if any(run.events_of(branch, False))]
        return ran[0] if len(ran) == 1 else None
    wanted = "then_branch" if condition.all() else "else_branch"
    return next((each.g for each in node.attribute if each.name == wanted), None)


def _moves_axis(node: onnx.NodeProto, operand: int, axis: int, rank: int) -> bool:
    attributes, letter = attributes_of(node), "B" if operand else "A"
    is_of_matrix = axis >= rank - 2
    flipped = attributes.get(f"trans{letter}") and is_of_matrix
    return bool(flipped or attributes.get(f"transBatch{letter}"))


def _tensor(element: int, dims: Iterable[int]) -> Tensor:
    return Tensor(helper.make_tensor_type_proto(element, list(dims)))


def _stored(stored: onnx.TensorProto, name: str) -> Tensor:
    tensor = _tensor(stored.data_type, stored.dims)
    if not uses_external_data(stored):
        with suppress(ValueError, TypeError, KeyError):  # some files keep a weight's shape only
            return replace(tensor, values=numpy_helper.to_array(stored))
    is_shape = stored.data_type == onnx.TensorProto.INT64 or math.prod(stored.dims) <= 8
    obstacle = Obstacle(f"a shape needs the values of {name!r}, which are not in the file")
    return replace(tensor, obstacle=obstacle) if is_shape and _is_small(tensor.dims) else tensor


def _is_small(dims: Dims | None) -> bool:
    return dims is not None and math.prod(dims) <= MAX_VALUES


def _as_type_of(tensor: Tensor, values: Any) -> NDArray[Any]:
    dtype = helper.tensor_dtype_to_np_dtype(tensor.element)
    return np.asarray(values, dtype).reshape(tensor.dims or ())
