"""Parameters, rules and starts for kernels built on kernels/common/register_block.h."""

from collections.abc import Callable

from tuner.definition import Config, Device, Parameter, Rule, Shape

from .common import RELAX_WORKGROUP_SIZE, real_bytes, round_up, sizes_to_cover

_ROWS = (1, 2, 4, 6, 8, 12)
_VECTORS = (1, 2, 3, 4, 6)
MAX_COLUMNS = 16 * _VECTORS[-1]
PACK_DEPTH = 64


def block_parameters(rows: Callable[[Shape], int]) -> list[Parameter]:
    return [
        Parameter("ROWS", lambda s, d: sizes_to_cover(_ROWS, rows(s)), 4, "rows of a block"),
        Parameter("VECTORS", _VECTORS, 2, "vectors along a block's row"),
        Parameter("VWND", _widths, meaning="elements of a vector"),
    ]


def parameters(rows: Callable[[Shape], int]) -> list[Parameter]:
    """For kernels in which an item has one block."""
    group = Parameter("GROUP", (1, 4, 16), 1, "items of a work-group")
    return [*block_parameters(rows), group, RELAX_WORKGROUP_SIZE]


def rules(rows: Callable[[Shape], int]) -> list[Rule]:
    group = Rule("work_group", lambda c, s, d: d.fits_group(c.GROUP), "GROUP fits the device")
    return [group, *block_rules(rows)]


def block_rules(rows: Callable[[Shape], int]) -> list[Rule]:
    return [
        Rule(
            "registers",
            lambda c, s, d: _registers(c.ROWS, c.VECTORS) <= 32,
            "the sums and one step's operands fit in 32 vector registers",
        ),
        Rule(
            "enough_sums",
            lambda c, s, d: min(8, rows(s)) <= c.ROWS * c.VECTORS,
            "under 8 independent sums leave the arithmetic units waiting",
            for_speed=True,
        ),
    ]


def ranked_blocks(rows: int, columns: int, shape: Shape, device: Device) -> list[dict[str, int]]:
    """The blocks that fit the registers, by their loads and their waste at the edges."""
    width = _widths(shape, device)[-1]
    # x86 before AVX-512 has 16 vector registers, and is what 32-byte vectors mean.
    registers = 16 if device.vector_bytes == 32 else 32

    def cost(block: tuple[int, int]) -> float:
        height, vectors = block
        work = round_up(rows, height) * round_up(columns, vectors * width)
        return work * (1 + (height + 2 * vectors) / (height * vectors))

    blocks = [
        (height, vectors)
        for height in sizes_to_cover(_ROWS, rows)
        for vectors in _VECTORS
        if _registers(height, vectors) <= registers
    ]
    return [{"ROWS": r, "VECTORS": v, "VWND": width} for r, v in sorted(blocks, key=cost)]


def adapted_blocks(c: Config, ranked: list[dict[str, int]]) -> list[dict[str, int]]:
    """A borrowed block stays unless it spills registers here, or wastes much at the edges."""
    is_good = any((block["ROWS"], block["VECTORS"]) == (c.ROWS, c.VECTORS) for block in ranked[:6])
    return [{}, *ranked] if is_good else ranked


def _registers(rows: int, vectors: int) -> int:
    return rows * vectors + vectors + 1


def _widths(shape: Shape, device: Device) -> list[int]:
    """The device's own width, and half of it."""
    native = max(4, device.vector_bytes // real_bytes(shape))
    return [width for width in (2, 4, 8, 16) if width <= native][-2:]
