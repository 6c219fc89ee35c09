"""Turns the launches that `tune record` saved of one kernel into a definition."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar

from tuner.definition.arguments import Function
from tuner.definition.inline import own_rules
from tuner.definition.kernel import Algorithm, Kernel, Tolerance, Values
from tuner.definition.label import Label
from tuner.definition.parameters import Parameter, Params, Rule
from tuner.definition.plan import Constant, Plan
from tuner.definition.registry import location_of
from tuner.definition.shape import Field, Shape, Value
from tuner.definition.space import Space
from tuner.devices.device import Device
from tuner.errors import InputError
from tuner.recording.arrays import DATA_FOLDER, RecordedData, data_names
from tuner.recording.launches import (
    RecordedLaunch,
    family,
    representatives,
    shape_of,
    structure,
    usage,
    with_variants,
)
from tuner.recording.parameters import automatic_parameters, automatic_rules, starts
from tuner.recording.recording import ANY_INTEGERS, ANY_SIZE, Additions, Recording
from tuner.source.hashes import code_hash

# About what loading a winner's cached binary adds to a program's build and to its first launch.
_LOAD_MS, _NVIDIA_LOAD_MS = 5.0, 1.0
_TERMS_VERSION = 2
_FIELDS = (
    Field("x"),
    Field("y", 1),
    Field("z", 1),
    Field("launch", minimum=0),
    Field("general", 0, minimum=0),
)
_OTHER_LAUNCHES = 2


@dataclass(frozen=True, eq=False)
class RecordedKernel(Kernel):
    recording: Recording = field(kw_only=True)
    data: RecordedData = field(kw_only=True)
    replaces_launches: ClassVar[bool] = True

    def as_winner(
        self, params: Values, plan: Plan, shape: Shape, device: Device, rival: Plan | None
    ) -> Plan:
        recording = self.recording
        original = Plan([recording.original(shape)]).hash
        constants = (arg for arg in plan.steps[0].args if isinstance(arg, Constant))
        terms = recording.terms({**params}, shape, device)
        terms |= {
            "version": _TERMS_VERSION,
            "is_original": plan.hash == original,
            # The search then has no time of the program's own launch, and the user has chosen.
            "is_forced": rival is not None and rival.hash != original,
            "is_exact": recording.added.is_exact,
            "generality": shape.general,
            "launches": max(count for count, _ in usage(self.served(shape)).values()),
            "has_values": any(arg.dtype == "uint8" for arg in constants) or bool(terms["folded"]),
            "load_ms": _NVIDIA_LOAD_MS if device.has("ptx") else _LOAD_MS,
            "definition": self._files_hash(),
        }
        label = Label(Space(self, shape, device).default, code_hash(recording.source))
        return plan.with_meta({"label": vars(label), "arguments": [], "recorded": terms})

    def has_outdated_meta(self, stored: Plan) -> bool:
        """The layer cannot run a definition, so any edit of its files stops a winner."""
        files = stored.meta.get("recorded", {}).get("definition")
        return not stored.is_own_launch and files != self._files_hash()

    def fallback(self, shape: Shape, params: Values) -> tuple[Shape, Params] | None:
        recording = self.recording
        is_pinned = recording.is_pinned(shape)
        if is_pinned and (recording.is_edited or "like" in recording.launch_of(shape)):
            return None
        folded = recording.foldable(shape) if params.get("FOLD") else []
        if not (folded or is_pinned):
            return None
        wider = self.shape(shape.values | {"general": ANY_SIZE})
        kept = recording.foldable(wider)
        if shape.general or not kept or (kept == folded and not is_pinned):
            wider, kept = self.shape(shape.values | {"general": ANY_INTEGERS}), []
        own = {} if recording.takes_additions(wider) else recording.defaults
        return wider, {**own, "FOLD": int(bool(kept and folded))}

    def further_checks(self, shape: Shape) -> list[tuple[Kernel, Shape]]:
        launch, data = self.recording.launch_of(shape), self.data
        signed = replace(self, inputs=lambda *_: data.signed_inputs(launch), reference=None)
        if self.recording.is_pinned(shape):
            return [(signed, shape)]
        alike = with_variants([*self.served(shape), *self.recording.launches])
        others = {e["launch"]: e for e in alike if structure(e) == structure(launch)}
        del others[launch["launch"]]
        shapes = [self.shape(shape.values | shape_of(each)) for each in others.values()]
        checks = [(self, each) for each in shapes[:_OTHER_LAUNCHES]]
        return [(signed, shape), *checks] if data.has_floats(launch) else [*checks]

    def served(self, shape: Shape) -> list[RecordedLaunch]:
        """The saved launches whose time a winner of this shape shortens."""
        launch = self.recording.launch_of(shape)
        is_pinned = self.recording.is_pinned(shape)
        return [launch] if is_pinned else family(self.recording.launches, launch) or [launch]

    def why_fixed(self) -> str:
        free, where = self.recording.freedom, self.recording.where
        return f"its work-groups are not varied, as it uses {where(free.tie)}" if free.tie else ""

    def why_unsteady(self) -> str:
        free, where = self.recording.freedom, self.recording.where
        word = free.atomic or ("printf" if free.prints else "")
        return f"it uses {where(word)}" if word else ""

    def data_files(self) -> list[Path]:
        names = sorted(data_names(with_variants(self.recording.launches)))
        return [self.recording.file, *(self.data.folder / name for name in names)]

    def weight(self, shape: Shape) -> float:
        return float(sum(each["seconds"] for each in self.served(shape)))

    def _files_hash(self) -> str:
        """cpp/layer/winners.hpp computes it too."""
        definition = Path(location_of(self) or self.recording.file)
        files = (definition, definition.with_suffix(".cl"))
        return hashlib.sha256(b"".join(f.read_bytes() for f in files if f.is_file())).hexdigest()


def from_recording(
    file: str | os.PathLike[str],
    *,
    params: Mapping[str, Sequence[Value]] | None = None,
    grid: Function | None = None,
    args: Mapping[str, Function] | None = None,
    rules: Sequence[Function | Rule] = (),
    options: Function | None = None,
    tolerance: float | Tolerance | None = None,
    any_shape: bool = False,
) -> Kernel:
    """The definition of the launches in a recording; docs/how-to/record.md has the arguments."""
    added = Additions(params or {}, grid, args or {}, options, tolerance is None, any_shape)
    recording = Recording(Path(file), added)
    data = RecordedData(Path(file).parent / DATA_FOLDER, added.is_exact)
    limit = tolerance if isinstance(tolerance, Tolerance) else Tolerance(tolerance or 0.0)
    launch_of, scope = recording.launch_of, recording.scope

    def usual_in_a_fallback(own: Parameter) -> Parameter:
        def values(shape: Shape, device: Device) -> Sequence[Value]:
            offered = own.values_for(shape, device)
            return [v for v in offered if recording.takes_additions(shape) or v == own.default]

        return replace(own, values=values)

    def default_shapes(device: Device) -> list[dict[str, int]]:
        leaders = representatives(recording.launches)
        if recording.is_pinned(Shape(_FIELDS, shape_of(leaders[0]), "fp32")):
            leaders = [each for leader in leaders for each in family(recording.launches, leader)]
        return list(map(shape_of, leaders))

    def check_shape(shape: Shape) -> None:
        if all(each.role == "input" for each in data.arrays(launch_of(shape)).values()):
            raise InputError(f"{recording.name} writes to no memory, so no winner could be checked")

    def has_samplers(shape: Shape) -> bool:
        return any(arg["kind"] == "s" for arg in launch_of(shape)["args"])

    callable_rule = Rule(
        "local_memory",
        lambda c, s, d: scope(s, d).wraps or not has_samplers(s),
        "a sampler needs a wrapper, in which this driver may share it among work-groups",
    )
    algorithm = Algorithm(
        [*map(usual_in_a_fallback, recording.own), *automatic_parameters(scope)],
        lambda c, shape, device: Plan([recording.step({**c}, shape, device)]),
        [*own_rules(rules), callable_rule, *automatic_rules(scope)],
        starts=lambda shape, device: starts(scope(shape, device), device),
    )
    return RecordedKernel(
        name=recording.name,
        algorithms=[algorithm],
        arrays=lambda shape: data.arrays(launch_of(shape)),
        inputs=lambda shape, rng: data.inputs(launch_of(shape)),
        reference=lambda shape, inputs: data.outputs(launch_of(shape)),
        second_inputs=lambda shape: data.second_inputs(launch_of(shape)),
        reference_plan=lambda shape: Plan([recording.original(shape)]),
        fields=_FIELDS,
        default_shapes=default_shapes,
        check_shape=check_shape,
        tolerance=lambda shape: limit,
        must_be_silent=recording.freedom.prints,
        recording=recording,
        data=data,
    )
