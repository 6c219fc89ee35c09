"""Lends gemm's algorithms to a family whose work is a matrix product between steps of its own."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from tuner.definition import (
    Algorithm,
    Argument,
    Buffer,
    Config,
    Constant,
    Device,
    Parameter,
    Plan,
    Scalar,
    Scratch,
    Shape,
    Step,
)

from .. import gemm
from .common import with_offset
from .matrices import factors

Operands = Mapping[str, str | Scratch]
"""For gemm's `a`, `b` and `c`, the family's own array or a scratch buffer."""


def product_shape(shape: Shape, **fields: Any) -> Shape:
    """A shape of gemm, whose sizes may be given at launch."""
    example = Shape(gemm.KERNEL.fields, dict.fromkeys("mnk", 1), shape.precision)
    return example.with_sizes(fields | {"aligned": shape.aligned})


def through_gemm(
    algorithm: Algorithm,
    product_of: Callable[[Shape], Shape],
    operands: Callable[[Shape], Operands],
    surround: Callable[[Sequence[Step], Shape, Device], Sequence[Step]],
    fits: Callable[[Shape, Device], bool],
) -> Algorithm:
    """`surround` adds the family's own steps to those of the product."""
    product = lru_cache(maxsize=16)(product_of)

    def of_product(function: Callable[..., Any]) -> Callable[..., Any]:
        """For the functions that end with a shape and a device."""
        return lambda *args: function(*args[:-2], product(args[-2]), args[-1])

    def parameter(each: Parameter) -> Parameter:
        return replace(each, values=of_product(each.values_for))

    def plan(c: Config, shape: Shape, device: Device) -> Plan:
        inner = algorithm.plan(c, product(shape), device)
        names = _replacements(shape, operands(shape))
        steps = [
            replace(
                step,
                args=[names.get(a, a) if isinstance(a, Buffer | Scalar) else a for a in step.args],
            )
            for step in inner.steps
        ]
        return Plan(surround(steps, shape, device), inner.needs)

    return replace(
        algorithm,
        name=f"gemm_{algorithm.name}",
        parameters=list(map(parameter, algorithm.parameters)),
        rules=[replace(rule, holds=of_product(rule.holds)) for rule in algorithm.rules],
        plan=plan,
        starts=of_product(algorithm.starts),
        adapt=of_product(algorithm.adapt),
        offered=lambda s, device: fits(s, device) and algorithm.offered(product(s), device),
        suits=of_product(algorithm.suits),
    )


def _replacements(shape: Shape, operands: Operands) -> dict[Argument, Argument]:
    alpha, beta = factors(shape)
    names: dict[Argument, Argument] = {
        alpha: Constant(alpha.dtype, [1.0]),
        beta: Constant(beta.dtype, [0.0]),
    }
    for name, own in operands.items():
        pair = with_offset(own) if isinstance(own, str) else (own, Constant("int32", [0]))
        names.update(zip(with_offset(name), pair, strict=True))
    return names
