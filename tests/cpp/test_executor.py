from dataclasses import replace
from pathlib import Path

import pytest
from support.cpp_tools import build, run
from support.stored_samples import KERNEL, make_record, store

from tuner.definition.plan import Buffer, Constant, Image, Local, Plan, Scalar, Scratch, Step
from tuner.devices.discovery import select_device
from tuner.formats.cpp.header import export_cpp

pytestmark = [pytest.mark.slow, pytest.mark.device]

# The comment makes the source longer than any literal that MSVC takes.
SOURCE = f"""/* {"é ??/ " * 12000} */
kernel void fill(write_only image2d_t image, global float* t, float4 v, local float* shared) {{
    shared[get_local_id(0)] = get_local_id(0) + BASE;
    barrier(CLK_LOCAL_MEM_FENCE);
    t[get_local_id(0)] = shared[1 - get_local_id(0)];
    write_imagef(image, (int2)(get_local_id(0), 0), v);
}}
kernel void gather(read_only image2d_t image, global float* t, global float* y, int at,
                   uchar count, float2 z, ulong seed) {{
    const sampler_t nearest = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_NONE | CLK_FILTER_NEAREST;
    vstore4(read_imagef(image, nearest, (int2)(1, 0)), 0, y + at);
    vstore4((float4)(t[0], t[1], z), 1, y + at);
    y[at + 8] = count;
    y[at + 9] = seed == 0xfffffffffffffffdUL;
}}
kernel void nothing(int unused) {{}}
"""
IMAGE, SCRATCH, OPTIONS = Image("image", 2, 1), Scratch("t", 8), ("-DBASE=10", "-DOTHER=1")
VECTOR = Constant("float32", [0.5, -2, 3, float("inf")])
FILL = Step(SOURCE, "fill", [IMAGE, SCRATCH, VECTOR, Local(8)], (2,), (2,), OPTIONS)
NUMBERS = [Scalar("count", "uint8"), Scalar("z", "complex64"), Constant("uint64", [2**64 - 3])]
GATHER = Step(
    SOURCE,
    "gather",
    [IMAGE, SCRATCH, Buffer("y"), Scalar("y_offset"), *NUMBERS],
    (1,),
    None,
    OPTIONS,
)
OUTCOMES = [
    (Plan([FILL, GATHER], ["images"]), "0.5 -2 3 inf 11 10 2 -3 7 1 2 step"),
    (Plan([replace(FILL, once=True), GATHER], ["images"]), "0.5 -2 3 inf 11 10 2 -3 7 1 1 step"),
    (Plan([FILL], ["cl_acme_magic"]), "the device lacks cl_acme_magic"),
    (Plan([replace(FILL, source="#error no good\n")]), "no good"),
    (Plan([replace(FILL, entry="absent")]), "no kernel named absent"),
    (Plan([replace(FILL, entry="nothing")]), "takes 1 arguments, but is given 4"),
    (Plan([replace(FILL, local_size=(1 << 20,))]), "allows work-groups of"),
]


def test_every_kind_of_argument_runs_and_each_fault_is_named(tmp_path, db_path):
    device = select_device().description
    records = [
        replace(make_record(device=device, n=n), plan=plan)
        for n, (plan, _) in enumerate(OUTCOMES, 1)
    ]
    store(db_path, *records)
    header = export_cpp([(each, False) for each in records], {"mirror": KERNEL.fields}, plans=True)
    (tmp_path / "tuned.hpp").write_text(header)
    program = build(Path(__file__).with_name("executor.cpp"), tmp_path, "-lOpenCL", "-lsqlite3")
    lines = run(program, db_path, device.key).splitlines()
    for (_, expected), exported, stored in zip(OUTCOMES, lines[::2], lines[1::2], strict=True):
        assert expected in exported and expected in stored
