"""CLBlast's gemm for large products, with the switch that decides which products get it."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle

from tuner.clblast.families import SWITCH, Overrides
from tuner.definition import Config, Device, Field, Rule, Shape

from . import products
from .direct import FOR_PRODUCTS
from .parts import (
    Tuned,
    divides,
    few_sums,
    group_fits,
    library_kernel,
    loads_evenly,
    local_memory_fits,
    powers,
)

_BOTH = {
    "MWG": (powers(8, 256), "a work-group's tile along m"),
    "NWG": (powers(8, 256), "a work-group's tile along n"),
    "MDIMC": (powers(2, 32), "items along m"),
    "NDIMC": (powers(2, 32), "items along n"),
    "MDIMA": (powers(2, 32), "items along m while A is loaded"),
    "NDIMB": (powers(2, 32), "items along n while B is loaded"),
    "VWM": (powers(1, 16), "vector width along m"),
    "VWN": (powers(1, 16), "vector width along n"),
    **products.SWITCH_PARAMETER,
}
_FLAGS = {
    "SA": "1 keeps A's tile in local memory",
    "SB": "1 keeps B's tile in local memory",
    "STRM": "1 interleaves the items along m",
    "STRN": "1 interleaves the items along n",
}
_RULES = (
    group_fits("MDIMC", "NDIMC"),
    *(divides("MWG", items, "VWM") for items in ("MDIMC", "MDIMA")),
    *(divides("NWG", items, "VWN") for items in ("NDIMC", "NDIMB")),
)


def _sums(c: Config) -> int:
    return int(c.MWG * c.NWG // (c.MDIMC * c.NDIMC))


def _tile(m: int, n: int, across: int, down: int, width: int) -> dict[str, int]:
    items = {"MDIMC": across, "MDIMA": across, "NDIMC": down, "NDIMB": down}
    return {"MWG": m, "NWG": n, "VWM": width, "VWN": width, SWITCH: 0} | items


def _local_starts(shape: Shape, device: Device) -> list[dict[str, int]]:
    if device.is_cpu:
        # Some compilers vectorise an item's own code, and others a row of neighbouring items.
        across_items = _tile(128, 128, 32, 8, 1) | {"STRM": 1, "KWG": 8, "KWI": 1}
        return [_tile(32, 16, 4, 4, 4) | {"VWM": 8}, across_items, _tile(32, 32, 8, 8, 4)]
    tiles = ((128, 128, 16, 16), (128, 64, 16, 8), (64, 128, 8, 16), (64, 64, 8, 8))
    staged = dict.fromkeys(_FLAGS, 1) | {"KWI": 8}
    return [_tile(*tile, 4) | staged | {"KWG": depth} for tile in tiles for depth in (16, 32)]


def _register_starts(shape: Shape, device: Device) -> list[dict[str, int]]:
    if device.is_cpu:
        return [_tile(16, 16, 4, 4, 4) | {"KREG": 4}]
    tiles = ((64, 64, 16, 8), (64, 64, 16, 4), (64, 64, 8, 8), (128, 128, 32, 8))
    return [_tile(*tile, 4) | {"KREG": 4} for tile in tiles]


_LOCAL = Tuned(
    {
        "GEMMK": ((0,), "0 tiles k by work-group"),
        **_BOTH,
        "KWG": (powers(8, 64), "a work-group's tile along k"),
        "KWI": (powers(1, 16), "unrolling along k"),
        "KREG": ((1,), "unused"),
        **{name: ((0, 1), meaning) for name, meaning in _FLAGS.items()},
    },
    (
        *_RULES,
        few_sums(_sums, "KWI"),
        divides("KWG", "KWI"),
        *(loads_evenly("KWG", "MDIMC", "NDIMC", items) for items in ("MDIMA", "NDIMB")),
        local_memory_fits(lambda c: c.KWG * (c.SA * c.MWG + c.SB * c.NWG)),
    ),
    _local_starts,
)
# This form makes syrk wrong, in CLBlast 1.5.3 and after 1.7.0, so it is tried only when asked for.
_REGISTERS = Tuned(
    {
        "GEMMK": ((1,), "1 tiles k in registers"),
        **_BOTH,
        "KREG": (powers(1, 16), "an item's tile along k"),
        **dict.fromkeys(("KWG", "KWI"), ((1,), "unused")),
        **dict.fromkeys(_FLAGS, ((0,), "unused")),
    },
    (
        Rule(
            "no loads",
            lambda c, s, d: c.MDIMA == c.MDIMC and c.NDIMB == c.NDIMC,
            "MDIMA and NDIMB must repeat MDIMC and NDIMC",
        ),
        *_RULES,
        few_sums(_sums, "KREG"),
        divides("KREG", "VWN"),
    ),
    _register_starts,
    "registers",
    is_searched=False,
)


def _paired_starts(shape: Shape, device: Device) -> list[dict[str, int]]:
    """The threshold starts high: if allocating is slow, the direct kernel wins at large sizes."""
    pairs = zip(cycle(_local_starts(shape, device)), FOR_PRODUCTS.starts(shape, device))
    return [{**large, **small, SWITCH: max(products.THRESHOLDS)} for large, small in pairs]


# The best switch depends on both of the kernels that it chooses between.
_WITH_DIRECT = Tuned(
    {**_LOCAL.parameters, **FOR_PRODUCTS.parameters},
    (*_LOCAL.rules, *(replace(rule, name=f"direct {rule.name}") for rule in FOR_PRODUCTS.rules)),
    _paired_starts,
    "with_direct",
)


def _starts_alone(shape: Shape, device: Device) -> list[dict[str, int]]:
    return [{n: v for n, v in each.items() if n != SWITCH} for each in _local_starts(shape, device)]


ALONE = Tuned(
    {name: each for name, each in _LOCAL.parameters.items() if name != SWITCH},
    _LOCAL.rules,
    _starts_alone,
    "indirect",
    is_searched=False,
)


def _telling_values(shapes: Sequence[Shape]) -> dict[str, list[int]]:
    """A threshold that sends every shape to the direct kernel would time none of these settings."""
    thresholds = products.telling_thresholds(shapes)
    return {SWITCH: [size for direct, size in thresholds.items() if direct < len(shapes)]}


def _forced(shape: Shape) -> Overrides:
    if shape.indirect:
        return products.switch_at(0)
    return products.switch_at(products.ALWAYS_DIRECT) if shape.direct else {}


def _scaled_down(shape: Shape) -> dict[str, int]:
    """Only where the indirect kernel is forced, since the size would choose another one."""
    return {name: shape[name] // 2 for name in "mnk" if shape.indirect and shape[name] >= 1024}


_ROUTES = ("indirect", "direct")
KERNEL = library_kernel(
    "xgemm",
    [_LOCAL, _REGISTERS, _WITH_DIRECT, ALONE],
    products.arguments,
    _forced,
    summary="CLBlast's gemm: its kernels for large and small products, and their switch",
    default_shapes=lambda device: [{"m": 1024, "n": 1024, "k": 1024, "beta_zero": 0}],
    telling_values=_telling_values,
    scaled_down=_scaled_down,
    routes=[{name: 1} for name in _ROUTES],
    **products.PROBLEM
    | {"fields": (*products.PROBLEM["fields"], *(Field(n, 0, choices=(0, 1)) for n in _ROUTES))},
)
