"""Turns a kernel in hand, with its arguments and their expected values, into a definition."""

import itertools
import os
import shlex
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from tuner.definition.arguments import Call, ConfigDict, Expected, Function, arity, lenient
from tuner.definition.build_options import prelude, split_macros
from tuner.definition.kernel import Algorithm, Kernel, Tolerance, Work
from tuner.definition.label import Label
from tuner.definition.matching_arguments import check_types
from tuner.definition.metrics import Formula, Metric, as_metrics
from tuner.definition.parameters import Config, Parameter, Rule, value_key
from tuner.definition.plan import Plan, Step
from tuner.definition.shape import PRECISIONS, Field, Shape, Value, precision_of
from tuner.definition.sizes import Size
from tuner.definition.space import Space
from tuner.definition.traced_call import TracedCall
from tuner.devices.device import Device
from tuner.errors import InputError, unknown
from tuner.source.hashes import code_hash
from tuner.source.includes import Source, include_folders, read_source
from tuner.source.macros import NAME
from tuner.source.rewriting import offset_macros, without_defines
from tuner.source.signature import declarations, three_vectors

Generated = Source | Callable[..., Source]
"""A function takes a configuration and a shape."""
_PRIMES = (131, 67, 37, 19, 11, 7)


@dataclass(frozen=True)
class Launch:
    """One launch of `entry`, which takes the arguments with the indices `args`, or else all."""

    entry: str
    grid: Function
    args: Sequence[int] | None = None


@dataclass(frozen=True, eq=False)
class _InlineKernel(Kernel):
    code: str = ""
    is_one_launch: bool = True
    has_plain_rules: bool = True
    overridden: Sequence[str] = ()

    def as_stored(self, plan: Plan, shape: Shape, device: Device) -> Plan:
        """With the declared names of the arguments, which `bind` takes in C++."""
        label = Label(Space(self, shape, device).default, self.code, self.any_device)
        meta: dict[str, Any] = {"label": vars(label), **self._claims()}
        if self.is_one_launch:
            [step] = plan.steps
            declared = declarations(step.source, step.entry)
            names = [(NAME.findall(each) or ["?"])[-1] for each in declared]
            meta["arguments"] = names if len(names) == len(step.args) else []
        return plan.with_meta(meta)

    def has_outdated_meta(self, stored: Plan) -> bool:
        return self.any_shape != ("any_shape" in stored.meta)

    def lends_to_other_shapes(self, stored: Plan) -> bool:
        return self.any_shape and "any_shape" in stored.meta

    def awkward_shapes(self, shape: Shape) -> list[Shape]:
        """Sizes that no tile divides: small ones, larger ones, and those just below the tuned."""
        if not self.any_shape or not self.fields:
            return []
        primes = itertools.cycle(_PRIMES)
        sizes = [(name, int(size), next(primes)) for name, size in shape.values.items()]
        return [
            self.shape(each, shape.precision)
            for each in (
                {name: min(size, prime % 6) for name, size, prime in sizes},
                {name: prime if size > prime // 8 else size for name, size, prime in sizes},
                {name: size - (size > 1) for name, size, _ in sizes},
            )
        ]

    def _claims(self) -> dict[str, Any]:
        claims = {
            "any_shape": self.any_shape,
            "has_plain_rules": self.has_plain_rules and (self.any_shape or self.any_device),
            "overridden": list(self.overridden),
        }
        return {name: value for name, value in claims.items() if value}


def from_source(
    source: Generated,
    entry: str | Sequence[Launch],
    *,
    params: Mapping[str, Sequence[Value]],
    args: Sequence[Any] | Callable[..., Sequence[Any]],
    grid: Function | None = None,
    expected: Expected | Launch | None = None,
    compare: Function | None = None,
    tolerance: float | Tolerance | None = None,
    rules: Sequence[Function | Rule] = (),
    default: Mapping[str, Value] | None = None,
    shapes: Sequence[Mapping[str, int]] | None = None,
    defines: Mapping[str, object] | Function | None = None,
    options: str | Sequence[str] | Function = (),
    override: Collection[str] = (),
    offset: int | Sequence[int] | Function | None = None,
    name: str | None = None,
    metrics: Mapping[str, Metric | Formula] | None = None,
    any_device: bool = False,
    any_shape: bool = False,
    run_time_sizes: Sequence[str] = (),
    work: Work | Callable[[Shape], Work] | None = None,
) -> Kernel:
    """The definition of a launch of `entry`; docs/reference/tune-source.md has the arguments."""
    # pyopencl adds these to the user's own builds, so they belong in the plan, for all to see.
    forced = os.environ.get("PYOPENCL_BUILD_OPTIONS", "").split()
    flags = [*split_options(() if callable(options) else options), *forced]
    fixed = {} if callable(defines) else defines or {}
    folders = list(include_folders(flags).values())
    own_parameters(params, default or {}, "")  # refuses bad lists before any is read
    if both := params.keys() & fixed.keys():
        raise InputError(f"{min(both)} is in both params and defines; remove one")
    fields, launches = _fields(shapes), _launches(entry, grid)
    first = Shape(fields, shapes[0] if shapes else {}, "fp32")
    run_time_sizes = [run_time_sizes] if isinstance(run_time_sizes, str) else list(run_time_sizes)
    if strangers := [each for each in run_time_sizes if each not in first.values]:
        raise unknown("shape field in run_time_sizes", strangers[0], first.values)
    usual = ConfigDict(
        {key: next(iter(values)) for key, values in params.items()} | {**(default or {})}
    )

    def read(values: ConfigDict, shape: Shape) -> tuple[str, str]:
        """The user's text, and that text as it is built."""
        given = lenient(source)(values, shape) if callable(source) else source
        if not isinstance(given, str | os.PathLike | Sequence):
            raise InputError(
                f"the source is {type(given).__name__}; give text, a path or a list of them"
            )
        text = read_source(given, folders)
        return text, prelude(fixed) + without_defines(text, override)

    text, usual_code = read(usual, first)
    parameters = own_parameters(params, default or {}, usual_code)
    reference, expected = (expected, None) if isinstance(expected, Launch) else (None, expected)
    declared = [(each.args, three_vectors(usual_code, each.entry)) for each in launches]
    call = Call(args, expected, compare, first, usual, declared)
    if reference:
        call.keep_outputs(reference.args)
    for each in (*launches, *filter(None, [reference])):
        check_types(usual_code, each.entry, call.taken(first, each.args))
    traced = TracedCall(call, fields)

    def plan(config: Config, shape: Shape, device: Device) -> Plan:
        return Plan([step(each, ConfigDict({**config}), shape, device) for each in launches])

    def step(launch: Launch, values: ConfigDict, shape: Shape, device: Device | None) -> Step:
        sizes = grid_sizes(lenient(launch.grid)(values, shape, device))
        slots = traced.slots(values, shape)
        if absent := [at for at in launch.args or () if at not in range(len(slots))]:
            raise InputError(f"{launch.entry} takes args[{absent[0]!r}]; use an index in args")
        slots = slots if launch.args is None else [slots[at] for at in launch.args]
        given = values, shape, device
        code = read(values, shape)[1] if callable(source) else usual_code
        added = split_options(lenient(options)(*given)) if callable(options) else []
        own = prelude(lenient(defines)(*given)) if callable(defines) else ""
        lines, macros = split_macros(values, own + code, [*flags, *added])
        if offset is not None:
            own += offset_macros(_offsets(lenient(offset)(*given) if callable(offset) else offset))
        return Step(lines + own + code, launch.entry, slots, *sizes, (*flags, *macros, *added))

    return _InlineKernel(
        code=code_hash(text),
        is_one_launch=isinstance(entry, str),
        name=name or launches[0].entry,
        algorithms=[Algorithm(parameters, plan, own_rules(rules))],
        arrays=call.arrays,
        inputs=lambda shape, rng: call.data(shape),
        reference=None if expected is None else call.reference,
        reference_plan=(lambda s: Plan([step(reference, usual, s, None)])) if reference else None,
        compare=None if compare is None else call.compare,
        fields=fields,
        any_device=any_device,
        any_shape=any_shape,
        run_time_sizes=run_time_sizes,
        work=lambda shape: _as_work(lenient(work)(shape) if callable(work) else work),
        has_plain_rules=all(callable(each) and arity(each) < 2 for each in _listed(rules)),
        overridden=sorted(override),
        default_shapes=lambda device: shapes or [{}],
        precisions=[_loosest_precision(list(call.outputs.values()))],
        tolerance=lambda s: tolerance if isinstance(tolerance, Tolerance) else Tolerance(tolerance),
        metrics={
            title: replace(each, function=_with_settings(each.function))
            for title, each in as_metrics(metrics or {}).items()
        },
    )


def _as_work(given: object) -> Work:
    if given is not None and not isinstance(given, Work):
        raise InputError(f"work gives {given!r:.40}; give Work(flops=..., bytes=...)")
    return Work(int(given.flops), int(given.bytes)) if given else Work()


def _with_settings(function: Formula) -> Formula:
    return lambda config, shape, measured: lenient(function)(
        ConfigDict({**config}), shape, measured
    )


def _launches(entry: str | Sequence[Launch], grid: Function | None) -> Sequence[Launch]:
    if isinstance(entry, str) and grid is not None:
        return [Launch(entry, grid)]
    if grid is None and entry and all(isinstance(each, Launch) for each in entry):
        return cast(Sequence[Launch], entry)
    raise InputError("give a kernel's name and grid=, or else a list of Launch and no grid")


def _offsets(given: Any) -> list[int]:
    numbers: list[Any] = np.ravel(given).tolist()
    if not all(isinstance(each, int) and each >= 0 for each in numbers):
        raise InputError(f"the offset is {given!r}; give a whole number from 0 up for each axis")
    return numbers


def split_options(options: str | Sequence[str]) -> list[str]:
    return shlex.split(options) if isinstance(options, str) else list(options)


def grid_sizes(launch: Any) -> tuple[Sequence[int], Sequence[int] | None]:
    if not isinstance(launch, Sequence) or len(launch) != 2 or launch[0] is None:
        raise InputError(f"grid gives {launch!r}; give (global size, local size or None)")
    size: Any
    group: Any
    size, group = (
        (each,) if np.isscalar(each) or isinstance(each, Size) else each for each in launch
    )
    return size, group


def own_parameters(
    params: Mapping[str, Sequence[Any]], default: Mapping[str, Value], code: str
) -> list[Parameter]:
    if strangers := default.keys() - params.keys():
        raise unknown("parameter in default", min(strangers), params)
    parameters = []
    for name, values in params.items():
        if isinstance(values, str) or not hasattr(values, "__len__") or not len(values):
            raise InputError(f"the parameter {name} has no list of values; give it at least one")
        plain = {value_key(value): value for value in (_plain(name, each) for each in values)}
        floats, whole = ({v for v in values if isinstance(v, kind)} for kind in (float, int))
        for both in floats & whole:
            said = f"{name}={float(both)} and {int(both)} count as one value; give both as text"
            warnings.warn(said, stacklevel=1)
        for value in plain.values():
            split_macros({name: value}, code)
        if name in default and value_key(default[name]) not in plain:
            raise unknown(f"default of {name}", default[name], plain.values())
        listed = list(plain.values())
        parameters.append(Parameter(name, listed, default.get(name, listed[0])))
    return parameters


def _plain(name: str, value: Any) -> Any:
    """As JSON can hold it, since that is how trials are stored."""
    value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(_plain(name, each) for each in value)
    if isinstance(value, dict):
        return {key: _plain(name, each) for key, each in value.items()}
    if not isinstance(value, int | float | str | None):
        raise InputError(
            f"the parameter {name} has a value of type {type(value).__name__}, which cannot be "
            "stored; give numbers, text, None, or lists or dictionaries of those"
        )
    return value


def _listed(rules: Sequence[Function | Rule]) -> Sequence[Function | Rule]:
    return [rules] if callable(rules) else rules


def own_rules(rules: Sequence[Function | Rule]) -> list[Rule]:
    listed = _listed(rules)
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
    is_list = isinstance(shapes, Sequence) and all(isinstance(each, Mapping) for each in shapes)
    if not is_list or not shapes or not all(isinstance(name, str) for name in shapes[0]):
        raise InputError('shapes must be a list of dictionaries; write shapes=[{"n": 1024}]')
    return [Field(name, minimum=0) for name in shapes[0]]


def _loosest_precision(dtypes: Sequence[np.dtype[Any]]) -> str:
    names = set(map(str, dtypes))
    present = [name for name, precision in PRECISIONS.items() if precision.dtype in names]
    present = [precision_of(PRECISIONS[name].dtype) for name in present]  # never tf32 unasked
    return max(present, key=lambda name: PRECISIONS[name].error_limit, default="int32")
