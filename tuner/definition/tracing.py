"""Turns the steps that a definition made from run-time sizes into a plan of plain data."""

from dataclasses import replace

from tuner.definition.build_options import SizeMacro
from tuner.definition.plan import Constant, Formula, Plan, Scratch, Sizing, Step, with_number
from tuner.definition.sizes import FixedSizeError, Size, Trace

_SLOTS = 16
_MARK = "-DRUN_TIME_SIZES=1"


def traced_plan(plan: Plan, trace: Trace) -> Plan:
    steps, formulas = [], []
    for at, step in enumerate(map(_with_sizes_argument, plan.steps)):
        sizes, args = list(step.global_size), list(step.args)
        for axis, size in enumerate(step.global_size):
            if isinstance(size, Size):
                formulas.append(Formula(at, -1, axis, size.text))
                sizes[axis] = size.example
        for position, arg in enumerate(step.args):
            numbers = arg.values if isinstance(arg, Constant) else vars(arg).values()
            for index, number in enumerate(numbers):
                if not isinstance(number, Size):
                    continue
                if not isinstance(arg, Constant | Scratch):
                    raise FixedSizeError("the size of an image or of local memory cannot vary")
                index = index if isinstance(arg, Constant) else 0
                formulas.append(Formula(at, position, index, number.text))
                args[position] = with_number(args[position], index, number.example)
        steps.append(replace(step, global_size=sizes, args=args))
    return Plan(steps, plan.needs, sizing=Sizing(formulas, list(trace.conditions)))


def _with_sizes_argument(step: Step) -> Step:
    """Macros of run-time sizes become elements of a last argument: see kernels/common/sizes.h."""
    macros = {option: option.size for option in step.options if isinstance(option, SizeMacro)}
    if not macros:
        return step
    if len(macros) > _SLOTS:
        raise FixedSizeError(f"it has more than {_SLOTS} macros of run-time sizes")
    slots = {option: f"{option}.s{slot:x}" for slot, option in enumerate(macros)}
    options = [*(slots.get(option, option) for option in step.options), _MARK]  # type: ignore[call-overload]
    values = [*macros.values(), *[0] * (_SLOTS - len(macros))]
    return replace(step, options=tuple(options), args=(*step.args, Constant("int32", values)))  # type: ignore[arg-type]


def without_sizes_argument(step: Step) -> Step:
    return replace(step, args=step.args[:-1]) if _MARK in step.options else step
