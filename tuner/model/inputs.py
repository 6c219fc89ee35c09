"""Gives each dimension of a model's inputs a number."""

from collections.abc import Mapping
from dataclasses import dataclass

import onnx

from tuner.errors import InputError, unknown

Dims = tuple[int, ...]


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
        return {
            name: (self.batch, *dims[1:])
            if self.batch and dims[:1] == (self.fixed_batch,)
            else dims
            for name, dims in self.shapes.items()
        }


def bind_inputs(graph: onnx.GraphProto, batch: int | None, given: Mapping[str, int]) -> Inputs:
    declared = _declared(graph)
    names = list(dict.fromkeys(d for dims in declared.values() for d in dims if isinstance(d, str)))
    for name in given:
        if not names:
            raise InputError(f"--dim {name}: the model has no symbolic dimension; leave it out")
        if name not in names:
            raise unknown("dimension", name, map(repr, names))
    first = next((dims[0] for dims in declared.values() if dims), None)
    batches = [name for name in names if name.lower() in ("batch", "batch_size", "batchsize")]
    if not batches and isinstance(first, str):
        batches = [first, *(name for name in names if name.endswith(":0") and name != first)]
    if batch and first is None:
        raise InputError("the model has no input with a batch dimension; leave --batch out")
    for name in batches:
        if batch and given.get(name, batch) != batch:
            raise InputError(f"--dim {name}={given[name]} contradicts --batch {batch}; give one")
    chosen = batch or next((given[name] for name in batches if name in given), None)
    symbols = dict.fromkeys(batches, chosen or 1) | dict(given)
    if missing := [name for name in names if name not in symbols]:
        raise InputError(
            f"no size is given for the symbolic dimension{'s' * (len(missing) > 1)} "
            f"{', '.join(map(repr, missing))}; add --dim NAME=N{' for each' * (len(missing) > 1)}"
        )
    shapes = {
        name: tuple(symbols[d] if isinstance(d, str) else d for d in dims)
        for name, dims in declared.items()
    }
    if batches:
        taken = f"the dimension {batches[0]!r} is taken as 1; --batch N sets it"
        return Inputs(shapes, symbols, chosen or 1, None, [] if chosen else [taken])
    assert not isinstance(first, str)
    return Inputs(
        shapes, symbols, batch or first, first if batch not in (None, first) else None, []
    )


def _declared(graph: onnx.GraphProto) -> dict[str, list[int | str]]:
    """A symbol with no name of its own is called INPUT:AXIS. Old files list weights as inputs."""
    weights = {tensor.name for tensor in graph.initializer}
    return {
        each.name: [
            dim.dim_value
            if dim.dim_value > 0
            else str(dim.dim_param).strip("?") or f"{each.name}:{n}"
            for n, dim in enumerate(each.type.tensor_type.shape.dim)
        ]
        for each in graph.input
        if each.name not in weights and each.type.tensor_type.HasField("shape")
    }
