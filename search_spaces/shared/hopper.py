"""The algorithms and launches of kernels built on kernels/hopper/hopper_product.h."""

from collections.abc import Iterable, Iterator
from typing import Any

from tuner.definition import (
    Algorithm,
    Argument,
    Config,
    Constant,
    Device,
    Parameter,
    Plan,
    Scratch,
    Shape,
    Step,
    defines,
    load_source,
    prelude,
)

from . import warps
from .common import precision_define, register_option, round_up, with_offset
from .hopper_space import TILE_RULES, is_hopper, parameters, tiling_rules, workers
from .hopper_starts import ranked
from .hopper_tiling import Family, Start, Tiling

_PACK_ITEMS = 256


def hopper_algorithm(family: Family) -> Algorithm:
    def formats(shape: Shape, device: Device) -> list[str]:
        """Rows that pass through registers cannot be split into two 16-bit parts there."""
        unfit = ("fp64", "bf16x3") if family.source else ("fp64",)
        return [name for name in warps.formats(shape) if name not in unfit]

    def starts(shape: Shape, device: Device) -> Iterator[Start]:
        quickest, *others = formats(shape, device)
        yield from ranked(family, quickest, shape, device)
        for name in others:
            yield from ranked(family, name, shape, device)[:2]

    return Algorithm(
        name=family.name,
        parameters=[
            Parameter("FORMAT", formats, meaning="what the matrix units multiply"),
            *parameters(family),
        ],
        rules=[*TILE_RULES, *tiling_rules(family)],
        plan=lambda c, shape, device: _plan(family, c, shape, device),
        starts=starts,
        adapt=lambda c, shape, device: ranked(family, c.FORMAT, shape, device),
        offered=lambda s, d: family.takes(s) and warps.offered(s, d) and bool(formats(s, d)),
        suits=lambda s, device: is_hopper(device) and device.has("ptx_target") and family.suits(s),
        portable=False,
    )


def _plan(family: Family, c: Config, shape: Shape, device: Device) -> Plan:
    tiling = family.tiling(c, shape)
    sides = dict(zip("ab", tiling.sides, strict=True))
    packed = {name: side for name, side in sides.items() if side.is_packed}
    together = len(packed) == 2 and not any(side.is_prepared for side in tiling.sides)
    values = {**c, **family.macros(c, shape), **_macros(tiling, device)} | precision_define(shape)
    options = defines(values | {"PACK_TOGETHER": together})
    if is_hopper(device):
        options += defines({"PTX_TARGET": "sm_90a"}) + register_option(tiling.registers.launch)
    source = prelude(_operands(tiling)) + load_source(family.file)

    def step(entry: str, args: Iterable[Argument], items: int, once: bool = False) -> Step:
        return Step(source, f"hopper_{entry}", [*args], [items], [_PACK_ITEMS], options, once)

    copies = {n: Scratch(f"packed_{n}", 4 * tiling.packed_words(s)) for n, s in packed.items()}
    steps = []
    for names in ["ab"] if together else packed:
        args = (arg for n in names for arg in (*with_offset(sides[n].name), copies[n]))
        runs = (round_up(sides[n].lines, 16) * 8 * tiling.line_rounds for n in names)
        items = sum(round_up(each, _PACK_ITEMS) for each in runs)
        steps.append(step(f"pack_{names}", args, items, sides[names[0]].is_prepared))

    groups = workers(c, device)
    a, b = (
        (copies[name], Constant("int32", [0])) if name in packed else with_offset(side.name)
        for name, side in sides.items()
    )
    partial = tiling.partial_sums(groups)
    result = Scratch("partial_sums", 4 * partial), *family.result(shape)
    operands = *(family.source(shape) if family.source else a), *b
    operands += Scratch("tensor_maps", 384 * groups + 128), *result
    items = tiling.items
    steps.append(Step(source, "hopper_product", operands, [groups * items], [items], options))
    if tiling.split > 1:
        steps.append(step("reduce", result, partial // (tiling.split * tiling.width)))
    return Plan(steps, ("ptx",) if is_hopper(device) else ())


def _macros(tiling: Tiling, device: Device) -> dict[str, Any]:
    (launch, team, helper), feed = tiling.registers, tiling.feed
    values: dict[str, Any] = {
        "PTX": is_hopper(device),
        "SPLIT": tiling.split,
        "SHARE": tiling.share,
        "WORKERS": workers(tiling.c, device) if tiling.share > 1 else 0,
        "SLOTS": tiling.slots,
        "STRIPS": tiling.strips,
        "HELPERS": tiling.helpers,
        "CONVERTERS": tiling.converters,
        "FEEDERS": tiling.feeders,
        "TEAM_REGISTERS": team if team > launch else 0,
        "HELPER_REGISTERS": helper,
        "SECTION_N": tiling.sides[1].tile_lines,
        "C_WIDTH": tiling.width,
        "C_ALONG_M": bool(feed and feed.stores_along_m),
        "FEED_BYTES": feed.buffer_bytes if feed else 0,
    }
    if feed:
        values |= {"STEPS": feed.steps, "SECTIONS": feed.sections}
    for name, side in zip("AB", tiling.sides, strict=True):
        values |= {f"PACK_{name}": side.is_packed, f"{name}_WHOLE": side.is_whole}
        values[f"{name}_ACROSS"] = side.is_across and not side.is_packed
        values |= {f"{name}_TURNS": side.turns, f"{name}_HALO": side.halo}
    return values


def _operands(tiling: Tiling) -> dict[str, str]:
    """The sums come first, then A as four registers or as a descriptor, and then B."""
    count = tiling.sides[1].tile_lines // 2
    b = count + (4 if tiling.feed else 1)
    sums, a = (", ".join(f"%{at}" for at in span) for span in (range(count), range(count, b)))
    a = f"{{{a}}}" if tiling.feed else a
    return {
        "SUM_OPERANDS(sums)": ", ".join(f'"+f"(sums[{at}])' for at in range(count)),
        "SUM_SLOTS": f'"{{{sums}}}, {a}, %{b}"',
        "KEEP_SLOT": f'"%{b + 1}"',
    }
