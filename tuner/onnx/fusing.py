"""Finds the bias, residual and activation that follow a layer, which its epilogue can do."""

import math
from collections.abc import Collection, Iterable, Sequence

import onnx

from tuner.onnx.file import nested, subgraphs
from tuner.onnx.inference import Visit, attributes_of, operator_of
from tuner.onnx.nodes import Reading

Chain = tuple[dict[str, int | str], list[Visit]]
"""Fields of the epilogue, and the nodes that they replace. The last makes the result."""


class EpilogueFuser:
    def __init__(self, visits: Sequence[Visit], graph: onnx.GraphProto, constants: Collection[str]):
        self._constants = constants
        self._readers: dict[str, list[Visit]] = {}
        for visit in visits:
            for name in {name for each in nested([visit.node]) for name in each.input}:
                self._readers.setdefault(name, []).append(visit)
        graphs = graph, *(each for node in nested(graph.node) for each in subgraphs(node))
        self._outputs = {output.name for each in graphs for output in each.output}
        self._fused: set[Visit] = set()

    def fuse(self, visit: Visit, reading: Reading) -> tuple[Reading, list[Visit]]:
        """The reading with its epilogue, and the nodes that the epilogue replaces.

        An Add of two layers' results is fused into the layer that is passed here first.
        """
        axis, taken = reading.channel_axis, list[Visit]()
        while not (reading.is_closed or reading.fields.get("activation")):
            fields, chain = self._activation(visit) or self._addend(visit, axis) or ({}, [])
            if not chain or any(reading.fields.get(stage) for stage in fields):
                break
            self._fused.update(chain)
            taken += chain
            reading, visit = reading.adding(**fields), chain[-1]
        return reading, taken

    def _after(self, visit: Visit) -> list[Visit]:
        """The nodes that read its result; none if the unfused result is needed too."""
        name = visit.node.output[0]
        readers = self._readers.get(name, [])
        return [] if name in self._outputs or self._fused.intersection(readers) else readers

    def _next(self, visit: Visit, *operators: str) -> Visit | None:
        after = self._after(visit)
        return after[0] if len(after) == 1 and operator_of(after[0].node) in operators else None

    def _addend(self, visit: Visit, axis: int) -> Chain | None:
        add, result = self._next(visit, "Add", "com.microsoft.BiasGelu"), visit.output.dims
        if add is None or not result:
            return None
        pairs = zip(add.node.input, add.inputs, strict=True)
        others = [(n, t.dims) for n, t in pairs if n != visit.node.output[0] and t]
        if len(others) != 1 or (dims := others[0][1]) is None or len(dims) > len(result):
            return None
        spread = (1,) * (len(result) - len(dims)) + dims
        is_bias = spread[axis] == result[axis] == math.prod(dims)
        if add.node.op_type == "BiasGelu":
            return ({"bias": 1, "activation": "gelu"}, [add]) if is_bias and axis == -1 else None
        if is_bias and (spread != result or others[0][0] in self._constants):
            return {"bias": 1}, [add]
        return ({"residual": 1}, [add]) if spread == result else None

    def _activation(self, visit: Visit) -> Chain | None:
        after = self._after(visit)
        if len(after) == 1 and (name := _single_activation(after[0])):
            return {"activation": name}, after
        for name, chain in (("silu", self._silu(after)), ("gelu", self._gelu(after))):
            if chain and set(after) <= set(chain):
                return {"activation": name}, chain
        return None

    def _silu(self, after: list[Visit]) -> list[Visit]:
        for gate in _of(after, "Sigmoid"):
            if (product := self._next(gate, "Mul")) and product in after:
                return [gate, product]
        return []

    def _gelu(self, after: list[Visit]) -> list[Visit]:
        """x * 0.5 * (1 + erf(x / sqrt(2))), with the three factors multiplied in any order."""
        for scaled in (*_of(after, "Div", math.sqrt(2)), *_of(after, "Mul", math.sqrt(0.5))):
            erf = self._next(scaled, "Erf")
            raised = self._next(erf, "Add") if erf else None
            first = self._next(raised, "Mul") if raised else None
            if not (erf and raised and first and _has_operand(raised, 1)):
                continue
            for half in _of(after, "Mul", 0.5):
                if self._next(half, "Mul") is first:
                    return [half, scaled, erf, raised, first]
            if second := self._next(first, "Mul"):
                for halves, takes_x in ((first, second), (second, first)):
                    if _has_operand(halves, 0.5) and takes_x in after:
                        return [scaled, erf, raised, first, second]
        return []


def _single_activation(visit: Visit) -> str | None:
    attributes = attributes_of(visit.node)
    match operator_of(visit.node):
        case "Relu" | "Sigmoid":
            return str(visit.node.op_type).lower()
        case "Gelu" | "com.microsoft.Gelu" if attributes.get("approximate", b"none") == b"none":
            return "gelu"
        case "Swish" if attributes.get("alpha", 1) == 1:
            return "silu"
        case "com.microsoft.QuickGelu" if attributes.get("alpha") == 1:
            return "silu"
        case "Clip":  # its bounds are inputs, or attributes in old opsets
            bounds = _scalars(visit)[1:] or [attributes.get("min"), attributes.get("max")]
            return "relu6" if bounds == [0, 6] else None
    return None


def _scalars(visit: Visit) -> list[float | None]:
    values = (each.values if each else None for each in visit.inputs)
    return [float(each.item()) if each is not None and each.size == 1 else None for each in values]


def _has_operand(visit: Visit, number: float) -> bool:
    """Whether an operand is this number, to fp16's precision. For a Div, it is the divisor."""
    operands = _scalars(visit)[1:] if visit.node.op_type == "Div" else _scalars(visit)
    return any(each and math.isclose(each, number, rel_tol=1e-3) for each in operands)


def _of(visits: Iterable[Visit], operator: str, number: float | None = None) -> list[Visit]:
    found = (each for each in visits if operator_of(each.node) == operator)
    return [each for each in found if number is None or _has_operand(each, number)]
