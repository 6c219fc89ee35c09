"""Element-wise kernels by quads: see kernels/elementwise/elementwise_vector.cl."""

from collections.abc import Iterator

from tuner.definition import Algorithm, Config, Device, Parameter, Plan, Rule, Shape

from ..common import RELAX_WORKGROUP_SIZE
from .operands import OperandsOf

# Streaming pays once the output would not have stayed in a CPU's cache anyway.
_STREAM_BYTES = 16 << 20


def vector_algorithm(operands: OperandsOf) -> Algorithm:
    def groups(shape: Shape, device: Device) -> list[int]:
        sizes = (1, 4, 16, 64) if device.is_cpu else (1, 32, 64, 128, 256, 512, 1024)
        fitting = [size for size in sizes if device.fits_group(size)]
        return fitting if device.is_cpu else fitting[1:] or fitting

    def columns(shape: Shape, device: Device) -> tuple[int, ...]:
        return (1, 4, 16, 64, 256, 1024) if device.is_cpu else (1, 2, 4, 8)

    def item_quads(shape: Shape, device: Device) -> list[int]:
        return sorted({1, operands(shape).block_quads})

    def runs(shape: Shape, device: Device) -> tuple[int, ...]:
        return (1, 2, 4, 8) if "c16" in operands(shape).layouts else (1,)

    def on_cpu(shape: Shape, device: Device) -> tuple[int, ...]:
        return (0, 1) if device.is_cpu else (0,)

    def items_per_pixel(c: Config, shape: Shape) -> int:
        return int(operands(shape).block_quads // c.ITEM_QUADS)

    def plan(c: Config, shape: Shape, device: Device) -> Plan:
        tile = c.GROUP // items_per_pixel(c, shape) * c.COLUMNS
        return Plan([operands(shape).step("elementwise_vector.cl", c, tile)])

    def starts(shape: Shape, device: Device) -> Iterator[dict[str, int]]:
        if device.is_cpu:
            stream = int(operands(shape).arrays["out"].bytes >= _STREAM_BYTES)
            best = {"GROUP": 1, "COLUMNS": 1024, "ITEM_QUADS": 4, "ADJACENT": 1, "STREAM": stream}
            yield from (best, best | {"STREAM": 1 - stream}, best | {"COLUMNS": 256})
            yield best | {"GROUP": 4, "COLUMNS": 256, "ITEM_QUADS": 1}
            return
        yield from ({"GROUP": 256, "COLUMNS": 1, "RELAX_WORKGROUP_SIZE": r} for r in (0, 1))
        for group, count in ((512, 1), (256, 2), (128, 4), (128, 2)):
            yield {"GROUP": group, "COLUMNS": count}
        yield {"GROUP": 256, "COLUMNS": 2, "RUN": 8}
        yield {"GROUP": 1, "ITEM_QUADS": 4}

    return Algorithm(
        name="vector",
        parameters=[
            Parameter("GROUP", groups, meaning="items in a work-group"),
            Parameter("COLUMNS", columns, 1, "pixels that an item takes"),
            Parameter("ITEM_QUADS", item_quads, 1, "groups of four channels that an item takes"),
            Parameter("RUN", runs, 1, "neighbouring items that take the same channels"),
            Parameter("ADJACENT", on_cpu, 0, "1 gives an item consecutive pixels"),
            Parameter("STREAM", on_cpu, 0, "1 writes past the cache"),
            RELAX_WORKGROUP_SIZE,
        ],
        rules=[
            Rule(
                "whole_runs",
                lambda c, s, d: c.GROUP % (c.RUN * items_per_pixel(c, s)) == 0,
                "a work-group holds whole runs of whole pixels",
            ),
            Rule(
                "idle_run",
                lambda c, s, d: c.RUN == 1 or c.ITEM_QUADS == 1,
                "RUN changes nothing when an item takes a whole block",
            ),
        ],
        plan=plan,
        starts=starts,
        offered=lambda shape, device: not operands(shape).broadcasts,
    )
