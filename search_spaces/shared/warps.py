"""Parameters, rules and launches for kernels built on kernels/common/matrix_product.h."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tuner.definition import (
    Argument,
    Config,
    Constant,
    Device,
    Parameter,
    Plan,
    Rule,
    Scratch,
    Shape,
    Step,
    defines,
    surely,
)

from .common import (
    ceil_div,
    precision_define,
    register_option,
    round_up,
    scratch_fits,
    sizes_to_cover,
    with_offset,
)

WARP_ROWS = (16, 32, 48, 64, 96, 128)
WARP_COLUMNS = (8, 16, 24, 32, 40, 48, 56, 64, 72, 80, 96)
WARP_COUNTS = (1, 2, 3, 4, 6, 8)
WARPS_K = (1, 2, 3, 4, 6, 8, 16)
MAX_WARPS = 16
REGISTER_FILE = 65536  # registers of a compute unit
MAX_REGISTERS = 255  # of one item
_PACK_ITEMS = 256  # in a work-group that packs an operand
_PACK_ELEMENTS = 16  # for each of those items
_EXCHANGE_BYTES = 48
_FIRST_WITH_UNITS, _FIRST_WITH_FP64 = 8, 9
_SLOTS = range(3, 7)


@dataclass(frozen=True)
class Format:
    """`unit` elements along K take two words for each of their `parts`."""

    unit: int
    parts: int
    longest_sum: int
    """The instructions that may add to one sum. Each rounds towards zero, by about 4e-8 of it."""
    sum_words: int = 1

    @property
    def products(self) -> int:
        return 2 * self.parts - self.sum_words

    def carries(self, steps: Any) -> Any:
        return steps * self.products > self.longest_sum


FORMATS = {
    "tf32": Format(2, 1, 4096),
    "fp16": Format(4, 1, 4096),
    "bf16": Format(4, 1, 4096),
    "bf16x3": Format(4, 2, 256),
    "tf32x3": Format(2, 2, 0),
    "fp64": Format(2, 2, 2**31, sum_words=2),
}
_BY_PRECISION = {
    "fp32": ("tf32x3",),
    "bf16x3": ("bf16x3",),
    "tf32": ("tf32", "bf16x3"),
    "fp16": ("fp16",),
    "bf16": ("bf16",),
    "fp64": ("fp64",),
}


@dataclass(frozen=True)
class WarpProduct:
    """`batch` products of an m x (taps depth) matrix and n windows over `positions` lines."""

    m: int
    n: int
    depth: int
    positions: int
    taps: int = 1
    batch: int = 1
    a_copies: int = 1
    b_copies: int = 1
    must_pack_b: bool = False
    prepared: str = ""
    """The operand that is packed only once, if any: a or b."""
    stores_along_m: bool = False

    def lanes(self, form: Format) -> int:
        """Lines of few units leave room in a step for several taps."""
        units = ceil_div(self.depth, form.unit)
        return units if isinstance(units, int) and units <= 2 else 4

    def blocks(self, form: Format) -> int:
        return ceil_div(self.depth, form.unit * self.lanes(form))

    def steps(self, form: Format) -> int:
        return ceil_div(self.blocks(form) * self.lanes(form) * self.taps, 4)


def has_units(device: Device, name: str = "") -> bool:
    """For one format, or for any."""
    first = _FIRST_WITH_FP64 if name == "fp64" else _FIRST_WITH_UNITS
    major = re.search(r"\d+", device.architecture)
    return device.has("ptx") and major is not None and int(major[0]) >= first


def offered(shape: Shape, device: Device) -> bool:
    return shape.precision in _BY_PRECISION and device.fits_group(_PACK_ITEMS)


def formats(shape: Shape) -> Sequence[str]:
    return _BY_PRECISION[shape.precision]


def parameters(product: Callable[[Shape], WarpProduct]) -> list[Parameter]:
    return [
        Parameter("FORMAT", lambda s, d: formats(s), meaning="what the matrix units multiply"),
        Parameter(
            "WARP_M", lambda s, d: sizes_to_cover(WARP_ROWS, product(s).m), 16, "warp's rows"
        ),
        Parameter(
            "WARP_N", lambda s, d: sizes_to_cover(WARP_COLUMNS, product(s).n), 16, "warp's columns"
        ),
        Parameter("WARPS_M", WARP_COUNTS, 1, "warps along M"),
        Parameter("WARPS_N", WARP_COUNTS, 1, "warps along N"),
        Parameter("WARPS_K", WARPS_K, 1, "warps that share a sum"),
        Parameter("RUN", (1, 2, 4), 1, "steps that a warp loads at once"),
        Parameter("PIPELINE", ("swap", "copy", "ring"), "swap", "how operands reach registers"),
        Parameter("PACK_A", (0, 1), 1, "1 repacks A (the weights) first"),
        Parameter(
            "PACK_B",
            lambda s, d: (1,) if product(s).must_pack_b else (0, 1),
            1,
            "1 repacks B (the image) first",
        ),
        Parameter("STAGED", (0, 1), 1, "1 stores the sums through local memory"),
        register_parameter(128, 168),
    ]


def register_parameter(*limits: int) -> Parameter:
    return Parameter(
        "MAX_REGISTERS",
        lambda s, d: (0, *limits) if has_units(d) else (0,),
        meaning="NVIDIA's limit on registers; 0 leaves it to the compiler",
    )


def rules(product: Callable[[Shape], WarpProduct]) -> list[Rule]:
    def no_idle_warps(c: Config, s: Shape, d: Device) -> bool:
        return bool(
            product(s).m > c.WARP_M * (c.WARPS_M - 1)
            and product(s).n > c.WARP_N * (c.WARPS_N - 1)
            and product(s).steps(FORMATS[c.FORMAT]) >= c.WARPS_K
        )

    def registers_fit(c: Config, s: Shape, d: Device) -> bool:
        most = min(c.MAX_REGISTERS or MAX_REGISTERS, register_limit(_warps(c)))
        return bool(registers(FORMATS[c.FORMAT], c.WARP_M, c.WARP_N, c.RUN) <= most)

    def strips_fit(c: Config, s: Shape, d: Device) -> bool:
        strips = strip_bytes(
            product(s), FORMATS[c.FORMAT], c.WARP_N * c.WARPS_N, c.WARPS_M, c.WARPS_K
        )
        return bool(c.STAGED * strips + 16 * (1 - c.STAGED) <= _local_bytes(c, d))

    def ring_fits(c: Config, s: Shape, d: Device) -> bool:
        return c.PIPELINE != "ring" or bool(c.PACK_A and c.PACK_B and _slots(c, d) in _SLOTS)

    def copies_fit(c: Config, s: Shape, d: Device) -> bool:
        return all(scratch_fits(d, words, 4) for words in _packed_words(c, product(s)))

    return [
        Rule(
            "work_group",
            lambda c, s, d: _warps(c) <= MAX_WARPS and d.fits_group(32 * _warps(c)),
            f"at most {MAX_WARPS} warps of 32 items, within the device's limit",
        ),
        Rule("shared_sum", lambda c, s, d: c.STAGED or c.WARPS_K == 1, "WARPS_K needs STAGED"),
        Rule("registers", registers_fit, "the sums and two rounds of operands fit in registers"),
        Rule("local_memory", strips_fit, "16 rows of each warp's sums fit in local memory"),
        Rule("ring", ring_fits, "a ring needs both operands packed, and room for three rounds"),
        Rule(
            "idle_warps",
            no_idle_warps,
            "each warp has rows, columns and a step of its own",
            for_speed=True,
        ),
        Rule("copies", copies_fit, "the packed operands fit in device memory"),
    ]


# These four take numbers, or arrays of them.
def registers(form: Format, rows: Any, columns: Any, run: Any) -> Any:
    """About what an item needs: sums, two rounds of operands, and addresses."""
    sums = rows * columns // 32 * form.sum_words
    return sums + run * form.parts * (rows + columns) // 2 + columns // 4 + 12 + 8 * form.sum_words


def register_limit(warps: Any) -> Any:
    return np.minimum(MAX_REGISTERS, REGISTER_FILE // (128 * -(-warps // 4)) // 8 * 8)


def strip_bytes(product: WarpProduct, form: Format, tile_n: Any, warps_m: Any, warps_k: Any) -> Any:
    size = 4 * form.sum_words * warps_k
    if product.stores_along_m:
        return size * tile_n * (16 * warps_m + 4)
    return size * 16 * warps_m * (tile_n + 8 * (tile_n % 16 == 0))


def slot_bytes(form: Format, lines: Any) -> Any:
    return 32 * form.parts * lines


@dataclass(frozen=True)
class Family:
    """What a kernel file adds to the product: the names of A and B, and where C goes."""

    source: str
    entry: str
    operands: tuple[str, str]
    result: Sequence[Argument]
    constants: Mapping[str, int]


def plan(c: Config, shape: Shape, device: Device, product: WarpProduct, family: Family) -> Plan:
    form = FORMATS[c.FORMAT]
    together = bool(c.PACK_A and c.PACK_B and not product.prepared)
    run = _PACK_ELEMENTS // form.unit
    if isinstance(product.depth, int):
        run = min(run, product.blocks(form))
    values = {**c, **family.constants} | precision_define(shape)
    limit = values.pop("MAX_REGISTERS")
    values |= {"PTX": has_units(device, c.FORMAT), "SIZE_M": product.m, "SIZE_N": product.n}
    values |= {"B_LANES": product.lanes(form), "PACK_ITEMS": _PACK_ITEMS, "PACK_RUN": run}
    values["CARRY"] = not surely(form.carries(ceil_div(product.steps(form), c.WARPS_K)) == 0)
    values["WHOLE_K"] = surely(
        product.depth * product.taps % (4 * c.WARPS_K * c.RUN * form.unit) == 0
    ) and surely(product.depth % (form.unit * product.lanes(form)) == 0)
    if c.PIPELINE == "ring":
        values |= {"SLOTS": _slots(c, device), "B_REUSED": product.taps > 1}
    options = defines(values | {"PACK_TOGETHER": together}) + register_option(limit)

    def packing(entry: str, args: Sequence[Argument], items: int, once: bool = False) -> Step:
        return Step(family.source, entry, args, [items], [_PACK_ITEMS], options, once)

    words_a, words_b = _packed_words(c, product)
    to_a, to_b = Scratch("packed_a", 4 * words_a), Scratch("packed_b", 4 * words_b)
    a, b = (with_offset(name) for name in family.operands)
    items_a = round_up(words_a // (4 * form.parts), _PACK_ITEMS)
    items_b = product.b_copies * product.positions * product.lanes(form)
    items_b *= ceil_div(product.blocks(form), run)
    steps = [packing("matrix_pack", (*a, to_a, *b, to_b), items_a + items_b)] if together else []
    if c.PACK_A and not together:
        steps += [packing("matrix_pack_a", (*a, to_a), items_a, product.prepared == "a")]
    if c.PACK_B and not together:
        steps += [packing("matrix_pack_b", (*b, to_b), items_b, product.prepared == "b")]

    start = Constant("int32", [0])
    args = (*((to_a, start) if c.PACK_A else a), *((to_b, start) if c.PACK_B else b))
    tiles = ceil_div(product.m, c.WARP_M * c.WARPS_M) * ceil_div(product.n, c.WARP_N * c.WARPS_N)
    items = 32 * _warps(c)
    grid = (tiles * items, product.batch), (items, 1)
    steps += [Step(family.source, family.entry, (*args, *family.result), *grid, options)]
    return Plan(steps, ("ptx",) if has_units(device, c.FORMAT) else ())


def _warps(c: Config) -> int:
    return int(c.WARPS_M * c.WARPS_N * c.WARPS_K)


def spare_local_bytes(name: str, warps: int, device: Device) -> int:
    """The local memory that is left after emulating matrix units, where the device has none."""
    exchange = 32 * _EXCHANGE_BYTES * FORMATS[name].sum_words * warps
    return device.local_mem_bytes - (0 if has_units(device, name) else exchange)


def _local_bytes(c: Config, device: Device) -> int:
    return spare_local_bytes(c.FORMAT, _warps(c), device)


def _slots(c: Config, device: Device) -> int:
    lines = c.RUN * c.WARPS_K * (c.WARP_M * c.WARPS_M + c.WARP_N * c.WARPS_N)
    return int(min(_SLOTS[-1], _local_bytes(c, device) // slot_bytes(FORMATS[c.FORMAT], lines)))


def _packed_words(c: Config, product: WarpProduct) -> tuple[int, int]:
    form = FORMATS[c.FORMAT]
    rows = product.a_copies * round_up(product.m, c.WARP_M * c.WARPS_M)
    units_a = rows * 4 * round_up(product.steps(form), c.WARPS_K * c.RUN)
    units_b = product.b_copies * product.positions * product.blocks(form) * product.lanes(form)
    return 2 * form.parts * units_a * c.PACK_A, 2 * form.parts * units_b * c.PACK_B
