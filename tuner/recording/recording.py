"""A kernel's saved launches with what its definition adds: what may vary, and what that gives."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from tuner.definition.arguments import ConfigDict, Function, by_value, lenient
from tuner.definition.build_options import split_macros
from tuner.definition.inline import grid_sizes, own_parameters, split_options
from tuner.definition.plan import Step
from tuner.definition.shape import Shape, Value
from tuner.definition.sizes import Size, Trace
from tuner.devices.device import Device
from tuner.errors import InputError, unknown
from tuner.recording.launches import (
    INTEGERS,
    RecordedLaunch,
    offset_of,
    read_recording,
    shape_of,
    with_variants,
)
from tuner.recording.parameters import AUTOMATIC, Draft, Scope, draft_of
from tuner.recording.variation import Variation
from tuner.source.folding import foldable
from tuner.source.freedom import freedom_of, line_of
from tuner.source.functions import outline_of
from tuner.source.hashes import code_hash
from tuner.source.includes import load_source
from tuner.source.loops import loops_of
from tuner.source.macros import defined_value
from tuner.source.rewriting import without_defines

ANY_SIZE, ANY_INTEGERS = 1, 2
"""Values of the field `general`, whose winners are the fallbacks of the one that has 0."""
_LARGEST_MODE = 32  # a larger integer is taken to be a size
# These give a called kernel's local variables to each work-group. PoCL shares one copy among all,
# which a small launch can get through the checks.
_CALL_ANY_KERNEL = ("Intel", "NVIDIA")
_FAST_MATH = re.compile(
    r"fast.*math|unsafe.math|finite.math|no.signed.zeros|associative|reciprocal"
)


@dataclass(frozen=True)
class Additions:
    """The arguments of `from_recording`."""

    params: Mapping[str, Sequence[Value]]
    grid: Function | None
    args: Mapping[str, Function]
    options: Function | None
    is_exact: bool
    any_shape: bool


class Recording:
    def __init__(self, file: Path, added: Additions) -> None:
        saved = read_recording(file)
        self.file, self.added, self.launches = file, added, saved["launches"]
        self.name, self._entry, self._changed = saved["name"], saved["entry"], saved["changed"]
        for launch in with_variants(self.launches):
            _rename_offsets(launch)
        self._names = [arg["name"] for arg in self.launches[0]["args"]]
        if strangers := added.args.keys() - self._names:
            raise unknown("argument", min(strangers), self._names)
        if taken := {row.name for row in AUTOMATIC} & added.params.keys():
            raise InputError(
                f"{min(taken)} is a parameter of every recording; rename it in the .cl file"
            )
        written, self._flags = load_source(file.with_suffix(".cl")), tuple(saved["options"])
        self.is_edited = saved.get("code") not in (None, code_hash(written))
        self.source = without_defines(written, added.params)
        self._pruned = outline_of(self.source, self._flags).without_other_kernels([self._entry])
        self._subject = self._pruned, self._entry, self._flags
        self.freedom = freedom_of(*self._subject)
        self.own = own_parameters(*_with_defaults(added.params, written, self._flags), self.source)
        self.defaults: dict[str, Any] = {each.name: each.default for each in self.own}
        self.launch_of, self.scope = cache(self._launch_of), cache(self._scope)

    def is_pinned(self, shape: Shape) -> bool:
        """Whether its winners serve only the recorded values, as nothing says that others work."""
        added = self.added
        is_custom = added.params or added.grid or added.args or added.options or self.is_edited
        return bool(is_custom) and not added.any_shape and not shape.general

    def takes_additions(self, shape: Shape) -> bool:
        return self.added.any_shape or not shape.general

    def foldable(self, shape: Shape) -> list[int]:
        """The indices of arguments, and after them that of the launch's size."""
        args = self.launch_of(shape)["args"]
        values = {
            arg["name"]: int.from_bytes(arg["value"], "little", signed=arg["element"][0] != "u")
            for at, arg in enumerate(args)
            if arg["kind"] == "v" and arg["element"] in INTEGERS and at not in self._changed
        }
        if shape.general:
            small = {name: n for name, n in values.items() if abs(n) <= _LARGEST_MODE}
            values = small if shape.general == ANY_SIZE else {}
        indices = sorted(map(self._names.index, foldable(*self._subject, values)))
        has_size = indices and not shape.general and len(args) not in self._changed
        # A kernel can compute with its size as it can with an argument.
        is_safe = foldable(*self._subject, {"get_global_size": 0})
        return [*indices, len(args)] if has_size and is_safe else indices

    def where(self, word: str) -> str:
        line = line_of(self.source, self._entry, self._flags, word)
        place = f"{self.file.with_suffix('.cl')}, line {line}" if line else "its build options"
        return f"{word} ({place})"

    def original(self, shape: Shape) -> Step:
        variation = Variation(self._entry, self.launch_of(shape), Draft())
        return self._step(variation, self.defaults, [])

    def step(self, params: dict[str, Any], shape: Shape, device: Device) -> Step:
        return self._step(*self._varied(params, shape, device))

    def terms(self, params: dict[str, Any], shape: Shape, device: Device) -> dict[str, Any]:
        variation = self._varied(params, shape, device)[0]
        terms = variation.terms(is_pinned=self.is_pinned(shape))
        if variation.grid:
            terms["own_size"] = list(map(str, Step("", "", (), *variation.grid).global_size))
        if not self.added.any_shape:
            return terms
        # The definition's functions run again on symbols, to give formulas for other sizes.
        trace = Trace(speculates=False)
        traced = shape.with_sizes({name: Size(name, shape[name], trace) for name in "xyz"})
        try:
            if grid := self._varied(params, shape, device, traced)[0].grid:
                sizes: Any = Step("", "", (), *grid).global_size
                terms["own_size"] = [n.text if isinstance(n, Size) else str(n) for n in sizes]
            terms["conditions"] += trace.conditions
        except (InputError, TypeError, ValueError):  # they need a size as a number
            terms["conditions"] += [f"{name} {shape[name]} =" for name in "xyz"]
        return terms

    def _varied(
        self, params: dict[str, Any], shape: Shape, device: Device, seen: Shape | None = None
    ) -> tuple[Variation, Mapping[str, Any], list[str]]:
        """With the values of the user's parameters, and the user's options. The user's functions
        get `seen` as their shape."""
        scope, added, seen = self.scope(shape, device), self.added, seen or shape
        variation = Variation(
            self._entry,
            self.launch_of(shape),
            draft_of(params),
            self.foldable(shape) if params.get("FOLD") else (),
            scope.merges,
            loops_of(*self._subject) if scope.has_loops else None,
            assumes=device.implementation != "Oclgrind",  # which cannot run such a kernel
        )
        if not self.takes_additions(shape):
            return variation, self.defaults, []
        values = ConfigDict(params)
        given = {self._names.index(n): lenient(f)(values, seen) for n, f in added.args.items()}
        variation = replace(
            variation,
            grid=grid_sizes(lenient(added.grid)(values, seen, device)) if added.grid else None,
            given={at: by_value(at, value) for at, value in given.items()},
        )
        options = lenient(added.options)(values, seen, device) if added.options else ()
        return variation, {name: params[name] for name in self.defaults}, split_options(options)

    def _step(self, variation: Variation, values: Mapping[str, Any], added: list[str]) -> Step:
        kept = [f for f in self._flags if f[:2] != "-D" or f[2:].partition("=")[0] not in values]
        lines, macros = split_macros(values, self.source, [*kept, *added])
        draft, is_own = variation.draft, variation.draft == Draft() and not variation.is_wrapped
        source = draft.prelude + lines + (self.source if is_own else self._pruned)
        return variation.step(source, [*kept, *macros, *draft.options, *added])

    def _launch_of(self, shape: Shape) -> RecordedLaunch:
        for launch in with_variants(self.launches):
            if all(shape[name] == value for name, value in shape_of(launch).items()):
                return launch
        raise InputError(f"{self.name} has no recorded launch {shape}; leave the shape out")

    def _scope(self, shape: Shape, device: Device) -> Scope:
        free, launch = self.freedom, self.launch_of(shape)
        has_grid = bool(self.added.grid) and self.takes_additions(shape)
        is_callable = not free.has_local_memory or device.implementation in _CALL_ANY_KERNEL
        wraps = free.wraps and is_callable
        regroups = free.regroups and wraps and not (has_grid or offset_of(launch)[2])
        regroups = regroups and all(arg["kind"] != "l" for arg in launch["args"])
        is_fast = any(_FAST_MATH.search(each) for each in self._flags if each[:2] != "-D")
        return Scope(
            launch["size"],
            has_group=bool(launch["group"]),
            wraps=wraps,
            regroups=regroups,
            merges=regroups and free.merges,
            folds=wraps and bool(self.foldable(shape)),
            restricts=wraps and free.regroups,
            widens=free.widens,
            has_loops=free.merges and not free.atomic and loops_of(*self._subject) is not None,
            keeps_rounding=is_fast and free.has_floats and self.added.is_exact,
            is_nvidia=device.has("ptx"),
        )


def _with_defaults(
    params: Mapping[str, Sequence[Value]], source: str, flags: Sequence[str]
) -> tuple[dict[str, Sequence[Value]], dict[str, Value]]:
    """The program's own values are the defaults, so that the default is the original launch."""
    offered, defaults = dict(params), dict[str, Value]()
    for name, values in params.items():
        if (text := defined_value(source, flags, name)) is not None:
            value = int(text) if text.isdecimal() else text
            defaults[name] = next((v for v in values if str(v) == text), value)
            if defaults[name] not in values:
                offered[name] = [value, *values]
    return offered, defaults


def _rename_offsets(launch: RecordedLaunch) -> None:
    """In a plan, NAME_offset is where the array NAME starts. A program's own is no such thing."""
    taken = {f"{arg['name']}_offset" for arg in launch["args"] if "array" in arg}
    for arg in (arg for arg in launch["args"] if "array" in arg or arg["kind"] == "f"):
        arg |= {key: f"{arg[key]}_" for key in ("name", "array") if arg.get(key) in taken}
