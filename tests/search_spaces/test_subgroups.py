import numpy as np
import pyopencl as cl
import pytest
from pyopencl.array import to_device

from search_spaces.shared import subgroups
from tuner.definition import Config, Device, Image, load_source
from tuner.devices.discovery import describe
from tuner.execution.launcher import allocate
from tuner.execution.programs import build_program
from tuner.runtime.queues import default_queue

ROWS, GROUPS = 9, 4
PROBE = """
#define BLOCKS(type, value_type)                                                       \\
  __kernel SUBGROUP_KERNEL void blocks_##type(const __global type *from, __global type *to, \\
                                              int offset) {                            \\
    SUBGROUP_SLOTS(value_type, slots, ROWS, 4 * SUBGROUP_SIZE);                        \\
    const int group = get_global_id(1) * 2 + get_global_id(0) / SUBGROUP_SIZE;         \\
    const int start = offset + group * ROWS * SUBGROUP_SIZE, lane = subgroup_lane();   \\
    value_type read[ROWS], taken[ROWS];                                                \\
    SUBGROUP_READ(type, ROWS, from + start, read);                                     \\
    SUBGROUP_OFFER(slots, read, ROWS);                                                 \\
    UNROLL for (int i = 0; i < ROWS; i++)                                              \\
      taken[i] = SUBGROUP_TAKE(value_type, slots, read, i, (lane + i) % SUBGROUP_SIZE); \\
    taken[0] = SUBGROUP_SHUFFLE(value_type, slots, taken[0], SUBGROUP_SIZE - 1 - lane); \\
    SUBGROUP_WRITE(type, ROWS, taken, to + start);                                     \\
  }
BLOCKS(float, float)
BLOCKS(int, int)
BLOCKS(half, float)

__kernel SUBGROUP_KERNEL void pixels(__read_only image2d_t image, __global float *to) {
  float values[ROWS];
  subgroup_read_image(ROWS, image, 4, 1, values);
  SUBGROUP_WRITE(float, ROWS, values, to);
}
"""


def check_body(queue, body, size):
    config = Config({"SUBGROUP_BODY": body, "SUBGROUP_SIZE": size})
    options = subgroups.options(config, describe(queue.device), {"PRECISION": 32, "ROWS": ROWS})
    source = load_source("subgroups.h") + PROBE
    program = build_program(queue.context, queue.device, source, options)
    data = np.random.default_rng(0).integers(-2000, 2000, (GROUPS, ROWS, size))
    wanted = np.stack([np.roll(data[:, i], -i, axis=1) for i in range(ROWS)], axis=1)
    wanted[:, 0] = wanted[:, 0, ::-1]
    for name, dtype in {"float": np.float32, "int": np.int32, "half": np.float16}.items():
        kernel = cl.Kernel(program, f"blocks_{name}")
        for offset in (0, 1):
            given = to_device(queue, np.pad(data.ravel(), (offset, 0)).astype(dtype))
            got = to_device(queue, np.zeros(given.shape, dtype))
            kernel(queue, (2 * size, 2), (2 * size, 2), given.data, got.data, np.int32(offset))
            np.testing.assert_array_equal(got.get(), np.pad(wanted.ravel(), (offset, 0)))

    pixels = np.random.default_rng(1).random((ROWS + 1, size + 4), np.float32)
    image = allocate(queue.context, Image("pixels", size + 4, ROWS + 1, 1))
    cl.enqueue_copy(queue, image, pixels, origin=(0, 0), region=pixels.shape[::-1])
    got = to_device(queue, np.zeros((ROWS, size), np.float32))
    cl.Kernel(program, "pixels")(queue, (size,), (size,), image, got.data)
    np.testing.assert_array_equal(got.get(), pixels[1:, 4:])


@pytest.mark.device
@pytest.mark.parametrize("every_size", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_every_body_moves_blocks_and_shuffles(every_size):
    queue = default_queue()
    device = describe(queue.device)
    for body in subgroups.bodies(device):
        one = [subgroups.closest_size(body, device, 8)]
        for size in subgroups.sizes(body, device) if every_size else one:
            check_body(queue, body, size)


@pytest.mark.parametrize(
    ("abilities", "hardware", "offered"),
    [
        ((), (), {}),
        (("ptx",), (32,), {"ptx": [4, 8, 16, 32]}),
        (("cl_khr_subgroup_shuffle",), (), {}),
        (("cl_khr_subgroup_shuffle",), (16,), {"khr": [4, 8, 16]}),
        (("cl_intel_subgroups",), (), {}),
        (("cl_intel_subgroups", "cl_intel_required_subgroup_size"), (16, 32), {"intel": [16, 32]}),
    ],
)
def test_a_device_is_offered_only_what_it_has(abilities, hardware, offered):
    device = Device("v", "n", "a", "i", 1, abilities=abilities, subgroup_sizes=hardware)
    found = {body: subgroups.sizes(body, device) for body in subgroups.bodies(device)}
    assert found == offered | {"local": [4, 8, 16, 32, 64]}


@pytest.mark.parametrize(
    ("version", "language"),
    [("OpenCL C 1.2 PoCL", "CL3.0"), ("OpenCL C 2.0 ", "CL2.0"), ("OpenCL C 3.1 ", "CL2.0")],
)
def test_khr_shuffles_are_built_in_a_language_that_the_device_has(version, language):
    device = Device("v", "n", "a", "i", 1, reported={"opencl_c_version": version})
    config = Config({"SUBGROUP_BODY": "khr", "SUBGROUP_SIZE": 16})
    assert subgroups.options(config, device, {})[-1] == f"-cl-std={language}"
