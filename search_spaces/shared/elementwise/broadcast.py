"""binary with an input that is repeated along some axes: see elementwise_broadcast.cl."""

import math

from tuner.definition import (
    Algorithm,
    Config,
    Device,
    Parameter,
    Plan,
    Shape,
    Step,
    defines,
    load_source,
)

from ..common import RELAX_WORKGROUP_SIZE, ceil_div, precision_define, sizes_to_cover
from .operands import OperandsOf


def broadcast_algorithm(operands: OperandsOf) -> Algorithm:
    def plan(c: Config, shape: Shape, device: Device) -> Plan:
        call = operands(shape)
        values = {**c} | call.sizes | call.arithmetic | precision_define(shape)
        values["ALIGNED"] = shape.aligned and shape.w % 4 == 0
        for name in "ab":
            sizes = call.tensors[name].sizes
            for axis, size in enumerate(sizes):
                values[f"{name.upper()}_STEP_{axis}"] = math.prod(sizes[axis + 1 :]) * (size > 1)
        items = shape.n * shape.c * shape.h * ceil_div(shape.w, 4 * c.RUN)
        source = load_source("elementwise_broadcast.cl")
        return Plan([Step(source, "broadcast", call.args, [items], [c.GROUP], defines(values))])

    return Algorithm(
        name="broadcast",
        parameters=[
            Parameter(
                "GROUP",
                lambda s, d: [size for size in (1, 16, 64, 128, 256) if d.fits_group(size)],
                meaning="items in a work-group",
            ),
            Parameter(
                "RUN",
                lambda s, d: sizes_to_cover((1, 2, 4, 16, 64, 1024), ceil_div(s.w, 4)),
                meaning="groups of four neighbours that an item takes",
            ),
            RELAX_WORKGROUP_SIZE,
        ],
        plan=plan,
        starts=lambda s, d: [{"GROUP": 16, "RUN": 1024} if d.is_cpu else {"GROUP": 256, "RUN": 1}],
        offered=lambda shape, device: operands(shape).broadcasts,
    )
