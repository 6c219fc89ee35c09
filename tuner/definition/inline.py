"""Turns a kernel in hand, with its arguments and their expected values, into a definition."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tuner.definition import sources
from tuner.definition.call import Call, Expected, Function, Settings, lenient
from tuner.definition.kernel import Algorithm, Kernel, Tolerance
from tuner.definition.label import Label
from tuner.definition.parameters import Config, Parameter, Rule
from tuner.definition.plan import Plan, Step
from tuner.definition.precision import PRECISIONS, precision_of
from tuner.definition.shape import Field, Shape, Value
from tuner.definition.space import Space
from tuner.devices.device import Device
from tuner.errors import InputError, unknown


def from_source(
    source: sources.Source,
    entry: str,
    *,
    params: Mapping[str, Sequence[Value]],
    args: Sequence[Any] | Callable[..., Sequence[Any]],
    grid: Function,
    expected: Expected | None = None,
    compare: Function | None = None,
    tolerance: float | None = None,
    rules: Sequence[Function | Rule] = (),
    default: Mapping[str, Value] | None = None,
    shapes: Sequence[Mapping[str, int]] | None = None,
    defines: Mapping[str, object] | None = None,
    options: str | Sequence[str] = (),
    name: str | None = None,
) -> Kernel:
    """The definition of one launch of `entry`; docs/definitions.md describes each argument."""
    flags = shlex.split(options) if isinstance(options, str) else list(options)
    text = sources.read_source(source, _include_folders(flags))
    code = sources.prelude(defines or {}) + text
    parameters = _parameters(params, default or {})
    for both in params.keys() & (defines or {}).keys():
        raise InputError(f"{both} is in both params and defines; remove one")
    fields, launch = _fields(shapes), lenient(grid)
    first = Shape(fields, shapes[0] if shapes else {}, "fp32")
    usual = Settings(
        {key: next(iter(values)) for key, values in params.items()} | {**(default or {})}
    )
    call = Call(args, expected, compare, first, usual)
    labels: dict[tuple[str, str], str] = {}

    def plan(config: Config, shape: Shape, device: Device) -> Plan:
        values, case = Settings({**config}), (str(shape), device.key)
        if case not in labels:
            label = Label(Space(kernel, shape, device).default, sources.code_hash(text))
            labels[case] = label.line() + code
        sizes = _sizes(launch(values, shape, device))
        slots = call.slots(values, shape)
        macros = sources.defines(values, code)
        return Plan([Step(labels[case], entry, slots, *sizes, (*flags, *macros))])

    kernel = Kernel(
        name=name or entry,
        algorithms=[Algorithm(parameters, plan, _rules(rules))],
        arrays=call.arrays,
        inputs=lambda shape, rng: call.data(shape),
        reference=None if expected is None else call.reference,
        compare=None if compare is None else call.compare,
        fields=fields,
        default_shapes=lambda device: shapes or [{}],
        precisions=[_loosest_precision(list(call.outputs.values()))],
        tolerance=lambda shape: Tolerance(tolerance),
    )
    return kernel


def _sizes(launch: Any) -> tuple[Sequence[int], Sequence[int] | None]:
    if not isinstance(launch, Sequence) or len(launch) != 2 or launch[0] is None:
        raise InputError(f"grid gives {launch!r}; give (global size, local size or None)")
    size: Any
    group: Any
    size, group = ((each,) if np.isscalar(each) else each for each in launch)
    return size, group


def _parameters(
    params: Mapping[str, Sequence[Any]], default: Mapping[str, Value]
) -> list[Parameter]:
    for name in default.keys() - params.keys():
        raise unknown("parameter in default", name, params)
    parameters = []
    for name, values in params.items():
        if isinstance(values, str) or not hasattr(values, "__len__") or not len(values):
            raise InputError(f"the parameter {name} has no list of values; give it at least one")
        plain = [value.item() if isinstance(value, np.generic) else value for value in values]
        for value in plain:
            sources.defines({name: value})
        if default.get(name, plain[0]) not in plain:
            raise unknown(f"default of {name}", default[name], plain)
        parameters.append(Parameter(name, list(dict.fromkeys(plain)), default.get(name)))
    return parameters


def _rules(rules: Sequence[Function | Rule]) -> list[Rule]:
    listed = [rules] if callable(rules) else rules
    for rule in listed:
        if not callable(rule) and not isinstance(rule, Rule):
            raise InputError(f'the rule {rule!r} is no function; write lambda p: p["WG"] <= 64')
    return [
        rule if isinstance(rule, Rule) else Rule(f"rules[{index}]", lenient(rule))
        for index, rule in enumerate(listed)
    ]


def _fields(shapes: Sequence[Mapping[str, int]] | None) -> list[Field]:
    if shapes is None:
        return []
    if not shapes or not all(isinstance(shape, Mapping) for shape in shapes):
        raise InputError('shapes must be a list of dictionaries; write shapes=[{"n": 1024}]')
    return [Field(name, minimum=0) for name in shapes[0]]


def _include_folders(flags: Sequence[str]) -> list[Path]:
    pairs = zip(flags, [*flags[1:], ""], strict=False)
    return [Path(flag[2:] or following) for flag, following in pairs if flag.startswith("-I")]


def _loosest_precision(dtypes: Sequence[np.dtype[Any]]) -> str:
    present = [name for name, precision in PRECISIONS.items() if precision.dtype in dtypes]
    present = [precision_of(PRECISIONS[name].dtype) for name in present]  # never tf32 unasked
    return max(present, key=lambda name: PRECISIONS[name].error_limit, default="int32")
