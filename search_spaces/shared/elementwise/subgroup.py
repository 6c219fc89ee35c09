"""Element-wise kernels by subgroups: see kernels/elementwise/elementwise_subgroup.cl."""

from collections.abc import Iterator
from functools import partial

from tuner.definition import Algorithm, Config, Device, Parameter, Plan, Rule, Shape

from .. import subgroups
from ..common import RELAX_WORKGROUP_SIZE, real_bytes
from .operands import OperandsOf

_GROUPS = (16, 32, 64, 128, 256, 512)


def _groups(shape: Shape, device: Device) -> list[int]:
    return [size for size in _GROUPS if device.fits_group(size)]


def _block_io(shape: Shape, device: Device) -> tuple[int, ...]:
    return (0,) if shape.precision == "fp64" else (0, 1)


def _starts(shape: Shape, device: Device) -> Iterator[dict[str, int | str]]:
    body = subgroups.default_body(device)
    for wanted, block_io, columns in ((32, 0, 2), (16, 0, 2), (8, 0, 2), (16, 1, 2)):
        lanes: dict[str, int | str] = {
            "SUBGROUP_BODY": body,
            "SUBGROUP_SIZE": subgroups.closest_size(body, device, wanted),
        }
        yield {**lanes, "GROUP": 256, "BLOCK_IO": block_io, "COLUMNS": columns}


def subgroup_algorithm(operands: OperandsOf) -> Algorithm:
    def plan(c: Config, shape: Shape, device: Device) -> Plan:
        call = operands(shape)
        tile = c.GROUP // call.block_quads * c.COLUMNS
        options = partial(subgroups.options, c, device)
        step = call.step("elementwise_subgroup.cl", c, tile, options)
        return Plan([step], subgroups.needs(c, device))

    return Algorithm(
        name="subgroup",
        parameters=[
            *subgroups.PARAMETERS,
            Parameter("BLOCK_IO", _block_io, 0, "1 uses block reads and writes; 0 shuffles quads"),
            Parameter("GROUP", _groups, 128, "items in a work-group"),
            Parameter("COLUMNS", (1, 2, 4, 8), 2, "pixels that an item takes"),
            RELAX_WORKGROUP_SIZE,
        ],
        rules=[
            *subgroups.RULES,
            Rule(
                "whole_subgroups",
                lambda c, s, d: c.GROUP % c.SUBGROUP_SIZE == 0,
                "a work-group holds whole subgroups",
            ),
            Rule(
                "local_memory",
                lambda c, s, d: (
                    subgroups.local_bytes(c, c.GROUP, real_bytes(s)) <= d.local_mem_bytes
                ),
                "a quad for each item fits in local memory",
            ),
        ],
        plan=plan,
        starts=_starts,
        offered=lambda s, d: operands(s).out.layout != "nchw" and d.fits_group(_GROUPS[0]),
    )
