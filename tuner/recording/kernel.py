"""Turns the launches that `tune record` saved of one kernel into a definition."""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, cast

from tuner.definition.arguments import NULL, ConfigDict, Function, by_value, lenient
from tuner.definition.build_options import split_macros
from tuner.definition.inline import grid_sizes, own_parameters, own_rules, split_options
from tuner.definition.kernel import Algorithm, Kernel, Tolerance
from tuner.definition.label import Label
from tuner.definition.parameters import Config, Parameter, Rule
from tuner.definition.plan import Argument, Buffer, Constant, Local, Plan, Scalar, Step
from tuner.definition.shape import Field, Shape, Value
from tuner.definition.space import Space
from tuner.devices.device import Device
from tuner.errors import InputError, unknown
from tuner.files import read_bytes
from tuner.recording.arrays import DATA_FOLDER, FLOATS, INTEGERS, RecordedData, RecordedLaunch
from tuner.source import rewriting
from tuner.source.hashes import code_hash
from tuner.source.includes import load_source
from tuner.source.macros import defined_value

FORMAT = "opencl-tuner-recording"
VERSION = 1
_FIELDS = (Field("x"), Field("y", 1), Field("z", 1), Field("launch", minimum=0))
_ADDRESSING = ("NONE", "CLAMP_TO_EDGE", "CLAMP", "REPEAT", "MIRRORED_REPEAT")
_CL_ADDRESS_NONE = 0x1130
_CL_FILTER_LINEAR = 0x1141
_GROUP_SIDES = (1, 2, 4, 8, 16, 32, 64, 128, 256, 512)
_MOST_ITEMS = 512
_MOST_WORK = 8
# These give a called kernel's local variables to each work-group. PoCL shares one copy among all,
# which a small launch can get through the checks.
_CALL_ANY_KERNEL = ("Intel", "NVIDIA")
_MAX_BYTES = 1 << 31


@dataclass(frozen=True, eq=False)
class _RecordedKernel(Kernel):
    code: str = ""
    files: Sequence[Path] = ()
    launch_of: Callable[[Shape], RecordedLaunch] = lambda shape: {}

    def as_stored(self, plan: Plan, shape: Shape, device: Device) -> Plan:
        """For cpp/layer/applier.hpp. Where the program's own launch won, it names no launch."""
        assert self.reference_plan is not None
        launch, label = self.launch_of(shape), Label(Space(self, shape, device).default, self.code)
        is_original = plan.hash == self.reference_plan(shape).hash
        recorded = {
            "launch": "" if is_original else launch["launch"],
            "parameters": [f"{arg['kind']}:{arg['name']}" for arg in launch["args"]],
        }
        return plan.with_meta({"label": vars(label), "arguments": [], "recorded": recorded})

    def data_files(self) -> list[Path]:
        return list(self.files)

    def weight(self, shape: Shape) -> float:
        return float(self.launch_of(shape)["seconds"])


def from_recording(
    file: str | os.PathLike[str],
    *,
    params: Mapping[str, Sequence[Value]] | None = None,
    grid: Function | None = None,
    args: Mapping[str, Function] | None = None,
    rules: Sequence[Function | Rule] = (),
    options: Function | None = None,
    tolerance: float | Tolerance | None = None,
) -> Kernel:
    """The definition of the launches in a recording; docs/how-to/record.md has the arguments."""
    recording = _Recording(Path(file), params or {}, is_exact=tolerance is None)
    names = [arg["name"] for arg in recording.launches[0]["args"]]
    if strangers := (args or {}).keys() - names:
        raise unknown("argument", min(strangers), names)
    own = own_parameters(recording.params, recording.defaults, recording.source)
    knobs, added = recording.knobs(may_regroup=grid is None), lenient(options or (lambda: ()))
    if taken := {each.name for each in knobs} & recording.params.keys():
        raise InputError(
            f"{min(taken)} is a parameter of every recording; rename it in the .cl file"
        )
    usual = Config({each.name: cast(Value, each.default) for each in (*own, *knobs)})
    data, launch_of = recording.data, recording.launch_of
    limit = tolerance if isinstance(tolerance, Tolerance) else Tolerance(tolerance or 0.0)

    def plan(c: Config, shape: Shape, device: Device) -> Plan:
        launch, values = launch_of(shape), ConfigDict({**c})
        sizes = grid_sizes(lenient(grid)(values, shape, device)) if grid else _sizes(c, launch)
        changed = {name: lenient(each)(values, shape) for name, each in (args or {}).items()}
        flags = split_options(added(values, shape, device))
        # Oclgrind cannot run a kernel that states assumptions.
        tells = bool(c.FOLD) and device.implementation != "Oclgrind"
        step = recording.step(
            c, launch, sizes, changed, flags, is_own_grid=grid is not None, tells_range=tells
        )
        return Plan([step])

    def original(shape: Shape) -> Plan:
        launch = launch_of(shape)
        return Plan([recording.step(usual, launch, _sizes(usual, launch), {}, ())])

    return _RecordedKernel(
        name=recording.name,
        algorithms=[
            Algorithm([*own, *knobs], plan, [*own_rules(rules), *recording.rules()], starts=_starts)
        ],
        arrays=lambda shape: data.arrays(launch_of(shape)),
        inputs=lambda shape, rng: data.inputs(launch_of(shape)),
        reference=lambda shape, inputs: data.outputs(launch_of(shape)),
        second_inputs=lambda shape: data.second_inputs(launch_of(shape)),
        reference_plan=original,
        fields=_FIELDS,
        default_shapes=lambda device: [_shape_of(each) for each in recording.launches],
        check_shape=recording.check_shape,
        tolerance=lambda shape: limit,
        code=code_hash(recording.source),
        files=[Path(file), *data.files(recording.launches)],
        launch_of=launch_of,
    )


class _Recording:
    def __init__(self, file: Path, params: Mapping[str, Sequence[Value]], *, is_exact: bool):
        try:
            saved = json.loads(read_bytes(file, _MAX_BYTES))
            is_known = (saved["format"], saved["version"]) == (FORMAT, VERSION)
            self.name, self._entry, self.launches = saved["name"], saved["entry"], saved["launches"]
            flags: list[str] = saved["options"]
        except (ValueError, LookupError, TypeError):
            is_known = False
        if not is_known:
            raise InputError(f"{file} is damaged or of another version; run tune record again")
        for launch in self.launches:
            _rename_offsets(launch)
        self.data = RecordedData(file.parent / DATA_FOLDER, is_exact)
        source = load_source(file.with_suffix(".cl"))
        self._freedom = rewriting.freedom_of(source, self._entry, tuple(flags))
        # The program's own values are the defaults, so that the default is the original launch.
        self.params, self.defaults = dict(params), dict[str, Value]()
        for name, values in params.items():
            if (text := defined_value(source, flags, name)) is not None:
                value = int(text) if text.isdecimal() else text
                self.defaults[name] = next((v for v in values if str(v) == text), value)
                if self.defaults[name] not in values:
                    self.params[name] = [value, *values]
        self.source = rewriting.without_defines(source, params)
        self._options = [f for f in flags if f[:2] != "-D" or f[2:].partition("=")[0] not in params]
        self.launch_of = cache(self._launch_of)

    def _launch_of(self, shape: Shape) -> RecordedLaunch:
        for launch in self.launches:
            if all(shape[name] == value for name, value in _shape_of(launch).items()):
                return dict(launch)
        raise InputError(f"{self.name} has no recorded launch {shape}; leave the shape out")

    def check_shape(self, shape: Shape) -> None:
        if all(each.role == "input" for each in self.data.arrays(self.launch_of(shape)).values()):
            raise InputError(f"{self.name} writes to no memory, so no winner could be checked")

    def knobs(self, *, may_regroup: bool) -> list[Parameter]:
        def sides(axis: int, values: Sequence[int], is_free: bool) -> Callable[..., list[int]]:
            def offered(shape: Shape, device: Device) -> list[int]:
                size = (*self.launch_of(shape)["size"], 1)[axis]
                return [v for v in values if v == values[0] or (is_free and v < 2 * size)]

            return offered

        free, args = self._freedom, self.launches[0]["args"]
        regroups = free.regroups and may_regroup and all(arg["kind"] != "l" for arg in args)
        folds = free.repeats and any(arg["type"] in INTEGERS for arg in args)
        work = [2**power for power in range(_MOST_WORK.bit_length())]
        return [
            Parameter("GROUP_X", sides(0, (0, *_GROUP_SIDES), regroups), 0, "0 is the program's"),
            Parameter("GROUP_Y", sides(1, _GROUP_SIDES, regroups), 1),
            Parameter("WORK_X", sides(0, work, regroups and free.merges), 1, "items done by one"),
            Parameter("WORK_Y", sides(1, work, regroups and free.merges), 1),
            Parameter("FOLD", (0, 1)[: 1 + folds], 0, "1 compiles the sizes and integers in"),
            Parameter("RESTRICT", (0, 1)[: 1 + free.regroups], 0, "1 says which buffers are apart"),
            Parameter("WIDEN", (0, 1)[: 1 + free.widens], 0, "1 gives mad24 and mul24 32 bits"),
            Parameter("REQUIRE_GROUP", (0, 1)[: 1 + free.repeats], 0, "1 compiles its size in"),
            Parameter(
                "MAX_REGISTERS",
                lambda s, d: (0, 32, 64, 128) if d.has("ptx") and free.repeats else (0,),
                meaning="NVIDIA's limit on registers; 0 leaves it to the compiler",
            ),
        ]

    def rules(self) -> list[Rule]:
        def group_fits(c: Config, shape: Shape, device: Device) -> bool:
            if not c.GROUP_X:
                return bool(c.GROUP_Y == c.WORK_X == c.WORK_Y == 1)
            return c.GROUP_X * c.GROUP_Y <= _MOST_ITEMS and device.fits_group(c.GROUP_X, c.GROUP_Y)

        def group_is_known(c: Config, shape: Shape, device: Device) -> bool:
            return bool(c.GROUP_X or self.launch_of(shape)["group"] or not c.REQUIRE_GROUP)

        def may_call(c: Config, shape: Shape, device: Device) -> bool:
            is_safe = self._freedom.is_callable or device.implementation in _CALL_ANY_KERNEL
            return is_safe or not _is_wrapped(c, self.launch_of(shape))

        return [
            Rule("local_memory", may_call, "this driver may share it among work-groups if wrapped"),
            Rule("work_group", group_fits, "a new work-group fits, and only such a one is merged"),
            Rule("work", lambda c, s, d: c.WORK_X * c.WORK_Y <= _MOST_WORK, "at most 8 in one"),
            Rule("required", group_is_known, "only a known work-group size can be required"),
        ]

    def step(
        self,
        c: Config,
        launch: RecordedLaunch,
        sizes: tuple[Sequence[int], Sequence[int] | None],
        changed: Mapping[str, Any],
        added: Sequence[str],
        *,
        is_own_grid: bool = False,
        tells_range: bool = False,
    ) -> Step:
        values = {name: c[name] for name in self.params}
        lines, macros = split_macros(values, self.source, [*self._options, *added])
        if c.WIDEN:
            lines = load_source("recording/wide_products.h") + lines
        options = [*self._options, *macros]
        if c.MAX_REGISTERS:
            options.append(f"-cl-nv-maxrregcount={c.MAX_REGISTERS}")
        slots, declared, passed, samplers = [], [], [], ""
        for index, arg in enumerate(launch["args"]):
            passed.append(name := f"tuned_{index}")
            if arg["kind"] == "s":  # a plan has no samplers, so the source gets them
                samplers += f"__constant sampler_t {name} = {_sampler_flags(*arg['value'])};\n"
            elif c.FOLD and arg["type"] in INTEGERS and arg["name"] not in changed:
                passed[-1] = f"({arg['type']}){int.from_bytes(arg['value'], 'little')}ul"
            else:
                qualifier = " restrict" if c.RESTRICT and _has_own_buffer(launch, arg) else ""
                declared.append(f"{arg['type']}{qualifier} {name}")
                is_changed = arg["name"] in changed
                slots.append(by_value(index, changed[arg["name"]]) if is_changed else _slot(arg))
        offset, (size, group) = launch["offset"] or (), sizes
        if not _is_wrapped(c, launch):
            source = rewriting.offset_macros(offset) + lines + self.source
            return Step(source, self._entry, slots, size, group, (*options, *added))
        whole = Step("", "", (), size, group).global_size
        seen, work = whole if is_own_grid else launch["size"], (c.WORK_X, c.WORK_Y)
        source = rewriting.wrapped(
            samplers + lines + self.source,
            self._entry,
            declared,
            passed,
            size=seen,
            offset=offset,
            required=group if c.REQUIRE_GROUP else None,
            work=work if c.GROUP_X and self._freedom.merges else None,
            tells_range=tells_range,
        )
        is_exact = all(n * each == m for n, each, m in zip(whole, (*work, 1), seen, strict=False))
        options.append(f"-DTUNED_EXACT={is_exact:d}")
        return Step(source, rewriting.WRAPPER, slots, size, group, (*options, *added))


def _shape_of(launch: RecordedLaunch) -> dict[str, int]:
    sizes = dict(zip("xyz", (*launch["size"], 1, 1), strict=False))
    return sizes | {"launch": int(launch["launch"][:7], 16)}


def _sizes(c: Config, launch: RecordedLaunch) -> tuple[Sequence[int], Sequence[int] | None]:
    size = launch["size"]
    if not c.GROUP_X:
        return size, launch["group"]
    work, group = (c.WORK_X, c.WORK_Y, 1), (c.GROUP_X, c.GROUP_Y, 1)[: len(size)]
    return [-(-n // each) for n, each in zip(size, work, strict=False)], group


def _is_wrapped(c: Config, launch: RecordedLaunch) -> bool:
    """Whether another kernel must call the program's."""
    has_samplers = any(arg["kind"] == "s" for arg in launch["args"])
    return bool(has_samplers or c.FOLD or c.RESTRICT or c.GROUP_X or c.REQUIRE_GROUP)


def _starts(shape: Shape, device: Device) -> Iterator[dict[str, int]]:
    yield {}
    known = {"FOLD": 1, "RESTRICT": 1, "WIDEN": 1}
    yield from (known | {"REQUIRE_GROUP": 1}, known, {"FOLD": 1}, {"WIDEN": 1})
    groups = [(256, 1), (32, 8), (64, 2)] if shape.y > 1 else [(256, 1), (64, 1)]
    for work in ((1, 1), (1, 4), (4, 1), (2, 2), (1, 8)):
        for group in groups[: 3 if work == (1, 1) else 2]:
            names = ("GROUP_X", "GROUP_Y", "WORK_X", "WORK_Y", "REQUIRE_GROUP")
            yield known | dict(zip(names, (*group, *work, 1), strict=True))


def _has_own_buffer(launch: RecordedLaunch, arg: Mapping[str, Any]) -> bool:
    """The layer replaces a launch only if the same arguments share memory as in the recording."""
    is_plain = "array" in arg and "format" not in arg and not arg["type"].endswith(" restrict")
    return is_plain and sum(each.get("array") == arg["array"] for each in launch["args"]) == 1


def _rename_offsets(launch: RecordedLaunch) -> None:
    """In a plan, NAME_offset is where the array NAME starts. A program's own is no such thing."""
    taken = {f"{arg['name']}_offset" for arg in launch["args"] if "array" in arg}
    for arg in (arg for arg in launch["args"] if "array" in arg or arg["kind"] == "f"):
        arg |= {key: f"{arg[key]}_" for key in ("name", "array") if arg.get(key) in taken}


def _slot(arg: Mapping[str, Any]) -> Argument:
    if arg["kind"] == "l":
        return Local(arg["size"])
    if arg["kind"] == "f":
        return Scalar(arg["name"], FLOATS[arg["type"]])
    if arg["kind"] == "v":
        return Constant("uint8", arg["value"])
    return Buffer(arg["array"]) if "array" in arg else NULL


def _sampler_flags(is_normalized: int, addressing: int, filtering: int) -> str:
    return (
        f"CLK_NORMALIZED_COORDS_{'TRUE' if is_normalized else 'FALSE'} | "
        f"CLK_ADDRESS_{_ADDRESSING[addressing - _CL_ADDRESS_NONE]} | "
        f"CLK_FILTER_{'LINEAR' if filtering == _CL_FILTER_LINEAR else 'NEAREST'}"
    )
