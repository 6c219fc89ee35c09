"""Finds the shapes of a model's inputs in a profile, which lists operands but does not name them.

The optimiser may have fused the nodes that read an input, and names the result after one of them.
"""

import re
from collections.abc import Iterator

import onnx

from tuner.onnx.file import Dims, model_inputs, nested
from tuner.onnx.runs import Event, Run, Seen

_OPTIMISERS_MARKS = re.compile(r"^fused |(/\w+Fusion/?|_nchwc|_token_\d+){1,4}$")


class Matching:
    """Which events of a run stand for which nodes of a graph."""

    def __init__(self, graph: onnx.GraphProto, run: Run) -> None:
        self._graph, self._run = graph, run
        self._nodes = list(nested(graph.node))
        events = zip(graph.node, run.events_of(graph, True), strict=True)
        self._unchanged = {tuple(node.output): event for node, event in events if event}
        self._readers: dict[str, list[onnx.NodeProto]] = {}
        for node in self._nodes:
            for name in set(node.input):
                self._readers.setdefault(name, []).append(node)
        self._named_after: dict[tuple[str, bool], list[Event]] = {}
        for name, event in run.events.items():
            key = _OPTIMISERS_MARKS.sub("", name), "_nchwc" in name
            self._named_after.setdefault(key, []).append(event)

    def has_any_node(self) -> bool:
        return any(map(self._events_of, self._nodes))

    def input_shapes(self) -> dict[str, Dims]:
        """Only of the inputs for which the run leaves no doubt."""
        shapes = {}
        for each in model_inputs(self._graph):
            for operands in (self._as_read(each.name), self._any_operand(each.name)):
                fitting = {dims for element, dims in operands if _could_be(each, element, dims)}
                if len(fitting) == 1:
                    shapes[each.name] = fitting.pop()
                    break
        return shapes

    def _events_of(self, node: onnx.NodeProto) -> list[Event]:
        """Its own, or else those that may have replaced it."""
        if event := self._unchanged.get(tuple(node.output)):
            return [event]
        keys = [(node.name, False), *((name, True) for name in self._fused_results(node))]
        for key in keys:
            if events := [e for e in self._named_after.get(key, ()) if _does_work_of(e, node)]:
                return events
        return []

    def _fused_results(self, node: onnx.NodeProto) -> Iterator[str]:
        """The names that its NCHWc node may have: its result's, or that of a node fused into it."""
        last = node
        for _ in range(5):
            yield (result := next(iter(last.output), ""))
            readers = self._readers.get(result, [])
            if len(readers) != 1 or (last := readers[0]).op_type == node.op_type:
                return

    def _as_read(self, name: str) -> Iterator[Seen]:
        for node in self._readers.get(name, ()):
            names = [each for each in node.input if each]
            for event in self._events_of(node):
                # Where packed weights are missing, only the first operand is surely in its place.
                operands = event.inputs if len(event.inputs) >= len(names) else event.inputs[:1]
                yield from (seen for n, seen in zip(names, operands, strict=False) if n == name)

    def _any_operand(self, name: str) -> Iterator[Seen]:
        """Every operand that could be the input. A model's only input cannot be a node's result."""
        if not any(name in node.input for node in self._graph.node):
            return
        is_sole, results = len(model_inputs(self._graph)) == 1, set[Seen]()
        for event in self._run.events.values():
            yield from (seen for seen in event.inputs if not (is_sole and seen in results))
            results.update(event.outputs)


def _does_work_of(event: Event, node: onnx.NodeProto) -> bool:
    """Whether the event's operator can replace the node's, as FusedConv replaces Conv."""
    fused, plain = (name.replace("MatMul", "Gemm") for name in (event.operator, node.op_type))
    return fused.removeprefix("Fused") == plain.removeprefix("Fused")


def _could_be(declared: onnx.ValueInfoProto, element: int, dims: Dims) -> bool:
    tensor = declared.type.tensor_type
    is_widened = (tensor.elem_type, element) == (onnx.TensorProto.FLOAT16, onnx.TensorProto.FLOAT)
    if element != tensor.elem_type and not is_widened:
        return False
    fixed = [dim.dim_value for dim in tensor.shape.dim]
    return not tensor.HasField("shape") or (
        len(fixed) == len(dims) and all(a <= 0 or a == b for a, b in zip(fixed, dims, strict=True))
    )
