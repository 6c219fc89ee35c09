"""Parameters and launches for kernels built on kernels/common/hopper_product.h."""

from collections.abc import Iterable, Iterator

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

from .common import precision_define, register_option, round_up, with_offset
from .hopper_starts import ranked
from .hopper_tiling import SPLIT, TILE_PARAMETERS, TILE_RULES, Family, Start, packings, tiling_rules
from .warps import format_parameter, formats, offered

_PACK_ITEMS = 256


def is_hopper(device: Device) -> bool:
    return device.has("ptx") and device.architecture == "SM9.0"


def hopper_algorithm(family: Family) -> Algorithm:
    def starts(shape: Shape, device: Device) -> Iterator[Start]:
        quickest, *others = formats(shape)
        yield from ranked(family, quickest, shape, device)
        for name in others:
            yield from ranked(family, name, shape, device)[:2]

    return Algorithm(
        name="hopper",
        parameters=[
            format_parameter(),
            *TILE_PARAMETERS,
            SPLIT,
            *(
                Parameter(f"PACK_{name}", packings, 0, f"1 packs {name} even where it need not")
                for name in "AB"
            ),
            *family.parameters,
        ],
        rules=[*TILE_RULES, *tiling_rules(family)],
        plan=lambda c, shape, device: _plan(family, c, shape, device),
        starts=starts,
        adapt=lambda c, shape, device: ranked(family, c.FORMAT, shape, device),
        offered=lambda shape, device: family.takes(shape) and offered(shape, device),
        suits=lambda s, device: is_hopper(device) and device.has("ptx_target") and family.suits(s),
        portable=False,
    )


def _plan(family: Family, c: Config, shape: Shape, device: Device) -> Plan:
    tiling = family.tiling(c, shape)
    sides = dict(zip("ab", tiling.sides, strict=True))
    packed = {name: side for name, side in sides.items() if side.is_packed}
    together = len(packed) == 2 and not any(side.is_prepared for side in tiling.sides)
    values = {**c, **family.macros(c, shape)} | precision_define(shape)
    values |= {"SLOTS": tiling.slots, "STRIPS": tiling.strips, "CONVERTERS": tiling.converters}
    values |= {"C_WIDTH": tiling.width, "PACK_TOGETHER": together}
    for name, side in sides.items():
        values[f"PACK_{name.upper()}"] = name in packed
        values[f"{name.upper()}_WHOLE"] = side.is_whole
        values[f"{name.upper()}_ACROSS"] = side.is_across and name not in packed
        values |= {f"{name.upper()}_TURNS": side.turns, f"{name.upper()}_HALO": side.halo}
    values["PTX"] = is_hopper(device)
    options = defines(values)
    if is_hopper(device):
        options += defines({"PTX_TARGET": "sm_90a"}) + register_option(tiling.register_limit)
    source = prelude(_sum_operands(c.TILE_N // 2)) + load_source(family.file)

    def step(entry: str, args: Iterable[Argument], items: int, once: bool = False) -> Step:
        return Step(source, f"hopper_{entry}", [*args], [items], [_PACK_ITEMS], options, once)

    copies = {n: Scratch(f"packed_{n}", 4 * tiling.packed_words(s)) for n, s in packed.items()}
    steps = []
    for names in ["ab"] if together else packed:
        args = (arg for n in names for arg in (*with_offset(sides[n].name), copies[n]))
        runs = (round_up(sides[n].lines, 16) * 8 * tiling.line_rounds for n in names)
        items = sum(round_up(each, _PACK_ITEMS) for each in runs)
        steps.append(step(f"pack_{names}", args, items, sides[names[0]].is_prepared))

    groups, partial = c.RESIDENT * device.compute_units, tiling.partial_sums
    operands: list[Argument] = []
    for name, side in sides.items():
        operands += (
            (copies[name], Constant("int32", [0])) if name in packed else with_offset(side.name)
        )
    result = Scratch("partial_sums", 4 * partial), *family.result(shape)
    operands += Scratch("tensor_maps", 384 * groups + 128), *result
    items = tiling.items
    steps.append(Step(source, "hopper_product", operands, [groups * items], [items], options))
    if c.SPLIT > 1:
        steps.append(step("reduce", result, partial // (c.SPLIT * tiling.width)))
    return Plan(steps, ("ptx",) if is_hopper(device) else ())


def _sum_operands(count: int) -> dict[str, str]:
    slots = ", ".join(f"%{at}" for at in range(count))
    return {
        "SUM_OPERANDS(sums)": ", ".join(f'"+f"(sums[{at}])' for at in range(count)),
        "SUM_SLOTS": f'"{{{slots}}}, %{count}, %{count + 1}"',
        "KEEP_SLOT": f'"%{count + 2}"',
    }
