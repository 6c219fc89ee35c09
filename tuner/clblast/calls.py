"""A call of CLBlast as a plan. Its one step has the C function's arguments, in their order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tuner.clblast.families import Overrides
from tuner.clblast.library import library_hash
from tuner.definition.plan import Argument, Constant, Plan, Step

_SOURCE = "#error only tune can run this plan, a validated call of the CLBlast library "


@dataclass(frozen=True)
class Setting:
    """All that decides what the library compiles. It travels as the step's options."""

    routine: str
    precision: str
    overrides: Overrides

    def plan(self, args: Sequence[Argument]) -> Plan:
        options = [self.routine, self.precision]
        for family, values in self.overrides.items():
            options += [f"{family}.{name}={value}" for name, value in values.items()]
        return Plan([Step(_SOURCE + library_hash(), self.routine, args, (1,), None, options)])

    @classmethod
    def from_options(cls, options: Sequence[str]) -> "Setting":
        routine, precision, *pairs = options
        overrides: Overrides = {}
        for pair in (each for each in pairs if each[0] != "-"):  # the gate adds a -D option
            family, name, value = pair.replace("=", ".").split(".")
            overrides.setdefault(family, {})[name] = int(value)
        return cls(routine, precision, overrides)


def library_of(source: str) -> str | None:
    """The hash of the library that a step calls; None for a step of OpenCL C."""
    return source.removeprefix(_SOURCE).split("\n")[0] if source.startswith(_SOURCE) else None


def is_timed_by_wall_clock(plan: Plan) -> bool:
    """The event of these routines covers only the last of several kernels."""
    step = plan.steps[0]
    return library_of(step.source) is not None and step.entry in ("gemm", "dot", "trsv")


def enums(*values: int) -> Constant:
    return Constant("int32", list(values))


def sizes(*values: int) -> Constant:
    return Constant("uint64", list(values))


def arguments_of(step: Step, values: Mapping[str, Any]) -> list[object]:
    """`values` holds the buffers and scalars by name."""
    arguments: list[object] = []
    for arg in step.args:
        if isinstance(arg, Constant):
            arguments += list(np.array(arg.values, arg.dtype))
        else:
            value = values[arg.name]  # type: ignore[union-attr]
            arguments.append(int(value) if isinstance(value, np.integer) else value)
    return arguments
