"""The commands that say what there is: devices, kernels, and a kernel's space."""

from typing import TYPE_CHECKING, Any

from tuner.cli.options import (
    DbOption,
    DeviceOption,
    JsonOption,
    KernelArgument,
    PrecisionOption,
    SetOption,
    ShapeOption,
    ViaOption,
    read_kernel,
    read_narrowing,
)
from tuner.cli.output import print_json, print_table
from tuner.errors import InputError

if TYPE_CHECKING:
    from tuner.definition.grid import Grid


def devices(via: ViaOption = None, db: DbOption = None, as_json: JsonOption = False) -> None:
    """List the OpenCL devices, GPUs first."""
    from tuner.measure.remote import targets

    found = [device.description for device in targets(via)]
    if as_json:
        print_json({"devices": [{"index": i, **d.to_json()} for i, d in enumerate(found)]})
        return
    print_table(
        ("#", "name", "type", "architecture", "OpenCL", "units", "driver"),
        (
            (i, d.name, d.type, d.architecture or "-", d.implementation, d.compute_units, d.driver)
            for i, d in enumerate(found)
        ),
    )


def kernels(db: DbOption = None, as_json: JsonOption = False) -> None:
    """List the kernels that can be tuned."""
    from tuner.definition.registry import builtin_kernels, is_library_kernel, library_kernels
    from tuner.definition.shape import field_names

    found = [*builtin_kernels(), *library_kernels()]
    if as_json:
        groups: dict[str, list[object]] = {}
        for kernel in found:
            described = {
                "name": kernel.name,
                "summary": kernel.summary,
                "precisions": kernel.precisions,
                "algorithms": [each.name for each in kernel.algorithms if each.name],
                "shape_fields": field_names(kernel.fields),
            }
            group = kernel.name.partition(":")[0] if is_library_kernel(kernel.name) else "kernels"
            groups.setdefault(group, []).append(described)
        print_json(groups)
        return
    rows = (
        (each.name, each.summary, " ".join(each.precisions), " ".join(field_names(each.fields)))
        for each in found
    )
    print_table(("kernel", "computes", "precisions", "shape fields"), rows)


def space(
    kernel: KernelArgument,
    device: DeviceOption = None,
    shape: ShapeOption = None,
    precision: PrecisionOption = None,
    allowed: SetOption = None,
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show a kernel's parameters, and what each rule rejects."""
    from tuner.definition.space import Space
    from tuner.devices.discovery import select_device

    definition = read_kernel(kernel)
    shapes = [definition.shape(text, precision) for text in shape or []]
    if len(set(map(str, shapes))) > 1:
        raise InputError("a space belongs to one shape; give --shape once")
    target, narrowing = select_device(device).description, read_narrowing(allowed)
    chosen = (shapes or definition.usual_shapes(target, precision))[0]
    searched = {grid.algorithm.name for grid in Space(definition, chosen, target, narrowing).grids}
    grids = Space(definition, chosen, target, narrowing, everything=True).grids
    grids.sort(key=lambda grid: grid.algorithm.name not in searched)
    algorithms = [_describe(grid, grid.algorithm.name in searched) for grid in grids]
    if as_json:
        header = {"kernel": definition.name, "device": target.name, "precision": chosen.precision}
        valid = sum(each["valid"] for each in algorithms if each["searched"])
        print_json(header | {"shape": chosen.canonical, "valid": valid, "algorithms": algorithms})
        return
    print(f"{definition.name} {chosen.precision} {chosen} on {target.label}")
    for algorithm in algorithms:
        _print_algorithm(algorithm)


def _describe(grid: "Grid", searched: bool) -> dict[str, Any]:
    from tuner.definition.space import census

    counted, start = census(grid), next(grid.starts(), None)
    defaults = grid.params(grid.closest_row({}) if start is None else start)
    return {
        "name": grid.algorithm.name,
        "searched": searched,
        "configurations": grid.size,
        "valid": counted.valid,
        "exact": counted.exact,
        "parameters": [
            {"name": p.name, "values": values, "default": defaults[p.name], "meaning": p.meaning}
            for p, values in zip(grid.algorithm.parameters, grid.values, strict=True)
        ],
        "rules": [
            {"name": rule.name, "rejects": count, "reason": rule.reason}
            for rule, count in zip(grid.algorithm.rules, counted.rejected, strict=True)
        ],
    }


def _print_algorithm(algorithm: dict[str, Any]) -> None:
    if not algorithm["parameters"] and algorithm["name"]:
        print(f"\n{algorithm['name']}: one configuration, with no parameters")
        return
    name, about = algorithm["name"], "" if algorithm["exact"] else "about "
    summary = (
        f"{about}{algorithm['valid']:,} valid of {algorithm['configurations']:,} configurations"
    )
    if not algorithm["searched"]:
        summary += f"; here it is searched only with --set ALGORITHM={name}"
    print(f"\n{name}: {summary}\n" if name else f"\n{summary}\n")
    rows = (
        (p["name"], " ".join(map(str, p["values"])), p["default"], p["meaning"])
        for p in algorithm["parameters"]
    )
    print_table(("parameter", "values", "default", "meaning"), rows)
    if algorithm["rules"]:
        print()
        rules = ((r["name"], f"{about}{r['rejects']:,}", r["reason"]) for r in algorithm["rules"])
        print_table(("rule", "rejects", "because"), rules)
