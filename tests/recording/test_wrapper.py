"""A rewritten kernel computes what the original does, on a real device."""

import numpy as np
import pyopencl as cl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pyopencl.array import to_device

from tuner.definition import Buffer
from tuner.execution.programs import build_program
from tuner.recording.parameters import Draft
from tuner.recording.variation import Variation
from tuner.runtime.queues import default_queue
from tuner.source.includes import load_source
from tuner.source.loops import loops_of

pytestmark = pytest.mark.device
COUNT = """kernel void count(global int* visits, int width) {
  uint axis = 0;
  const size_t x = get_global_id(axis++), y = get_global_id(axis++);
  for (int i = 0; i < 2; i++)
    visits[y * width + x] += get_global_size(i) + get_global_offset(1) + get_global_id(axis);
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
    work=pairs(1, 2, 4),
    choices=st.tuples(*[st.booleans()] * 5),
)
@example((23, 5), (3, 0), (4, 2), (2, 4), (True,) * 5)
@example((32, 16), (0, 3), (4, 2), (2, 4), (False,) * 5)
def test_each_item_runs_once_and_no_other_does(size, offset, group, work, choices):
    args = [
        {"kind": "b", "name": "visits", "type": "__global int*", "array": "visits"}
        | {"before": "a", "after": "b"},
        {"kind": "v", "name": "width", "type": "int", "value": [64, 0, 0, 0]},
    ]
    launch = {"size": list(size), "group": None, "offset": offset, "args": args, "runs": {}}
    names = ("requires_group", "swaps", "interleaves", "restricts")
    draft = Draft(group=group, work=work, folds=1, **dict(zip(names, choices, strict=False)))
    folded = [1, 2] if choices[-1] else [1]  # the second is the launch's size
    loops = loops_of(COUNT, "count", ())
    assert loops is not None
    step = Variation("count", launch, draft, folded, True, loops, assumes=True).step(COUNT, ())
    visits, wanted = to_device(default_queue(), np.zeros((64, 64), "i")), np.zeros((64, 64), "i")
    given = (
        visits.data if isinstance(each, Buffer) else np.uint32(*each.values) for each in step.args
    )
    kernel = built(step.source, step.entry, *step.options)
    kernel(visits.queue, step.global_size, step.local_size, *given)
    wanted[offset[1] :, offset[0] :][: size[1], : size[0]] = sum(size) + 2 * offset[1]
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
