"""A call of CLBlast as a plan. Its one step has the C function's arguments, in their order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tuner.clblast.families import Overrides
from tuner.clblast.library import library_hash
from tuner.definition.plan import Argument, Constant, LibraryCall, Plan, Step


@dataclass(frozen=True)
class Setting:
    """A call in whichever build of the library is in use."""

    routine: str
    precision: str
    overrides: Overrides

    def plan(self, args: Sequence[Argument]) -> Plan:
        call = LibraryCall(library_hash(), self.routine, self.precision, self.overrides)
        return Plan([Step("", self.routine, args, (1,), call=call)])


def library_of(plan: Plan) -> str:
    """The hash of the build that a plan was validated in; empty if there is none."""
    call = plan.steps[0].call
    return call.library if call else ""


def is_timed_by_wall_clock(plan: Plan) -> bool:
    """The event of these routines covers only the last of several kernels."""
    call = plan.steps[0].call
    return call is not None and call.routine in ("gemm", "dot", "trsv")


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
