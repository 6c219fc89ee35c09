"""A rewritten kernel computes what the original does, on a real device."""

import numpy as np
import pyopencl as cl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pyopencl.array import to_device

from tuner.execution.programs import build_program
from tuner.runtime.queues import default_queue
from tuner.source.includes import load_source
from tuner.source.rewriting import WRAPPER, wrapped

pytestmark = pytest.mark.device
COUNT = """kernel void count(global int* visits, int width) {
  uint axis = 0;
  const size_t x = get_global_id(axis++), y = get_global_id(axis++);
  visits[y * width + x] += get_global_size(0) + get_global_offset(1) + get_global_id(axis);
} // a comment that carries on \\"""


def pairs(*values):
    return st.tuples(st.sampled_from(values), st.sampled_from(values))


def built(source, entry, *options):
    queue = default_queue()
    return cl.Kernel(build_program(queue.context, queue.device, source, options), entry)


@settings(max_examples=10, derandomize=True, deadline=None)
@given(
    size=pairs(1, 5, 16, 23, 32),
    offset=pairs(0, 3),
    group=pairs(1, 2, 4),
    work=st.none() | pairs(1, 2, 4),
    is_required=st.booleans(),
    tells_range=st.booleans(),
)
@example((23, 5), (3, 0), (4, 2), (2, 4), True, True)
@example((32, 16), (0, 3), (4, 2), (2, 4), False, True)
def test_each_item_runs_once_and_no_other_does(size, offset, group, work, is_required, tells_range):
    steps = work or (1, 1)
    whole = [-(-n // (g * w)) * g for n, g, w in zip(size, group, steps, strict=True)]
    source = wrapped(
        COUNT,
        "count",
        ["global int* visits"],
        ["visits", "64"],
        size=size,
        offset=offset,
        required=group if is_required else None,
        work=work,
        tells_range=tells_range,
    )
    is_exact = tuple(np.multiply(whole, steps)) == size
    visits, wanted = to_device(default_queue(), np.zeros((64, 64), "i")), np.zeros((64, 64), "i")
    built(source, WRAPPER, f"-DTUNED_EXACT={is_exact:d}")(visits.queue, whole, group, visits.data)
    wanted[offset[1] :, offset[0] :][: size[1], : size[0]] = size[0] + offset[1]
    assert (visits.get() == wanted).all()


@pytest.mark.parametrize(("name", "dtype"), [("int", "i"), ("int4", "i"), ("uint16", "I")])
def test_wide_products_of_24_bit_numbers_wrap_around_as_the_built_in_ones(name, dtype):
    source = f"""kernel void both(global {name}* x) {{
      x[3] = mad24(x[0], x[1], x[2]);
      x[4] = mul24(x[0], x[1]);
    }}"""
    low, width = -(1 << 23) * (dtype == "i"), int(name.lstrip("uint") or 1)
    a, b, c = np.random.default_rng(0).integers(low, low + (1 << 24), (3, width))
    x = to_device(default_queue(), np.array([a, b, c, a, a], dtype))
    # Without AVX-512, PoCL warns of any call that passes 16 values, even to a built-in function.
    strict = ["-Werror"] if width < 16 else []
    kernel = built(load_source("recording/wide_products.h") + source, "both", *strict)
    kernel(x.queue, (1,), None, x.data)
    assert (x.get()[3:] == np.array([a * b + c, a * b]).astype(dtype)).all()
