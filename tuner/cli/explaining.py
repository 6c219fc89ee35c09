"""`tune explain`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tuner.cli.options import JsonOption, KernelArgument, read_kernel, read_request, request_options
from tuner.cli.output import milliseconds, note, print_json, print_table, printable
from tuner.errors import InputError, error_lines
from tuner.text import counted, format_pairs

if TYPE_CHECKING:
    from tuner.explain.explanation import Change, Explanation
    from tuner.explain.mistakes import Mistake
    from tuner.explain.resources import Resources

_ORIGINS = {
    "exact": "the winner",
    "stale": "the winner from before an edit or a driver update",
    "nearest": "borrowed from another shape",
    "similar_device": "borrowed from another device",
    "default": "the default",
    "set": "as set",
}


@request_options("device", "precision", "set", "cache", "timeout", "db")
def explain(
    kernel: KernelArgument,
    shape: Annotated[
        str | None, typer.Option(metavar="FIELDS", help="By default, the one that was tuned last.")
    ] = None,
    source: Annotated[
        bool, typer.Option("--source", help="Only print the text and options that are built.")
    ] = False,
    asm: Annotated[bool, typer.Option("--asm", help="Only print the PTX or assembly.")] = False,
    as_json: JsonOption = False,
    **options: Any,
) -> None:
    """Say what limits one configuration, or why it fails."""
    from tuner.definition.space import Space
    from tuner.devices.discovery import select_device
    from tuner.explain import explanation
    from tuner.explain.resources import assembly
    from tuner.measure.backend import CandidateError
    from tuner.measure.opencl import OpenCLBackend

    request = read_request(options)
    path, local = request.database, select_device(options["device"])
    definition = read_kernel(kernel, path)
    if definition.one_setting or path is None:
        raise InputError(f"{definition.name} runs inside its library; use tune show for it")
    if shape is None:
        sizes = explanation.usual_shape(definition, local, request.precision, path)
    elif (sizes := definition.shape(shape, request.precision)).ranges:
        raise InputError("tune explain runs one size; give a size of the range")
    space = Space(definition, sizes, local.description, everything=True).under(request.constraints)
    params, origin = explanation.configuration(space, request.narrowing, path)
    plan = space.plan(params)
    with OpenCLBackend(local.description, local.twin, request.limits) as backend:
        if source or asm:
            programs = [{"options": " ".join(o), "source": text} for text, o in plan.programs]
            try:
                for program, binary in (
                    zip(programs, backend.binaries(plan), strict=True) if asm else ()
                ):
                    program["assembly"] = assembly(binary)
            except CandidateError as failure:
                raise InputError(
                    f"it does not build ({failure.summary}); leave --asm out"
                ) from None
            _print_programs(programs, source, as_json)
            return
        found = explanation.explain(space, params, local, backend, path, note)
    if as_json:
        print_json(
            {"kernel": definition.name, "shape": sizes.canonical, "origin": origin} | asdict(found)
        )
    else:
        print(
            printable(space),
            printable(f"{format_pairs(params, ' ')} ({_ORIGINS[origin]})"),
            sep="\n",
        )
        _print(found)
    raise typer.Exit(0 if found.status == "ok" else 1)


def _print_programs(programs: list[dict[str, str]], with_source: bool, as_json: bool) -> None:
    if as_json:
        print_json({"programs": programs})
        return
    for program in programs:
        print(f"// options: {program['options']}")
        print(*filter(None, (with_source and program["source"], program.get("assembly"))), sep="\n")


def _print(found: "Explanation") -> None:
    lines = []
    if found.time_ms:
        lines.append(
            f"time: {milliseconds(found.time_ms)} ms, with an error of {found.error:.2g} "
            f"(limit {found.error_limit:g})"
        )
    else:
        lines += [f"{found.status}:", *(f"  {each}" for each in error_lines(found.message))]
    for at, limit in enumerate(found.limits):
        unit, share = "GFLOPS" if limit.name == "compute" else "GB/s", limit.rate / limit.peak
        lines.append(f"{limit.name}: {limit.rate:,.1f} of {limit.peak:,.0f} {unit} ({share:.0%})")
        lines[-1] += ", the limit that binds" if at == 0 else ""
        if share > 1:
            lines[-1] += (
                "; caches can exceed it"
                if unit == "GB/s"
                else "; matrix units or fewer operations can exceed it"
            )
    lines += [line for each in found.mistakes for line in _mistake(each)]
    lines += [line for each in found.launches for line in _launch(each)]
    lines += [f"likely cause: {each}" for each in found.causes]
    print(*map(printable, lines), sep="\n")
    if found.parameters and found.time_ms:
        print()
        rows = (
            (
                f"{p.name}={found.params[p.name]}",
                _change(p.lower),
                _change(p.higher),
                "at the edge of its list" if p.is_at_edge else "",
            )
            for p in found.parameters
        )
        print_table(("parameter", "one step down", "one step up", ""), rows)


def _mistake(mistake: "Mistake") -> list[str]:
    values = counted(mistake.elements, "value")
    head = f"{mistake.array}: {mistake.wrong:,} of {values} off by over {mistake.limit:.2g}"
    head += f", {mistake.unwritten:,} of them unwritten" if mistake.unwritten else ""
    worst = (
        f"  {e.index} is {e.got:.7g}, not {e.expected:.7g} (error {e.error:.2g})"
        for e in mistake.worst
    )
    return [head + (f": {' and '.join(mistake.where)}" if mistake.where else ""), *worst]


def _launch(used: "Resources") -> list[str]:
    registers = "registers not told" if used.registers is None else f"{used.registers} registers"
    spills = (
        "spills not told" if used.spill_bytes is None else f"{used.spill_bytes:,} bytes spilled"
    )
    memory = f"{used.local_bytes:,} bytes of local and {used.private_bytes:,} of private memory"
    groups = "the driver sizes its work-groups"
    if used.groups and used.group_items:
        groups = f"{counted(used.groups, 'work-group')} of {counted(used.group_items, 'item')}"
    if used.limited_by:
        groups += (
            f"; room for {used.groups_on_a_unit} on a compute unit, limited by {used.limited_by}"
        )
    return [f"{used.entry}: {registers}, {spills}, {memory}", f"  {groups}"]


def _change(change: "Change | None") -> str:
    if change is None:
        return "-"
    outcome = change.outcome
    return f"{change.value}: {outcome if isinstance(outcome, str) else f'{outcome - 1:+.0%}'}"
